"""The headers' inline helpers are exported too, for languages that cannot read headers."""

import os
import re
from ctypes import CDLL, POINTER, Structure, addressof, byref, c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
KJT, KJT_IO = (CDLL(Path(os.environ["KJT_BUILD"], "src", name)) for name in ("libkjt.so.0", "libkjt-io.so.0"))
HEADERS = "".join(path.read_text() for path in sorted(ROOT.glob("include/kjt/*.h")))
TYPES = {name: int(number) for name, number in re.findall(r"\bKJT_([IUF]\d\d) = (\d+)", HEADERS)}


def struct(**fields):
    return type("Struct", (Structure,), {"_fields_": list(fields.items())})


Array = struct(data=c_void_p, count=c_int64, type=c_int32, reserved=c_int32)
Matrix = struct(data=c_void_p, rows=c_int64, cols=c_int64, stride=c_int64, type=c_int32, reserved=c_int32)
Field = struct(name=c_char_p, text=c_char_p, size=c_int64, values=Array, weights=c_void_p)
Column = struct(name=c_char_p, texts=POINTER(c_char_p), values=Array, offsets=Array, weights=c_void_p)
Jagged = struct(
    key=c_char_p,
    values=Array,
    weights=c_void_p,
    offsets=POINTER(c_int64),
    inverse=POINTER(c_int64),
    num_bags=c_int64,
    num_samples=c_int64,
    width=c_int64,
)
IDS = (c_int64 * 3)(7, 8, 2**40)


def call(result, name, *arguments):
    function = getattr(KJT if hasattr(KJT, name) else KJT_IO, name)
    function.restype = result
    return function(*(c_int64(each) if isinstance(each, int) else each for each in arguments))


def test_every_helper_is_exported():
    names = re.findall(r"^static inline .*?(\w+)\(", HEADERS, re.MULTILINE)
    assert "kjt_i64" in names
    assert [name for name in names if not hasattr(KJT_IO, name)] == []


@pytest.mark.parametrize("kind", ["I32", "I64", "U64", "F32", "F64"])
def test_arrays(kind):
    array = call(Array, f"kjt_{kind.lower()}", IDS, 3)
    assert (array.data, array.count, array.type) == (addressof(IDS), 3, TYPES[kind])


def test_matrices():
    for matrix, kind in (
        (call(Matrix, "kjt_matrix_f32", IDS, 2, 3), "F32"),
        (call(Matrix, "kjt_matrix_of", c_int32(TYPES["I32"]), IDS, 2, 3), "I32"),
    ):
        assert (matrix.data, matrix.rows, matrix.cols, matrix.stride) == (addressof(IDS), 2, 3, 3)
        assert matrix.type == TYPES[kind]


def test_a_samples_bag():
    offsets, inverse = (c_int64 * 3)(0, 1, 3), (c_int64 * 3)(1, 1, 0)
    jagged = byref(Jagged(b"a", call(Array, "kjt_i64", IDS, 3), None, offsets, inverse, 2, 3, 1))
    assert [call(c_int64, name, jagged, 0) for name in ("kjt_jagged_bag", "kjt_jagged_length")] == [1, 2]
    assert call(c_int64, "kjt_int_at", call(Array, "kjt_jagged_values", jagged, 0), 1) == 2**40


def test_fields_and_columns():
    ids, ends, texts = call(Array, "kjt_i64", IDS, 3), call(Array, "kjt_i64", IDS, 2), (c_char_p * 1)(b"red")
    assert call(Field, "kjt_text_field", b"a", b"red").size == 3
    assert call(Field, "kjt_values_field", b"a", ids).values.count == 3
    assert call(Column, "kjt_text_column", b"a", texts).texts[0] == b"red"
    assert call(Column, "kjt_values_column", b"a", ids).values.count == 3
    assert call(Column, "kjt_list_column", b"a", ids, ends).offsets.count == 2
