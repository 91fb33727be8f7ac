"""Objects that serve one thread at a time, and what becomes of them in a forked child."""

from __future__ import annotations

import os
import threading
import weakref
from typing import ClassVar, NoReturn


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


_everyone: weakref.WeakSet[Locked] = weakref.WeakSet()


def _recover_everyone() -> None:
    for each in _everyone:
        each._recover_from_fork()


os.register_at_fork(after_in_child=_recover_everyone)
