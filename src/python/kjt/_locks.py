"""What keeps threads apart, and what becomes of it in a forked child."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, ClassVar, NoReturn, TypeAlias

Hold: TypeAlias = AbstractContextManager[Any]


class _Abandoned:
    """Stands for a lock whose holder did not come along into this process."""

    def __init__(self, owner: str) -> None:
        self._owner = owner

    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            f"another thread was using this {self._owner} when the process forked, so the child cannot use it"
        )

    def __exit__(self, *exception: object) -> None:
        pass


class Locked:
    """Serves one thread at a time."""

    _keeps_state: ClassVar[bool] = True  # between calls, so that half of one leaves it broken
    _lock: threading.RLock | _Abandoned

    def _create_lock(self) -> None:
        self._lock = threading.RLock()
        _everyone.add(self)

    def _recover_from_fork(self) -> None:
        if isinstance(self._lock, _Abandoned):
            return
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = _Abandoned(type(self).__name__) if self._keeps_state else threading.RLock()


class Guard(Locked):
    """For a collection without vocabularies, whose lookups need no guard."""

    _keeps_state = False

    def __init__(self) -> None:
        self._create_lock()

    def tracking(self) -> Hold:
        """For the marks on changed rows. Take it last."""
        return self._lock

    def reading(self) -> Hold:
        return nullcontext()

    def writing(self) -> Hold:
        return nullcontext()

    def for_reading(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def __reduce__(self) -> tuple[type[Guard], tuple[()]]:
        return type(self), ()


class VocabularyGuard(Guard):
    """Admits any number of readers, or one writer. Either may nest, but a reader must not begin to write.

    Each thread reads under a lock of its own, and a writer takes them all.
    """

    def __init__(self) -> None:
        self._gate: threading.RLock | _Abandoned = threading.RLock()
        self._readers: dict[int, Any] = {}
        self._is_wanted = False
        self._writer: int | None = None
        super().__init__()

    def reading(self) -> Hold:
        own: Any = self._readers.get(threading.get_ident())
        # Readers queue behind a writer, which would otherwise never get its turn.
        if own is None or (self._is_wanted and not own._is_owned()):
            with self._gate:
                own = self._readers.setdefault(threading.get_ident(), threading.RLock())
        return own  # type: ignore[no-any-return]

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._gate, ExitStack() as locks:
            before = self._is_wanted, self._writer
            try:
                self._is_wanted = True
                for each in self._readers.values():
                    locks.enter_context(each)
                self._writer = threading.get_ident()
                yield
            finally:
                self._is_wanted, self._writer = before

    def for_reading(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def guarded(*arguments: object) -> object:
            with self.reading():
                return function(*arguments)

        return guarded

    def _recover_from_fork(self) -> None:
        super()._recover_from_fork()
        if self._writer == threading.get_ident() or isinstance(self._gate, _Abandoned):
            return
        self._gate = threading.RLock() if self._writer is None else _Abandoned("vocabulary")
        self._readers, self._is_wanted = {}, False


@contextmanager
def holding(holds: list[Callable[[], Hold]]) -> Iterator[None]:
    with ExitStack() as stack:
        for hold in holds:
            stack.enter_context(hold())
        yield


_everyone: weakref.WeakSet[Locked] = weakref.WeakSet()


def _recover_everyone() -> None:
    for each in _everyone:
        each._recover_from_fork()


os.register_at_fork(after_in_child=_recover_everyone)
