"""TorchRec's JaggedTensor."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np

from . import _native
from ._arrays import (
    FLOAT32,
    INT32,
    INT64,
    A,
    Array,
    ArrayLike,
    Container,
    Device,
    DType,
    Held,
    hold,
    needs_grad,
    require_cpu,
    require_type,
    same_entries,
    to_dtype,
    to_floats,
    to_ids,
    to_numpy,
    to_values,
)
from ._native import WrongType

# kjt_structure
LENGTHS, OFFSETS, STRIDE_PER_KEY, LENGTHS_OFFSET_PER_KEY, LENGTH_PER_KEY, OFFSET_PER_KEY, INVERSE = range(7)


def read_bags(lengths: ArrayLike, offsets: ArrayLike) -> tuple[Array | None, Array | None, np.dtype[Any]]:
    """Also returns the type in which the caller counts."""
    if lengths is not None:
        lengths = to_ids(lengths, "lengths")
        return lengths, None if offsets is None else to_ids(offsets, "offsets"), lengths.dtype
    if offsets is None:
        raise ValueError("give lengths or offsets")
    offsets = to_ids(offsets, "offsets")
    return None, offsets, offsets.dtype


def check_redundant(name: str, given: object, actual: object, source: str) -> None:
    """For TorchRec's arguments that only cache what the others imply."""
    if given is None:
        return
    stated = dict(given) if isinstance(given, Mapping) else to_ids(given, name).tolist()
    if stated != actual:
        raise ValueError(f"{name} is {reprlib.repr(stated)}, but {source} give {reprlib.repr(actual)}")


def narrow(counts: Array, dtype: np.dtype[Any]) -> Array:
    """Lengths and offsets go back in the caller's type, if they fit."""
    return counts.astype(dtype) if dtype == INT32 and counts.max(initial=0) < 2**31 else counts


def empty_arrays(
    is_weighted: bool, device: Device, values_dtype: DType, weights_dtype: DType, lengths_dtype: DType
) -> dict[str, Any]:
    require_cpu(device)
    return {
        "values": np.empty(0, to_dtype(values_dtype or FLOAT32)),
        "weights": np.empty(0, to_dtype(weights_dtype or FLOAT32)) if is_weighted else None,
        "lengths": np.empty(0, to_dtype(lengths_dtype)),
    }


class JaggedTensor(Container[A]):
    """Bags of values of any type, with an optional weight for each entry.

    One that comes from a deduplicated batch carries its inverse indices. `values`, `lengths` and `offsets`
    then describe the stored bags, while the dense forms have a bag for each sample.
    """

    __slots__ = ("_count_dtype", "_inverse", "_offsets", "_values", "_weights")

    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        offsets: ArrayLike | None = None,
    ) -> None:
        self._values: Held = hold(values, "values")
        self._weights: Held | None = None if weights is None else hold(weights, "weights")
        if self._values.ndim == 0:
            raise ValueError("values must have at least one dimension")
        count = len(self._values)
        if self._weights is not None and tuple(self._weights.shape[:1]) != (count,):
            raise ValueError(f"weights has shape {tuple(self._weights.shape)}, but there are {count} values")
        lengths, offsets, self._count_dtype = read_bags(lengths, offsets)
        unread = np.empty(count, INT32)
        checked = _native.tensor_create(
            ("values",), unread, None, lengths, offsets, 1, 0, None, 1, None, None
        )
        self._offsets: Array = _native.tensor_structure(checked, OFFSETS)
        self._inverse: Array | None = None

    @classmethod
    def _of(
        cls, values: Held, weights: Held | None, offsets: Array, inverse: Array | None, dtype: np.dtype[Any]
    ) -> Self:
        self = cls.__new__(cls)
        self._values, self._weights = values, weights
        self._offsets, self._inverse, self._count_dtype = offsets, inverse, dtype
        return self

    def _lend(self, key: str, values: Array, weights: Array | None = None) -> _native.Tensor:
        """A tensor of one key, with these bags over the given entries."""
        width = math.prod(values.shape[1:])
        return _native.tensor_create(
            (key,), values, weights, None, self._offsets, width, 0, None, 1, None, self._inverse
        )

    def _as_key(self, key: str) -> _native.Tensor:
        weights = None if self._weights is None else to_floats(self._weights, "weights")
        return self._lend(key, to_values(self._values), weights)

    def _lend_positions(self) -> _native.Tensor:
        """Positions stand in for entries that the library cannot move: other types, or with gradients."""
        return self._lend("values", np.arange(len(self._values)))

    @classmethod
    def empty(
        cls,
        is_weighted: bool = False,
        device: Device = None,
        values_dtype: DType = None,
        weights_dtype: DType = None,
        lengths_dtype: DType = INT32,
    ) -> Self:
        return cls(**empty_arrays(is_weighted, device, values_dtype, weights_dtype, lengths_dtype))

    @classmethod
    def empty_like(cls, jt: JaggedTensor[Any]) -> Self:
        """No bags, and the same types."""
        require_type(jt, JaggedTensor, "jt")
        weights = None if jt._weights is None else jt._weights[:0]
        return cls(jt._values[:0], weights, np.empty(0, jt._count_dtype))

    @classmethod
    def from_dense(cls, values: Sequence[ArrayLike], weights: Sequence[ArrayLike] | None = None) -> Self:
        """A bag for each array."""

        def join(given: Sequence[ArrayLike], what: str) -> tuple[Held, list[int]]:
            bags = [hold(bag, what) for bag in given]
            if any(bag.ndim == 0 for bag in bags):
                raise ValueError(f"{what} must be a list of bags, each with at least one dimension")
            # An empty bag often has a default type, which must not spread to the others.
            filled = [bag for bag in bags if len(bag)] or bags or [np.empty(0, INT64)]
            return cls._front.concatenate(filled), [len(bag) for bag in bags]

        joined, lengths = join(values, "values")
        joined_weights, weight_lengths = (None, lengths) if weights is None else join(weights, "weights")
        if weight_lengths != lengths:
            raise ValueError("each bag needs as many weights as values")
        return cls(joined, joined_weights, np.array(lengths, INT32))

    @classmethod
    def from_dense_lengths(
        cls, values: ArrayLike, lengths: ArrayLike, weights: ArrayLike | None = None
    ) -> Self:
        """Bag i is the first lengths[i] entries of row i."""
        values, lengths = hold(values, "values"), to_ids(lengths, "lengths")
        shape = tuple(values.shape[:2])
        if len(shape) < 2 or lengths.shape != shape[:1]:
            raise ValueError(f"values of shape {shape} do not have a row for each of {lengths.size} lengths")
        if lengths.max(initial=0) > shape[1]:
            raise ValueError(f"a length is {lengths.max()}, but rows have {shape[1]} entries")
        mask = (np.arange(shape[1]) < lengths[:, None],)  # torch 2.1 takes a bare matrix for a tuple
        if weights is not None:
            weights = hold(weights, "weights")
            if tuple(weights.shape[:2]) != shape:
                raise ValueError(f"weights has shape {tuple(weights.shape)}, but values has {shape}")
            weights = weights[mask]
        return cls(values[mask], weights, lengths)

    def values(self) -> A:
        return self._array(self._values)

    def weights(self) -> A:
        if self._weights is None:
            raise ValueError("this JaggedTensor has no weights")
        return self._array(self._weights)

    def weights_or_none(self) -> A | None:
        return None if self._weights is None else self._array(self._weights)

    def lengths(self) -> A:
        return self._array(narrow(self._offsets[1:] - self._offsets[:-1], self._count_dtype))

    def offsets(self) -> A:
        return self._array(narrow(self._offsets.copy(), self._count_dtype))

    lengths_or_none = lengths
    offsets_or_none = offsets

    def inverse_indices_or_none(self) -> A | None:
        """Each sample's stored bag, or None if sample i uses bag i."""
        return None if self._inverse is None else self._array(self._inverse.copy())

    def size_in_bytes(self) -> int:
        parts = (self._values, self._weights, self._offsets, self._inverse)
        return sum(part.nbytes for part in parts if part is not None)

    def expand(self) -> Self:
        """The same samples, with a stored bag for each."""
        if self._inverse is None:
            return self
        expanded = _native.expand(self._lend_positions())
        positions, _ = _native.tensor_contents(expanded, True)
        weights = None if self._weights is None else self._weights[positions]
        offsets = _native.tensor_structure(expanded, OFFSETS)
        return self._of(self._values[positions], weights, offsets, None, self._count_dtype)

    def _bags(self, entries: Held) -> list[A]:
        entries = self._front.array(entries)
        stored = [entries[first:end] for first, end in pairwise(self._offsets.tolist())]
        return stored if self._inverse is None else [stored[bag] for bag in self._inverse.tolist()]

    def to_dense(self) -> list[A]:
        """A view of each sample's values."""
        return self._bags(self._values)

    def to_dense_weights(self) -> list[A] | None:
        return None if self._weights is None else self._bags(self._weights)

    def _padded(self, entries: Held, length: int | None, padding: float) -> A:
        if not isinstance(padding, int | float | np.number):
            raise WrongType(f"padding_value must be a number, not {type(padding).__name__}")
        array = to_numpy(entries, "values")
        entry_shape = array.shape[1:]
        same_type = array.itemsize == entries.itemsize
        if (
            array.dtype in (INT32, INT64, FLOAT32)
            and same_type
            and all(entry_shape)
            and not needs_grad(entries)
        ):
            padding = padding if array.dtype == FLOAT32 else int(padding)
            padded = _native.tensor_to_padded(self._lend("values", to_values(array)), length, padding)
            return self._array(
                padded.reshape(len(padded), padded.shape[1] // math.prod(entry_shape), *entry_shape)
            )
        positions = _native.tensor_to_padded(self._lend_positions(), length, len(array))
        return self._array(self._front.pad(self._front.array(entries), padding)[self._front.array(positions)])

    def to_padded_dense(self, desired_length: int | None = None, padding_value: float = 0.0) -> A:
        """A row for each sample, cut or padded on the right to desired_length, by default the longest."""
        return self._padded(self._values, desired_length, padding_value)

    def to_padded_dense_weights(
        self, desired_length: int | None = None, padding_value: float = 0.0
    ) -> A | None:
        return None if self._weights is None else self._padded(self._weights, desired_length, padding_value)

    def __eq__(self, other: object) -> bool:
        """Whether each sample has the same values and weights, whatever their types and deduplication."""
        if not isinstance(other, JaggedTensor):
            return NotImplemented
        a, b = self.expand(), other.expand()
        return all(
            map(same_entries, (a._offsets, a._values, a._weights), (b._offsets, b._values, b._weights))
        )

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        fields = {
            "values": self.values(),
            "weights": self.weights_or_none(),
            "lengths": self.lengths(),
            "inverse_indices": self.inverse_indices_or_none(),
        }
        return f"JaggedTensor({', '.join(f'{k}={v!r}' for k, v in fields.items() if v is not None)})"
