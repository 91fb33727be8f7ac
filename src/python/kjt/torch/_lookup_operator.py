"""A collection's lookup as an operator that torch can put in a graph, with its backward pass.

Its `description` is the tables' configs as JSON, and their weights are its inputs, so an exported graph needs
no collection. A `link` names one in this process, for what no tensor holds: vocabularies, and the optimizers
that take tables' gradients.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .._arrays import Array, placement, to_floats
from .._batch import KeyedJaggedTensor
from .._collections import EmbeddingBagCollection, EmbeddingCollection
from .._configs import EmbeddingBagConfig, EmbeddingConfig
from .._foreign import Foreign
from .._lookups import Pooled
from .._tables import FLOAT_TYPES, stored_bits
from . import _autograd, _registry
from ._errors import widening
from ._operators import checked
from ._releases import is_recomputing, operator, run_while_tracing


class Call(NamedTuple):
    """The operator's arguments. Those that may get a gradient come first."""

    tables: list[Tensor]  # but for those with a vocabulary
    positions: list[Tensor]
    weights: Tensor | None
    anchor: Tensor | None  # needs a gradient, so that backward runs when only optimizers take the tables'
    values: Tensor
    lengths: Tensor
    strides: Tensor | None
    inverse: Tensor | None
    keys: list[str]
    rows: list[int]  # of each output
    compact: bool
    description: str
    link: str


_ARGUMENTS = (
    "Tensor[] tables, Tensor[] positions, Tensor? weights, Tensor? anchor, Tensor values, Tensor lengths, "
    "Tensor? strides, Tensor? inverse, str[] keys, SymInt[] rows, bool compact, str description, str link"
)
_NUM_TENSORS = Call._fields.index("keys")

with torch.inference_mode(False):
    ANCHOR = torch.zeros(1, device="cpu", requires_grad=True)


# ---- Descriptions ----

_FIELDS = ("name", "num_embeddings", "embedding_dim", "feature_names", "padding_idx")
_CHOICES = ("data_type", "bad_ids", "layout", "pooling")


def describe(collection: Foreign) -> str:
    tables = [
        {name: getattr(config, name) for name in _FIELDS}
        | {name: getattr(config, name).name for name in _CHOICES if hasattr(config, name)}
        for config in collection._configs
    ]
    described: dict[str, Any] = {"tables": tables, "growing": list(collection._growing)}
    if isinstance(collection, Pooled):
        described |= {"weighted": collection.is_weighted(), "positions": list(collection._position_weights())}
    return json.dumps(described, default=int)


class Description(NamedTuple):
    is_pooled: bool
    is_weighted: bool
    configs: list[Any]
    given: list[str]  # the tables whose weights are inputs
    positions: list[str]

    def outputs(self) -> list[tuple[str, int]]:
        """The table and the dim of each."""
        return [(each.name, each.embedding_dim) for each in self.configs for _ in each.feature_names]

    def shapes(self, rows: list[int]) -> list[tuple[int, int]]:
        dims = [dim for _, dim in self.outputs()]
        return list(zip(rows, [sum(dims)] if self.is_pooled else dims, strict=True))


@functools.lru_cache(256)
def read(description: str) -> Description:
    fields = json.loads(description)
    is_pooled = "weighted" in fields
    configs = [(EmbeddingBagConfig if is_pooled else EmbeddingConfig)(**each) for each in fields["tables"]]
    given = [each.name for each in configs if each.name not in fields["growing"]]
    return Description(is_pooled, fields.get("weighted", False), configs, given, fields.get("positions", []))


_serials = itertools.count()


@run_while_tracing
def new_serial() -> int:
    """A compiler would merge two calls that are alike, though each admits ids or adds to an optimizer."""
    return next(_serials)


def for_one_call(link: str) -> str:
    """The link of a lookup that may admit ids."""
    return f"{link}#{new_serial()}"


def _read_link(link: str) -> tuple[int, list[str], list[str]]:
    """The collection's number, the tables whose gradients are not torch's, and those that admit."""
    serial, fused, admitting = json.loads(link.partition("#")[0]) if link else (0, [], [])
    return serial, fused, admitting


# ---- The collection of a call ----

_built = WeakIdKeyDictionary()  # by the first table's weight, so that it goes when that does


def _build(described: Description, tables: list[Tensor], positions: dict[str, Array]) -> Foreign:
    rows = {name: stored_bits(each, "weight") for name, each in zip(described.given, tables, strict=True)}
    configs = [
        replace(each, data_type=FLOAT_TYPES.get(rows[each.name].dtype, each.data_type))
        for each in described.configs
    ]
    if described.is_pooled:
        return EmbeddingBagCollection(
            configs, described.is_weighted, weights=rows, position_weights=positions
        )
    return EmbeddingCollection(configs, weights=rows)


def _linked(call: Call) -> Foreign:
    collection = _registry.find(_read_link(call.link)[0])
    own = [] if collection is None else itertools.chain(*collection._graph_inputs())
    if collection is None or list(map(Tensor.data_ptr, own)) != list(
        map(Tensor.data_ptr, call.tables + call.positions)
    ):
        raise ValueError("a collection with a vocabulary or a kjt Optimizer can run only on its own weights")
    return collection


def _collection_of(call: Call) -> Foreign:
    if call.link:
        return _linked(call)
    described = read(call.description)
    positions = dict(
        zip(described.positions, (to_floats(each, "weights") for each in call.positions), strict=True)
    )
    if not call.tables or not all(each.is_contiguous() for each in call.tables):  # whose rows are copied
        return _build(described, call.tables, positions)
    state = call.description, [placement(each) for each in call.tables]
    known, collection = _built.get(call.tables[0], (None, None))
    if known != state:
        collection = _build(described, call.tables, positions)
        _built[call.tables[0]] = state, collection
    collection._set_position_weights(positions)
    return collection


def _batch_of(call: Call) -> KeyedJaggedTensor[Any]:
    return checked(call.values, call.weights, call.lengths, call.strides, call.inverse, call.keys)


# ---- Forward ----


def _aligned(rows: Array) -> Tensor:
    """As compiled code takes for granted."""
    tensor = torch.from_numpy(rows)
    return tensor.clone() if tensor.data_ptr() % 16 else tensor


@operator("lookup", f"({_ARGUMENTS}) -> Tensor[]")
@widening
def lookup(*arguments: Any) -> list[Tensor]:  # noqa: ANN401
    """The pooled matrix, or the rows of each sequence output."""
    call = Call(*arguments)
    collection, batch = _collection_of(call), _batch_of(call)
    if (admitting := _read_link(call.link)[2]) and not is_recomputing():
        collection._admit(batch, admitting)
    return [_aligned(each) for each in collection._look_up(batch, call.compact)]


@lookup.register_fake
def _(*arguments: Any) -> list[Tensor]:  # noqa: ANN401
    call = Call(*arguments)
    return [
        call.values.new_empty(each, dtype=torch.float32) for each in read(call.description).shapes(call.rows)
    ]


# ---- Backward ----


def _differentiable(call: Call) -> list[Tensor | None]:
    return [*call.tables, *call.positions, call.weights, call.anchor]


@operator("lookup_backward", f"(Tensor?[] grads, bool[] wanted, int serial, {_ARGUMENTS}) -> Tensor[]")
def _backward(grads: list[Tensor | None], wanted: list[bool], serial: int, *arguments: Any) -> list[Tensor]:  # noqa: ANN401
    """The wanted gradients. Those of fused tables go to their optimizers."""
    call = Call(*arguments)
    described, collection, batch = read(call.description), _collection_of(call), _batch_of(call)
    flags = iter(wanted)
    dense = {name: each for name, each in zip(described.given, call.tables, strict=True) if next(flags)}
    positions = [name for name in described.positions if next(flags)]
    shapes = [call.weights.shape] if next(flags) and call.weights is not None else []
    learning = dense | {name: collection._weights()[name] for name in _read_link(call.link)[1]}

    arrays: list[Any] = [None if each is None else to_floats(each, "grad") for each in grads]
    if described.is_pooled:
        found, others = _autograd.pooled_gradients(collection, learning, positions, shapes, batch, arrays[0])
    else:
        sizes: list[Any] = described.shapes(call.rows)
        found, others = (
            _autograd.sequence_gradients(collection, learning, sizes, batch, arrays, call.compact),
            [],
        )
    results = [found[name] if name in found else torch.zeros_like(each) for name, each in dense.items()]
    results += [*others, *([torch.zeros(1)] if next(flags) else [])]
    inputs = itertools.compress(_differentiable(call), wanted)
    return [each.to(like.dtype) for each, like in zip(results, inputs, strict=True)]  # type: ignore[union-attr]


@_backward.register_fake
def _(grads: list[Tensor | None], wanted: list[bool], serial: int, *arguments: Any) -> list[Tensor]:  # noqa: ANN401
    inputs = itertools.compress(_differentiable(Call(*arguments)), wanted)
    return [each.new_empty(each.shape) for each in inputs if each is not None]


def _keep(ctx: _autograd.Context, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    call = Call(*inputs)
    ctx.save_for_backward(*call.tables, *call.positions, *call[2:_NUM_TENSORS])
    ctx.rest, ctx.needs = (
        call[_NUM_TENSORS:],
        [getattr(each, "requires_grad", False) for each in _differentiable(call)],
    )
    ctx.set_materialize_grads(False)


def _differentiate(ctx: _autograd.Context, grads: list[Tensor | None]) -> tuple[Any, ...]:
    described, saved = read(ctx.rest[-2]), list(ctx.saved_tensors)
    num_tables, num_lists = len(described.given), len(described.given) + len(described.positions)
    call = Call(saved[:num_tables], saved[num_tables:num_lists], *saved[num_lists:], *ctx.rest)

    outputs = described.outputs()
    by_output = grads * len(outputs) if described.is_pooled else grads
    reached = {name for (name, _), grad in zip(outputs, by_output, strict=True) if grad is not None}
    dense = reached - set(_read_link(call.link)[1])
    allowed = [name in dense for name in described.given] + [True] * len(described.positions)
    wanted = [
        bool(a and b and reached)
        for a, b in zip(ctx.needs, [*allowed, described.is_weighted, True], strict=True)
    ]

    found = iter(_backward(grads, wanted, new_serial(), *call) if any(wanted) else ())
    flat = [next(found) if wants else None for wants in wanted]
    # To torch, an empty list is one of tensors.
    rest: Iterator[Any] = ([] if isinstance(each, list) and not each else None for each in call[4:])
    return flat[:num_tables], flat[num_tables:num_lists], *flat[num_lists:], *rest


lookup.register_autograd(_differentiate, setup_context=_keep)
