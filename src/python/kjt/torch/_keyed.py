"""KeyedTensor, on torch. It is one tensor and some names, which torch can trace as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from torch import Tensor

from .. import _keyed
from .._arrays import ArrayLike, Device, Held
from .._foreign import Foreign
from .._torch_front import TORCH_FRONT
from . import _text
from ._errors import widening
from ._tracing import Proxyable, is_tracing, public


@public()
class KeyedTensor(_keyed.KeyedTensor[Tensor], metaclass=Proxyable):
    __doc__ = _keyed.KeyedTensor.__doc__
    _front = TORCH_FRONT

    __init__ = widening(_keyed.KeyedTensor.__init__)

    @staticmethod
    def _read_widths(given: ArrayLike) -> list[int]:
        return list(given) if is_tracing() else _keyed.KeyedTensor._read_widths(given)

    @classmethod
    def _of(cls, blocks: _keyed.Blocks, values: Held) -> Self:
        self = object.__new__(cls)
        self._blocks, self._values, self._key_dim = blocks, TORCH_FRONT.array(values), 1
        return self

    def values(self) -> Tensor:
        return self._values

    def _over(self, values: Tensor) -> Self:
        made = self._of(self._blocks, values)
        made._key_dim = self._key_dim
        return made

    def _all_blocks(self) -> Sequence[Tensor]:
        """In one operation, whose backward pass is one too."""
        return self._values.split(self._blocks.widths, self._key_dim) if self._blocks.keys else []

    def _suits_the_library(self) -> bool:
        return not is_tracing() and not self._values.is_meta and super()._suits_the_library()

    def to_dict(self) -> dict[str, Tensor]:
        blocks = self._all_blocks()
        return {key: blocks[self._blocks.find(key)] for key in self._blocks.keys}

    @classmethod
    def regroup(
        cls, keyed_tensors: Sequence[_keyed.KeyedTensor[Any]], groups: Sequence[Sequence[str]]
    ) -> list[Tensor]:
        return super().regroup([own_keyed(each) for each in keyed_tensors], groups)

    def device(self) -> Device:
        return self._values.device

    def to(self, device: Device, non_blocking: bool = False) -> Self:
        if device is None or not (TORCH_FRONT.is_meta(device) or self._values.is_meta):
            return self
        return self._over(self._values.to(device))

    def size_in_bytes(self) -> int:
        size: int = self._values.numel() * self._values.element_size()
        return size

    # Private in TorchRec, but much read by its users.

    @property
    def _keys(self) -> list[str]:
        return self.keys()

    @property
    def _length_per_key(self) -> list[int]:
        return self.length_per_key()

    def _key_indices(self) -> dict[str, int]:
        return dict(self._blocks.indices)

    def __str__(self) -> str:
        return repr(self) if self._values.is_meta else _text.of_keyed(self)


def own_keyed(given: Foreign) -> Foreign:
    """Also from TorchRec's."""
    if isinstance(given, _keyed.KeyedTensor) or not hasattr(given, "key_dim"):
        return given
    return KeyedTensor(given.keys(), given.length_per_key(), given.values(), given.key_dim())
