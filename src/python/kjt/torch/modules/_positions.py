"""What the modules with position weights share."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from ..._arrays import Device
from ..._foreign import Foreign
from .._batch import KeyedJaggedTensor, own_batch
from .._errors import InputError
from .._jagged import JaggedTensor
from .._jagged_parts import places_in_bags
from .._tracing import fx_leaf


def places_of(features: Foreign, in_weights: bool) -> Tensor:
    """Each entry's place in its bag. Before a batch is sharded by rows, these may be put in its weights."""
    if in_weights:
        return features.weights().long()
    return places_in_bags(features.lengths(), features.values().shape[0])


@fx_leaf
def weigh_bags(features: Foreign, weight: Tensor, in_weights: bool = False) -> JaggedTensor:
    if not isinstance(features, JaggedTensor):
        features = JaggedTensor(features.values(), features.weights_or_none(), features.lengths())
    weighted: JaggedTensor = features._with_weights(weight.gather(0, places_of(features, in_weights)))
    return weighted


@fx_leaf
def weigh_batch(features: Foreign, weights: Mapping[str, Tensor], in_weights: bool) -> KeyedJaggedTensor:
    """The entries of other keys get a weight of 1."""
    batch = own_batch(features)
    if not batch.keys():
        return batch
    places = zip(batch.keys(), places_of(batch, in_weights).split(batch.length_per_key()), strict=True)
    by_key = [
        weights[key].gather(0, each) if key in weights else torch.ones_like(each, dtype=torch.float32)
        for key, each in places
    ]
    return batch._with_entries(batch.values(), torch.cat(by_key), batch.lengths())


def ones_by_key(lengths: Mapping[str, int], device: Device) -> torch.nn.ParameterDict:
    if short := [key for key, length in lengths.items() if length <= 0]:
        raise InputError(f"the max_feature_length of '{short[0]}' must be at least 1")
    pairs = [(key, torch.nn.Parameter(torch.ones(length, device=device))) for key, length in lengths.items()]
    return torch.nn.ParameterDict(pairs)


class ByPosition(torch.nn.Module):
    _pre_processed = False

    def reset_parameters(self) -> None:
        for weight in self.parameters():
            torch.nn.init.ones_(weight)
