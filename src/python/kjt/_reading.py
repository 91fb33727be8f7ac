"""From raw rows to batches, through a spec."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ClassVar, Generic, Self, TypeAlias

import numpy as np

from . import _arrow, _native
from ._arrays import A, Array, to_ids, to_numbers, to_numpy
from ._batch import KeyedJaggedTensor
from ._locks import Locked
from ._native import WrongType

Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Any  # a path, bytes, or Arrow data


@dataclass(frozen=True)
class ParsedSpec:
    """For calls within the package whose readers must share one spec, and so its side tables."""

    handle: _native.Spec


Spec: TypeAlias = Mapping[str, Any] | Path | ParsedSpec  # a dict, JSON text, or the path of a spec or a model


def to_path(path: Path) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise WrongType(f"expected a path, not {type(path).__name__}")
    return os.fsdecode(path)


def existing(path: Path) -> str:
    """Raises FileNotFoundError and its kin, where the library could give only an OSError."""
    name = to_path(path)
    if name != "-":
        os.stat(name)
    return name


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise WrongType(f"a spec cannot hold a {type(value).__name__}")


class SavedSpec(dict[str, Any]):
    """The spec of a model with joins. It brings the model's side tables along, unless it is pickled."""

    def __init__(self, fields: Mapping[str, Any], saved: _native.Spec) -> None:
        super().__init__(fields)
        self.saved = saved

    def copy(self) -> SavedSpec:
        return SavedSpec(self, self.saved)

    __copy__ = copy

    def __or__(self, changes: Mapping[str, Any]) -> SavedSpec:  # type: ignore[override]
        return SavedSpec({**self, **changes}, self.saved)

    def __deepcopy__(self, memo: dict[int, Any]) -> SavedSpec:
        return SavedSpec(deepcopy(dict(self), memo), self.saved)

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (dict(self),)


def parse_spec(spec: Spec) -> _native.Spec:
    if isinstance(spec, ParsedSpec):
        return spec.handle
    if isinstance(spec, Mapping):
        saved = spec.saved if isinstance(spec, SavedSpec) else None
        return _native.spec_parse(json.dumps(dict(spec), default=_plain).encode(), saved)
    if isinstance(spec, str) and spec.lstrip("\ufeff \t\r\n").startswith("{"):
        return _native.spec_parse(spec.encode(), None)
    path = existing(spec)
    if _native.holds_model(path):
        return _native.model_spec(_native.model_load(path, None, None, True))
    return _native.spec_load(path)


def to_file(source: Source) -> str | bytes:
    return bytes(source) if isinstance(source, bytes | bytearray | memoryview) else existing(source)


@dataclass(frozen=True, eq=False)
class Rows(Generic[A]):
    """One batch. dense and labels are float32, and have no columns unless they were asked for."""

    features: KeyedJaggedTensor[A]
    dense: A
    labels: A
    lines: A  # where each sample begins: a file's line from 1, or an Arrow row from 0


@dataclass(frozen=True)
class Counts:
    samples: int
    blank_rows: int
    bad_rows: int
    padded_rows: int
    first_bad_row: str | None
    bad_lines: int = field(default=0, compare=False, repr=False)  # a quote can make one row of many lines
    missing_keys: dict[str, int] = field(default_factory=dict, compare=False, repr=False)  # for each join


def _missing_keys(joins: list[str], count: Callable[[Any, int], int], handle: object) -> dict[str, int]:
    return {name: count(handle, index) for index, name in enumerate(joins)}


class Reader(Locked, Generic[A]):
    """Iterates once over a file, a folder, bytes or an Arrow stream, in memory that does not grow."""

    _batch_type: ClassVar[type[KeyedJaggedTensor[Any]]] = KeyedJaggedTensor

    def __init__(
        self,
        spec: Spec,
        source: Source,
        batch_size: int = 4096,
        *,
        dense: bool = True,
        labels: bool = False,
        pad_short_rows: bool = False,
        skip_bad_rows: bool = False,
        unlabeled: bool = False,
        separator: str | None = None,
        quote: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        escape: str | None = None,
        format: str | None = None,
    ) -> None:
        choices = (dense, labels, pad_short_rows, skip_bad_rows, unlabeled)  # in the order of KJT_READ_*
        flags = sum(1 << bit for bit, chosen in enumerate(choices) if chosen)
        dialect = separator, quote, encoding, decimal, escape, format
        parsed = parse_spec(spec)
        self._joins = _native.spec_joins(parsed)
        self._batch_size = batch_size
        self._create_lock()
        self._counts = Counts(0, 0, 0, 0, None, 0, dict.fromkeys(self._joins, 0))
        self._is_reading = False
        self._samples_given = 0
        self._reader: _native.Reader | None
        if _arrow.is_arrow(source):
            if any(option is not None for option in dialect):
                raise ValueError(
                    "an Arrow stream has no format, separator, quote, escape, encoding or decimal"
                )
            self._reader = _native.reader_open_arrow(parsed, flags, _arrow.to_stream(source))
        else:
            self._file = to_file(source)  # the reader borrows bytes
            self._reader = _native.reader_open(parsed, flags, self._file, *dialect)

    def _handle(self) -> _native.Reader:
        reader = self._reader
        if reader is None:
            raise ValueError("the reader is closed")
        return reader

    def __iter__(self) -> Iterator[Rows[A]]:
        return self

    def __next__(self) -> Rows[A]:
        with self._lock:
            reader = self._handle()
            if self._is_reading:
                raise RuntimeError("a signal handler cannot use the reader that it interrupted")
            if Counts(*_native.reader_counts(reader)).samples != self._samples_given:
                raise OSError("reading was interrupted, and cannot go on")  # without the batch that was lost
            try:
                self._is_reading = True
                parts = _native.reader_next(reader, self._batch_size)
            finally:
                self._is_reading = False
                missing = _missing_keys(self._joins, _native.reader_missing_keys, reader)
                self._counts = Counts(*_native.reader_counts(reader), missing)
            if parts is None:
                raise StopIteration
            features = self._batch_type._of(parts[0])
            rows = Rows(features, *map(features._array, parts[1:]))
            self._samples_given = self._counts.samples
            return rows

    @property
    def counts(self) -> Counts:
        """What has been read and skipped so far."""
        return self._counts

    def close(self) -> None:
        """Never waits. A thread that is reading finishes its batch, and then lets go of the file."""
        self._reader = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_NO_VALUE = np.array([np.nan], np.float32)


def _float_text(value: float | np.float32) -> bytes | Array:
    """As a file has it: the shortest text that reads back the same, so 0.7 and not 0.699999988."""
    if value != value:
        return _NO_VALUE
    is_exact = isinstance(value, float) or float(value).is_integer()
    return str(float(value) if is_exact else float(str(value))).encode()


def _integers(items: Sequence[object]) -> Array | None:
    try:
        return np.array(items, np.int64) if set(map(type, items)) == {int} else None
    except OverflowError:
        return None


def _cells(name: str, value: object) -> Iterator[bytes | Array]:
    """Floats and integers past 64 bits go as text, so that they are not rounded."""
    if isinstance(value, str | bytes):
        yield value.encode() if isinstance(value, str) else value
    elif isinstance(value, int) and -(2**63) <= value < 2**64:
        yield np.array([value], np.int64 if value < 2**63 else np.uint64)
    elif isinstance(value, int):
        yield str(value).encode()
    elif isinstance(value, float | np.float32):
        yield _float_text(value)
    elif isinstance(value, date):  # pandas marks a gap with NaT
        yield value.isoformat().encode() if value == value else _NO_VALUE
    elif isinstance(value, list | tuple) and (ids := _integers(value)) is not None:
        yield ids
    elif isinstance(value, list | tuple):
        for item in value:
            yield from [_NO_VALUE] if item is None else _cells(name, item)  # it keeps its place among weights
    elif value is not None:
        array = to_numpy(value, f"field '{name}'")
        if isinstance(value, np.ma.MaskedArray):
            pairs = zip(array.flat, np.ma.getmaskarray(value).flat, strict=True)
            yield from _cells(name, [None if masked else item for item, masked in pairs])
        elif array.dtype.kind == "i":
            yield to_ids(array, name)
        elif array.dtype.kind == "f" and array.itemsize == 4:
            yield from map(_float_text, array.flat)
        elif array.ndim or array.dtype.kind in "bufU":
            yield from _cells(name, array.tolist())
        else:
            raise WrongType(f"field '{name}' must be text or numbers, not {type(value).__name__}")


def _weighted_cells(name: str, bag: Mapping[object, object]) -> Iterator[tuple[bytes | Array, Array]]:
    given = to_numbers(list(bag.values()), f"the weights of field '{name}'")
    if given.ndim != 1 or not np.isfinite(given).all():
        raise ValueError(f"field '{name}' needs one finite weight for each id")
    weights = given.astype(np.float32)
    if (ids := _integers(list(bag))) is not None:
        yield ids, weights
        return
    for item, weight in zip(bag, weights, strict=True):
        for cell in _cells(name, item):
            yield cell, np.full(1 if isinstance(cell, bytes) else cell.size, weight)


_Part: TypeAlias = (
    str | bytes | int | Array | tuple[bytes | Array, Array]
)  # a name, a cell, or one with weights


def _fields(sample: Mapping[str, object]) -> list[_Part]:
    if not isinstance(sample, Mapping):
        raise WrongType(f"a sample must be a dict, not {type(sample).__name__}")
    parts: list[_Part] = []
    for name, value in sample.items():
        if type(value) is int and -(2**63) <= value < 2**63:  # the commonest, which need no array
            parts += name, value
        else:
            for cell in _weighted_cells(name, value) if isinstance(value, dict) else _cells(name, value):
                parts += name, cell
    return parts


class Encoder(Locked, Generic[A]):
    """Turns a request's samples into features and dense values, with the ids that a file would give."""

    _batch_type: ClassVar[type[KeyedJaggedTensor[Any]]] = KeyedJaggedTensor
    _keeps_state = False

    def __init__(self, spec: Spec) -> None:
        self._use(parse_spec(spec))

    @classmethod
    def _of(cls, spec: _native.Spec) -> Self:
        encoder = cls.__new__(cls)
        encoder._use(spec)
        return encoder

    def _use(self, spec: _native.Spec) -> None:
        self._spec = spec
        self._request = _native.request_create(self._spec)
        self._joins = _native.spec_joins(self._spec)
        self.missing_keys = dict.fromkeys(self._joins, 0)  # for each join, in the latest call
        self._create_lock()

    def __call__(
        self, samples: Iterable[Mapping[str, object]], shared: Mapping[str, object] | None = None
    ) -> tuple[KeyedJaggedTensor[A], A]:
        """Fields go by the names of columns or of features. Shared ones are stored and looked up once."""
        if _arrow.is_arrow(samples):
            if shared:
                raise ValueError("Arrow samples take no shared fields; give each as a column")
            return self._read_arrow(samples)
        fields = _fields(shared or {}), [_fields(sample) for sample in samples]
        with self._lock:
            tensor, dense = _native.request_encode(self._request, *fields)
            if self._joins:
                self.missing_keys = _missing_keys(self._joins, _native.request_missing_keys, self._request)
        features = self._batch_type._of(tensor)
        return features, features._array(dense)

    def _read_arrow(self, samples: _arrow.ArrowData) -> tuple[KeyedJaggedTensor[A], A]:
        read_dense = 1  # KJT_READ_DENSE
        reader = _native.reader_open_arrow(self._spec, read_dense, _arrow.to_stream(samples))
        batches = list(iter(lambda: _native.reader_next(reader, 1 << 16), None))
        if not batches:
            return self([])
        self.missing_keys = _missing_keys(self._joins, _native.reader_missing_keys, reader)
        features = self._batch_type._of(_native.concat_samples([batch[0] for batch in batches]))
        return features, features._array(np.concatenate([batch[1] for batch in batches]))
