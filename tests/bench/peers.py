"""TorchRec, FBGEMM and PyTorch on kjt's tables.

Peers get what a careful user could give them: their offsets are ready, and FBGEMM's bounds checks are off.
Those that can use kjt's rows in place do, and all have huge pages.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

import kjt
import numpy as np
import torch
import torchrec
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import (
    BoundsCheckMode,
    EmbeddingLocation,
    PoolingMode,
)
from fbgemm_gpu.split_table_batched_embeddings_ops_inference import IntNBitTableBatchedEmbeddingBagsCodegen
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from timing import Call, Role
from torchrec.modules import mc_modules

torch.set_grad_enabled(False)


def peer(name, function, inputs=(None,), read=lambda result: [result.float()]):
    return Call(name, Role.PEER, function, inputs, read)


def data_type(configs):
    return kjt.DataType(configs[0].data_type).name


def bfloat16(bits):
    return torch.from_numpy(bits).view(torch.bfloat16)


def rows_of(collection):
    tables = getattr(collection, "embedding_bags", None) or collection.embeddings
    weights = [torch.from_numpy(table.weight) for table in tables.values()]
    return [each.view(torch.bfloat16) if each.dtype == torch.uint16 else each for each in weights]


def flat(features):
    """Ids, offsets with the last offset, and any weights, of several keys."""
    values, lengths, *weights = (np.concatenate(part) for part in zip(*features, strict=True))
    offsets = np.append(0, lengths.cumsum()).astype(values.dtype)
    return tuple(map(torch.from_numpy, (values, offsets, *weights)))


def keyed_jagged(batch):
    return torchrec.KeyedJaggedTensor(**batch.arguments(torch.from_numpy))


# ---- Modules ----


def torchrec_module(collection, configs):
    pooled = isinstance(collection, kjt.EmbeddingBagCollection)
    config = torchrec.EmbeddingBagConfig if pooled else torchrec.EmbeddingConfig
    tables = [
        config(each.num_embeddings, each.embedding_dim, each.name, feature_names=[each.name])
        for each in configs
    ]
    kind = torchrec.EmbeddingBagCollection if pooled else torchrec.EmbeddingCollection
    options = {"is_weighted": collection.is_weighted()} if pooled else {}
    module = kind(tables, device=torch.device("meta"), **options)
    for table, rows in zip(
        (module.embedding_bags if pooled else module.embeddings).values(), rows_of(collection), strict=True
    ):
        table.weight = torch.nn.Parameter(rows)
    return module


def inference_tables(configs, rows, pooling=PoolingMode.SUM, output="FP32"):
    kind = SparseType[data_type(configs)]
    module = IntNBitTableBatchedEmbeddingBagsCodegen(
        [
            (each.name, each.num_embeddings, each.embedding_dim, kind, EmbeddingLocation.HOST)
            for each in configs
        ],
        device="cpu",
        pooling_mode=pooling,
        bounds_check_mode=BoundsCheckMode.NONE,
        output_dtype=SparseType[output],
    )
    module.initialize_weights()
    stored = module.split_embedding_weights(split_scale_shifts=False)
    for config, given, (target, _) in zip(configs, rows, stored, strict=True):
        if given.dtype == torch.uint8:  # the same seeded rows, in FBGEMM's layout
            target.copy_(*rows_of(kjt.EmbeddingBagCollection([replace(config, layout="tbe", seed=1)])))
        else:
            target.copy_(given.view(torch.uint8))
    return module


def training_tables(configs, rows, output="FP32"):
    module = SplitTableBatchedEmbeddingBagsCodegen(
        [
            (each.num_embeddings, each.embedding_dim, EmbeddingLocation.HOST, ComputeDevice.CPU)
            for each in configs
        ],
        weights_precision=SparseType[data_type(configs)],
        output_dtype=SparseType[output],
        optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD,
        bounds_check_mode=BoundsCheckMode.NONE,
        device="cpu",
    )
    for given, target in zip(rows, module.split_embedding_weights(), strict=True):
        target.copy_(given)
    return module


def one_table(configs, rows):
    (weight,) = rows
    if weight.dtype != torch.uint8:
        module = torch.nn.EmbeddingBag.from_pretrained(weight, mode="sum", include_last_offset=True)
        return lambda ids, offsets, *weights: module(
            ids, offsets, *(each.to(weight.dtype) for each in weights)
        )
    operator = {"INT8": "embedding_bag_byte_rowwise_offsets", "INT4": "embedding_bag_4bit_rowwise_offsets"}
    lookup = getattr(torch.ops.quantized, operator[data_type(configs)])
    return lambda ids, offsets, weights=None: lookup(
        weight, ids, offsets, per_sample_weights=weights, include_last_offset=True
    )


# ---- Pooled lookups ----


def inverse_rows(batch):
    """Each key's inverse indices, or None where it needs none."""
    if batch.inverse is None:
        return [None] * len(batch.keys)
    return [None if np.array_equal(row, np.arange(len(row))) else tuple(row) for row in batch.inverse]


def inputs_of(batch, groups):
    """Each group's arguments and inverse indices."""
    features, inverses = batch.features(), inverse_rows(batch)
    return [
        (flat([features[k] for k in group]), inverses[group[0]] and torch.tensor(inverses[group[0]]))
        for group in groups
    ]


def in_groups(make, groups, ebc):
    """A module for each group of keys that share their inverse indices. Outputs are expanded and joined."""
    configs, rows = ebc.embedding_bag_configs(), rows_of(ebc)
    modules = [make([configs[k] for k in group], [rows[k] for k in group]) for group in groups]

    def pool(module, arguments, inverse):
        pooled = module(*arguments)
        if inverse is None:
            return pooled
        return pooled.expand(len(inverse), -1) if len(pooled) == 1 else pooled.index_select(0, inverse)

    def lookup(inputs):
        outputs = [pool(module, *each) for module, each in zip(modules, inputs, strict=True)]
        return torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]

    return lookup


thread_pool = cache(ThreadPoolExecutor)


def on_threads(lookup, groups, batches, threads):
    """FBGEMM's inference operator uses one thread, so each thread gets a ready share of the samples."""
    pool = thread_pool(threads - 1)

    def shares(batch):
        tensor = batch.tensor()
        for samples in np.array_split(np.arange(tensor.stride()), threads):
            share = tensor.select(samples)
            own = replace(
                batch, values=share.values(), lengths=share.lengths(), weights=share.weights_or_none()
            )
            if batch.inverse is not None:
                own.strides, own.inverse = np.array(share.stride_per_key()), share.inverse_indices()[1]
            yield inputs_of(own, groups)

    def run(inputs):
        others = [pool.submit(lookup, each) for each in inputs[1:]]
        return [lookup(inputs[0])] + [each.result() for each in others]

    return peer(
        "FBGEMM inference, threads",
        run,
        [list(shares(each)) for each in batches],
        lambda out: [torch.cat(out).float()],
    )


def stacked(ebc, batches):
    """With one id a bag, all tables can be one, whose ids are ready in the order of the output."""
    rows = rows_of(ebc)
    module = torch.nn.Embedding.from_pretrained(torch.cat(rows))
    starts = np.cumsum([0, *map(len, rows[:-1])], dtype=np.int32)
    ids = [
        torch.from_numpy(np.ascontiguousarray(each.values.reshape(len(rows), -1).T + starts))
        for each in batches
    ]
    return peer("stacked nn.Embedding", lambda given: module(given).flatten(1), ids)


def pooled(ebc, batches, threads, modules=None, *, output="FP32", slow_ones=True):
    """Every peer that takes these tables and gives this output. modules keeps them for other batches."""
    configs, modules = ebc.embedding_bag_configs(), {} if modules is None else modules
    kind, dim, inverses = data_type(configs), configs[0].embedding_dim, inverse_rows(batches[0])
    groups = [list(group) for _, group in groupby(range(len(configs)), inverses.__getitem__)]

    def grouped(name, make, groups):
        if (name, output) not in modules:
            modules[name, output] = in_groups(make, groups, ebc)
        return peer(name, modules[name, output], [inputs_of(batch, groups) for batch in batches])

    if output in ("FP32", kind):
        yield grouped("nn.EmbeddingBag", one_table, [[k] for k in range(len(configs))])
    if kind != "BF16" and dim % SparseType[kind].align_size() == 0:
        inference = grouped("FBGEMM inference", partial(inference_tables, output=output), groups)
        yield inference
        if threads > 1 and batches[0].tensor().stride() >= 16 * threads:
            yield on_threads(inference.function, groups, batches, threads)
    if kind in ("FP32", "FP16") and dim % 4 == 0:
        yield grouped("FBGEMM training", partial(training_tables, output=output), groups)
    if kind == output and all((each.lengths == 1).all() and each.weights is None for each in batches):
        yield stacked(ebc, batches)
    if kind == output == "FP32" and slow_ones:
        module = torchrec_module(ebc, configs)
        arguments = [batch.arguments(torch.from_numpy) for batch in batches]
        yield peer("TorchRec", lambda given: module(torchrec.KeyedJaggedTensor(**given)).values(), arguments)


def embedding_bag(ebc, ids, offsets):
    module = torch.nn.EmbeddingBag.from_pretrained(*rows_of(ebc), mode="sum")
    return peer(
        "nn.EmbeddingBag", lambda given: module(*given), [(torch.from_numpy(ids), torch.from_numpy(offsets))]
    )


def train(ebc, batches, gradient, read_rows):
    module = training_tables(ebc.embedding_bag_configs(), rows_of(ebc))
    gradient = torch.from_numpy(gradient)

    def step(given):
        with torch.enable_grad():
            module(*given).backward(gradient)

    inputs = [[each.long() for each in flat(batch.features())] for batch in batches]
    return peer("FBGEMM training", step, inputs, lambda _: read_rows(module.split_embedding_weights()))


# ---- Sequences. No peer applies inverse indices, so they get batches that are expanded already. ----


def sequences(ec, batches):
    configs, rows = ec.embedding_configs(), rows_of(ec)
    batches = [batch.expanded() for batch in batches]
    ids = [[torch.from_numpy(values) for values, _ in batch.features()] for batch in batches]
    yield peer("nn.Embedding", lambda given: list(map(torch.nn.functional.embedding, given, rows)), ids, list)

    tables = inference_tables(configs, rows, PoolingMode.NONE)
    inputs = [flat(batch.features()) for batch in batches]
    yield peer(
        "FBGEMM inference",
        lambda given: tables(*given),
        inputs,
        lambda out: out.split(list(map(len, ids[0]))),
    )

    module = torchrec_module(ec, configs)
    yield peer(
        "TorchRec",
        lambda given: module(torchrec.KeyedJaggedTensor(**given)),
        [batch.arguments(torch.from_numpy) for batch in batches],
        lambda out: [each.values() for each in out.values()],
    )


# ---- Raw ids ----


class Collisions:
    """TorchRec's sorted managed collisions, holding these ids. Its rows are its own, so none is compared."""

    def __init__(self, ids, eviction="lru"):
        policy = {"lru": mc_modules.LRU_EvictionPolicy, "lfu": mc_modules.LFU_EvictionPolicy}[eviction]()
        self.module = mc_modules.MCHManagedCollisionModule(
            len(ids) + 1, torch.device("cpu"), policy, eviction_interval=1
        )
        self.module._mch_sorted_raw_ids[:-1] = torch.from_numpy(np.sort(ids))

    def contender(self, role, batches):
        inputs = [
            {"f0": torchrec.JaggedTensor(torch.from_numpy(ids), lengths=torch.tensor([len(ids)]))}
            for ids in batches
        ]
        return Call("MCH", role, self.module, inputs, lambda _: None)

    def translating(self, batches):
        self.module.eval()
        return self.contender(Role.YARDSTICK, batches)

    def admitting(self, batches):
        self.module.train()
        return self.contender(Role.PEER, batches)
