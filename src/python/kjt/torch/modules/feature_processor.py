"""TorchRec's older feature processors, which take all features at once."""

from __future__ import annotations

import abc
from collections.abc import Mapping

import torch
from torch import Tensor

from ..._arrays import Device
from .._batch import KeyedJaggedTensor, own_batch
from .._jagged import JaggedTensor
from .._tracing import fx_leaf
from ._positions import ByPosition, ones_by_key, weigh_bags, weigh_batch

__all__ = [
    "BaseFeatureProcessor",
    "BaseGroupedFeatureProcessor",
    "PositionWeightedModule",
    "PositionWeightedProcessor",
]


class BaseFeatureProcessor(torch.nn.Module):
    @abc.abstractmethod
    def forward(self, features: dict[str, JaggedTensor]) -> dict[str, JaggedTensor]: ...


class BaseGroupedFeatureProcessor(torch.nn.Module):
    @abc.abstractmethod
    def forward(self, features: KeyedJaggedTensor) -> KeyedJaggedTensor: ...


class _ByKey(ByPosition):
    def __init__(self, max_feature_lengths: Mapping[str, int], device: Device = None) -> None:
        super().__init__()
        self.max_feature_lengths = max_feature_lengths
        self.position_weights = ones_by_key(max_feature_lengths, device)


@fx_leaf
def _weigh_in_place(features: dict[str, JaggedTensor], weights: dict[str, Tensor]) -> dict[str, JaggedTensor]:
    features.update({key: weigh_bags(features[key], weight) for key, weight in weights.items()})
    return features


@fx_leaf
def _weigh_chosen(features: KeyedJaggedTensor, weights: dict[str, Tensor]) -> KeyedJaggedTensor:
    batch = own_batch(features)
    chosen = [index for index, key in enumerate(batch.keys()) if key in weights]
    if not chosen:
        return batch
    return weigh_batch(batch.permute(chosen), weights, in_weights=batch.weights_or_none() is not None)


class PositionWeightedModule(_ByKey, BaseFeatureProcessor):
    """Replaces the named features of a dict with ones that have a learnt weight for each place in a bag."""

    def forward(self, features: dict[str, JaggedTensor]) -> dict[str, JaggedTensor]:
        return _weigh_in_place(features, dict(self.position_weights.items()))


class PositionWeightedProcessor(_ByKey, BaseGroupedFeatureProcessor):
    """Keeps only the named features of a batch, if it has any. Its weights, if any, are taken as places."""

    def forward(self, features: KeyedJaggedTensor) -> KeyedJaggedTensor:
        return _weigh_chosen(features, dict(self.position_weights.items()))
