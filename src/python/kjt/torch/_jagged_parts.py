"""The methods of a loose JaggedTensor. Sizes that depend on its lengths stay symbols."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._arrays import ArrayLike, Device, DType
from . import _operators
from ._errors import InputError

__all__ = ["_with_weights"]  # beside the public names


class JaggedParts(NamedTuple):
    values: Tensor
    weights: Tensor | None
    lengths: Tensor
    inverse: Tensor | None = None


def to_tensor(given: ArrayLike) -> Tensor:
    return given if given is None or isinstance(given, Tensor) else torch.tensor(given)


def read_lengths(lengths: ArrayLike, offsets: ArrayLike) -> Tensor:
    if lengths is None and offsets is None:
        raise InputError("give lengths or offsets")
    counts = to_tensor(offsets if lengths is None else lengths).reshape(-1)
    if counts.is_floating_point():
        if counts.numel():
            raise InputError(f"lengths and offsets must be integers, not {counts.dtype}")
        counts = counts.long()
    return counts[1:] - counts[:-1] if lengths is None else counts


def running_total(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0, dtype=counts.dtype), (1, 0))


def gather(entries: Tensor | None, positions: Tensor) -> Tensor | None:
    return None if entries is None else entries.index_select(0, positions)


def places_in_bags(lengths: Tensor, count: int) -> Tensor:
    """For each of so many entries, how many come before it in its bag."""
    starts = running_total(lengths.long())[:-1].repeat_interleave(lengths.long(), output_size=count)
    return torch.arange(count, device=lengths.device) - starts


# ---- Ways to make one ----


def empty(
    is_weighted: bool = False,
    device: Device = None,
    values_dtype: DType = None,
    weights_dtype: DType = None,
    lengths_dtype: DType = torch.int32,
) -> JaggedParts:
    weights = torch.empty(0, dtype=weights_dtype, device=device) if is_weighted else None
    values, counts = (torch.empty(0, dtype=each, device=device) for each in (values_dtype, lengths_dtype))
    return JaggedParts(values, weights, counts)


def from_dense(values: Sequence[Tensor], weights: Sequence[Tensor] | None = None) -> JaggedParts:
    counts = torch.tensor([bag.shape[0] for bag in values], dtype=torch.int32, device=values[0].device)
    return JaggedParts(torch.cat(values), None if weights is None else torch.cat(weights), counts)


def from_dense_lengths(values: Tensor, lengths: Tensor, weights: Tensor | None = None) -> JaggedParts:
    mask = torch.arange(values.shape[1], device=values.device) < lengths[:, None]
    return JaggedParts(values[mask], None if weights is None else weights[mask], lengths)


def _with_weights(jagged: JaggedParts, weights: Tensor | None) -> JaggedParts:
    return jagged._replace(weights=weights)


# ---- What is stored. A batch's parts serve as well. ----


def lengths(jagged: JaggedParts) -> Tensor:
    return jagged.lengths.clone()


def offsets(jagged: JaggedParts) -> Tensor:
    return running_total(jagged.lengths)


lengths_or_none, offsets_or_none = lengths, offsets


def inverse_indices_or_none(jagged: JaggedParts) -> Tensor | None:
    return jagged.inverse


def size_in_bytes(jagged: JaggedParts) -> int:
    held = (jagged.values, jagged.weights, jagged.inverse)
    size: int = 8 * (jagged.lengths.numel() + 1)
    return size + sum(each.numel() * each.element_size() for each in held if each is not None)


# ---- Dense forms ----


def expand(jagged: JaggedParts) -> JaggedParts:
    if jagged.inverse is None:
        return jagged
    structure = jagged.lengths, None, jagged.inverse[None], ["values"]
    positions, counts = _operators.expand(*structure, jagged.values.shape[0])
    return JaggedParts(gather(jagged.values, positions), gather(jagged.weights, positions), counts)


def to_dense(jagged: JaggedParts) -> list[Tensor]:
    expanded = expand(jagged)
    return list(expanded.values.split(expanded.lengths.tolist()))


def to_dense_weights(jagged: JaggedParts) -> list[Tensor] | None:
    return None if jagged.weights is None else to_dense(jagged._replace(values=jagged.weights))


def to_padded_dense(
    jagged: JaggedParts, desired_length: int | None = None, padding_value: float = 0.0
) -> Tensor:
    entries, counts, starts = jagged.values, jagged.lengths, running_total(jagged.lengths.long())[:-1]
    if jagged.inverse is not None:
        counts, starts = counts[jagged.inverse], starts[jagged.inverse]
    if desired_length is None:
        desired_length = torch.nn.functional.pad(counts, (1, 0)).max().item()
        torch._check(desired_length >= 0)
    places = torch.arange(desired_length, device=entries.device)
    # Position 0 is the padding.
    positions = (starts[:, None] + places + 1) * (places < counts[:, None])
    return torch.cat([entries.new_full((1, *entries.shape[1:]), padding_value), entries])[positions]


def to_padded_dense_weights(
    jagged: JaggedParts, desired_length: int | None = None, padding_value: float = 0.0
) -> Tensor | None:
    if jagged.weights is None:
        return None
    return to_padded_dense(jagged._replace(values=jagged.weights), desired_length, padding_value)
