"""The lookups of TorchRec's two collections.

`Pooled` and `Sequences` leave it to a `Holder` to keep the weights: NumPy arrays in kjt, and a
torch.nn.Module in kjt.torch.
"""

from __future__ import annotations

import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple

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
    is_dlpack,
    is_torch,
    needs_grad,
    require_type,
    to_floats,
)
from ._batch import KeyedJaggedTensor, handle_of
from ._configs import BaseEmbeddingConfig, EmbeddingBagConfig, EmbeddingConfig, output_names
from ._jagged import JaggedTensor
from ._keyed import Blocks, KeyedTensor
from ._locks import Guard, VocabularyGuard
from ._native import WrongType
from ._vocabularies import GrowingTable, VocabularyView

if TYPE_CHECKING:
    from ._files import Baseline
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
    elif not (isinstance(out, np.ndarray) or is_dlpack(out)):
        raise WrongType(f"out must be an array, not {type(out).__name__}")
    bits = _tables.stored_bits(out, "out")
    if is_dlpack(out) and not bits.flags.writeable:
        raise ValueError(
            "out is read-only as NumPy takes it through DLPack: writing needs NumPy 2.2.5 and a writable "
            "DLPack 1.0 export. Pass a NumPy array or a torch tensor instead"
        )
    if bits.dtype.kind != "f" and not is_bfloat16(out):
        raise WrongType(
            f"out must be float32 or float16, or bfloat16 in torch, not {getattr(out, 'dtype', bits.dtype)}"
        )
    return bits


def _written(out: Held, target: Array) -> Held:
    """The caller's output itself, if results can be cut from that."""
    return target if is_dlpack(out) else out


def layout_of(outputs: list[tuple[str, str, int]]) -> tuple[Blocks, list[str]]:
    """From the name, feature and dim of each output."""
    blocks = Blocks((name for name, _, _ in outputs), (dim for _, _, dim in outputs))
    return blocks, [feature for _, feature, _ in outputs]


def pool(
    bound: Bound, kind: type[KeyedTensor[A]], features: KeyedJaggedTensor[Any], out: Held | None
) -> KeyedTensor[A]:
    batch = handle_of(features, "features")
    if out is None:
        return kind._of(bound.blocks, bound.forward(bound.handle, batch, None))
    target = _to_write(out)
    bound.forward(bound.handle, batch, target)
    return kind._of(bound.blocks, _written(out, target))


def _gather_rows(bound: Bound, batch: _native.Tensor, compact: bool, out: Held | None) -> list[Held]:
    target = None if out is None else _to_write(out)
    scalars, counts = bound.forward(bound.handle, batch, compact, target)
    out = None if target is None else _written(out, target)
    outputs, first = [], 0
    for dim, count in zip(bound.blocks.widths, counts.tolist(), strict=True):
        end = first + (count * dim if out is None else count)
        outputs.append(scalars[first:end].reshape(-1, dim) if out is None else out[first:end])
        first = end
    return outputs


def gather(
    bound: Bound,
    kind: type[JaggedTensor[A]],
    features: KeyedJaggedTensor[Any],
    compact: bool,
    out: Held | None,
    with_ids: bool = False,
) -> dict[str, JaggedTensor[A]]:
    batch = handle_of(features, "features")
    outputs = _gather_rows(bound, batch, compact, out)
    places, results = features.index_per_key(), {}
    for name, feature, rows in zip(bound.blocks.keys, bound.features, outputs, strict=True):
        _, _, offsets, inverse = _native.tensor_at(batch, places[feature])
        if inverse is not None and not compact:
            offsets, inverse = np.append(0, np.diff(offsets)[inverse].cumsum()), None
        ids = None
        if with_ids:
            ids = (features[feature] if compact else features[feature].expand())._values
        results[name] = kind._of(rows, ids, offsets, inverse, features._count_dtype)
    return results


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

    def _is_blank(self, name: str) -> bool:
        """Whether a table is on torch's meta device, and has no rows yet."""
        return False

    def _note_optimizer(self) -> None:  # noqa: B027
        """A table has got one."""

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
    _baseline: Baseline | None = None

    def _set_up(
        self,
        tables: Iterable[BaseEmbeddingConfig],
        config_type: type[BaseEmbeddingConfig],
        device: Device,
        weights: Mapping[str, ArrayLike] | None,
        position_weights: Mapping[str, ArrayLike] | None,
    ) -> None:
        on_meta = self._front.is_meta(device)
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
        seeded = [each for each in self._configs if not (each.name in weights or each.vocabulary)]
        blanks = {each.name: self._front.blank(*_tables.layout_of(each)) for each in seeded if on_meta}
        _tables.check_room([] if on_meta else seeded)
        rows = [
            blanks[config.name] if config.name in blanks else self._first_rows(config, weights)
            for config in self._configs
        ]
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
        if not blanks:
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
            if bound and bound.tables != tables and self._baseline:
                self._baseline.note_new_weights()
            forward = self._guard.for_reading(type(self)._native_forward)
            bound = self._bound = Bound(state, handle, *layout_of(outputs), tables, forward)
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
        return {**self.__dict__, "_bound": None, "_optimizers": {}, "_baseline": None}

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
            if self._is_blank(config.name):
                continue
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
        return pool(self._bind(), self._keyed_type, features, out)

    def _look_up(self, features: KeyedJaggedTensor[Any], compact: bool) -> list[Array]:
        """The result's bare matrix."""
        bound = self._bind()
        return [bound.forward(bound.handle, handle_of(features, "features"), None)]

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
        return gather(self._bind(), self._jagged_type, features, bool(compact), out, self._need_indices)

    def _look_up(self, features: KeyedJaggedTensor[Any], compact: bool) -> list[Array]:
        """The results' bare matrices."""
        return _gather_rows(self._bind(), handle_of(features, "features"), compact, None)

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
        return output_names(self._configs)
