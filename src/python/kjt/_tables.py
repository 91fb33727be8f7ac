"""Between a table's config and weight, and the library's table.

A weight is the rows as they are stored: float32, float16, bfloat16 (uint16 in NumPy) or, if quantised, bytes.
"""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from . import _native
from ._arrays import (
    FLOAT32,
    Array,
    ArrayLike,
    Front,
    Held,
    is_bfloat16,
    is_torch,
    to_floats,
    to_ids,
    to_names,
    to_numbers,
)
from ._configs import BadIdPolicy, BaseEmbeddingConfig, DataType, PoolingType, RowLayout

BYTES = np.dtype(np.uint8)
FLOAT_DTYPES: dict[DataType, np.dtype[Any]] = {
    DataType.FP32: FLOAT32,
    DataType.FP16: np.dtype(np.float16),
    DataType.BF16: np.dtype(np.uint16),
}
FLOAT_TYPES = {dtype: data_type for data_type, dtype in FLOAT_DTYPES.items()}

# The rows of mapped files, by address. Tables are made anew from weights, which may have been tensors since.
_mapped: WeakValueDictionary[int, Array] = WeakValueDictionary()


def loaded_bytes(table: _native.Table, is_mapped: bool) -> Array:
    rows = _native.table_bytes(table)
    if is_mapped:
        _mapped[rows.ctypes.data] = rows
    return rows


def stored_bits(weight: ArrayLike, what: str) -> Array:
    """A view that keeps bfloat16 as it is."""
    if is_bfloat16(weight):
        return to_numbers(weight.detach().view(sys.modules["torch"].int16), what).view(np.uint16)
    return to_numbers(weight, what)


def has_contiguous_rows(matrix: Array) -> bool:
    if matrix.flags.c_contiguous:
        return True
    return (
        matrix.strides[1] == matrix.itemsize
        and matrix.shape[1] * matrix.itemsize <= matrix.strides[0] < 2**19
    )


def create(
    config: BaseEmbeddingConfig, rows: Array | None = None, *, ids: Array | None = None
) -> _native.Table:
    """A table on the given rows, whose type wins over the config's, or else on seeded ones.

    One with a vocabulary takes no rows, but may start with ids.
    """
    pooling = PoolingType(getattr(config, "pooling", PoolingType.SUM))
    if pooling is PoolingType.NONE:
        raise ValueError(f"table '{config.name}' has no pooling, so it belongs in an EmbeddingCollection")
    data_type = config.data_type
    if rows is not None and rows.dtype != BYTES:
        if rows.dtype not in FLOAT_TYPES:
            raise ValueError(f"table '{config.name}' cannot have a weight of dtype {rows.dtype}")
        data_type = FLOAT_TYPES[rows.dtype]
    table = _native.table_create(
        config.name,
        config.num_embeddings,
        config.embedding_dim,
        to_names(config.feature_names, "feature_names"),
        PoolingType._number(pooling),
        BadIdPolicy._number(config.bad_ids),
        config.padding_idx,
        DataType._number(data_type),
        RowLayout._number(config.layout),
        config.seed,
        config.weight_init_min,
        config.weight_init_max,
        rows,
        config.vocabulary._numbers() if config.vocabulary else None,
        ids,
    )
    if _mapped and rows is not None and rows.ctypes.data in _mapped:
        _native.table_mark_mapped(table)
    return table


def without_vocabulary(config: BaseEmbeddingConfig, num_rows: int) -> BaseEmbeddingConfig:
    """Of a plain table whose rows are stored alike."""
    return replace(
        config,
        num_embeddings=num_rows,
        vocabulary=None,
        padding_idx=None,
        weight_init_min=0,
        weight_init_max=0,
    )


def row_size(config: BaseEmbeddingConfig) -> int:
    return _native.table_bytes(create(without_vocabulary(config, 1))).nbytes


def layout_of(config: BaseEmbeddingConfig) -> tuple[tuple[int, int], np.dtype[Any]]:
    """The shape and type of a new table's weight."""
    row = typed(config, np.empty((1, row_size(config)), BYTES))
    return (config.num_embeddings, row.shape[1]), row.dtype


def typed(config: BaseEmbeddingConfig, row_bytes: Array) -> Array:
    """Rows of floats as floats, unless they are padded."""
    dtype = FLOAT_DTYPES.get(DataType(config.data_type), BYTES)
    return row_bytes.view(dtype) if row_bytes.shape[1] == config.embedding_dim * dtype.itemsize else row_bytes


def weight_of(config: BaseEmbeddingConfig, row_bytes: Array, size: int) -> Array:
    """From rows of that size, which may be padded."""
    # Quantised rows keep TorchRec's padding, so that the state_dict is the same as there.
    keeps_padding = config.data_type not in FLOAT_DTYPES and row_bytes.shape[1] % 16 == 0
    return typed(config, row_bytes if keeps_padding else row_bytes[:, :size])


def store(config: BaseEmbeddingConfig, weight: ArrayLike) -> Array:
    """The weight in the table's stored form: a view if it has that form, and otherwise encoded."""
    what = f"the weight of table '{config.name}'"
    rows = stored_bits(weight, what)
    shape = (config.num_embeddings, config.embedding_dim)
    if rows.ndim != 2 or (rows.shape != shape and rows.dtype != BYTES):
        raise ValueError(f"{what} has shape {rows.shape}, but the table has {shape}")
    if rows.dtype == BYTES or FLOAT_TYPES.get(rows.dtype) is DataType(config.data_type):
        rows = rows if has_contiguous_rows(rows) else np.ascontiguousarray(rows)
        create(config, rows)  # checks the size of the rows
        return rows
    if FLOAT_TYPES.get(rows.dtype) is DataType.BF16:
        rows = _native.table_read(create(config, np.ascontiguousarray(rows)))
    table = create(config)
    _native.table_write(table, to_floats(rows, what))
    return typed(config, _native.table_bytes(table))


def adopt(config: BaseEmbeddingConfig, weight: ArrayLike) -> Held:
    """The same as `store`, except that a tensor which needs no change stays a tensor."""
    rows = store(config, weight)
    return weight if is_torch(weight) and weight.data_ptr() == rows.ctypes.data else rows


def common_bytes(a: Array, b: Array) -> tuple[Array, Array]:
    """Views of two weights of one table, without any padding that only one has."""
    size = min(a.shape[1] * a.itemsize, b.shape[1] * b.itemsize)
    return a.view(BYTES)[:, :size], b.view(BYTES)[:, :size]


def check_room(configs: list[BaseEmbeddingConfig]) -> None:
    """Refuses tables that would not fit in memory together, before the first is filled."""
    size = sum(to_ids(each.num_embeddings, "num_embeddings").item() * row_size(each) for each in configs)
    _native.check_room(min(size, 2**63 - 1))


def initial_weight(config: BaseEmbeddingConfig, front: Front) -> Array:
    if config.seed is None:
        config = replace(config, seed=front.default_seed())
    if config.init_fn is None:
        return typed(config, _native.table_bytes(create(config)))
    rows = _native.table_bytes(create(replace(config, data_type=DataType.FP32))).view(FLOAT32)
    config.init_fn(front.array(rows))
    return store(config, rows)
