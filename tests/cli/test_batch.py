"""kjt spec, kjt batch, and kjt inspect on delimited files."""

import gzip
import json
from pathlib import Path

import pytest


def batches(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_line_for_each_batch(kjt, spec):
    common = {"keys": ["user", "items"], "inverse_indices": None}
    assert batches(kjt("batch", "spec.json", "rows.csv", "--batch-size", 3)) == [
        common | {"lengths": [1, 1, 1, 2, 0, 2], "values": [7, 7, 9, 0, 2, 0, 2], "stride_per_key": [3, 3]},
        common | {"lengths": [1, 1], "values": [7, 5], "stride_per_key": [1, 1]},
    ]


def test_dedup_gives_inverse_indices(kjt, spec):
    assert json.loads(kjt("batch", "spec.json", "rows.csv", "--dedup")) == {
        "keys": ["user", "items"],
        "lengths": [1, 1, 2, 0, 1],
        "values": [7, 9, 0, 2, 5],
        "stride_per_key": [2, 3],
        "inverse_indices": [[0, 0, 1, 0], [0, 1, 0, 2]],
    }


def test_dense_columns_labels_and_lines_on_request(kjt, spec):
    batch = json.loads(kjt("batch", "spec.json", "rows.csv", "--dense", "--labels", "--lines"))
    assert batch["dense"] == [[0.5], [2], [0], [-1]]
    assert batch["labels"] == [[1], [0], [0], [1]]
    assert batch["lines"] == [2, 3, 4, 5]


def test_names_large_ids_and_weights_survive_json(kjt):
    name = 'é "x" \\ \t'
    feature = {"name": name, "column": "a", "ids": "int", "weight_separator": ":"}
    Path("spec.json").write_text(json.dumps({"features": [feature]}))
    batch = json.loads(kjt("batch", "spec.json", "-", input=b"a\n9223372036854775807:0.25\n"))
    assert (batch["keys"], batch["values"], batch["weights"]) == ([name], [2**63 - 1], [0.25])


def test_files_pipes_and_gzip_agree(kjt, spec):
    expected = kjt("batch", "spec.json", "rows.csv")
    assert kjt("batch", "spec.json", "-", input=gzip.compress(Path("rows.csv").read_bytes())) == expected
    assert kjt("batch", "-", "rows.csv", input=Path("spec.json").read_bytes()) == expected
    assert kjt("batch", "spec.json", "rows.csv", "-o", "out.jsonl") == ""
    assert Path("out.jsonl").read_text() == expected


def test_dialect_options(kjt, spec):
    rows = Path("rows.csv").read_text().replace(",", ":").replace("0.5", "0,5").replace("0|2", "'0|2'")
    options = ["--separator", ":", "--quote", "'", "--decimal", ",", "--encoding", "utf-16"]
    assert kjt("batch", "spec.json", "-", "--dense", *options, input=rows.encode("utf-16")) == kjt(
        "batch", "spec.json", "rows.csv", "--dense"
    )


def test_a_file_without_its_label_column(kjt):
    spec = {
        "header": False,
        "labels": [{"name": "click", "column": 0}],
        "features": [{"name": "a", "column": 1, "ids": "int"}, {"name": "b", "column": 2, "ids": "int"}],
    }
    Path("spec.json").write_text(json.dumps(spec))
    assert json.loads(kjt("batch", "spec.json", "-", "--unlabeled", input=b"5,6\n"))["values"] == [5, 6]


def test_irregular_rows_are_errors_or_counted(kjt, spec):
    Path("rows.csv").write_text("user,items,click\n1,2,0\n\n3,4\nx,5,1\n6,0,1\n")
    command = ["batch", "spec.json", "rows.csv", "--lines"]
    assert "line 4" in kjt.fails(1, *command)
    assert "line 5" in kjt.fails(1, *command, "--pad-short-rows")

    result = kjt.succeeds(*command, "--pad-short-rows", "--skip-bad-rows")
    assert json.loads(result.stdout)["lines"] == [2, 4, 6]
    blank, padded, bad = result.stderr.decode().splitlines()
    assert (blank, padded) == ("kjt: skipped 1 blank row", "kjt: padded 1 short row")
    assert bad.startswith("kjt: skipped 1 bad row; the first: ")
    assert "line 5" in bad


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"features": [', "spec.json"),
        ('{"features": [{"name": "user", "ids": "int", "bukets": 4}]}', "bukets"),
        ('{"features": [{"name": "country", "ids": "int"}]}', "country"),
    ],
)
def test_a_bad_spec_names_the_cause(kjt, spec, text, message):
    Path("spec.json").write_text(text)
    assert message in kjt.fails(1, "batch", "spec.json", "rows.csv", "-o", "out.jsonl")


def test_a_proposed_spec_reads_its_file(kjt, spec):
    proposed = kjt.succeeds("spec", "rows.csv").stdout.decode()
    assert proposed.endswith("}\n")
    assert kjt.succeeds("spec", "-", input=Path("rows.csv").read_bytes()).stdout.decode() == proposed
    kjt.succeeds("spec", "rows.csv", "-o", "proposed.json")
    assert Path("proposed.json").read_text() == proposed
    batch = json.loads(kjt("batch", "proposed.json", "rows.csv"))
    assert (batch["keys"], batch["lengths"]) == (["user", "items"], [1, 1, 1, 1, 2, 0, 2, 1])


def test_inspect_sums_up_a_file(kjt, spec):
    rows = [line.split() for line in kjt("inspect", "rows.csv", "--spec", "spec.json").splitlines()]
    assert rows[0] == ["4", "samples"]
    assert ["1.00", "1", "0.0%", "50.0%", "7", "9", "user"] in rows
    assert ["1.25", "2", "25.0%", "25.0%", "0", "5", "items"] in rows
    assert ["-1", "0.375", "2", "price"] in rows
    assert ["0", "0.5", "1", "click"] in rows


def test_inspect_needs_no_spec(kjt, spec):
    assert kjt("inspect", "rows.csv").startswith("4 samples, read with the spec that 'kjt spec' proposes")


def test_a_folder_of_parts_with_a_join_counts_missing_keys(kjt):
    Path("log").mkdir()
    Path("log/1.jsonl").write_text('{"item": 1}\n{"item": 3}\n')
    Path("log/2.jsonl").write_text('{"item": 1}\n')
    Path("items.csv").write_text("item,brand\n1,7\n")
    join = {"name": "items", "file": "items.csv", "on": "item"}
    Path("spec.json").write_text(
        json.dumps({"joins": [join], "features": [{"name": "brand", "from": "items"}]})
    )
    result = kjt.succeeds("batch", "spec.json", "log", "--input-format", "jsonl")
    assert json.loads(result.stdout)["inverse_indices"] == [[0, 1, 0]]
    assert b"join 'items': the key of 1 of 3 samples is missing" in result.stderr
    assert b"brand" in kjt.succeeds("inspect", "log", "--spec", "spec.json", "--input-format", "jsonl").stdout
