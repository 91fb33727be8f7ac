"""An EmbeddingBagCollection behind feature processors."""

from __future__ import annotations

from collections.abc import Mapping

import torch

from .._batch import KeyedJaggedTensor, own_batch
from .._errors import InputError
from .._jagged import JaggedTensor
from .._keyed import KeyedTensor
from .._tracing import fx_leaf
from .embedding_modules import EmbeddingBagCollection
from .feature_processor_ import FeatureProcessor, FeatureProcessorsCollection

__all__ = [
    "FeatureProcessedEmbeddingBagCollection",
    "FeatureProcessorDictWrapper",
    "apply_feature_processors_to_kjt",
]


@fx_leaf
def _with_bags(batch: KeyedJaggedTensor, processed: Mapping[str, JaggedTensor]) -> KeyedJaggedTensor:
    """The entries of other keys get a weight of 1. Whatever the processors return, inverse indices stay."""
    values, weights, lengths = [], [], []
    for key, own in batch.to_dict().items():
        bags = processed.get(key, own)
        values.append(bags.values())
        lengths.append(bags.lengths())
        weights.append(
            bags.weights() if key in processed else torch.ones(values[-1].shape[0], device=own.device())
        )
    return batch._with_entries(torch.cat(values), torch.cat(weights), torch.cat(lengths)) if values else batch


def apply_feature_processors_to_kjt(
    features: KeyedJaggedTensor, feature_processors: Mapping[str, torch.nn.Module]
) -> KeyedJaggedTensor:
    """Each key that has a processor goes through it."""
    batch = own_batch(features)
    bags = batch.to_dict()
    # Under torch.fx, the batch's keys are not known yet.
    keys = [key for key in feature_processors if not isinstance(bags, dict) or key in bags]
    return _with_bags(batch, {key: feature_processors[key](bags[key]) for key in keys})


class FeatureProcessorDictWrapper(FeatureProcessorsCollection):
    def __init__(self, feature_processors: torch.nn.ModuleDict) -> None:
        super().__init__()
        self._feature_processors = feature_processors

    def forward(self, features: KeyedJaggedTensor) -> KeyedJaggedTensor:
        return apply_feature_processors_to_kjt(features, self._feature_processors)


class FeatureProcessedEmbeddingBagCollection(torch.nn.Module):
    """Pools a batch with the weights that the processors give it: one for each feature, or one for all."""

    def __init__(
        self,
        embedding_bag_collection: EmbeddingBagCollection,
        feature_processors: Mapping[str, FeatureProcessor] | FeatureProcessorsCollection,
    ) -> None:
        super().__init__()
        if not embedding_bag_collection.is_weighted():
            raise InputError("feature processors give weights, so the collection needs is_weighted=True")
        self._embedding_bag_collection = embedding_bag_collection
        if isinstance(feature_processors, Mapping | torch.nn.ModuleDict):
            configs = embedding_bag_collection.embedding_bag_configs()
            features = {name for config in configs for name in config.feature_names}
            if features != set(feature_processors):
                given = sorted(feature_processors)
                raise InputError(f"there are processors for {given}, but the features are {sorted(features)}")
            feature_processors = torch.nn.ModuleDict(list(feature_processors.items()))
        self._feature_processors: torch.nn.Module = feature_processors

    def split(self) -> tuple[FeatureProcessorsCollection, EmbeddingBagCollection]:
        """The two steps, as modules of their own."""
        processors = self._feature_processors
        if isinstance(processors, torch.nn.ModuleDict):
            processors = FeatureProcessorDictWrapper(processors)
        return processors, self._embedding_bag_collection

    def is_weighted(self) -> bool:
        return self._embedding_bag_collection.is_weighted()

    def forward(self, features: KeyedJaggedTensor) -> KeyedTensor:
        if isinstance(self._feature_processors, torch.nn.ModuleDict):
            weighted = apply_feature_processors_to_kjt(features, self._feature_processors)
        else:
            weighted = self._feature_processors(features)
        pooled: KeyedTensor = self._embedding_bag_collection(weighted)
        return pooled
