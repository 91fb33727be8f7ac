"""Model files: plain safetensors, under TorchRec's tensor names."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _extras, _native, _tables
from ._arrays import Array, ArrayLike, Front, to_floats, to_numpy
from ._batch import KeyedJaggedTensor, handle_of
from ._collections import EmbeddingBagCollection, EmbeddingCollection
from ._configs import EmbeddingBagConfig, EmbeddingConfig, Vocabulary
from ._locks import Guard, holding
from ._lookups import Collection, Pooled, Sequences
from ._native import WrongType
from ._reading import Path, SavedSpec, Spec, existing, parse_spec, to_path
from ._vocabularies import Filled

Loaded: TypeAlias = Any  # a collection, or a pair of them: pooled, then sequence
Output: TypeAlias = Any  # what a collection of kjt or TorchRec returns, or a pooled matrix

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
) -> tuple[_native.Spec | None, list[_extras.Extra], list[str], list[str]]:
    """What a file holds beside its tables. Each part defaults to what the collection was loaded with."""
    if spec is None and first.spec and any(first.spec.get(part) for part in ("features", "dense", "labels")):
        inputs = first.spec.copy()
        for field in _MODEL_FIELDS:
            inputs.pop(field, None)
        spec = inputs
    metadata = dict(first.metadata if metadata is None else metadata)
    extras = [_extras.write(*each) for each in dict(first.extra if extra is None else extra).items()]
    return None if spec is None else parse_spec(spec), extras, list(metadata), list(metadata.values())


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


def init(spec: Spec, path: Path, *, seed: int = 0) -> None:
    """Writes a model with the spec's tables drawn from the seed. It streams, so they may exceed memory."""
    _native.model_init(parse_spec(spec), to_path(path), seed)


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
    model = _native.model_load(existing(path), None if spec is None else parse_spec(spec), prefix, bool(mmap))
    text, tables, position_weights, extras, metadata_keys, metadata_values = _native.model_parts(model)
    saved = json.loads(text)
    if "joins" in saved:
        saved = SavedSpec(saved, _native.model_spec(model))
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
    front = front or pooled_type._front
    extra = {name: _extras.read(front, dtype, shape, data) for name, dtype, shape, data in extras}
    metadata = dict(zip(metadata_keys, metadata_values, strict=True))
    for each in collections:
        each.spec, each.extra, each.metadata = saved, extra, metadata
    return collections[0] if len(collections) == 1 else tuple(collections)


def load(path: Path, *, spec: Spec | None = None, prefix: str | None = None, mmap: bool = False) -> Loaded:
    """The file's collection, with `spec`, `extra` and `metadata` set. If it has both kinds, the pair.

    A plain dump of a TorchRec state_dict needs a `spec`, and a `prefix` if several modules have a table
    of the same name. For one in shards, give its index or their folder. With `mmap`, rows are read only when
    a lookup needs them, and cannot be changed.
    """
    return load_as(EmbeddingBagCollection, EmbeddingCollection, path, spec, prefix, mmap)


def verify(path: Path, tolerance: float | None = None) -> float:
    """Checks every byte against the file's checksums, and then looks up its recorded batch, if it has one.

    Returns the largest relative difference from the record. Raises ValueError if the file is damaged, or if
    that is above the tolerance, by default what rounding explains; and KeyError if there is nothing to check.
    """
    return _native.model_verify(existing(path), tolerance)
