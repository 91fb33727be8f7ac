"""Errors that are at once what kjt promises, and what TorchRec raises for the same input."""

from .._native import WrongType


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
