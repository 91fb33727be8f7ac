"""Modules that give a batch its weights, before a weighted EmbeddingBagCollection pools it."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, Self

import torch

from ..._arrays import Device
from ..._foreign import Foreign
from .._batch import KeyedJaggedTensor
from .._jagged import JaggedTensor
from . import feature_processor
from ._positions import ByPosition, ones_by_key, places_of, weigh_bags, weigh_batch

__all__ = [
    "FeatureProcessor",
    "FeatureProcessorsCollection",
    "PositionWeightedModule",
    "PositionWeightedModuleCollection",
]


class _PreProcessing(ByPosition):
    def pre_process_input(self, features: Foreign) -> None:
        """Writes each entry's place into its weight. From now on, this module reads places from there."""
        self._pre_processed = True
        features.weights().copy_(places_of(features, in_weights=False))


class FeatureProcessor(torch.nn.Module):
    """From one feature's bags to the same with weights."""

    @abc.abstractmethod
    def forward(self, features: JaggedTensor) -> JaggedTensor: ...


class FeatureProcessorsCollection(torch.nn.Module):
    """From a batch to the same with weights."""

    @abc.abstractmethod
    def forward(self, features: KeyedJaggedTensor) -> KeyedJaggedTensor: ...


class PositionWeightedModule(_PreProcessing, FeatureProcessor):
    """Learns a weight for each place in a bag. Given a dict, it is TorchRec's older module of this name."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        if "max_feature_lengths" in kwargs or (args and isinstance(args[0], Mapping)):
            return feature_processor.PositionWeightedModule(*args, **kwargs)
        return super().__new__(cls)

    def __init__(self, max_feature_length: int, device: Device = None) -> None:
        super().__init__()
        self.position_weight = torch.nn.Parameter(torch.ones(max_feature_length, device=device))

    def forward(self, features: JaggedTensor) -> JaggedTensor:
        return weigh_bags(features, self.position_weight, self._pre_processed)


class PositionWeightedModuleCollection(_PreProcessing, FeatureProcessorsCollection):
    """The same for several features of a batch."""

    def __init__(self, max_feature_lengths: Mapping[str, int], device: Device = None) -> None:
        super().__init__()
        self.max_feature_lengths = max_feature_lengths
        self.position_weights = ones_by_key(max_feature_lengths, device)

    @property
    def position_weights_dict(self) -> dict[str, Any]:
        return dict(self.position_weights.items())

    def forward(self, features: KeyedJaggedTensor) -> KeyedJaggedTensor:
        return weigh_batch(features, self.position_weights_dict, self._pre_processed)

    def copy(self, device: Device) -> Self:
        """As in TorchRec, this moves the module itself."""
        self.to(device)
        return self
