"""Each difference in docs/torchrec.md and kjt.torch's docstring: what kjt and the pinned release give."""

import draw
import kjt.torch as kjt
import pytest
import torch
import torchrec
from torch import tensor
from torch.nn import functional
from torchrec.modules import mc_embedding_modules, mc_modules
from torchrec.modules.feature_processor_ import PositionWeightedModuleCollection
from torchrec.modules.fp_embedding_modules import FeatureProcessedEmbeddingBagCollection
from torchrec.sparse.jagged_tensor import kjt_is_equal

W = tensor([[1.0, -8], [2, -16], [4, -1], [8, -32], [16, -2], [32, -4]])


def make(library, keys, values, lengths, **others):
    return library.KeyedJaggedTensor(list(keys), tensor(values), lengths=tensor(lengths), **others)


def uneven(library, **others):
    """u stores [1, 4] and [5]; i stores [0], [] and [2, 3]."""
    return make(
        library, "ui", [1, 4, 5, 0, 2, 3], [2, 1, 1, 0, 2], stride_per_key_per_rank=[[2], [3]], **others
    )


def deduplicated(library):
    return uneven(library, inverse_indices=(["u", "i"], tensor([[1, 0, 0, 1, 0], [2, 2, 0, 1, 0]])))


def on_w(module):
    module.load_state_dict(dict.fromkeys(module.state_dict(), W))
    return module


def ebc(library, feature="u", weighted=False, **fields):
    return on_w(
        library.EmbeddingBagCollection([library.EmbeddingBagConfig(6, 2, feature, **fields)], weighted)
    )


# ---- Tensors ----


def test_a_cache_that_contradicts_the_lengths():
    assert make(torchrec, "ab", [5, 6, 7], [1, 2], length_per_key=[2, 1]).length_per_key() == [2, 1]
    with pytest.raises(ValueError, match="length_per_key"):
        make(kjt, "ab", [5, 6, 7], [1, 2], length_per_key=[2, 1])


@pytest.mark.parametrize(
    "operation",
    [
        lambda batch: batch.split([1, 1])[0],
        lambda batch: batch.permute([0]),
        lambda batch: batch.flatten_lengths(),
        lambda batch: type(batch).from_jt_dict(batch.to_dict()),
    ],
)
def test_operations_keep_inverse_indices(operation):
    assert operation(deduplicated(kjt)).inverse_indices()[1][0].tolist() == [1, 0, 0, 1, 0]
    assert operation(deduplicated(torchrec)).inverse_indices_or_none() is None


def test_dense_forms_have_a_row_for_each_sample():
    assert deduplicated(kjt)["u"].to_padded_dense().tolist() == [[5, 0], [1, 4], [1, 4], [5, 0], [1, 4]]
    assert deduplicated(torchrec)["u"].to_padded_dense().tolist() == [[1, 4], [5, 0]]


def test_inverse_indices_take_the_order_of_the_keys():
    inverse = ["i", "u"], tensor([[2], [1]])
    keys, rows = uneven(kjt, inverse_indices=inverse).inverse_indices()
    assert (keys, rows.tolist()) == (["u", "i"], [[1], [2]])
    assert uneven(torchrec, inverse_indices=inverse).inverse_indices()[0] == ["i", "u"]


def test_inverse_indices_decide_the_stride():
    given = "u", [1, 2], [1, 1]
    inverse = ["u"], tensor([[0, 1, 0]])
    assert make(kjt, *given, inverse_indices=inverse).stride() == 3
    assert make(torchrec, *given, inverse_indices=inverse).stride() == 2


def test_a_piece_has_its_own_largest_stride():
    assert uneven(kjt).split([1])[0].stride() == uneven(kjt).permute([0]).stride() == 2
    assert uneven(torchrec).split([1])[0].stride() == uneven(torchrec).permute([0]).stride() == 3


def test_ranks_are_summed():
    given = "u", [1, 2, 3], [1, 1, 1]
    assert make(kjt, *given, stride_per_key_per_rank=[[1, 2]]).stride_per_key_per_rank() == [[3]]
    assert make(torchrec, *given, stride_per_key_per_rank=[[1, 2]]).stride_per_key_per_rank() == [[1, 2]]


def test_concat_gives_missing_inverse_indices_the_identity():
    def concat(library):
        other = make(library, "x", [7], [0, 0, 1, 0, 0])
        return library.KeyedJaggedTensor.concat([deduplicated(library), other])

    assert concat(kjt).inverse_indices()[1][2].tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(AssertionError):
        concat(torchrec)


def test_a_batch_with_no_values_has_no_say_in_their_type():
    def concat(library):
        parts = [make(library, "u", [7], [1]), make(library, "i", [], [0])]
        return library.KeyedJaggedTensor.concat(parts).values().dtype

    assert (concat(kjt), concat(torchrec)) == (torch.int64, torch.float32)


@pytest.mark.parametrize(
    ("arguments", "others", "message"),
    [
        (("u", [4, 2, 1], [9, -6]), {}, "is 9"),
        (("ui", [4, 2, 1], [1, 1, 1]), {}, "2 keys"),
        (("u", [4, 2, 1], [1, 1]), {}, "3 values"),
        (("u", [4], [1]), {"weights": torch.ones(2)}, "2 weights"),
        (("u", [4], [1]), {"inverse_indices": (["u"], tensor([[7]]))}, "inverse index 7"),
    ],
)
def test_structure_is_checked_at_once(arguments, others, message):
    make(torchrec, *arguments, **others)
    with pytest.raises((ValueError, IndexError), match=message):
        make(kjt, *arguments, **others)


def test_a_length_may_not_pass_its_row():
    given = torch.ones(1, 2), tensor([3])
    assert len(torchrec.JaggedTensor.from_dense_lengths(*given).values()) == 2
    with pytest.raises(ValueError, match="a length is 3"):
        kjt.JaggedTensor.from_dense_lengths(*given)


def test_a_repeated_key_cannot_be_found():
    assert make(torchrec, "uu", [1, 2], [1, 1])["u"].values().tolist() == [2]
    with pytest.raises(ValueError, match="'u'"):
        make(kjt, "uu", [1, 2], [1, 1])["u"]
    given = ["u", "u"], [1, 1], tensor([[1.0, 2]])
    assert torchrec.KeyedTensor(*given)["u"].item() == 2
    with pytest.raises(ValueError, match="'u'"):
        kjt.KeyedTensor.regroup([kjt.KeyedTensor(*given)], [["u"]])


def test_equality_is_exact():
    assert make(kjt, "u", [1000000], [1]) != make(kjt, "u", [1000005], [1])
    assert kjt_is_equal(make(torchrec, "u", [1000000], [1]), make(torchrec, "u", [1000005], [1]))
    assert not kjt.kjt_is_equal(make(kjt, "u", [1000000], [1]), make(kjt, "u", [1000005], [1]))
    assert deduplicated(kjt) == deduplicated(kjt).expand()
    assert kjt.kjt_is_equal(deduplicated(kjt), deduplicated(kjt).expand())


@pytest.mark.parametrize("part", [lambda batch: batch["u"], lambda batch: batch])
def test_equality_is_by_content(part):
    assert part(deduplicated(kjt)) == part(deduplicated(kjt))
    assert part(deduplicated(torchrec)) != part(deduplicated(torchrec))


def test_an_empty_batch_has_no_strides():
    assert kjt.KeyedJaggedTensor.empty_like(uneven(kjt)).stride_per_key_per_rank() == []
    assert torchrec.KeyedJaggedTensor.empty_like(uneven(torchrec)).stride_per_key_per_rank() == [[2], [3]]


def test_nothing_is_lazy():
    ours, theirs = (make(library, "u", [1], [1]) for library in (kjt, torchrec))
    for name in ("offsets_or_none", "length_per_key_or_none", "offset_per_key_or_none"):
        assert getattr(ours.unsync(), name)() is not None
        assert getattr(theirs, name)() is None
    assert (ours.size_in_bytes(), theirs.size_in_bytes()) == (24, 16)
    assert (ours["u"].size_in_bytes(), theirs["u"].size_in_bytes()) == (24, 16)


def test_lengths_are_copies():
    for library, expected in ((kjt, [1]), (torchrec, [0])):
        batch = make(library, "u", [1], [1])
        batch.lengths().zero_()
        assert batch.lengths().tolist() == expected


def test_a_batch_converts_its_entries():
    for library, expected in ((kjt, torch.float32), (torchrec, torch.float16)):
        assert make(library, "u", [1], [1], weights=torch.ones(1).half()).weights().dtype == expected
    with pytest.raises(ValueError, match="always float32"):
        make(kjt, "u", [1], [1]).to("cpu", dtype=torch.float16)


def test_bags_are_flattened_as_lengths():
    def present(library):
        batch = library.KeyedJaggedTensor(["u"], tensor([1]), offsets=tensor([0, 1]))
        return [leaf is not None for leaf in torch.utils._pytree.tree_leaves(batch)][2:4]

    assert (present(kjt), present(torchrec)) == ([True, False], [False, True])


def test_cleared_storage_leaves_no_bags():
    ours, theirs = (make(library, "u", [1, 2], [2]) for library in (kjt, torchrec))
    assert (ours.clear_storage(), theirs.clear_storage()) == (32, 24)
    assert (ours.values().shape, theirs.values().shape) == ((0,), (2,))


def test_empty_float_lengths_become_integers():
    made = (each.JaggedTensor(torch.Tensor(), lengths=torch.Tensor()) for each in (kjt, torchrec))
    assert [each.lengths().dtype for each in made] == [torch.int64, torch.float32]


def test_empty_offsets_have_one_entry():
    assert kjt.JaggedTensor.empty().offsets().tolist() == [0]
    assert torchrec.JaggedTensor.empty().offsets().tolist() == []


# ---- Collections ----


def test_sequences_follow_inverse_indices():
    def lengths(library):
        ec = library.EmbeddingCollection([library.EmbeddingConfig(6, 2, "u")])
        return ec(deduplicated(library))["u"].lengths().tolist()

    assert lengths(kjt) == [1, 2, 2, 1, 2]
    assert lengths(torchrec) == [2, 1]


def test_position_weights_and_quantised_tables_follow_inverse_indices():
    expected = [[32, -4], [18, -18], [18, -18], [32, -4], [18, -18]]
    positions = PositionWeightedModuleCollection({"u": 2})
    processed = FeatureProcessedEmbeddingBagCollection(ebc(torchrec, weighted=True), positions)
    quantised = draw.quantised(ebc(torchrec), {"u": torch.float32})
    for module in (processed, quantised):
        assert kjt.from_torchrec(module)(deduplicated(kjt)).values().tolist() == expected
        assert module(deduplicated(torchrec)).values().tolist() == [[18, -18], [32, -4]]


def test_configs_are_copied_and_have_no_default_init_fn():
    for library, is_kept in ((kjt, False), (torchrec, True)):
        config = library.EmbeddingBagConfig(6, 2, "u")
        assert (library.EmbeddingBagCollection([config]).embedding_bag_configs()[0] is config) == is_kept
        assert (config.init_fn is not None) == is_kept


def test_torchscript_is_refused():
    torch.jit.script(ebc(torchrec))
    with pytest.raises(RuntimeError, match=r"torch\.export"):
        torch.jit.script(ebc(kjt))


def test_a_weighted_mean_divides_by_the_count():
    def pool(library):
        module = ebc(library, weighted=True, pooling=library.PoolingType.MEAN)
        return module(make(library, "u", [4, 0], [2], weights=tensor([0.25, 3]))).values().tolist()

    assert pool(kjt) == [[3.5, -12.25]]
    with pytest.raises(NotImplementedError):
        pool(torchrec)


def test_sums_of_narrow_floats_are_not_rounded():
    weight = tensor([[2048.0], [1.0]], dtype=torch.float16)
    assert kjt.embedding_bag(tensor([[0, 1]]), weight, mode="sum").item() == 2049
    assert functional.embedding_bag(tensor([[0, 1]]), weight, mode="sum").item() == 2048


@pytest.mark.parametrize(("data_type", "dtype"), [("BF16", torch.bfloat16), ("INT8", torch.uint8)])
def test_rows_have_their_data_type(data_type, dtype):
    def stored(library):
        config = library.EmbeddingBagConfig(6, 2, "u", library.DataType[data_type])
        return library.EmbeddingBagCollection([config]).embedding_bags["u"].weight.dtype

    assert (stored(kjt), stored(torchrec)) == (dtype, torch.float16)


def test_sequence_tables_may_differ_in_dim():
    def lookup(library):
        configs = [library.EmbeddingConfig(6, 2, "u"), library.EmbeddingConfig(6, 3, "i")]
        return [
            each.values().shape for each in library.EmbeddingCollection(configs)(uneven(library)).values()
        ]

    assert lookup(kjt) == [(3, 2), (3, 3)]
    with pytest.raises(ValueError, match="same embedding dimension"):
        lookup(torchrec)


def test_columns_are_in_the_order_of_the_tables():
    poolings = zip("abc", ("SUM", "MEAN", "SUM"), strict=True)
    tables = [
        {"num_embeddings": 6, "embedding_dim": 8, "name": name, "pooling": torchrec.PoolingType[pooling]}
        for name, pooling in poolings
    ]
    ours = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(**each, data_type="int8") for each in tables])
    theirs, given = draw.quantised(draw.bag_module(tables), {}), ("abc", [1, 2, 3], [1, 1, 1])
    assert ours(make(kjt, *given)).keys() == ["a", "b", "c"]
    assert theirs(make(torchrec, *given)).keys() == ["a", "c", "b"]
    assert kjt.from_torchrec(theirs)(make(kjt, *given)).keys() == ["a", "c", "b"]


def test_a_bad_id_is_an_error_in_a_quantised_table_too():
    theirs = draw.quantised(ebc(torchrec), {"u": torch.float32})
    assert theirs(make(torchrec, "u", [6, -1], [1, 1])).values().tolist() == [[1, -8], [0, 0]]
    for bad in (6, -1):
        with pytest.raises(IndexError, match=str(bad)):
            kjt.from_torchrec(theirs)(make(kjt, "u", [bad], [1]))


def test_a_new_id_in_an_evicted_row():
    inner = torchrec.EmbeddingBagCollection([torchrec.EmbeddingBagConfig(2, 2, "u")])
    remap = mc_modules.MCHManagedCollisionModule(2, torch.device("cpu"), mc_modules.LRU_EvictionPolicy(), 1)
    collisions = mc_modules.ManagedCollisionCollection({"u": remap}, inner.embedding_bag_configs())
    theirs = mc_embedding_modules.ManagedCollisionEmbeddingBagCollection(inner, collisions)
    old, new = (make(torchrec, "u", [raw], [1]) for raw in (70, 80))
    trained = theirs(old)[0].values()
    ours = kjt.from_torchrec(theirs)
    assert torch.equal(ours(old).values(), trained)
    assert torch.equal(theirs(new)[0].values(), trained)
    assert not torch.equal(ours(new).values(), trained)
    assert remap._mch_sorted_raw_ids[:1].tolist() == ours.vocabulary("u").ids().tolist() == [80]


# ---- Operators ----


@pytest.mark.parametrize(
    ("mode", "ours", "theirs"), [("mean", [3, -8.5], [1.5, -4.25]), ("max", [4, -1], [32, -1])]
)
def test_the_last_offset_ends_the_last_bag(mode, ours, theirs):
    given = tensor([0, 1, 2, 5, 4]), W, tensor([0, 1, 3])
    assert kjt.embedding_bag(*given, mode=mode, include_last_offset=True)[1].tolist() == ours
    assert functional.embedding_bag(*given, mode=mode, include_last_offset=True)[1].tolist() == theirs


def test_a_quantised_mean_is_a_mean():
    rows = tensor([[0.0, 51, 102, 255], [-10, 500, 0, 10]])
    config = kjt.EmbeddingBagConfig(2, 4, "u", "int8", pooling="mean")
    ours = kjt.EmbeddingBagCollection([config], weights={"u": rows})
    assert ours(make(kjt, "u", [0, 1], [2])).values().tolist() == [[-5, 275.5, 51, 132.5]]
    packed, mean = ours.embedding_bags["u"].weight, 1
    theirs = torch.ops.quantized.embedding_bag_byte_rowwise_offsets(
        packed, tensor([0, 1]), tensor([0]), mode=mean
    )
    assert theirs.tolist() == [[-10, 551, 102, 265]]


def test_a_row_that_overflows_is_not_quantised():
    rows = tensor([[-1e5, 0, 1, 2]])
    packed = torch.ops.quantized.embedding_bag_4bit_prepack(rows)
    assert not torch.ops.quantized.embedding_bag_4bit_unpack(packed).isfinite().any()
    with pytest.raises(ValueError, match="row 0"):
        kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(1, 4, "u", "int4")], weights={"u": rows})
