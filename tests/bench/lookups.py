"""The workloads that look rows up. Each yields its races."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path

import kjt
import numpy as np
from batches import Batch, draw_batch, fixed_lengths, names
from native import BUILD, Native, aligned
from timing import Call, Role, race

# MLPerf's DLRM-DCNv2: each table's rows, and the ids in its bags.
DLRM = (
    (40000000, 3), (39060, 2), (17295, 1), (7424, 2), (20265, 6), (3, 1), (7122, 1), (1543, 1), (63, 1),
    (40000000, 7), (3067956, 3), (405282, 8), (10, 1), (2209, 6), (11938, 9), (155, 5), (4, 1), (976, 1),
    (14, 1), (40000000, 12), (40000000, 100), (40000000, 27), (590152, 10), (12973, 3), (108, 1), (36, 1),
)  # fmt: skip
# Peers round the sums of 16-bit rows to 16 bits, and FBGEMM's scales are fp16.
TOLERANCES = {"fp32": 1e-5, "fp16": 2e-3, "bf16": 2e-2, "int8": 1e-2, "int4": 1e-5}
OUTPUTS = {"fp32": np.float32, "fp16": np.float16, "bf16": np.uint16}


def peers():
    return import_module("peers")


def pooled_collection(rows, dim, data_type="fp32", weighted=False):
    configs = (
        kjt.EmbeddingBagConfig(count, dim, name, data_type=data_type, seed=1)
        for count, name in zip(rows, names(len(rows)), strict=True)
    )
    return kjt.EmbeddingBagCollection(configs, weighted)


def floats(array):
    """NumPy holds bf16 as its bits."""
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32, copy=False)


def written(native):
    return list(map(floats, native.arguments["outs"]))


def output_for(ebc, batch, output="fp32"):
    width = sum(each.embedding_dim for each in ebc.embedding_bag_configs())
    return aligned((batch.tensor().stride(), width), OUTPUTS[output])


def our_pooling(ebc, batches, threads, step="pool", output="fp32"):
    outs = [output_for(ebc, batches[0], output)]
    ours = Native(step, written, outs=outs, collection=ebc, batches=batches, threads=threads)
    out = None if output == "fp32" else output_for(ebc, batches[0], output)
    if output == "bf16":  # which only torch has
        if "peers" not in sys.modules:
            return [ours]
        out = peers().bfloat16(out)
    return [
        ours,
        Call(
            "kjt, Python",
            Role.PYTHON,
            lambda given: ebc(kjt.KeyedJaggedTensor(**given), out=out),
            [batch.arguments() for batch in batches],
            lambda pooled: [floats(pooled.values())],
        ),
    ]


def floor(ebc, batches, settings, output):
    job = {"collection": ebc, "batches": batches, "outs": [output_for(ebc, batches[0], output)]}
    job["inputs"] = [batch.tensor()._handle for batch in batches]
    ways = [
        Native(
            "floor", None, name="floor", role=Role.YARDSTICK, threads=threads, indices=np.array(way), **job
        )
        for threads, *way in product({1, settings.threads}, (0, 32, 128), (4096, 12288), (0, 1))
    ]
    count = int(np.clip(settings.turn / 15 / ways[-1].time(0, 1)[0], 2, 100))
    times = [np.median(way.time(index * count, count)) for index, way in enumerate(ways)]
    fastest = ways.pop(np.argmin(times))
    for way in ways:
        way.close()
    return fastest


def pooling_race(name, ebc, batches, settings, output="fp32", modules=None):
    contenders = [
        *our_pooling(ebc, batches, settings.threads, output=output),
        floor(ebc, batches, settings, output),
    ]
    if settings.peers:
        contenders += peers().pooled(ebc, batches, settings.threads, modules, output=output.upper())
    data_type = kjt.DataType(ebc.embedding_bag_configs()[0].data_type).name.lower()
    result = race(name, contenders, settings, max(TOLERANCES[data_type], TOLERANCES[output]))
    result.notes.append(f"{result.named('floor').median / result.named('kjt').median:.0%} of the floor")
    return result


def pooling_races(make_collection, batches_by_name, settings, output="fp32"):
    """Races on one collection. Each of the batches comes as a function, and is drawn only if it is wanted."""
    wanted = list(filter(settings.wants, batches_by_name))
    ebc, modules = make_collection() if wanted else None, {}
    for name in wanted[-1:] if settings.quick else wanted:
        yield pooling_race(name, ebc, batches_by_name[name](), settings, output, modules)


def single(settings):
    ebc = pooled_collection([1_000_000], 64)
    ids, offsets = np.random.default_rng(1).integers(1_000_000, size=1500), np.zeros(64, np.int64)
    weight = ebc.embedding_bags["f0"].weight
    job = {"collection": ebc, "batches": [Batch(["f0"], ids, offsets)], "threads": settings.threads}
    contenders = [
        Native("embedding_bag", written, indices=offsets, outs=[aligned((64, 64))], **job),
        Call("kjt, Python", Role.PYTHON, lambda _: kjt.embedding_bag(ids, weight, offsets, mode="sum")),
    ]
    contenders += [peers().embedding_bag(ebc, ids, offsets)] if settings.peers else []
    result = race("single", contenders, settings)
    result.notes.append(f"{(1500 + 64) * 256 / result.named('kjt').median / 1e9:.0f} GB/s")
    yield result


def dlrm_rows(settings):
    return [min(rows, 50_000 if settings.quick else 1_000_000) for rows, _ in DLRM]


def dlrm_batches(rows, zipf, batch_size=2048, count=8):
    rng, lengths = np.random.default_rng(2), fixed_lengths([size for _, size in DLRM], batch_size)
    return [draw_batch(rng, rows, lengths, zipf=zipf) for _ in range(count)]


def small_dlrm_rows():
    return [min(rows, 250_000) for rows, _ in DLRM]


def dlrm(settings):
    rows = dlrm_rows(settings)
    for data_type in TOLERANCES:
        batches = {
            f"dlrm {data_type} {ids}": partial(dlrm_batches, rows, ids == "zipf")
            for ids in ("uniform", "zipf")
        }
        yield from pooling_races(partial(pooled_collection, rows, 128, data_type), batches, settings)


def dims(settings):
    """Shapes near dlrm's, which show that no kernel is tuned to it."""
    rows = dlrm_rows(settings) if settings.quick else small_dlrm_rows()
    for dim, data_type in product((24,) if settings.quick else (24, 100, 256), ("fp32", "int8")):
        batches = {f"dims {dim} {data_type}": partial(dlrm_batches, rows, False)}
        yield from pooling_races(partial(pooled_collection, rows, dim, data_type), batches, settings)


def onehot_batches(rows, batch_size):
    rng, lengths = np.random.default_rng(7), fixed_lengths([1] * len(rows), batch_size)
    return [draw_batch(rng, rows, lengths, zipf=True) for _ in range(131072 // batch_size)]


def onehot(settings):
    rows = dlrm_rows(settings)
    for dim, data_type in product((8,) if settings.quick else (1, 8, 16, 32, 64), ("fp32", "int8")):
        batches = {
            f"onehot {dim} {data_type}, batch {n}": partial(onehot_batches, rows, n) for n in (256, 4096)
        }
        yield from pooling_races(partial(pooled_collection, rows, dim, data_type), batches, settings)


def uneven_batches(rows, longest, batch_size, count, weighted=False):
    rng = np.random.default_rng(8)
    batches = [
        draw_batch(rng, rows, list(rng.integers(longest + 1, size=(len(rows), batch_size))))
        for _ in range(count)
    ]
    for batch in batches if weighted else ():
        batch.weights = rng.random(len(batch.values), np.float32)
    return batches


def short(settings):
    rows = [5000] * 100
    for dim in (8,) if settings.quick else (8, 32):
        batches = {
            f"short {dim}, batch {n}": partial(uneven_batches, rows, 4, n, count)
            for n, count in ((4, 500), (512, 16))
        }
        yield from pooling_races(partial(pooled_collection, rows, dim), batches, settings)


def weighted(settings):
    rows = [20_000 if settings.quick else 200_000] * 16
    for data_type in ("fp32",) if settings.quick else ("fp32", "fp16", "int8"):
        batches = {f"weighted {data_type}": partial(uneven_batches, rows, 20, 2048, 8, weighted=True)}
        yield from pooling_races(
            partial(pooled_collection, rows, 64, data_type, weighted=True), batches, settings
        )


def half(settings):
    """Quantised tables, whose output is most of their traffic."""
    rows = dlrm_rows(settings)
    shapes = {
        "dlrm": (128, partial(dlrm_batches, rows, True)),
        "onehot": (32, partial(onehot_batches, rows, 4096)),
    }
    for (shape, (dim, draw)), output in product(shapes.items(), ("fp16", "bf16")):
        make = partial(pooled_collection, rows, dim, "int8")
        yield from pooling_races(make, {f"half: {shape} int8 to {output}": draw}, settings, output)


def mapped(settings):
    rows = dlrm_rows(settings)

    def load(folder, data_type):
        kjt.save(pooled_collection(rows, 128, data_type), Path(folder, "model"))
        return kjt.load(Path(folder, "model"), mmap=True)

    for data_type in ("int8",) if settings.quick else ("fp32", "int8"):
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            batches = {f"mapped {data_type}": partial(dlrm_batches, rows, False)}
            yield from pooling_races(partial(load, folder, data_type), batches, settings)


def request(settings):
    rng, rows = np.random.default_rng(3), [10_000 if settings.quick else 100_000] * 100
    ebc = pooled_collection(rows, 32)
    batches = [
        draw_batch(rng, rows, fixed_lengths([5] * 100, 1)) for _ in range(100 if settings.quick else 2000)
    ]
    ours = our_pooling(ebc, batches, 1, "request")
    result = race("request", [*ours, *(peers().pooled(ebc, batches, 1) if settings.peers else [])], settings)
    timing = result.named("kjt")
    result.notes += [
        f"p50 {timing.p50 * 1e6:.0f} us, p99 {timing.p99 * 1e6:.0f} us",
        f"{ours[0].job.allocations} allocations",
    ]
    if settings.peers:
        result.notes.append(f"{result.named('TorchRec').median / timing.median:.0f} x TorchRec")
    yield result


def rank(settings):
    rng, rows = np.random.default_rng(4), [20_000 if settings.quick else 200_000] * 40
    lengths = fixed_lengths([100] * 20, 1) + fixed_lengths([3] * 20, 512)
    inverse = np.array([np.zeros(512, np.int64)] * 20 + [np.arange(512)] * 20)
    batches = [draw_batch(rng, rows, lengths, inverse) for _ in range(64)]
    yield pooling_race("rank", pooled_collection(rows, 64), batches, settings)


def sequence(settings):
    rng, rows = np.random.default_rng(5), [50_000 if settings.quick else 500_000] * 8
    ec = kjt.EmbeddingCollection(kjt.EmbeddingConfig(rows[0], 64, name, seed=1) for name in names(8))
    sizes = [114, 114, 2, 2, 2, 2, 2, 2]  # 833 samples of these make 200,000 ids
    shared = np.array([np.arange(833) // 7] * 2 + [np.arange(833)] * 6)
    forms = {
        "sequence": (fixed_lengths(sizes, 833), None),
        "sequence, inverse indices": (fixed_lengths(sizes[:2], 119) + fixed_lengths(sizes[2:], 833), shared),
    }
    for name, (lengths, inverse) in forms.items():
        batches = [draw_batch(rng, rows, lengths, inverse) for _ in range(16)]
        outs = [aligned((833 * size, 64)) for size in sizes]
        contenders = [
            Native("sequence", written, collection=ec, batches=batches, outs=outs, threads=settings.threads),
            Call(
                "kjt, Python",
                Role.PYTHON,
                lambda given: ec(kjt.KeyedJaggedTensor(**given)),
                [batch.arguments() for batch in batches],
                lambda out: [each.values() for each in out.values()],
            ),
        ]
        yield race(name, [*contenders, *(peers().sequences(ec, batches) if settings.peers else [])], settings)


def train(settings):
    rows = dlrm_rows(settings)
    shapes = {
        "train": (128, partial(dlrm_batches, rows, True)),
        "train onehot": (16, partial(onehot_batches, rows, 4096)),
    }
    for name, (dim, draw) in shapes.items():
        if settings.wants(name):
            yield training_race(name, pooled_collection(rows, dim), draw(), settings)


def training_race(name, ebc, batches, settings):
    out = output_for(ebc, batches[0])
    gradient = np.random.default_rng(6).standard_normal(out.shape, np.float32)

    def read_rows(weights):
        return [
            np.asarray(each)[values[:100]]
            for each, (values, _) in zip(weights, batches[0].features(), strict=True)
        ]

    job = {
        "collection": ebc,
        "batches": batches,
        "outs": [out],
        "gradient": gradient,
        "threads": settings.threads,
    }
    ours = Native("train", lambda _: read_rows(table.weight for table in ebc.embedding_bags.values()), **job)
    theirs = [peers().train(ebc, batches, gradient, read_rows)] if settings.peers else []
    return race(name, [ours, *theirs], settings, 1e-4)


def threads(settings):
    """What more threads give, on tables that stay in cache and on tables that do not."""
    for name, most in (("in cache", 500), ("in memory", 50_000 if settings.quick else 1_000_000)):
        rows = [min(count, most) for count, _ in DLRM]
        ebc, batches = pooled_collection(rows, 128, "int4"), dlrm_batches(rows, False)
        job = {"collection": ebc, "batches": batches, "outs": [output_for(ebc, batches[0])]}
        contenders = [
            Native("pool", written, threads=settings.threads, **job),
            Native("pool", written, name="one thread", role=Role.YARDSTICK, threads=1, **job),
        ]
        result = race(f"threads, {name}", contenders, replace(settings, peers=False), tolerance=0)
        result.notes.append(
            f"{result.named('one thread').median / result.named('kjt').median:.2f} x one thread"
        )
        yield result
