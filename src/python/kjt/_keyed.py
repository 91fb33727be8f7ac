"""TorchRec's KeyedTensor."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, Self

import numpy as np

from . import _native
from ._arrays import (
    INT64,
    A,
    ArrayLike,
    Container,
    Held,
    needs_grad,
    require_type,
    same_entries,
    to_floats,
    to_indices,
    to_names,
)
from ._jagged import check_redundant


class Blocks:
    """Named runs of an axis. A collection makes one, and all its results share it."""

    __slots__ = ("indices", "keys", "offsets", "repeated", "widths")

    def __init__(self, keys: Iterable[str], widths: Iterable[int]) -> None:
        self.keys = tuple(keys)
        self.widths = tuple(widths)
        self.offsets = (0, *accumulate(self.widths))
        self.indices = {key: index for index, key in enumerate(self.keys)}
        self.repeated = [key for index, key in enumerate(self.keys) if self.indices[key] != index]

    def find(self, key: str) -> int:
        if key in self.repeated:
            raise ValueError(f"more than one key is named '{key}'")
        if key not in self.indices:
            raise KeyError(f"no key is named '{key}'")
        return self.indices[key]


class KeyedTensor(Container[A]):
    """A dense array whose blocks along key_dim have names."""

    __slots__ = ("_blocks", "_key_dim", "_values")

    def __init__(
        self,
        keys: Iterable[str],
        length_per_key: ArrayLike,
        values: ArrayLike,
        key_dim: int = 1,
        offset_per_key: object = None,
        index_per_key: object = None,
    ) -> None:
        keys, widths = to_names(keys, "keys"), self._read_widths(length_per_key)
        if len(keys) != len(widths) or any(width < 0 for width in widths):
            raise ValueError(f"length_per_key is {widths}, but needs a width for each of {len(keys)} keys")
        self._blocks = Blocks(keys, widths)
        self._values: Held = self._front.hold(values, "values")
        self._key_dim = key_dim = operator.index(key_dim)
        shape, total = tuple(self._values.shape), self._blocks.offsets[-1]
        fits = -len(shape) <= key_dim < len(shape) and shape[key_dim] == total
        if not (fits or (total == 0 and shape == (0,))):
            raise ValueError(f"values has shape {shape}, but the keys need {total} along dimension {key_dim}")
        check_redundant("offset_per_key", offset_per_key, self.offset_per_key(), "the lengths")
        check_redundant("index_per_key", index_per_key, self._blocks.indices, "the keys")

    @staticmethod
    def _read_widths(given: ArrayLike) -> list[int]:
        widths: list[int] = to_indices(given, "length_per_key").tolist()
        return widths

    @classmethod
    def _of(cls, blocks: Blocks, values: Held) -> Self:
        self = cls.__new__(cls)
        self._blocks, self._values, self._key_dim = blocks, values, 1
        return self

    @classmethod
    def from_tensor_list(
        cls, keys: Iterable[str], tensors: Sequence[ArrayLike], key_dim: int = 1, cat_dim: int = 1
    ) -> Self:
        held = [cls._front.hold(tensor, "tensors") for tensor in tensors]
        widths = [tensor.shape[key_dim] for tensor in held]
        return cls(keys, widths, cls._front.concatenate(held, cat_dim), key_dim)

    def keys(self) -> list[str]:
        return list(self._blocks.keys)

    def values(self) -> A:
        return self._array(self._values)

    def key_dim(self) -> int:
        return self._key_dim

    def length_per_key(self) -> list[int]:
        return list(self._blocks.widths)

    def offset_per_key(self) -> list[int]:
        return list(self._blocks.offsets)

    def size_in_bytes(self) -> int:
        return int(self._values.nbytes)

    def __dlpack__(self, **options: Any) -> Any:  # noqa: ANN401
        """Lends the values, as in torch.from_dlpack(pooled)."""
        return self._array(self._values).__dlpack__(**options)  # type: ignore[attr-defined]

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU

    def _all_blocks(self) -> Sequence[Held]:
        return [self._block(index) for index in range(len(self._blocks.keys))]

    def _block(self, index: int) -> Held:
        before = (slice(None),) * (self._key_dim % self._values.ndim)
        return self._values[(*before, slice(*self._blocks.offsets[index : index + 2]))]

    def __getitem__(self, key: str) -> A:
        return self._array(self._block(self._blocks.find(key)))

    def to_dict(self) -> dict[str, A]:
        return {key: self[key] for key in self._blocks.keys}

    def _suits_the_library(self) -> bool:
        values = self._values
        is_float32 = str(values.dtype).endswith("float32")
        return self._key_dim == 1 and values.ndim == 2 and is_float32 and not needs_grad(values)

    @classmethod
    def regroup(cls, keyed_tensors: Sequence[KeyedTensor[Any]], groups: Sequence[Sequence[str]]) -> list[A]:
        """An array for each group, with its keys' blocks side by side."""
        for each in keyed_tensors:
            require_type(each, KeyedTensor, "each of keyed_tensors")
        named = [to_names(group, "each group") for group in groups]
        if all(each._suits_the_library() for each in keyed_tensors):
            matrices = [to_floats(each._values, "values") for each in keyed_tensors]
            inputs = [
                _native.keyed_create(each._blocks.keys, np.array(each._blocks.widths, INT64), matrix)
                for each, matrix in zip(keyed_tensors, matrices, strict=True)
            ]
            sizes = np.array([len(group) for group in named], INT64)
            joined = _native.regroup(inputs, [key for group in named for key in group], sizes)
            return [cls._front.array(matrix) for matrix in joined]

        blocks = [block for each in keyed_tensors for block in each._all_blocks()]
        everything = Blocks([key for each in keyed_tensors for key in each._blocks.keys], ())
        axis = keyed_tensors[0]._key_dim
        return [
            cls._front.concatenate([blocks[everything.find(key)] for key in group], axis) for group in named
        ]

    @classmethod
    def regroup_as_dict(
        cls, keyed_tensors: Sequence[KeyedTensor[Any]], groups: Sequence[Sequence[str]], keys: Sequence[str]
    ) -> dict[str, A]:
        if len(keys) != len(groups):
            raise ValueError(f"there are {len(keys)} keys for {len(groups)} groups")
        return dict(zip(keys, cls.regroup(keyed_tensors, groups), strict=True))

    def __eq__(self, other: object) -> bool:
        """Whether the same keys name the same values."""
        if not isinstance(other, KeyedTensor):
            return NotImplemented
        a, b = (
            (each.keys(), each.length_per_key(), each._key_dim % each._values.ndim) for each in (self, other)
        )
        return a == b and same_entries(self._values, other._values)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"KeyedTensor({self.keys()}, {self.length_per_key()}, {self.values()!r})"
