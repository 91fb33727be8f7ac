"""The three containers, and the functions and modules on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from ..._foreign import Foreign
from ..._keyed import Blocks
from .. import _pytrees
from .._batch import KeyedJaggedTensor, own_batch
from .._jagged import JaggedTensor
from .._keyed import KeyedTensor
from .._tracing import fx_leaf

__all__ = [
    "ComputeJTDictToKJT",
    "ComputeKJTToJTDict",
    "JaggedTensor",
    "KeyedJaggedTensor",
    "KeyedTensor",
    "flatten_kjt_list",
    "jt_is_equal",
    "kjt_is_equal",
    "permute_multi_embedding",
    "regroup_kts",
    "unflatten_kjt_list",
]

_pytrees.register()


class ComputeKJTToJTDict(torch.nn.Module):
    def forward(self, keyed_jagged_tensor: KeyedJaggedTensor) -> dict[str, JaggedTensor]:
        return own_batch(keyed_jagged_tensor).to_dict()  # type: ignore[return-value]


class ComputeJTDictToKJT(torch.nn.Module):
    def forward(self, jt_dict: Mapping[str, JaggedTensor]) -> KeyedJaggedTensor:
        return KeyedJaggedTensor.from_jt_dict(jt_dict)


# ---- Equality ----


def _are_close(a: Tensor | None, b: Tensor | None) -> bool:
    """Integers are ids and counts, which no tolerance suits."""
    if a is None or b is None or a.shape != b.shape:
        return a is None and b is None
    if a.is_floating_point() or b.is_floating_point():
        return bool(torch.allclose(a.double(), b.double()))
    return bool(torch.equal(a.long(), b.long()))


def _have_close_bags(a: Foreign, b: Foreign) -> bool:
    parts = []
    for each in (a, b):
        plain = each if each.inverse_indices_or_none() is None else each.expand()
        parts.append((plain.lengths(), plain.values(), plain.weights_or_none()))
    return all(map(_are_close, *parts))


@fx_leaf
def jt_is_equal(jt_1: object, jt_2: object) -> bool:
    """As ==, except that floats need only be as close as torch.allclose asks."""
    return isinstance(jt_1, JaggedTensor) and isinstance(jt_2, JaggedTensor) and _have_close_bags(jt_1, jt_2)


@fx_leaf
def kjt_is_equal(kjt_1: object, kjt_2: object) -> bool:
    """As ==, except that floats need only be as close as torch.allclose asks."""
    if not (isinstance(kjt_1, KeyedJaggedTensor) and isinstance(kjt_2, KeyedJaggedTensor)):
        return False
    if (kjt_1.keys(), kjt_1.stride()) != (kjt_2.keys(), kjt_2.stride()):
        return False
    pieces = (each.split([1] * len(each.keys())) for each in (kjt_1, kjt_2))
    return all(map(_have_close_bags, *pieces))


# ---- Regrouping ----


@fx_leaf
def regroup_kts(keyed_tensors: Sequence[KeyedTensor], groups: Sequence[Sequence[str]]) -> list[Tensor]:
    """The same as KeyedTensor.regroup."""
    return KeyedTensor.regroup(keyed_tensors, groups)


@fx_leaf
def permute_multi_embedding(
    keyed_tensors: Sequence[KeyedTensor], groups: Sequence[Sequence[str]]
) -> list[Tensor]:
    """The same as KeyedTensor.regroup."""
    return KeyedTensor.regroup(keyed_tensors, groups)


def _kt_regroup_arguments(
    value: Tensor, keys: list[list[str]], key_lengths: list[list[int]], groups: list[list[str]]
) -> tuple[Tensor, Tensor, Tensor, list[int]]:
    """What PermuteMultiEmbedding.init_tensors takes, in FBGEMM's form and under TorchRec's name.

    A row for each block has its input, its output, its start in each, its width, and a link to the next row
    that reads the same block. Only a block's first link is positive, and its last points past the end.
    """
    everything = Blocks([key for each in keys for key in each], ())
    places = [
        (index, start, width)
        for index, widths in enumerate(key_lengths)
        for start, width in zip(accumulate(widths, initial=0), widths, strict=False)
    ]
    rows: list[list[int]] = []
    widths, readers = [0] * len(groups), dict[str, list[int]]()
    for output, group in enumerate(groups):
        for key in group:
            index, start, width = places[everything.find(key)]
            readers.setdefault(key, []).append(len(rows))
            rows.append([index, output, start, widths[output], width, 0])
            widths[output] += width
    for first, *others in readers.values():
        for row, following in zip([first, *others], [*others, len(rows)] if others else [], strict=False):
            rows[row][5] = following if row == first else -following
    permutes, inputs, outputs = (
        torch.tensor(each, dtype=torch.int32, device=value.device)
        for each in (rows, [sum(each) for each in key_lengths], widths)
    )
    return permutes, inputs, outputs, widths


# ---- Lists of batches as tensors ----


def flatten_kjt_list(kjt_arr: Sequence[KeyedJaggedTensor]) -> tuple[list[Tensor | None], list[list[str]]]:
    leaves = [leaf for each in kjt_arr for leaf in _pytrees.flatten_batch(each)[0]]
    return leaves, [each.keys() for each in kjt_arr]


def unflatten_kjt_list(values: Sequence[Any], contexts: Sequence[Sequence[str]]) -> list[KeyedJaggedTensor]:
    size = len(_pytrees.BATCH_LEAVES)
    starts = range(0, len(values), size)
    return [
        _pytrees.unflatten_batch(values[at : at + size], keys)
        for at, keys in zip(starts, contexts, strict=False)
    ]
