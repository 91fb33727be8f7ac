"""TorchRec's KeyedJaggedTensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from . import _arrow, _native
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
    lent_tensor,
    placement,
    require_type,
    same_entries,
    to_dtype,
    to_floats,
    to_ids,
    to_indices,
    to_names,
    to_numpy,
    to_values,
)
from ._jagged import (
    INVERSE,
    LENGTH_PER_KEY,
    LENGTHS,
    LENGTHS_OFFSET_PER_KEY,
    OFFSET_PER_KEY,
    OFFSETS,
    STRIDE_PER_KEY,
    JaggedTensor,
    check_redundant,
    empty_arrays,
    narrow,
    read_bags,
)
from ._native import WrongType

Inverse: TypeAlias = tuple[Iterable[str], ArrayLike]
_CACHES = ("stride_per_key", "length_per_key", "lengths_offset_per_key", "offset_per_key", "index_per_key")


def _read_strides(per_rank: ArrayLike, per_key: ArrayLike, num_keys: int) -> tuple[Array | None, int]:
    """The strides, if they are variable, and the number of ranks."""
    if per_rank is None:
        # TorchRec takes stride_per_key as a cache, so equal strides do not make it variable.
        strides = to_indices(per_key, "stride_per_key")
        return strides if len(set(strides.tolist())) > 1 else None, 1
    strides = to_ids(per_rank, "stride_per_key_per_rank")
    if strides.shape == (0,):
        return None if num_keys else strides, 1
    if strides.ndim != 2 or len(strides) != num_keys:
        raise ValueError(
            f"stride_per_key_per_rank has shape {strides.shape}, not a row for each of {num_keys} keys"
        )
    return (strides, strides.shape[1]) if strides.size else (np.zeros(num_keys, INT64), 1)


def _read_inverse(given: Inverse) -> tuple[tuple[str, ...], Array]:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise WrongType("inverse_indices must be a pair: a list of keys, and a matrix with a row for each")
    keys, matrix = to_names(given[0], "the keys of inverse_indices"), to_ids(given[1], "inverse_indices")
    if (matrix.ndim != 2 or len(matrix) != len(keys)) and (keys or matrix.size):
        raise ValueError(
            f"inverse_indices has shape {matrix.shape}, not a row for each of its {len(keys)} keys"
        )
    return keys, matrix


def _placements(values: Held, weights: Held | None) -> list[object]:
    places = [] if type(values) is np.ndarray else [placement(values)]
    return places if weights is None or type(weights) is np.ndarray else [*places, placement(weights)]


class KeyedJaggedTensor(Container[A]):
    """For each key, a bag of values for each sample.

    Values and weights are borrowed, and may be changed in place. All else is checked and copied. With inverse
    indices, the accessors describe what is stored, and every operation acts as on the `expand`ed batch.
    """

    __slots__ = ("_count_dtype", "_entry_shape", "_keys", "_lent_at", "_tensor", "_values", "_weights")
    _jagged_type: ClassVar[type[JaggedTensor[Any]]] = JaggedTensor

    def __init__(
        self,
        keys: Iterable[str],
        values: ArrayLike,
        weights: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        offsets: ArrayLike | None = None,
        stride: int | None = None,
        stride_per_key_per_rank: ArrayLike | None = None,
        stride_per_key: ArrayLike | None = None,
        length_per_key: object = None,
        lengths_offset_per_key: object = None,
        offset_per_key: object = None,
        index_per_key: object = None,
        jt_dict: object = None,
        inverse_indices: Inverse | None = None,
    ) -> None:
        keys = to_names(keys, "keys")
        entries = to_values(values)
        entry_shape = entries.shape[1:]
        if not entries.ndim or 0 in entry_shape:
            raise ValueError(f"values has shape {entries.shape}, but must be a list of scalars or of rows")
        # A copy that NumPy made would lose the gradient.
        if entries is not values and self._front.tracks(values):
            values = values.float().contiguous()
            entries = to_values(values)
        if weights is not None and self._front.tracks(weights):
            weights = weights.float().contiguous()
        floats = None if weights is None else to_floats(weights, "weights")
        if lengths is None and offsets is None and not (keys or len(entries)):
            lengths = np.empty(0, INT32)
        lengths, offsets, count_dtype = read_bags(lengths, offsets)
        strides, num_ranks = None, 1
        if stride_per_key_per_rank is not None or stride_per_key is not None:
            strides, num_ranks = _read_strides(stride_per_key_per_rank, stride_per_key, len(keys))
        inverse_keys, inverse = (None, None) if inverse_indices is None else _read_inverse(inverse_indices)

        width = math.prod(entry_shape)
        self._tensor: _native.Tensor = _native.tensor_create(
            keys, entries, floats, lengths, offsets, width, stride, strides, num_ranks, inverse_keys, inverse
        )
        self._keys: tuple[str, ...] | None = keys
        self._count_dtype = count_dtype
        self._entry_shape: tuple[int, ...] = entry_shape
        self._values: Held = entries
        self._weights: Held | None = floats
        self._lent_at: list[object] | None = None
        if entries is not values or floats is not weights:
            self._keep(lent_tensor(values, entries), None if floats is None else lent_tensor(weights, floats))

        caches = stride_per_key, length_per_key, lengths_offset_per_key, offset_per_key, index_per_key
        # Compared by identity, since one may be an array.
        if not (caches[0] is caches[1] is caches[2] is caches[3] is caches[4] is None):
            self._check_caches(caches)
        if stride == 0:  # which the library takes for none
            check_redundant("stride", stride, self.stride(), "the lengths")
        if jt_dict is not None:
            self._check_jt_dict(jt_dict)

    def _check_caches(self, caches: tuple[object, ...]) -> None:
        for name, given in zip(_CACHES, caches, strict=True):
            check_redundant(name, given, getattr(self, name)(), "the keys and lengths")

    def _check_jt_dict(self, given: object) -> None:
        if not isinstance(given, Mapping) or set(given) != set(self.keys()):
            raise ValueError("jt_dict must be a dict with the same keys")
        for key, index in self.index_per_key().items():
            parts = (
                (each.values(), each.weights_or_none(), each.lengths())
                for each in (given[key], self._key(index))
            )
            if not all(map(same_entries, *parts)):
                raise ValueError(f"jt_dict has other bags for key '{key}' than the values and lengths give")

    def _keep(self, values: Held, weights: Held | None) -> None:
        self._values, self._weights = values, weights
        self._lent_at = _placements(values, weights)

    @property
    def _handle(self) -> _native.Tensor:
        """Torch frees a tensor's memory when it moves it, as share_memory_ does, so the loan must follow."""
        if self._lent_at and self._lent_at != _placements(self._values, self._weights):
            self._lend_again()
        return self._tensor

    def _lend_again(self) -> None:
        KeyedJaggedTensor.__init__(self, **self._arguments(self._values, self._weights))

    @classmethod
    def _of(
        cls,
        tensor: _native.Tensor,
        count_dtype: np.dtype[Any] = INT64,
        entry_shape: tuple[int, ...] = (),
        writable: bool = True,
    ) -> Self:
        """Wraps a tensor that the library made."""
        self = cls.__new__(cls)
        self._tensor, self._keys, self._lent_at = tensor, None, None
        self._count_dtype, self._entry_shape = count_dtype, entry_shape
        values, self._weights = _native.tensor_contents(tensor, writable)
        self._values = values.reshape(-1, *entry_shape) if entry_shape else values
        return self

    def _derive(self, tensor: _native.Tensor) -> Self:
        if self._front.tracks(self._values) or self._front.tracks(self._weights):
            raise ValueError("this operation cannot pass gradients to values or weights; add them after it")
        return self._of(tensor, self._count_dtype, self._entry_shape)

    def _arguments(self, values: Held, weights: Held | None) -> dict[str, Any]:
        """What makes this batch again, over these entries."""
        variable = self.variable_stride_per_key()
        return {
            "keys": self.keys(),
            "values": values,
            "weights": weights,
            "lengths": narrow(self._structure(LENGTHS), self._count_dtype),
            "stride": self.stride(),
            "stride_per_key_per_rank": self._structure(STRIDE_PER_KEY)[:, None] if variable else None,
            "inverse_indices": self._inverse(),
        }

    def __getstate__(self) -> dict[str, Any]:
        weights = None if self._weights is None else to_numpy(self._weights, "weights")
        return self._arguments(to_numpy(self._values, "values"), weights)

    def __setstate__(self, state: dict[str, Any]) -> None:
        KeyedJaggedTensor.__init__(self, **state)

    # ---- Other ways to make one ----

    @classmethod
    def from_lengths_sync(
        cls,
        keys: Iterable[str],
        values: ArrayLike,
        lengths: ArrayLike,
        weights: ArrayLike | None = None,
        stride: int | None = None,
        stride_per_key_per_rank: ArrayLike | None = None,
        inverse_indices: Inverse | None = None,
    ) -> Self:
        return cls(
            keys,
            values,
            weights,
            lengths,
            None,
            stride,
            stride_per_key_per_rank,
            inverse_indices=inverse_indices,
        )

    @classmethod
    def from_offsets_sync(
        cls,
        keys: Iterable[str],
        values: ArrayLike,
        offsets: ArrayLike,
        weights: ArrayLike | None = None,
        stride: int | None = None,
        stride_per_key_per_rank: ArrayLike | None = None,
        inverse_indices: Inverse | None = None,
    ) -> Self:
        return cls(
            keys,
            values,
            weights,
            None,
            offsets,
            stride,
            stride_per_key_per_rank,
            inverse_indices=inverse_indices,
        )

    @classmethod
    def empty(
        cls,
        is_weighted: bool = False,
        device: Device = None,
        values_dtype: DType = None,
        weights_dtype: DType = None,
        lengths_dtype: DType = INT32,
    ) -> Self:
        return cls([], **empty_arrays(is_weighted, device, values_dtype, weights_dtype, lengths_dtype))

    @classmethod
    def empty_like(cls, kjt: KeyedJaggedTensor[Any]) -> Self:
        """A batch with no keys, and the same types and stride."""
        return cls._of(_native.select_keys(handle_of(kjt, "kjt"), ()), kjt._count_dtype, kjt._entry_shape)

    @classmethod
    def _join(
        cls, tensor: _native.Tensor, parts: Sequence[KeyedJaggedTensor[Any] | JaggedTensor[Any]]
    ) -> Self:
        shapes = {tuple(part._values.shape[1:]) for part in parts}
        if len(shapes) > 1:
            raise ValueError(f"entries of different shapes cannot be joined: {sorted(shapes)}")
        return cls._of(tensor, parts[0]._count_dtype, shapes.pop())

    @classmethod
    def _concat(
        cls, join: Callable[[list[_native.Tensor]], _native.Tensor], given: Iterable[KeyedJaggedTensor[Any]]
    ) -> Self:
        parts = list(given)
        return cls._join(join([handle_of(part, "each batch") for part in parts]), parts)

    @classmethod
    def concat(cls, kjt_list: Iterable[KeyedJaggedTensor[Any]]) -> Self:
        """Joins the keys of batches that have the same samples."""
        return cls._concat(_native.concat_keys, kjt_list)

    @classmethod
    def concat_batches(cls, batches: Iterable[KeyedJaggedTensor[Any]]) -> Self:
        """Joins the samples of batches that have the same keys."""
        return cls._concat(_native.concat_samples, batches)

    @classmethod
    def from_jt_dict(cls, jt_dict: Mapping[str, JaggedTensor[Any]]) -> Self:
        if not isinstance(jt_dict, Mapping) or not jt_dict:
            raise ValueError("jt_dict must be a dict with at least one key")
        for jagged in jt_dict.values():
            require_type(jagged, JaggedTensor, "each value of jt_dict")
        tensors = [jagged._as_key(key) for key, jagged in jt_dict.items()]
        return cls._join(_native.from_jagged(tensors), list(jt_dict.values()))

    # ---- Bytes and Arrow ----

    @classmethod
    def _import(cls, tensor: _native.Tensor, writable: bool) -> Self:
        widths = set(_native.tensor_widths(tensor))
        if len(widths) > 1:
            raise ValueError(f"the keys' entries have different widths: {sorted(widths)}")
        return cls._of(tensor, INT64, tuple(widths - {1}), writable)

    def to_bytes(self) -> bytes:
        """All that the batch stores, in a form that C programs and every later release can read."""
        return _native.to_bytes(self._handle)

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> Self:
        """Checks and copies what `to_bytes` gave. The bytes need not be trusted."""
        frozen = bytes(data) if isinstance(data, bytearray | memoryview) else data
        return cls._import(_native.from_bytes(frozen), writable=True)

    @classmethod
    def from_arrow(
        cls,
        data: _arrow.ArrowData,
        keys: Iterable[str] | None = None,
        weight_columns: Mapping[str, str] | None = None,
        dtype: DType = None,
    ) -> Self:
        """A key for each column of numbers, or lists of them, in an Arrow table, record batch or stream.

        The values are read-only, since they may be Arrow's own. For strings, use a `Reader`.
        """
        return cls._import(_arrow.read(data, keys, weight_columns, dtype), writable=False)

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        """A record batch with a list column for each key, as in pyarrow.table(batch)."""
        # Arrow cannot follow a torch tensor that moves, so it gets a copy of one.
        steady = self.permute(range(len(self.keys()))) if self._lent_at else self
        return _native.to_arrow(steady._tensor)

    # ---- What is stored ----

    def _structure(self, which: int) -> Array:
        return _native.tensor_structure(self._tensor, which)

    def _counts(self, which: int) -> list[int]:
        counts: list[int] = self._structure(which).tolist()
        return counts

    def keys(self) -> list[str]:
        if self._keys is None:
            self._keys = tuple(_native.tensor_keys(self._tensor))
        return list(self._keys)

    def values(self) -> A:
        return self._array(self._values)

    def weights(self) -> A:
        if self._weights is None:
            raise ValueError("this KeyedJaggedTensor has no weights")
        return self._array(self._weights)

    def weights_or_none(self) -> A | None:
        return None if self._weights is None else self._array(self._weights)

    def lengths(self) -> A:
        return self._array(narrow(self._structure(LENGTHS), self._count_dtype))

    def offsets(self) -> A:
        return self._array(narrow(self._structure(OFFSETS), self._count_dtype))

    def stride(self) -> int:
        """The number of samples."""
        return _native.tensor_facts(self._tensor)[0]

    def variable_stride_per_key(self) -> bool:
        return _native.tensor_facts(self._tensor)[1]

    def stride_per_key(self) -> list[int]:
        return self._counts(STRIDE_PER_KEY)

    def stride_per_key_per_rank(self) -> list[list[int]]:
        """Summed over ranks, and empty unless strides are variable."""
        return [[stride] for stride in self.stride_per_key()] if self.variable_stride_per_key() else []

    def length_per_key(self) -> list[int]:
        return self._counts(LENGTH_PER_KEY)

    def offset_per_key(self) -> list[int]:
        return self._counts(OFFSET_PER_KEY)

    def lengths_offset_per_key(self) -> list[int]:
        return self._counts(LENGTHS_OFFSET_PER_KEY)

    def index_per_key(self) -> dict[str, int]:
        return {key: index for index, key in enumerate(self.keys())}

    lengths_or_none = lengths
    offsets_or_none = offsets
    length_per_key_or_none = length_per_key
    offset_per_key_or_none = offset_per_key

    def _inverse(self) -> tuple[list[str], Array] | None:
        batch_size, _, has_inverse, _ = _native.tensor_facts(self._tensor)
        keys = self.keys()
        return (keys, self._structure(INVERSE).reshape(len(keys), batch_size)) if has_inverse else None

    def inverse_indices_or_none(self) -> tuple[list[str], A] | None:
        inverse = self._inverse()
        return None if inverse is None else (inverse[0], self._array(inverse[1]))

    def inverse_indices(self) -> tuple[list[str], A]:
        """The keys, and for each a row that gives every sample's stored bag."""
        inverse = self.inverse_indices_or_none()
        if inverse is None:
            raise ValueError("this KeyedJaggedTensor has no inverse indices")
        return inverse

    def size_in_bytes(self) -> int:
        return _native.tensor_facts(self._tensor)[3]

    def sync(self) -> Self:
        """Does nothing, because nothing is lazy."""
        return self

    unsync = flatten_lengths = sync

    def to(self, device: Device, non_blocking: bool = False, dtype: DType = None) -> Self:
        if dtype is not None and to_dtype(dtype) != FLOAT32:
            raise ValueError(f"weights are always float32, not {dtype}")
        return super().to(device)

    def __eq__(self, other: object) -> bool:
        """Whether both mean the same batch, whatever their id types and deduplication."""
        if not isinstance(other, KeyedJaggedTensor):
            return NotImplemented
        return _native.tensor_equal(self._handle, other._handle)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"KeyedJaggedTensor: {_native.tensor_to_string(self._handle, 8).rstrip()}"

    # ---- By key ----

    def _entries(self, first: int, end: int) -> tuple[Held, Held | None]:
        return self._values[first:end], None if self._weights is None else self._weights[first:end]

    def _key(self, index: int) -> JaggedTensor[A]:
        first, end, offsets, inverse = _native.tensor_at(self._tensor, index)
        width = math.prod(self._entry_shape)
        values, weights = self._entries(first // width, end // width)
        return self._jagged_type._of(values, weights, offsets, inverse, self._count_dtype)

    def __getitem__(self, key: str) -> JaggedTensor[A]:
        """A view of one key."""
        return self._key(_native.tensor_find(self._tensor, key))

    def to_dict(self, compute_offsets: bool = True) -> dict[str, JaggedTensor[A]]:
        keys = self.keys()
        if len(set(keys)) < len(keys):
            return {key: self[key] for key in keys}  # fails, naming the repeated key
        return {key: self._key(index) for index, key in enumerate(keys)}

    def split(self, segments: ArrayLike) -> list[Self]:
        """Views of runs of keys: piece i gets the next segments[i] of them."""
        sizes = to_indices(segments, "segments")
        pieces = [
            self._of(each, self._count_dtype, self._entry_shape)
            for each in _native.split(self._handle, sizes)
        ]
        first = 0
        for piece in pieces:
            end = first + len(piece._values)
            piece._keep(*self._entries(first, end))
            first = end
        return pieces

    def permute(self, indices: ArrayLike, indices_tensor: object = None) -> Self:
        """Key i of the result is key indices[i]. Keys may repeat or be left out."""
        order = to_indices(indices, "indices")
        if indices_tensor is not None:
            check_redundant("indices_tensor", indices_tensor, order.tolist(), "the indices")
        return self._derive(_native.permute(self._handle, order))

    def select_keys(self, keys: Iterable[str]) -> Self:
        """The same as `permute`, by name."""
        return self._derive(_native.select_keys(self._handle, to_names(keys, "keys")))

    # ---- By sample ----

    def select(self, samples: ArrayLike | slice) -> Self:
        """The samples that a list of positions, a slice or a mask names. Positions may repeat."""
        if isinstance(samples, slice):
            samples = np.arange(*samples.indices(self.stride()))
        samples = to_numpy(samples, "samples")
        if samples.dtype == np.bool_:
            if samples.shape != (self.stride(),):
                raise ValueError(f"the mask has shape {samples.shape}, but there are {self.stride()} samples")
            samples = np.flatnonzero(samples)
        return self._derive(_native.select_samples(self._handle, to_indices(samples, "samples")))

    def dedup(self, groups: Iterable[Iterable[str]] | None = None) -> Self:
        """Stores each key's distinct bags once, with inverse indices.

        With groups, only the keys that they name are deduplicated, and those of a group share their indices.
        """
        if groups is None:
            return self._derive(_native.dedup(self._handle, None))
        numbers = np.full(len(self.keys()), -1, INT64)
        for group in groups:
            indices = [_native.tensor_find(self._tensor, key) for key in to_names(group, "each group")]
            for index in indices:
                if numbers[index] >= 0:
                    raise ValueError(f"key '{self.keys()[index]}' is in the groups twice")
                numbers[index] = indices[0]
        return self._derive(_native.dedup(self._handle, numbers))

    def expand(self) -> Self:
        """A copy with a stored bag for each sample, and no inverse indices."""
        return self._derive(_native.expand(self._handle))


def handle_of(batch: KeyedJaggedTensor[Any], what: str) -> _native.Tensor:
    if not isinstance(batch, KeyedJaggedTensor):
        require_type(batch, KeyedJaggedTensor, what)
    return batch._handle if batch._lent_at else batch._tensor
