"""TorchRec's two collections, with their weights in NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, Self

from . import _tables
from ._arrays import Array, ArrayLike, Device, Front, Held, is_torch, require_cpu, to_floats
from ._configs import BaseEmbeddingConfig
from ._lookups import Collection, Pooled, Sequences
from ._vocabularies import STATE_PARTS, GrowingTable, VocabularyView


class Table:
    """One table of a collection. Change its weight in place, or assign another."""

    def __init__(self, config: BaseEmbeddingConfig, weight: Array, replacements: list[int]) -> None:
        self._config, self._weight, self._replacements = config, weight, replacements
        self.num_embeddings, self.embedding_dim = config.num_embeddings, config.embedding_dim

    @property
    def weight(self) -> Array:
        return self._weight

    @weight.setter
    def weight(self, weight: ArrayLike) -> None:
        self._weight = _pinned(_tables.adopt(self._config, weight))
        self._replacements[0] += 1

    def __repr__(self) -> str:
        return f"Table({self.num_embeddings}, {self.embedding_dim}, {self._config.data_type})"


class VocabularyTable(Table):
    """Its weight is a view of the rows so far. One that is assigned is copied into those."""

    def __init__(self, table: GrowingTable) -> None:
        self._config, self._table = table.config, table
        self.num_embeddings, self.embedding_dim = table.config.num_embeddings, table.config.embedding_dim

    @property
    def weight(self) -> Array:
        return self._table.weight()

    @weight.setter
    def weight(self, weight: ArrayLike) -> None:
        self._table.assign(weight)


def _pinned(weight: Held) -> Array:
    """Copies a tensor, whose memory torch frees when it moves it."""
    rows: Array = _tables.stored_bits(weight, "weight").copy() if is_torch(weight) else weight
    return rows


def _prepare_copy(
    key: str, target: Array, given: ArrayLike, table: BaseEmbeddingConfig | None
) -> tuple[Array, Array]:
    """A target, and values whose copy into it cannot fail."""
    if not target.flags.writeable:
        raise ValueError(f"'{key}' is read-only")
    if table is not None:
        return _tables.common_bytes(target, _tables.store(table, given))
    values = to_floats(given, key)
    if values.shape != target.shape:
        raise ValueError(f"'{key}' has shape {values.shape}, but the collection has {target.shape}")
    return target, values


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class NumpyHolder(Collection):
    _front = Front()

    def _hold(
        self, configs: list[BaseEmbeddingConfig], rows: list[Held], position_weights: dict[str, Array]
    ) -> None:
        self._replacements = [0]
        self._tables = {
            config.name: VocabularyTable(weight)
            if config.vocabulary
            else Table(config, _pinned(weight), self._replacements)
            for config, weight in zip(configs, rows, strict=True)
        }
        self._positions = position_weights

    def _rows(self, name: str) -> Array:
        return self._tables[name].weight

    def _position_weights(self) -> dict[str, Array]:
        return {feature: to_floats(each, "position_weights") for feature, each in self._positions.items()}

    def _state(self) -> object:
        if not self._positions:
            return self._replacements[0]
        # The library copies position weights, so it matters what they hold.
        return self._replacements[0], {
            name: each.tobytes() for name, each in self._position_weights().items()
        }

    def _set_position_weights(self, values: Mapping[str, Array]) -> None:
        self._positions.update({name: each.copy() for name, each in values.items()})

    def _is_frozen(self, name: str) -> bool:
        return False

    def _note_change(self, name: str) -> None:
        pass

    def _note_growth(self, name: str) -> None:
        pass

    def _require_in_place(self, name: str) -> None:
        pass

    def to(self, device: Device, non_blocking: bool = False) -> Self:
        require_cpu(device)
        return self

    def eval(self) -> Self:
        return self

    def state_dict(self) -> dict[str, Array]:
        """Views of the weights, under TorchRec's names. A table with a vocabulary gives copies of both."""
        state: dict[str, Array] = {}
        with self._guard.reading():
            for name, table in self._tables.items():
                parts = self._growing[name].state() if name in self._growing else {"weight": table.weight}
                state |= {f"{self._attribute}.{name}.{part}": each for part, each in parts.items()}
        return state | {f"position_weights.{name}": each for name, each in self._positions.items()}

    def load_state_dict(self, state_dict: Mapping[str, ArrayLike], strict: bool = True) -> IncompatibleKeys:
        """Copies weights in, encoding floats as each table stores them. If it fails, nothing has changed."""
        growing = {f"{self._attribute}.{name}.": table for name, table in self._growing.items()}
        configs = {
            f"{self._attribute}.{each.name}.weight": each for each in self._configs if not each.vocabulary
        }
        targets = {key: self._rows(config.name) for key, config in configs.items()}
        targets |= {f"position_weights.{name}": each for name, each in self._positions.items()}
        own = dict.fromkeys([*targets, *(prefix + part for prefix in growing for part in STATE_PARTS)])
        keys = IncompatibleKeys(
            [k for k in own if k not in state_dict], [k for k in state_dict if k not in own]
        )
        if strict and (keys.missing_keys or keys.unexpected_keys):
            raise KeyError(
                f"the state_dict lacks {keys.missing_keys}, and should not have {keys.unexpected_keys}"
            )
        copies = [
            _prepare_copy(key, target, state_dict[key], configs.get(key))
            for key, target in targets.items()
            if key in state_dict
        ]
        with self._guard.writing():
            loads = [table.prepare_load(state_dict, prefix) for prefix, table in growing.items()]
            for load in loads:
                load()
            for target, values in copies:
                target[...] = values
        return keys

    def vocabulary(self, table: str) -> VocabularyView[Array]:
        return self._vocabulary(table)

    def dequantized(self, name: str) -> Array:
        """A float32 copy of a table's rows, however they are stored."""
        return self._decode(name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._tables})"


class EmbeddingBagCollection(Pooled[Array], NumpyHolder):
    """Pools each feature's bags through its tables.

    `weights` gives some tables their rows, in place of seeded ones. `position_weights` gives some features a
    weight for each place in a bag, in place of the batch's weights.

    Rows in the stored form are borrowed, and other floats are encoded. Bytes may be padded to 16 a row.
    """

    __call__ = Pooled.forward

    @property
    def position_weights(self) -> dict[str, Array]:
        return self._positions

    @property
    def embedding_bags(self) -> Mapping[str, Table]:
        return MappingProxyType(self._tables)


class EmbeddingCollection(Sequences[Array], NumpyHolder):
    """Looks up a row for each id. `weights` gives some tables their rows, in place of seeded ones."""

    __call__ = Sequences.forward

    @property
    def embeddings(self) -> Mapping[str, Table]:
        return MappingProxyType(self._tables)
