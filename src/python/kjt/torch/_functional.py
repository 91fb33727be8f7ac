"""embedding and embedding_bag. Their backward pass is that of a collection with one table."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np
import torch
from torch import Tensor

from .. import _functional, _gradients, _tables
from .._arrays import Array, ArrayLike, Held, needs_grad, to_floats, to_ids
from .._batch import KeyedJaggedTensor
from .._collections import EmbeddingBagCollection, EmbeddingCollection
from .._configs import EmbeddingBagConfig, EmbeddingConfig, PoolingType
from .._lookups import Collection
from ._autograd import Context, Lookup, scatter
from ._errors import widened
from ._releases import operator
from ._tracing import fx_leaf, is_meta, is_tracing, refuse_jit_trace

_P = ParamSpec("_P")


def _collection_on(
    weight: ArrayLike, padding_idx: int | None, mode: str | None, weighted: bool
) -> Collection:
    rows, _ = _functional.read_weight(weight, None)
    table = (len(rows), rows.shape[1], "weight", _tables.FLOAT_TYPES[rows.dtype])
    if mode is None:
        return EmbeddingCollection(
            [EmbeddingConfig(*table, padding_idx=padding_idx)], weights={"weight": rows}
        )
    config = EmbeddingBagConfig(*table, padding_idx=padding_idx, pooling=PoolingType(mode))
    return EmbeddingBagCollection([config], weighted, weights={"weight": rows})


def _bags_of(given: dict[str, Any]) -> KeyedJaggedTensor[Any]:
    ids = to_ids(given["input"], "input")
    if "mode" not in given:
        offsets = np.array([0, ids.size])
    elif given["offsets"] is None:
        offsets = np.arange(0, ids.size + 1, ids.shape[1])
    else:
        offsets = to_ids(given["offsets"], "offsets")
        offsets = offsets if given["include_last_offset"] else np.append(offsets, ids.size)
    offsets = offsets if len(offsets) > 1 else np.array([0])
    weights = given.get("per_sample_weights")
    if weights is not None:
        weights = to_floats(weights, "per_sample_weights").flatten()[: offsets[-1]]
    return KeyedJaggedTensor(["weight"], ids.flatten()[: offsets[-1]], weights, offsets=offsets)


def _gradients_of(
    given: dict[str, Any], batch: KeyedJaggedTensor[Any], grad: Array, wanted: list[bool]
) -> list[Tensor | None]:
    """Of the weight and of the per-id weights. `given` has either function's arguments by name."""
    weight, per_id = given["weight"], given.get("per_sample_weights")
    collection = _collection_on(weight, given["padding_idx"], given.get("mode"), per_id is not None)
    grad = grad.reshape(-1, grad.shape[-1])
    result: list[Tensor | None] = [None, None]
    if wanted[0]:
        (used,) = _gradients.of_tables(
            collection, ["weight"], batch, [grad], False, given["scale_grad_by_freq"]
        )
        result[0] = scatter(weight, *used, given["sparse"])
    if per_id is not None and wanted[1]:
        dots = _gradients.of_id_weights(collection, batch, grad)
        result[1] = torch.from_numpy(np.pad(dots, (0, per_id.numel() - len(dots)))).reshape(per_id.shape)
    return result


def _record(given: dict[str, Any], output: Array) -> Tensor:
    weight, per_id = given["weight"], given.get("per_sample_weights")
    wanted, batch = [needs_grad(weight), needs_grad(per_id)], _bags_of(given)

    def backward(grads: list[Array | None]) -> list[Tensor | None]:
        return [None, None] if grads[0] is None else _gradients_of(given, batch, grads[0], wanted)

    reread = [weight] if torch.is_tensor(weight) and (wanted[1] or given.get("mode") == "max") else []
    return Lookup.apply([output], backward, reread, weight, per_id)[0]


# ---- As an operator. Without a mode, it is embedding. ----

_NAMES = ("weight", "per_sample_weights", "input", "offsets")
_OPTIONS = ("mode", "include_last_offset", "padding_idx", "scale_grad_by_freq")
_ARGUMENTS = (
    "Tensor weight, Tensor? per_sample_weights, Tensor input, Tensor? offsets, "
    "str? mode, bool include_last_offset, int? padding_idx, bool scale_grad_by_freq"
)


def _by_name(arguments: tuple[Any, ...]) -> dict[str, Any]:
    given = dict(zip(_NAMES + _OPTIONS, arguments, strict=True), sparse=False)
    only_for_bags = ("per_sample_weights", "offsets", "mode", "include_last_offset")
    return given if given["mode"] else {key: each for key, each in given.items() if key not in only_for_bags}


@operator("embedding_bag", f"({_ARGUMENTS}) -> Tensor")
def _operator(*arguments: Any) -> Tensor:  # noqa: ANN401
    given = _by_name(arguments)
    return torch.from_numpy(
        (_functional.embedding_bag if "mode" in given else _functional.embedding)(**given)
    )


@_operator.register_fake
def _(
    weight: Tensor, per_id: Held, ids: Tensor, offsets: Held, mode: str | None, has_last: bool, *_: object
) -> Tensor:
    shape = ids.shape if mode is None else ids.shape[:1] if offsets is None else [offsets.shape[0] - has_last]
    return weight.new_empty((*shape, weight.shape[1]), dtype=torch.float32)


@operator("embedding_bag_backward", f"(Tensor grad, bool[] wanted, {_ARGUMENTS}) -> Tensor[]")
def _backward_operator(grad: Tensor, wanted: list[bool], *arguments: Any) -> list[Tensor]:  # noqa: ANN401
    given = _by_name(arguments)
    grads = _gradients_of(given, _bags_of(given), to_floats(grad, "grad"), wanted)
    return [each.to(like.dtype) for each, like in zip(grads, arguments, strict=False) if each is not None]


@_backward_operator.register_fake
def _(grad: Tensor, wanted: list[bool], *arguments: Any) -> list[Tensor]:  # noqa: ANN401
    return [each.new_empty(each.shape) for each, wants in zip(arguments, wanted, strict=False) if wants]


def _keep(ctx: Context, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[: len(_NAMES)])
    ctx.options = inputs[len(_NAMES) :]


def _differentiate(ctx: Context, grad: Tensor) -> tuple[Tensor | None, ...]:
    wanted = list(ctx.needs_input_grad[:2])
    grads = iter(_backward_operator(grad, wanted, *ctx.saved_tensors, *ctx.options))
    return tuple(next(grads) if wants else None for wants in ctx.needs_input_grad)


_operator.register_autograd(_differentiate, setup_context=_keep)


def _trace(given: dict[str, Any]) -> Tensor:
    weight = given["weight"]
    if given["sparse"] and needs_grad(weight):
        raise ValueError("a graph cannot give a sparse gradient; use a collection with a kjt.torch.Optimizer")
    if given["max_norm"] is not None:
        torch.embedding_renorm_(weight.detach(), given["input"], given["max_norm"], given["norm_type"])
    return _operator(*map({"include_last_offset": False, **given}.get, _NAMES + _OPTIONS))


def _returning_tensors(function: Callable[_P, Array]) -> Callable[_P, Tensor]:
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}

    def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return {**defaults, **dict(zip(defaults, args, strict=False)), **kwargs}

    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> Tensor:
        if is_tracing() or is_meta(args[0] if args else kwargs.get("input")):
            return _trace(by_name(args, kwargs))
        refuse_jit_trace()
        try:
            output = function(*args, **kwargs)
        except (ValueError, IndexError) as error:
            raise widened(error) from error.__cause__
        if torch.is_grad_enabled() and any(map(needs_grad, (*args, *kwargs.values()))):
            return _record(by_name(args, kwargs), output)
        return torch.from_numpy(output)

    return fx_leaf(wrapper)


embedding = _returning_tensors(_functional.embedding)
embedding_bag = _returning_tensors(_functional.embedding_bag)
