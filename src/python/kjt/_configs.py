"""TorchRec's table configs, with the further choices that kjt's tables have."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from numbers import Integral
from typing import Any, Self

from ._arrays import require_type, to_choice, to_names
from ._native import WrongType


class _Choice(Enum):
    """Members are in the order of their C enum. A name in any case, or TorchRec's member, finds one too."""

    @classmethod
    def _missing_(cls, value: object) -> Self:
        name = str(getattr(value, "name", value)).upper()
        if name not in cls.__members__:
            raise ValueError(f"{value!r} is no {cls.__name__}; choose from {', '.join(cls.__members__)}")
        return cls[name]

    @classmethod
    def _number(cls, value: object) -> int:
        return cls._member_names_.index(cls(value).name)


class PoolingType(_Choice):
    SUM = "SUM"
    MEAN = "MEAN"
    MAX = "MAX"
    NONE = "NONE"


class DataType(_Choice):
    FP32 = "FP32"
    FP16 = "FP16"
    BF16 = "BF16"
    INT8 = "INT8"
    INT4 = "INT4"
    INT2 = "INT2"

    def __str__(self) -> str:
        return self.name


class BadIdPolicy(_Choice):
    """What an id outside the table does."""

    ERROR = "ERROR"
    SKIP = "SKIP"
    ROW_ZERO = "ROW_ZERO"
    MODULO = "MODULO"


class RowLayout(_Choice):
    """Where a quantised row keeps its scale and bias."""

    TORCH = "TORCH"  # after the codes: fp32 at 8 bits, otherwise fp16
    FBGEMM = "FBGEMM"  # after the codes, fp16
    TBE = "TBE"  # before the codes, fp16, as in TorchRec's quantised modules


@dataclass(frozen=True)
class Vocabulary:
    """Gives each raw 64-bit id a row of its own. The table's num_embeddings is then a capacity, or 0 for any.

    An id gets its row once admissions have seen it `min_count` times. Until then it reads one of
    `unknown_rows` "shared" rows, or `unknown` is "skip" or "error". A full table makes room by `eviction`:
    "none", "lru" or "lfu". With a `max_age`, an id also goes when more admissions have not seen it.

    Any thread may admit, and it waits for the collection's other calls. Pass uint64 ids as
    ids.view(np.int64). A state_dict has a `vocabulary` beside the `weight`, and the two load only together.
    """

    min_count: int = 1
    unknown: str = "shared"
    unknown_rows: int = 1
    eviction: str = "none"
    max_age: int = 0

    def __post_init__(self) -> None:
        self._numbers()
        for name, least in (
            ("min_count", 1),
            ("unknown_rows", int(self.unknown == "shared")),
            ("max_age", 0),
        ):
            value = getattr(self, name)
            if not isinstance(value, Integral):
                raise WrongType(f"{name} must be an integer, not {type(value).__name__}")
            if int(value) < least:
                raise ValueError(f"{name} is {value}, but must be at least {least}")

    def _numbers(self) -> tuple[int, ...]:
        """In the order of the C fields."""
        unknown = to_choice(self.unknown, ("shared", "skip", "error"), "unknown")
        eviction = to_choice(self.eviction, ("none", "lru", "lfu"), "eviction")
        return self.min_count, unknown, eviction, self.unknown_rows, self.max_age


@dataclass
class BaseEmbeddingConfig:
    """A table. A choice may be given by name, as in data_type="int8", and rows really are stored so.

    `seed` and the name decide its first rows. kjt.torch draws the default seed from torch's generator.
    """

    num_embeddings: int
    embedding_dim: int
    name: str = ""
    data_type: DataType = DataType.FP32
    feature_names: list[str] = field(default_factory=list)
    weight_init_max: float | None = None
    weight_init_min: float | None = None
    init_fn: Callable[[Any], object] | None = field(default=None, kw_only=True)
    need_pos: bool = field(default=False, kw_only=True)  # matters only to TorchRec's sharding
    padding_idx: int | None = field(default=None, kw_only=True)
    bad_ids: BadIdPolicy = field(default=BadIdPolicy.ERROR, kw_only=True)
    layout: RowLayout = field(default=RowLayout.TORCH, kw_only=True)
    seed: int | None = field(default=None, kw_only=True)
    vocabulary: Vocabulary | None = field(default=None, kw_only=True)
    # Like need_pos, these matter only to TorchRec's sharding.
    num_embeddings_post_pruning: int | None = field(default=None, kw_only=True, repr=False)
    input_dim: int | None = field(default=None, kw_only=True, repr=False)
    total_num_buckets: int | None = field(default=None, kw_only=True, repr=False)
    use_virtual_table: bool = field(default=False, kw_only=True, repr=False)
    virtual_table_eviction_policy: object = field(default=None, kw_only=True, repr=False)
    enable_embedding_update: bool = field(default=False, kw_only=True, repr=False)
    stash_weights: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.use_virtual_table:
            raise ValueError(f"table '{self.name}' cannot be virtual; give it vocabulary=kjt.Vocabulary()")
        self.data_type = DataType(self.data_type)
        self.bad_ids = BadIdPolicy(self.bad_ids)
        self.layout = RowLayout(self.layout)
        if self.vocabulary is not None:
            require_type(self.vocabulary, Vocabulary, "vocabulary")

    def _copy(self) -> Self:
        return replace(self, feature_names=list(to_names(self.feature_names, "feature_names")))

    def _default_bound(self) -> float:
        return 0.01 if self.vocabulary else math.sqrt(1 / self.num_embeddings)

    def get_weight_init_max(self) -> float:
        return self._default_bound() if self.weight_init_max is None else self.weight_init_max

    def get_weight_init_min(self) -> float:
        return -self._default_bound() if self.weight_init_min is None else self.weight_init_min

    def num_features(self) -> int:
        return len(self.feature_names)


@dataclass
class EmbeddingBagConfig(BaseEmbeddingConfig):
    pooling: PoolingType = field(default=PoolingType.SUM, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pooling = PoolingType(self.pooling)


@dataclass
class EmbeddingConfig(BaseEmbeddingConfig):
    pass


def output_names(tables: Sequence[BaseEmbeddingConfig]) -> list[list[str]]:
    """For each table, its features' names. One that is looked up more than once becomes feature@table."""
    uses = Counter(feature for table in tables for feature in table.feature_names)
    return [
        [feature if uses[feature] == 1 else f"{feature}@{table.name}" for feature in table.feature_names]
        for table in tables
    ]
