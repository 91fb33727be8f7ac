"""Joins the results of lookups to torch's autograd.

A lookup runs as it does without gradients, and is recorded afterwards with a copy of its ids and weights, so
that the caller may reuse those before the backward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from .. import _gradients, _native
from .._arrays import FLOAT32, Array, Held, needs_grad, to_floats
from .._batch import KeyedJaggedTensor, handle_of
from .._configs import PoolingType
from .._lookups import Collection, Pooled, Sequences
from .._training import Optimizer

Context: TypeAlias = Any  # what torch keeps between the two passes
# From the gradient of each output, or None if it was not used, to that of each input.
Backward: TypeAlias = Callable[[list[Array | None]], Sequence[torch.Tensor | None]]


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Context, outputs: list[Held], backward: Backward, reread: list[Held], *inputs: Held
    ) -> tuple[torch.Tensor, ...]:
        ctx.run_backward = backward
        ctx.save_for_backward(*reread)
        ctx.set_materialize_grads(False)
        return tuple(
            torch.from_numpy(each) if type(each) is np.ndarray else each.detach() for each in outputs
        )

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Context, *grads: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        _ = ctx.saved_tensors  # fails if a weight that is read again has changed since the lookup
        arrays = [None if each is None else to_floats(each, "grad") for each in grads]
        return None, None, None, *ctx.run_backward(arrays)


def _snapshot(batch: KeyedJaggedTensor[Any]) -> KeyedJaggedTensor[Any]:
    return KeyedJaggedTensor._of(_native.permute(handle_of(batch, "features"), np.arange(len(batch.keys()))))


def scatter(weight: torch.Tensor, rows: Array, gradient: Array, sparse: bool = False) -> torch.Tensor:
    indices, values = torch.from_numpy(rows), torch.from_numpy(gradient).to(weight.dtype)
    if sparse:
        return torch.sparse_coo_tensor(indices[None], values, weight.shape, check_invariants=False)
    return torch.zeros(weight.shape, dtype=weight.dtype).index_copy_(0, indices, values)


def _train_tables(
    collection: Collection,
    weights: dict[str, torch.Tensor],
    batch: KeyedJaggedTensor[Any],
    grads: list[Array],
    compact: bool = False,
) -> dict[str, torch.Tensor]:
    """Gives each table's gradient to its Optimizer, and returns those of the tables that have none."""
    groups: dict[Optimizer | None, list[str]] = {}
    for name in weights:
        groups.setdefault(collection._optimizer_of(name), []).append(name)
    if growing := [name for name in groups.get(None, ()) if name in collection._growing]:
        raise ValueError(
            f"table '{growing[0]}' has a vocabulary, whose rows torch.optim cannot follow; make and keep a "
            "kjt.Optimizer for it, or freeze it with requires_grad_(False)"
        )
    dense = {}
    for optimizer, names in groups.items():
        if optimizer is not None:
            collection._note_optimizer()
            optimizer._backward(collection, batch._handle, grads, compact, only=names)
            continue
        for name, used in zip(
            names, _gradients.of_tables(collection, names, batch, grads, compact), strict=True
        ):
            dense[name] = scatter(weights[name], *used)
    return dense


def _learning(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: each for name, each in tensors.items() if each.requires_grad}


def pooled_gradients(
    ebc: Pooled[Any],
    weights: dict[str, torch.Tensor],
    positions: list[str],
    shapes: list[torch.Size],
    batch: KeyedJaggedTensor[Any],
    grad: Array,
) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
    """Those of the tables, and those of the named position weights and, given their shape, per-id weights."""
    others = _gradients.of_position_weights(ebc, positions, batch, grad) if positions else []
    others += [_gradients.of_id_weights(ebc, batch, grad).reshape(shape) for shape in shapes]
    return _train_tables(ebc, weights, batch, [grad]), list(map(torch.from_numpy, others))


def sequence_gradients(
    ec: Sequences[Any],
    weights: dict[str, torch.Tensor],
    shapes: list[Sequence[int]],
    batch: KeyedJaggedTensor[Any],
    grads: list[Array | None],
    compact: bool,
) -> dict[str, torch.Tensor]:
    """A table gets none if all its outputs went unused."""
    names = [config.name for config in ec._configs for _ in config.feature_names]
    used = {name for name, grad in zip(names, grads, strict=True) if grad is not None}
    filled = [
        np.zeros(shape, FLOAT32) if grad is None else grad for grad, shape in zip(grads, shapes, strict=True)
    ]
    reached = {name: each for name, each in weights.items() if name in used}
    return _train_tables(ec, reached, batch, filled, compact)


def record_pooled(
    ebc: Pooled[Any],
    tables: dict[str, torch.Tensor],
    position_weights: dict[str, torch.Tensor],
    features: KeyedJaggedTensor[Any],
    output: Held,
    held: Callable[[], Iterable[torch.Tensor]],
) -> Held:
    """`held` gives the module's tensors, which torch.func.functional_call swaps back before backward runs."""
    weights, positions = _learning(tables), _learning(position_weights)
    per_id: list[Held] = [features._weights] if ebc.is_weighted() and needs_grad(features._weights) else []
    if not (weights or positions or per_id):
        return output
    batch, shapes = _snapshot(features), [each.shape for each in per_id]
    reread = [
        tables[config.name]
        for config in ebc._configs
        if positions or per_id or config.pooling is PoolingType.MAX
    ]
    reread += position_weights.values()

    def backward(grads: list[Array | None]) -> list[torch.Tensor | None]:
        (grad,) = grads
        if grad is None:
            return [None] * (len(weights) + len(positions) + len(shapes))
        if reread and not set(map(id, reread)) <= set(map(id, held())):
            raise ValueError("this gradient depends on a weight that was replaced after the lookup")
        dense, others = pooled_gradients(ebc, weights, list(positions), shapes, batch, grad)
        return [*map(dense.get, weights), *others]

    inputs = (*weights.values(), *positions.values(), *per_id)
    return Lookup.apply([output], backward, reread, *inputs)[0]


def record_sequences(
    ec: Sequences[Any],
    tables: dict[str, torch.Tensor],
    features: KeyedJaggedTensor[Any],
    compact: bool,
    outputs: list[Held],
) -> Sequence[Held]:
    weights = _learning(tables)
    if not weights:
        return outputs
    batch, shapes = _snapshot(features), [each.shape for each in outputs]

    def backward(grads: list[Array | None]) -> list[torch.Tensor | None]:
        return list(map(sequence_gradients(ec, weights, shapes, batch, grads, compact).get, weights))

    recorded: Sequence[Held] = Lookup.apply(outputs, backward, [], *weights.values())
    return recorded
