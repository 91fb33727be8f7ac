"""From whatever callers pass to the arrays that the library reads, and back. Nothing here imports torch."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from ._native import WrongType

Array: TypeAlias = NDArray[Any]
ArrayLike: TypeAlias = Any  # a list, a NumPy array, a CPU torch tensor, or anything with DLPack
Held: TypeAlias = Any  # a NumPy array or a CPU torch tensor
Device: TypeAlias = Any
DType: TypeAlias = Any

# What a class returns: NumPy arrays in kjt, and tensors in kjt.torch.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    A = TypeVar("A", default=Array)
else:
    from typing import TypeVar

    A = TypeVar("A")

INT32, INT64, FLOAT32 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.float32)


def is_torch(given: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def is_bfloat16(given: ArrayLike) -> bool:
    return is_torch(given) and given.dtype is sys.modules["torch"].bfloat16


def needs_grad(given: Held) -> bool:
    return (
        getattr(given, "requires_grad", False) and is_torch(given) and sys.modules["torch"].is_grad_enabled()
    )


def require_cpu(device: Device) -> None:
    if device is not None and str(device).partition(":")[0] != "cpu":
        raise ValueError(f"kjt runs on the CPU, not on device '{device}'")


def to_dtype(dtype: DType) -> np.dtype[Any]:
    name = str(dtype)
    return np.dtype(name.removeprefix("torch.") if name.startswith("torch.") else dtype)


def is_dlpack(given: object) -> bool:
    """Whether it offers its memory through DLPack alone, or is such an offer."""
    if hasattr(given, "__dlpack__"):
        return not hasattr(given, "__array__")
    return type(given).__name__ == "PyCapsule"


class _Offer:
    """NumPy takes no bare capsule."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: object) -> Any:  # noqa: ANN401
        return self._capsule


def _view_of(tensor: Held) -> Array:
    if not tensor.is_cpu:
        require_cpu(tensor.device)
    if tensor.requires_grad:
        tensor = tensor.detach()
    view: Array = (tensor.float() if tensor.dtype is sys.modules["torch"].bfloat16 else tensor).numpy()
    return view


def to_numpy(given: ArrayLike, what: str) -> Array:
    """A view where one is possible. NumPy has no bfloat16, which becomes float32."""
    if type(given) is np.ndarray:
        return given
    try:
        if not is_torch(given):
            if type(given) is list or not is_dlpack(given):
                return np.asarray(given)
            return np.from_dlpack(given if hasattr(given, "__dlpack__") else _Offer(given))
        return _view_of(given)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise WrongType(f"{what} cannot be read as an array: {error}") from error


def to_numbers(given: ArrayLike, what: str) -> Array:
    """Lists get the types that torch.tensor gives them, except that an empty one holds ids."""
    array = to_numpy(given, what)
    kind = array.dtype.kind
    if kind not in "biuf":
        found = f"dtype {array.dtype}" if array.ndim else type(given).__name__
        raise WrongType(f"{what} must be numbers of at most 64 bits, not {found}")
    if kind == "f" and isinstance(given, list | tuple):
        return array.astype(FLOAT32 if array.size else INT64)
    return array


def hold(given: ArrayLike, what: str) -> Held:
    """A tensor stays one, because torch may move its memory from under a NumPy view."""
    if is_torch(given):
        require_cpu(None if given.is_cpu else given.device)
        return given
    return to_numbers(given, what)


def placement(tensor: Held) -> object:
    """Changes when torch moves or replaces a tensor's memory. The address alone may come back, reused."""
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def lent_tensor(given: ArrayLike, array: Array | None) -> Held:
    """The caller's tensor, if the array is a view of it, and otherwise the array."""
    if array is None or array.base is None or not is_torch(given):
        return array
    return given if given.dtype.itemsize == array.itemsize else array


def to_ids(given: ArrayLike, what: str) -> Array:
    """Contiguous int32 or int64, in the given shape."""
    array = given if type(given) is np.ndarray else to_numpy(given, what)
    dtype, flags = array.dtype, array.flags
    if (dtype is INT64 or dtype is INT32) and flags.c_contiguous and flags.aligned:
        return array
    if array.size and dtype.kind not in "iu":
        found = f"dtype {dtype}" if array.ndim else type(given).__name__
        raise WrongType(f"{what} must be integers of at most 64 bits, not {found}")
    if dtype.kind == "u" and array.size and int(array.max()) >= 2**63:
        raise ValueError(f"{what} has {array.max()}, which does not fit in int64")
    return np.require(array, INT32 if dtype == INT32 else INT64, ("C", "A"))


def to_raw_ids(given: ArrayLike, what: str) -> Array:
    """The same, except that an unsigned id stands for the int64 with its bits."""
    if isinstance(given, list | tuple):  # NumPy makes floats of a mix of signed and unsigned
        given = [each - 2**64 if type(each) is int and 2**63 <= each < 2**64 else each for each in given]
    array = to_numpy(given, what)
    return to_ids(array.astype(INT64) if array.dtype.kind == "u" else array, what)


def to_floats(given: ArrayLike, what: str) -> Array:
    """Contiguous float32, in the given shape."""
    array = given if type(given) is np.ndarray else to_numbers(given, what)
    if array.dtype is FLOAT32 and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.require(to_numbers(array, what), FLOAT32, ("C", "A"))


def to_values(given: ArrayLike) -> Array:
    """Ids or floats. Values may be ids in disguise, so they are never rounded."""
    array = given if type(given) is np.ndarray else to_numbers(given, "values")
    if array.dtype is INT64 and array.flags.carray:
        return array
    if array.dtype.kind != "f" or (array.size == 0 and array.itemsize == 8):
        return to_ids(array, "values")
    floats = to_floats(array, "values")
    if array.itemsize > 4 and not np.array_equal(floats, array, equal_nan=True):
        raise ValueError(f"float32 would round these {array.dtype} values; cast them to float32 or int64")
    return floats


def to_indices(given: ArrayLike, what: str) -> Array:
    """A private copy, which no thread can change between the library's check and its use."""
    array = to_ids(given, what)
    if array.ndim != 1:
        raise ValueError(f"{what} must have one dimension, not shape {array.shape}")
    return array if type(given) is list else array.copy()


def to_names(given: Iterable[str], what: str) -> tuple[str, ...]:
    if type(given) is not list and (isinstance(given, str | bytes) or not isinstance(given, Iterable)):
        raise WrongType(f"{what} must be a list of str, not {type(given).__name__}")
    return tuple(given)


def to_choice(choice: str | None, choices: Sequence[str | None], what: str) -> int:
    """The choices are in the order of their C enum."""
    if not isinstance(choice, str | None) or choice not in choices:
        raise ValueError(f"{what} is {choice!r}, not one of {', '.join(map(repr, choices))}")
    return choices.index(choice)


def same_entries(a: Held | None, b: Held | None) -> bool:
    if a is None or b is None:
        return a is b
    return np.array_equal(to_numpy(a, "values"), to_numpy(b, "values"), equal_nan=True)


def require_type(given: object, expected: type, what: str) -> None:
    if not isinstance(given, expected):
        found = f"{type(given).__module__}.{type(given).__name__}".removeprefix("builtins.")
        raise WrongType(f"{what} must be of type {expected.__name__} from kjt, not {found}")


class Front:
    """Makes the arrays that kjt returns. kjt.torch has another."""

    device: Device = "cpu"

    def array(self, held: Held) -> Held:
        return held if type(held) is np.ndarray else to_numpy(held, "the array")

    def hold(self, given: ArrayLike, what: str) -> Held:
        return hold(given, what)

    def is_meta(self, device: Device) -> bool:
        """Whether tables on this device have a shape and no rows. Otherwise it must be the CPU."""
        require_cpu(device)
        return False

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Held:
        """A weight on such a device."""
        raise NotImplementedError

    def concatenate(self, arrays: Sequence[Held], axis: int = 0) -> Held:
        return np.concatenate([self.array(each) for each in arrays], axis)

    def pad(self, array: Held, value: float) -> Held:
        """The array with one more row, filled with the value."""
        return np.concatenate([array, np.full((1, *array.shape[1:]), value, array.dtype)])

    def bfloat16(self, bits: Array) -> Held:
        """A copy, as the narrowest floats that hold these."""
        return np.left_shift(bits, 16, out=np.empty(bits.shape, np.uint32), dtype=np.uint32).view(FLOAT32)

    def tracks(self, held: Held) -> bool:
        """Whether what is made from this array must pass gradients back to it."""
        return False

    def default_seed(self) -> int:
        return 0


class Container(Generic[A]):
    """What TorchRec's three containers have in common. All that moves them is idle on a CPU."""

    __slots__ = ("__weakref__",)
    _front: ClassVar[Front] = Front()

    def _array(self, held: Held) -> A:
        return cast(A, self._front.array(held))

    def device(self) -> Device:
        return self._front.device

    def to(self, device: Device, non_blocking: bool = False) -> Self:
        require_cpu(device)
        return self

    def pin_memory(self) -> Self:
        return self

    def record_stream(self, stream: object) -> None:
        pass
