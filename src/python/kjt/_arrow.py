"""Tensors from anything that speaks Arrow's PyCapsule interface."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._arrays import FLOAT32, INT32, INT64, DType, to_dtype, to_names
from ._native import WrongType

ArrowData: TypeAlias = Any
_TYPES: dict[np.dtype[Any], int] = {INT32: 1, INT64: 2, FLOAT32: 3}  # kjt_type


def is_arrow(data: object) -> bool:
    return hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__")


def to_stream(data: ArrowData) -> object:
    if hasattr(data, "__arrow_c_stream__"):
        return data.__arrow_c_stream__()
    return _native.stream_of(*data.__arrow_c_array__())


def read(
    data: ArrowData, keys: Iterable[str] | None, weight_columns: Mapping[str, str] | None, dtype: DType
) -> _native.Tensor:
    names = None if keys is None else to_names(keys, "keys")
    weights = None
    if weight_columns:
        if names is None or not set(weight_columns) <= set(names):
            raise ValueError("each key of weight_columns must be listed in keys")
        weights = [weight_columns.get(name) for name in names]
    if dtype is not None and to_dtype(dtype) not in _TYPES:
        raise ValueError(f"dtype is {dtype}, not int32, int64 or float32")
    options = names, weights, 0 if dtype is None else _TYPES[to_dtype(dtype)]

    if hasattr(data, "__arrow_c_array__"):
        schema, array = data.__arrow_c_array__()
        return _native.from_arrow(schema, array, *options)
    if not hasattr(data, "__arrow_c_stream__"):
        raise WrongType(f"expected an Arrow table, record batch, array or stream, not {type(data).__name__}")
    stream = data.__arrow_c_stream__()
    schema = _native.stream_schema(stream)
    chunks = [
        _native.from_arrow(schema, array, *options)
        for array in iter(lambda: _native.stream_next(stream), None)
    ]
    if chunks:
        return chunks[0] if len(chunks) == 1 else _native.concat_samples(chunks)
    return _native.from_arrow(schema, None, *options)
