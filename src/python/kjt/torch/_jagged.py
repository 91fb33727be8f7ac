"""JaggedTensor, on torch."""

from __future__ import annotations

from typing import Any, Self

import torch
from torch import Tensor

from .. import _jagged
from .._arrays import INT32, ArrayLike, Device, DType, Held, require_type
from .._foreign import Foreign
from .._torch_front import TORCH_FRONT
from . import _jagged_parts, _text
from ._errors import InputError, widening
from ._jagged_parts import JaggedParts, read_lengths, to_tensor
from ._tracing import Loosable, fx_leaf, is_meta, is_tracing, public


def copy_entries(target: Foreign, source: Foreign, non_blocking: bool) -> None:
    """The values and weights of either jagged container."""
    pairs = [(each.values(), each.weights_or_none()) for each in (target, source)]
    own, given = ([None if each is None else tuple(each.shape) for each in pair] for pair in pairs)
    if own != given:
        raise InputError(f"the values and weights have shapes {own}, and cannot take {given}")
    for tensor, contents in zip(*pairs, strict=True):
        if tensor is not None:
            tensor.copy_(contents, non_blocking)


@public("to", "pin_memory", "record_stream", twins=_jagged_parts)
class JaggedTensor(Loosable, _jagged.JaggedTensor[Tensor]):
    __doc__ = _jagged.JaggedTensor.__doc__
    _parts_type = JaggedParts

    @widening
    def __init__(
        self,
        values: ArrayLike,
        weights: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        offsets: ArrayLike | None = None,
    ) -> None:
        if is_tracing() or (is_meta(values) and isinstance(offsets if lengths is None else lengths, Tensor)):
            self._loosen(JaggedParts(to_tensor(values), to_tensor(weights), read_lengths(lengths, offsets)))
            return
        entries = TORCH_FRONT.take(values, "values"), TORCH_FRONT.take(weights, "weights")
        super().__init__(*entries, lengths, offsets)

    def _take_apart(self) -> JaggedParts:
        return JaggedParts(
            self.values(), self.weights_or_none(), self.lengths(), self.inverse_indices_or_none()
        )

    def _check(self, parts: JaggedParts) -> None:
        _jagged.JaggedTensor.__init__(self, parts.values, parts.weights, parts.lengths)
        if parts.inverse is not None:
            self._inverse = parts.inverse.long().numpy().copy()
            self._lend_positions()  # checks them

    def _with_weights(self, weights: Held) -> Self:
        """The same bags, with a weight for each entry."""
        return self._of(self._values, weights, self._offsets, self._inverse, self._count_dtype)

    def _lend_entries(self) -> tuple[Tensor, Tensor | None]:
        self._values = TORCH_FRONT.array(self._values)
        self._weights = None if self._weights is None else TORCH_FRONT.array(self._weights)
        return self._values, self._weights

    def __getattr__(self, name: str) -> Foreign:
        """For the slots that a loose one has not filled."""
        if name in ("_offsets", "_inverse", "_count_dtype"):
            self._require_values()
        return object.__getattribute__(self, name)

    @property
    def _lengths(self) -> Tensor:
        return self.lengths()

    @classmethod
    def empty(
        cls,
        is_weighted: bool = False,
        device: Device = None,
        values_dtype: DType = None,
        weights_dtype: DType = None,
        lengths_dtype: DType = INT32,
    ) -> Self:
        made = super().empty(is_weighted, None, values_dtype, weights_dtype, lengths_dtype)
        return made._to(device)

    @classmethod
    def empty_like(cls, jt: _jagged.JaggedTensor[Any], device: Device = None) -> Self:
        """No bags, and the same types. With a device, the same bags over new memory, for `copy_` to fill."""
        require_type(jt, _jagged.JaggedTensor, "jt")
        if device is None:
            weights = jt.weights_or_none()
            return cls(jt.values()[:0], None if weights is None else weights[:0], jt.lengths()[:0])
        parts = cls._parts(jt)  # type: ignore[arg-type]
        weights = None if parts.weights is None else torch.empty_like(parts.weights)
        return cls._over(parts._replace(values=torch.empty_like(parts.values), weights=weights))._to(device)

    @staticmethod
    @fx_leaf
    @widening
    def from_dense_lengths(values: ArrayLike, lengths: ArrayLike, weights: ArrayLike | None = None) -> Any:  # noqa: ANN401
        """Bag i is the first lengths[i] entries of row i. Static, since torch.fx traces no bound method."""
        if is_tracing():
            return JaggedTensor._over(_jagged_parts.from_dense_lengths(values, lengths, weights))
        return super(JaggedTensor, JaggedTensor).from_dense_lengths(values, lengths, weights)

    def copy_(self, jt: _jagged.JaggedTensor[Any], non_blocking: bool = False) -> Self:
        """Takes another's bags, with its values and weights copied into the memory of these."""
        copy_entries(self, jt, non_blocking)
        self._offsets, self._inverse, self._kept_parts = jt._offsets, jt._inverse, None
        return self

    def to(self, device: Device, non_blocking: bool = False) -> Self:
        return self._to(device)

    def __str__(self) -> str:
        return _text.of_jagged(self) if self._settle() else repr(self)
