"""Lookups into the caller's array."""

import kjt
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_pooled_lookup_writes_some_columns_of_a_matrix(ebc, batch, dtype):
    whole = np.full((5, 7), 99, dtype)
    out = whole[:, 2:6]
    pooled = ebc(batch, out=out)
    assert pooled.values() is out
    assert np.array_equal(out, ebc(batch).values().astype(dtype))
    assert np.array_equal(pooled["i"], out[:, 2:])
    assert (whole[:, [0, 1, 6]] == 99).all()


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_sequences_fill_the_first_rows(rows, batch, dtype, compact):
    ec = kjt.EmbeddingCollection(
        [kjt.EmbeddingConfig(6, 2, "t", feature_names=["i", "u"])], weights={"t": rows}
    )
    out = np.full((40, 2), 99, dtype)
    written, wanted = ec(batch, compact=compact, out=out), ec(batch, compact=compact)
    used = np.concatenate([each.values() for each in wanted.values()])
    assert np.array_equal(out[: len(used)], used)
    assert (out[len(used) :] == 99).all()
    for key, each in written.items():
        assert np.shares_memory(each.values(), out)
        assert each.lengths().tolist() == wanted[key].lengths().tolist()
        assert np.array_equal(each.to_padded_dense(3), wanted[key].to_padded_dense(3))
    with pytest.raises(ValueError, match=f"out has 2 rows, but this batch needs {len(used)}"):
        ec(batch, compact=compact, out=out[:2])


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((5, 4)), "float32 or float16"),
        (np.zeros((5, 4), np.uint16), "not uint16"),
        (np.zeros((5, 4), ">f4"), "float32 or float16"),
        ([[0.0] * 4] * 5, "must be an array, not list"),
        (np.zeros(20, np.float32), "two dimensions"),
        (np.zeros((4, 4), np.float32), "is 4 x 4, but must be 5 x 4"),
        (np.zeros((4, 5), np.float32).T, "row-major"),
        (np.zeros((5, 4), np.float32)[::-1], "row-major"),
        (np.broadcast_to(np.float32(0), (5, 4)), "read-only"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused(ebc, batch, out, message):
    with pytest.raises(ValueError, match=message):
        ebc(batch, out=out)
    assert not np.any(out)


def test_an_output_over_the_rows_is_refused(batch):
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(6, 2, "u")])
    with pytest.raises(ValueError, match="shares memory with the rows"):
        ebc(batch, out=ebc.embedding_bags["u"].weight[:5])


def test_a_freed_result_lends_its_memory_and_a_live_one_does_not():
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(4, 64, "a")])
    batches = [kjt.KeyedJaggedTensor(["a"], np.full(1000, i), lengths=np.ones(1000, int)) for i in range(4)]
    live = [ebc(each).values() for each in batches]
    freed = live.pop().ctypes.data
    assert ebc(batches[3]).values().ctypes.data == freed
    for index, each in enumerate(live):
        assert (each == ebc.embedding_bags["a"].weight[index]).all()


def test_an_output_that_dlpack_gives_read_only_is_refused_with_the_cause(ebc, batch):
    capsule = np.zeros((5, 4), np.float32).__dlpack__()  # without a version, so read-only in every NumPy
    with pytest.raises(ValueError, match=r"through DLPack: writing needs NumPy 2\.2\.5"):
        ebc(batch, out=capsule)
