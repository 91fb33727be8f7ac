"""From TorchRec's managed-collision modules to vocabularies."""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from . import _tables
from ._arrays import Array, Held
from ._configs import BaseEmbeddingConfig, Vocabulary
from ._foreign import Foreign, behaviour_of, refuse, snapshot
from ._vocabularies import Filled, filled


class _Map(NamedTuple):
    vocabulary: Vocabulary
    capacity: int
    ids: Array
    rows: Array  # of each id, in TorchRec's table
    unknown_row: int | None  # if all unknown ids read one


def _read_sorted(module: Foreign, what: str) -> _Map:
    if module._input_hash_func is not None:
        refuse(f"{what} has an input_hash_func, so it does not keep raw ids")
    if module._output_global_offset:
        refuse(f"{what} is a shard")
    if module._zch_size < 2:
        refuse(f"{what} has no room for an id")
    ids, first = np.unique(snapshot(module._mch_sorted_raw_ids, what).numpy(), return_index=True)
    rows = snapshot(module._mch_remapped_ids_mapping, what).numpy()[first]
    taken = ids != np.iinfo(np.int64).max
    eviction = "lru" if type(module._eviction_policy).__name__ == "LRU_EvictionPolicy" else "lfu"
    last = module._zch_size - 1
    return _Map(Vocabulary(eviction=eviction), last, ids[taken], rows[taken], last)


def _undo_dispatch(mapper: Foreign, stored: Array, slots: Array) -> Array:
    """A slot may keep only what is left of an id once its bucket has been chosen."""
    if not mapper._inference_dispatch_div_train_world_size:
        return stored
    buckets: Array = np.searchsorted(mapper._train_rank_offsets.cpu().numpy(), slots, "right") - 1
    block = -(-mapper._input_hash_size // mapper._buckets)
    ids: Array = stored + buckets * block if block else stored * mapper._buckets + buckets
    return ids


def _probe(module: Foreign, identities: Foreign, ids: Array) -> Array:
    """The slot in which the module finds each id, or -1."""
    torch = sys.modules["torch"]
    values, sizes, offsets = module.input_mapper(torch.from_numpy(ids))
    slots: Array = torch.ops.fbgemm.zero_collision_hash(
        input=values,
        identities=identities,
        max_probe=module._max_probe,
        circular_probe=True,
        readonly=True,
        local_sizes=sizes,
        offsets=offsets,
        disable_fallback=True,
        opt_in_prob=module._opt_in_prob,
        num_reserved_slots=module.get_reserved_slots_per_bucket(),
    )[0].numpy()
    return slots


def _read_hashed(module: Foreign, what: str) -> _Map:
    if module.is_sharded:
        refuse(f"{what} is a shard")
    identities = snapshot(module._hash_zch_identities, what)
    if str(identities.dtype) != "torch.int64":
        refuse(f"{what} keeps hashes of {identities.dtype}, not raw ids")
    stored = identities.numpy()[:, 0]
    slots = np.flatnonzero(stored != -1)
    ids = _undo_dispatch(module.input_mapper, stored[slots], slots)
    # The state_dict lacks the settings that say where an id belongs, so it may have been loaded under others.
    if lost := len(ids) and np.count_nonzero(_probe(module, identities, ids) != slots):
        refuse(
            f"{what} does not find {lost} of the ids that it holds; give it the settings it was trained with"
        )
    vocabulary = Vocabulary(
        unknown="skip" if module._disable_fallback else "shared",
        eviction="none" if module._eviction_policy_name_copy is None else "lru",
    )
    return _Map(vocabulary, len(stored), ids, slots, None)


_READERS = {
    "torchrec.modules.mc_modules.MCHManagedCollisionModule": _read_sorted,
    "torchrec.modules.hash_mc_modules.HashZchManagedCollisionModule": _read_hashed,
}


def managers_of(collection: Foreign) -> dict[str, Foreign]:
    """For each table. Its forward pairs them by their order, whatever their keys."""
    if behaviour_of(collection) != "torchrec.modules.mc_modules.ManagedCollisionCollection":
        refuse(f"its collisions are managed by a {behaviour_of(collection)}")
    modules, tables = collection._managed_collision_modules, collection._table_to_features
    if len(modules) != len(tables):
        refuse(f"it has {len(modules)} managed-collision modules for {len(tables)} tables")
    for feature, count in Counter(collection._feature_names).items():
        if count > 1:
            refuse(f"its tables share the feature '{feature}', and so read each other's row numbers")
    return dict(zip(tables, modules.values(), strict=True))


def with_vocabulary(
    config: BaseEmbeddingConfig, weight: Held, module: Foreign
) -> tuple[BaseEmbeddingConfig, Filled]:
    """The table that gives each id the row that the module sends it to."""
    what = f"the managed-collision module of table '{config.name}'"
    behaviour = behaviour_of(module, "remap", "preprocess")
    if behaviour not in _READERS:
        refuse(f"{what} is a {behaviour}")
    if config.padding_idx is not None:
        refuse(f"table '{config.name}' has both a padding_idx and managed collisions")
    if module.output_size() != config.num_embeddings:
        refuse(f"{what} is for {module.output_size()} rows, not {config.num_embeddings}")
    found = _READERS[behaviour](module, what)
    stored, order = _tables.stored_bits(weight, "weight"), np.argsort(found.rows)
    num_shared = int(found.vocabulary.unknown == "shared")
    rows = np.zeros((num_shared + len(order), stored.shape[1]), stored.dtype)
    np.take(stored, found.rows[order], 0, rows[num_shared:])
    if found.unknown_row is not None:
        rows[0] = stored[found.unknown_row]
    config = replace(config, num_embeddings=found.capacity, vocabulary=found.vocabulary)
    return config, filled(config, found.ids[order], rows)
