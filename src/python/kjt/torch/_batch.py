"""KeyedJaggedTensor, on torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .. import _batch, _jagged, _native
from .._arrays import FLOAT32, INT32, ArrayLike, Device, DType, Held, require_type, to_dtype
from .._foreign import Foreign
from .._torch_front import TORCH_FRONT
from . import _batch_parts, _text
from ._batch_parts import BatchParts
from ._errors import InputError, RangeError, widened
from ._jagged import JaggedTensor, copy_entries
from ._tracing import Loosable, fx_leaf, is_meta, is_tracing, public

AnyBatch: TypeAlias = _batch.KeyedJaggedTensor[Any]
_Entries: TypeAlias = AnyBatch | _jagged.JaggedTensor[Any]


def _tracked(parts: Iterable[_Entries]) -> bool:
    for each in parts:
        if getattr(each._values, "requires_grad", False) or getattr(each._weights, "requires_grad", False):
            return bool(torch.is_grad_enabled())
    return False


def _join_entries(parts: Iterable[_Entries]) -> tuple[Tensor, Tensor | None]:
    """As in the library, a part with no entries has no say in their type."""
    filled = [each for each in parts if len(each._values) or _tracked([each])]
    weights = [each._weights for each in filled if each._weights is not None]
    values = TORCH_FRONT.concatenate([each._values for each in filled])
    return values, TORCH_FRONT.concatenate(weights) if weights else None


def _is_writable(entries: Held) -> bool:
    return type(entries) is not np.ndarray or entries.flags.writeable


def _sum_runs(counts: Sequence[int], runs: Sequence[int]) -> list[int]:
    return [sum(counts[first:end]) for first, end in pairwise([0, *accumulate(runs)])]


_PLAIN_PYTHON = ("dist_labels", "dist_splits", "dist_tensors")
_IDLE = ("to", "pin_memory", "record_stream", "sync", "unsync", "flatten_lengths")


@public(*_PLAIN_PYTHON, *_IDLE, twins=_batch_parts)
class KeyedJaggedTensor(Loosable, _batch.KeyedJaggedTensor[Tensor]):
    __doc__ = _batch.KeyedJaggedTensor.__doc__
    _jagged_type = JaggedTensor
    _parts_type = BatchParts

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
        inverse_indices: _batch.Inverse | None = None,
    ) -> None:
        if is_tracing() or (is_meta(values) and isinstance(offsets if lengths is None else lengths, Tensor)):
            strides = _batch_parts.read_strides(stride_per_key_per_rank, stride_per_key)
            self._loosen(
                _batch_parts.create(keys, values, weights, lengths, offsets, strides, inverse_indices)
            )
            return
        try:
            if type(values) is not Tensor or weights is not None:
                values, weights = TORCH_FRONT.take(values, "values"), TORCH_FRONT.take(weights, "weights")
            _batch.KeyedJaggedTensor.__init__(
                self, keys, values, weights, lengths, offsets, stride, stride_per_key_per_rank,
                stride_per_key, length_per_key, lengths_offset_per_key, offset_per_key, index_per_key,
                jt_dict, inverse_indices,
            )  # fmt: skip
        except (ValueError, IndexError) as error:
            raise widened(error) from error.__cause__

    # ---- Parts ----

    def _take_apart(self) -> BatchParts:
        inverse = self.inverse_indices_or_none()
        strides = self._array(np.array(self.stride_per_key(), INT32).reshape(-1, 1))
        return BatchParts(
            tuple(self.keys()),
            self.values(),
            self.weights_or_none(),
            self.lengths(),
            strides if self.variable_stride_per_key() else None,
            None if inverse is None else inverse[1],
        )

    def _check(self, parts: BatchParts) -> None:
        inverse = None if parts.inverse is None else (parts.keys, parts.inverse)
        _batch.KeyedJaggedTensor.__init__(
            self, *parts[:4], stride_per_key_per_rank=parts.strides, inverse_indices=inverse
        )

    def _with_entries(self, values: Tensor, weights: Tensor | None, lengths: Tensor) -> Self:
        """The same keys and samples, with other contents in each stored bag."""
        return type(self)(**self._arguments(values, weights) | {"lengths": lengths})

    def _loosen(self, parts: BatchParts) -> None:
        super()._loosen(parts)
        self._lent_at = [None]  # as if its entries had moved

    def _lend_again(self) -> None:
        if self._loose is None:
            super()._lend_again()
        self._require_values()

    def _lend_entries(self) -> tuple[Tensor, Tensor | None]:
        values, weights = self._values, self._weights
        lent = TORCH_FRONT.array(values), None if weights is None else TORCH_FRONT.array(weights)
        if _is_writable(values) and _is_writable(weights):  # others were copied
            self._keep(*lent)
        return lent

    # Private in TorchRec, but much read by its users.

    @property
    def _lengths(self) -> Tensor:
        return self.lengths()

    @property
    def _offsets(self) -> Tensor:
        return self.offsets()

    @property
    def _stride(self) -> int:
        return self.stride()

    @property
    def _length_per_key(self) -> list[int]:
        return self.length_per_key()

    @property
    def _offset_per_key(self) -> list[int]:
        return self.offset_per_key()

    @property
    def _index_per_key(self) -> dict[str, int]:
        return self.index_per_key()

    @property
    def _stride_per_key_per_rank(self) -> Tensor | None:
        return self._parts().strides

    def _key_indices(self) -> dict[str, int]:
        return self.index_per_key()

    # ---- Operations that keep the gradient of values and weights ----

    @classmethod
    def _move(cls, parts: Sequence[AnyBatch], operation: Callable[[Sequence[AnyBatch]], AnyBatch]) -> Self:
        """Does an operation on the entries' positions, and then lets torch gather the entries by those."""
        starts = np.cumsum([0, *(len(each._values) for each in parts)])
        twins = [
            _batch.KeyedJaggedTensor(**each._arguments(start + np.arange(len(each._values)), None))
            for each, start in zip(parts, starts, strict=False)
        ]
        moved = operation(twins)
        values, weights = (None if each is None else each[moved._values] for each in _join_entries(parts))
        return cls(**moved._arguments(values, weights))

    def split(self, segments: ArrayLike) -> list[Self]:
        try:
            return super().split(segments)
        except ValueError as error:  # TorchRec runs off the end of a list
            raise (RangeError(*error.args) if type(error) is ValueError else error) from None

    def permute(self, indices: ArrayLike, indices_tensor: object = None) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].permute(indices))
        return super().permute(indices)

    def select_keys(self, keys: Iterable[str]) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].select_keys(keys))
        return super().select_keys(keys)

    def select(self, samples: ArrayLike | slice) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].select(samples))
        return super().select(samples)

    def expand(self) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].expand())
        return super().expand()

    @classmethod
    def _concat(
        cls, join: Callable[[list[_native.Tensor]], _native.Tensor], given: Iterable[AnyBatch]
    ) -> Self:
        parts = list(given)
        joined = super()._concat(join, parts)  # checks the parts
        if _tracked(parts):
            return cls._move(parts, lambda twins: _batch.KeyedJaggedTensor._concat(join, twins))
        return joined

    @classmethod
    def from_jt_dict(cls, jt_dict: Mapping[str, _jagged.JaggedTensor[Any]]) -> Self:
        joined = super().from_jt_dict(jt_dict)
        if _tracked(jt_dict.values()):
            return cls(**joined._arguments(*_join_entries(jt_dict.values())))
        return joined

    # ---- Devices and buffers ----

    @classmethod
    def empty(
        cls,
        is_weighted: bool = False,
        device: Device = None,
        values_dtype: DType = None,
        weights_dtype: DType = None,
        lengths_dtype: DType = INT32,
    ) -> Self:
        return super().empty(is_weighted, None, values_dtype, weights_dtype, lengths_dtype)._to(device)

    @classmethod
    def empty_like(cls, kjt: AnyBatch, device: Device = None) -> Self:
        """No keys, and the same types and stride.

        With a device, it has the same keys and bags over new memory, for `copy_` to fill.
        """
        require_type(kjt, _batch.KeyedJaggedTensor, "kjt")
        own = own_batch(kjt)
        if device is None:
            return cls._over(own.permute([])._parts()) if own._is_traced() else super().empty_like(kjt)
        weights = own.weights_or_none()
        entries = torch.empty_like(own.values()), None if weights is None else torch.empty_like(weights)
        return cls._over(own._with_entries(*entries, own.lengths())._parts())._to(device)

    def _is_traced(self) -> bool:
        return is_tracing() or not self._settle()

    def copy_(self, kjt: AnyBatch, non_blocking: bool = False) -> Self:
        """Takes another's bags, with its values and weights copied into the memory of these."""
        copy_entries(self, own_batch(kjt), non_blocking)
        self.__setstate__(own_batch(kjt)._arguments(self._values, self._weights) | {"keys": self.keys()})
        return self

    def clear_storage(self) -> int:
        """Lets go of every bag, and returns the bytes that those took."""
        size, weights = self.size_in_bytes(), self.weights_or_none()
        entries = [
            None if each is None else each.new_empty((0, *each.shape[1:]))
            for each in (self.values(), weights)
        ]
        self.__setstate__({"keys": self.keys(), "values": entries[0], "weights": entries[1], "lengths": []})
        return size

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._kept_parts = None

    def to(self, device: Device, non_blocking: bool = False, dtype: DType = None) -> Self:
        if dtype not in (None, torch.float32) and to_dtype(dtype) != FLOAT32:
            raise InputError(f"weights are always float32, not {dtype}")
        return self._to(device)

    # ---- What an all-to-all exchange sends, and the batch that it delivers ----

    def _for_exchange(self, lengths: Held, values: Held, strides: Held, weights: Held) -> list[Any]:
        sent = [lengths, values]
        sent += [strides] if self.variable_stride_per_key() else []
        return sent if self.weights_or_none() is None else [*sent, weights]

    def dist_labels(self) -> list[str]:
        return self._for_exchange("lengths", "values", "strides", "weights")

    def dist_splits(self, key_splits: list[int]) -> list[list[int]]:
        """For each of those, how much goes to each rank, if rank i gets the next key_splits[i] keys."""
        entries = _sum_runs(self.length_per_key(), key_splits)
        return self._for_exchange(_sum_runs(self.stride_per_key(), key_splits), entries, key_splits, entries)

    def dist_tensors(self) -> list[Tensor]:
        strides = torch.tensor(self.stride_per_key(), dtype=torch.int64)
        return self._for_exchange(self.lengths(), self.values(), strides, self.weights_or_none())

    @classmethod
    def dist_init(
        cls,
        keys: list[str],
        tensors: list[Tensor],
        variable_stride_per_key: bool,
        num_workers: int,
        recat: Tensor | None,
        stride_per_rank: list[int] | None,
        stagger: int = 1,
    ) -> Self:
        """From the tensors of all ranks, one after another. `recat` orders their pieces by key."""
        lengths, values, *rest = tensors
        if variable_stride_per_key:
            pieces = rest.pop(0)
            strides = {"stride_per_key_per_rank": pieces.view(num_workers, len(keys)).T}
        elif stride_per_rank is None:
            raise InputError("give stride_per_rank, unless strides are variable")
        else:
            pieces = torch.tensor(stride_per_rank).repeat_interleave(len(keys))
            strides = {"stride": sum(stride_per_rank)}
        entries = values, rest[0] if rest else None, lengths
        if recat is None:
            return cls(keys, *entries, **strides)
        if variable_stride_per_key or len(pieces.unique()) < 2:
            moved = cls(["piece"] * len(pieces), *entries, stride_per_key_per_rank=pieces[:, None]).permute(
                recat
            )
        else:  # it orders single bags
            moved = cls(["bags"], *entries).select(recat)
        return cls(keys, moved.values(), moved.weights_or_none(), moved.lengths(), **strides)

    def __str__(self) -> str:
        return _text.of_batch(self) if self._settle() else repr(self)

    def __repr__(self) -> str:
        return super().__repr__() if self._settle() else f"KeyedJaggedTensor: {self._loose}"


@fx_leaf
def own_batch(features: Foreign) -> KeyedJaggedTensor:
    """Also from kjt's NumPy batches, from TorchRec's, and from a TensorDict of nested tensors."""
    if isinstance(features, KeyedJaggedTensor):
        return features
    if isinstance(features, _batch.KeyedJaggedTensor):
        return KeyedJaggedTensor(**features._arguments(features._values, features._weights))
    if type(features).__name__ == "TensorDict":
        bags = {key: JaggedTensor(each.values(), offsets=each.offsets()) for key, each in features.items()}
        return KeyedJaggedTensor.from_jt_dict(bags)
    if not hasattr(features, "variable_stride_per_key"):
        require_type(features, KeyedJaggedTensor, "features")
    keys, is_variable = features.keys(), features.variable_stride_per_key()
    return KeyedJaggedTensor(
        keys,
        features.values(),
        features.weights_or_none(),
        features.lengths(),
        stride=None if keys else features.stride(),
        stride_per_key_per_rank=features._stride_per_key_per_rank if keys and is_variable else None,
        inverse_indices=features.inverse_indices_or_none(),
    )
