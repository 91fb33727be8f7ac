"""The three containers as pytrees, with their leaves in TorchRec's order.

A leaf may be anything, as when tree_map makes a tree of dynamic shapes, so unflattening checks nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from torch.fx._pytree import register_pytree_flatten_spec
from torch.utils import _pytree

from .._foreign import Foreign
from .._keyed import Blocks
from ._batch import KeyedJaggedTensor
from ._batch_parts import BatchParts
from ._errors import InputError
from ._jagged import JaggedTensor
from ._jagged_parts import JaggedParts, read_lengths
from ._keyed import KeyedTensor

Flat: TypeAlias = tuple[list[Any], Any]  # leaves and context
BATCH_LEAVES = ("_values", "_weights", "_lengths", "_offsets", "_stride_per_key_per_rank", "_inverse_indices")


def _fill(leaves: Iterable[Any], count: int) -> list[Any]:
    given = list(leaves)
    if len(given) > count:
        raise InputError(f"there are {len(given)} leaves, but the container has {count}")
    return given + [None] * (count - len(given))


def _lengths(lengths: Foreign, offsets: Foreign) -> Foreign:
    """Bags always leave as lengths, so that one graph serves batches however they were made."""
    return read_lengths(None, offsets) if lengths is None and hasattr(offsets, "shape") else lengths


def _flatten_jagged(jagged: JaggedTensor) -> Flat:
    values, weights, lengths, inverse = jagged._parts()
    return [values, weights, lengths, None, *([] if inverse is None else [inverse])], None


def _unflatten_jagged(leaves: Iterable[Any], context: None) -> JaggedTensor:
    values, weights, lengths, offsets, inverse = _fill(leaves, 5)
    return JaggedTensor._over(JaggedParts(values, weights, _lengths(lengths, offsets), inverse))


def flatten_batch(batch: KeyedJaggedTensor) -> Flat:
    """The context is the keys, and also the form, since torch.export does not check a leaf that was None."""
    keys, values, weights, lengths, strides, inverse = batch._parts()
    form = [name for name, leaf in (("strides", strides), ("inverse indices", inverse)) if leaf is not None]
    return [values, weights, lengths, None, strides, inverse], [*keys, form] if form else list(keys)


def _keys_in(context: Sequence[Any]) -> list[str]:
    return [each for each in context if isinstance(each, str)]


def unflatten_batch(leaves: Iterable[Any], context: Sequence[Any]) -> KeyedJaggedTensor:
    values, weights, lengths, offsets, strides, inverse = _fill(leaves, len(BATCH_LEAVES))
    parts = BatchParts(
        tuple(_keys_in(context)), values, weights, _lengths(lengths, offsets), strides, inverse
    )
    return KeyedJaggedTensor._over(parts)


def _flatten_keyed(keyed: KeyedTensor) -> Flat:
    return [keyed._values], [keyed.keys(), keyed.length_per_key(), keyed.key_dim()]


def _unflatten_keyed(leaves: Iterable[Any], context: Sequence[Any]) -> KeyedTensor:
    keyed = object.__new__(KeyedTensor)
    keyed._blocks, keyed._key_dim, (keyed._values,) = Blocks(context[0], context[1]), context[2], leaves
    return keyed


# A graph was traced with its keys in one order, and may be called with another.


def _batch_as(batch: KeyedJaggedTensor, spec: Foreign) -> list[Any]:
    keys = _keys_in(spec.context)
    leaves, context = flatten_batch(batch if batch.keys() == keys else batch.select_keys(keys))
    if context != spec.context:
        raise InputError(f"the graph takes a batch with {spec.context}, but this one has {context}")
    return leaves


def _keyed_as(keyed: KeyedTensor, spec: Foreign) -> list[Any]:
    keys = spec.context[0]
    return [keyed._values] if keyed.keys() == keys else KeyedTensor.regroup([keyed], [keys])


def _register(
    cls: type,
    names: Sequence[str],
    flatten: Callable[[Any], Flat],
    unflatten: Callable[..., Any],
    flatten_as: Callable[[Any, Any], list[Any]],
) -> None:
    def flatten_with_keys(container: Foreign) -> Flat:
        leaves, context = flatten(container)
        return list(zip(map(_pytree.GetAttrKey, names), leaves, strict=False)), context

    _pytree.register_pytree_node(
        cls,
        flatten,
        unflatten,
        serialized_type_name=f"kjt.torch.{cls.__name__}",
        flatten_with_keys_fn=flatten_with_keys,
    )
    register_pytree_flatten_spec(cls, flatten_as)


def register() -> None:
    jagged_leaves = (*BATCH_LEAVES[:4], "_inverse_indices")
    _register(
        JaggedTensor, jagged_leaves, _flatten_jagged, _unflatten_jagged, lambda x, _: _flatten_jagged(x)[0]
    )
    _register(KeyedJaggedTensor, BATCH_LEAVES, flatten_batch, unflatten_batch, _batch_as)
    _register(KeyedTensor, ["_values"], _flatten_keyed, _unflatten_keyed, _keyed_as)
