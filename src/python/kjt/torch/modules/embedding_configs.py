"""The configs of tables, and their choices in torch's terms."""

from __future__ import annotations

import dataclasses

import torch

from ..._configs import BaseEmbeddingConfig, DataType, EmbeddingBagConfig, EmbeddingConfig, PoolingType
from ..._foreign import Foreign, class_name

__all__ = [
    "DATA_TYPE_NUM_BITS",
    "BaseEmbeddingConfig",
    "DataType",
    "EmbeddingBagConfig",
    "EmbeddingConfig",
    "PoolingType",
    "data_type_to_dtype",
    "dtype_to_data_type",
    "pooling_type_to_str",
]

DATA_TYPE_NUM_BITS = dict(zip(DataType, (32, 16, 16, 8, 4, 2), strict=True))

# By name, so that TorchRec's members serve too. No table has one of the last four types.
_DTYPES = {
    "FP32": torch.float32,
    "FP16": torch.float16,
    "BF16": torch.bfloat16,
    "INT8": torch.int8,
    "INT4": torch.quint4x2,
    "INT2": torch.quint2x4,
    "INT64": torch.int64,
    "INT32": torch.int32,
    "UINT8": torch.uint8,
    "NFP8": torch.float8_e4m3fn,
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()} | dict.fromkeys((torch.qint8, torch.quint8), "INT8")


def data_type_to_dtype(data_type: DataType) -> torch.dtype:
    name = str(getattr(data_type, "name", data_type)).upper()
    return _DTYPES[name if name in _DTYPES else DataType(data_type).name]


def dtype_to_data_type(dtype: torch.dtype) -> DataType:
    return DataType(_NAMES.get(dtype, dtype))


def pooling_type_to_str(pooling_type: PoolingType) -> str:
    """The mode of an embedding_bag."""
    if PoolingType(pooling_type) is PoolingType.NONE:
        raise ValueError("PoolingType.NONE is no mode of pooling")
    return PoolingType(pooling_type).name.lower()


def _own_config(config: Foreign) -> Foreign:
    """Also from TorchRec's."""
    for kind in (EmbeddingBagConfig, EmbeddingConfig):
        if class_name(type(config)) == f"torchrec.modules.embedding_configs.{kind.__name__}":
            names = {each.name for each in dataclasses.fields(kind)}
            return kind(**{name: value for name, value in vars(config).items() if name in names})
    return config
