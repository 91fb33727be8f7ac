"""TorchRec's two collections.

`Pooled` and `Sequences` do the lookups. They leave it to a `Holder` to keep the weights: `NumpyHolder` here,
and a torch.nn.Module in kjt.torch.
"""

from __future__ import annotations

import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self

import numpy as np

from . import _native, _tables, _vocabularies
from ._arrays import (
    A,
    Array,
    ArrayLike,
    Device,
    Front,
    Held,
    is_bfloat16,
    is_torch,
    needs_grad,
    require_cpu,
    require_type,
    to_floats,
)
from ._batch import KeyedJaggedTensor, handle_of
from ._configs import BaseEmbeddingConfig, EmbeddingBagConfig, EmbeddingConfig
from ._jagged import JaggedTensor
from ._keyed import Blocks, KeyedTensor
from ._locks import Guard, VocabularyGuard
from ._native import WrongType
from ._vocabularies import STATE_PARTS, GrowingTable, VocabularyView

if TYPE_CHECKING:
    from ._training import Optimizer


class BoundTable(NamedTuple):
    place: object  # where and how the rows are stored
    handle: _native.Table


class Bound(NamedTuple):
    """The library's collection on the weights, as they were when `state` was taken."""

    state: object
    handle: _native.Collection
    blocks: Blocks
    features: list[str]
    tables: dict[str, BoundTable]
    forward: Callable[..., Any]  # the library's, under the collection's guard


def _to_write(out: Held) -> Array:
    """The view of a caller's output that the library takes."""
    if is_torch(out):
        if needs_grad(out):
            raise ValueError("out must not require a gradient; the result's values get one")
        sys.modules["torch"].autograd.graph.increment_version(out)
    elif not isinstance(out, np.ndarray):
        raise WrongType(f"out must be an array, not {type(out).__name__}")
    bits = _tables.stored_bits(out, "out")
    if bits.dtype.kind != "f" and not is_bfloat16(out):
        raise WrongType(f"out must be float32 or float16, or bfloat16 in torch, not {out.dtype}")
    return bits


class Holder(ABC):
    _front: ClassVar[Front]
    _attribute: ClassVar[str]  # TorchRec's name for the dict of tables

    @abstractmethod
    def _hold(
        self, configs: list[BaseEmbeddingConfig], rows: list[Held], position_weights: dict[str, Array]
    ) -> None:
        """For a table with a vocabulary, `rows` has its GrowingTable."""

    @abstractmethod
    def _rows(self, name: str) -> Array:
        """A view of a table's weight."""

    @abstractmethod
    def _position_weights(self) -> dict[str, Array]: ...

    @abstractmethod
    def _state(self) -> object:
        """Changes when a weight is replaced or moved. Each lookup takes it, so it must be cheap."""

    @abstractmethod
    def _set_position_weights(self, values: Mapping[str, Array]) -> None: ...

    @abstractmethod
    def _is_frozen(self, name: str) -> bool: ...

    @abstractmethod
    def _note_change(self, name: str) -> None:
        """The library has written to a table's weight."""

    @abstractmethod
    def _note_growth(self, name: str) -> None:
        """A table with a vocabulary may have another number of rows."""

    @abstractmethod
    def _require_in_place(self, name: str) -> None:
        """The weight of a table with a vocabulary must still be a view of the library's rows."""


class Collection(Holder):
    """What both collections do alike. `spec`, `extra` and `metadata` are those of the file it came from."""

    _native_forward: ClassVar[Callable[..., Any]]

    def _set_up(
        self,
        tables: Iterable[BaseEmbeddingConfig],
        config_type: type[BaseEmbeddingConfig],
        device: Device,
        weights: Mapping[str, ArrayLike] | None,
        position_weights: Mapping[str, ArrayLike] | None,
    ) -> None:
        require_cpu(device)
        self._configs: list[Any] = []
        names = set()
        for config in tables:
            require_type(config, config_type, "each table")
            if config.name in names:
                raise ValueError(f"more than one table is named '{config.name}'")
            names.add(config.name)
            config.feature_names = config.feature_names or [config.name]
            self._configs.append(config._copy())
        weights = dict(weights or {})
        if unknown := weights.keys() - names:
            raise KeyError(f"weights has {unknown.pop()!r}, but no table has that name")

        self._guard = VocabularyGuard() if any(each.vocabulary for each in self._configs) else Guard()
        _tables.check_room([each for each in self._configs if not (each.name in weights or each.vocabulary)])
        rows = [self._first_rows(config, weights) for config in self._configs]
        self._growing = {each.config.name: each for each in rows if isinstance(each, GrowingTable)}
        positions = {
            feature: to_floats(given, "position_weights").flatten()
            for feature, given in dict(position_weights or {}).items()
        }
        self._hold(self._configs, rows, positions)
        self.spec: dict[str, Any] | None = None
        self.extra: dict[str, Any] = {}
        self.metadata: dict[str, str] = {}
        self._optimizers: dict[str, weakref.ref[Optimizer]] = {}
        self._bound: Bound | None = None
        self._bind()

    def _first_rows(self, config: BaseEmbeddingConfig, weights: Mapping[str, ArrayLike]) -> Held:
        if config.vocabulary:
            return _vocabularies.start(config, weights.get(config.name), self._front, self._guard)
        if config.name in weights:
            return _tables.adopt(config, weights[config.name])
        return _tables.initial_weight(config, self._front)

    @abstractmethod
    def _create(
        self, tables: list[_native.Table]
    ) -> tuple[_native.Collection, list[tuple[str, str, int]]]: ...

    def _bind(self) -> Bound:
        state, bound = self._state(), self._bound
        if bound is None or bound.state != state:
            tables = {each.name: self._bind_table(each) for each in self._configs}
            handle, outputs = self._create([each.handle for each in tables.values()])
            blocks = Blocks((name for name, _, _ in outputs), (dim for _, _, dim in outputs))
            features = [feature for _, feature, _ in outputs]
            forward = self._guard.for_reading(type(self)._native_forward)
            bound = self._bound = Bound(state, handle, blocks, features, tables, forward)
        return bound

    def _bind_table(self, config: BaseEmbeddingConfig) -> BoundTable:
        """A table whose rows have not moved keeps its handle, which is how an optimizer knows it."""
        if config.vocabulary:
            self._require_in_place(config.name)
            return BoundTable(None, self._growing[config.name].handle)
        rows = self._rows(config.name)
        place = rows.__array_interface__
        if self._bound is not None and self._bound.tables[config.name].place == place:
            return self._bound.tables[config.name]
        return BoundTable(place, _tables.create(config, rows))

    def _compact_table(self, config: BaseEmbeddingConfig) -> _native.Table:
        """On rows with no gaps of the caller's between them."""
        if config.vocabulary:
            return self._bind_table(config).handle
        return _tables.create(config, np.ascontiguousarray(self._rows(config.name)))

    def _stand_in(self, config: BaseEmbeddingConfig) -> _native.Table:
        """An optimizer does not know this handle, and so leaves that table alone."""
        if config.vocabulary:
            return self._growing[config.name].stand_in()
        return _tables.create(config, self._rows(config.name))

    def _optimizer_of(self, name: str) -> Optimizer | None:
        """The latest that was made for this table, if it is still in use."""
        reference = self._optimizers.get(name)
        return None if reference is None else reference()

    def _backward(
        self,
        batch: _native.Tensor,
        grads: list[Array],
        compact: bool,
        optimizer: _native.Optimizer,
        step: bool,
        only: Sequence[str] | None = None,
    ) -> None:
        """Adds to the optimizer's gradient, for all its tables or only those named."""
        bound = self._bind()
        handle = bound.handle
        if only is not None and len(only) < len(bound.tables):
            tables = [
                bound.tables[each.name].handle if each.name in only else self._stand_in(each)
                for each in self._configs
            ]
            handle, _ = self._create(tables)
        if isinstance(self, Pooled):
            _native.ebc_backward(handle, batch, grads[0], optimizer, step)
        else:
            _native.ec_backward(handle, batch, grads, optimizer, step, compact)

    def admit(self, features: KeyedJaggedTensor[Any]) -> None:
        """Counts the batch's ids in each vocabulary, and gives rows to those that are due."""
        if not self._growing:
            raise ValueError("no table has a vocabulary to admit ids to")
        self._admit(features, list(self._growing))

    def _admit(self, features: KeyedJaggedTensor[Any], names: list[str]) -> None:
        handle, batch = self._bind().handle, handle_of(features, "features")
        admit = _native.ebc_admit if isinstance(self, Pooled) else _native.ec_admit
        for name in names:
            self._growing[name].require_writable()
        if len(names) < len(self._growing):
            handle, _ = _native.ec_create([self._growing[name].handle for name in names])
            admit = _native.ec_admit
        with self._guard.writing():
            before = {name: _native.table_num_rows(self._growing[name].handle) for name in names}
            try:
                admit(handle, batch)
            finally:  # an interrupt comes after the admission
                for name, num_rows in before.items():
                    if _native.table_num_rows(self._growing[name].handle) != num_rows:
                        self._note_growth(name)

    def _note_restore(self) -> None:
        """The library has loaded a checkpoint into the tables."""
        for name, table in self._growing.items():
            table.note_seed()
            self._note_growth(name)
        for config in self._configs:
            self._note_change(config.name)

    def _vocabulary(self, name: str) -> VocabularyView[Any]:
        if not self._config(name).vocabulary:
            raise ValueError(f"table '{name}' has no vocabulary")
        return VocabularyView(self._growing[name], self._front)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_bound": None, "_optimizers": {}}

    @property
    def device(self) -> Device:
        return self._front.device

    def _config(self, name: str) -> BaseEmbeddingConfig:
        configs: list[BaseEmbeddingConfig] = self._configs
        for config in configs:
            if config.name == name:
                return config
        raise KeyError(f"no table is named {name!r}")

    def reset_parameters(self) -> None:
        """Seeds the tables again. One with a vocabulary forgets its ids."""
        for config in self._configs:
            if config.vocabulary:
                with self._guard.writing():
                    self._growing[config.name].reset()
                    self._note_growth(config.name)
                self._note_change(config.name)
                continue
            rows = self._rows(config.name)
            stored_as = _tables.FLOAT_TYPES.get(rows.dtype, config.data_type)  # torch's half() changes it
            fresh = _tables.initial_weight(replace(config, data_type=stored_as), self._front)
            np.copyto(*_tables.common_bytes(rows, fresh))

    def _decode(self, name: str) -> Array:
        table = self._bind_table(self._config(name)).handle
        with self._guard.reading():
            return _native.table_read(table)


class Pooled(Collection, Generic[A]):
    _attribute = "embedding_bags"
    _native_forward = _native.ebc_forward
    _keyed_type: ClassVar[type[KeyedTensor[Any]]] = KeyedTensor

    def __init__(
        self,
        tables: Iterable[EmbeddingBagConfig],
        is_weighted: bool = False,
        device: Device = None,
        *,
        weights: Mapping[str, ArrayLike] | None = None,
        position_weights: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        super().__init__()
        self._is_weighted = bool(is_weighted)
        self._set_up(tables, EmbeddingBagConfig, device, weights, position_weights)

    def _create(self, tables: list[_native.Table]) -> tuple[_native.Collection, list[tuple[str, str, int]]]:
        positions = self._position_weights()
        return _native.ebc_create(tables, self._is_weighted, list(positions), list(positions.values()))

    def _with_position_weights(self, values: Mapping[str, Array]) -> _native.Collection:
        """The same tables, with those of the given values that fit in place of the present ones."""
        own = self._position_weights()
        own |= {name: each for name, each in values.items() if name in own and each.shape == own[name].shape}
        tables = [each.handle for each in self._bind().tables.values()]
        return _native.ebc_create(tables, self._is_weighted, list(own), list(own.values()))[0]

    def forward(self, features: KeyedJaggedTensor[Any], *, out: Held | None = None) -> KeyedTensor[A]:
        """A pooled row for each sample: the tables as configured, then each one's features.

        If out is given, the rows are written there, as its float32, float16 or bfloat16.
        """
        bound, batch = self._bind(), handle_of(features, "features")
        if out is None:
            return self._keyed_type._of(bound.blocks, bound.forward(bound.handle, batch, None))
        bound.forward(bound.handle, batch, _to_write(out))
        return self._keyed_type._of(bound.blocks, out)

    def is_weighted(self) -> bool:
        return self._is_weighted

    def embedding_bag_configs(self) -> list[EmbeddingBagConfig]:
        return [config._copy() for config in self._configs]


class Sequences(Collection, Generic[A]):
    _attribute = "embeddings"
    _native_forward = _native.ec_forward
    _jagged_type: ClassVar[type[JaggedTensor[Any]]] = JaggedTensor

    def __init__(
        self,
        tables: Iterable[EmbeddingConfig],
        device: Device = None,
        need_indices: bool = False,
        *,
        weights: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        super().__init__()
        self._need_indices = bool(need_indices)
        self._set_up(tables, EmbeddingConfig, device, weights, None)

    def _create(self, tables: list[_native.Table]) -> tuple[_native.Collection, list[tuple[str, str, int]]]:
        return _native.ec_create(tables)

    def forward(
        self, features: KeyedJaggedTensor[Any], *, compact: bool = False, out: Held | None = None
    ) -> dict[str, JaggedTensor[A]]:
        """A row for each id, and a sequence for each sample.

        If compact, there is a sequence for each stored bag, and the results carry the inverse indices. If out
        is given, the results are its first rows, one feature after another.
        """
        bound, batch = self._bind(), handle_of(features, "features")
        target = None if out is None else _to_write(out)
        scalars, counts = bound.forward(bound.handle, batch, bool(compact), target)
        places = features.index_per_key()
        results, first = {}, 0
        for name, dim, feature, count in zip(
            bound.blocks.keys, bound.blocks.widths, bound.features, counts.tolist(), strict=True
        ):
            end = first + (count * dim if out is None else count)
            rows = scalars[first:end].reshape(-1, dim) if out is None else out[first:end]
            first = end
            _, _, offsets, inverse = _native.tensor_at(batch, places[feature])
            if inverse is not None and not compact:
                offsets, inverse = np.append(0, np.diff(offsets)[inverse].cumsum()), None
            ids = None
            if self._need_indices:
                ids = (features[feature] if compact else features[feature].expand())._values
            results[name] = self._jagged_type._of(rows, ids, offsets, inverse, features._count_dtype)
        return results

    def need_indices(self) -> bool:
        return self._need_indices

    def embedding_configs(self) -> list[EmbeddingConfig]:
        return [config._copy() for config in self._configs]

    def embedding_dim(self) -> int:
        dims: set[int] = {config.embedding_dim for config in self._configs}
        if len(dims) != 1:
            raise ValueError(f"the tables have no one embedding_dim, but {sorted(dims)}")
        return dims.pop()

    def embedding_names_by_table(self) -> list[list[str]]:
        names = iter(self._bind().blocks.keys)
        return [[next(names) for _ in config.feature_names] for config in self._configs]


# ---- Weights in NumPy ----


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
