"""Lookups in a mapped model that is not in the page cache, and then in one that is.

The peer has the same file under numpy.memmap, and leaves the reading to page faults.
"""

import os
import resource
import tempfile
import time
from pathlib import Path

import kjt
import numpy as np
from batches import draw_batch, fixed_lengths, names
from lookups import output_for, written
from native import BUILD, Native
from timing import Contender, Role, race

IDS, DIM = 2000, 64


def mapped(path, _):
    return kjt.load(path, mmap=True)


def faulting(path, rows):
    weight = np.memmap(path, np.float32, "r", path.stat().st_size - rows * DIM * 4, (rows, DIM))
    config = kjt.EmbeddingBagConfig(rows, DIM, names(1)[0])
    return kjt.EmbeddingBagCollection([config], weights={config.name: weight})


class Cold(Contender):
    """Each step maps the file anew, since mapped pages cannot be evicted, and times the first lookup."""

    def __init__(self, name, role, load, path, rows, batches):
        super().__init__(name, role)
        self.load, self.path, self.rows, self.batches, self.pages = load, path, rows, batches, []

    def step(self, index):
        with self.path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        ebc, arguments = self.load(self.path, self.rows), self.batches[index % len(self.batches)].arguments()
        blocks, start = resource.getrusage(resource.RUSAGE_SELF).ru_inblock, time.perf_counter()
        pooled = ebc(kjt.KeyedJaggedTensor(**arguments))
        seconds = time.perf_counter() - start
        blocks = resource.getrusage(resource.RUSAGE_SELF).ru_inblock - blocks
        self.pages.append(blocks * 512 / resource.getpagesize())
        return seconds, pooled.values()

    def time(self, first, count):
        return np.array([self.step(index)[0] for index in range(first, first + count)])

    def output(self):
        return [self.step(0)[1]]


def cold(settings):
    rng, rows = np.random.default_rng(11), 100_000 if settings.quick else 2**32 // (DIM * 4)
    batches = [draw_batch(rng, [rows], fixed_lengths([1], IDS)) for _ in range(4 if settings.quick else 64)]
    ways = (("kjt", Role.C, mapped), ("page faults", Role.PEER, faulting))
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        path = Path(folder, "model")
        kjt.init({"tables": [{"name": names(1)[0], "num_embeddings": rows, "embedding_dim": DIM}]}, path)
        if settings.wants("cold"):
            contenders = [Cold(*way, path, rows, batches) for way in ways]
            result = race("cold", contenders, settings)
            result.notes += [
                f"{each.name} reads {np.median(each.pages) / IDS:.1f} pages a row" for each in contenders
            ]
            yield result
        if settings.wants("warm again"):
            contenders = []
            for name, role, load in ways:
                ebc = load(path, rows)
                job = {"collection": ebc, "batches": batches, "outs": [output_for(ebc, batches[0])]}
                contenders.append(Native("pool", written, name=name, role=role, **job))
                contenders[-1].time(0, 2 * len(batches))
            yield race("warm again", contenders, settings)
