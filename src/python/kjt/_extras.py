"""A model's other tensors, in every type that safetensors has.

Where NumPy lacks a type, the array's dtype notes in its metadata what the array was stored as.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _tables
from ._arrays import FLOAT32, INT64, Array, ArrayLike, Front, Held, is_torch, to_numpy

Extra: TypeAlias = tuple[str, str, Array, Array]  # name, dtype, data and shape

_DTYPES = {
    "BOOL": np.dtype(np.bool_),
    **{f"{kind}{bits}": np.dtype(f"{kind.lower()}{bits // 8}") for kind in "IU" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    "C64": np.dtype(np.complex64),
}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}
# As torch and ml_dtypes call them.
_FOREIGN = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}
_FOREIGN_NAMES = {foreign: name for name, foreign in _FOREIGN.items()}


def _noted(array: Array, dtype: str, shape: Array) -> Array:
    return array.view(np.dtype(array.dtype, metadata={"stored_as": (dtype, tuple(shape.tolist()))}))


def read(front: Front, dtype: str, shape: Array, data: Array) -> Held:
    """A copy of a file's bytes, as the front's kind of array if that can say what they are."""
    if dtype in _DTYPES:
        return front.array(data.view(_DTYPES[dtype]).reshape(shape).copy())
    if dtype == "BF16":
        floats = front.bfloat16(data.view(np.uint16).reshape(shape))
        return floats if is_torch(floats) else _noted(floats, dtype, shape)
    codes = data.reshape(shape).copy() if dtype in _FOREIGN else data.copy()
    held = front.array(codes)
    torch_type = getattr(sys.modules["torch"], _FOREIGN.get(dtype, ""), None) if is_torch(held) else None
    return _noted(codes, dtype, shape) if torch_type is None else held.view(torch_type)


def _as_stored(array: Array) -> tuple[str, Array, tuple[int, ...]] | None:
    """The type, data and shape that a noted array goes back as."""
    notes: Mapping[str, Any] = array.dtype.metadata or {}
    dtype, shape = notes.get("stored_as", (None, ()))
    if dtype == "BF16" and array.dtype == FLOAT32:
        bits = array.view(np.uint32)
        is_exact = not np.any(bits & 0xFFFF)  # otherwise it was changed, and rounding would lose that
        return (dtype, np.asarray(bits >> 16).astype(np.uint16), array.shape) if is_exact else None
    if dtype is None or array.dtype != np.uint8:
        return None
    return dtype, array, array.shape if dtype in _FOREIGN else shape


def _encode(given: ArrayLike, what: str) -> tuple[str, Array, tuple[int, ...]]:
    type_name = str(getattr(given, "dtype", "")).removeprefix("torch.")
    if type_name in _FOREIGN_NAMES:
        bits = f"int{8 * given.dtype.itemsize}"
        codes = (
            given.detach().view(getattr(sys.modules["torch"], bits)) if is_torch(given) else given.view(bits)
        )
        return _FOREIGN_NAMES[type_name], to_numpy(codes, what), tuple(given.shape)
    if type_name == "complex64":
        array = to_numpy(given.detach().resolve_conj() if is_torch(given) else given, what)
    else:
        array = _tables.stored_bits(given, what)
    dtype = array.dtype.newbyteorder("=")
    if dtype not in _DTYPE_NAMES:
        raise ValueError(f"{what} has dtype {dtype}, which safetensors lacks")
    return _as_stored(array) or (_DTYPE_NAMES[dtype], np.require(array, dtype), array.shape)


def write(name: str, given: ArrayLike) -> Extra:
    dtype, data, shape = _encode(given, f"extra tensor '{name}'")
    return name, dtype, np.require(data, None, ("C", "A")), np.array(shape, INT64)
