"""The C extension, whose sources are in ../native. Handles are capsules; their classes exist only here."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]
_Output: TypeAlias = tuple[str, str, int]  # name, feature, dim

@final
class Tensor: ...

@final
class Keyed: ...

@final
class Table: ...

@final
class Collection: ...

@final
class Spec: ...

@final
class Reader: ...

@final
class Request: ...

@final
class Model: ...

@final
class Optimizer: ...

@final
class Gradient: ...

@final
class Ranker: ...

@final
class Scorer: ...

@final
class Tracker: ...

@final
class Live: ...

@final
class Snapshot: ...

class WrongType(TypeError, ValueError): ...

version: str
isa: str

# tensor.c

def tensor_create(
    keys: Sequence[str],
    values: _Array,
    weights: _Array | None,
    lengths: _Array | None,
    offsets: _Array | None,
    width: int,
    batch_size: int | None,
    stride_per_key: _Array | None,
    num_ranks: int,
    inverse_keys: Sequence[str] | None,
    inverse_indices: _Array | None,
    /,
) -> Tensor: ...
def tensor_keys(tensor: Tensor, /) -> list[str]: ...
def tensor_facts(tensor: Tensor, /) -> tuple[int, bool, bool, int]:
    """Batch size, whether strides are variable, whether there are inverse indices, and size in bytes."""

def tensor_widths(tensor: Tensor, /) -> list[int]: ...
def tensor_contents(tensor: Tensor, writable: bool, /) -> tuple[_Array, _Array | None]:
    """Flat views of the values and weights."""

def tensor_structure(tensor: Tensor, which: int, /) -> _Array: ...
def tensor_find(tensor: Tensor, key: str, /) -> int: ...
def tensor_at(tensor: Tensor, index: int, /) -> tuple[int, int, _Array, _Array | None]:
    """Where a key's scalars begin and end in the flat values, its offsets, and its inverse indices."""

def tensor_equal(a: Tensor, b: Tensor, /) -> bool: ...
def tensor_to_string(tensor: Tensor, max_items: int, /) -> str: ...
def tensor_to_padded(tensor: Tensor, max_length: int | None, padding: float, /) -> _Array: ...

# reshape.c

def expand(tensor: Tensor, /) -> Tensor: ...
def dedup(tensor: Tensor, groups: _Array | None, /) -> Tensor: ...
def permute(tensor: Tensor, indices: _Array, /) -> Tensor: ...
def select_samples(tensor: Tensor, samples: _Array, /) -> Tensor: ...
def select_keys(tensor: Tensor, keys: Sequence[str], /) -> Tensor: ...
def concat_keys(tensors: Sequence[Tensor], /) -> Tensor: ...
def concat_samples(tensors: Sequence[Tensor], /) -> Tensor: ...
def from_jagged(tensors: Sequence[Tensor], /) -> Tensor: ...
def split(tensor: Tensor, segments: _Array, /) -> list[Tensor]: ...
def keyed_create(keys: Sequence[str], widths: _Array, values: _Array, /) -> Keyed: ...
def regroup(inputs: Sequence[Keyed], keys: Sequence[str], group_sizes: _Array, /) -> list[_Array]: ...

# table.c

def table_create(
    name: str,
    num_embeddings: int,
    embedding_dim: int,
    feature_names: Sequence[str],
    pooling: int,
    bad_ids: int,
    padding_idx: int | None,
    format: int,
    layout: int,
    seed: int | None,
    init_min: float | None,
    init_max: float | None,
    rows: _Array | None,
    vocabulary: Sequence[int] | None,
    ids: _Array | None,
    /,
) -> Table: ...
def check_room(size: int, /) -> None: ...
def table_bytes(table: Table, /) -> _Array: ...
def table_mark_mapped(table: Table, /) -> None: ...
def table_num_rows(table: Table, /) -> int: ...
def table_read(table: Table, /) -> _Array: ...
def table_write(table: Table, rows: _Array, /) -> None: ...
def embedding(
    weight: _Array, format: int, ids: _Array, max_norm: float | None, norm_type: float, /
) -> _Array: ...
def embedding_bag(
    weight: _Array,
    format: int,
    ids: _Array,
    max_norm: float | None,
    norm_type: float,
    offsets: _Array | None,
    bag_size: int,
    mode: int,
    per_sample_weights: _Array | None,
    include_last_offset: bool,
    padding_idx: int | None,
    /,
) -> _Array: ...

# lookup.c

def set_num_threads(count: int, /) -> None: ...
def get_num_threads() -> int: ...
def bad_ids() -> _Array: ...
def unknown_ids() -> _Array: ...
def ebc_create(
    tables: Sequence[Table],
    weighted: bool,
    position_features: Sequence[str],
    position_weights: Sequence[_Array],
    /,
) -> tuple[Collection, list[_Output]]: ...
def ebc_forward(ebc: Collection, batch: Tensor, out: _Array | None, /) -> _Array: ...
def ec_create(tables: Sequence[Table], /) -> tuple[Collection, list[_Output]]: ...
def ec_forward(
    ec: Collection, batch: Tensor, compact: bool, out: _Array | None, /
) -> tuple[_Array, _Array]: ...

# transform.c

_Keys: TypeAlias = Sequence[str] | None

def hash_ids(tensor: Tensor, keys: _Keys, buckets: _Array, seed: int, /) -> Tensor: ...
def modulo(tensor: Tensor, keys: _Keys, buckets: _Array, /) -> Tensor: ...
def bucketize(tensor: Tensor, keys: _Keys, boundaries: Sequence[float], /) -> Tensor: ...
def keep_first(tensor: Tensor, keys: _Keys, max_length: _Array, /) -> Tensor: ...
def keep_last(tensor: Tensor, keys: _Keys, max_length: _Array, /) -> Tensor: ...
def keep_ids(tensor: Tensor, keys: _Keys, ids: _Array, /) -> Tensor: ...
def drop_ids(tensor: Tensor, keys: _Keys, ids: _Array, /) -> Tensor: ...
def weigh_by_position(tensor: Tensor, keys: Sequence[str], weights: Sequence[_Array], /) -> Tensor: ...
def cross(tensor: Tensor, a: str, b: str, name: str, buckets: int, seed: int, /) -> Tensor: ...
def block_bucketize(
    tensor: Tensor, num_buckets: int, sizes: _Array | None, starts: _Array | None, keep_ids: bool, /
) -> tuple[Tensor, _Array]:
    """The array has two rows: unbucketize and positions."""

# exchange.c. Arrow's capsules are plain objects.

def to_bytes(tensor: Tensor, /) -> bytes: ...
def from_bytes(data: bytes, /) -> Tensor: ...
def to_arrow(tensor: Tensor, /) -> tuple[object, object]: ...
def stream_schema(stream: object, /) -> object: ...
def stream_of(schema: object, array: object, /) -> object: ...
def stream_next(stream: object, /) -> object | None: ...
def from_arrow(
    schema: object, array: object, keys: _Keys, weight_columns: Sequence[str | None] | None, type: int, /
) -> Tensor: ...

# reader.c

_Text: TypeAlias = str | None
_Fields: TypeAlias = Sequence[str | bytes | int | _Array | tuple[bytes | _Array, _Array]]

def spec_parse(json: bytes, saved: Spec | None, /) -> Spec: ...
def spec_joins(spec: Spec, /) -> list[str]: ...
def spec_load(path: str, /) -> Spec: ...
def holds_model(path: str, /) -> bool: ...
def spec_propose(
    source: str | bytes,
    separator: _Text,
    quote: _Text,
    encoding: _Text,
    decimal: _Text,
    escape: _Text,
    format: _Text,
    read_flags: int,
    flags: int,
    label: _Text,
    joins: Sequence[str],
    /,
) -> tuple[str, str]: ...
def reader_open(
    spec: Spec,
    flags: int,
    source: str | bytes,
    separator: _Text,
    quote: _Text,
    encoding: _Text,
    decimal: _Text,
    escape: _Text,
    format: _Text,
    /,
) -> Reader: ...
def reader_open_arrow(spec: Spec, flags: int, stream: object, /) -> Reader: ...
def reader_next(reader: Reader, batch_size: int, /) -> tuple[Tensor, _Array, _Array, _Array] | None:
    """The features, dense values, labels and lines."""

def reader_counts(reader: Reader, /) -> tuple[int, int, int, int, str | None, int]: ...
def reader_missing_keys(reader: Reader, join: int, /) -> int: ...
def request_missing_keys(request: Request, join: int, /) -> int: ...
def request_create(spec: Spec, /) -> Request: ...
def request_encode(
    request: Request, shared: _Fields, samples: Sequence[_Fields], /
) -> tuple[Tensor, _Array]: ...

# model.c

def model_save(
    path: str,
    ebc: Collection | None,
    ec: Collection | None,
    spec: Spec | None,
    extras: Sequence[tuple[str, str, _Array, _Array]],
    metadata_keys: Sequence[str],
    metadata_values: Sequence[str],
    recorded_batch: Tensor | None,
    recorded_pooled: _Array | None,
    recorded_sequences: Sequence[_Array] | None,
    optimizer: Optimizer | None,
    /,
) -> None: ...
def tracker_create(
    ebc: Collection | None,
    ec: Collection | None,
    spec: Spec | None,
    extras: Sequence[tuple[str, str, _Array, _Array]],
    metadata_keys: Sequence[str],
    metadata_values: Sequence[str],
    /,
) -> Tracker: ...
def tracker_save_delta(
    tracker: Tracker,
    path: str,
    ebc: Collection | None,
    ec: Collection | None,
    spec: Spec | None,
    extras: Sequence[tuple[str, str, _Array, _Array]],
    metadata_keys: Sequence[str],
    metadata_values: Sequence[str],
    /,
) -> None: ...
def model_diff(old: Model, new: Model, path: str, /) -> None: ...
def model_apply(model: Model, deltas: Sequence[str], path: str, /) -> list[bool]:
    """For each delta, whether it was passed over."""

def model_outputs(model: Model, /) -> tuple[list[_Output], list[_Output]]:
    """The pooled ones, and the sequences."""

def live_open(path: str, spec: Spec | None, prefix: str | None, mmap: bool, /) -> Live: ...
def live_apply(live: Live, path: str, /) -> str | None:
    """Gives a message if the delta was already applied."""

def live_enter(live: Live, /) -> tuple[int, Model, Collection | None, Collection | None, Snapshot]:
    """The deltas so far, and handles that are valid until the snapshot is left or dropped."""

def live_leave(snapshot: Snapshot, /) -> None: ...
def is_spec_of(spec: Spec, model: Model, /) -> bool: ...
def model_init(spec: Spec, path: str, seed: int, /) -> None: ...
def model_load(path: str, spec: Spec | None, prefix: _Text, mmap: bool, /) -> Model: ...
def model_verify(path: str, tolerance: float | None, /) -> float: ...
def model_spec(model: Model, /) -> Spec: ...
def model_parts(
    model: Model, /
) -> tuple[
    str,  # the spec
    list[tuple[Table, int]],  # each table, and the size of a row without its padding
    list[tuple[str, _Array]],  # position weights
    list[tuple[str, str, _Array, _Array]],  # each extra tensor's name, dtype, shape and bytes
    list[str],  # metadata keys
    list[str],  # and values
]: ...

# train.c

_Settings: TypeAlias = tuple[int, int, float, float, float, float, float, float, bool, int, int]

def optimizer_create(
    tables: Sequence[Table],
    algorithm: int,
    decay_mode: int,
    lr: float | None,
    eps: float | None,
    beta1: float | None,
    beta2: float | None,
    weight_decay: float | None,
    max_gradient: float | None,
    scale_grad_by_freq: bool,
    seed: int,
    steps: int,
    /,
) -> Optimizer: ...
def optimizer_settings(optimizer: Optimizer, /) -> _Settings:
    """The arguments of optimizer_create after the tables, as they are now."""

def optimizer_tables(optimizer: Optimizer, /) -> list[str]: ...
def optimizer_set_lr(optimizer: Optimizer, lr: float, /) -> None: ...
def optimizer_retune(
    optimizer: Optimizer,
    lr: float,
    eps: float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    steps: int,
    /,
) -> None: ...
def optimizer_state(optimizer: Optimizer, table: int, /) -> list[_Array]: ...
def optimizer_pending(optimizer: Optimizer, table: int, /) -> tuple[_Array, _Array]: ...
def optimizer_pending_sums(optimizer: Optimizer, table: int, /) -> _Array:
    """A writable view, in any order of rows, and only until the optimizer next changes."""

def optimizer_step(optimizer: Optimizer, /) -> None: ...
def optimizer_discard(optimizer: Optimizer, /) -> None: ...
def checkpoint_restore(path: str, ebc: Collection | None, ec: Collection | None, /) -> Optimizer: ...
def ebc_backward(
    ebc: Collection, batch: Tensor, grad: _Array, optimizer: Optimizer, step: bool, /
) -> None: ...
def ec_backward(
    ec: Collection, batch: Tensor, grads: Sequence[_Array], optimizer: Optimizer, step: bool, compact: bool, /
) -> None: ...
def ebc_weights_gradient(ebc: Collection, batch: Tensor, grad: _Array, /) -> _Array: ...

# gradient.c

def gradient_create(
    tables: Sequence[Table], position_features: Sequence[str], scale_grad_by_freq: bool, /
) -> Gradient: ...
def gradient_add_ebc(gradient: Gradient, ebc: Collection, batch: Tensor, grad: _Array, /) -> None: ...
def gradient_add_ec(
    gradient: Gradient, ec: Collection, batch: Tensor, grads: Sequence[_Array], compact: bool, /
) -> None: ...
def gradient_of_table(gradient: Gradient, table: int, /) -> tuple[_Array, _Array]: ...
def gradient_of_position_weights(gradient: Gradient, feature: int, /) -> _Array: ...

# descriptor.c

def traced_attribute() -> Any:  # noqa: ANN401
    """A descriptor that gives what the object's _for_tracing() does."""

# vocabulary.c

def ebc_admit(ebc: Collection, batch: Tensor, /) -> None: ...
def ec_admit(ec: Collection, batch: Tensor, /) -> None: ...
def vocabulary_size(table: Table, /) -> int: ...
def vocabulary_seed(table: Table, /) -> int: ...
def vocabulary_ids(table: Table, /) -> _Array: ...
def vocabulary_rows(table: Table, ids: _Array, /) -> _Array: ...
def vocabulary_store(table: Table, /) -> _Array: ...
def vocabulary_prepare(table: Table, stored: _Array, num_rows: int, /) -> Table:
    """Checks a stored vocabulary, and makes room for it. Gives a table that borrows it, and has no rows."""

def vocabulary_replace(table: Table, prepared: Table, reassigned: _Array, /) -> None:
    """The reassigned rows lose their optimizer state. The caller must then write every row."""

# ---- Only with libkjt-rank. Without k, a ranking has every score and no positions. ----

_Ranking: TypeAlias = tuple[_Array | None, _Array]

def ranker_create(live: Live, /) -> Ranker: ...
def ranker_describe(ranker: Ranker, /) -> tuple[str, bool]:
    """Its network, and whether it gives probabilities."""

def scorer_create(ranker: Ranker, threads: int, /) -> Scorer:
    """The caller keeps the ranker alive, and the scorer to one thread at a time."""

def scorer_rank_columns(
    scorer: Scorer, shared: _Fields, columns: Sequence[object], count: int, k: int | None, /
) -> _Ranking | None:
    """Each name is followed by its list or array. Gives None if a list is of no one simple kind."""

def scorer_rank_batch(scorer: Scorer, batch: Tensor, dense: _Array, k: int | None, /) -> _Ranking: ...
def scorer_missing_keys(scorer: Scorer, join: int, /) -> int: ...
def scorer_strange_ids(scorer: Scorer, /) -> tuple[_Array, _Array]:
    """For each output, the counts of unknown ids and of bad ones."""

# fit.c

Metrics: TypeAlias = tuple[int, float, float, float]

def fit(
    path: str,
    spec: Spec | None,
    resume: Model | None,
    rows: Reader,
    held_out: Reader | None,
    on_epoch: Callable[[int, str, float, int, int, bool, Metrics], bool],
    on_warning: Callable[[bytes], None],
    /,
    *options: object,
) -> Metrics:
    """The options are in the order of kjt_fit_desc, label first."""

def evaluate(model: Model, reader: Reader, threads: int, /) -> Metrics: ...
def predict(model: Model, reader: Reader, threads: int, /) -> list[tuple[_Array, _Array]]:
    """The scores and the lines of each batch."""
