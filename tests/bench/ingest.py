"""Criteo-format rows to tensors: hex ids into buckets, the log of each count, and the label."""

import json
import subprocess
import tempfile
from pathlib import Path

import kjt
import numpy as np
from native import BUILD
from timing import Call, Role, race

BUCKETS = 1_000_000
DENSE, SPARSE = range(1, 14), range(14, 40)
COLUMNS = [f"c{column}" for column in range(40)]
SPEC = {
    "header": False,
    "labels": [{"name": "label", "column": 0}],
    "dense": [{"name": COLUMNS[column], "column": column, "transform": "log"} for column in DENSE],
    "features": [
        {"name": COLUMNS[column], "column": column, "ids": "hex", "buckets": BUCKETS, "default": 0}
        for column in SPARSE
    ],
}


def write_rows(path, count):
    """Synthetic rows, with about Criteo's field sizes and share of empty fields."""
    rng, distinct = np.random.default_rng(9), 50_000
    columns = [rng.integers(2, size=distinct).astype(str)]
    for column in DENSE:
        counts = (rng.lognormal(column % 5, 1.5, distinct) - 1).astype(int).astype(str)
        columns.append(np.where(rng.random(distinct) < 0.25, "", counts))
    for _ in SPARSE:
        ids = np.char.mod("%08x", rng.integers(2**32, size=distinct))
        columns.append(np.where(rng.random(distinct) < 0.1, "", ids))
    text = "".join("\t".join(row) + "\n" for row in np.stack(columns, 1).tolist())
    path.write_text(text * (count // distinct))


def sums(ids, dense, labels):
    """Of all ids, the first dense column and the labels. Every contender takes them, as part of its time."""
    return np.array(
        [sum(int(each.sum()) for each in ids), dense.sum(dtype=np.float64), labels.sum(dtype=np.float64)]
    )


def with_kjt(path):
    reader = kjt.Reader(SPEC, path, labels=True)
    return sum(sums([rows.features.values()], rows.dense[:, 0], rows.labels) for rows in reader)


def with_polars(path):
    import polars as pl

    schema = {name: pl.String if column in SPARSE else pl.Int32 for column, name in enumerate(COLUMNS)}
    frame = pl.scan_csv(path, separator="\t", has_header=False, schema=schema, quote_char=None).select(
        pl.nth(0).cast(pl.Float32),
        (pl.nth(DENSE).fill_null(0) + 1).clip(lower_bound=1).cast(pl.Float32).log(),
        (pl.nth(SPARSE).str.to_integer(base=16) % BUCKETS).fill_null(0),
    )
    columns = frame.collect().get_columns()
    return sums([columns[column] for column in SPARSE], columns[1].to_numpy(), columns[0].to_numpy())


def with_pyarrow(path):
    import pyarrow as pa
    from pyarrow import acero, compute, csv

    types = {name: pa.string() if column in SPARSE else pa.float32() for column, name in enumerate(COLUMNS)}
    table = csv.read_csv(
        path,
        csv.ReadOptions(column_names=COLUMNS),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=types, check_utf8=False),
    )
    fields = [compute.field(name) for name in COLUMNS]
    one, buckets = pa.scalar(1, pa.float32()), pa.scalar(BUCKETS, pa.int64())
    dense = [compute.ln(compute.max_element_wise(fields[column] + one, one)) for column in DENSE]
    ids = [
        compute.binary_join_element_wise(compute.scalar("0x0"), fields[column], "").cast(pa.int64())
        for column in SPARSE
    ]
    converted = [fields[0], *dense, *(each - each / buckets * buckets for each in ids)]
    plan = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(table)),
        acero.Declaration("project", acero.ProjectNodeOptions(converted)),
    ]
    columns = acero.Declaration.from_sequence(plan).to_table().columns
    totals = [np.array(compute.sum(columns[column]).as_py()) for column in SPARSE]
    return sums(totals, columns[1].to_numpy(), columns[0].to_numpy())


def ingest(settings):
    with tempfile.TemporaryDirectory() as folder:
        path, spec, peaks = Path(folder, "rows.tsv"), Path(folder, "spec.json"), []
        count = 50_000 if settings.quick else 1_000_000
        write_rows(path, count)
        spec.write_text(json.dumps(SPEC))

        def contender(name, role, function):
            return Call(name, role, function, [path], lambda totals: np.split(totals, 3))

        def program(allocator, threads):
            def run(path):
                command = [BUILD / f"ingest-{allocator}", spec, path, str(threads)]
                *totals, peak = map(float, subprocess.check_output(command).split())
                peaks.append(peak)
                return np.array(totals)

            return run

        contenders = [
            contender("kjt", Role.C, program("jemalloc", settings.threads)),
            contender("kjt, Python", Role.PYTHON, with_kjt),
            contender("kjt, glibc malloc", Role.YARDSTICK, program("glibc", settings.threads)),
            contender("kjt, one thread", Role.YARDSTICK, program("jemalloc", 1)),
        ]
        if settings.peers:
            contenders += [
                contender("Polars", Role.PEER, with_polars),
                contender("pyarrow", Role.PEER, with_pyarrow),
            ]
        result = race("ingest", contenders, settings, 1e-7)
    result.notes += [
        f"{count / result.named('kjt').median / 1e6:.1f} million rows/s",
        f"{max(peaks) / 1024:.0f} MiB",
    ]
    yield result
