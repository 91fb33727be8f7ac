"""TorchRec's keyed jagged tensors and embedding collections, on NumPy. kjt.torch has the same on torch."""

from . import _native, transforms
from ._batch import KeyedJaggedTensor
from ._collections import EmbeddingBagCollection, EmbeddingCollection
from ._configs import (
    BadIdPolicy,
    DataType,
    EmbeddingBagConfig,
    EmbeddingConfig,
    PoolingType,
    RowLayout,
    Vocabulary,
)
from ._files import apply, diff, init, load, save, verify
from ._fitting import Epoch, Metrics, Trained, evaluate, predict, train
from ._functional import embedding, embedding_bag
from ._jagged import JaggedTensor
from ._keyed import KeyedTensor
from ._live import AlreadyAppliedError, LiveModel, Snapshot
from ._proposing import propose_spec
from ._ranking import Ranker
from ._reading import Encoder, Reader, Rows
from ._torchrec import from_torchrec, to_torchrec
from ._torchrec_models import save_ranker
from ._training import Optimizer

__all__ = [
    "AlreadyAppliedError",
    "BadIdPolicy",
    "DataType",
    "EmbeddingBagCollection",
    "EmbeddingBagConfig",
    "EmbeddingCollection",
    "EmbeddingConfig",
    "Encoder",
    "Epoch",
    "JaggedTensor",
    "KeyedJaggedTensor",
    "KeyedTensor",
    "LiveModel",
    "Metrics",
    "Optimizer",
    "PoolingType",
    "Ranker",
    "Reader",
    "RowLayout",
    "Rows",
    "Snapshot",
    "Trained",
    "Vocabulary",
    "apply",
    "diff",
    "embedding",
    "embedding_bag",
    "evaluate",
    "from_torchrec",
    "get_num_threads",
    "init",
    "isa",
    "last_bad_ids",
    "last_unknown_ids",
    "load",
    "predict",
    "propose_spec",
    "save",
    "save_ranker",
    "set_num_threads",
    "to_torchrec",
    "train",
    "transforms",
    "verify",
]
__version__ = _native.version


def isa() -> str:
    """The instruction set of the kernels, which the environment variable KJT_ISA caps."""
    return _native.isa


def set_num_threads(n: int) -> None:
    """Lets each lookup use up to n threads. 0 restores OpenMP's default. Results never depend on it."""
    _native.set_num_threads(n)


def get_num_threads() -> int:
    return _native.get_num_threads()


def last_bad_ids() -> list[int]:
    """For each output of this thread's last lookup, how many ids were outside the table."""
    counts: list[int] = _native.bad_ids().tolist()
    return counts


def last_unknown_ids() -> list[int]:
    """For each output of this thread's last lookup, how many ids its table's vocabulary did not know."""
    counts: list[int] = _native.unknown_ids().tolist()
    return counts
