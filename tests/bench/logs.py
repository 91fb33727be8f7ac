"""Logs to ingest, each with its spec and with the same job in Polars and in pyarrow.

Every contender ends with three sums, as part of its time: of all ids, the first dense column and the labels.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

DISTINCT_ROWS = 50_000
BUCKETS = 1_000_000
DENSE, SPARSE = range(1, 14), range(14, 40)
COLUMNS = [f"c{column}" for column in range(40)]


@dataclass(frozen=True)
class Log:
    path: Path
    rows: int
    spec: dict
    polars: Callable
    pyarrow: Callable
    decode: Callable | None = None  # by the format's library alone


def sums(ids, dense, labels):
    return np.array(
        [sum(int(each.sum()) for each in ids), dense.sum(dtype=np.float64), labels.sum(dtype=np.float64)]
    )


def arrow_sums(ids, dense, labels):
    from pyarrow import compute

    return sums([np.array(compute.sum(each).as_py()) for each in ids], dense, labels.to_numpy())


# ---- Criteo's columns: hex ids into buckets, the log of each count, and the label ----


@cache
def criteo_rows():
    """Synthetic rows, with about Criteo's field sizes and share of empty fields."""
    rng = np.random.default_rng(9)
    columns = [rng.integers(2, size=DISTINCT_ROWS).astype(str)]
    for column in DENSE:
        counts = (rng.lognormal(column % 5, 1.5, DISTINCT_ROWS) - 1).astype(int).astype(str)
        columns.append(np.where(rng.random(DISTINCT_ROWS) < 0.25, "", counts))
    for _ in SPARSE:
        ids = np.char.mod("%08x", rng.integers(2**32, size=DISTINCT_ROWS))
        columns.append(np.where(rng.random(DISTINCT_ROWS) < 0.1, "", ids))
    return np.stack(columns, 1).tolist()


def criteo_spec(names, **fields):
    return fields | {
        "labels": [{"name": "label", "column": names[0]}],
        "dense": [{"name": COLUMNS[column], "column": names[column], "transform": "log"} for column in DENSE],
        "features": [
            {"name": COLUMNS[column], "column": names[column], "ids": "hex", "buckets": BUCKETS, "default": 0}
            for column in SPARSE
        ],
    }


def criteo_in_polars(scan, path):
    import polars as pl

    schema = {name: pl.String if column in SPARSE else pl.Int32 for column, name in enumerate(COLUMNS)}
    frame = scan(pl, path, schema).select(
        pl.nth(0).cast(pl.Float32),
        (pl.nth(DENSE).fill_null(0) + 1).clip(lower_bound=1).cast(pl.Float32).log(),
        (pl.nth(SPARSE).str.to_integer(base=16) % BUCKETS).fill_null(0),
    )
    columns = frame.collect().get_columns()
    return sums([columns[column] for column in SPARSE], columns[1].to_numpy(), columns[0].to_numpy())


def criteo_in_pyarrow(read, path):
    import pyarrow as pa
    from pyarrow import acero, compute

    types = {name: pa.string() if column in SPARSE else pa.float32() for column, name in enumerate(COLUMNS)}
    fields = [compute.field(name) for name in COLUMNS]
    one, buckets = pa.scalar(1, pa.float32()), pa.scalar(BUCKETS, pa.int64())
    dense = [compute.ln(compute.max_element_wise(fields[column] + one, one)) for column in DENSE]
    ids = [
        compute.binary_join_element_wise(compute.scalar("0x0"), fields[column], "").cast(pa.int64())
        for column in SPARSE
    ]
    converted = [fields[0], *dense, *(each - each / buckets * buckets for each in ids)]
    plan = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(read(path, types))),
        acero.Declaration("project", acero.ProjectNodeOptions(converted)),
    ]
    columns = acero.Declaration.from_sequence(plan).to_table().columns
    return arrow_sums([columns[column] for column in SPARSE], columns[1].to_numpy(), columns[0])


def criteo_log(path, rows, spec, scan, read, **more):
    return Log(path, rows, spec, partial(criteo_in_polars, scan), partial(criteo_in_pyarrow, read), **more)


def scan_tsv(pl, path, schema):
    return pl.scan_csv(path, separator="\t", has_header=False, schema=schema, quote_char=None)


def read_tsv(path, types, **options):
    from pyarrow import csv

    return csv.read_csv(
        path,
        csv.ReadOptions(column_names=COLUMNS),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=types, check_utf8=False, **options),
    )


def tsv(folder, rows):
    path = folder / "rows.tsv"
    path.write_text("".join("\t".join(row) + "\n" for row in criteo_rows()) * (rows // DISTINCT_ROWS))
    return criteo_log(path, rows, criteo_spec(range(40), header=False), scan_tsv, read_tsv)


def zstd(folder, rows):
    import pyarrow as pa

    plain, path = tsv(folder, rows), folder / "rows.tsv.zst"
    with pa.output_stream(path) as stream:
        stream.write(plain.path.read_bytes())
    return criteo_log(path, rows, plain.spec, scan_tsv, read_tsv)


def jsonl(folder, rows):
    def line(row):
        cells = enumerate(row)
        return (
            json.dumps({COLUMNS[i]: cell if i in SPARSE else int(cell) for i, cell in cells if cell}) + "\n"
        )

    def read(path, types):
        import pyarrow as pa
        import pyarrow.json

        return pa.json.read_json(path, parse_options=pa.json.ParseOptions(pa.schema(types)))

    path = folder / "rows.jsonl"
    path.write_text("".join(map(line, criteo_rows())) * (rows // DISTINCT_ROWS))
    spec = criteo_spec(COLUMNS, format="jsonl")
    return criteo_log(path, rows, spec, lambda pl, path, schema: pl.scan_ndjson(path, schema=schema), read)


def parquet(folder, rows):
    import pyarrow as pa
    from pyarrow import parquet

    types = {name: pa.string() if column in SPARSE else pa.int32() for column, name in enumerate(COLUMNS)}
    path = folder / "rows.parquet"
    table = read_tsv(tsv(folder, rows).path, types, strings_can_be_null=True)
    parquet.write_table(table, path, row_group_size=DISTINCT_ROWS)

    def read(path, _=None):
        return parquet.read_table(path)

    return criteo_log(
        path, rows, criteo_spec(COLUMNS), lambda pl, path, _: pl.scan_parquet(path), read, decode=read
    )


# ---- libsvm: 20 to 40 weighted ids a row ----


def libsvm_in_polars(path):
    import polars as pl

    words = pl.scan_csv(path, has_header=False, quote_char=None).select(words=pl.nth(0).str.split(" "))
    labels = words.select(pl.col("words").list.first().cast(pl.Float32), size=pl.col("words").list.len())
    pairs = words.select(pl.col("words").list.slice(1).explode().str.split_exact(":", 1)).unnest("words")
    labels, pairs = pl.collect_all([labels, pairs.cast({"field_0": pl.Int64, "field_1": pl.Float32})])
    return sums([pairs["field_0"]], np.zeros(0), labels["words"].to_numpy())


def libsvm_in_pyarrow(path):
    import pyarrow as pa
    from pyarrow import compute, csv

    words = compute.split_pattern(csv.read_csv(path, csv.ReadOptions(column_names=["line"]))["line"], " ")
    pairs = compute.split_pattern(compute.list_flatten(compute.list_slice(words, 1)), ":")
    compute.list_element(pairs, 1).cast(pa.float32())
    labels = compute.list_element(words, 0).cast(pa.float32())
    return arrow_sums([compute.list_element(pairs, 0).cast(pa.int64())], np.zeros(0), labels)


def libsvm(folder, rows):
    rng = np.random.default_rng(9)

    def line(size):
        pairs = zip(np.sort(rng.integers(BUCKETS, size=size)), rng.random(size), strict=True)
        return f"{rng.integers(2)} {' '.join(f'{each}:{weight:.4f}' for each, weight in pairs)}\n"

    path = folder / "rows.svm"
    path.write_text("".join(map(line, rng.integers(20, 41, DISTINCT_ROWS))) * (rows // DISTINCT_ROWS))
    spec = {
        "format": "libsvm",
        "labels": [{"name": "y", "column": 0}],
        "features": [{"name": "x", "column": 1}],
    }
    return Log(path, rows, spec, libsvm_in_polars, libsvm_in_pyarrow)


# ---- A join: five rows of the log for each side row, which has two ids, a list and a price ----


def join_in_polars(path):
    import polars as pl

    items = pl.scan_csv(path.with_name("items.csv")).with_columns(
        pl.col("tags").str.split("|").cast(pl.List(pl.Int64)), pl.col("price").cast(pl.Float32)
    )
    table = pl.scan_csv(path).join(items, "item", "left", maintain_order="left").collect()
    ids = [table["user"], table["item"], table["brand"], table["shop"], table["tags"].explode()]
    return sums(ids, table["price"].to_numpy(), table["click"].to_numpy())


def join_in_pyarrow(path):
    """Its join cannot carry lists, so it finds the rows and takes them."""
    import pyarrow as pa
    from pyarrow import compute, csv

    items, log = csv.read_csv(path.with_name("items.csv")), csv.read_csv(path)
    items = items.set_column(3, "tags", compute.split_pattern(items["tags"], "|").cast(pa.list_(pa.int64())))
    found = items.combine_chunks().take(compute.index_in(log["item"], items["item"].combine_chunks()))
    ids = [log["user"], log["item"], found["brand"], found["shop"], compute.list_flatten(found["tags"])]
    return arrow_sums(ids, found["price"].cast(pa.float32()).to_numpy(), log["click"])


def join(folder, rows):
    rng = np.random.default_rng(9)

    def write(name, **columns):
        cells = zip(*(map(str, each) for each in columns.values()), strict=True)
        (folder / name).write_text("\n".join(map(",".join, [columns, *cells])) + "\n")

    def draw(end, size):
        return rng.integers(end, size=size).tolist()

    keys = rng.permutation(10 * rows)[:rows]
    tags = ["|".join(map(str, draw(500, size))) for size in rng.integers(1, 6, DISTINCT_ROWS)]
    brand, shop, price = draw(5000, rows), draw(100_000, rows), np.round(rng.random(rows) * 100, 2).tolist()
    write(
        "items.csv",
        item=keys.tolist(),
        brand=brand,
        shop=shop,
        tags=tags * (rows // DISTINCT_ROWS),
        price=price,
    )
    write(
        "log.csv",
        click=draw(2, 5 * rows),
        user=draw(BUCKETS, 5 * rows),
        item=rng.choice(keys, 5 * rows).tolist(),
    )
    spec = {
        "joins": [{"name": "items", "file": str(folder / "items.csv"), "on": "item"}],
        "labels": [{"name": "click"}],
        "dense": [{"name": "price", "from": "items"}],
        "features": [
            {"name": "user"},
            {"name": "item"},
            {"name": "brand", "from": "items"},
            {"name": "shop", "from": "items"},
            {"name": "tags", "from": "items", "split": "|"},
        ],
    }
    return Log(folder / "log.csv", 5 * rows, spec, join_in_polars, join_in_pyarrow)
