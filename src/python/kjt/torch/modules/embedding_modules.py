"""The two collections, as modules. A lookup goes straight to the library, unless torch is tracing it."""

from __future__ import annotations

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from ..._arrays import ArrayLike, Device
from ..._configs import BaseEmbeddingConfig, EmbeddingBagConfig, EmbeddingConfig, output_names
from ..._foreign import Foreign
from ..._keyed import Blocks
from ..._lookups import Pooled, Sequences
from .. import _autograd, _batch_parts, _jagged_parts, _lookup_operator
from .._batch import AnyBatch, KeyedJaggedTensor, own_batch
from .._errors import InputError, widened
from .._holder import TorchHolder
from .._jagged import JaggedTensor
from .._jagged_parts import JaggedParts
from .._keyed import KeyedTensor
from .._releases import is_dynamo_compiling
from .._tracing import fx_leaf, is_meta, is_tracing, untraced_alone

__all__ = [
    "EmbeddingBagCollection",
    "EmbeddingBagCollectionInterface",
    "EmbeddingCollection",
    "EmbeddingCollectionInterface",
    "get_embedding_names_by_table",
    "process_pooled_embeddings",
    "reorder_inverse_indices",
]


def get_embedding_names_by_table(tables: Sequence[BaseEmbeddingConfig]) -> list[list[str]]:
    return output_names(tables)


@fx_leaf
def reorder_inverse_indices(
    inverse_indices: tuple[list[str], Tensor] | None, feature_names: list[str]
) -> Tensor:
    """A row for each output name, or an empty tensor for none."""
    if inverse_indices is None:
        return torch.empty(0)
    keys = Blocks(inverse_indices[0], ())
    return inverse_indices[1][[keys.find(name.partition("@")[0]) for name in feature_names]]


@fx_leaf
def process_pooled_embeddings(pooled_embeddings: list[Tensor], inverse_indices: Tensor) -> Tensor:
    """The matrices side by side, each expanded by its row of those."""
    if inverse_indices.numel():
        pooled_embeddings = [each[row] for each, row in zip(pooled_embeddings, inverse_indices, strict=True)]
    return torch.cat(pooled_embeddings, 1)


class EmbeddingBagCollectionInterface(abc.ABC, torch.nn.Module):
    @abc.abstractmethod
    def forward(self, features: KeyedJaggedTensor) -> KeyedTensor: ...

    @abc.abstractmethod
    def embedding_bag_configs(self) -> list[EmbeddingBagConfig]: ...

    @abc.abstractmethod
    def is_weighted(self) -> bool: ...


class EmbeddingCollectionInterface(abc.ABC, torch.nn.Module):
    @abc.abstractmethod
    def forward(self, features: KeyedJaggedTensor) -> dict[str, JaggedTensor]: ...

    @abc.abstractmethod
    def embedding_configs(self) -> list[EmbeddingConfig]: ...

    @abc.abstractmethod
    def need_indices(self) -> bool: ...

    @abc.abstractmethod
    def embedding_dim(self) -> int: ...

    @abc.abstractmethod
    def embedding_names_by_table(self) -> list[list[str]]: ...


# ---- In a graph. `source` is a collection's description, its link, and its two lists of weights. ----


def _run(
    source: Foreign, batch: KeyedJaggedTensor, rows: list[int], compact: bool, out: object
) -> list[Tensor]:
    if out is not None:
        raise InputError("a graph makes its own outputs, so a traced lookup takes no out=")
    description, link, tables, positions = source
    parts = batch._parts()
    anchor = _lookup_operator.ANCHOR if link and torch.is_grad_enabled() else None
    entries = parts.weights, anchor, parts.values, *_batch_parts.structure(parts)
    results: list[Tensor] = _lookup_operator.lookup(
        tables, positions, *entries, rows, compact, description, link
    )
    return results


@fx_leaf
def _pool(source: Foreign, outputs: Sequence[Any], features: Foreign, out: object) -> KeyedTensor:
    batch = own_batch(features)
    (pooled,) = _run(source, batch, [batch.stride()], False, out)
    return KeyedTensor._of(Blocks([each[0] for each in outputs], [each[2] for each in outputs]), pooled)


@fx_leaf
def _gather(
    source: Foreign, outputs: Sequence[Any], features: Foreign, compact: bool, need_indices: bool, out: object
) -> dict[str, JaggedTensor]:
    batch = own_batch(features)
    views = _batch_parts.views_of(batch._parts(), [feature for _, feature, _ in outputs])
    bags = views if compact else [_jagged_parts.expand(each) for each in views]
    results = _run(source, batch, [each.values.shape[0] for each in bags], compact, out)
    return {
        name: JaggedTensor._over(
            JaggedParts(rows, ids.values if need_indices else None, ids.lengths, ids.inverse)
        )
        for (name, _, _), rows, ids in zip(outputs, results, bags, strict=True)
    }


class _Module(TorchHolder):
    def _set_up(self, *args: Any) -> None:  # noqa: ANN401
        super()._set_up(*args)
        self._outputs = tuple(
            (name, feature, int(config.embedding_dim))
            for config, names in zip(self._configs, output_names(self._configs), strict=True)
            for name, feature in zip(names, config.feature_names, strict=True)
        )

    def _is_traced(self, features: Foreign) -> bool:
        if is_tracing():
            return True
        if type(features) is KeyedJaggedTensor:
            return features._loose is not None and not features._settle()
        return isinstance(features, Proxy) or (
            hasattr(features, "stride_per_key") and is_meta(features.values())
        )

    def _source(self, features: Foreign) -> Foreign:
        """A graph that outlives this call cannot lean on the collection. Its tables' gradients are dense."""
        link = self._traced if is_tracing() else self._for_tracing() if isinstance(features, Proxy) else ""
        if link and (isinstance(features, Proxy) or torch.compiler.is_exporting()):
            if self._growing:
                raise InputError("a vocabulary is no tensor, so it cannot go into this graph; use kjt.save")
            link = ""
        if link and self._growing and self.training:
            link = _lookup_operator.for_one_call(link)
        return self._description, link, *self._graph_inputs()

    def _as_fx_leaf(self, features: Foreign, **options: object) -> Foreign:
        """Within a model, the module stays whole in the graph, with its vocabularies and optimizers."""
        if is_dynamo_compiling() or not isinstance(features, Proxy) or features.tracer.root is self:
            return None
        return features.tracer.create_proxy("call_method", "_forward", (self, features), options)


class EmbeddingBagCollection(Pooled[Tensor], _Module, EmbeddingBagCollectionInterface):
    """Pools each feature's bags through its tables, as kjt.EmbeddingBagCollection does."""

    _keyed_type = KeyedTensor

    def forward(self, features: AnyBatch, *, out: Tensor | None = None) -> KeyedTensor:
        if not self._is_traced(features):
            return self._forward(features, out)
        leaf = self._as_fx_leaf(features, out=out)
        return _pool(self._source(features), self._outputs, features, out) if leaf is None else leaf

    @untraced_alone
    def _forward(self, features: AnyBatch, out: Tensor | None) -> KeyedTensor:
        try:
            batch = self._prepare(features)
            pooled: KeyedTensor = super().forward(batch, out=out)  # type: ignore[assignment]
        except (ValueError, IndexError) as error:
            raise widened(error) from error.__cause__
        if torch.is_grad_enabled():
            self._warn_of_replicas()
            positions = dict(self._modules.get("position_weights", {}).items())
            pooled._values = _autograd.record_pooled(
                self, self._weights(), positions, batch, pooled._values, self._tensors
            )
        return pooled


class EmbeddingCollection(Sequences[Tensor], _Module, EmbeddingCollectionInterface):
    """Looks up a row for each id, as kjt.EmbeddingCollection does."""

    _jagged_type = JaggedTensor

    def __init__(
        self,
        tables: Iterable[EmbeddingConfig],
        device: Device = None,
        need_indices: bool = False,
        use_gather_select: bool = False,
        use_gather_select_per_sharding: Mapping[str, bool] | None = None,
        *,
        weights: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        super().__init__(tables, device, need_indices, weights=weights)
        self._for_sharding = use_gather_select, use_gather_select_per_sharding

    def use_gather_select(self) -> bool:
        """It matters only to TorchRec's sharding."""
        return self._for_sharding[0]

    def use_gather_select_per_sharding(self) -> Mapping[str, bool] | None:
        return self._for_sharding[1]

    def forward(  # type: ignore[override]
        self, features: AnyBatch, *, compact: bool = False, out: Tensor | None = None
    ) -> dict[str, JaggedTensor]:
        if not self._is_traced(features):
            return self._forward(features, compact, out)
        if (leaf := self._as_fx_leaf(features, compact=compact, out=out)) is not None:
            return leaf
        return _gather(self._source(features), self._outputs, features, compact, self._need_indices, out)

    @untraced_alone
    def _forward(self, features: AnyBatch, compact: bool, out: Tensor | None) -> dict[str, JaggedTensor]:
        try:
            batch = self._prepare(features)
            results: dict[str, Any] = super().forward(batch, compact=compact, out=out)
        except (ValueError, IndexError) as error:
            raise widened(error) from error.__cause__
        if torch.is_grad_enabled():
            self._warn_of_replicas()
            sequences = [results[name] for name, _, _ in self._outputs]
            outputs = [each._values for each in sequences]
            recorded = _autograd.record_sequences(self, self._weights(), batch, bool(compact), outputs)
            for each, values in zip(sequences, recorded, strict=True):
                each._values = values
        return results
