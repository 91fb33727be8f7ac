"""Deltas and live models."""

import gc
import json
import os
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kjt
import numpy as np
import pytest

RNG = np.random.default_rng(0)
ALGORITHMS = ["sgd", "adagrad", "rowwise_adagrad", "adam"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tensors_of(path):
    """Without an optimizer's state."""
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: (entry["dtype"], entry["shape"], data[start:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(data[8:start]).items()
        if not name.startswith(("__", "kjt.optimizer"))
    }


def collection(seed=1):
    vocabulary = kjt.Vocabulary(eviction="lfu")
    return kjt.EmbeddingBagCollection(
        [
            kjt.EmbeddingBagConfig(1000, 8, "plain", feature_names=["a"], seed=seed),
            kjt.EmbeddingBagConfig(20, 4, "raw", feature_names=["b"], vocabulary=vocabulary, seed=seed),
            kjt.EmbeddingBagConfig(1000, 8, "small", kjt.DataType.INT8, ["b"], seed=seed),
        ]
    )


def batch(size=8):
    return kjt.KeyedJaggedTensor(["a", "b"], RNG.integers(1000, size=4 * size), lengths=[2] * 2 * size)


def trainer(ebc, algorithm="sgd"):
    return kjt.Optimizer(ebc, algorithm, 0.1, tables=["plain", "raw"])


def step(ebc, optimizer):
    features = batch()
    ebc.admit(features)
    optimizer.update(features, RNG.standard_normal((8, 20), np.float32))


def same_lookups(live, ebc):
    features = batch(600)
    return np.array_equal(live(features).values(), ebc(features).values())


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_checkpoint_with_its_deltas_is_the_later_one(algorithm, mmap):
    ebc = collection()
    optimizer = trainer(ebc, algorithm)
    step(ebc, optimizer)
    optimizer.save("base")
    live = kjt.LiveModel("base", mmap=mmap)
    for delta in "abc":
        step(ebc, optimizer)
        optimizer.save_delta(delta)
        assert not same_lookups(live, ebc)
        live.apply(delta)
        assert same_lookups(live, ebc)
    optimizer.save("full")
    assert kjt.apply("base", ["a", "b", "a", "c"], "applied") == ["a"]
    assert tensors_of("applied") == tensors_of("full")
    assert Path("a").stat().st_size < Path("base").stat().st_size / 8
    assert live.num_deltas == 3


@pytest.mark.parametrize("start", ["save", "load", "resume"])
def test_any_save_or_load_is_a_base(start):
    ebc = collection()
    first = trainer(ebc)
    step(ebc, first)
    if start == "save":
        kjt.save(ebc, "base")
    else:
        first.save("base", extra={"w": np.ones(3)})
        ebc = kjt.load("base") if start == "load" else collection(2)
    ebc.admit(batch())  # before there is an optimizer
    optimizer = trainer(ebc)
    if start == "resume":
        optimizer.load("base")
    step(ebc, optimizer)
    optimizer.save_delta("delta")
    kjt.save(ebc, "full")
    kjt.apply("base", "delta", "base")
    assert tensors_of("base") == tensors_of("full")


def test_weights_that_are_written_or_replaced_are_not_lost():
    ebc = collection()
    optimizer = trainer(ebc)
    kjt.save(ebc, "base")
    live = kjt.LiveModel("base")
    step(ebc, optimizer)
    ebc.embedding_bags["small"].weight[7, :3] += 1
    ebc.embedding_bags["raw"].weight[0] = 5
    ebc.embedding_bags["plain"].weight = ebc.embedding_bags["plain"].weight * 2
    for delta in "ab":
        optimizer.save_delta(delta)
        live.apply(delta)
        step(ebc, optimizer)
    optimizer.save_delta("c")
    live.apply("c")
    assert same_lookups(live, ebc)
    assert np.array_equal(live(batch(0)).values(), np.empty((0, 20)))
    optimizer.save_delta("nothing")
    assert Path("nothing").stat().st_size < 400
    assert Path("b").stat().st_size < Path("a").stat().st_size / 5


def test_a_loaded_collection_keeps_no_weight_that_it_has_replaced():
    kjt.save(collection(), "base")
    ebc = kjt.load("base")
    old = weakref.ref(ebc.embedding_bags["plain"].weight)
    ebc.embedding_bags["plain"].weight = np.zeros((1000, 8), np.float32)
    ebc(batch())
    gc.collect()
    assert old() is None
    with pytest.raises(ValueError, match="needs a base"):
        trainer(ebc).save_delta("delta")


def test_one_collection_of_a_pair_keeps_nothing_of_the_other():
    kjt.save([collection(), kjt.EmbeddingCollection([kjt.EmbeddingConfig(10, 2, "steps")])], "base")
    ebc, ec = kjt.load("base")
    weight = weakref.ref(ebc.embedding_bags["plain"].weight)
    del ebc
    gc.collect()
    assert weight() is None
    with pytest.raises(ValueError, match="collections is gone"):
        kjt.Optimizer(ec).save_delta("delta")


def test_a_frozen_collection_may_replace_weights_while_the_other_trains():
    ebc, ec = collection(), kjt.EmbeddingCollection([kjt.EmbeddingConfig(10, 2, "a")])
    kjt.save([ebc, ec], "base")
    optimizer = kjt.Optimizer(ec)
    ebc.embedding_bags["plain"].weight = np.ones((1000, 8), np.float32)
    ebc(batch())
    optimizer.save_delta("delta")
    kjt.save([ebc, ec], "full")
    kjt.apply("base", "delta", "base")
    assert tensors_of("base") == tensors_of("full")


def test_a_model_that_cannot_train_is_not_followed():
    kjt.save(collection(), "base")
    mapped, layer = kjt.load("base", mmap=True), np.ones(3)
    kjt.save(mapped, "copy", extra={"layer": layer})
    given = weakref.ref(layer)
    del layer
    assert given() is None


def test_a_delta_does_not_replace_its_base():
    optimizer = trainer(collection())
    optimizer.save("base")
    with pytest.raises(ValueError, match="would replace"):
        optimizer.save_delta("./base")
    kjt.load("base")


def test_threads_may_save_one_collection_at_once():
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(300_000, 1, "a")])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: kjt.save(ebc, name), "abcdefgh"))
    kjt.Optimizer(ebc).save_delta("delta")
    kjt.LiveModel("a").apply("delta")


def test_rows_that_change_during_a_save_still_match_their_checksum():
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(100_000, 8, "a")])
    weight = ebc.embedding_bags["a"].weight
    with ThreadPoolExecutor(1) as pool:
        for _ in range(5):
            saving = pool.submit(kjt.save, ebc, "model")
            while not saving.done():
                weight += 1
            saving.result()
            kjt.verify("model")


def test_a_pipe_cannot_take_rows_that_change():
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(200_000, 8, "a")])
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(kjt.save, ebc, "pipe")
        with Path("pipe").open("rb") as pipe:
            pipe.read(8)
            ebc.embedding_bags["a"].weight[-1] += 1
            pipe.read()
    with pytest.raises(ValueError, match="changed while they went into a pipe"):
        saving.result()


def test_other_tensors_stay_as_last_given():
    ebc, layer = collection(), np.ones(4, np.float32)
    optimizer = trainer(ebc)
    optimizer.save("base", extra={"layer": layer}, metadata={"day": "1"})
    live = kjt.LiveModel("base")
    for delta, options, wanted in [
        ("a", {}, ({"layer": [2.0] * 4}, "1")),
        ("b", {"extra": {"bias": np.zeros(1)}, "metadata": {"day": "2"}}, ({"bias": [0.0]}, "2")),
        ("c", {}, ({"bias": [0.0]}, "2")),
    ]:
        layer *= 2
        optimizer.save_delta(delta, **options)
        live.apply(delta)
        with live.snapshot() as now:
            assert ({name: each.tolist() for name, each in now.extra.items()}, now.metadata["day"]) == wanted


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("eviction", ["none", "lfu"])
def test_a_delta_may_raise_a_vocabularys_capacity(eviction, mmap):
    for name, size in [("small", 10), ("large", 20_000)]:
        ebc = kjt.EmbeddingBagCollection(
            [kjt.EmbeddingBagConfig(size, 4, "a", vocabulary=kjt.Vocabulary(eviction=eviction))]
        )
        ebc.admit(kjt.KeyedJaggedTensor(["a"], np.arange(size), lengths=[size]))
        kjt.save(ebc, name)
    kjt.diff("small", "large", "delta")
    live = kjt.LiveModel("small", mmap=mmap)
    live.apply("delta")
    assert same_lookups(live, ebc)


def test_both_kinds_of_collection():
    ebc, ec = (
        collection(),
        kjt.EmbeddingCollection([kjt.EmbeddingConfig(1000, 2, "steps", feature_names=["a"])]),
    )
    kjt.save([ebc, ec], "base")
    live, optimizer, features = kjt.LiveModel("base"), kjt.Optimizer(ec), batch()
    optimizer.update(features, {"a": np.ones((16, 2), np.float32)})
    optimizer.save_delta("delta")
    live.apply("delta")
    pooled, sequences = live(features)
    assert np.array_equal(pooled.values(), ebc(features).values())
    assert np.array_equal(sequences["a"].values(), ec(features)["a"].values())
    kjt.save(ebc, "alone")
    with pytest.raises(ValueError, match="saved alone"):
        optimizer.save_delta("delta")


def test_refusals_say_why_and_change_nothing():
    ebc = collection()
    optimizer = trainer(ebc)
    with pytest.raises(ValueError, match="needs a base"):
        optimizer.save_delta("first")
    optimizer.save("base")
    step(ebc, optimizer)
    with pytest.raises(OSError, match="No such file"):
        optimizer.save_delta("missing/first")
    optimizer.save_delta("first")
    step(ebc, optimizer)
    optimizer.save_delta("second")
    kjt.save(collection(2), "other")
    kjt.diff("other", "base", "foreign")
    whole = Path("first").read_bytes()
    Path("cut").write_bytes(whole[:-1])
    Path("flipped").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    live, base = kjt.LiveModel("base"), kjt.load("base")
    reasons = {"second": "out of order", "cut": "cut short", "flipped": "damaged", "other": "not a delta"}
    for delta, reason in reasons.items():
        with pytest.raises(ValueError, match=reason):
            live.apply(delta)
        with pytest.raises(ValueError, match=reason):
            kjt.apply("base", delta, "applied")
    assert same_lookups(live, base)
    live.apply("first")
    with pytest.raises(kjt.AlreadyAppliedError, match="first: the delta was already applied"):
        live.apply("first")
    kjt.save(collection(3), "third")
    with pytest.raises(ValueError, match="another base"):
        kjt.LiveModel("third").apply("foreign")
    with pytest.raises(ValueError, match="would replace the input"):
        kjt.diff("other", "base", "base")


def test_a_snapshot_lasts_for_its_block():
    ebc = collection()
    optimizer = trainer(ebc)
    optimizer.save("base")
    step(ebc, optimizer)
    optimizer.save_delta("delta")
    live, base = kjt.LiveModel("base", mmap=False), kjt.load("base")
    writer = threading.Thread(target=live.apply, args=["delta"])
    with live.snapshot() as now:
        with pytest.raises(RuntimeError, match="leave this thread's first"):
            live.apply("delta")
        writer.start()
        while live.num_deltas == 0:
            writer.join(0.001)
        assert same_lookups(live, ebc)
        assert same_lookups(now, base)
        assert writer.is_alive()
    writer.join()
    with pytest.raises(ValueError, match="inside `with"):
        now(batch())


def live_with_a_delta():
    ebc = collection()
    optimizer = trainer(ebc)
    optimizer.save("base")
    step(ebc, optimizer)
    optimizer.save_delta("delta")
    return kjt.LiveModel("base"), ebc


def test_a_snapshot_may_be_left_on_another_thread_or_dropped():
    live, ebc = live_with_a_delta()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(live.snapshot().__enter__).result().__exit__()
        live.snapshot().__enter__()
        live.apply("delta")
        with pytest.raises(kjt.AlreadyAppliedError):
            pool.submit(live.apply, "delta").result()
    assert same_lookups(live, ebc)


@pytest.mark.parametrize("call", ["live_enter", "live_leave"])
def test_an_interrupted_lookup_holds_nothing_up(call, monkeypatch):
    live, ebc = live_with_a_delta()
    real = getattr(kjt._native, call)

    def interrupted(handle):
        real(handle)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(kjt._native, call, interrupted)
        with pytest.raises(KeyboardInterrupt):
            live(batch())
    live.apply("delta")
    assert same_lookups(live, ebc)


def holds_in_a_child(check):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            os._exit(not check())
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_waits_for_no_thread_of_its_parent():
    live, ebc = live_with_a_delta()

    def applies():
        live.apply("delta")
        return same_lookups(live, ebc)

    def only_reads():
        with pytest.raises(ValueError, match="when the process forked"):
            live.apply("delta")
        return same_lookups(live, ebc)

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        stalled = reader.submit(live.snapshot().__enter__).result()
        try:
            assert holds_in_a_child(applies)
            applying = writer.submit(live.apply, "delta")
            while live.num_deltas == 0 and not applying.done():
                os.sched_yield()
            assert holds_in_a_child(only_reads)
        finally:
            reader.submit(stalled.__exit__)


@pytest.mark.filterwarnings("ignore:on the held-out rows")
def test_a_ranker_follows_rows_side_rows_and_a_new_network():
    def write_day(liked, genres):
        rows = [(int((user + item) % 3 == liked), user, item) for user in range(10) for item in range(30)] * 3
        Path("log.csv").write_text(
            "click,user,item\n" + "".join(f"{y},{user},{item}\n" for y, user, item in rows)
        )
        Path("items.csv").write_text(
            "item,genre\n" + "".join(f"{item},{item % genres}\n" for item in range(31))
        )

    spec = {
        "labels": [{"name": "click"}],
        "joins": [{"name": "items", "file": "items.csv", "on": "item"}],
        "features": [{"name": "user"}, {"name": "item"}, {"name": "genre", "from": "items"}],
    }
    for day, (liked, genres, network) in enumerate([(0, 3, "fm"), (1, 3, "fm"), (1, 5, "fm"), (2, 5, "dcn")]):
        write_day(liked, genres)
        kjt.train("log.csv", f"day{day}", spec=spec, network=network, epochs=2)
    live = kjt.LiveModel("day0")
    ranker, user = kjt.Ranker(live), {"user": 4}
    for day in (1, 2, 3):
        kjt.diff(f"day{day - 1}", f"day{day}", "delta")
        wanted = kjt.Ranker(f"day{day}")
        for candidates in ({"item": range(31)}, [{"item": 30}, {"item": 7, "user": None}, {}]):
            assert not np.array_equal(ranker.score(candidates, user), wanted.score(candidates, user))
        (live if day % 2 else ranker).apply("delta")
        for candidates in ({"item": range(31)}, [{"item": 30}, {"item": 7, "user": None}, {}]):
            assert np.array_equal(ranker.score(candidates, user), wanted.score(candidates, user))
    assert ranker.network == "dcn"

    ebc = kjt.load("day3")
    ebc.extra["rank.bias"][0] = np.nan
    kjt.Optimizer(ebc).save_delta("broken")
    with pytest.raises(ValueError, match=r"rank.bias.*nan"):
        live.apply("broken")
    assert np.array_equal(ranker.score({"item": [1]}, user), wanted.score({"item": [1]}, user))
