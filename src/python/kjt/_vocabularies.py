"""Tables that have a vocabulary. The library owns their rows, which grow in place."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Generic, NamedTuple, cast

import numpy as np

from . import _native, _tables
from ._arrays import INT64, A, Array, ArrayLike, Front, to_numpy, to_raw_ids
from ._configs import BadIdPolicy, BaseEmbeddingConfig
from ._locks import Guard
from ._native import WrongType

STATE_PARTS = ("weight", "vocabulary")  # in a state_dict, after the table's path


class Filled(NamedTuple):
    """Stands in a collection's `weights` for a table that has its ids and rows already."""

    handle: _native.Table


def filled(config: BaseEmbeddingConfig, ids: Array, weight: ArrayLike) -> Filled:
    """The weight has the rows that unknown ids share, and then one for each id."""
    table = GrowingTable(config, _tables.create(config, ids=ids), Guard())
    table.assign(weight)
    return Filled(table.handle)


def start(config: BaseEmbeddingConfig, given: ArrayLike | None, front: Front, guard: Guard) -> GrowingTable:
    """`given` is what the collection's `weights` has for the table."""
    if isinstance(given, Filled):
        return GrowingTable(config, given.handle, guard)
    what = f"table '{config.name}' has a vocabulary, so"
    if given is not None:
        raise ValueError(f"{what} weights cannot tell whose rows they are; use load_state_dict")
    if config.init_fn is not None:
        raise ValueError(f"{what} it has no rows for an init_fn yet; use weight_init_min and weight_init_max")
    seed = front.default_seed() if config.seed is None else config.seed
    return GrowingTable(config, _tables.create(replace(config, seed=seed)), guard)


class GrowingTable:
    """It shares its config and its guard with its collection."""

    def __init__(self, config: BaseEmbeddingConfig, handle: _native.Table, guard: Guard) -> None:
        self.config, self.handle, self.guard = config, handle, guard
        self._row_size = _tables.row_size(config)
        self.is_mapped = not self.weight().flags.writeable
        self.note_seed()

    def note_seed(self) -> None:
        """A stored vocabulary brings its own."""
        self.config.seed = _native.vocabulary_seed(self.handle)

    def require_writable(self) -> None:
        if self.is_mapped:
            raise ValueError(f"table '{self.config.name}' is read-only; to change it, load it without mmap")

    # ---- Rows ----

    def weight(self) -> Array:
        """A view of the rows so far."""
        with self.guard.reading():
            return _tables.weight_of(self.config, _native.table_bytes(self.handle), self._row_size)

    def _encode(self, weight: ArrayLike, num_rows: int) -> Array:
        rows = _tables.stored_bits(weight, "weight")
        if num_rows == 0:  # no plain table is so short, so a row of the same kind is checked instead
            if rows.shape[:1] != (0,):
                raise ValueError(
                    f"table '{self.config.name}' has no rows, but the weight has shape {rows.shape}"
                )
            return self._encode(np.zeros((1, *rows.shape[1:]), rows.dtype), 1)[:0]
        return _tables.store(_tables.without_vocabulary(self.config, num_rows), rows)

    def assign(self, weight: ArrayLike) -> None:
        self.require_writable()
        with self.guard.reading():
            own = self.weight()
            np.copyto(*_tables.common_bytes(own, self._encode(weight, len(own))))

    def stand_in(self) -> _native.Table:
        """A table with the same outputs, which takes any id, and which no optimizer knows."""
        return _tables.create(replace(_tables.without_vocabulary(self.config, 1), bad_ids=BadIdPolicy.SKIP))

    # ---- The whole state ----

    def state(self) -> dict[str, Array]:
        """Copies, since rows mean nothing with the vocabulary of another moment."""
        with self.guard.reading():
            parts = self.weight().copy(), _native.vocabulary_store(self.handle)
        return dict(zip(STATE_PARTS, parts, strict=True))

    def prepare_load(self, state: Mapping[str, ArrayLike], prefix: str = "") -> Callable[[], None]:
        """Checks a state, and gives a call that loads it and cannot fail. Both need the guard for writing."""
        weight_key, words_key = (prefix + part for part in STATE_PARTS)
        if weight_key not in state and words_key not in state:
            return lambda: None
        if weight_key not in state or words_key not in state:
            raise ValueError(f"'{weight_key}' and '{words_key}' can only be loaded together")
        self.require_writable()
        words = to_numpy(state[words_key], f"'{words_key}'")
        if words.dtype != INT64:
            raise WrongType(f"'{words_key}' must be int64, not {words.dtype}")
        shape = _tables.stored_bits(state[weight_key], f"'{weight_key}'").shape
        rows = self._encode(state[weight_key], shape[0] if shape else 0)
        try:
            stored = _native.vocabulary_prepare(self.handle, words.copy(), len(rows))
        except ValueError as error:
            raise ValueError(f"'{words_key}' does not fit table '{self.config.name}': {error}") from None
        ids = _native.vocabulary_ids(stored)
        before, after = (_native.vocabulary_rows(each, ids) for each in (self.handle, stored))
        reassigned = after[before != after]

        def load() -> None:
            _native.vocabulary_replace(self.handle, stored, reassigned)
            np.copyto(*_tables.common_bytes(self.weight(), rows))
            self.note_seed()

        return load

    def load(self, state: Mapping[str, ArrayLike], prefix: str = "") -> None:
        with self.guard.writing():
            self.prepare_load(state, prefix)()

    def reset(self) -> None:
        self.load(GrowingTable(self.config, _tables.create(self.config), Guard()).state())

    def __getstate__(self) -> tuple[BaseEmbeddingConfig, Guard, dict[str, Array]]:
        return self.config, self.guard, self.state()

    def __setstate__(self, pickled: tuple[BaseEmbeddingConfig, Guard, dict[str, Array]]) -> None:
        config, guard, state = pickled
        GrowingTable.__init__(self, config, _tables.create(config), guard)
        self.load(state)


class VocabularyView(Generic[A]):
    """Which ids have a row in a table. It follows later admissions."""

    def __init__(self, table: GrowingTable, front: Front) -> None:
        self._table, self._front = table, front

    def _ask(self, question: Callable[..., Any], *arguments: Array) -> Any:  # noqa: ANN401
        with self._table.guard.reading():
            return question(self._table.handle, *arguments)

    def __len__(self) -> int:
        return cast(int, self._ask(_native.vocabulary_size))

    def ids(self) -> A:
        """As int64, in the order of their rows."""
        return cast(A, self._front.array(self._ask(_native.vocabulary_ids)))

    def rows(self, ids: ArrayLike) -> A:
        """Each id's row in the table's weight, or -1 if it has none of its own."""
        raw = to_raw_ids(ids, "ids")
        return cast(A, self._front.array(self._ask(_native.vocabulary_rows, raw).reshape(raw.shape)))

    def __repr__(self) -> str:
        return f"<the vocabulary of table '{self._table.config.name}', with {len(self)} ids>"
