"""A model that takes deltas while threads read it."""

from __future__ import annotations

import threading
import weakref
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self

from . import _files, _native
from ._arrays import Front, Held
from ._batch import KeyedJaggedTensor
from ._jagged import JaggedTensor
from ._keyed import KeyedTensor
from ._lookups import Bound, gather, layout_of, pool
from ._reading import Path, Spec, existing, parse_spec


class AlreadyAppliedError(ValueError):
    """The live model has that delta already, and is unchanged."""


class _Holding(threading.local):
    def __init__(self) -> None:
        self.snapshots: set[weakref.ref[Snapshot]] = set()


class Snapshot:
    """A live model between two deltas, for one `with` block. It holds up `apply`, but no reader."""

    _handle: _native.Snapshot | None = None

    def __init__(self, live: LiveModel) -> None:
        self._live = live
        self._token = {weakref.ref(self)}  # one that is dropped leaves by itself

    def __enter__(self) -> Self:
        if self._handle is not None:
            raise ValueError("the snapshot has been entered already")
        vars(self).pop("_parts", None)
        self._holder = self._live._holding.snapshots  # another thread may be the one to leave
        self.num_deltas, self._borrowed, self._ebc, self._ec, self._handle = _native.live_enter(
            self._live._handle
        )
        self._holder |= self._token
        return self

    def __exit__(self, *exception: object) -> None:
        # Ctrl-C is raised only at calls, so none comes between these steps.
        if self._handle is not None:
            handle, self._handle = self._handle, None
            self._holder -= self._token
            _native.live_leave(handle)

    def _model(self) -> _native.Model:
        if self._handle is None:
            raise ValueError("use a snapshot inside `with live.snapshot() as now:`")
        return self._borrowed

    def __call__(
        self, features: KeyedJaggedTensor[Any], *, compact: bool = False, out: Held | None = None
    ) -> _files.Output:
        """What the model's collection gives. With both kinds: the pair, and `out` is for the pooled one."""
        self._model()
        live, results = self._live, list[Any]()
        if self._ebc is not None:
            bound = Bound(None, self._ebc, *live._layouts[0], {}, _native.ebc_forward)
            results.append(pool(bound, live._keyed_type, features, out))
        if self._ec is not None:
            bound = Bound(None, self._ec, *live._layouts[1], {}, _native.ec_forward)
            results.append(
                gather(bound, live._jagged_type, features, bool(compact), None if results else out)
            )
        return results[0] if len(results) == 1 else tuple(results)

    @cached_property
    def _parts(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
        return _files.read_parts(self._model(), self._live._front)

    @property
    def spec(self) -> dict[str, Any]:
        return self._parts[0]

    @property
    def extra(self) -> dict[str, Any]:
        """Copies of the other tensors."""
        return self._parts[1]

    @property
    def metadata(self) -> dict[str, str]:
        return self._parts[2]


class LiveModel:
    """Threads may call it while another applies deltas. They never wait, and each call sees one model.

    `spec` and `prefix` are as for `load`. A mapped base may be larger than memory, and keeps changed rows
    beside it. Without `mmap`, they take the place of the old ones. The file is never changed.
    """

    _front: ClassVar[Front] = Front()
    _keyed_type: ClassVar[type[KeyedTensor[Any]]] = KeyedTensor
    _jagged_type: ClassVar[type[JaggedTensor[Any]]] = JaggedTensor

    def __init__(
        self, path: Path, *, spec: Spec | None = None, prefix: str | None = None, mmap: bool = True
    ) -> None:
        self._handle = _native.live_open(
            existing(path), None if spec is None else parse_spec(spec), prefix, bool(mmap)
        )
        self._holding = _Holding()
        with self.snapshot() as now:
            self._layouts = [layout_of(outputs) for outputs in _native.model_outputs(now._model())]

    def __call__(
        self, features: KeyedJaggedTensor[Any], *, compact: bool = False, out: Held | None = None
    ) -> _files.Output:
        """What the model's collection gives. With both kinds: the pair, and `out` is for the pooled one."""
        with Snapshot(self) as now:
            return now(features, compact=compact, out=out)

    def snapshot(self) -> Snapshot:
        """For several calls on one model, or to read its `spec`, `extra` and `metadata`."""
        return Snapshot(self)

    def apply(self, delta: Path) -> None:
        """Returns once no call is left on the earlier model.

        Raises ValueError, and changes nothing, if the delta is for another base, out of order, cut short or
        damaged; and AlreadyAppliedError if it is that.
        """
        if any(each() for each in self._holding.snapshots.copy()):
            raise RuntimeError("apply waits for every snapshot, so leave this thread's first")
        try:
            message = _native.live_apply(self._handle, existing(delta))
        except KeyError as absent:  # such as a ranker's network
            raise ValueError(absent.args[0]) from None
        if message:
            raise AlreadyAppliedError(message)

    @property
    def num_deltas(self) -> int:
        with self.snapshot() as now:
            return now.num_deltas

    def __reduce__(self) -> NoReturn:
        raise TypeError("a kjt.LiveModel cannot be pickled or copied; open its base again")

    def __repr__(self) -> str:
        outputs = [name for blocks, _ in self._layouts for name in blocks.keys]
        return f"LiveModel({outputs}, num_deltas={self.num_deltas})"
