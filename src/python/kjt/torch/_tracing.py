"""When torch runs a model without values, to learn its graph.

The library needs values. So under torch.compile and torch.export, and on the meta device, a container is
*loose*: it holds only its parts, which are tensors, and its methods are torch's operators and kjt's. A loose
container with real values, such as a compiled function returns, is checked when it is first used.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import torch
from torch._subclasses import FakeTensor
from torch.fx import Proxy, ProxyableClassMeta, _symbolic_trace
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import _disable_current_modes

from .. import _native
from .._arrays import Device, Front
from .._foreign import Foreign
from .._torch_front import TORCH_FRONT
from ._errors import InputError, widened, widening

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T", bound=type)

is_dynamo_compiling = torch.compiler.is_dynamo_compiling
_count_modes = torch._C._len_torch_dispatch_stack
_is_jit_tracing = torch._C._is_tracing
_MODES = torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY


def is_tracing() -> bool:
    """In this thread, unlike torch.compiler.is_compiling."""
    if is_dynamo_compiling():
        return True
    return _count_modes() > 0 and any(torch._C._get_dispatch_mode(each) for each in _MODES)


def untraced_alone(function: _F) -> _F:
    """After a graph break, torch.compile would trace this and all that it calls piecemeal, NumPy included.

    Now it only inlines it into a caller's graph, or else runs it as it is.
    """
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):  # since torch 2.7
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def refuse_jit_trace() -> None:
    if _is_jit_tracing():
        raise ValueError("torch.jit.trace would record this lookup's result as a constant; use torch.export")


def is_meta(given: object) -> bool:
    return isinstance(given, torch.Tensor) and given.is_meta


def has_values(given: object) -> bool:
    return isinstance(given, torch.Tensor) and not (given.is_meta or isinstance(given, FakeTensor))


# ---- torch.fx, whose graphs have whole containers as values ----


def _find_tracer(*arguments: object) -> Foreign:
    if is_dynamo_compiling() or not _symbolic_trace._is_fx_tracing_flag:
        return None
    leaves: list[object] = []
    map_aggregate(arguments, leaves.append)
    return next((each.tracer for each in leaves if isinstance(each, Proxy)), None)


def fx_leaf(function: _F) -> _F:
    """torch.fx records a call of it, from whatever module. torch.fx.wrap serves only the caller's."""

    @functools.wraps(function)
    def leaf(*args: object, **kwargs: object) -> object:
        tracer = _find_tracer(args, kwargs)
        return (
            tracer.create_proxy("call_function", leaf, args, kwargs) if tracer else function(*args, **kwargs)
        )

    return cast(_F, leaf)


_classes: dict[str, type] = {}


def call_classmethod(class_name: str, name: str, /, *args: object, **kwargs: object) -> object:
    """A graph can hold neither a class nor its method."""
    return getattr(_classes[class_name], name)(*args, **kwargs)


class Proxyable(ProxyableClassMeta):
    """torch.fx records the making of an instance. Torch's own version is slower, and logs a warning."""

    @untraced_alone
    def __call__(cls, *args: object, **kwargs: object) -> object:
        if _symbolic_trace._is_fx_tracing_flag and (tracer := _find_tracer(args, kwargs)):
            return tracer.create_proxy("call_function", cls, args, kwargs)
        return type.__call__(cls, *args, **kwargs)


# ---- Containers ----


class Loosable(metaclass=Proxyable):
    """A container that may be loose. Once it is checked, it has the slots of kjt's class of its name."""

    _front: ClassVar[Front] = TORCH_FRONT
    _parts_type: ClassVar[type[Any]]
    _loose: Any = None
    _kept_parts: Any = None
    _traced = _native.traced_attribute()

    def _take_apart(self) -> Foreign:
        raise NotImplementedError

    def _check(self, parts: Foreign) -> None:
        raise NotImplementedError

    def _lend_entries(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        """From now on they are the same tensors for every caller, since torch knows those by identity."""
        raise NotImplementedError

    @classmethod
    def _over(cls, parts: Foreign) -> Self:
        self = object.__new__(cls)
        self._loosen(parts)
        return self

    def _loosen(self, parts: Foreign) -> None:
        self._loose, self._values, self._weights = parts, parts.values, parts.weights

    @untraced_alone
    def _for_tracing(self) -> Foreign:
        """The same tensors each time, since torch knows them by identity."""
        if self._kept_parts is None:
            with _disable_current_modes():
                self._kept_parts = self._take_apart()
        return self._kept_parts

    @untraced_alone
    def values(self) -> torch.Tensor:
        if is_dynamo_compiling() or type(self._values) is np.ndarray:
            return self._parts().values if is_tracing() else self._lend_entries()[0]
        return self._values

    @untraced_alone
    def weights_or_none(self) -> torch.Tensor | None:
        if is_dynamo_compiling() or type(self._weights) is np.ndarray:
            return self._parts().weights if is_tracing() else self._lend_entries()[1]
        return self._weights

    def weights(self) -> torch.Tensor:
        weights = self.weights_or_none()
        if weights is None:
            raise InputError(f"this {type(self).__name__} has no weights")
        return weights

    def _parts(self) -> Foreign:
        return self._traced if self._loose is None else self._loose

    @untraced_alone
    def _settle(self) -> bool:
        """Checks a loose container, if it has values."""
        parts = self._loose
        if parts is not None and has_values(parts.values):
            self._check(parts)
            self._loose, self._kept_parts = None, None
        return self._loose is None

    def _require_values(self) -> None:
        if not self._settle():
            raise InputError(
                f"this needs values, but the {type(self).__name__} is traced or on the meta device"
            )

    def __reduce_ex__(self, protocol: Foreign) -> Foreign:
        if not self._settle():
            return self._over, (self._loose,)
        self._kept_parts = None
        return super().__reduce_ex__(protocol)

    def _map_parts(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        """Strides stay on the CPU, as in TorchRec."""
        parts = self._parts()
        named = {name: getattr(parts, name) for name in ("values", "weights", "lengths", "inverse")}
        return self._over(parts._replace(**{k: change(v) for k, v in named.items() if v is not None}))

    def _to(self, device: Device) -> Self:
        if device is None or torch.device(device) == self.device():
            return self
        if not TORCH_FRONT.is_meta(device) and self._settle():
            return self
        return self._map_parts(lambda part: part.to(device))

    def device(self) -> Device:
        return TORCH_FRONT.device if self._loose is None else self._values.device


_by_parts: dict[type, type[Loosable]] = {}


def _wrap(result: Foreign) -> Foreign:
    if type(result) in _by_parts:
        return _by_parts[type(result)]._over(result)
    if type(result) is list:
        return [_wrap(each) for each in result]
    return {key: _wrap(each) for key, each in result.items()} if type(result) is dict else result


def _unwrap(given: Foreign) -> Foreign:
    if isinstance(given, Loosable):
        return given._parts()
    if type(given) in (list, tuple):
        return [_unwrap(each) for each in given]
    return {key: _unwrap(each) for key, each in given.items()} if type(given) is dict else given


def _on_parts(traced: Callable[..., Any], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    return _wrap(traced(*_unwrap(args), **_unwrap(kwargs)))


def _lacks_values(given: Foreign) -> bool:
    for each in given.values() if type(given) is dict else given:
        if isinstance(each, Loosable):
            lacks = each._loose is not None and not each._settle()
        else:
            lacks = _lacks_values(each) if type(each) in (list, tuple, dict) else is_meta(each)
        if lacks:
            return True
    return False


def _method(eager: Callable[..., Any], traced: Callable[..., Any] | None) -> Callable[..., Any]:
    outside_the_graph = torch._disable_dynamo(eager)

    @functools.wraps(eager)
    @untraced_alone
    def method(self: Loosable, /, *args: object, **kwargs: object) -> object:
        if is_dynamo_compiling() or _count_modes() or self._loose is not None:
            if traced and (is_tracing() or not self._settle()):
                return _on_parts(traced, (self, *args), kwargs)
            if is_dynamo_compiling():
                return outside_the_graph(self, *args, **kwargs)
            self._require_values()
        try:
            return eager(self, *args, **kwargs)
        except (ValueError, IndexError) as error:
            raise widened(error) from error.__cause__

    return method


def _classmethod(owner: str, eager: Callable[..., Any], traced: Callable[..., Any] | None) -> Foreign:
    checked = widening(eager)

    @functools.wraps(eager)
    @untraced_alone
    def method(cls: type, /, *args: object, **kwargs: object) -> object:
        if tracer := _find_tracer(args, kwargs):
            return tracer.create_proxy(
                "call_function", call_classmethod, (owner, eager.__name__, *args), kwargs
            )
        if traced and (is_tracing() or _lacks_values(args) or (kwargs and _lacks_values(kwargs))):
            return _on_parts(traced, args, kwargs)
        return checked(cls, *args, **kwargs)

    return classmethod(method)


def public(*as_they_are: str, twins: ModuleType | None = None) -> Callable[[_T], _T]:
    """Gives a container's methods TorchRec's errors, and lets torch trace them.

    For a loose container, a method gives way to the function of its name among the twins.
    """

    def finish(cls: Foreign) -> Foreign:
        cls.__module__, _classes[cls.__name__] = "kjt.torch", cls
        if issubclass(cls, Loosable):
            _by_parts[cls._parts_type] = cls
        for name in {*dir(cls), *getattr(twins, "__all__", ())} - {*as_they_are, *vars(Loosable)}:
            found, twin = inspect.getattr_static(cls, name), getattr(twins, name, None)
            if name.startswith("_") and name not in getattr(twins, "__all__", ()):
                continue
            if isinstance(found, classmethod):
                setattr(cls, name, _classmethod(cls.__name__, found.__func__, twin))
            elif inspect.isfunction(found) and twins:
                setattr(cls, name, _method(found, twin))
        return cls

    return finish
