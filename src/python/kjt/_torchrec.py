"""From TorchRec's modules and tensors to kjt's, and tensors back.

Classes are recognised by name, so nothing is imported until a tensor goes back. Each converter reads what the
module's forward reads, which is not always what its configs or its state_dict say.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, cast

from . import _collisions
from ._arrays import Held
from ._batch import KeyedJaggedTensor
from ._collections import EmbeddingBagCollection, EmbeddingCollection
from ._configs import DataType, EmbeddingBagConfig, EmbeddingConfig, RowLayout
from ._foreign import Foreign, UnsupportedError, behaviour_of, class_name, refuse, require_unaltered, snapshot
from ._jagged import JaggedTensor
from ._keyed import KeyedTensor
from ._lookups import Collection, Pooled, Sequences
from ._native import WrongType
from ._tables import FLOAT_DTYPES

Converted: TypeAlias = Any  # a collection or a tensor, of the same kind as what was given


class Classes(NamedTuple):
    """What to convert to: kjt's classes, or kjt.torch's."""

    pooled: type[Pooled[Any]]
    sequences: type[Sequences[Any]]
    batch: type[KeyedJaggedTensor[Any]]


@dataclass
class _Parts:
    """All that decides a module's output. Tables are in the order of its columns."""

    is_pooled: bool
    output_names: list[str]
    is_weighted: bool = False
    need_indices: bool = False
    configs: list[Any] = field(default_factory=list)
    weights: dict[str, Held] = field(default_factory=dict)
    position_weights: dict[str, Held] = field(default_factory=dict)

    def add_table(self, config: Foreign, rows: Held, **fields: Any) -> None:  # noqa: ANN401
        if getattr(config, "num_embeddings_post_pruning", None) is not None:
            refuse(f"table '{config.name}' is pruned")
        if getattr(config, "use_virtual_table", False):
            refuse(f"table '{config.name}' is virtual")
        self.weights[config.name] = rows
        self.configs.append(
            (EmbeddingBagConfig if self.is_pooled else EmbeddingConfig)(
                name=config.name,
                num_embeddings=len(rows),
                embedding_dim=config.embedding_dim,
                feature_names=list(config.feature_names),
                weight_init_min=config.weight_init_min,
                weight_init_max=config.weight_init_max,
                **fields,
            )
        )


def _own(tensor: Foreign) -> Held:
    """As an array, which a collection takes without a second copy. NumPy has no bfloat16."""
    return tensor if str(tensor.dtype) == "torch.bfloat16" else tensor.numpy()


# ---- Float modules ----

_FLOAT_TYPES = {"torch.float32": "FP32", "torch.float16": "FP16", "torch.bfloat16": "BF16"}


def _add_float_tables(parts: _Parts, configs: list[Foreign], tables: Mapping[str, Foreign]) -> _Parts:
    expected = "torch.nn.modules.sparse." + ("EmbeddingBag" if parts.is_pooled else "Embedding")
    for config, table in zip(configs, tables.values(), strict=True):
        what = f"table '{config.name}'"
        if behaviour_of(table) != expected:
            refuse(f"{what} is a {behaviour_of(table)}")
        if table.max_norm is not None:
            refuse(f"{what} has a max_norm")
        rows = snapshot(table.weight, what)
        if str(rows.dtype) not in _FLOAT_TYPES:
            refuse(f"{what} holds {rows.dtype}")
        pooling = {"pooling": table.mode} if parts.is_pooled else {}
        data_type = _FLOAT_TYPES[str(rows.dtype)]
        parts.add_table(config, _own(rows), data_type=data_type, padding_idx=table.padding_idx, **pooling)
    return parts


def _float_bags(module: Foreign) -> _Parts:
    parts = _Parts(True, module._embedding_names, is_weighted=module._is_weighted)
    return _add_float_tables(parts, module.embedding_bag_configs(), module.embedding_bags)


def _float_sequences(module: Foreign) -> _Parts:
    names = [name for names in module.embedding_names_by_table() for name in names]
    parts = _Parts(False, names, need_indices=module.need_indices())
    return _add_float_tables(parts, module.embedding_configs(), module.embeddings)


def _own_bags(module: Foreign) -> _Parts:
    """kjt.torch's collection, as it is found behind feature processors."""
    if module._growing:
        refuse("it has a vocabulary; give the collection itself its position_weights")
    parts = _Parts(True, list(module._bind().blocks.keys), module.is_weighted())
    parts.configs, parts.position_weights = module.embedding_bag_configs(), module._position_weights()
    parts.weights = {
        name: _own(snapshot(each, f"table '{name}'")) for name, each in module._weights().items()
    }
    return parts


# ---- Quantised modules ----


def _add_quantised_tables(parts: _Parts, module: Foreign) -> _Parts:
    """TorchRec groups tables into FBGEMM operators, whose rows stay whole if the state_dict splits them."""
    if str(module.output_dtype()) != "torch.float32":
        refuse(f"its output_dtype is {module.output_dtype()}, and kjt's is float32")
    for configs, operator in zip(module._key_to_tables.values(), module._emb_modules, strict=True):
        if type(operator).__name__ != "IntNBitTableBatchedEmbeddingBagsCodegen":
            refuse(f"table '{configs[0].name}' is in a {class_name(type(operator))}")
        if operator.index_remappings_array.numel() or operator.index_remapping_hash_table.numel():
            refuse(f"table '{configs[0].name}' is pruned")
        require_unaltered(operator)
        stored = operator.split_embedding_weights(split_scale_shifts=False)
        for config, (*_, row_type, _), (weight, _) in zip(
            configs, operator.embedding_specs, stored, strict=True
        ):
            if row_type.name not in DataType.__members__:
                refuse(f"table '{config.name}' holds {row_type.name}")
            rows = snapshot(weight, f"table '{config.name}'").numpy()
            if dtype := FLOAT_DTYPES.get(DataType(row_type)):
                rows = rows[:, : config.embedding_dim * dtype.itemsize].view(dtype)
            pooling = {"pooling": config.pooling} if parts.is_pooled else {}
            parts.add_table(config, rows, data_type=row_type, layout=RowLayout.TBE, **pooling)
    return parts


def _quantised_bags(module: Foreign) -> _Parts:
    return _add_quantised_tables(_Parts(True, module._embedding_names, module._is_weighted), module)


def _quantised_sequences(module: Foreign) -> _Parts:
    names = [name for names in module._embedding_names_by_batched_tables.values() for name in names]
    return _add_quantised_tables(_Parts(False, names, need_indices=module.need_indices()), module)


# ---- Position weights ----

_PROCESSORS = "torchrec.modules.feature_processor_."


def _behaviour(module: Foreign) -> str:
    """kjt.torch's feature processors have TorchRec's paths, and do the same."""
    return behaviour_of(module).replace("kjt.torch.modules.f", "torchrec.modules.f")


def _position_weights(processors: Foreign) -> dict[str, Foreign]:
    def require(processor: Foreign, expected: str) -> Foreign:
        if _behaviour(processor) != _PROCESSORS + expected:
            refuse(f"it has the feature processor {class_name(type(processor))}")
        if getattr(processor, "_pre_processed", False):
            refuse("its feature processor reads positions from the batch's weights")
        return processor

    if _behaviour(processors) == "torchrec.modules.fp_embedding_modules.FeatureProcessorDictWrapper":
        processors = processors._feature_processors
    if type(processors).__name__ == "ModuleDict":
        return {
            key: require(each, "PositionWeightedModule").position_weight for key, each in processors.items()
        }
    return dict(require(processors, "PositionWeightedModuleCollection").position_weights_dict)


def _weigh_by_position(parts: _Parts, processors: Foreign) -> _Parts:
    """The batch's own weights never count, even for features with no position weights."""
    if parts.position_weights:
        refuse("it has feature processors within feature processors")
    features = {feature for config in parts.configs for feature in config.feature_names}
    for feature, weights in _position_weights(processors).items():
        if feature in features and parts.is_weighted:
            parts.position_weights[feature] = snapshot(weights, f"the position weight of '{feature}'")
    parts.is_weighted = False
    return parts


def _float_processed(module: Foreign) -> _Parts:
    return _weigh_by_position(_read(module._embedding_bag_collection), module._feature_processors)


def _quantised_processed(module: Foreign) -> _Parts:
    return _weigh_by_position(_quantised_bags(module), module.feature_processor)


# ---- Managed collisions ----


def _managed(module: Foreign) -> _Parts:
    parts = _read(module._embedding_module)
    managers = _collisions.managers_of(module._managed_collision_collection)
    for index, config in enumerate(parts.configs):
        parts.configs[index], parts.weights[config.name] = _collisions.with_vocabulary(
            config, parts.weights[config.name], managers[config.name]
        )
    return parts


# ---- Modules ----

_READERS: dict[str, Callable[[Foreign], _Parts]] = {
    "kjt.torch.modules.embedding_modules.EmbeddingBagCollection": _own_bags,
    "torchrec.modules.embedding_modules.EmbeddingBagCollection": _float_bags,
    "torchrec.modules.embedding_modules.EmbeddingCollection": _float_sequences,
    "torchrec.modules.fp_embedding_modules.FeatureProcessedEmbeddingBagCollection": _float_processed,
    "torchrec.modules.mc_embedding_modules.BaseManagedCollisionEmbeddingCollection": _managed,
    "torchrec.quant.embedding_modules.EmbeddingBagCollection": _quantised_bags,
    "torchrec.quant.embedding_modules.EmbeddingCollection": _quantised_sequences,
    "torchrec.quant.embedding_modules.FeatureProcessedEmbeddingBagCollection": _quantised_processed,
}


def _why_unknown(module: Foreign) -> str:
    behaviour = behaviour_of(module)
    if behaviour.startswith("torchrec.distributed."):
        return "it is sharded; gather its weights into an unsharded collection, and convert that"
    if "QuantManagedCollision" in behaviour:
        return (
            "it is quantised with its managed collisions; convert the float module, and quantise that in kjt"
        )
    if any(class_name(cls) in _READERS for cls in type(module).__mro__):
        return f"{behaviour} changes forward"
    inside = [repr(path) for path, part in module.named_modules() if behaviour_of(part) in _READERS]
    return f"{behaviour} is not a collection that kjt knows" + (f", but holds {inside[0]}" if inside else "")


def _read(module: Foreign) -> _Parts:
    if _behaviour(module) not in _READERS:
        refuse(_why_unknown(module))
    require_unaltered(module)
    return _READERS[_behaviour(module)](module)


def _collection(module: Foreign, classes: Classes) -> Collection:
    parts = _read(module)
    collection: Collection
    if parts.is_pooled:
        collection = classes.pooled(
            parts.configs, parts.is_weighted, weights=parts.weights, position_weights=parts.position_weights
        )
    else:
        collection = classes.sequences(parts.configs, need_indices=parts.need_indices, weights=parts.weights)
    names = list(collection._bind().blocks.keys)
    if names != parts.output_names:
        refuse(f"it names its outputs {parts.output_names}, where its tables give {names}")
    if collection._growing and not module.training:
        cast(Any, collection).eval()  # so that it does not begin to admit
    return collection


# ---- Tensors ----


def _on_cpu(tensor: Foreign) -> Foreign:
    return None if tensor is None else tensor.cpu()


def _entries(given: Foreign) -> dict[str, Foreign]:
    return {
        "values": given.values().cpu(),
        "weights": _on_cpu(given.weights_or_none()),
        "lengths": given.lengths().cpu().flatten(),
    }


def _batch(given: Foreign, classes: Classes) -> KeyedJaggedTensor[Any]:
    keys, inverse = given.keys(), given.inverse_indices_or_none()
    variable = bool(keys) and given.variable_stride_per_key()
    return classes.batch(
        keys,
        **_entries(given),
        stride=None if keys else given.stride(),
        stride_per_key_per_rank=given.stride_per_key_per_rank() if variable else None,
        inverse_indices=None if inverse is None else (inverse[0], inverse[1].cpu()),
    )


def _bases(given: object) -> set[str]:
    return {class_name(cls).removeprefix("torchrec.sparse.jagged_tensor.") for cls in type(given).__mro__}


def is_batch(given: object) -> bool:
    return "KeyedJaggedTensor" in _bases(given)


def convert(given: Foreign, classes: Classes) -> Converted:
    bases = _bases(given)
    if is_batch(given):
        return _batch(given, classes)
    if "JaggedTensor" in bases:
        return classes.batch._jagged_type(**_entries(given))
    if "KeyedTensor" in bases:
        keyed_type = classes.pooled._keyed_type
        return keyed_type(given.keys(), given.length_per_key(), given.values().cpu(), given.key_dim())
    if "torch.nn.modules.module.Module" not in bases:
        raise WrongType(
            f"from_torchrec takes a module or tensor of TorchRec's, not {class_name(type(given))}"
        )
    try:
        return _collection(given, classes)
    except UnsupportedError as reason:
        raise ValueError(f"kjt cannot reproduce this {class_name(type(given))}: {reason}") from None


def from_torchrec(module: Foreign) -> Converted:
    """kjt's counterpart of a TorchRec collection, KeyedJaggedTensor, JaggedTensor or KeyedTensor.

    A collection may be plain, quantised or position-weighted, and its weights are copied. Managed collisions
    become vocabularies. A collection whose results kjt cannot reproduce raises a ValueError that says why. A
    tensor on the CPU lends its values.

    Known ids of managed collisions keep their rows, but not their counts or ages. The result gives only the
    first of the module's two outputs. An unknown id reads MCH's last row, as there; for HashZch it reads
    zeros, or is skipped under disable_fallback. Eviction is "lru" for MCH's LRU policy and "lfu" for its
    others, and "lru" for a HashZch that has a policy.
    """
    return convert(module, Classes(EmbeddingBagCollection, EmbeddingCollection, KeyedJaggedTensor))


def to_torchrec(tensor: KeyedJaggedTensor[Any] | JaggedTensor[Any] | KeyedTensor[Any]) -> Foreign:
    """TorchRec's counterpart, on the same values unless they are read-only.

    A batch keeps its inverse indices. A JaggedTensor is expanded, since TorchRec's has no place for them.
    """
    if not isinstance(tensor, KeyedJaggedTensor | JaggedTensor | KeyedTensor):
        raise WrongType(f"to_torchrec takes one of kjt's three tensor types, not {class_name(type(tensor))}")
    import torchrec

    from ._torch_front import TORCH_FRONT

    if isinstance(tensor, KeyedTensor):
        values = TORCH_FRONT.array(tensor._values)
        return torchrec.KeyedTensor(tensor.keys(), tensor.length_per_key(), values, tensor.key_dim())

    stored = tensor.expand() if isinstance(tensor, JaggedTensor) else tensor
    held = {"values": stored._values, "weights": stored._weights, "lengths": stored.lengths()}
    entries = {name: TORCH_FRONT.array(each) for name, each in held.items() if each is not None}
    if isinstance(tensor, JaggedTensor):
        return torchrec.JaggedTensor(**entries)

    # TorchRec's stride and its sharded modules heed inverse indices only if strides are variable.
    inverse = tensor.inverse_indices_or_none()
    variable = bool(tensor.keys()) and (inverse is not None or tensor.variable_stride_per_key())
    return torchrec.KeyedJaggedTensor(
        tensor.keys(),
        **entries,
        stride=None if variable else tensor.stride(),
        stride_per_key_per_rank=[[stride] for stride in tensor.stride_per_key()] if variable else None,
        inverse_indices=None if inverse is None else (inverse[0], TORCH_FRONT.array(inverse[1])),
    )
