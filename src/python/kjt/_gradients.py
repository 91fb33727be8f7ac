"""Gradients as arrays, for autograd. Each takes a lookup's batch and the gradients of its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import Array
from ._batch import KeyedJaggedTensor
from ._lookups import Collection, Pooled


def of_tables(
    collection: Collection,
    names: Sequence[str],
    batch: KeyedJaggedTensor[Any],
    grads: list[Array],
    compact: bool = False,
    scale_grad_by_freq: bool = False,
) -> list[tuple[Array, Array]]:
    """For each named table, the distinct rows that were used, and a gradient for each."""
    bound = collection._bind()
    tables = [bound.tables[name].handle for name in names]
    gradient = _native.gradient_create(tables, [], bool(scale_grad_by_freq))
    with collection._guard.reading():
        if isinstance(collection, Pooled):
            _native.gradient_add_ebc(gradient, bound.handle, batch._handle, grads[0])
        else:
            _native.gradient_add_ec(gradient, bound.handle, batch._handle, grads, compact)
    return [_native.gradient_of_table(gradient, index) for index in range(len(names))]


def of_position_weights(
    ebc: Pooled[Any], features: Sequence[str], batch: KeyedJaggedTensor[Any], grad: Array
) -> list[Array]:
    """For each named feature, a gradient for each of its position weights."""
    gradient = _native.gradient_create([], features, False)
    with ebc._guard.reading():
        _native.gradient_add_ebc(gradient, ebc._bind().handle, batch._handle, grad)
    return [_native.gradient_of_position_weights(gradient, index) for index in range(len(features))]


def of_id_weights(ebc: Collection, batch: KeyedJaggedTensor[Any], grad: Array) -> Array:
    """A gradient for each of the batch's weights."""
    with ebc._guard.reading():
        return _native.ebc_weights_gradient(ebc._bind().handle, batch._handle, grad)
