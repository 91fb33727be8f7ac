"""Results as torch tensors. Importing this imports torch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from ._arrays import Array, Front, Held, needs_grad


class _TorchFront(Front):
    device = torch.device("cpu")

    def array(self, held: Held) -> torch.Tensor:
        if isinstance(held, torch.Tensor):
            return held
        # Torch has no read-only tensors, and writing to a mapped file would end the process.
        if not held.flags.carray:
            shareable = held.flags.behaved and min(held.strides, default=0) >= 0
            held = held if shareable else held.copy()
        return torch.from_numpy(held)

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
        return needs_grad(held)

    def default_seed(self) -> int:
        """From torch's generator, so that torch.manual_seed decides the tables."""
        return int(torch.randint(2**63 - 1, ()))


TORCH_FRONT = _TorchFront()
