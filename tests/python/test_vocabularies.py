"""Tables with a vocabulary, one ability at a time."""

import copy
import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import kjt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

WEIGHT, WORDS = "embedding_bags.t.weight", "embedding_bags.t.vocabulary"


def one_each(*ids):
    return kjt.KeyedJaggedTensor(["t"], list(ids), lengths=[1] * len(ids))


def config(capacity=0, vocabulary=None, **fields):
    return kjt.EmbeddingBagConfig(capacity, 4, "t", vocabulary=vocabulary or kjt.Vocabulary(), **fields)


def knowing(*ids, **fields):
    ebc = kjt.EmbeddingBagCollection([config(**fields)])
    ebc.admit(one_each(*ids))
    return ebc


def test_a_weight_is_a_view_of_the_rows_so_far():
    ebc = knowing(70, -5, capacity=10**10)
    table, early = ebc.embedding_bags["t"], ebc.embedding_bags["t"].weight
    assert (early.shape, table.num_embeddings) == ((3, 4), 10**10)
    assert 0 < abs(early).max() <= ebc.embedding_bag_configs()[0].get_weight_init_max() == 0.01
    ebc.admit(one_each(*range(100, 100_100)))
    early[:] = [[1], [2], [3]]
    table.weight *= 2
    assert table.weight.shape == (100_003, 4)
    assert ebc(one_each(-5, 8, 70)).values()[:, 0].tolist() == [6, 2, 4]
    assert kjt.last_unknown_ids() == [1]
    del ebc, table
    gc.collect()
    assert early[:, 0].tolist() == [2, 4, 6]


def test_rows_takes_ids_of_any_type_and_shape():
    view = knowing(-1, 3, -(2**63)).vocabulary("t")
    assert view.rows(np.array([[2**64 - 1, 2**63], [3, 4]], np.uint64)).tolist() == [[1, 3], [2, -1]]
    assert view.rows([2**64 - 1, -1, 3]).tolist() == [1, 1, 2]
    assert (view.rows(3), view.rows(np.int32([3])).tolist(), view.rows([]).shape) == (2, [2], (0,))
    for bad in ([1.5], ["a"], [2**64]):
        with pytest.raises(TypeError, match="ids"):
            view.rows(bad)


def test_unknown_ids_spread_over_their_rows():
    ebc = knowing(7, vocabulary=kjt.Vocabulary(unknown_rows=3))
    ebc.embedding_bags["t"].weight = np.arange(4).repeat(4).reshape(4, 4)
    assert set(ebc(one_each(*range(100, 200))).values()[:, 0]) == {0, 1, 2}
    assert ebc.vocabulary("t").rows([7, 100]).tolist() == [3, -1]


@pytest.mark.parametrize("unknown", ["shared", "skip"])
@pytest.mark.parametrize("data_type", kjt.DataType)
def test_every_data_type_is_filled_and_carried(data_type, unknown, tmp_path):
    vocabulary = kjt.Vocabulary(unknown=unknown)
    floats, batch = knowing(5, 6, vocabulary=vocabulary), one_each(6, 5, 9)
    ebc = kjt.EmbeddingBagCollection([config(0, vocabulary, data_type=data_type)])
    for state in (ebc.state_dict(), floats.state_dict()):
        ebc.load_state_dict(state)
        kjt.save(ebc, tmp_path / "model", batch=batch)
        assert kjt.verify(tmp_path / "model") == 0
        for other in (kjt.load(tmp_path / "model"), kjt.load(tmp_path / "model", mmap=True)):
            assert other(batch) == copy.deepcopy(other)(batch) == ebc(batch)
            assert_array_equal(other.embedding_bags["t"].weight, ebc.embedding_bags["t"].weight)
    assert_allclose(ebc.dequantized("t"), floats.dequantized("t"), atol=0.004)
    assert ebc(batch) == knowing(6, 5, vocabulary=vocabulary, data_type=data_type)(batch)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_file_restores_the_config_and_the_spec(mmap, tmp_path):
    vocabulary = kjt.Vocabulary(2, "skip", eviction="lfu", max_age=9)
    ebc = kjt.EmbeddingBagCollection([config(50, vocabulary, seed=2**63 + 1)])
    spec = {"features": [{"name": "t", "ids": "hash", "all_bits": True}]}
    batch, _ = kjt.Encoder(spec)([{"t": "red"}, {"t": "red"}, {"t": "blue"}])
    ebc.admit(batch)
    kjt.save(ebc, tmp_path / "first", spec)
    loaded = kjt.load(tmp_path / "first", mmap=mmap)
    (restored,) = loaded.embedding_bag_configs()
    assert (restored.vocabulary, restored.seed, restored.num_embeddings) == (vocabulary, 2**63 + 1, 50)
    assert loaded.vocabulary("t").rows(kjt.Encoder(loaded.spec)([{"t": "red"}])[0].values()).tolist() == [0]
    for given in (None, loaded.spec):
        kjt.save(loaded, tmp_path / "second", given)
        assert kjt.load(tmp_path / "second").spec == loaded.spec
        assert_array_equal(kjt.load(tmp_path / "second").state_dict()[WORDS], ebc.state_dict()[WORDS])


def test_a_mapped_table_cannot_change(tmp_path):
    kjt.save(knowing(5), tmp_path / "model")
    mapped = kjt.load(tmp_path / "model", mmap=True)
    state = mapped.state_dict()
    for change in (
        lambda: mapped.admit(one_each(6)),
        lambda: mapped.load_state_dict(state),
        lambda: setattr(mapped.embedding_bags["t"], "weight", state[WEIGHT]),
        mapped.reset_parameters,
    ):
        with pytest.raises(ValueError, match="load it without mmap"):
            change()
    own = pickle.loads(pickle.dumps(mapped))
    own.admit(one_each(6))
    assert (len(own.vocabulary("t")), len(mapped.vocabulary("t"))) == (2, 1)


def test_beside_a_plain_table_with_position_weights_and_out(batch, rows):
    tables = [
        kjt.EmbeddingBagConfig(6, 2, "u"),
        kjt.EmbeddingBagConfig(0, 2, "i", vocabulary=kjt.Vocabulary()),
    ]
    positions = {"i": [2, 3]}
    ebc = kjt.EmbeddingBagCollection(tables, weights={"u": rows}, position_weights=positions)
    ebc.admit(batch)
    ebc.embedding_bags["i"].weight[1:] = rows[ebc.vocabulary("i").ids()]
    tables[1] = kjt.EmbeddingBagConfig(6, 2, "i")
    plain = kjt.EmbeddingBagCollection(tables, weights={"u": rows, "i": rows}, position_weights=positions)
    out = np.empty((5, 4), np.float16)
    assert ebc(batch, out=out).values() is out
    assert_array_equal(out, plain(batch).values())
    with pytest.raises(ValueError, match="table 'u' has no vocabulary"):
        ebc.vocabulary("u")
    with pytest.raises(KeyError, match="no table is named 'x'"):
        ebc.vocabulary("x")
    with pytest.raises(ValueError, match="no table has a vocabulary"):
        plain.admit(batch)


def test_a_state_dict_is_of_its_moment_and_no_id_inherits_state():
    ebc = knowing(1, 2, capacity=2, vocabulary=kjt.Vocabulary(eviction="lru"))
    optimizer, state, before = kjt.Optimizer(ebc, "adagrad"), ebc.state_dict(), ebc(one_each(1, 2))
    ebc.admit(one_each(3))
    optimizer.update(one_each(3, 2), np.ones((2, 4)))
    optimizer.accumulate(one_each(3), np.ones((1, 4)))
    ebc.load_state_dict(state)
    assert ebc(one_each(1, 2)) == before
    assert optimizer.state("t")["sum"][:, 0].tolist() == [0, 0, 1]
    assert len(optimizer.pending()["t"][0]) == 0


def test_reset_parameters_forgets_the_ids():
    ebc = knowing(1, 2, seed=4)
    ebc.embedding_bags["t"].weight[:] = 9
    ebc.reset_parameters()
    ebc.admit(one_each(3))
    assert_array_equal(ebc.dequantized("t"), knowing(3, seed=4).dequantized("t"))


def empty():
    return knowing(vocabulary=kjt.Vocabulary(unknown="skip")).embedding_bags["t"]


def flip(words):
    words.flat[30] ^= 1
    return words


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: {WEIGHT: state[WEIGHT]}, "only be loaded together"),
        (lambda state: {WORDS: state[WORDS]}, "only be loaded together"),
        (lambda state: state | {WEIGHT: state[WEIGHT][1:]}, "is for 4 rows, but there are 3"),
        (lambda state: state | {WEIGHT: state[WEIGHT][:, 1:]}, "has shape"),
        (lambda state: state | {WEIGHT: 1.0}, "has shape"),
        (lambda state: state | {WORDS: state[WORDS][:-1]}, "damaged"),
        (lambda state: state | {WORDS: state[WORDS][:0]}, "damaged"),
        (lambda state: state | {WORDS: flip(state[WORDS])}, "damaged"),
        (lambda state: state | {WORDS: state[WORDS].astype(float)}, "must be int64"),
        (lambda state: knowing(*range(9)).state_dict(), "more rows than num_embeddings"),
        (lambda state: knowing(1, vocabulary=kjt.Vocabulary(2)).state_dict(), "does not fit table 't'"),
    ],
)
def test_a_bad_state_dict_changes_nothing(spoil, message):
    ebc = knowing(7, capacity=5)
    before = ebc.state_dict()
    with pytest.raises(ValueError, match=message):
        ebc.load_state_dict(spoil(knowing(1, 2, 3).state_dict()), strict=False)
    np.testing.assert_equal(ebc.state_dict(), before)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: kjt.Vocabulary(min_count=0), "min_count is 0"),
        (lambda: kjt.Vocabulary(min_count=1.5), "min_count must be an integer"),
        (lambda: kjt.Vocabulary(unknown_rows=0), "unknown_rows is 0"),
        (lambda: kjt.Vocabulary(max_age=-1), "max_age is -1"),
        (lambda: kjt.Vocabulary(unknown="zero"), "not one of 'shared'"),
        (lambda: kjt.Vocabulary(eviction=None), "not one of 'none'"),
        (lambda: knowing(vocabulary=kjt.Vocabulary(unknown="skip", unknown_rows=2)), "share no rows"),
        (lambda: knowing(vocabulary={"min_count": 2}), "must be of type Vocabulary"),
        (lambda: knowing(padding_idx=0), "padding_idx cannot go with a vocabulary"),
        (lambda: knowing(bad_ids="skip"), "in place of bad_ids"),
        (lambda: knowing(init_fn=print), "init_fn"),
        (lambda: kjt.EmbeddingBagCollection([config()], weights={"t": np.ones((1, 4))}), "whose rows"),
        (lambda: setattr(knowing(1).embedding_bags["t"], "weight", np.ones((3, 4))), r"table has \(2, 4\)"),
        (lambda: setattr(empty(), "weight", np.ones((1, 4))), "has no rows"),
        (lambda: setattr(empty(), "weight", np.ones((0, 5))), "has shape"),
        (lambda: knowing().admit([1]), "KeyedJaggedTensor"),
        (lambda: knowing(0.5), "float"),
    ],
)
def test_what_cannot_work_is_refused(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_threads_see_only_whole_admissions(tmp_path):
    """Each admission replaces all ids by the next run of them, so a mix of two runs is half of one."""
    size, rounds = 5000, 60
    table = config(size, kjt.Vocabulary(unknown="skip", eviction="lru"))
    ebc = kjt.EmbeddingBagCollection([table])
    other = kjt.EmbeddingCollection(
        [kjt.EmbeddingConfig(0, 4, "s", "fp32", ["t"], vocabulary=kjt.Vocabulary())]
    )
    runs = [one_each(*range(size * index, size * (index + 1))) for index in range(3)]
    both = kjt.KeyedJaggedTensor.concat_batches(runs)
    ebc.admit(runs[0])
    optimizers = [kjt.Optimizer(pair, "adam") for pair in ([ebc, other], [other, ebc])]

    def require_one_run(collection):
        ids = collection.vocabulary("t").ids()
        assert (len(set(ids)), len(set(ids // size))) == (size, 1)

    def look_up():
        ebc(both)
        assert kjt.last_unknown_ids() == [2 * size]
        require_one_run(ebc)

    def save():
        kjt.save(ebc, tmp_path / "model")
        require_one_run(kjt.load(tmp_path / "model"))
        require_one_run(copy.deepcopy(ebc))
        kjt.EmbeddingBagCollection([replace(table)]).load_state_dict(ebc.state_dict())

    def resume():
        optimizers[1].save(tmp_path / "checkpoint")
        optimizers[1].load(tmp_path / "checkpoint")

    def train():
        optimizers[0].update(both, np.ones((3 * size, 4), np.float32))

    def admit(first):
        for index in range(first, first + rounds):
            ebc.admit(runs[index % 3])
            other.admit(runs[index % 3])

    def repeat(action):
        action()
        while not all(each.done() for each in admissions):
            action()

    with ThreadPoolExecutor(7) as pool:
        admissions = [pool.submit(admit, first) for first in range(2)]
        users = [pool.submit(repeat, action) for action in (look_up, look_up, save, resume, train)]
        for each in admissions + users:
            each.result()


def test_a_proposal_with_vocabularies_reads_whole_hashes():
    rows = b"name,city\nAda,Bonn\nBo,Oslo\nAda,Rome\n"
    spec = kjt.propose_spec(rows, vocabulary=True)
    assert [table["vocabulary"] for table in spec["tables"]] == [{}, {}]
    (batch,) = kjt.Reader(spec, rows)
    assert min(abs(int(each)) for each in batch.features.values()) > 2**40


@pytest.mark.parametrize(("num_tables", "address_limit"), [(500, 0), (26, 2**31)])
def test_the_last_of_many_tables_can_grow(num_tables, address_limit):
    script = f"""
import resource, kjt, numpy as np
if {address_limit}:
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + {address_limit}, resource.RLIM_INFINITY))
names = [f"t{{i}}" for i in range({num_tables})]
settings = kjt.Vocabulary(min_count=2, eviction="lru")
ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(10**10, 64, t, vocabulary=settings) for t in names])
optimizer = kjt.Optimizer(ebc, "adam")
ids = np.arange(50_000).repeat(2)
ebc.admit(kjt.KeyedJaggedTensor(names, ids, lengths=[0] * (len(names) - 1) + [len(ids)]))
assert len(ebc.vocabulary(names[-1])) == 50_000
assert not optimizer.state(names[-1])["exp_avg"].any()
np.empty(2**30, np.uint8)  # the rest of the process still has addresses
"""
    subprocess.run([sys.executable, "-c", script], check=True)
