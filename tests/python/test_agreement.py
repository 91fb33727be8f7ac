"""Arguments that say one thing twice must agree, and what is loaded must be saved as it was."""

import json
import pickle
import struct

import kjt
import numpy as np
import pytest

BATCH = {"keys": ["a", "b"], "values": [5, 6, 7], "lengths": [1, 2]}


def jagged(values):
    return kjt.JaggedTensor(values, lengths=[len(values)])


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("length_per_key", [1, 2], [2, 1]),
        ("offset_per_key", [0, 1, 3], [0, 2, 3]),
        ("lengths_offset_per_key", [0, 1, 2], [0, 2, 2]),
        ("stride_per_key", np.array([1, 1]), [2, 2]),
        ("stride", 1, 0),
        ("index_per_key", {"b": 1, "a": 0}, {"a": 1, "b": 0}),
        ("jt_dict", {"a": jagged([5]), "b": jagged([6, 7])}, {"a": jagged([5]), "b": jagged([7, 6])}),
        ("jt_dict", None, {"a": jagged([5])}),
    ],
)
def test_a_batchs_redundant_arguments_must_agree(name, right, wrong):
    assert kjt.KeyedJaggedTensor(**BATCH, **{name: right}) == kjt.KeyedJaggedTensor(**BATCH)
    with pytest.raises(ValueError, match=name):
        kjt.KeyedJaggedTensor(**BATCH, **{name: wrong})


def test_other_redundant_arguments_must_agree():
    with pytest.raises(ValueError, match="stride_per_key is"):
        kjt.KeyedJaggedTensor(**BATCH, stride_per_key_per_rank=[[2], [0]], stride_per_key=[0, 2])
    with pytest.raises(ValueError, match="indices_tensor"):
        kjt.KeyedJaggedTensor(**BATCH).permute([1, 0], [0, 1])
    keyed = ["a", "b"], [1, 2], np.ones((1, 3))
    kjt.KeyedTensor(*keyed, 1, [0, 1, 3], {"a": 0, "b": 1})
    with pytest.raises(ValueError, match="offset_per_key"):
        kjt.KeyedTensor(*keyed, offset_per_key=[0, 2, 3])
    with pytest.raises(ValueError, match="index_per_key"):
        kjt.KeyedTensor(*keyed, index_per_key={"a": 1, "b": 0})


def test_an_arrow_array_needs_no_stream(batch):
    """A batch has only __arrow_c_array__."""
    spec = {"features": [{"name": "u"}, {"name": "i"}]}
    assert kjt.KeyedJaggedTensor.concat_batches(rows.features for rows in kjt.Reader(spec, batch, 2)) == batch
    assert kjt.Encoder(spec)(batch)[0] == batch
    assert kjt.Encoder(spec)(batch.select([]))[0].stride() == 0
    with pytest.raises(ValueError, match="shared"):
        kjt.Encoder(spec)(batch, {"u": 1})


BITS = {
    4: ["F4"],
    6: ["F6_E2M3", "F6_E3M2"],
    8: ["BOOL", "I8", "U8", "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ"],
    16: ["I16", "U16", "F16", "BF16"],
    32: ["I32", "U32", "F32"],
    64: ["I64", "U64", "F64", "C64"],
}


def read(path):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header, body = json.loads(data[8:start]), data[start:]
    del header["__metadata__"]
    return {k: (v["dtype"], v["shape"], body[slice(*v["data_offsets"])]) for k, v in header.items()}


@pytest.mark.parametrize("mmap", [False, True])
def test_every_type_comes_back_from_a_dump_in_shards(tmp_path, rows, mmap):
    tensors = {"embedding_bags.t.weight": ("F32", [6, 2], rows.tobytes())}
    random = np.random.default_rng(0)
    for bits, dtypes in BITS.items():
        for dtype in dtypes:
            for shape in ([3, 4], [0, 2], [])[: 2 if bits < 8 else 3]:
                tensors[f"{dtype}{shape}"] = dtype, shape, random.bytes(int(np.prod(shape)) * bits // 8)
    for i, (name, (dtype, shape, data)) in enumerate(tensors.items()):
        header = json.dumps({name: {"dtype": dtype, "shape": shape, "data_offsets": [0, len(data)]}}).encode()
        (tmp_path / str(i)).write_bytes(struct.pack("<Q", len(header)) + header + data)
    index = {"weight_map": {name: str(i) for i, name in enumerate(tensors)}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))

    spec = {"tables": [{"name": "t", "num_embeddings": 6, "embedding_dim": 2}]}
    loaded = kjt.load(tmp_path, spec=spec, mmap=mmap)
    path = tmp_path / "saved"
    for extra in (None, pickle.loads(pickle.dumps(loaded.extra))):
        kjt.save(loaded, path, extra=extra)
        assert read(path) == tensors

    changed = loaded.extra["BF16[3, 4]"]
    changed[...] = 0.1
    kjt.save(loaded, path)
    assert read(path)["BF16[3, 4]"] == ("F32", [3, 4], np.full(12, 0.1, np.float32).tobytes())
