"""The names of kjt, returning torch tensors, and the rest of TorchRec's tensors and modules.

TorchRec's longer paths work too, as in kjt.torch.sparse.jagged_tensor.

Modules:
- Weights are parameters, or buffers if quantised, and follow half(), share_memory() and the like, except
  with a vocabulary. One in fp64, pruned or parametrized is an error. A hook on a table, or setting its mode,
  only warns.
- The devices are the CPU and meta. Fill a meta collection with to_empty and reset_parameters, or with
  load_state_dict(state, assign=True).

Gradients:
- A NaN or infinity raises ValueError from backward, and there are no second derivatives.
- A batch's weights and float values keep their gradient through all but dedup and the transforms.
- Max pooling and weights read parameters again in backward, which fails if those have changed.
- A gradient goes to the row that its id reads when backward runs, after any admission or eviction since.
  Quantised or frozen tables admit only through `admit`.
  A lookup that torch.utils.checkpoint repeats admits nothing, nor does a compiled one whose result is unused.

Graphs:
- A batch's leaves are its values, weights, lengths, None, strides and inverse indices. One made from leaves
  is checked when it is first looked up or taken apart.
- concat_batches, the transforms, bytes, Arrow and == run between graphs. out= and sparse=True are errors
  inside one.
- An exported program assumes more than one sample, unless you call module(check_guards=False). Set its
  example_inputs to None before saving, or torch unpickles the batch on loading.

Corner cases that differ from TorchRec, beyond those in docs/torchrec.md:
- concat ignores the type of a batch with no values, and empty float lengths or offsets become int64.
- from_dense_lengths refuses a length past its row, and `to` takes no other dtype.
- empty_like of variable strides has none, and clear_storage leaves a batch with no bags.
- size_in_bytes counts int64 offsets and inverse indices, and a config's init_fn defaults to None.
"""

from __future__ import annotations

import torch

from .. import (
    AlreadyAppliedError,
    BadIdPolicy,
    DataType,
    EmbeddingBagConfig,
    EmbeddingConfig,
    Epoch,
    Metrics,
    PoolingType,
    Ranker,
    RowLayout,
    Rows,
    Snapshot,
    Trained,
    Vocabulary,
    _files,
    _live,
    _reading,
    _torchrec,
    apply,
    diff,
    evaluate,
    get_num_threads,
    init,
    isa,
    last_bad_ids,
    last_unknown_ids,
    predict,
    propose_spec,
    save,
    save_ranker,
    set_num_threads,
    to_torchrec,
    train,
    transforms,
    verify,
)
from .._foreign import Foreign
from .._torch_front import TORCH_FRONT
from ._functional import embedding, embedding_bag
from ._optimizer import Optimizer
from .modules.embedding_configs import (
    DATA_TYPE_NUM_BITS,
    BaseEmbeddingConfig,
    data_type_to_dtype,
    dtype_to_data_type,
    pooling_type_to_str,
)
from .modules.embedding_modules import (
    EmbeddingBagCollection,
    EmbeddingBagCollectionInterface,
    EmbeddingCollection,
    EmbeddingCollectionInterface,
    get_embedding_names_by_table,
    process_pooled_embeddings,
    reorder_inverse_indices,
)
from .modules.feature_processor import (
    BaseFeatureProcessor,
    BaseGroupedFeatureProcessor,
    PositionWeightedProcessor,
)
from .modules.feature_processor_ import (
    FeatureProcessor,
    FeatureProcessorsCollection,
    PositionWeightedModule,
    PositionWeightedModuleCollection,
)
from .modules.fp_embedding_modules import (
    FeatureProcessedEmbeddingBagCollection,
    FeatureProcessorDictWrapper,
    apply_feature_processors_to_kjt,
)
from .modules.regroup import KTRegroupAsDict, PermuteMultiEmbedding
from .sparse.jagged_tensor import (
    ComputeJTDictToKJT,
    ComputeKJTToJTDict,
    JaggedTensor,
    KeyedJaggedTensor,
    KeyedTensor,
    flatten_kjt_list,
    jt_is_equal,
    kjt_is_equal,
    permute_multi_embedding,
    regroup_kts,
    unflatten_kjt_list,
)

__all__ = [
    "DATA_TYPE_NUM_BITS",
    "AlreadyAppliedError",
    "BadIdPolicy",
    "BaseEmbeddingConfig",
    "BaseFeatureProcessor",
    "BaseGroupedFeatureProcessor",
    "ComputeJTDictToKJT",
    "ComputeKJTToJTDict",
    "DataType",
    "EmbeddingBagCollection",
    "EmbeddingBagCollectionInterface",
    "EmbeddingBagConfig",
    "EmbeddingCollection",
    "EmbeddingCollectionInterface",
    "EmbeddingConfig",
    "Encoder",
    "Epoch",
    "FeatureProcessedEmbeddingBagCollection",
    "FeatureProcessor",
    "FeatureProcessorDictWrapper",
    "FeatureProcessorsCollection",
    "JaggedTensor",
    "KTRegroupAsDict",
    "KeyedJaggedTensor",
    "KeyedTensor",
    "LiveModel",
    "Metrics",
    "Optimizer",
    "PermuteMultiEmbedding",
    "PoolingType",
    "PositionWeightedModule",
    "PositionWeightedModuleCollection",
    "PositionWeightedProcessor",
    "Ranker",
    "Reader",
    "RowLayout",
    "Rows",
    "Snapshot",
    "Trained",
    "Vocabulary",
    "apply",
    "apply_feature_processors_to_kjt",
    "data_type_to_dtype",
    "diff",
    "dtype_to_data_type",
    "embedding",
    "embedding_bag",
    "evaluate",
    "flatten_kjt_list",
    "from_torchrec",
    "get_embedding_names_by_table",
    "get_num_threads",
    "init",
    "isa",
    "jt_is_equal",
    "kjt_is_equal",
    "last_bad_ids",
    "last_unknown_ids",
    "load",
    "permute_multi_embedding",
    "pooling_type_to_str",
    "predict",
    "process_pooled_embeddings",
    "propose_spec",
    "regroup_kts",
    "reorder_inverse_indices",
    "save",
    "save_ranker",
    "set_num_threads",
    "to_torchrec",
    "train",
    "transforms",
    "unflatten_kjt_list",
    "verify",
]


class Reader(_reading.Reader[torch.Tensor]):
    _batch_type = KeyedJaggedTensor


class Encoder(_reading.Encoder[torch.Tensor]):
    _batch_type = KeyedJaggedTensor


class LiveModel(_live.LiveModel):
    _front = TORCH_FRONT
    _keyed_type = KeyedTensor
    _jagged_type = JaggedTensor


def load(
    path: _reading.Path, *, spec: _reading.Spec | None = None, prefix: str | None = None
) -> _files.Loaded:
    """As kjt.load. There is no mmap, because torch has no read-only tensors."""
    return _files.load_as(EmbeddingBagCollection, EmbeddingCollection, path, spec, prefix, mmap=False)


def from_torchrec(module: Foreign) -> _torchrec.Converted:
    """As kjt.from_torchrec."""
    classes = _torchrec.Classes(EmbeddingBagCollection, EmbeddingCollection, KeyedJaggedTensor)
    return _torchrec.convert(module, classes)
