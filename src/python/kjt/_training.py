"""Sparse optimizers."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from . import _files, _native
from ._arrays import Array, ArrayLike, Held, to_choice, to_names
from ._batch import KeyedJaggedTensor, handle_of
from ._collections import EmbeddingBagCollection, EmbeddingCollection
from ._files import Output
from ._locks import Hold, Locked, holding
from ._lookups import Collection, Pooled, Sequences
from ._reading import Path, Spec, existing, to_path

# In the order of their C enums. Each algorithm has the names of its state.
ALGORITHMS = {
    "sgd": (),
    "adagrad": ("sum",),
    "rowwise_adagrad": ("sum",),
    "adam": ("exp_avg", "exp_avg_sq"),
}
_DECAY_MODES = (None, "l2", "decoupled")


@dataclass(frozen=True)
class Settings:
    """An optimizer's arguments with every default filled in, and its steps so far."""

    algorithm: str
    lr: float
    eps: float
    betas: tuple[float, float]
    weight_decay: float
    decay_mode: str | None
    max_gradient: float | None
    scale_grad_by_freq: bool
    seed: int
    steps: int


def create(tables: list[_native.Table], settings: Settings) -> _native.Optimizer:
    beta1, beta2 = settings.betas
    return _native.optimizer_create(
        tables,
        to_choice(settings.algorithm, list(ALGORITHMS), "algorithm"),
        to_choice(settings.decay_mode, _DECAY_MODES, "decay_mode"),
        settings.lr,
        settings.eps,
        beta1,
        beta2,
        settings.weight_decay,
        settings.max_gradient,
        bool(settings.scale_grad_by_freq),
        settings.seed,
        settings.steps,
    )


class Optimizer(Locked):
    """Trains a collection's tables, or those of a list with one collection of each kind.

    A step updates each row that was used, once, and no other row. A call that fails changes nothing. With
    kjt.torch's collections, autograd accumulates here instead of in each `weight.grad`.

    `tables` names the tables to train. The default is all but those whose weight does not require a gradient.

    `algorithm` is "sgd", "adagrad", "rowwise_adagrad" or "adam", and `decay_mode` "l2" or "decoupled", which
    is Adam's default. `max_gradient` clamps each element of a gradient, and `seed` is for the rounding of
    16-bit rows. Threads may share an optimizer, but it cannot be pickled or copied.
    """

    def __init__(
        self,
        collection: Collection | Sequence[Collection],
        algorithm: str = "sgd",
        lr: float = 0.01,
        *,
        eps: float = 1e-8,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        decay_mode: str | None = None,
        max_gradient: float | None = None,
        scale_grad_by_freq: bool = False,
        seed: int = 0,
        tables: Iterable[str] | None = None,
    ) -> None:
        self._collections = _files.one_of_each_kind(collection, "Optimizer")
        self._owners = {config.name: each for each in self._collections for config in each._configs}
        if len(self._owners) < sum(len(each._configs) for each in self._collections):
            raise ValueError("the two collections' tables must have distinct names")
        if tables is None:
            tables = [name for name, owner in self._owners.items() if not owner._is_frozen(name)]
        settings = Settings(
            algorithm, lr, eps, betas, weight_decay, decay_mode, max_gradient, scale_grad_by_freq, seed, 0
        )
        self._create_lock()  # the library's calls release the GIL
        self._guards = _files.guards_of(self._collections)
        self._names: list[str] = []
        names = to_names(tables, "tables")
        if not names:
            raise ValueError("there is no table to train")
        with self._between_admissions():
            self._adopt(create(self._find_tables(names), settings))

    def _between_admissions(self) -> Hold:
        """The optimizer's lock and more, since an admission changes state and pending gradient."""
        if not self._guards:
            return self._lock
        return holding([lambda: self._lock, *(guard.reading for guard in self._guards)])

    def _find_tables(self, names: Sequence[str]) -> list[_native.Table]:
        bound = {name: each for owner in self._collections for name, each in owner._bind().tables.items()}
        if unknown := [name for name in names if name not in bound]:
            raise KeyError(f"no table is named {unknown[0]!r}")
        return [bound[name].handle for name in names]

    def _adopt(self, handle: _native.Optimizer) -> None:
        for name in self._names:
            if self._owners[name]._optimizer_of(name) is self:
                del self._owners[name]._optimizers[name]
        self._handle, self._names = handle, _native.optimizer_tables(handle)
        self._tables = self._find_tables(self._names)
        for name in self._names:
            self._owners[name]._optimizers[name] = weakref.ref(self)
            self._owners[name]._note_optimizer()

    def _current(self) -> _native.Optimizer:
        """A weight that was replaced or moved is a new table to the library, so the state must follow it."""
        tables = self._find_tables(self._names)
        if tables != self._tables:
            if any(len(rows) for rows, _ in self.pending().values()):
                raise ValueError(
                    "a weight was replaced or moved while a gradient was pending; call zero_grad"
                )
            moved = create(tables, self.settings)
            for index in range(len(tables)):
                old, new = (_native.optimizer_state(each, index) for each in (self._handle, moved))
                for values, target in zip(old, new, strict=True):
                    np.copyto(target, values)
            self._handle, self._tables = moved, tables
        return self._handle

    # ---- Training ----

    def _backward(
        self,
        collection: Collection,
        batch: _native.Tensor,
        grads: list[Array],
        compact: bool,
        *,
        step: bool = False,
        only: Sequence[str] | None = None,
    ) -> None:
        with self._between_admissions():
            collection._backward(batch, grads, compact, self._current(), step, only)
            if step:
                self._note_step()

    def _note_step(self) -> None:
        for name in self._names:
            self._owners[name]._note_change(name)

    def _through(self, batch: KeyedJaggedTensor[Any], grad: Output, compact: bool, step: bool) -> None:
        kind = Sequences if isinstance(grad, Mapping) else Pooled
        collection = next(
            (each for each in self._collections if isinstance(each, kind)), self._collections[0]
        )
        if isinstance(collection, Pooled):
            grads = [_files.read_pooled(collection, grad, "grad")]
        else:
            grads = _files.read_sequences(collection, grad, "grad")
        self._backward(collection, handle_of(batch, "batch"), grads, bool(compact), step=step)

    def accumulate(self, batch: KeyedJaggedTensor[Any], grad: Output, *, compact: bool = False) -> None:
        """Adds to the pending gradient. `grad` is the gradient of the collection's output for this batch.

        For pooled tables it is a matrix or KeyedTensor; for sequences, a dict of matrices or JaggedTensors.
        """
        self._through(batch, grad, compact, step=False)

    def update(self, batch: KeyedJaggedTensor[Any], grad: Output, *, compact: bool = False) -> None:
        """`accumulate`, then `step`."""
        self._through(batch, grad, compact, step=True)

    def step(self) -> None:
        """Applies the pending gradient, and clears it."""
        with self._between_admissions():
            _native.optimizer_step(self._current())
            self._note_step()

    def zero_grad(self) -> None:
        """Clears the pending gradient without a step."""
        with self._between_admissions():
            _native.optimizer_discard(self._handle)

    # ---- Looking inside ----

    def pending(self) -> dict[str, tuple[Held, Held]]:
        """For each table, copies of the distinct rows that have a gradient, in rising order, and of that."""
        result = {}
        with self._between_admissions():
            for index, name in enumerate(self._names):
                rows, gradient = _native.optimizer_pending(self._handle, index)
                front = self._owners[name]._front
                result[name] = front.array(rows), front.array(gradient)
        return result

    def state(self, table: str) -> dict[str, Held]:
        """Writable views of a table's float32 state, under PyTorch's names."""
        with self._between_admissions():
            if table not in self._names:
                raise KeyError(f"the optimizer trains no table named {table!r}")
            arrays = _native.optimizer_state(self._current(), self._names.index(table))
            names = ALGORITHMS[self.settings.algorithm]
        return dict(zip(names, map(self._owners[table]._front.array, arrays), strict=True))

    @property
    def settings(self) -> Settings:
        with self._lock:
            values = _native.optimizer_settings(self._handle)
        algorithm, mode, lr, eps, beta1, beta2, decay, limit, by_frequency, seed, steps = values
        return Settings(
            list(ALGORITHMS)[algorithm], lr, eps, (beta1, beta2), decay, _DECAY_MODES[mode], limit or None,
            by_frequency, seed, steps,
        )  # fmt: skip

    @property
    def lr(self) -> float:
        return self.settings.lr

    @lr.setter
    def lr(self, lr: float) -> None:
        with self._lock:
            _native.optimizer_set_lr(self._handle, lr)

    def __repr__(self) -> str:
        return f"Optimizer({self._names}, {self.settings})"

    # ---- Checkpoints ----

    def __reduce__(self) -> NoReturn:
        raise TypeError("a kjt.Optimizer cannot be pickled or copied; use its save and load")

    def save(
        self,
        path: Path,
        spec: Spec | None = None,
        extra: Mapping[str, ArrayLike] | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """Writes what kjt.save does for the collections, and with it the optimizer's settings and state."""
        with self._between_admissions():
            handle = self._current()
            model = _files.whole_model(self._collections, spec, extra, metadata)
            _native.model_save(to_path(path), *model, None, None, None, handle)
            _files.Baseline(self._collections, path, spec, extra, metadata)

    def save_delta(
        self,
        path: Path,
        spec: Spec | None = None,
        extra: Mapping[str, ArrayLike] | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """Writes what has changed in the model since its last save, load or delta.

        The other arguments are as for `save`, and default to those last given. The state is left out.

        No thread may train meanwhile. Ctrl-C takes effect once the file is written, so give the next delta a
        new name.
        """
        with self._lock:
            self._current()
            baseline, *others = {each._baseline for each in self._collections}
            if baseline is None or others:
                raise ValueError(
                    "a delta needs a base: first save or load the optimizer's collections, together"
                )
            baseline.save_delta(path, spec, extra, metadata)

    def load(self, path: Path) -> None:
        """Resumes from a checkpoint of the same tables. Its settings replace the optimizer's.

        The collections get its weights, in place, and its `spec`, `extra` and `metadata`.
        """
        front = self._collections[0]._front
        loaded = _files.load_as(EmbeddingBagCollection, EmbeddingCollection, path, None, None, True, front)
        stored = loaded[0] if isinstance(loaded, tuple) else loaded
        positions = stored._position_weights()
        with self._lock, holding([guard.writing for guard in self._guards]):
            ebc = ec = None
            for each in self._collections:
                if isinstance(each, Pooled):
                    ebc = each._with_position_weights(positions)
                else:
                    ec = each._bind().handle
            self._adopt(_native.checkpoint_restore(existing(path), ebc, ec))
            for each in self._collections:
                each._note_restore()
        for each in self._collections:
            each.spec, each.extra, each.metadata = stored.spec, stored.extra, stored.metadata
            if isinstance(each, Pooled):
                each._set_position_weights(positions)
        with self._between_admissions():
            _files.Baseline(self._collections, path)
