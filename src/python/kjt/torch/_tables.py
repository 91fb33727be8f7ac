"""The tables of kjt.torch's collections."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from .._arrays import Held, placement
from .._configs import BaseEmbeddingConfig, PoolingType
from .._torch_front import TORCH_FRONT
from .._vocabularies import STATE_PARTS, GrowingTable

_WAYS = {
    "mode": "give its config a pooling",
    "padding_idx": "give its config one",
    "max_norm": "use kjt.torch.embedding or embedding_bag",
    "scale_grad_by_freq": "give that to a kjt.torch.Optimizer",
    "sparse": "for sparse updates, give the collection a kjt.torch.Optimizer",
}
_NO_HOOKS = (
    "a collection does not call its tables, so its lookups will not run this hook; put it on the collection"
)


def _to_tensor(rows: Held) -> torch.Tensor:
    if isinstance(rows, np.ndarray) and rows.dtype == np.uint16:
        return TORCH_FRONT.array(rows.view(np.int16)).view(torch.bfloat16)
    return TORCH_FRONT.array(rows)


class Table(torch.nn.Module):
    """One table of a collection. Its weight is a parameter or, if it is bytes, a buffer."""

    def __init__(self, config: BaseEmbeddingConfig, rows: Held) -> None:
        torch.nn.Module.__init__(self)
        self.num_embeddings, self.embedding_dim = config.num_embeddings, config.embedding_dim
        self._register(_to_tensor(rows))

    def _register(self, weight: torch.Tensor) -> None:
        if weight.dtype == torch.uint8:
            self.register_buffer("weight", weight)
        else:
            is_parameter = isinstance(weight, torch.nn.Parameter)
            self.register_parameter("weight", weight if is_parameter else torch.nn.Parameter(weight))

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"

    # The collection reads the weight and never calls the table, so these would do nothing without a word.

    def __setattr__(self, name: str, value: Any) -> None:  # noqa: ANN401
        if name in _WAYS and value != getattr(self, name, None):
            warnings.warn(f"a collection does not read its table's {name}; {_WAYS[name]}", stacklevel=2)
        super().__setattr__(name, value)

    def register_forward_hook(self, *args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        warnings.warn(_NO_HOOKS, stacklevel=2)
        return super().register_forward_hook(*args, **kwargs)

    def register_forward_pre_hook(self, *args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        warnings.warn(_NO_HOOKS, stacklevel=2)
        return super().register_forward_pre_hook(*args, **kwargs)


class _FloatTable(Table):
    """It is torch's module of its kind too, for code that looks for those."""

    def __init__(self, config: BaseEmbeddingConfig, rows: Held) -> None:
        super().__init__(config, rows)
        options = {"max_norm": None, "norm_type": 2.0, "scale_grad_by_freq": False, "sparse": False}
        self.__dict__.update(options, padding_idx=config.padding_idx)
        if hasattr(config, "pooling"):
            self.__dict__.update(mode=PoolingType(config.pooling).name.lower(), include_last_offset=True)


class BagTable(_FloatTable, torch.nn.EmbeddingBag):
    pass


class SequenceTable(_FloatTable, torch.nn.Embedding):
    pass


class VocabularyTable(Table):
    """Its weight stays one tensor, which is pointed at the library's rows again whenever they grow."""

    def __init__(self, table: GrowingTable) -> None:
        with torch.inference_mode(False):
            super().__init__(table.config, table.weight())
        self._table, self._placed = table, placement(self.weight)

    def _follow(self) -> None:
        """Needs the guard for writing."""
        weight = self.weight
        with torch.inference_mode(False):
            weight.data = _to_tensor(self._table.weight())
        self._placed = placement(weight)

    def _is_in_place(self, table: GrowingTable) -> bool:
        with table.guard.reading():
            return self._table is table and placement(self.weight) == self._placed

    def _note_load(self) -> None:
        self._follow()
        torch.autograd.graph.increment_version(self.weight)

    def __setattr__(self, name: str, value: Any) -> None:  # noqa: ANN401
        if name != "weight":
            super().__setattr__(name, value)
            return
        with self._table.guard.writing():
            self._table.assign(value)
            self._note_load()
        if isinstance(value, torch.nn.Parameter) and self.weight.is_floating_point():
            self.weight.requires_grad_(value.requires_grad)

    def _refuse_conversion(self, convert: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """One that keeps the type and the device, as to_empty may, leaves the weight as it is."""
        probe = convert(torch.zeros(1, 1, dtype=self.weight.dtype, device="cpu"))
        if probe.dtype != self.weight.dtype or not probe.is_cpu or probe.is_shared():
            raise ValueError(
                f"table '{self._table.config.name}' has a vocabulary, so torch cannot convert, move or share "
                "its weight; for another data_type, load its state_dict into a new collection"
            )

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        self._refuse_conversion(fn)
        return self

    # ---- State ----

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: _to_tensor(each) for name, each in self._table.state().items()})
        if keep_vars:
            destination[prefix + "weight"] = self.weight

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        for hook in self._load_state_dict_pre_hooks.values():
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        own = [prefix + part for part in STATE_PARTS]
        missing_keys += [key for key in own if key not in state_dict]
        unexpected_keys += [key for key in state_dict if key.startswith(prefix) and key not in own]
        try:
            with self._table.guard.writing():
                self._table.load(state_dict, prefix)
                self._note_load()
        except ValueError as error:
            error_msgs.append(str(error))

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        """Without the weight, whose copy would be no view of the new rows."""
        state = super().__getstate__()
        for kind in ("_parameters", "_buffers"):
            state[kind] = {name: each for name, each in state[kind].items() if name != "weight"}
        return state, self.weight.requires_grad

    def __setstate__(self, pickled: tuple[dict[str, Any], bool]) -> None:
        state, requires_grad = pickled
        super().__setstate__(state)
        with torch.inference_mode(False):
            self._register(_to_tensor(self._table.weight()))
        self._placed = placement(self.weight.requires_grad_(requires_grad))


def make_table(config: BaseEmbeddingConfig, rows: Held) -> Table:
    if config.vocabulary:
        return VocabularyTable(rows)
    weight = _to_tensor(rows)
    if not weight.is_floating_point():
        return Table(config, weight)
    return (BagTable if hasattr(config, "pooling") else SequenceTable)(config, weight)
