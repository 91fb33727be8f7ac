"""The same rows give the same bytes, however they are stored and whichever way the reader takes them."""

import bz2
import gzip
import json
import lzma
import random
import zipfile
from pathlib import Path

import kjt
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import run

SPEC = {
    "joins": [{"name": "items", "file": "items.csv", "on": "item"}],
    "labels": [{"name": "rating", "threshold": 4}],
    "dense": [{"name": "price", "transform": "log"}, {"name": "size", "from": "items"}],
    "features": [
        {"name": "user", "all_bits": True},
        {"name": "item", "buckets": 7, "default": 3},
        {"name": "city", "ids": "hash", "buckets": 1000, "missing": ["NA"]},
        {"name": "seen", "split": "|", "keep_last": 3},
        {"name": "hour", "column": "time", "ids": "time", "format": "unix", "part": "hour"},
        {"name": "topics", "from": "items", "split": "|"},
    ],
}
COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.json").write_text(json.dumps(SPEC))
    Path("items.csv").write_text("item,size,topics\n" + "".join(f"{i},{i / 4},{i}|9\n" for i in range(30)))
    draw = random.Random(0)
    return [
        {
            "user": draw.getrandbits(63),
            "item": draw.choice([None, *range(40)]),
            "city": draw.choice(["Zürich", "Lima", "12", "NA", None]),
            "seen": draw.sample(range(99), draw.randrange(6)),
            "time": draw.randrange(1_400_000_000, 1_500_000_000),
            "price": draw.choice([None, draw.randrange(999) / 8]),
            "rating": draw.randint(1, 5),
        }
        for _ in range(700)
    ]


def as_csv(rows):
    def cell(value):
        return "|".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)

    return "".join(",".join(map(cell, line)) + "\n" for line in [rows[0], *(row.values() for row in rows)])


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def batches(path, *options):
    arguments = ["spec.json", path, "--batch-size", "300", "--dense", "--labels", *options]
    result = run("src/cli/kjt", "batch", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(("name", "write"), [("delimited", as_csv), ("jsonl", as_jsonl)])
def test_text_in_every_compression_and_in_parts_is_as_parquet(rows, name, write):
    pq.write_table(pa.Table.from_pylist(rows), "rows.parquet")
    wanted = batches("rows.parquet")
    assert wanted.count("\n") == 3
    Path("parts").mkdir()
    Path("plain").write_text(write(rows), "utf-8")
    for index, (ending, compress) in enumerate(COMPRESSORS.items()):
        Path(ending).write_bytes(compress(write(rows).encode()))
        Path(f"parts/{index}").write_bytes(compress(write(rows[175 * index :][:175]).encode()))
    with zipfile.ZipFile("zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("plain")
    for path in ["plain", *COMPRESSORS, "zip", "parts"]:
        assert batches(path, "--input-format", name) == wanted, path


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_parquet_in_every_compression_and_in_parts_is_as_text(rows, compression):
    Path("plain").write_text(as_csv(rows), "utf-8")
    Path("parts").mkdir()
    table = pa.Table.from_pylist(rows)
    for index, part in enumerate([table[:1], table[1:1], table[1:]]):
        pq.write_table(part, f"parts/{index}", compression=compression, row_group_size=130)
    assert batches("parts") == batches("plain")


def test_sparse_formats_are_as_text(rows):
    feature = {"name": "x", "column": 1, "split": " ", "weight_separator": ":"}
    Path("spec.json").write_text(
        json.dumps({"header": False, "labels": [{"name": "y", "column": 0}], "features": [feature]})
    )
    for name, separator, field in [("delimited", ",", ""), ("libsvm", " ", ""), ("libffm", " ", "0:")]:
        bags = [" ".join(f"{field}{i}:{i / 4}" for i in row["seen"]) for row in rows]
        Path(name).write_text(
            "".join(f"{row['rating']}{separator}{bag}\n" for row, bag in zip(rows, bags, strict=True))
        )
    for name in ["libsvm", "libffm"]:
        assert batches(name, "--input-format", name) == batches("delimited")


def test_whole_columns_are_read_as_single_rows_are(rows):
    for index, row in enumerate(rows):
        row["user"] = "bad" if index in (5, 6, 299) else str(row["user"])
        row["rating"] = None if index in (301, 699) else row["rating"]
    table = pa.Table.from_pylist(rows)

    def read(most_rows):
        source = pa.Table.from_batches(table.to_batches(most_rows))
        reader = kjt.Reader(SPEC, source, 300, dense=True, labels=True, skip_bad_rows=True)
        found = [
            (r.features.to_bytes(), r.dense.tolist(), r.labels.tolist(), r.lines.tolist()) for r in reader
        ]
        assert reader.counts.bad_rows == 5
        return found, reader.counts

    # A batch of one row is too short to be read by columns.
    assert read(1) == read(700) == read(37)


def test_parquet_gets_the_proposal_that_json_does(rows):
    pq.write_table(pa.Table.from_pylist(rows), "rows.parquet")
    Path("rows.jsonl").write_text(as_jsonl(rows))
    spec = kjt.propose_spec("rows.parquet", joins=["items.csv"])
    assert spec | {"format": "jsonl"} == kjt.propose_spec("rows.jsonl", joins=["items.csv"])
    assert "format" not in spec
    assert spec["labels"] == [{"name": "rating"}]
    assert {"seen", "time_hour", "topics"} <= {feature["name"] for feature in spec["features"]}
    assert len(next(kjt.Reader(spec, "rows.parquet")).lines) == len(rows)
