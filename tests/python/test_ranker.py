import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import combinations, product

import kjt
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("_needs_rank")
NETWORKS = ["linear", "fm", "deepfm", "dlrm", "dcn"]
USER = {"user": 3, "city": "Zürich", "when": "2024-03-01 03:30:00", "history": [3, 10, 6], "age": 23.5}
ITEMS = {
    "item": [7, 2**63 - 1, None, 12, 7],
    "tags": [[1, 2], [], [99], [4], [1, 2]],
    "bid": [0.7, None, 3, 1e-3, 0.7],
    "brand": ["acme", "", None, "new", "acme"],
}
ROWS = [dict(zip(ITEMS, cells, strict=True)) for cells in zip(*ITEMS.values(), strict=True)]
SPEC = {
    "labels": [{"name": "click"}],
    "dense": [{"name": "age"}, {"name": "bid", "transform": "log"}, {"name": "price", "from": "items"}],
    "features": [
        {"name": "user"},
        {"name": "item"},
        *({"name": name, "ids": "hash", "all_bits": True} for name in ("city", "brand")),
        {"name": "hour", "column": "when", "ids": "time", "part": "hour"},
        *({"name": name, "split": "|"} for name in ("history", "tags")),
        {"name": "genre", "from": "items"},
    ],
}


def csv(rows):
    def text(cell):
        return "|".join(map(str, cell)) if isinstance(cell, list) else "" if cell is None else str(cell)

    return "".join(",".join(map(text, row)) + "\n" for row in (rows[0], *map(dict.values, rows))).encode()


def draw_row(rng):
    user, item, tag = rng.integers(16, size=3).tolist()
    cells = (user, ["Oslo", "Zürich"][user % 2], f"2024-03-01 {user:02}:30:00", [user, user + 7], 20 + user)
    own = (item, [tag, tag // 2], rng.random(), ["acme", "zeta"][item % 2])
    click = int(rng.random() < 0.2 + 0.3 * (item % 2) + 0.3 * (tag < 8))
    return dict(zip([*USER, *ITEMS, "click"], [*cells, *own, click], strict=True))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("models"), np.random.default_rng(0)
    (folder / "items.csv").write_bytes(csv([{"item": n, "genre": n % 3, "price": n} for n in range(16)]))
    spec = SPEC | {"joins": [{"name": "items", "file": str(folder / "items.csv"), "on": "item"}]}
    log = csv([draw_row(rng) for _ in range(1500)])
    for network in NETWORKS:
        kjt.train(log, folder / network, spec=spec, network=network, epochs=2)
    (folder / "items.csv").unlink()
    return folder


@pytest.fixture
def ranker(models):
    return kjt.Ranker(models / "deepfm")


def same(scores, wanted):
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, wanted, rtol=0, atol=1e-6)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_request_scores_as_its_rows_in_a_file_do(models, network, mmap):
    ranker, whole = kjt.Ranker(models / network, mmap=mmap), [USER | row for row in ROWS]
    wanted = kjt.predict(models / network, csv(whole))
    assert len(set(wanted)) == 4
    assert (ranker.network, ranker.gives_probabilities) == (network, True)
    sparse = [{name: cell for name, cell in row.items() if cell} for row in ROWS]
    for candidates in (ITEMS, ROWS, iter(ROWS), sparse):
        same(ranker.score(candidates, USER), wanted)
    same(ranker.score(whole), wanted)
    same(ranker.score(ITEMS, USER | {"when": datetime(2024, 3, 1, 3), "history": "3|10|6"}), wanted)


def split_mix(stream, index):
    x = (stream + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def test_couples_add_a_weight_for_each_pair_of_ids(models, tmp_path):
    couples = [("history", "history"), ("user", "history"), ("history", "tags"), ("tags", "tags")]
    weights, model = np.random.default_rng(0).normal(0, 0.2, 64).astype(np.float32), kjt.load(models / "fm")
    listed = json.dumps([[*each, 1] for each in couples])
    extra, metadata = model.extra | {"rank.couples": weights}, model.metadata | {"rank.couples": listed}
    kjt.save(model, tmp_path / "coupled", extra=extra, metadata=metadata)

    def added(bags):
        return sum(
            weights[split_mix(split_mix(seed, left), right) % 64]
            for seed, (a, b) in enumerate(couples)
            for left, right in (combinations(sorted(bags[a]), 2) if a == b else product(bags[a], bags[b]))
        )

    plain = kjt.Ranker(models / "fm").score(ITEMS, USER).astype(float)
    odds = plain / (1 - plain) * np.exp([added(USER | row | {"user": [USER["user"]]}) for row in ROWS])
    same(kjt.Ranker(tmp_path / "coupled").score(ITEMS, USER), odds / (1 + odds))
    same(kjt.predict(tmp_path / "coupled", csv([USER | row for row in ROWS])), odds / (1 + odds))


@pytest.mark.parametrize(
    "column",
    [
        *(
            np.array([7, 1, 0], dtype)
            for dtype in ("i1", "u2", "i4", ">i8", "u8", "f2", "f4", "f8", "U1", "O")
        ),
        np.array([7, 5, 1, 5, 0])[::2],
        np.array([[7], [1], [0]]),
        (7, 1.0, False),
        ["7", 1, np.int16(0)],
        [b"7", [1], ("0",)],
    ],
    ids=repr,
)
def test_a_column_may_be_of_any_kind(ranker, column):
    same(ranker.score({"item": column}), ranker.score([{"item": text} for text in "710"]))


def test_gaps_and_bags_in_arrays(ranker):
    wanted = ranker.score([{"item": 7, "tags": "1|2"}, {"tags": "3|4"}])
    for gapped in (np.array([7, np.nan]), np.ma.array([7, 1], mask=[0, 1])):
        same(ranker.score({"item": gapped, "tags": np.array([[1, 3], [2, 4]]).T}), wanted)


def test_the_best_come_first_and_equals_in_their_order(ranker):
    scores = ranker.score(ITEMS, USER)
    for k in (0, 1, 3, 5, 10**12):
        for candidates in (ITEMS, ROWS):
            positions, best = ranker.top_k(candidates, k, USER)
            assert positions.tolist() == np.argsort(-scores, kind="stable")[:k].tolist()
            same(best, scores[positions])


@pytest.mark.parametrize("nothing", [[], {}, {"item": []}, {"item": np.array([])}], ids=repr)
def test_no_candidates(ranker, nothing):
    assert ranker.score(nothing, USER).shape == (0,)
    assert [each.shape for each in ranker.top_k(nothing, 3)] == [(0,), (0,)]


@pytest.mark.parametrize("candidates", [ITEMS, ROWS], ids=["columns", "rows"])
def test_strange_ids_are_counted(ranker, candidates):
    ranker.score(candidates, USER | {"user": 99})
    assert {name: n for name, n in ranker.unknown_ids.items() if n} == {
        "user": 5,
        "item": 1,
        "brand": 1,
        "tags": 1,
    }
    assert ranker.missing_keys == {"items": 2}
    assert not any(ranker.bad_ids.values())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (({"colour": [1]}, 1), KeyError, "'colour'"),
        (({"item": [1, 2], "bid": [1]}, 1), ValueError, "'item' has 2 and 'bid' has 1"),
        (({"item": 1}, 1), TypeError, "goes in shared"),
        (({"item": "12"}, 1), TypeError, "goes in shared"),
        (({"item": [1, "x"]}, 1), ValueError, "sample 1: field 'item'"),
        (({"item": [1, 1.5]}, 1), ValueError, "sample 1: field 'item'"),
        (({"item": [object()]}, 1), TypeError, "field 'item'"),
        (({"user": [1]}, 1, {"user": 1}), ValueError, "shared by the whole request"),
        (([1, 2], 1), TypeError, "must be a dict"),
        ((ITEMS, 1, [USER]), TypeError, "must be a dict"),
        ((ITEMS, -1), ValueError, "negative"),
        ((ITEMS, None), TypeError, "k"),
        ((ITEMS, 1.5), TypeError, "k"),
    ],
)
def test_a_bad_request_is_named_and_does_no_harm(ranker, arguments, error, message):
    wanted = ranker.score(ITEMS, USER)
    with pytest.raises(error, match=message):
        ranker.top_k(*arguments)
    same(ranker.score(ITEMS, USER), wanted)


def test_a_model_needs_a_network(tmp_path, ebc):
    kjt.save(ebc, tmp_path / "tables")
    with pytest.raises(ValueError, match="no network"):
        kjt.Ranker(tmp_path / "tables")
    with pytest.raises(FileNotFoundError):
        kjt.Ranker(tmp_path / "absent")


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_share_a_ranker(models, threads):
    alone, shared = kjt.Ranker(models / "dcn"), kjt.Ranker(models / "dcn", threads=threads)

    def ask(ranker, n):
        scores = ranker.score({"item": np.arange(200 + n) % 20}, USER | {"user": n % 16})
        return scores.tolist(), ranker.missing_keys, ranker.unknown_ids

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(ask, [shared] * 100, range(100)))
    assert answers == [ask(alone, n) for n in range(100)]
