"""Makes torch's gradient clipping reach the gradients that a kjt Optimizer holds.

Torch passes over a parameter whose grad is None, and a fused table's must be, or torch.optim would step it
too. Torch has no hook for this, so its functions are extended, once the first such table exists.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.utils import clip_grad

from .. import _native
from .._foreign import Foreign
from .._locks import holding
from .._training import Optimizer
from . import _registry


def _stand_in(optimizer: Optimizer, name: str) -> torch.Tensor:
    """A tensor whose grad is a table's pending rows. It is valid only while the optimizer is locked."""
    sums = torch.from_numpy(_native.optimizer_pending_sums(optimizer._handle, optimizer._names.index(name)))
    tensor = sums.detach()
    tensor.grad = sums if len(sums) else None
    return tensor


@contextmanager
def _stand_ins(weights: Iterable[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    tables = [(owner._optimizer_of(name), name) for _, owner, name in _registry.tables_of(weights)]
    fused = [(optimizer, name) for optimizer, name in tables if optimizer]
    optimizers = sorted({optimizer for optimizer, _ in fused}, key=id)
    with holding([each._between_admissions for each in optimizers]):
        yield [_stand_in(*each) for each in fused]


def _extend_function(clip: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(clip)
    def extended(
        parameters: torch.Tensor | Iterable[torch.Tensor], *args: object, **kwargs: object
    ) -> object:
        given = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
        with _stand_ins(given) as more:
            # An empty generator goes on as it is, for torch to warn of.
            return clip([*given, *more] or parameters, *args, **kwargs)

    return torch._disable_dynamo(extended)


@functools.cache
def _extend_torch() -> None:
    """Each function is a wrapper around a cell. Changing that also serves whoever has imported the name."""
    for function in (clip_grad.clip_grad_norm_, clip_grad.clip_grad_value_):
        inner = getattr(function, "__wrapped__", None)
        cells = [cell for cell in function.__closure__ or () if cell.cell_contents is inner]
        if not cells:
            warnings.warn(
                f"this torch's {function.__name__} will pass over tables that have a kjt Optimizer; "
                "give that a max_gradient",
                stacklevel=2,
            )
        for cell in cells:
            cell.cell_contents = _extend_function(cell.cell_contents)


@functools.cache
def _extend_torchrec(clipper: Foreign) -> None:
    """Before it asks torch to clip by norm, its optimizer drops the parameters that have no grad."""
    step = clipper.step

    @functools.wraps(step)
    def extended(self: Foreign, closure: object = None) -> None:
        own = self._replicate_params
        with _stand_ins(own if self._clipping.name == "NORM" else ()) as more:
            self._replicate_params = [*own, *more]
            try:
                step(self, closure)
            finally:
                self._replicate_params = own

    clipper.step = extended


def install() -> None:
    _extend_torch()
    if clipping := sys.modules.get("torchrec.optim.clipping"):
        _extend_torchrec(clipping.GradientClippingOptimizer)
