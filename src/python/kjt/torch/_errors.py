"""Errors that are at once what kjt promises, and what TorchRec raises for the same input."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from .._native import WrongType

_P = ParamSpec("_P")
_R = TypeVar("_R")


class InputError(ValueError, AssertionError, RuntimeError):
    """TorchRec asserts, or leaves it to one of torch's operators to fail."""


class InputTypeError(WrongType, InputError):
    pass


class RangeError(IndexError, InputError):
    pass


_WIDER: dict[type, type[Exception]] = {
    ValueError: InputError,
    WrongType: InputTypeError,
    IndexError: RangeError,
}


def widened(error: Exception) -> Exception:
    wider = _WIDER.get(type(error))
    return error if wider is None else wider(*error.args).with_traceback(error.__traceback__)


def widening(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """The function, with its errors widened. The hottest calls do that themselves, and save a frame."""

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except (ValueError, IndexError) as error:
            raise widened(error) from error.__cause__

    return wrapper
