"""From the raw fields of a user and many candidates to their scores."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from . import _arrow, _native
from ._arrays import Array, to_numpy
from ._batch import handle_of
from ._live import LiveModel
from ._native import WrongType
from ._reading import Encoder, Path, Spec, _fields, _missing_keys

Fields: TypeAlias = Mapping[str, Any]
Candidates: TypeAlias = Iterable[Fields] | Fields | _arrow.ArrowData  # rows, or a dict of columns
Column: TypeAlias = list[Any] | tuple[Any, ...] | Array
_Ranking: TypeAlias = tuple[Array | None, Array]


def require_rank(user: str) -> None:
    if not hasattr(_native, "ranker_create"):
        raise ImportError(f"{user} needs libkjt-rank, and this kjt was built with -Drank=disabled")


# ---- Candidates as columns ----

_READ_IN_PLACE = {np.dtype(each) for each in (np.int32, np.int64, np.uint64, np.float32, np.float64)}
_WIDER = {"b": np.int32, "i": np.int64, "u": np.uint64, "f": np.float64}


def _is_read_in_place(array: Array) -> bool:
    flags = array.flags
    return array.dtype in _READ_IN_PLACE and 0 < array.ndim <= 2 and flags.c_contiguous and flags.aligned


def _column(name: str, given: Any) -> Column:  # noqa: ANN401
    if (type(given) is np.ndarray and _is_read_in_place(given)) or isinstance(given, list | tuple):
        return given
    # These have gaps, which would turn an array's integers into floats.
    if hasattr(given, "to_pylist"):
        return list(given.to_pylist())
    if hasattr(given, "isna") and isinstance(given.dtype, np.dtype) and given.dtype.kind in _WIDER:
        return _column(name, np.asarray(given))
    if hasattr(given, "isna"):
        return [None if is_gap else item for item, is_gap in zip(given, given.isna(), strict=True)]
    if hasattr(given, "to_list"):
        return list(given.to_list())
    array = given if isinstance(given, np.ma.MaskedArray) else to_numpy(given, f"column '{name}'")
    if array.ndim == 0:
        raise WrongType(
            f"column '{name}' must have a value for each candidate; what they have in common goes in shared"
        )
    if array.dtype.kind == "M":  # finer units would become plain integers
        return list(array.astype("datetime64[us]").tolist())
    if array.dtype.kind not in _WIDER or array.ndim > 2 or isinstance(array, np.ma.MaskedArray):
        return list(array.tolist())
    dtype = array.dtype.newbyteorder("=")
    return np.require(array, dtype if dtype in _READ_IN_PLACE else _WIDER[dtype.kind], ("C", "A"))


def _count_rows(columns: Mapping[str, Column]) -> int:
    lengths = {len(column): name for name, column in columns.items()}
    if len(lengths) > 1:
        found = " and ".join(f"'{name}' has {length}" for length, name in lengths.items())
        raise ValueError(f"columns must have one length, but {found}")
    return next(iter(lengths), 0)


def _rows_of(columns: Mapping[str, Column]) -> list[Fields]:
    """None is an empty cell in a column, where in a row it is no field at all."""
    return [
        {name: "" if cell is None else cell for name, cell in zip(columns, cells, strict=True)}
        for cells in zip(*columns.values(), strict=True)
    ]


def _columns_of(rows: list[Fields]) -> dict[str, Column] | None:
    """If all rows have the same fields."""
    if set(map(type, rows)) != {dict} or set(map(len, rows)) != {len(rows[0])}:
        return None
    try:
        columns: dict[str, Column] = {name: list(map(itemgetter(name), rows)) for name in rows[0]}
    except KeyError:
        return None
    lacking = (type(None), list, tuple)  # an empty list is no field either
    for column in columns.values():
        may_lack = not set(map(type, column)).isdisjoint(lacking)
        if may_lack and any(type(cell) in lacking and not cell for cell in column):
            return None
    return columns


def _arrow_columns(table: _arrow.ArrowData) -> Fields:
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    if names is None:
        raise ValueError("only a table can go with shared fields; give each as a column of this Arrow data")
    return {name: table[name] for name in names}


# ---- Scoring ----


class _Scorer:
    """One thread's."""

    def __init__(self, ranker: _native.Ranker, live: LiveModel, threads: int) -> None:
        self.handle = _native.scorer_create(ranker, threads)
        self._ranker, self._live = ranker, live
        self._encoding: tuple[_native.Spec, Encoder[Array]] | None = None
        self._used_encoder = False

    def _encoder(self) -> Encoder[Array]:
        """For the spec and side tables as they are now."""
        with self._live.snapshot() as now:
            if self._encoding is None or not _native.is_spec_of(self._encoding[0], now._model()):
                spec = _native.model_spec(now._model())
                self._encoding = spec, Encoder._of(spec)
        return self._encoding[1]

    def rank(self, candidates: Candidates, shared: Fields | None, k: int | None) -> _Ranking:
        if _arrow.is_arrow(candidates):
            table: _arrow.ArrowData = candidates
            if not shared:
                return self._rank_rows(table, None, k)
            candidates = _arrow_columns(table)
        if isinstance(candidates, Mapping):
            given = {name: _column(name, column) for name, column in candidates.items()}
            ranking = self._rank_columns(given, _count_rows(given), shared, k)
            return ranking or self._rank_rows(_rows_of(given), shared, k)
        rows = list(candidates)
        columns = _columns_of(rows)
        ranking = self._rank_columns(columns, len(rows), shared, k) if columns else None
        return ranking or self._rank_rows(rows, shared, k)

    def _rank_columns(
        self, columns: Mapping[str, Column], count: int, shared: Fields | None, k: int | None
    ) -> _Ranking | None:
        self._used_encoder = False
        parts = [part for pair in columns.items() for part in pair]
        return _native.scorer_rank_columns(self.handle, _fields(shared or {}), parts, count, k)

    def _rank_rows(self, rows: Iterable[Fields], shared: Fields | None, k: int | None) -> _Ranking:
        self._used_encoder = True
        while True:  # again, if a delta has changed the spec in between
            encoder = self._encoder()
            features, dense = encoder(rows, shared)
            ranking = _native.scorer_rank_batch(self.handle, handle_of(features, "features"), dense, k)
            if self._encoder() is encoder:
                return ranking

    def missing_keys(self) -> dict[str, int]:
        if self._used_encoder and self._encoding:
            return dict(self._encoding[1].missing_keys)
        with self._live.snapshot() as now:
            joins = _native.spec_joins(_native.model_spec(now._model()))
        return _missing_keys(joins, _native.scorer_missing_keys, self.handle)


class Ranker:
    """Scores candidates with a model that holds a network. Any number of threads may share one.

    It takes a path, with `spec`, `prefix` and `mmap` as for `load`, or a LiveModel, whose deltas it follows.
    A call uses up to `threads` threads; 0 means the default.
    """

    def __init__(
        self,
        path: Path | LiveModel,
        *,
        spec: Spec | None = None,
        prefix: str | None = None,
        mmap: bool = False,
        threads: int = 1,
    ) -> None:
        require_rank("kjt.Ranker")
        if isinstance(path, LiveModel) and (spec is not None or prefix is not None or mmap):
            raise ValueError("give spec, prefix and mmap to the LiveModel")
        self._live = (
            path if isinstance(path, LiveModel) else LiveModel(path, spec=spec, prefix=prefix, mmap=mmap)
        )
        try:
            self._handle = _native.ranker_create(self._live._handle)
        except KeyError as absent:
            raise ValueError(f"{path}: {absent.args[0]}") from None
        self._outputs, self._threads = list(self._live._layouts[0][0].keys), threads
        self._own = threading.local()
        self._scorer()  # checks the number of threads

    def _scorer(self) -> _Scorer:
        if not hasattr(self._own, "scorer"):
            self._own.scorer = _Scorer(self._handle, self._live, self._threads)
        scorer: _Scorer = self._own.scorer
        return scorer

    def score(self, candidates: Candidates, shared: Fields | None = None) -> Array:
        """A float32 for each candidate: a probability if the label was 0 or 1, and otherwise in its units.

        Candidates are a dict of columns, which is fastest, a list of dicts, or Arrow data. Fields go by the
        names of columns or of features. The work on shared ones, such as the user's, is done once.
        """
        return self._scorer().rank(candidates, shared, None)[1]

    def top_k(self, candidates: Candidates, k: int, shared: Fields | None = None) -> tuple[Array, Array]:
        """The positions and scores of the best k candidates: the best first, and equals in their order."""
        if k is None:
            raise WrongType("k: expected an integer, not None")
        positions, scores = self._scorer().rank(candidates, shared, k)
        assert positions is not None
        return positions, scores

    def apply(self, delta: Path) -> None:
        """As LiveModel.apply. Other threads go on scoring."""
        self._live.apply(delta)

    @property
    def network(self) -> str:
        return _native.ranker_describe(self._handle)[0]

    @property
    def gives_probabilities(self) -> bool:
        return _native.ranker_describe(self._handle)[1]

    @property
    def missing_keys(self) -> dict[str, int]:
        """For each join, the candidates of this thread's latest call that found no row in its table."""
        return self._scorer().missing_keys()

    @property
    def unknown_ids(self) -> dict[str, int]:
        """For each feature, the ids of this thread's latest call that its vocabulary did not know."""
        return self._by_output(_native.scorer_strange_ids(self._scorer().handle)[0])

    @property
    def bad_ids(self) -> dict[str, int]:
        """The same for ids outside their table."""
        return self._by_output(_native.scorer_strange_ids(self._scorer().handle)[1])

    def _by_output(self, counts: Array) -> dict[str, int]:
        return dict(zip(self._outputs, counts.tolist() or [0] * len(self._outputs), strict=True))

    def __repr__(self) -> str:
        return f"Ranker(network={self.network!r}, features={self._outputs})"
