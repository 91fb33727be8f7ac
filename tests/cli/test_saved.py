"""What is saved must load, and what others saved should."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

INDEX = "dump/model.safetensors.index.json"


def read(path):
    """A file's metadata, and the dtype, shape and bytes of each tensor."""
    data = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header, body = json.loads(data[8:start]), data[start:]
    metadata = header.pop("__metadata__", {})
    return metadata, {k: (v["dtype"], v["shape"], body[slice(*v["data_offsets"])]) for k, v in header.items()}


def write(path, metadata, tensors):
    header, body = {"__metadata__": metadata}, b""
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(data)]}
        body += data
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + body)


@pytest.fixture
def weight_map(model):
    """The model as a dump with a shard for each tensor."""
    tensors = read(model)[1] | {"head": ("F8_E4M3", [1, 3], b"abc")}
    files = {name: f"model-{i}.safetensors" for i, name in enumerate(tensors)}
    Path("dump").mkdir()
    for name, file in files.items():
        write(f"dump/{file}", {"format": "pt"}, {name: tensors[name]})
    Path(INDEX).write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": files}))
    return files


@pytest.mark.usefixtures("weight_map")
@pytest.mark.parametrize("path", [INDEX, "dump", "dump/"])
def test_a_dump_in_shards_is_one_model(kjt, model, path):
    kjt.succeeds("embed", model, "rows.csv", "-o", "whole.npy")
    kjt.succeeds("embed", path, "rows.csv", "--spec", "spec.json", "-o", "shards.npy")
    assert Path("shards.npy").read_bytes() == Path("whole.npy").read_bytes()
    assert "head: F8_E4M3 [1, 3]" in kjt("inspect", path, "--spec", "spec.json")
    kjt("quantize", path, "--spec", "spec.json", "--to", "fp32", "-o", "joined.safetensors")
    metadata, tensors = read("joined.safetensors")
    assert metadata["format"] == "pt"
    assert tensors == read(model)[1] | {"head": ("F8_E4M3", [1, 3], b"abc")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"head": "gone.safetensors"}, "cannot open dump/gone.safetensors"),
        ({"head": "model-0.safetensors"}, "puts tensor 'head' in model-0.safetensors, which lacks it"),
        ({"head": "../model.safetensors"}, "outside the index's folder"),
        ({"head": 2}, "no file name"),
        ({"other": "twice.safetensors"}, "tensor 'head' is in two shards"),
    ],
)
def test_an_index_must_fit_its_shards(kjt, weight_map, change, message):
    write("dump/twice.safetensors", {}, {"other": ("U8", [1], b"x"), "head": ("U8", [1], b"y")})
    Path(INDEX).write_text(json.dumps({"weight_map": weight_map | change}))
    assert message in kjt.fails(1, "inspect", INDEX, "--spec", "spec.json")


@pytest.mark.usefixtures("weight_map")
@pytest.mark.parametrize("output", [INDEX, "dump/model-1.safetensors"])
def test_no_output_replaces_part_of_a_dump(kjt, output):
    for command in (["embed", "dump", "rows.csv"], ["quantize", INDEX, "--to", "fp16"]):
        assert "part of the input" in kjt.fails(2, *command, "--spec", "spec.json", "-o", output)


def test_a_spec_may_change_the_policy_for_bad_ids(kjt, model, spec):
    Path("rows.csv").write_text("click,user,items,price\n1,7,1,0\n1,17,1,0\n")
    spec["tables"][0]["bad_ids"] = "modulo"
    Path("lenient.json").write_text(json.dumps(spec))
    assert "id 17" in kjt.fails(1, "embed", model, "rows.csv", "-o", "out.npy")
    kjt.succeeds("embed", model, "rows.csv", "--spec", "lenient.json", "-o", "out.npy")
    assert np.array_equal(*np.load("out.npy"))


def test_a_spec_that_states_no_policy_keeps_the_saved_one(kjt, spec):
    Path("rows.csv").write_text("click,user,items,price\n1,7,1,0\n1,17,1,0\n")
    Path("silent.json").write_text(json.dumps(spec))
    spec["tables"][0]["bad_ids"] = "modulo"
    Path("lenient.json").write_text(json.dumps(spec))
    kjt.succeeds("init", "lenient.json", "-o", "lenient.safetensors")
    kjt.succeeds("embed", "lenient.safetensors", "rows.csv", "--spec", "silent.json", "-o", "out.npy")
    assert np.array_equal(*np.load("out.npy"))


def test_a_model_saved_under_the_name_of_an_index_loads(kjt, model):
    kjt.succeeds("quantize", model, "--to", "fp16", "-o", "half.safetensors.index.json")
    assert b"fp16" in kjt.succeeds("inspect", "half.safetensors.index.json").stdout


def test_a_spec_that_would_not_load_is_not_saved(kjt):
    """Each feature grows by its defaults, and the list of missing values takes the rest of the limit."""
    features = [{"name": f"f{i}"} for i in range(1000)]
    features[0]["missing"] = ["x" * (2**26 - 50_000)]
    table = {"name": "f1", "num_embeddings": 1, "embedding_dim": 1}
    Path("spec.json").write_text(json.dumps({"features": features, "tables": [table]}))
    message = kjt.fails(1, "init", "spec.json", "-o", "model.safetensors")
    assert "too large to load" in message
    assert "67108864" in message


def test_verify_reports_another_version_of_unicode(kjt, model, spec):
    assert "kjt_unicode_version" not in read(model)[0]
    spec["features"][0] |= {"ids": "hash", "buckets": 10}
    Path("spec.json").write_text(json.dumps(spec))
    kjt("init", "spec.json", "-o", model)
    metadata, tensors = read(model)
    assert kjt("verify", model).startswith("ok")

    write(model, metadata | {"kjt_unicode_version": "9.0.0"}, tensors)
    kjt("quantize", model, "--to", "fp16", "-o", model)
    message = kjt.fails(1, "verify", model)
    assert f"Unicode 9.0.0, but this utf8proc has {metadata['kjt_unicode_version']}" in message


def test_a_file_without_a_version_of_unicode_is_given_none(kjt, spec):
    spec["features"][0] |= {"ids": "hash", "buckets": 10}
    Path("spec.json").write_text(json.dumps(spec))
    for name in "01":
        kjt("init", "spec.json", "--seed", name, "-o", name)
        metadata, tensors = read(name)
        write(
            name,
            {key: metadata[key] for key in metadata if "unicode" not in key and "checksum" not in key},
            tensors,
        )
    kjt("diff", "0", "1", "-o", "delta")
    kjt("apply", "0", "delta", "-o", "applied")
    kjt("quantize", "0", "--to=fp16", "-o", "small")
    assert not any("kjt_unicode_version" in read(name)[0] for name in ("applied", "small"))


def test_limits_of_json_are_named(kjt, spec):
    Path("deep.json").write_text("[" * 3000)
    assert "2048" in kjt.fails(1, "batch", "deep.json", "rows.csv")
    header = b'{"a":' + b"[" * 3000
    Path("deep.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert "2048" in kjt.fails(1, "inspect", "deep.safetensors")

    Path("rows.csv").write_text(f"click,user,items,price\n1,{2**64 - 1},1,0\n")
    spec["features"][0]["missing"] = [2**64 - 1]
    Path("spec.json").write_text(json.dumps(spec))
    assert "quote it" in kjt.fails(1, "batch", "spec.json", "rows.csv")
    spec["features"][0]["missing"] = [str(2**64 - 1)]
    Path("spec.json").write_text(json.dumps(spec))
    kjt.succeeds("batch", "spec.json", "rows.csv")
