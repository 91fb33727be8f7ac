"""A delta of 1% of a large model's rows, applied while a thread looks up. The peer loads it all again."""

import tempfile
import threading
import time
from pathlib import Path

import kjt
import numpy as np
from native import BUILD
from timing import Race, Role, Timing

DIM, IDS, PAUSE = 64, 2000, 0.2


def batch_of(ids):
    return kjt.KeyedJaggedTensor(["t"], ids, lengths=np.ones(len(ids), np.int32))


def write_chain(base, rows, changed, count):
    """Returns the deltas, and the seconds that each took to write."""
    kjt.init({"tables": [{"name": "t", "num_embeddings": rows, "embedding_dim": DIM}]}, base)
    rng, optimizer, seconds = np.random.default_rng(0), kjt.Optimizer(kjt.load(base)), []
    deltas = [base.with_suffix(f".{n}") for n in range(count)]
    for delta in deltas:
        optimizer.update(
            batch_of(rng.choice(rows, changed, replace=False)), np.ones((changed, DIM), np.float32)
        )
        seconds.append(timed(optimizer.save_delta, delta))
    return deltas, seconds


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def timing_of(name, role, seconds):
    low, median, high, p99 = np.percentile(seconds, [25, 50, 75, 99])
    return Timing(name, role, median, (high - low) / median, median, p99)


def private_bytes():
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) * 1024


class Reader(threading.Thread):
    def __init__(self, live, rows):
        super().__init__()
        rng = np.random.default_rng(1)
        self.live, self.batches = live, [batch_of(rng.integers(rows, size=IDS)) for _ in range(512)]
        self.times = []  # its owner swaps this, or sets it to None to stop
        for batch in self.batches:
            live(batch)

    def run(self):
        count = 0
        while (times := self.times) is not None:
            count += 1
            times.append(timed(self.live, self.batches[count % len(self.batches)]))


def apply_under_load(base, rows, deltas, mmap, pause):
    """The seconds of each delta; those of lookups before any, and during each; and the memory gained."""
    live = kjt.LiveModel(base, mmap=mmap)
    reader, seconds, during = Reader(live, rows), [], []
    before, memory = reader.times, private_bytes()
    reader.start()
    time.sleep(5 * pause)
    for delta in deltas:
        reader.times = during
        seconds.append(timed(live.apply, delta))
        reader.times = []
        time.sleep(pause)
    reader.times = None
    reader.join()
    return seconds, before, during or before, private_bytes() - memory


def delta(settings):
    ways = {
        name: mmap
        for name, mmap in {"delta, owned": False, "delta, mapped": True}.items()
        if settings.wants(name)
    }
    rows, pause = (200_000, PAUSE / 20) if settings.quick else (2**32 // (DIM * 4), PAUSE)
    changed = rows // 100
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        base, small = Path(folder, "base"), Path(folder, "small")
        if not ways:
            return
        deltas, writing = write_chain(base, rows, changed, settings.rounds)
        small_deltas, _ = write_chain(small, rows // 8, changed, settings.rounds)
        size = deltas[0].stat().st_size
        loading = timing_of(
            "loading it all", Role.PEER, [timed(lambda: kjt.LiveModel(base, mmap=False)) for _ in range(3)]
        )
        kjt.set_num_threads(1)  # the other core applies
        for name, mmap in ways.items():
            seconds, before, during, memory = apply_under_load(base, rows, deltas, mmap, pause)
            of_small = apply_under_load(small, rows // 8, small_deltas, mmap, pause / 4)[0]
            notes = [
                f"{size / (changed * (DIM * 4 + 4)):.3f} x its rows and ids",
                f"{np.median(seconds) / np.median(of_small):.2f} x the time in an eighth of the model",
                f"p99 of lookups {np.percentile(during, 99) / np.percentile(before, 99):.2f} x",
                f"memory grew {memory / (size * len(deltas)):.2f} x the deltas",
                f"written in {np.median(writing):.2f} s",
            ]
            yield Race(name, [timing_of("kjt", Role.C, seconds), loading], notes)
