import copy
import pickle

import kjt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kjt import JaggedTensor, KeyedJaggedTensor, KeyedTensor, transforms
from plain import bags_of, batch_of, plain_batches


def test_accessors_describe_what_is_stored(batch):
    assert batch.keys() == ["u", "i"]
    assert batch.stride() == 5
    assert batch.stride_per_key() == [2, 3]
    assert batch.stride_per_key_per_rank() == [[2], [3]]
    assert batch.lengths().tolist() == [2, 1, 1, 0, 2]
    assert batch.offsets().tolist() == [0, 2, 3, 4, 4, 6]
    assert batch.length_per_key() == [3, 3]
    assert batch.offset_per_key() == [0, 3, 6]
    assert batch.lengths_offset_per_key() == [0, 2, 5]
    assert batch.inverse_indices()[1].tolist() == [[1, 0, 0, 1, 0], [2, 2, 0, 1, 0]]
    assert batch.weights_or_none() is None
    assert "u: [[1, 4], [5]]" in repr(batch)


def test_a_key_keeps_its_inverse_indices(batch):
    user = batch["u"]
    assert user.lengths().tolist() == [2, 1]
    assert user.to_padded_dense(padding_value=-1).tolist() == [[5, -1], [1, 4], [1, 4], [5, -1], [1, 4]]
    assert user.expand().lengths().tolist() == [1, 2, 2, 1, 2]
    assert KeyedJaggedTensor.from_jt_dict(batch.to_dict()).stride_per_key() == [2, 3]


def test_counts_keep_the_callers_type():
    batch = KeyedJaggedTensor.from_offsets_sync(["a"], [7, 8], np.array([0, 2], np.int32))
    assert {batch.lengths().dtype, batch.permute([0]).offsets().dtype, batch["a"].lengths().dtype} == {
        np.dtype("i4")
    }


def test_arrays_are_borrowed_and_splits_are_views():
    values, weights = np.arange(4), np.ones(4, np.float32)
    batch = KeyedJaggedTensor(["a", "b"], values, weights, lengths=[1, 3])
    piece = batch.split([1, 1])[1]
    values[1], weights[1] = 9, 0.5
    assert batch.values() is values
    assert piece.expand().values().tolist() == [9, 2, 3]
    assert piece["b"].weights().tolist() == [0.5, 1, 1]


@pytest.mark.parametrize(
    "values",
    [
        np.array([3, 0, 1, 0, 2])[::2],
        np.array([2, 1, 3])[::-1],
        np.array([3, 1, 2], ">i8"),
        np.array([3, 1, 2], np.uint8),
        np.array([3, 1, 2], np.uint64),
        np.array([3, 1, 2], np.longlong),
        np.frombuffer(b"x" + np.array([3, 1, 2]).tobytes(), np.int64, offset=1),
        (3, 1, 2),
    ],
)
def test_any_layout_of_ids_gives_the_same_batch(values):
    assert KeyedJaggedTensor(["a"], values, lengths=[1, 2]) == batch_of({"a": [[3], [1, 2]]})


def test_read_only_values_stay_read_only():
    batch = KeyedJaggedTensor(["a"], np.frombuffer(bytes(16), np.int64), lengths=[2])
    assert not batch.split([1])[0].values().flags.writeable
    assert not batch["a"].values().flags.writeable


@given(plain_batches(), st.data())
def test_operations_agree_with_plain_lists(bags, data):
    keys, size = list(bags), len(bags["a"])
    samples = data.draw(st.lists(st.integers(0, size - 1), max_size=5)) if size else []
    order = data.draw(st.permutations(range(len(keys))))
    for batch in (batch_of(bags), batch_of(bags, np.int32).dedup(), batch_of(bags).dedup([keys[:2]])):
        assert batch == batch_of(bags)
        assert bags_of(batch) == bags_of(batch.expand()) == bags
        assert list(bags_of(batch.permute(order)).items()) == [(keys[i], bags[keys[i]]) for i in order]
        assert bags_of(batch.select(samples)) == {key: [bags[key][i] for i in samples] for key in keys}
        assert bags_of(batch.select(slice(1, None, 2))) == {key: bags[key][1::2] for key in keys}
        assert bags_of(KeyedJaggedTensor.concat_batches([batch, batch])) == {
            key: bags[key] * 2 for key in keys
        }
        assert KeyedJaggedTensor.concat(batch.split([1, 0, len(keys) - 1])) == batch
        assert KeyedJaggedTensor.from_jt_dict(batch.to_dict()) == batch
        assert KeyedJaggedTensor.from_arrow(batch) == batch
        for twin in (pickle.loads(pickle.dumps(batch)), copy.deepcopy(batch)):
            assert twin.to_bytes() == batch.to_bytes()
        assert KeyedJaggedTensor.from_bytes(batch.to_bytes()) == batch


def test_select_takes_a_mask(batch):
    assert bags_of(batch.select(np.arange(5) > 2)) == {"u": [[5], [1, 4]], "i": [[], [0]]}


def test_entries_may_be_rows():
    batch = KeyedJaggedTensor(["a", "b"], np.arange(6, dtype=np.float32).reshape(3, 2), lengths=[1, 2])
    for each in (batch.permute([1, 0]), KeyedJaggedTensor.from_bytes(batch.to_bytes())):
        assert each["b"].values().tolist() == [[2, 3], [4, 5]]
    assert batch["a"].to_padded_dense(2).tolist() == [[[0, 1], [0, 0]]]


def test_empty_tensors(batch):
    assert KeyedJaggedTensor.empty().offsets().tolist() == [0]
    assert KeyedJaggedTensor.empty(is_weighted=True).weights().size == 0
    assert pickle.loads(pickle.dumps(KeyedJaggedTensor.empty_like(batch))).stride() == 5
    assert JaggedTensor.empty().to_padded_dense().shape == (0, 0)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"lengths": [1, 1, 1]}, ValueError, "3 lengths do not divide among 2 keys"),
        ({"lengths": [4, -1]}, ValueError, "key 'a'"),
        ({"lengths": [1.0, 2.0]}, TypeError, "lengths must be integers"),
        ({"lengths": None}, ValueError, "give lengths or offsets"),
        ({"keys": "ab"}, TypeError, "keys must be a list of str"),
        ({"keys": ["a", "b\0"]}, ValueError, "NUL"),
        ({"values": np.array([1, 2, 2**63], np.uint64)}, ValueError, "does not fit in int64"),
        ({"values": np.array([1, 2, 2.0**24 + 1])}, ValueError, "float32 would round"),
        ({"values": ["x", "y", "z"]}, ValueError, "values must be numbers"),
        ({"weights": [1.0]}, ValueError, "1 weights for 3 values"),
        ({"stride_per_key_per_rank": [1, 1]}, ValueError, "not a row for each of 2 keys"),
        ({"inverse_indices": (["a", "b"], [[0], [1]])}, IndexError, "key 'b', sample 0"),
    ],
)
def test_bad_batches_are_refused(change, error, message):
    with pytest.raises(error, match=message):
        KeyedJaggedTensor(**{"keys": ["a", "b"], "values": [1, 2, 3], "lengths": [1, 2], **change})


def test_names_must_be_there_once(batch):
    with pytest.raises(KeyError, match="nobody"):
        batch["nobody"]
    with pytest.raises(ValueError, match="'u'"):
        batch.permute([0, 0]).to_dict()


def test_only_the_cpu_is_a_device(batch):
    assert batch.to("cpu") is batch
    with pytest.raises(ValueError, match="not on device 'cuda:0'"):
        batch.to("cuda:0")


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float16, np.float32, np.float64])
def test_dense_forms_keep_any_type(dtype):
    bags = [np.array(bag, dtype) for bag in ([1, 2], [], [3, 4, 5])]
    jagged = JaggedTensor.from_dense(bags, weights=[[0.5, 1], [], [2, 3, 4]])
    padded = jagged.to_padded_dense(2, 9)
    assert (padded.tolist(), padded.dtype) == ([[1, 2], [9, 9], [3, 4]], dtype)
    assert jagged.to_padded_dense_weights().tolist() == [[0.5, 1, 0], [0, 0, 0], [2, 3, 4]]
    assert JaggedTensor.from_dense_lengths(padded, [2, 0, 1]).values().tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="a length is 3, but rows have 2"):
        JaggedTensor.from_dense_lengths(padded, [2, 0, 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regroup(dtype):
    first = KeyedTensor.from_tensor_list(["a", "b"], [np.array([[1]], dtype), np.array([[2, 3]], dtype)])
    second = KeyedTensor(["c"], [1], np.array([[4]], dtype))
    groups = KeyedTensor.regroup_as_dict([first, second], [["c", "a"], ["b", "b"]], ["x", "y"])
    assert {name: group.tolist() for name, group in groups.items()} == {"x": [[4, 1]], "y": [[2, 3, 2, 3]]}
    assert np.shares_memory(first["b"], first.values())
    with pytest.raises(KeyError, match="'d'"):
        KeyedTensor.regroup([first], [["d"]])


def test_keys_may_run_along_rows():
    keyed = KeyedTensor(["a", "b"], [1, 2], [[1], [2], [3]], key_dim=0)
    assert KeyedTensor.regroup([keyed], [["b", "a"]])[0].tolist() == [[2], [3], [1]]


@pytest.mark.parametrize(
    ("transform", "arguments", "a", "b"),
    [
        (transforms.modulo, ({"a": 4},), [[1, 2, 3]], [[9]]),
        (transforms.modulo, ([2, 5],), [[1, 0, 1]], [[4]]),
        (transforms.bucketize, ([6, 8],), [[0, 1, 1]], [[2]]),
        (transforms.keep_first, (2,), [[5, 6]], [[9]]),
        (transforms.keep_last, (2,), [[6, 7]], [[9]]),
        (transforms.keep_ids, ({5, 7}, ["a"]), [[5, 7]], [[9]]),
        (transforms.drop_ids, ([9, 6],), [[5, 7]], [[]]),
    ],
)
def test_transforms(transform, arguments, a, b):
    assert bags_of(transform(batch_of({"a": [[5, 6, 7]], "b": [[9]]}), *arguments)) == {"a": a, "b": b}


def test_transforms_that_add_something(batch):
    weighted = transforms.weigh_by_position(batch, {"u": [0.5, 0.25]})
    assert weighted.weights().tolist() == [0.5, 0.25, 0.5, 1, 1, 1]
    assert transforms.cross(batch, "u", "i", "x", 100)["x"].expand().lengths().tolist() == [2, 4, 2, 0, 2]
    blocks, unbucketize, positions = transforms.block_bucketize(batch_of({"a": [[4, 1, 5]]}), 2, 3)
    assert (blocks.values().tolist(), blocks.lengths().tolist()) == ([1, 1, 2], [1, 2])
    assert (unbucketize.tolist(), positions.tolist()) == ([1, 0, 2], [1, 0, 2])


def test_padding_must_fit_the_values():
    with pytest.raises(ValueError, match="does not fit in int32"):
        JaggedTensor(np.array([1], np.int32), lengths=[1]).to_padded_dense(2, 2**31)


def test_a_key_is_compared_by_its_samples(batch):
    assert batch["u"] == batch.expand()["u"] == JaggedTensor.from_dense([[5], [1, 4], [1, 4], [5], [1, 4]])
    one = JaggedTensor([1.0, np.nan], lengths=[1, 1])
    assert one == JaggedTensor([1.0, np.nan], offsets=[0, 1, 2])
    assert one != JaggedTensor([1.0, np.nan], lengths=[2, 0])
    assert one != JaggedTensor([2.0, np.nan], lengths=[1, 1])
    assert one != JaggedTensor([1.0, np.nan], [1, 1], [1, 1])


def test_keyed_tensors_are_compared_by_names_and_values(rows):
    keyed = KeyedTensor(["a", "b"], [1, 1], rows)
    assert keyed == KeyedTensor(["a", "b"], [1, 1], rows.copy(), key_dim=-1)
    assert keyed != KeyedTensor(["b", "a"], [1, 1], rows)
    assert keyed != KeyedTensor(["a", "b"], [2, 0], rows)
    assert keyed != KeyedTensor(["a", "b"], [1, 1], -rows)


class Lender:
    """Offers its memory through DLPack alone."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_dlpack_passes_without_a_copy():
    values, weights, rows = np.array([0, 1]), np.ones(2, np.float32), np.eye(2, dtype=np.float32)
    batch = kjt.KeyedJaggedTensor(["a"], Lender(values), Lender(weights), Lender(np.array([2])))
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(2, 2, "a")], True, weights={"a": Lender(rows)})
    values[0], weights[0], rows[1] = 1, 2, 5
    pooled = ebc(batch)
    assert pooled.values().tolist() == [[15, 15]]
    assert np.shares_memory(np.from_dlpack(pooled), pooled.values())
    with pytest.raises(TypeError, match="values cannot be read"):
        kjt.JaggedTensor(Lender(np.array(["text"])), lengths=[1])
