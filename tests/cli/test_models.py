"""kjt quantize and kjt verify."""

import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

STORED = Path(__file__).parents[1] / "model" / "stored"


@pytest.fixture
def dump():
    """The arguments that name a dump from TorchRec, with its outputs recorded."""
    tables = [
        {
            "name": "a",
            "num_embeddings": 6,
            "embedding_dim": 8,
            "feature_names": ["u", "i"],
            "pooling": "mean",
        },
        {"name": "b", "num_embeddings": 7, "embedding_dim": 8, "feature_names": ["i"], "pooling": "mean"},
    ]
    Path("right.json").write_text(json.dumps({"tables": tables}))
    Path("wrong.json").write_text(json.dumps({"tables": [table | {"pooling": "sum"} for table in tables]}))
    return shutil.copy(STORED / "torchrec_fp32.safetensors", "dump.safetensors"), "--spec"


def test_verify_passes_the_right_spec_and_fails_a_wrong_one(kjt, dump):
    assert kjt("verify", *dump, "right.json").startswith("ok: 3 recorded samples")
    assert "output 'u', row 0, column 0" in kjt.fails(1, "verify", *dump, "wrong.json")
    assert kjt("verify", *dump, "wrong.json", "--tolerance", "10").startswith("ok")


def test_verify_says_what_it_checked(kjt, model, dump):
    assert (
        kjt("verify", model)
        == "ok: the header and 2 tensors match their checksums; there is no recorded batch\n"
    )
    assert "the file has no checksums" in kjt("verify", *dump, "right.json")
    assert "no checksums and no recorded batch" in kjt.fails(1, "verify", STORED / "checkpoint_1.safetensors")


def test_a_flipped_bit_fails_verify_and_quantize(kjt, model):
    data = bytearray(Path(model).read_bytes())
    data[-1] ^= 1
    Path(model).write_bytes(data)
    assert "'embedding_bags.items.weight' is damaged" in kjt.fails(1, "verify", model)
    assert "'embedding_bags.items.weight' is damaged" in kjt.fails(
        1, "quantize", model, "--to", "fp16", "-o", "q"
    )


@pytest.mark.parametrize("tolerance", ["-1", "nan", "1x", ""])
def test_a_tolerance_is_a_number_from_zero_up(kjt, model, tolerance):
    assert "--tolerance" in kjt.fails(2, "verify", model, "--tolerance", tolerance)


@pytest.mark.parametrize(
    ("to", "row_bytes"), [("fp16", 16), ("bf16", 16), ("int8", 16), ("int4", 8), ("int2", 6)]
)
def test_quantize_reports_sizes_and_keeps_a_record(kjt, dump, to, row_bytes):
    _, a, b, total = (
        line.split() for line in kjt("quantize", *dump, "right.json", "--to", to, "-o", "q").splitlines()
    )
    assert (a[:2], a[-1]) == ([str(6 * 32), str(6 * row_bytes)], "a")
    assert (b[:2], b[-1]) == ([str(7 * 32), str(7 * row_bytes)], "b")
    assert total[:2] == [str(13 * 32), str(13 * row_bytes)]
    assert 0 < float(a[3]) <= float(a[2]) < float(a[4])
    assert kjt("verify", "q", "--tolerance", "0").startswith("ok")
    assert "dense.weight: F32 [2, 3]" in kjt("inspect", "q")


def test_embeddings_stay_within_the_reported_error(kjt, model):
    kjt("embed", model, "rows.csv", "-o", "before.npy")
    report = kjt("quantize", model, "--to", "int8", "-o", model)
    kjt("embed", model, "rows.csv", "-o", "after.npy")
    largest = max(float(line.split()[2]) for line in report.splitlines()[1:-1])
    assert 0 < np.abs(np.load("after.npy") - np.load("before.npy")).max() <= 1.01 * largest


def test_tables_and_layout_can_be_chosen(kjt, model):
    kjt(
        "quantize",
        model,
        "--to",
        "int8",
        "--tables",
        "items",
        "--layout",
        "tbe",
        "--row-alignment",
        16,
        "-o",
        "q",
    )
    listing = kjt("inspect", "q")
    assert "user: 10 x 3 fp32" in listing
    assert "items: 6 x 5 int8 (tbe layout), 96 bytes" in listing


def test_a_failed_record_stops_quantize_unless_it_is_dropped(kjt, dump):
    arguments = ("quantize", *dump, "wrong.json", "--to", "int8", "-o", "q")
    assert "fails its recorded batch" in kjt.fails(1, *arguments)
    kjt(*arguments, "--drop-record")
    assert "no recorded batch" in kjt("verify", "q")


def test_quantize_names_what_it_cannot_do(kjt, model):
    assert "table 'user': embedding_dim is 3" in kjt.fails(1, "quantize", model, "--to", "int4", "-o", model)
    assert "named 'x'" in kjt.fails(1, "quantize", model, "--to", "int8", "--tables", "user,x", "-o", model)
    assert "--to" in kjt.fails(2, "quantize", model, "-o", model)


def test_a_full_disk_leaves_the_model_whole(kjt, model):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024))  # LLVM's OpenMP needs a file this large

    assert "too large" in kjt.fails(1, "quantize", model, "--to", "fp16", "-o", model, preexec_fn=limit_files)


def test_a_pipe_gets_no_model_with_a_stale_record(kjt, dump):
    arguments = ("quantize", *dump, "right.json", "--to", "int8", "-o", "-")
    result = kjt.run(*arguments)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"--drop-record" in result.stderr
    assert kjt.succeeds(*arguments, "--drop-record").stdout


def test_a_model_on_standard_output_sends_the_report_elsewhere(kjt, model):
    report = kjt("quantize", model, "--to", "fp16", "-o", "q")
    result = kjt.succeeds("quantize", model, "--to", "fp16", "-o", "-")
    assert (result.stdout, result.stderr.decode()) == (Path("q").read_bytes(), report)
    with Path("redirected").open("wb") as file:
        result = kjt.succeeds("quantize", model, "--to", "fp16", "-o", "-", stdout=file)
    assert (Path("redirected").read_bytes(), result.stderr.decode()) == (Path("q").read_bytes(), report)
