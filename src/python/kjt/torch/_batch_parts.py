"""The methods of a loose KeyedJaggedTensor. Sizes that depend on its lengths stay symbols."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._arrays import ArrayLike
from .._keyed import Blocks
from . import _jagged_parts, _operators
from ._errors import InputError
from ._jagged_parts import JaggedParts, gather, read_lengths, to_tensor

__all__ = ["__getitem__", "_with_entries"]  # beside the public names


class BatchParts(NamedTuple):
    keys: tuple[str, ...]
    values: Tensor
    weights: Tensor | None
    lengths: Tensor
    strides: Tensor | None  # a row for each key, if they are variable
    inverse: Tensor | None  # in the order of the keys


def structure(batch: BatchParts) -> tuple[Tensor, Tensor | None, Tensor | None, list[str]]:
    """As the operators take it."""
    return batch.lengths, batch.strides, batch.inverse, list(batch.keys)


def _sizes(counts: Tensor) -> list[int]:
    sizes: list[int] = counts.tolist()
    for size in sizes:
        torch._check(size >= 0)
    return sizes


def _are_alike(sizes: Sequence[int]) -> bool:
    """Whatever values their symbols take."""
    from torch.fx.experimental import symbolic_shapes

    return all(symbolic_shapes.statically_known_true(each == sizes[0]) for each in sizes)


def _identity(size: int, like: Tensor) -> Tensor:
    return torch.arange(size, device=like.device)


# ---- Ways to make one ----


def read_strides(per_rank: ArrayLike, per_key: ArrayLike) -> ArrayLike:
    """None unless they are variable. Equal strides per key are only a cache, as when there are values."""
    if per_rank is not None:
        return per_rank if len(per_rank) else None
    if isinstance(per_key, Tensor):
        return per_key[:, None]
    if per_key is None or _are_alike(per_key):
        return None
    return [[each] for each in per_key]


def create(
    keys: Iterable[str],
    values: ArrayLike,
    weights: ArrayLike,
    lengths: ArrayLike,
    offsets: ArrayLike,
    strides: ArrayLike,
    inverse_indices: tuple[Iterable[str], ArrayLike] | None,
) -> BatchParts:
    keys, inverse = tuple(keys), None
    if inverse_indices is not None:
        names, inverse = list(inverse_indices[0]), to_tensor(inverse_indices[1])
        if names != list(keys):
            identity = _identity(inverse.shape[1], inverse)
            inverse = torch.stack([inverse[names.index(key)] if key in names else identity for key in keys])
    counts = read_lengths(lengths, offsets)
    return BatchParts(keys, to_tensor(values), to_tensor(weights), counts, to_tensor(strides), inverse)


def empty(*args: Any, **kwargs: Any) -> BatchParts:  # noqa: ANN401
    return BatchParts((), *_jagged_parts.empty(*args, **kwargs)[:3], None, None)


def _with_entries(batch: BatchParts, values: Tensor, weights: Tensor | None, lengths: Tensor) -> BatchParts:
    return batch._replace(values=values, weights=weights, lengths=lengths)


def _join(keys: Sequence[str], bags: Sequence[JaggedParts], strides: Tensor | None) -> BatchParts:
    weights = [each.weights for each in bags if each.weights is not None]
    if weights and len(weights) < len(bags):
        raise InputError("keys with weights and keys without cannot be joined")
    inverse, rows = None, [each.inverse for each in bags if each.inverse is not None]
    if rows:
        identity = _identity(rows[0].shape[0], rows[0])
        inverse = torch.stack([identity if each.inverse is None else each.inverse for each in bags])
    joined = torch.cat([each.values for each in bags]), torch.cat(weights) if weights else None
    return BatchParts(tuple(keys), *joined, torch.cat([each.lengths for each in bags]), strides, inverse)


def _strides_of(bags: Sequence[JaggedParts]) -> Tensor:
    return torch.stack([torch.full((1,), each.lengths.shape[0], device="cpu") for each in bags])


def from_jt_dict(jt_dict: Mapping[str, JaggedParts]) -> BatchParts:
    bags = list(jt_dict.values())
    is_plain = all(each.inverse is None for each in bags) and _are_alike(
        [each.lengths.shape[0] for each in bags]
    )
    return _join(list(jt_dict), bags, None if is_plain else _strides_of(bags))


def concat(kjt_list: Sequence[BatchParts]) -> BatchParts:
    if not kjt_list:
        raise InputError("there are no batches to join")
    bags = [each for batch in kjt_list for each in _views(batch)]
    if not bags:
        return kjt_list[0]
    is_plain = all(each.strides is None and each.inverse is None for each in kjt_list)
    if is_plain:
        for each in bags:
            torch._check(each.lengths.shape[0] == bags[0].lengths.shape[0])
    keys = [key for batch in kjt_list for key in batch.keys]
    return _join(keys, bags, None if is_plain else _strides_of(bags))


# ---- What is stored ----

lengths = lengths_or_none = _jagged_parts.lengths
offsets = offsets_or_none = _jagged_parts.offsets


def keys(batch: BatchParts) -> list[str]:
    return list(batch.keys)


def index_per_key(batch: BatchParts) -> dict[str, int]:
    return {key: index for index, key in enumerate(batch.keys)}


def variable_stride_per_key(batch: BatchParts) -> bool:
    return batch.strides is not None


def stride_per_key(batch: BatchParts) -> list[int]:
    if batch.strides is None:
        return [batch.lengths.shape[0] // len(batch.keys) for _ in batch.keys]
    return _sizes(batch.strides.sum(1))


def stride_per_key_per_rank(batch: BatchParts) -> list[list[int]]:
    return [] if batch.strides is None else [[each] for each in stride_per_key(batch)]


def stride(batch: BatchParts) -> int:
    size: int = 0
    if batch.inverse is not None:
        size = batch.inverse.shape[1]
    elif batch.keys and batch.strides is None:
        size = batch.lengths.shape[0] // len(batch.keys)
    elif batch.keys and batch.strides is not None:
        size = _sizes(batch.strides.sum(1).max()[None])[0]
    return size


def length_per_key(batch: BatchParts) -> list[int]:
    count = batch.values.shape[0]
    if batch.values.is_meta:  # which has no lengths to go by, so the keys share the entries
        return [(count + index) // len(batch.keys) for index in reversed(range(len(batch.keys)))]
    return _sizes(_operators.length_per_key(*structure(batch), count))


def offset_per_key(batch: BatchParts) -> list[int]:
    return [0, *accumulate(length_per_key(batch))]


def lengths_offset_per_key(batch: BatchParts) -> list[int]:
    return [0, *accumulate(stride_per_key(batch))]


length_per_key_or_none, offset_per_key_or_none = length_per_key, offset_per_key


def inverse_indices_or_none(batch: BatchParts) -> tuple[list[str], Tensor] | None:
    return None if batch.inverse is None else (list(batch.keys), batch.inverse)


def inverse_indices(batch: BatchParts) -> tuple[list[str], Tensor]:
    if batch.inverse is None:
        raise InputError("this KeyedJaggedTensor has no inverse indices")
    return list(batch.keys), batch.inverse


def size_in_bytes(batch: BatchParts) -> int:
    whole = JaggedParts(batch.values, batch.weights, batch.lengths, batch.inverse)
    return _jagged_parts.size_in_bytes(whole) + 8 * (len(batch.keys) - 1)  # each key has its own first offset


# ---- By key ----


def _views(batch: BatchParts) -> list[JaggedParts]:
    if not batch.keys:
        return []
    sizes, nothing = length_per_key(batch), [None] * len(batch.keys)
    if batch.strides is None:
        counts = batch.lengths.reshape(len(batch.keys), -1).unbind()
    else:
        counts = batch.lengths.split(stride_per_key(batch))
    columns = (
        batch.values.split(sizes),
        nothing if batch.weights is None else batch.weights.split(sizes),
        counts,
        nothing if batch.inverse is None else batch.inverse.unbind(),
    )
    return [JaggedParts(*each) for each in zip(*columns, strict=True)]


def _find(batch: BatchParts, names: Iterable[str]) -> list[int]:
    blocks = Blocks(batch.keys, ())
    return [blocks.find(name) for name in names]


def views_of(batch: BatchParts, names: Iterable[str]) -> list[JaggedParts]:
    views = _views(batch)
    return [views[index] for index in _find(batch, names)]


def __getitem__(batch: BatchParts, key: str) -> JaggedParts:
    return views_of(batch, [key])[0]


def to_dict(batch: BatchParts, compute_offsets: bool = True) -> dict[str, JaggedParts]:
    return dict(zip(batch.keys, views_of(batch, batch.keys), strict=True))


def _take(batch: BatchParts, views: list[JaggedParts], indices: list[int]) -> BatchParts:
    if not indices:
        none = [None if each is None else each[:0] for each in batch[1:]]
        return BatchParts((), *none)
    bags = [views[index] for index in indices]
    strides = None if batch.strides is None else torch.stack([batch.strides[index] for index in indices])
    return _join([batch.keys[index] for index in indices], bags, strides)


def split(batch: BatchParts, segments: Sequence[int]) -> list[BatchParts]:
    views, ends = _views(batch), list(accumulate(segments))
    return [
        _take(batch, views, list(range(end - size, end))) for size, end in zip(segments, ends, strict=True)
    ]


def permute(batch: BatchParts, indices: Sequence[int], indices_tensor: object = None) -> BatchParts:
    return _take(batch, _views(batch), list(indices))


def select_keys(batch: BatchParts, keys: Iterable[str]) -> BatchParts:
    return permute(batch, _find(batch, keys))


# ---- By sample ----


def _moved(batch: BatchParts, positions: Tensor, *rest: Tensor | None) -> BatchParts:
    return BatchParts(batch.keys, gather(batch.values, positions), gather(batch.weights, positions), *rest)


def expand(batch: BatchParts) -> BatchParts:
    if batch.inverse is None:
        return batch
    return _moved(batch, *_operators.expand(*structure(batch), batch.values.shape[0]), None, None)


def select(batch: BatchParts, samples: ArrayLike | slice) -> BatchParts:
    is_slice = isinstance(samples, slice)
    chosen = _identity(stride(batch), batch.lengths)[samples] if is_slice else to_tensor(samples)
    if chosen.dtype == torch.bool:
        chosen = chosen.nonzero()[:, 0]
    positions, counts, strides, inverse = _operators.select(*structure(batch), batch.values.shape[0], chosen)
    if batch.inverse is None:
        return _moved(batch, positions, counts, None, None)
    return _moved(batch, positions, counts, strides, inverse)


def dedup(batch: BatchParts, groups: Iterable[Iterable[str]] | None = None) -> BatchParts:
    entries = batch.values, batch.weights
    if torch.is_grad_enabled() and any(each is not None and each.requires_grad for each in entries):
        raise InputError("this operation cannot pass gradients to values or weights; add them after it")
    numbers = list(range(len(batch.keys))) if groups is None else [-1] * len(batch.keys)
    for number, group in enumerate(groups or ()):
        for index in _find(batch, group):
            numbers[index] = number
    counts, strides, inverse, ids, *rest = _operators.dedup(
        *entries, *structure(batch), stride(batch), numbers
    )
    return BatchParts(batch.keys, ids, rest[0] if rest else None, counts, strides, inverse)
