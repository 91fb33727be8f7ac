"""The names of kjt, returning torch tensors. The collections are torch.nn.Modules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, Self, TypeAlias, cast

import numpy as np
import torch

from . import (
    BadIdPolicy,
    DataType,
    EmbeddingBagConfig,
    EmbeddingConfig,
    Optimizer,
    PoolingType,
    RowLayout,
    Rows,
    Vocabulary,
    _autograd,
    _batch,
    _collections,
    _files,
    _functional,
    _jagged,
    _keyed,
    _native,
    _reading,
    _torchrec,
    get_num_threads,
    init,
    isa,
    last_bad_ids,
    last_unknown_ids,
    propose_spec,
    save,
    set_num_threads,
    to_torchrec,
    transforms,
    verify,
)
from ._arrays import Array, ArrayLike, Held, needs_grad, placement, to_floats
from ._configs import BaseEmbeddingConfig
from ._foreign import Foreign
from ._tables import stored_bits
from ._torch_front import TORCH_FRONT
from ._torch_tables import Table, VocabularyTable
from ._vocabularies import VocabularyView

__all__ = [
    "BadIdPolicy",
    "DataType",
    "EmbeddingBagCollection",
    "EmbeddingBagConfig",
    "EmbeddingCollection",
    "EmbeddingConfig",
    "Encoder",
    "JaggedTensor",
    "KeyedJaggedTensor",
    "KeyedTensor",
    "Optimizer",
    "PoolingType",
    "Reader",
    "RowLayout",
    "Rows",
    "Vocabulary",
    "embedding",
    "embedding_bag",
    "from_torchrec",
    "get_num_threads",
    "init",
    "isa",
    "last_bad_ids",
    "last_unknown_ids",
    "load",
    "propose_spec",
    "save",
    "set_num_threads",
    "to_torchrec",
    "transforms",
    "verify",
]

_P = ParamSpec("_P")
_Batch: TypeAlias = _batch.KeyedJaggedTensor[Any]
_Entries: TypeAlias = _Batch | _jagged.JaggedTensor[Any]


def _tracked(parts: Iterable[_Entries]) -> bool:
    return any(needs_grad(each._values) or needs_grad(each._weights) for each in parts)


def _join_entries(parts: Iterable[_Entries]) -> tuple[torch.Tensor, torch.Tensor | None]:
    """As in the library, a part with no entries has no say in their type."""
    filled = [each for each in parts if len(each._values) or _tracked([each])]
    weights = [each._weights for each in filled if each._weights is not None]
    values = TORCH_FRONT.concatenate([each._values for each in filled])
    return values, TORCH_FRONT.concatenate(weights) if weights else None


def _refuse_tracing() -> None:
    if torch.jit.is_tracing():
        raise ValueError("torch.jit.trace would record this lookup's result as a constant; use kjt.save")


def _own_batch(features: Foreign) -> _Batch:
    """TorchRec's own batches are taken too, since its data sets make them."""
    if isinstance(features, _batch.KeyedJaggedTensor) or not _torchrec.is_batch(features):
        return cast(_Batch, features)
    return cast(_Batch, from_torchrec(features))


class JaggedTensor(_jagged.JaggedTensor[torch.Tensor]):
    __slots__ = ()
    _front = TORCH_FRONT


class KeyedJaggedTensor(_batch.KeyedJaggedTensor[torch.Tensor]):
    __slots__ = ()
    _front = TORCH_FRONT
    _jagged_type = JaggedTensor

    @classmethod
    def _move(cls, parts: Sequence[_Batch], operation: Callable[[Sequence[_Batch]], _Batch]) -> Self:
        """Does an operation on the entries' positions, and then lets torch gather the entries by those."""
        starts = np.cumsum([0, *(len(each._values) for each in parts)])
        twins = [
            _batch.KeyedJaggedTensor(**each._arguments(start + np.arange(len(each._values)), None))
            for each, start in zip(parts, starts, strict=False)
        ]
        moved = operation(twins)
        values, weights = (None if each is None else each[moved._values] for each in _join_entries(parts))
        return cls(**moved._arguments(values, weights))

    def permute(self, indices: ArrayLike, indices_tensor: object = None) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].permute(indices))
        return super().permute(indices)

    def select_keys(self, keys: Iterable[str]) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].select_keys(keys))
        return super().select_keys(keys)

    def select(self, samples: ArrayLike | slice) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].select(samples))
        return super().select(samples)

    def expand(self) -> Self:
        if _tracked([self]):
            return self._move([self], lambda twins: twins[0].expand())
        return super().expand()

    @classmethod
    def _concat(cls, join: Callable[[list[_native.Tensor]], _native.Tensor], given: Iterable[_Batch]) -> Self:
        parts = list(given)
        joined = super()._concat(join, parts)  # checks the parts
        if _tracked(parts):
            return cls._move(parts, lambda twins: _batch.KeyedJaggedTensor._concat(join, twins))
        return joined

    @classmethod
    def from_jt_dict(cls, jt_dict: Mapping[str, _jagged.JaggedTensor[Any]]) -> Self:
        joined = super().from_jt_dict(jt_dict)
        if _tracked(jt_dict.values()):
            return cls(**joined._arguments(*_join_entries(jt_dict.values())))
        return joined


class KeyedTensor(_keyed.KeyedTensor[torch.Tensor]):
    __slots__ = ()
    _front = TORCH_FRONT


class _TorchHolder(_collections.Collection, torch.nn.Module):
    """Torch may replace or move a weight at any time, so each lookup checks where they lie."""

    _front = TORCH_FRONT

    def _hold(
        self, configs: list[BaseEmbeddingConfig], rows: list[Held], position_weights: dict[str, Array]
    ) -> None:
        tables = {
            config.name: VocabularyTable(weight) if config.vocabulary else Table(config, weight)
            for config, weight in zip(configs, rows, strict=True)
        }
        setattr(self, self._attribute, torch.nn.ModuleDict(tables))
        if position_weights:
            self.position_weights = torch.nn.ParameterDict(
                [
                    (name, torch.nn.Parameter(torch.from_numpy(each)))
                    for name, each in position_weights.items()
                ]
            )

    def _rows(self, name: str) -> Array:
        weight = self._modules[self._attribute][name].weight
        if weight.ndim == 2 and weight.stride(1) != 1:
            weight.data = weight.data.contiguous()
        return stored_bits(weight, f"the weight of table '{name}'")

    def _position_weights(self) -> dict[str, Array]:
        given = self._modules.get("position_weights", {})
        return {feature: to_floats(each, "position_weights") for feature, each in given.items()}

    def _state(self) -> object:
        state = [placement(weight) for weight in self._weights().values()]
        if "position_weights" in self._modules:
            state += [(name, each.tobytes()) for name, each in self._position_weights().items()]
        return state

    def _weights(self) -> dict[str, torch.Tensor]:
        # Straight from the dictionaries, because Module.__getattr__ takes longer than a small table's lookup.
        tables = self._modules[self._attribute]._modules
        try:
            return {name: (table._parameters or table._buffers)["weight"] for name, table in tables.items()}
        except KeyError:
            raise ValueError("a table's weight is pruned or parametrized, which kjt cannot follow") from None

    def _tensors(self) -> list[torch.Tensor]:
        return [*self.parameters(), *self.buffers()]

    def _set_position_weights(self, values: Mapping[str, Array]) -> None:
        with torch.no_grad():
            for name, each in values.items():
                self.position_weights[name].copy_(torch.from_numpy(each))

    def _is_frozen(self, name: str) -> bool:
        weight = self._modules[self._attribute][name].weight
        return bool(weight.is_floating_point() and not weight.requires_grad)

    def _note_change(self, name: str) -> None:
        torch.autograd.graph.increment_version(self._modules[self._attribute][name].weight)

    def _note_growth(self, name: str) -> None:
        self._modules[self._attribute][name]._follow()

    def _require_in_place(self, name: str) -> None:
        table = self._modules[self._attribute][name]
        if not (isinstance(table, VocabularyTable) and table._is_in_place(self._growing[name])):
            raise ValueError(
                f"table '{name}' has a vocabulary, so its weight cannot be replaced or moved; change it in "
                "place, or assign to the table's weight, which copies"
            )

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        for name in self._growing:  # before any other table is converted
            self._modules[self._attribute][name]._refuse_conversion(fn)
        return cast(Self, super()._apply(fn, recurse))

    def _admit_while_training(self, features: _Batch) -> None:
        """Only to tables that learn. Others would get rows that stay random, at the cost of trained ones."""
        tables, weights = self._modules[self._attribute]._modules, self._weights()
        if names := [name for name in self._growing if tables[name].training and weights[name].requires_grad]:
            self._admit(features, names)

    def admit(self, features: _Batch) -> None:
        """As in kjt, and in any mode."""
        super().admit(_own_batch(features))

    def vocabulary(self, table: str) -> VocabularyView[torch.Tensor]:
        return self._vocabulary(table)

    def dequantized(self, name: str) -> torch.Tensor:
        """A float32 copy of a table's rows, however they are stored."""
        return torch.from_numpy(self._decode(name))


class EmbeddingBagCollection(_collections.Pooled[torch.Tensor], _TorchHolder):
    _keyed_type = KeyedTensor

    def forward(
        self, features: _Batch, *, out: torch.Tensor | None = None
    ) -> _keyed.KeyedTensor[torch.Tensor]:
        _refuse_tracing()
        features = _own_batch(features)
        if self._growing and self.training:
            self._admit_while_training(features)
        pooled = super().forward(features, out=out)
        if torch.is_grad_enabled():
            positions = dict(self._modules.get("position_weights", {}).items())
            pooled._values = _autograd.record_pooled(
                self, self._weights(), positions, features, pooled._values, self._tensors
            )
        return pooled


class EmbeddingCollection(_collections.Sequences[torch.Tensor], _TorchHolder):
    _jagged_type = JaggedTensor

    def forward(
        self, features: _Batch, *, compact: bool = False, out: torch.Tensor | None = None
    ) -> dict[str, _jagged.JaggedTensor[torch.Tensor]]:
        _refuse_tracing()
        features = _own_batch(features)
        if self._growing and self.training:
            self._admit_while_training(features)
        results = super().forward(features, compact=compact, out=out)
        if torch.is_grad_enabled():
            sequences = [results[name] for name in self._bind().blocks.keys]
            outputs = [each._values for each in sequences]
            recorded = _autograd.record_sequences(self, self._weights(), features, bool(compact), outputs)
            for each, values in zip(sequences, recorded, strict=True):
                each._values = values
        return results


class Reader(_reading.Reader[torch.Tensor]):
    _batch_type = KeyedJaggedTensor


class Encoder(_reading.Encoder[torch.Tensor]):
    _batch_type = KeyedJaggedTensor


def load(
    path: _reading.Path, *, spec: _reading.Spec | None = None, prefix: str | None = None
) -> _files.Loaded:
    """As kjt.load. There is no mmap, because torch has no read-only tensors."""
    return _files.load_as(EmbeddingBagCollection, EmbeddingCollection, path, spec, prefix, mmap=False)


def from_torchrec(module: Foreign) -> _torchrec.Converted:
    """As kjt.from_torchrec."""
    classes = _torchrec.Classes(EmbeddingBagCollection, EmbeddingCollection, KeyedJaggedTensor)
    return _torchrec.convert(module, classes)


def _returning_tensors(function: Callable[_P, Array]) -> Callable[_P, torch.Tensor]:
    signature = inspect.signature(function)

    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> torch.Tensor:
        _refuse_tracing()
        output = function(*args, **kwargs)
        if not any(map(needs_grad, (*args, *kwargs.values()))):
            return torch.from_numpy(output)
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        return _autograd.record_function(given.arguments, output)

    return wrapper


embedding = _returning_tensors(_functional.embedding)
embedding_bag = _returning_tensors(_functional.embedding_bag)
