"""Makes torch's gradient clipping reach the gradients that a kjt Optimizer holds.

Torch passes over a parameter whose grad is None, and a fused table's must be, or torch.optim would step it
too. Torch has no hook for this, so its functions are extended, once the first such table exists. Other
parameters reach them as before.
"""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, TypeAlias

import torch
from torch.nn.utils import clip_grad

from .. import _native
from .._foreign import Foreign
from .._locks import holding
from .._training import Optimizer
from . import _registry
from ._releases import is_dynamo_compiling

Clip: TypeAlias = Callable[..., Any]


def _with_grad(like: torch.Tensor, grad: torch.Tensor | None) -> torch.Tensor:
    tensor = like.detach()
    tensor.grad = grad
    return tensor


def _stand_in(optimizer: Optimizer, name: str) -> torch.Tensor:
    """A tensor whose grad is a table's pending rows. It is valid only while the optimizer is locked."""
    sums = torch.from_numpy(_native.optimizer_pending_sums(optimizer._handle, optimizer._names.index(name)))
    return _with_grad(sums, sums if len(sums) else None)


def _fused(weights: list[torch.Tensor]) -> list[tuple[torch.Tensor, Optimizer, str]]:
    tables = [(each, owner._optimizer_of(name), name) for each, owner, name in _registry.tables_of(weights)]
    return [(each, optimizer, name) for each, optimizer, name in tables if optimizer]


@contextmanager
def _with_stand_ins(weights: list[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    """The fused weights themselves are disguised, since one of torch's functions calls another."""
    fused = _fused(weights)
    disguises = {id(each): _with_grad(each, each.grad) for each, _, _ in fused}
    optimizers = sorted({optimizer for _, optimizer, _ in fused}, key=id)
    with holding([each._between_admissions for each in optimizers]):
        stand_ins = [_stand_in(optimizer, name) for _, optimizer, name in fused]
        yield [disguises.get(id(each), each) for each in weights] + stand_ins


def _clip_all(clip: Clip, weights: list[torch.Tensor], *args: object, **kwargs: object) -> object:
    with _with_stand_ins(weights) as everything:
        return clip(everything, *args, **kwargs)


def _scale_all(clip: Clip, weights: list[torch.Tensor], *args: object, **kwargs: object) -> object:
    if _fused(weights):
        warnings.warn(
            "a norm taken from each grad leaves out what a kjt Optimizer holds; use clip_grad_norm_",
            stacklevel=4,
        )
    return _clip_all(clip, weights, *args, **kwargs)


def _extend_function(clip: Clip, run: Clip) -> Clip:
    outside_the_graph = torch._disable_dynamo(run)

    def extended(
        parameters: torch.Tensor | Iterable[torch.Tensor], *args: object, **kwargs: object
    ) -> object:
        given = [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)
        if not given:  # an empty generator goes on as it is, for torch to warn of
            return clip(parameters, *args, **kwargs)
        if not is_dynamo_compiling():
            return run(clip, given, *args, **kwargs)
        # A graph stays whole, unless one of them may be a fused table.
        if any(each.grad is None and each.requires_grad and each.is_cpu and each.ndim == 2 for each in given):
            return outside_the_graph(clip, given, *args, **kwargs)
        return clip(given, *args, **kwargs)

    return extended


def _detour(*args: object, _extended: Clip, **kwargs: object) -> object:
    return _extended(*args, **kwargs)


def _extend_in_place(function: FunctionType, run: Clip) -> None:
    """This also serves whoever has imported its name. Since torch 2.3, it is a wrapper around a cell."""
    inner = getattr(function, "__wrapped__", None)
    cells = [cell for cell in function.__closure__ or () if cell.cell_contents is inner]
    if cells:
        cells[0].cell_contents = _extend_function(cells[0].cell_contents, run)
    elif not function.__closure__:
        plain = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
        plain.__kwdefaults__ = function.__kwdefaults__
        functools.update_wrapper(function, plain, assigned=())  # keeps its signature
        function.__code__ = _detour.__code__
        function.__kwdefaults__ = {"_extended": _extend_function(plain, run)}
    else:
        warnings.warn(
            f"this torch's {function.__name__} will pass over tables that have a kjt Optimizer; "
            "give that a max_gradient",
            stacklevel=2,
        )


@functools.cache
def _extend_torch() -> None:
    _extend_in_place(clip_grad.clip_grad_norm_, _clip_all)
    _extend_in_place(clip_grad.clip_grad_value_, _clip_all)
    if hasattr(torch.nn.utils, "clip_grads_with_norm_"):
        _extend_in_place(torch.nn.utils.clip_grads_with_norm_, _scale_all)


@functools.cache
def _extend_torchrec(clipper: Foreign) -> None:
    """Before it asks torch to clip by norm, its optimizer drops the parameters that have no grad."""
    step = clipper.step

    @functools.wraps(step)
    def extended(self: Foreign, closure: object = None) -> object:
        own = getattr(self, "_replicate_params", None)  # older releases give torch all of them
        if not own or self._clipping.name != "NORM" or not _fused(own):
            return step(self, closure)
        with _with_stand_ins(own) as everything:
            self._replicate_params = everything
            try:
                return step(self, closure)
            finally:
                self._replicate_params = own

    clipper.step = extended


def install() -> None:
    """Again in each backward pass, since TorchRec may have been imported meanwhile."""
    _extend_torch()
    if clipper := getattr(sys.modules.get("torchrec.optim.clipping"), "GradientClippingOptimizer", None):
        _extend_torchrec(clipper)
