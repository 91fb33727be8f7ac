"""Parquet files, as kjt reads them and as pyarrow does."""

import datetime
import io
import json
import math
import os
from decimal import Decimal
from pathlib import Path

import kjt
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from programs import ROOT

DATA = Path(os.environ.get("KJT_TEST_DATA", ROOT.parent / "shared" / "data")) / "parquet"
HASHED = {"ids": "hash", "buckets": 2**40}
REFUSED = {
    ("int96_from_spark", "a"): "outside the years 1 to 9999",
    ("nullable.impala", "int_map"): "an id has no weight",
}
types = pa.types


def written(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def read(source, feature, **spec):
    """Each row's ids."""
    bags = []
    for rows in kjt.Reader({"features": [{"name": "x"} | feature]} | spec, source):
        values = iter(rows.features.values().tolist())
        bags += [[next(values) for _ in range(length)] for length in rows.features.lengths()]
    return bags


def leaves(table):
    while any(types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return zip(table.column_names, table.columns, strict=True)


def is_list(kind):
    return types.is_list(kind) or types.is_large_list(kind)


def bags_of(column):
    """As Python has them, without nulls and NaNs. A map is its keys."""
    if types.is_map(column.type):
        rows = [[key for key, _ in row or []] for row in column.to_pylist()]
    else:
        rows = [row or [] if is_list(column.type) else [row] for row in column.to_pylist()]
    return [
        [x for x in row if x is not None and not (isinstance(x, float) and math.isnan(x))] for row in rows
    ]


def check_times(source, name, column):
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
    if types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    units = bags_of(column.cast(pa.int64()))
    seconds = [[np.datetime64(x // per_second[column.type.unit], "s") for x in bag] for bag in units]
    parts = {
        "hour": lambda t: (t - t.astype("M8[D]")).astype(int) // 3600,
        "day": lambda t: (t.astype("M8[D]") - t.astype("M8[M]")).astype(int) + 1,
        "month": lambda t: t.astype("M8[M]").astype(int) % 12 + 1,
    }
    for part, take in parts.items():
        wanted = [[take(t) for t in bag] for bag in seconds]
        assert read(source, {"column": name, "ids": "time", "part": part}) == wanted


def check_column(source, name, column):
    kind = column.type.value_type if is_list(column.type) else column.type
    if types.is_timestamp(kind) or types.is_date(kind):
        check_times(source, name, column)
    elif (types.is_floating(kind) or types.is_decimal(kind)) and not is_list(column.type):
        spec = {"dense": [{"name": "x", "column": name, "default": -7}]}
        ours = np.concatenate([rows.dense[:, 0] for rows in kjt.Reader(spec, source)])
        assert ours.tolist() == [np.float32(float(bag[0]) if bag else -7) for bag in bags_of(column)]
    else:
        texts = [[x if isinstance(x, str | bytes) else str(int(x)) for x in bag] for bag in bags_of(column)]
        as_text = pa.table({"x": pa.array(texts, pa.list_(pa.binary()))})
        assert read(source, {"column": name} | HASHED, weighted=True) == read(as_text, HASHED)


def is_too_deep(kind):
    inner = kind.item_type if types.is_map(kind) else kind.value_type if is_list(kind) else pa.null()
    return types.is_nested(inner)


@pytest.mark.skipif(not DATA.is_dir(), reason="no real data files: set KJT_TEST_DATA to their folder")
@pytest.mark.parametrize(
    "path", sorted(DATA.glob("*.parquet")) or [None], ids=lambda path: path and path.stem
)
def test_files_from_many_writers(path):
    for name, column in leaves(pq.ParquetFile(path, coerce_int96_timestamp_unit="s").read()):
        reason = "nested too deeply" if is_too_deep(column.type) else REFUSED.get((path.stem, name))
        if reason is None:
            check_column(path, name, column)
            continue
        feature = {"ids": "time", "part": "hour"} if types.is_timestamp(column.type) else HASHED
        with pytest.raises(
            (ValueError, NotImplementedError), match=f"column '{name}'.*({reason}|a struct must)"
        ):
            read(path, {"column": name} | feature, weighted=True)


def random_table(rng, num_rows):
    def column(draw, kind):
        return pa.array([None if rng.random() < 0.2 else draw() for _ in range(num_rows)], kind)

    def decimal(digits, scale):
        return lambda: Decimal(f"{rng.randint(1 - 10**digits, 10**digits - 1)}e-{scale}")

    def word():
        return rng.choice(["a", "bc", "dé", "a much longer word than a view holds"])

    def user():
        return {
            "id": rng.getrandbits(63),
            "name": word(),
            "home": rng.choice([None, {"zip": rng.randrange(99)}]),
        }

    unit, per_second = rng.choice([("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
    home = pa.struct({"zip": pa.int16()})
    columns = {
        "u64": column(lambda: rng.getrandbits(64), pa.uint64()),
        "i32": column(lambda: rng.randint(-9, 9), pa.int32()),
        "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
        "float": column(rng.random, rng.choice([pa.float32(), pa.float64()])),
        "text": column(word, rng.choice([pa.string(), pa.large_string(), pa.string_view()])),
        "code": column(word, pa.string()).dictionary_encode(),
        "fixed": column(lambda: b"%04d" % rng.randrange(9999), pa.binary(4)),
        "list": column(
            lambda: [rng.choice([None, 3, 4]) for _ in range(rng.randrange(4))], pa.list_(pa.int64())
        ),
        "time": column(
            lambda: rng.randint(-(10**9) * per_second, 4 * 10**9 * per_second),
            pa.timestamp(unit, rng.choice([None, "UTC", "+09:00"])),
        ),
        "date": column(lambda: datetime.date.fromordinal(rng.randint(700000, 750000)), pa.date32()),
        "price": column(decimal(9, 2), pa.decimal128(9, 2)),
        "wide": column(decimal(60, 40), pa.decimal256(60, 40)),
        "user": column(user, pa.struct({"id": pa.int64(), "name": pa.string(), "home": home})),
        "deep": column(lambda: [[1]], pa.list_(pa.list_(pa.int8()))),
    }
    return pa.table(dict(rng.sample(list(columns.items()), len(columns))))


@pytest.mark.cases(30)
def test_every_type(rng):
    table = random_table(rng, rng.randint(1, 150))
    file = written(
        table,
        row_group_size=rng.choice([7, 1000]),
        compression=rng.choice(["none", "snappy", "zstd", "gzip", "lz4", "brotli"]),
        use_dictionary=rng.random() < 0.5,
        data_page_version=rng.choice(["1.0", "2.0"]),
        use_deprecated_int96_timestamps=rng.random() < 0.3,
    )
    for name, column in leaves(table.drop_columns("deep")):
        check_column(file, name, column)


@pytest.mark.cases(100)
def test_any_choice_of_columns_is_as_from_the_whole_table(rng):
    table = random_table(rng, 20)
    names = ["u64", "text", "code", "list", "user.id", "user.name", "user.home.zip"]
    spec = {"features": [{"name": name} | HASHED for name in rng.sample(names, rng.randint(1, 5))]}
    (ours,), (whole,) = kjt.Reader(spec, written(table, row_group_size=7)), kjt.Reader(spec, table)
    assert ours.features.values().tolist() == whole.features.values().tolist()
    assert ours.features.lengths().tolist() == whole.features.lengths().tolist()


def test_whole_decimals_are_exact_ids():
    ids = [2**63 - 1, 2**53 + 1, 0]
    for kind in pa.decimal128(19, 0), pa.decimal128(38, 9), pa.decimal256(50, 2):
        file = written(pa.table({"x": pa.array(map(Decimal, ids), kind)}))
        assert read(file, {"ids": "int"}) == [[x] for x in ids]


def test_a_file_may_have_no_rows():
    assert read(written(pa.table({"x": pa.array([], pa.int64())})), {}) == []


def test_damage_names_the_row_group_and_the_column_if_it_is_read():
    table = pa.table({"x": range(200), "y": range(200)})
    file = bytearray(written(table, row_group_size=100, write_page_checksum=True, use_dictionary=False))
    file[pq.read_metadata(io.BytesIO(file)).row_group(1).column(1).data_page_offset + 200] ^= 1
    assert read(file, {}) == [[x] for x in range(200)]
    with pytest.raises(ValueError, match="row group 1, column 'y'"):
        list(kjt.Reader(json.dumps({"features": [{"name": "x"}, {"name": "y"}]}), file))
    with pytest.raises(ValueError, match="cut short"):
        read(file[:-9], {})


@pytest.mark.cases(300)
def test_a_damaged_file_gives_an_error_or_all_its_rows(rng):
    file = bytearray(written(random_table(rng, 20), row_group_size=10, store_schema=False))
    for _ in range(rng.randint(1, 4)):
        file[rng.randrange(5, len(file))] = rng.randrange(256)
    spec = {"features": [{"name": name} | HASHED for name in ("text", "list", "user.id")]}
    try:
        count = sum(len(rows.lines) for rows in kjt.Reader(spec, file))
    except (ValueError, NotImplementedError, MemoryError):
        return
    assert count == 20


def test_what_a_small_file_expands_to_is_limited():
    words = pa.DictionaryArray.from_arrays(np.zeros(8192, np.int32), ["x" * 2**20])
    file = written(
        pa.table({"x": words}), store_schema=False, compression="zstd", dictionary_pagesize_limit=2**22
    )
    assert len(file) < 2000
    with pytest.raises(ValueError, match=r"row group 0, column 'x': .* limit of 1024 MiB"):
        read(file, HASHED)
