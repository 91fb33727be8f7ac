"""Input that asks for too much is refused at once, and names stay text."""

import json
import os
import re
import resource
import struct
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONTROLS = 'a\x1b[2J\x9b"\\'


def under_caps():
    """A refusal that first did the work would be killed."""
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    if os.environ["KJT_SANITIZED"] != "true":  # the sanitizers reserve terabytes
        resource.setrlimit(resource.RLIMIT_AS, (1 << 29, 1 << 29))


def table(**fields):
    return {"name": "t", "num_embeddings": 2, "embedding_dim": 2} | fields


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: " " * (2**26 + 1), "67108864"),
        (lambda: "[" * 100_000, "depth"),
        (lambda: '{"tables": [' + "{}," * 2**22 + "{}]}", "values in the JSON"),
        (lambda: json.dumps({"tables": [table(name="n" * 1025)]}), "1024"),
        (lambda: json.dumps({"tables": [table(embedding_dim=65537)]}), "65536"),
        (lambda: json.dumps({"tables": [table(num_embeddings=2**48 + 1)]}), str(2**48)),
        (
            lambda: json.dumps({"tables": [table(name=f"t{i}", num_embeddings=2**30) for i in range(9999)]}),
            "the tables take .* bytes, and this machine has",
        ),
    ],
)
def test_a_spec_past_a_limit(kjt, make, message):
    Path("spec.json").write_text(make())
    assert re.search(message, kjt.fails(1, "init", "spec.json", "-o", "out", preexec_fn=under_caps))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: '{"a":' + "[" * 100_000, "depth"),
        (lambda: '{"a": [' + "{}," * 2**22 + "{}]}", "values in the JSON"),
        (lambda: json.dumps({"a": {"dtype": "U8", "shape": [1] * 33, "data_offsets": [0, 0]}}), "32"),
        (
            lambda: json.dumps({"a": {"dtype": "U8", "shape": [2**40], "data_offsets": [0, 2**40]}}),
            "truncated",
        ),
    ],
)
def test_a_header_past_a_limit(kjt, make, message):
    header = make().encode()
    Path("model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    assert message in kjt.fails(1, "verify", "model.safetensors", preexec_fn=under_caps)


def test_a_row_that_never_ends(kjt, spec):
    with open("rows.csv", "w") as rows:
        rows.write("user,items\n1,2\n3,")
        rows.truncate(1 << 30)
    result = kjt.run("batch", "spec.json", "rows.csv", "--threads", 1, preexec_fn=under_caps)
    assert result.returncode == 1
    assert re.search("line 3.*(16777216|16 MiB|NUL)", result.stderr.decode())


def test_a_title_past_its_limit(kjt, spec):
    Path("longest.csv").write_text("title\n" * 100 + "user,items\n1,2\n")
    assert json.loads(kjt("batch", "spec.json", "longest.csv"))["lengths"] == [1, 1]
    Path("rows.csv").write_text("title\n" * 101 + "user,items\n1,2\n")
    assert "at most 100 rows of title" in kjt.fails(1, "batch", "spec.json", "rows.csv")


def test_a_whole_number_may_be_written_as_a_real(kjt):
    for name, rows in (("real", 1e2), ("integer", 100)):
        Path("spec.json").write_text(json.dumps({"tables": [table(num_embeddings=rows)]}))
        kjt("init", "spec.json", "-o", name)
    assert Path("real").read_bytes() == Path("integer").read_bytes()


def test_control_characters_in_names_reach_no_terminal(kjt):
    Path("rows.csv").write_text('"{}",b\n1,2\n'.format(CONTROLS.replace('"', '""')))
    outputs = [kjt.succeeds("spec", "rows.csv").stdout.decode()]
    Path("spec.json").write_text(outputs[0])
    kjt("init", "spec.json", "-o", "model.safetensors")
    outputs += [kjt("batch", "spec.json", "rows.csv"), kjt("inspect", "model.safetensors")]
    assert json.loads(outputs[1])["keys"] == [CONTROLS, "b"]
    assert all(line.isprintable() for output in outputs for line in output.split("\n"))


def test_the_manual_has_every_limit_of_the_headers():
    headers = "".join(path.read_text() for path in (ROOT / "include" / "kjt").glob("*.h"))
    limits = dict(re.findall(r"#define (KJT_MAX_\w+) +\(?(?:INT64_C\(1\) << )?(\d+)", headers))
    rows = re.findall(r"\| (?:2\^)?([\d,]+) \| `(KJT_MAX_\w+)` \|", (ROOT / "docs" / "limits.md").read_text())
    assert {name: number.replace(",", "") for number, name in rows} == limits
