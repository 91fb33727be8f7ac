"""The operations on a batch's structure, as operators that torch can put in a graph.

A batch goes in as its lengths, its strides if they are variable, and its inverse indices. Where entries move,
an operator gives their positions, and torch gathers by those, whatever their type and with their gradient.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .._arrays import INT32, Held
from .._batch import KeyedJaggedTensor
from .._torch_front import TORCH_FRONT
from ._errors import widening
from ._releases import operator

Stored: TypeAlias = tuple[Tensor, Tensor, Tensor, Tensor]  # positions, lengths, strides and inverse indices
_STRUCTURE = "Tensor lengths, Tensor? strides, Tensor? inverse, str[] keys"


@widening
def checked(
    values: Held, weights: Held, lengths: Tensor, strides: Held, inverse: Held, keys: list[str]
) -> KeyedJaggedTensor[Any]:
    indices = None if inverse is None else (keys, inverse)
    return KeyedJaggedTensor(keys, values, weights, lengths, None, None, strides, inverse_indices=indices)


def _unknown_size(like: Tensor, dtype: torch.dtype = torch.int64) -> Tensor:
    return like.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=dtype)


def _fresh(array: Held, dtype: torch.dtype = torch.int64) -> Tensor:
    return TORCH_FRONT.array(array).to(dtype, copy=True)


@operator("length_per_key", f"({_STRUCTURE}, SymInt count) -> Tensor")
def length_per_key(lengths: Tensor, strides: Held, inverse: Held, keys: list[str], count: int) -> Tensor:
    """Also checks the structure, against that count of entries."""
    batch = checked(np.empty(count, INT32), None, lengths, strides, inverse, keys)
    return torch.tensor(batch.length_per_key(), dtype=torch.int64, device="cpu")


@length_per_key.register_fake
def _(lengths: Tensor, strides: Held, inverse: Held, keys: list[str], count: int) -> Tensor:
    return lengths.new_empty(len(keys), dtype=torch.int64)


@operator("expand", f"({_STRUCTURE}, SymInt count) -> (Tensor, Tensor)")
def expand(
    lengths: Tensor, strides: Held, inverse: Tensor, keys: list[str], count: int
) -> tuple[Tensor, Tensor]:
    """The positions and the lengths of every sample's bags."""
    batch = checked(np.arange(count), None, lengths, strides, inverse, keys).expand()
    return _fresh(batch.values()), _fresh(batch.lengths(), lengths.dtype)


@expand.register_fake
def _(lengths: Tensor, strides: Held, inverse: Tensor, keys: list[str], count: int) -> tuple[Tensor, Tensor]:
    return _unknown_size(lengths), lengths.new_empty(inverse.numel())


def _stored(batch: KeyedJaggedTensor[Any], dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Lengths, strides and inverse indices, of which a batch without any has no rows."""
    inverse = batch.inverse_indices_or_none()
    rows = np.empty((0, batch.stride())) if inverse is None else inverse[1]
    return (
        _fresh(batch.lengths(), dtype),
        _fresh(np.array(batch.stride_per_key()).reshape(-1, 1)),
        _fresh(rows),
    )


@operator("select", f"({_STRUCTURE}, SymInt count, Tensor samples) -> (Tensor, Tensor, Tensor, Tensor)")
def select(
    lengths: Tensor, strides: Held, inverse: Held, keys: list[str], count: int, samples: Tensor
) -> Stored:
    batch = checked(np.arange(count), None, lengths, strides, inverse, keys).select(samples)
    return _fresh(batch.values()), *_stored(batch, lengths.dtype)


@select.register_fake
def _(lengths: Tensor, strides: Held, inverse: Held, keys: list[str], count: int, samples: Tensor) -> Stored:
    size, is_plain = samples.shape[0], inverse is None
    return (
        _unknown_size(lengths),
        lengths.new_empty(len(keys) * size) if is_plain else _unknown_size(lengths, lengths.dtype),
        lengths.new_empty((len(keys), 1), dtype=torch.int64),
        lengths.new_empty((0 if is_plain else len(keys), size), dtype=torch.int64),
    )


@operator("dedup", f"(Tensor values, Tensor? weights, {_STRUCTURE}, SymInt stride, int[] groups) -> Tensor[]")
def dedup(
    values: Tensor,
    weights: Held,
    lengths: Tensor,
    strides: Held,
    inverse: Held,
    keys: list[str],
    stride: int,
    groups: list[int],
) -> list[Tensor]:
    """Lengths, strides, inverse indices, values and any weights. A key in group -1 is left as it is."""
    named = [
        [key for key, own in zip(keys, groups, strict=True) if own == each] for each in set(groups) - {-1}
    ]
    batch = checked(values, weights, lengths, strides, inverse, keys).dedup(named)
    entries = [_fresh(batch.values(), values.dtype)]
    entries += [] if weights is None else [_fresh(batch.weights(), weights.dtype)]
    return [*_stored(batch, lengths.dtype), *entries]


@dedup.register_fake
def _(
    values: Tensor,
    weights: Held,
    lengths: Tensor,
    strides: Held,
    inverse: Held,
    keys: list[str],
    stride: int,
    groups: list[int],
) -> list[Tensor]:
    count = torch.library.get_ctx().new_dynamic_size()
    return [
        _unknown_size(lengths, lengths.dtype),
        *(lengths.new_empty((len(keys), size), dtype=torch.int64) for size in (1, stride)),
        *(each.new_empty((count, *each.shape[1:])) for each in (values, weights) if each is not None),
    ]
