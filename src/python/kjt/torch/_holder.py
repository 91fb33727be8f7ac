"""What makes a collection a torch.nn.Module."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NoReturn, Self, cast

import torch
from torch.nn.parallel import DistributedDataParallel

from .. import _batch
from .._arrays import Array, ArrayLike, Device, Held, to_floats
from .._configs import BaseEmbeddingConfig, DataType, RowLayout
from .._foreign import Foreign
from .._lookups import Collection
from .._native import traced_attribute
from .._tables import stored_bits
from .._torch_front import TORCH_FRONT
from .._vocabularies import VocabularyView
from . import _clipping, _lookup_operator, _registry
from ._batch import AnyBatch, own_batch
from ._errors import widening
from ._releases import is_dynamo_compiling, is_recomputing
from ._tables import VocabularyTable, make_table
from ._tracing import refuse_jit_trace, untraced_alone
from .modules.embedding_configs import _own_config, dtype_to_data_type

_UNFOLLOWED = "a table's weight is pruned or parametrized, which kjt cannot follow"


def readable(features: Foreign) -> AnyBatch:
    return features if isinstance(features, _batch.KeyedJaggedTensor) else own_batch(features)


class TorchHolder(Collection, torch.nn.Module):
    """Torch may replace or move a weight at any time, so each lookup checks where they lie."""

    _front = TORCH_FRONT
    _traced = traced_attribute()

    @widening
    def _set_up(
        self,
        tables: Iterable[BaseEmbeddingConfig],
        config_type: type[BaseEmbeddingConfig],
        device: Device,
        weights: Mapping[str, ArrayLike] | None,
        position_weights: Mapping[str, ArrayLike] | None,
    ) -> None:
        taken = {name: TORCH_FRONT.take(each, "weights") for name, each in dict(weights or {}).items()}
        super()._set_up(map(_own_config, tables), config_type, device, taken, position_weights)
        self._description = _lookup_operator.describe(self)
        self._serial = _registry.enter(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._serial = _registry.enter(self)

    def _hold(
        self, configs: list[BaseEmbeddingConfig], rows: list[Held], position_weights: dict[str, Array]
    ) -> None:
        tables = {config.name: make_table(config, each) for config, each in zip(configs, rows, strict=True)}
        setattr(self, self._attribute, torch.nn.ModuleDict(tables))
        if position_weights:
            self.position_weights = torch.nn.ParameterDict(
                [
                    (name, torch.nn.Parameter(torch.from_numpy(each)))
                    for name, each in position_weights.items()
                ]
            )

    def _weight(self, name: str) -> torch.Tensor:
        table = self._modules[self._attribute]._modules[name]
        weight = table._parameters.get("weight")
        return table.weight if weight is None else weight

    def _rows(self, name: str) -> Array:
        weight = self._weight(name)
        if weight.is_meta:
            raise ValueError(
                f"table '{name}' is on the meta device; call to_empty(device='cpu'), and then "
                "reset_parameters or load_state_dict"
            )
        if weight.ndim == 2 and weight.stride(1) != 1:
            weight.data = weight.data.contiguous()
        return stored_bits(weight, f"the weight of table '{name}'")

    def _position_weights(self) -> dict[str, Array]:
        given = self._modules.get("position_weights", {})
        return {feature: to_floats(each, "position_weights") for feature, each in given.items()}

    def _state(self) -> object:
        # Straight from the dictionaries, because Module.__getattr__ takes longer than a small table's lookup.
        state = []
        try:
            for table in self._modules[self._attribute]._modules.values():
                weight = (table._parameters or table._buffers)["weight"]
                state.append((weight.data_ptr(), weight.dtype, weight.shape, weight.stride()))
        except KeyError:
            raise ValueError(_UNFOLLOWED) from None
        if "position_weights" in self._modules:
            return state, [(name, each.tobytes()) for name, each in self._position_weights().items()]
        return state

    def _weights(self) -> dict[str, torch.Tensor]:
        tables = self._modules[self._attribute]._modules
        try:
            return {name: (table._parameters or table._buffers)["weight"] for name, table in tables.items()}
        except KeyError:
            raise ValueError(_UNFOLLOWED) from None

    def _tensors(self) -> list[torch.Tensor]:
        return [*self.parameters(), *self.buffers()]

    def _set_position_weights(self, values: Mapping[str, Array]) -> None:
        with torch.no_grad():
            for name, each in values.items():
                self.position_weights[name].copy_(torch.from_numpy(each))

    def _is_frozen(self, name: str) -> bool:
        weight = self._weight(name)
        return bool(weight.is_floating_point() and not weight.requires_grad)

    def _is_blank(self, name: str) -> bool:
        return bool(self._weight(name).is_meta)

    def _note_change(self, name: str) -> None:
        torch.autograd.graph.increment_version(self._weight(name))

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
        # A meta collection has real position weights, which to_empty would lose and no seed brings back.
        is_blank = "position_weights" in self._modules and self.device.type == "meta"
        positions = self.position_weights if is_blank else {}
        kept = {name: to_floats(each, name).copy() for name, each in positions.items() if not each.is_meta}
        super()._apply(fn, recurse)
        self._set_position_weights(kept)
        return self

    def _admitting(self) -> list[str]:
        """Only tables that learn. Others would get rows that stay random, at the cost of trained ones."""
        tables, weights = self._modules[self._attribute]._modules, self._weights()
        return [name for name in self._growing if tables[name].training and weights[name].requires_grad]

    def _prepare(self, features: Foreign) -> AnyBatch:
        """For a lookup that torch does not trace."""
        refuse_jit_trace()
        batch = readable(features)
        if self._growing and self.training and not is_recomputing() and (names := self._admitting()):
            self._admit(batch, names)
        return batch

    def admit(self, features: AnyBatch) -> None:
        """As in kjt, and in any mode."""
        super().admit(readable(features))

    def vocabulary(self, table: str) -> VocabularyView[torch.Tensor]:
        return self._vocabulary(table)

    def dequantized(self, name: str) -> torch.Tensor:
        """A float32 copy of a table's rows, however they are stored."""
        return torch.from_numpy(self._decode(name))

    @property
    def device(self) -> Device:
        return next((each.device for each in self._weights().values() if each.is_meta), TORCH_FRONT.device)

    # ---- Graphs ----

    @untraced_alone
    def _for_tracing(self) -> str:
        """What a graph must know beside the description, or nothing if its weights tell the rest."""
        learning = [name for name, weight in self._weights().items() if weight.requires_grad]
        fused = [name for name in learning if name in self._growing or self._optimizer_of(name)]
        if not (fused or self._growing):
            return ""
        return json.dumps([self._serial, fused, self._admitting() if self.training else []])

    def _graph_inputs(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The weights but for those that grow, and the position weights."""
        tables = self._modules[self._attribute].values()
        positions = list(self.position_weights.values()) if "position_weights" in self._modules else []
        return [each.weight for each in tables if not isinstance(each, VocabularyTable)], positions

    def __prepare_scriptable__(self) -> NoReturn:
        raise RuntimeError("TorchScript cannot compile kjt's collections; use torch.export or torch.compile")

    # ---- Training ----

    def _note_optimizer(self) -> None:
        _clipping.install()

    def _warn_of_replicas(self) -> None:
        if DistributedDataParallel._active_ddp_module and any(map(self._optimizer_of, self._optimizers)):
            warnings.warn(
                "DistributedDataParallel does not share the gradients that a kjt Optimizer holds, so the "
                "replicas' tables will drift apart; train those with torch.optim, or shard them",
                stacklevel=2,
            )

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Also drops what its tables' optimizers have pending."""
        super().zero_grad(set_to_none)
        for optimizer in filter(None, map(self._optimizer_of, self._optimizers)):
            optimizer.zero_grad()

    # ---- Quantising ----

    def quantized(
        self, data_type: DataType | Mapping[str, DataType], layout: RowLayout | None = None
    ) -> Self:
        """A copy whose rows are stored as that type, or as a dict says for the tables that it names."""
        names = [config.name for config in self._configs]
        types = dict(data_type) if isinstance(data_type, Mapping) else dict.fromkeys(names, data_type)
        changed = {name: replace(self._config(name), data_type=each) for name, each in types.items()}
        configs = [changed.get(each.name, each) for each in self._configs]
        configs = [replace(each, layout=layout or each.layout) for each in configs]

        twin = object.__new__(type(self))
        twin.__dict__.update(self.__getstate__())
        torch.nn.Module.__init__(twin)
        for kind in ("_parameters", "_buffers", "_modules"):  # a subclass may have its own
            vars(twin)[kind].update(vars(self)[kind])
        weights = {name: self._decode(name) for name in names if name not in self._growing}
        twin._set_up(configs, BaseEmbeddingConfig, "cpu", weights, self._position_weights())
        for name, table in self._growing.items():
            state = table.state() | {"weight": self._decode(name)}
            twin._modules[self._attribute][name].load_state_dict(state)
        twin.spec, twin.extra, twin.metadata = self.spec, self.extra, self.metadata
        return cast(Self, twin.train(self.training))

    @classmethod
    def from_float(cls, module: TorchHolder) -> TorchHolder:
        """What torch.ao.quantization calls, to quantise a module as its qconfig says."""
        qconfig = module.qconfig
        if qconfig.activation().dtype != torch.float32:
            raise ValueError("a collection's output is float32; for float16 or bfloat16, call it with out=")
        own = getattr(qconfig, "per_table_weight_dtype", None) or {}
        dtypes = {each.name: own.get(each.name, qconfig.weight().dtype) for each in module._configs}
        return module.quantized(
            {name: dtype_to_data_type(each) for name, each in dtypes.items()}, RowLayout.TBE
        )

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        """TorchRec's quantize_inference_model calls this just before it looks for the class in its list."""
        if not is_dynamo_compiling() and (inference := sys.modules.get("torchrec.inference.modules")):
            getattr(inference, "DEFAULT_QUANT_MAPPING", {}).setdefault(torch.typename(self), type(self))
        return super().named_modules(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:  # noqa: ANN401
        if (
            name == "qconfig"
            and value is None
            and any(map(torch.is_floating_point, self._weights().values()))
        ):
            warnings.warn(
                f"this quantisation leaves kjt's {type(self).__name__} as it is; use its quantized('int8'), "
                "or TorchRec's quantize_inference_model",
                stacklevel=2,
            )
        super().__setattr__(name, value)
