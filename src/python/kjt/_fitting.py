"""From a log to a trained model, and from a model and a log to metrics or scores."""

from __future__ import annotations

import math
import os
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from . import _arrow, _native
from ._arrays import Array, to_ids
from ._files import open_model, refuse_to_replace
from ._proposing import Proposal, propose_spec
from ._ranking import Ranker, require_rank
from ._reading import Counts, ParsedSpec, Path, Reader, Source, Spec, parse_spec, to_path

_Option: TypeAlias = Any  # one of a Reader's keywords
_NETWORKS = (None, "linear", "fm", "deepfm", "dlrm", "dcn")  # in the order of kjt_network


@dataclass(frozen=True)
class Metrics:
    """What does not apply is None: rmse for a label of 0 and 1, and the other two otherwise."""

    rows: int
    auc: float | None
    log_loss: float | None
    rmse: float | None


@dataclass(frozen=True)
class Trained(Metrics):
    """The saved model's metrics on the held-out rows."""

    # For the spec, if it was proposed. As a keyword, it lets Metrics gain fields.
    reasons: str = field(default="", compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Epoch:
    trial: int  # from 1; a small log is tried under several settings
    network: str
    l2: float
    num_couples: int  # of features, whose pairs of ids have weights of their own
    epoch: int  # of the trial, from 1
    is_best: bool  # of all so far
    held_out: Metrics


def _defined(metrics: _native.Metrics) -> tuple[int, float | None, float | None, float | None]:
    auc, log_loss, rmse = (None if math.isnan(value) else value for value in metrics[1:])
    return metrics[0], auc, log_loss, rmse


def _open(spec: _native.Spec, source: Source, labels: bool, options: Mapping[str, Any]) -> Reader[Array]:
    return Reader(ParsedSpec(spec), source, 1, dense=True, labels=labels, **options)


@contextmanager
def _blaming(model: Path | None, spec: Spec | None) -> Iterator[None]:
    """If the model has no network, that is the fault, whatever columns a log lacks."""
    try:
        yield
    except (KeyError, ValueError):
        if model is not None:
            Ranker(model, spec=spec, mmap=True)
        raise


def _warn_of_skipped_rows(reader: Reader[Array]) -> None:
    counts = Counts(*_native.reader_counts(reader._handle()))
    if counts.bad_rows:
        warnings.warn(f"skipped {counts.bad_rows} bad rows; the first: {counts.first_bad_row}", stacklevel=3)


def _propose(source: Source, **options: _Option) -> Proposal:
    if _arrow.is_arrow(source):
        raise ValueError("a spec is proposed only for a file or bytes, so give one for Arrow data")
    if isinstance(source, str | os.PathLike) and (
        to_path(source) == "-" or stat.S_ISFIFO(os.stat(source).st_mode)
    ):
        raise ValueError("a pipe cannot be read twice, first to propose a spec, so give a spec or its bytes")
    return propose_spec(source, for_training=True, **options)


def train(
    source: Source,
    path: Path,
    *,
    spec: Spec | None = None,
    label: str | int | None = None,
    joins: Path | Iterable[Path] = (),
    header: bool | None = None,
    valid: Source | None = None,
    resume: Path | None = None,
    network: str | None = None,
    dim: int | None = None,
    hidden: Iterable[int] | None = None,
    cross_layers: int | None = None,
    cross_rank: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    l2: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    memory: int | None = None,
    progress: Callable[[Epoch], bool | None] | None = None,
    **file_options: _Option,
) -> Trained:
    """Trains on a file, a folder, bytes or Arrow data as `kjt train` does, and saves the best epoch at path.

    `progress` is told of each epoch, and ends the training by returning False. On KeyboardInterrupt, the best
    model so far is saved before it is raised. Other keywords are a Reader's options for files.
    """
    require_rank("kjt.train")
    path = to_path(path)
    side_files = [joins] if isinstance(joins, str | os.PathLike) else list(joins)
    if network not in _NETWORKS:
        raise ValueError(f"network is {network!r}, not one of {', '.join(map(str, _NETWORKS[1:]))}")
    if l2 is not None and l2 < 0:
        raise ValueError(f"l2 is {l2}, but cannot be negative")
    refuse_to_replace(path, [source, valid, spec, *side_files], "model")
    reasons = ""
    if spec is None and resume is None:
        spec = _propose(source, label=label, header=header, joins=side_files, **file_options)
        reasons, label = spec.reasons, None  # a proposal has only the one label
    elif side_files and spec is None:
        raise ValueError("a resumed model keeps its side tables; for new ones, give a spec")
    elif side_files or header is not None:
        raise ValueError("joins and header are for proposing a spec, but there is one already")

    model = None if resume is None else open_model(resume, spec, None, mmap=False)
    parsed = parse_spec(spec or {}) if model is None else _native.model_spec(model)
    with _blaming(resume, spec):
        rows = _open(parsed, source, True, file_options)
    held_out = None if valid is None else _open(parsed, valid, True, file_options)

    def on_epoch(
        trial: int, name: str, l2: float, couples: int, epoch: int, best: bool, held_out: _native.Metrics
    ) -> bool:
        answer = progress and progress(
            Epoch(trial, name, max(l2, 0), couples, epoch, best, Metrics(*_defined(held_out)))
        )
        return answer is None or bool(answer)

    def on_warning(text: bytes) -> None:
        warnings.warn(text.decode(errors="replace"), stacklevel=3)

    metrics = _native.fit(
        path,
        parsed if model is None else None,
        model,
        rows._handle(),
        None if held_out is None else held_out._handle(),
        on_epoch,
        on_warning,
        None if label is None else str(label),
        _NETWORKS.index(network),
        dim,
        None if hidden is None else to_ids(list(hidden), "hidden"),
        cross_layers,
        cross_rank,
        epochs,
        batch_size,
        lr,
        -1 if l2 == 0 else l2,  # for the library, zero is the default
        seed,
        threads or _native.get_num_threads(),
        memory,
    )
    for reader in filter(None, (rows, held_out)):
        _warn_of_skipped_rows(reader)
    return Trained(*_defined(metrics), reasons=reasons)


def evaluate(model: Path, source: Source, *, spec: Spec | None = None, **file_options: _Option) -> Metrics:
    """Measures a trained model on labelled rows, as `kjt eval` does."""
    require_rank("kjt.evaluate")
    loaded = open_model(model, spec, None, mmap=True)
    with _blaming(model, spec):
        reader = _open(_native.model_spec(loaded), source, True, file_options)
    metrics = _native.evaluate(loaded, reader._handle(), _native.get_num_threads())
    _warn_of_skipped_rows(reader)
    return Metrics(*_defined(metrics))


def predict(
    model: Path, source: Source, *, spec: Spec | None = None, lines: bool = False, **file_options: _Option
) -> Array | tuple[Array, Array]:
    """A float32 score for each sample, as `kjt predict` gives. With `lines`, also where each begins."""
    require_rank("kjt.predict")
    loaded = open_model(model, spec, None, mmap=True)
    with _blaming(model, spec):
        reader = _open(_native.model_spec(loaded), source, False, file_options)
    batches = _native.predict(loaded, reader._handle(), _native.get_num_threads())
    _warn_of_skipped_rows(reader)
    nothing = np.empty(0, np.float32), np.empty(0, np.int64)
    scores, places = map(np.concatenate, zip(nothing, *batches, strict=True))
    return (scores, places) if lines else scores
