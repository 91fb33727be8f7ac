"""Translating and admitting raw ids, and what a vocabulary adds to a lookup."""

import ctypes
import tempfile
from ctypes import c_int64, c_void_p
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import kjt
import numpy as np
from batches import draw_ids, names
from lookups import dlrm_batches, dlrm_rows, onehot_batches, output_for, peers, pooled_collection
from native import BUILD, Native
from timing import Call, Role, race

BATCH = 65536


def scatter(numbers):
    """Distinct numbers give distinct ids, spread over all 64 bits."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed ^ mixed >> np.uint64(29)) * np.uint64(0xD6E8FEB86659FD93)).view(np.int64)


def batch_of(ids):
    return kjt.KeyedJaggedTensor(["f0"], ids, lengths=[len(ids)])


def filled(ids, **settings):
    config = kjt.EmbeddingBagConfig(len(ids), 1, "f0", vocabulary=kjt.Vocabulary(**settings))
    ebc = kjt.EmbeddingBagCollection([config])
    for part in np.array_split(ids, max(len(ids) // BATCH, 1)):
        ebc.admit(batch_of(part))
    return ebc


def draw_queries(rng, size, zipf, unknown, count):
    numbers = draw_ids(rng, size, count * BATCH, zipf).astype(np.int64)
    strangers = rng.random(len(numbers)) < unknown
    numbers[strangers] = rng.integers(size, 2**40, strangers.sum())
    return np.split(scatter(numbers), count)


class Maps:
    def __init__(self, ids):
        self.library = ctypes.CDLL(str(BUILD / "libmaps.so"))
        self.library.maps_create.restype = c_void_p
        self.handle = c_void_p(self.library.maps_create(c_void_p(ids.ctypes.data), c_int64(len(ids))))
        self.rows = np.empty(BATCH, np.int64)

    def find(self, function, ids):
        function(self.handle, c_void_p(ids.ctypes.data), c_int64(len(ids)), c_void_p(self.rows.ctypes.data))
        return self.rows

    def contenders(self, queries):
        ways = {"Boost": "boost", "Abseil": "abseil", "Abseil, prefetching": "abseil_prefetching"}
        for name, way in ways.items():
            yield Call(name, Role.PEER, partial(self.find, getattr(self.library, f"maps_{way}")), queries)


def bytes_an_id(ebc, size):
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        kjt.save(ebc, Path(folder, "model"))
        return Path(folder, "model").stat().st_size / size - np.float32().itemsize


def translation(ids, settings):
    ebc, rng = filled(ids), np.random.default_rng(10)
    maps, mch = (Maps(ids), peers().Collisions(ids)) if settings.peers else (None, None)
    for zipf, unknown in product((False, True), (0, 0.2)):
        queries = draw_queries(rng, len(ids), zipf, unknown, 4 if settings.quick else 128)
        contenders = [Call("kjt", Role.C, ebc.vocabulary("f0").rows, queries)]
        if settings.peers:
            contenders += [*maps.contenders(queries), mch.translating(queries)]
        result = race(
            f"translate {'zipf' if zipf else 'uniform'}, {unknown:.0%} unknown", contenders, settings
        )
        result.notes.append(f"{result.named('kjt').median / BATCH * 1e9:.1f} ns an id")
        if settings.peers:
            result.notes.append(f"{result.named('MCH').median / result.named('kjt').median:.0f} x MCH")
        if not zipf and not unknown:
            result.notes.append(f"{bytes_an_id(ebc, len(ids)):.1f} bytes an id")
        yield result
    if settings.peers:
        maps.library.maps_free(maps.handle)


def admission(ids, settings):
    """A full table, so that each unknown id evicts another. No batch comes twice."""
    rng = np.random.default_rng(11)

    def fresh():
        while True:
            yield draw_queries(rng, len(ids), False, 0.2, 1)[0]

    for eviction in ("lru", "lfu"):
        ebc = filled(ids, eviction=eviction)
        batches = [
            batch_of(each) for each, _ in zip(fresh(), range(8 if settings.quick else 200), strict=False)
        ]
        contenders = [Call("kjt", Role.C, ebc.admit, batches, lambda _: None)]
        if settings.peers:
            contenders.append(
                peers().Collisions(ids, eviction).admitting([each.values() for each in batches])
            )
        result = race(f"admit, {eviction}", contenders, replace(settings, rounds=min(settings.rounds, 5)))
        result.notes.append(f"{result.named('kjt').median / BATCH * 1e9:.0f} ns an id")
        yield result


def lookups(settings):
    rows = dlrm_rows(settings)
    shapes = {
        "onehot": (16, partial(onehot_batches, rows, 4096)),
        "dlrm": (128, partial(dlrm_batches, rows, True)),
    }
    for name, (dim, draw) in shapes.items():
        plain, batches = pooled_collection(rows, dim), draw()
        ebc = kjt.EmbeddingBagCollection(
            replace(each, vocabulary=kjt.Vocabulary()) for each in plain.embedding_bag_configs()
        )
        every_id = scatter(np.concatenate([np.arange(count) for count in rows]))
        ebc.admit(kjt.KeyedJaggedTensor(names(len(rows)), every_id, lengths=rows))
        raw = [replace(each, values=scatter(each.values)) for each in batches]
        job = {"outs": [output_for(plain, batches[0])], "threads": settings.threads}
        contenders = [
            Native("pool", None, collection=ebc, batches=raw, **job),
            Native(
                "pool", None, name="without", role=Role.YARDSTICK, collection=plain, batches=batches, **job
            ),
        ]
        result = race(f"{name} with vocabularies", contenders, settings)
        result.notes.append(
            f"{result.named('kjt').median / result.named('without').median:.2f} x the time without"
        )
        yield result


def vocabulary(settings):
    """The maps have one thread, so translation and admission get only one as well."""
    ids = scatter(np.arange(200_000 if settings.quick else 10_000_000))
    yield from lookups(settings)
    kjt.set_num_threads(1)
    yield from translation(ids, settings)
    yield from admission(ids, settings)
