"""Results as torch tensors. Importing this imports torch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ._arrays import Array, ArrayLike, Device, Front, Held, hold, is_dlpack, needs_grad
from ._native import WrongType


class _TorchFront(Front):
    device = torch.device("cpu")

    def array(self, held: Held) -> torch.Tensor:
        if type(held) is not np.ndarray and isinstance(held, torch.Tensor):
            return held
        # Torch has no read-only tensors, and writing to a mapped file would end the process.
        if not held.flags.carray:
            shareable = held.flags.behaved and min(held.strides, default=0) >= 0
            held = held if shareable else held.copy()
        return torch.from_numpy(held)

    def take(self, given: ArrayLike, what: str) -> ArrayLike:
        """What comes through DLPack becomes a tensor at once. NumPy's view of it may be read-only."""
        if given is None or isinstance(given, torch.Tensor | list) or not is_dlpack(given):
            return given
        try:
            return torch.from_dlpack(given)
        except (RuntimeError, BufferError) as error:
            raise WrongType(f"{what} cannot be read as a tensor: {error}") from error

    def hold(self, given: ArrayLike, what: str) -> Held:
        if isinstance(given, torch.Tensor) and (given.is_cpu or given.is_meta):
            return given
        return self.array(hold(self.take(given, what), what))

    def is_meta(self, device: Device) -> bool:
        if device is None:
            return bool(torch.empty(0).is_meta)
        return str(device) == "meta" or super().is_meta(device)

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> torch.Tensor:
        name = "bfloat16" if dtype == np.uint16 else dtype.name
        return torch.empty(shape, dtype=getattr(torch, name), device="meta")

    def concatenate(self, arrays: Sequence[Held], axis: int = 0) -> torch.Tensor:
        try:
            return torch.cat([self.array(each) for each in arrays], axis)
        except RuntimeError as error:
            raise ValueError(str(error)) from error

    def pad(self, array: Held, value: float) -> torch.Tensor:
        return torch.cat([array, array.new_full((1, *array.shape[1:]), value)])

    def bfloat16(self, bits: Array) -> torch.Tensor:
        return torch.from_numpy(bits.view(np.int16).copy()).view(torch.bfloat16)

    def tracks(self, held: Held) -> bool:
        return getattr(held, "requires_grad", False) and needs_grad(held)

    def default_seed(self) -> int:
        """From torch's generator, so that torch.manual_seed decides the tables."""
        return int(torch.randint(2**63 - 1, (), device=self.device))


TORCH_FRONT = _TorchFront()
