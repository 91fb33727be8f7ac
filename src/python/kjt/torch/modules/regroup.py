"""Modules that put the blocks of KeyedTensors into groups."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._configs import DataType
from .._errors import InputError
from .._keyed import KeyedTensor
from .._tracing import fx_leaf
from .embedding_configs import data_type_to_dtype

__all__ = ["KTRegroupAsDict", "PermuteMultiEmbedding"]


@fx_leaf
def _regroup(keyed_tensors: Sequence[KeyedTensor], groups: list[list[str]]) -> list[Tensor]:
    if not keyed_tensors or any(each.key_dim() != keyed_tensors[0].key_dim() for each in keyed_tensors):
        raise InputError("give at least one KeyedTensor, and all with the same key_dim")
    return KeyedTensor.regroup(keyed_tensors, groups)


class KTRegroupAsDict(torch.nn.Module):
    """KeyedTensor.regroup_as_dict with fixed groups and keys, and results of the type `emb_dtype`."""

    def __init__(
        self,
        groups: Sequence[Sequence[str]],
        keys: Sequence[str],
        emb_dtype: DataType | None = None,
        multi_device: bool = False,
    ) -> None:
        super().__init__()
        if len(groups) != len(keys):
            raise InputError(f"there are {len(keys)} keys for {len(groups)} groups")
        self._groups, self._keys = [list(group) for group in groups], list(keys)
        self._dtype = None if emb_dtype is None else data_type_to_dtype(emb_dtype)

    def embedding_cast(self, embs: list[Tensor]) -> list[Tensor]:
        return embs if self._dtype is None else [each.to(self._dtype) for each in embs]

    def forward(self, keyed_tensors: list[KeyedTensor]) -> dict[str, Tensor]:
        grouped = _regroup(keyed_tensors, self._groups)
        results = self.embedding_cast([grouped[index] for index in range(len(self._keys))])
        return dict(zip(self._keys, results, strict=True))

    def clear_cache(self) -> None:
        """Nothing is kept between calls, so each may have its keys in another order."""


class PermuteMultiEmbedding(torch.nn.Module):
    """Regroups plain matrices by a plan in FBGEMM's form. Until it has one, it returns them as they are."""

    def __init__(self, groups: Sequence[Sequence[str]], multi_device: bool = False) -> None:
        super().__init__()
        self._plan: list[list[tuple[int, int, int]]] | None = None  # for each output: input, start and width

    def init_tensors(
        self, permute: Tensor, in_shapes: Tensor, out_shapes: Tensor, out_lengths: list[int]
    ) -> None:
        self._plan = [[] for _ in out_lengths]
        for source, target, start, _, width, _ in sorted(permute.tolist(), key=lambda row: row[3]):
            self._plan[target].append((source, start, width))

    def set_device(self, device: str) -> None:
        """The plan is on no device."""

    def forward(self, values: list[Tensor]) -> list[Tensor]:
        if self._plan is None:
            return values
        return [
            torch.cat([values[source].narrow(1, start, width) for source, start, width in blocks], 1)
            for blocks in self._plan
        ]
