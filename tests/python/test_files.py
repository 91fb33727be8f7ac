import gzip
import json
import os

import kjt
import numpy as np
import pytest
from plain import bags_of, batch_of

SPEC = {
    "features": [{"name": "u", "split": "|"}, {"name": "i", "ids": "hash", "buckets": 6}],
    "dense": [{"name": "price"}],
    "labels": [{"name": "click"}],
}
CSV = b"u,i,price,click\n1|4,12,0.5,1\n\n5,7,2,0\n,12,3,1\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle.safetensors"


def test_version():
    assert kjt.__version__ == os.environ["KJT_EXPECTED_VERSION"]


@pytest.mark.parametrize("data_type", list(kjt.DataType))
@pytest.mark.parametrize("mmap", [False, True])
def test_a_collection_survives_a_file(path, batch, data_type, mmap):
    tables = [
        kjt.EmbeddingBagConfig(6, 8, "t", data_type, ["i", "u"], pooling="mean", padding_idx=4, layout="tbe"),
        kjt.EmbeddingBagConfig(3, 4, "u", bad_ids="modulo"),
    ]
    ebc = kjt.EmbeddingBagCollection(tables, position_weights={"i": [2, 3]})
    kjt.save(ebc, path)
    loaded = kjt.load(path, mmap=mmap)
    assert loaded(batch).keys() == ["i", "u@t", "u@u"]
    assert np.array_equal(loaded(batch).values(), ebc(batch).values())
    assert {k: v.dtype for k, v in loaded.state_dict().items()} == {
        k: v.dtype for k, v in ebc.state_dict().items()
    }
    assert loaded.embedding_bags["t"].weight.flags.writeable != mmap


def test_all_else_survives_two_saves(path, ebc, ec, batch):
    extra = {
        "dense.weight": np.arange(6.0).reshape(2, 3).T,
        "step": np.array(7),
        "none": np.empty((0, 2), "f2"),
    }
    kjt.save([ebc, ec], path, SPEC, extra, metadata={"run": "7"})
    kjt.save(kjt.load(path), path)
    pooled, sequences = kjt.load(path)
    assert np.array_equal(sequences(batch)["u"].values(), ec(batch)["u"].values())
    assert [feature["name"] for feature in pooled.spec["features"]] == ["u", "i"]
    assert pooled.metadata == {"run": "7"}
    assert pooled.extra.keys() == extra.keys()
    for name, tensor in extra.items():
        np.testing.assert_array_equal(pooled.extra[name], tensor, strict=True)


def test_a_strided_weight_is_saved_as_plain_floats(path, rows):
    kjt.save(kjt.EmbeddingCollection([kjt.EmbeddingConfig(6, 1, "a")], weights={"a": rows[:, :1]}), path)
    data = path.read_bytes()
    tensor = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["embeddings.a.weight"]
    assert (tensor["dtype"], tensor["shape"]) == ("F32", [6, 1])


def test_verify_compares_with_what_was_expected(path, ebc, ec, batch):
    kjt.save([ebc, ec], path, batch=batch, expected=[ebc(batch), ec(batch)])
    assert kjt.verify(path) == 0
    kjt.save(ebc, path, batch=batch, expected=ebc(batch).values() + 1)
    with pytest.raises(ValueError, match="record"):
        kjt.verify(path)


def test_verify_finds_a_flipped_bit_without_a_record(path, ebc):
    kjt.save(ebc, path)
    assert kjt.verify(path) == 0
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)
    for call in (kjt.verify, kjt.load):
        with pytest.raises(ValueError, match=r"tensor 'embedding_bags\.\w+\.weight' is damaged"):
            call(path)


def test_file_errors(path, ebc):
    with pytest.raises(FileNotFoundError):
        kjt.load(path)
    with pytest.raises(OSError, match="modèle"):
        kjt.save(ebc, path / "below")
    path.write_bytes(CSV)
    with pytest.raises(ValueError, match="modèle"):
        kjt.load(path)


def test_reader(tmp_path):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(CSV))
    (tmp_path / "spec.json").write_text(json.dumps(SPEC))
    for spec, source in (
        (SPEC, CSV),
        (json.dumps(SPEC), bytearray(CSV)),
        (tmp_path / "spec.json", tmp_path / "log.csv.gz"),
    ):
        with kjt.Reader(spec, source, 2, labels=True) as reader:
            first, last = reader
        assert (bags_of(first.features)["u"], bags_of(last.features)["u"]) == ([[1, 4], [5]], [[]])
        assert (first.dense.tolist(), first.labels.tolist()) == ([[0.5], [2]], [[1], [0]])
        assert first.lines.tolist() == [2, 4]
        assert (reader.counts.samples, reader.counts.blank_rows) == (3, 1)
        with pytest.raises(ValueError, match="closed"):
            next(reader)


def test_a_bad_row_is_an_error_unless_skipped():
    data = b"u;i\nx;1\n2;1\n"
    with pytest.raises(ValueError, match="line 2"):
        list(kjt.Reader(SPEC, data, dense=False))
    reader = kjt.Reader(SPEC, data, dense=False, skip_bad_rows=True, separator=";")
    assert [rows.features["u"].values().tolist() for rows in reader] == [[2]]
    assert "line 2" in reader.counts.first_bad_row


def test_a_proposed_spec_reads_its_file():
    assert next(kjt.Reader(kjt.propose_spec(CSV), CSV)).features.stride() == 3


def test_files_requests_and_transforms_give_the_same_ids():
    rows = next(kjt.Reader(SPEC, CSV))
    samples = [
        {"u": [1, 4], "i": 12, "price": 0.5},
        {"u": np.array([5]), "i": "7", "price": 2},
        {"i": 12.0, "price": "3"},
    ]
    features, dense = kjt.Encoder(SPEC)(samples)
    assert (features, dense.tolist()) == (rows.features, rows.dense.tolist())
    assert kjt.transforms.hash_ids(batch_of({"i": [[12], [7], [12]]}), 6) == features.select_keys(["i"])


def test_an_encoder_shares_fields_and_recovers_from_an_error():
    encode = kjt.Encoder(SPEC)
    with pytest.raises(KeyError, match="colour"):
        encode([{"i": 1}, {"colour": "red"}])
    features, _ = encode([{"i": 1}, {"i": 2}], shared={"u": "1|4"})
    assert features.stride_per_key() == [1, 2]


def test_arrow_shares_values_and_keeps_them_alive():
    values = np.array([3, 1, 2])
    imported = kjt.KeyedJaggedTensor.from_arrow(
        kjt.KeyedJaggedTensor(["a", "b"], values, lengths=[1, 2]), ["b"]
    )
    assert np.shares_memory(imported.values(), values)
    assert not imported.values().flags.writeable
    del values
    assert bags_of(imported) == {"b": [[1, 2]]}


def test_used_arrow_capsules_are_refused(batch):
    capsules = batch.__arrow_c_array__()
    producer = type("Producer", (), {"__arrow_c_array__": lambda _: capsules})()
    assert kjt.KeyedJaggedTensor.from_arrow(producer) == batch
    with pytest.raises(ValueError, match="released"):
        kjt.KeyedJaggedTensor.from_arrow(producer)


def test_each_collection_needs_its_expected_output(path, ebc, ec, batch):
    for expected in (ebc(batch), [ebc(batch)]):
        with pytest.raises(ValueError, match="an output for each collection"):
            kjt.save([ebc, ec], path, batch=batch, expected=expected)
