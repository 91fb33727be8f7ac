"""Model files: plain safetensors, under TorchRec's tensor names."""

from __future__ import annotations

import json
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from . import _extras, _native, _tables
from ._arrays import Array, ArrayLike, Front, to_floats, to_numpy
from ._batch import KeyedJaggedTensor, handle_of
from ._collections import EmbeddingBagCollection, EmbeddingCollection
from ._configs import EmbeddingBagConfig, EmbeddingConfig, Vocabulary
from ._locks import Guard, Hold, holding
from ._lookups import Collection, Pooled, Sequences
from ._native import WrongType
from ._reading import Path, SavedSpec, Spec, existing, parse_spec, to_path
from ._vocabularies import Filled

Loaded: TypeAlias = Any  # a collection, or a pair of them: pooled, then sequence
Output: TypeAlias = Any  # what a collection of kjt or TorchRec returns, or a pooled matrix

_OtherParts: TypeAlias = tuple["_native.Spec | None", list[_extras.Extra], list[str], list[str]]
_MODEL_FIELDS = ("tables", "weighted", "position_weights")


def _compact(collection: Collection) -> _native.Collection:
    """Gaps between rows would be saved too."""
    return collection._create([collection._compact_table(each) for each in collection._configs])[0]


def read_pooled(collection: Collection, output: Output, what: str) -> Array:
    if hasattr(output, "keys"):  # by name, since TorchRec's quantised modules reorder their columns
        blocks = [to_numpy(output[name], what) for name in collection._bind().blocks.keys]
        output = np.concatenate(blocks, 1)
    return to_floats(output, what)


def read_sequences(collection: Collection, output: Output, what: str) -> list[Array]:
    if not isinstance(output, Mapping):
        raise WrongType(f"{what} must be a dict, with a matrix for each output")
    results = [output[name] for name in collection._bind().blocks.keys]
    return [to_floats(each.values() if hasattr(each, "lengths") else each, what) for each in results]


def one_of_each_kind(given: Collection | Sequence[Collection], taker: str) -> list[Collection]:
    collections: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    kinds = [(isinstance(each, Pooled), isinstance(each, Sequences)) for each in collections]
    if not kinds or (False, False) in kinds or len(set(kinds)) < len(kinds):
        raise WrongType(f"{taker} takes a collection of kjt's, or a list with one of each kind")
    return collections


def guards_of(collections: list[Collection]) -> list[Guard]:
    """In the order in which every thread takes them."""
    return [each._guard for each in sorted(collections, key=lambda each: each._attribute) if each._growing]


def other_parts(
    first: Collection,
    spec: Spec | None,
    extra: Mapping[str, ArrayLike] | None,
    metadata: Mapping[str, str] | None,
) -> _OtherParts:
    """What a file holds beside its tables. Each part defaults to what the collection was loaded with."""
    if spec is None and first.spec and any(first.spec.get(part) for part in ("features", "dense", "labels")):
        inputs = first.spec.copy()
        for field in _MODEL_FIELDS:
            inputs.pop(field, None)
        spec = inputs
    metadata = dict(first.metadata if metadata is None else metadata)
    extras = [_extras.write(*each) for each in dict(first.extra if extra is None else extra).items()]
    return None if spec is None else parse_spec(spec), extras, list(metadata), list(metadata.values())


def whole_model(
    collections: list[Collection],
    spec: Spec | None,
    extra: Mapping[str, ArrayLike] | None,
    metadata: Mapping[str, str] | None,
) -> tuple[_native.Collection | None, _native.Collection | None, *_OtherParts]:
    """The pooled collection, the other, and the rest."""
    handles = {isinstance(each, Pooled): each._bind().handle for each in collections}
    return handles.get(True), handles.get(False), *other_parts(collections[0], spec, extra, metadata)


def _tracking(collections: list[Collection]) -> Hold:
    return holding([each._guard.tracking for each in sorted(collections, key=lambda each: each._attribute)])


def _can_train(collection: Collection) -> bool:
    weights = (collection._rows(each.name) for each in collection._configs)
    return any(rows.flags.writeable and rows.dtype != np.uint8 for rows in weights)


class Baseline:
    """What the next delta starts from. The collections hold it, from their latest save or load on."""

    def __init__(
        self,
        collections: list[Collection],
        path: Path,
        spec: Spec | None = None,
        extra: Mapping[str, ArrayLike] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        own = weakref.ref(self)

        def note_loss(_: object) -> None:
            if (baseline := own()) is not None:
                baseline._give_up("one of its two collections is gone")

        self._owners = [weakref.ref(each, note_loss) for each in collections]
        self._path, self._given = os.path.realpath(to_path(path)), (spec, extra, metadata)
        self._tracker: _native.Tracker | str
        with _tracking(collections):
            try:
                if any(map(_can_train, collections)):
                    self._tracker = _native.tracker_create(*whole_model(collections, spec, extra, metadata))
                else:
                    self._give_up("none of its tables could train")
            except (ValueError, OSError, MemoryError) as failure:  # of no concern to those who write no delta
                self._give_up(str(failure))
            for each in collections:
                each._baseline = self

    def _give_up(self, reason: str) -> None:
        """The tracker and what was given keep tensors alive."""
        self._tracker, self._given = reason, (None, None, None)

    def _collections(self) -> list[Collection]:
        return [owner for each in self._owners if (owner := each()) is not None]

    def note_new_weights(self) -> None:
        if not any(each._optimizer_of(name) for each in self._collections() for name in each._optimizers):
            self._give_up("a weight was replaced while there was no optimizer")

    def save_delta(
        self,
        path: Path,
        spec: Spec | None,
        extra: Mapping[str, ArrayLike] | None,
        metadata: Mapping[str, str] | None,
    ) -> None:
        refuse_to_replace(to_path(path), [self._path], "delta")
        collections = self._collections()
        with holding([guard.reading for guard in guards_of(collections)]), _tracking(collections):
            if any(each._baseline is not self for each in collections):
                self._give_up("one of its collections was saved alone since")
            tracker = self._tracker
            if isinstance(tracker, str):
                raise ValueError(f"a delta needs a base, and the latest save or load is none: {tracker}")
            given = (
                self._given[0] if spec is None else spec,
                self._given[1] if extra is None else extra,
                self._given[2] if metadata is None else metadata,
            )
            _native.tracker_save_delta(tracker, to_path(path), *whole_model(collections, *given))
            self._given = given


def save(
    collection: Collection | Sequence[Collection],
    path: Path,
    spec: Spec | None = None,
    extra: Mapping[str, ArrayLike] | None = None,
    *,
    metadata: Mapping[str, str] | None = None,
    batch: KeyedJaggedTensor[Any] | None = None,
    expected: Output = None,
) -> None:
    """Writes a collection, or one of each kind, so that path holds either the old file or the whole new one.

    `spec` says how columns become features, and `extra` holds other tensors, such as dense layers. They and
    `metadata` default to what the collection was loaded with. `batch` is recorded for `verify`, with
    `expected`: what training gave for it, in a list for two collections. It defaults to kjt's result.
    """
    collections = one_of_each_kind(collection, "save")
    outputs = expected if isinstance(collection, list | tuple) else [expected]
    if expected is not None and batch is None:
        raise ValueError("expected needs the batch that gave it")
    if outputs is not None and not (isinstance(outputs, list | tuple) and len(outputs) == len(collections)):
        raise ValueError("expected must be a list, with an output for each collection")

    ebc = ec = pooled = sequences = None
    for each, output in zip(collections, outputs or [None] * len(collections), strict=True):
        if isinstance(each, Pooled):
            ebc, pooled = _compact(each), None if output is None else read_pooled(each, output, "expected")
        else:
            ec, sequences = (
                _compact(each),
                None if output is None else read_sequences(each, output, "expected"),
            )

    parts = other_parts(collections[0], spec, extra, metadata)
    recorded = None if batch is None else handle_of(batch, "batch")
    with holding([guard.reading for guard in guards_of(collections)]):
        _native.model_save(to_path(path), ebc, ec, *parts, recorded, pooled, sequences, None)
        Baseline(collections, path, spec, extra, metadata)


def init(spec: Spec, path: Path, *, seed: int = 0) -> None:
    """Writes a model with the spec's tables drawn from the seed. It streams, so they may exceed memory."""
    _native.model_init(parse_spec(spec), to_path(path), seed)


def refuse_to_replace(path: str, inputs: Iterable[object], output: str) -> None:
    for each in inputs if os.path.exists(path) else ():
        if isinstance(each, str | os.PathLike) and os.path.exists(each) and os.path.samefile(each, path):
            raise ValueError(f"the {output} would replace the input {to_path(each)}")


def open_model(path: Path, spec: Spec | None, prefix: str | None, mmap: bool) -> _native.Model:
    return _native.model_load(existing(path), None if spec is None else parse_spec(spec), prefix, bool(mmap))


def read_parts(model: _native.Model, front: Front) -> tuple[dict[str, Any], dict[str, Any], dict[str, str]]:
    """Copies of its spec, extras and metadata."""
    text, _, _, extras, keys, values = _native.model_parts(model)
    spec = json.loads(text)
    return (
        SavedSpec(spec, _native.model_spec(model)) if "joins" in spec else spec,
        {name: _extras.read(front, dtype, shape, data) for name, dtype, shape, data in extras},
        dict(zip(keys, values, strict=True)),
    )


def _config(table: dict[str, Any]) -> EmbeddingBagConfig | EmbeddingConfig:
    same = ("num_embeddings", "embedding_dim", "name", "data_type", "feature_names", "padding_idx", "bad_ids")
    fields = {name: table[name] for name in (*same, "weight_init_min", "weight_init_max") if name in table}
    fields["layout"] = table.get("row_layout") or "torch"
    if settings := table.get("vocabulary"):
        # The spec spells out that unknown ids share no rows. A Vocabulary leaves its default.
        fields["vocabulary"] = Vocabulary(**settings | {"unknown_rows": settings["unknown_rows"] or 1})
    return (
        EmbeddingBagConfig(**fields, pooling=table["pooling"])
        if table["kind"] == "bag"
        else EmbeddingConfig(**fields)
    )


def load_as(
    pooled_type: type[Pooled[Any]],
    sequences_type: type[Sequences[Any]],
    path: Path,
    spec: Spec | None,
    prefix: str | None,
    mmap: bool,
    front: Front | None = None,
) -> Loaded:
    model = open_model(path, spec, prefix, mmap)
    saved, extra, metadata = read_parts(model, front or pooled_type._front)
    _, tables, position_weights, *_ = _native.model_parts(model)
    bags: list[EmbeddingBagConfig] = []
    sequences: list[EmbeddingConfig] = []
    weights: dict[type, dict[str, Array | Filled]] = {EmbeddingBagConfig: {}, EmbeddingConfig: {}}
    for table, (handle, size) in zip(saved.get("tables", ()), tables, strict=True):
        config = _config(table)
        weights[type(config)][config.name] = (
            Filled(handle)
            if config.vocabulary
            else _tables.weight_of(config, _tables.loaded_bytes(handle, mmap), size)
        )
        if isinstance(config, EmbeddingBagConfig):
            bags.append(config)
        else:
            sequences.append(config)

    collections: list[Collection] = []
    if bags or not sequences:
        weighted, positions = saved.get("weighted", False), dict(position_weights)
        collections.append(
            pooled_type(bags, weighted, weights=weights[EmbeddingBagConfig], position_weights=positions)
        )
    if sequences:
        collections.append(sequences_type(sequences, weights=weights[EmbeddingConfig]))
    for each in collections:
        each.spec, each.extra, each.metadata = saved, extra, metadata
    if not mmap:
        Baseline(collections, path)
    return collections[0] if len(collections) == 1 else tuple(collections)


def load(path: Path, *, spec: Spec | None = None, prefix: str | None = None, mmap: bool = False) -> Loaded:
    """The file's collection, with `spec`, `extra` and `metadata` set. If it has both kinds, the pair.

    A plain dump of a TorchRec state_dict needs a `spec`, and a `prefix` if several modules have a table
    of the same name. For one in shards, give its index or their folder. With `mmap`, rows are read only when
    a lookup needs them, and cannot be changed.

    Extras are saved again as they came. NumPy gets bf16 as float32, and floats of 8 bits or fewer as bytes.
    """
    return load_as(EmbeddingBagCollection, EmbeddingCollection, path, spec, prefix, mmap)


def verify(path: Path, tolerance: float | None = None) -> float:
    """Checks every byte against the file's checksums, and then looks up its recorded batch, if it has one.

    Returns the largest relative difference from the record. Raises ValueError if the file is damaged, or if
    that is above the tolerance, by default what rounding explains; and KeyError if there is nothing to check.
    """
    return _native.model_verify(existing(path), tolerance)


def diff(old: Path, new: Path, path: Path, *, spec: Spec | None = None, prefix: str | None = None) -> None:
    """Writes the delta between two models, as `kjt diff` does. `spec` and `prefix` are as for `load`."""
    refuse_to_replace(to_path(path), [old, new], "delta")
    _native.model_diff(
        open_model(old, spec, prefix, True), open_model(new, spec, prefix, True), to_path(path)
    )


def apply(
    model: Path,
    deltas: Path | Iterable[Path],
    path: Path,
    *,
    spec: Spec | None = None,
    prefix: str | None = None,
) -> list[str]:
    """Folds deltas into a model, as `kjt apply` does. Returns those that it had already, and passed over."""
    paths = [existing(each) for each in ([deltas] if isinstance(deltas, str | os.PathLike) else deltas)]
    refuse_to_replace(to_path(path), paths, "model")
    skipped = _native.model_apply(open_model(model, spec, prefix, True), paths, to_path(path))
    return list(compress(paths, skipped))
