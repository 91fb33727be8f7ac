"""A value has one id: the same random rows go in by every way there is. A new format adds a line to WAYS."""

import csv
import ctypes
import io
import json
import os
from pathlib import Path

import kjt
import numpy as np
import pyarrow as pa
import pytest

WORDS = [
    "war",
    "noir",
    "Café",
    "Cafe\u0301",
    'say "hi"',
    "a, b",
    "東京",
    "12",
    "12.0",
    "007",
    "NA",
    "two\nlines",
    "1e5",
]
TAGS = ["war", "noir", "Café", "12", "NA"]
TENTHS = [tenth / 10 for tenth in range(1, 10)]
HASH = {"ids": "hash", "buckets": 1000003}

# A column: its Arrow type, how to draw a value, and the features that read it.
COLUMNS = {
    "signed": (
        pa.int64(),
        lambda r: int(r.choice([-(2**63), -1, 0, 7, 2**63 - 1, r.integers(-(2**62), 2**62)])),
        [{}, {"buckets": 97, "wrap_int32": True}, {"buckets": 97, "missing": [-1]}, HASH],
    ),
    "unsigned": (
        pa.uint64(),
        lambda r: int(r.integers(2**64, dtype=np.uint64)),
        [{"buckets": 1000003}, HASH | {"seed": 3}],
    ),
    "hex": (
        pa.uint64(),
        lambda r: int(r.integers(2 ** int(r.choice([2, 32, 64])), dtype=np.uint64)),
        [{"ids": "hex", "buckets": 1000003, "missing": ["00000002"]}],
    ),
    "whole": (pa.float64(), lambda r: float(r.integers(-5, 10**9)), [{}, HASH]),
    "single": (
        pa.float32(),
        lambda r: np.float32(r.choice([*TENTHS, r.random()])),
        [{"ids": "number", "boundaries": TENTHS, "missing": ["0.3"]}],
    ),
    "double": (
        pa.float64(),
        lambda r: float(r.choice([*TENTHS, 1e-7, 1e17, r.random()])),
        [{"ids": "number", "boundaries": TENTHS}],
    ),
    "age": (
        pa.int32(),
        lambda r: int(r.integers(99)),
        [{"ids": "number", "boundaries": [18, 65], "default": 3}],
    ),
    "flag": (pa.bool_(), lambda r: bool(r.integers(2)), [{"ids": "bool"}]),
    "word": (
        pa.string(),
        lambda r: str(r.choice(WORDS)),
        [HASH, HASH | {"fold_case": True, "missing": ["na"]}, HASH | {"raw": True}],
    ),
    "tags": (
        pa.list_(pa.string()),
        lambda r: r.choice(TAGS, r.integers(4)).tolist(),
        [HASH | {"split": "|", "missing": ["NA"], "keep_last": 2}],
    ),
    "items": (
        pa.list_(pa.int64()),
        lambda r: r.integers(9, size=r.integers(1, 5)).tolist(),
        [{"split": "|", "weight_column": "scores", "missing": [0]}],
    ),
}
TYPES = {name: kind for name, (kind, _, _) in COLUMNS.items()} | {"scores": pa.list_(pa.float32())}
SPEC = {
    "dense": [{"name": "age"}, {"name": "ratio", "column": "single"}, {"name": "double", "transform": "log"}],
    "features": [
        *(
            {"name": f"{column}_{index}", "column": column, **fields}
            for column, (_, _, features) in COLUMNS.items()
            for index, fields in enumerate(features)
        ),
        {"name": "pairs", "cross": ["tags_0", "age_0"], "buckets": 1009},
    ],
}


def draw_rows(random):
    rows = [{name: draw(random) for name, (_, draw, _) in COLUMNS.items()} for _ in range(40)]
    for row in rows:
        row["scores"] = [np.float32(random.random()) for _ in row["items"]]
        for name in random.choice([name for name in COLUMNS if name != "items"], 2):
            row[name] = None
    return rows


def text_of(name, value):
    if isinstance(value, list):
        return "|".join(text_of(name, item) for item in value)
    return "" if value is None else f"{value:08x}" if name == "hex" else str(value)


def from_reader(source):
    (batch,) = kjt.Reader(SPEC, source)
    return batch.features, batch.dense


def through_a_file(rows):
    text = io.StringIO()
    csv.writer(text).writerows([TYPES, *([text_of(name, row[name]) for name in TYPES] for row in rows)])
    return from_reader(text.getvalue().encode())


def through_arrow(rows):
    return from_reader(pa.table({name: pa.array([row[name] for row in rows], TYPES[name]) for name in TYPES}))


def through_the_encoder(rows):
    return kjt.Encoder(SPEC)(rows)


def through_numpy(rows):
    def typed(name, value):
        kind = getattr(TYPES[name], "value_type", TYPES[name])
        return (
            None if value is None else np.array(value, str if kind == pa.string() else kind.to_pandas_dtype())
        )

    return kjt.Encoder(SPEC)([{name: typed(name, value) for name, value in row.items()} for row in rows])


def through_json(rows):
    return kjt.Encoder(SPEC)(json.loads(json.dumps(rows, default=lambda single: float(str(single)))))


class Array(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("count", ctypes.c_int64), ("type", ctypes.c_int64))


class Field(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
        ("size", ctypes.c_int64),
        ("values", Array),
        ("weights", ctypes.c_void_p),
    )


class Matrix(ctypes.Structure):
    _fields_ = (("data", ctypes.POINTER(ctypes.c_float)), ("rest", ctypes.c_int64 * 4))


C_TYPES = {pa.int32(): 1, pa.int64(): 2, pa.float32(): 3, pa.uint64(): 4}


def c_field(name, value, typed):
    kind = getattr(TYPES[name], "value_type", TYPES[name])
    if not typed or value is None or kind not in C_TYPES:
        text = text_of(name, value).encode()
        return Field(name.encode(), text, len(text))
    array = np.array(value, kind.to_pandas_dtype())
    field = Field(name.encode(), values=Array(array.ctypes.data, array.size, C_TYPES[kind]))
    field.memory = array
    return field


def through_c(rows, typed=False):
    c = ctypes.CDLL(Path(os.environ["KJT_BUILD_DIR"], "src", "libkjt-io.so"))
    c.kjt_request_dense.restype = Matrix
    spec, request, tensor = (ctypes.c_void_p() for _ in range(3))
    size, text = ctypes.c_int64(), json.dumps(SPEC).encode()
    assert c.kjt_spec_parse(text, ctypes.c_int64(len(text)), ctypes.byref(spec), None) == 0
    assert c.kjt_request_create(spec, ctypes.byref(request), None) == 0
    for row in rows:
        fields = [c_field(name, value, typed) for name, value in row.items()]
        assert (
            c.kjt_request_add(request, (Field * len(fields))(*fields), ctypes.c_int64(len(fields)), None) == 0
        )
    assert c.kjt_request_finish(request, ctypes.byref(tensor), None) == 0
    data = ctypes.create_string_buffer(1 << 20)
    assert c.kjt_tensor_to_bytes(tensor, data, ctypes.c_int64(len(data)), ctypes.byref(size), None) == 0
    features = kjt.KeyedJaggedTensor.from_bytes(data.raw[: size.value])
    dense = np.ctypeslib.as_array(c.kjt_request_dense(request).data, (len(rows), len(SPEC["dense"]))).copy()
    c.kjt_tensor_free(tensor)
    c.kjt_request_free(request)
    c.kjt_spec_free(spec)
    return features, dense


def through_typed_c(rows):
    return through_c(rows, typed=True)


WAYS = [through_arrow, through_the_encoder, through_numpy, through_json, through_c, through_typed_c]


def contents(features, dense):
    bags = {key: (bag.lengths().tolist(), bag.values().tolist()) for key, bag in features.to_dict().items()}
    return bags, features.weights().tolist(), dense.tolist()


@pytest.mark.cases(25)
@pytest.mark.parametrize("way", WAYS)
def test_rows_give_what_they_give_in_a_file(way, rng):
    rows = draw_rows(np.random.default_rng(rng.getrandbits(63)))
    assert contents(*way(rows)) == contents(*through_a_file(rows))


def test_a_masked_value_is_no_value():
    encode = kjt.Encoder({"features": [{"name": "a"}]})
    assert encode([{"a": np.ma.array([1, 2, 3], mask=[0, 1, 0])}])[0].values().tolist() == [1, 3]
