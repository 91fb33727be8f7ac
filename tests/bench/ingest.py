"""From a file to tensors, dense values and labels."""

import json
import subprocess
import tempfile
from pathlib import Path

import kjt
import logs
import numpy as np
from native import BUILD
from timing import Call, Role, race

WRITERS = (logs.tsv, logs.jsonl, logs.libsvm, logs.join)
WRITTEN_BY_PYARROW = (logs.zstd, logs.parquet)


def with_kjt(spec, path):
    def totals(rows):
        features = rows.features.expand() if "joins" in spec else rows.features
        return logs.sums([features.values()], rows.dense[:, :1], rows.labels)

    return sum(map(totals, kjt.Reader(spec, path, labels=True)))


def run_race(name, log, settings):
    spec, peaks = log.path.with_name("spec.json"), []
    spec.write_text(json.dumps(log.spec))

    def contender(name, role, function):
        return Call(name, role, function, [log.path], lambda totals: np.split(totals, 3))

    def program(allocator, threads):
        def run(path):
            command = [BUILD / f"ingest-{allocator}", spec, path, str(threads)]
            *totals, peak = map(float, subprocess.check_output(command).split())
            peaks.append(peak)
            return np.array(totals)

        return run

    contenders = [
        contender("kjt", Role.C, program("jemalloc", settings.threads)),
        contender("kjt, Python", Role.PYTHON, lambda path: with_kjt(log.spec, path)),
    ]
    if name == "ingest tsv":
        contenders.append(contender("kjt, glibc malloc", Role.YARDSTICK, program("glibc", settings.threads)))
        contenders.append(contender("kjt, one thread", Role.YARDSTICK, program("jemalloc", 1)))
    if settings.peers:
        contenders += [
            contender("Polars", Role.PEER, log.polars),
            contender("pyarrow", Role.PEER, log.pyarrow),
        ]
    if log.decode:
        contenders.append(Call("decoding", Role.YARDSTICK, log.decode, [log.path], lambda _: None))
    result = race(name, contenders, settings, 1e-7)
    ours = result.named("kjt").median
    result.notes += [f"{log.rows / ours / 1e6:.1f} million rows/s", f"{max(peaks) / 1024:.0f} MiB"]
    if log.decode:
        result.notes.append(f"{ours / result.named('decoding').median:.2f} x the time to decode it")
    return result


def ingest(settings):
    for write in WRITERS + (WRITTEN_BY_PYARROW if settings.peers else ()):
        name = f"ingest {write.__name__}"
        if settings.wants(name):
            with tempfile.TemporaryDirectory() as folder:
                rows = 50_000 if settings.quick else 1_000_000 if write is logs.join else 500_000
                yield run_race(name, write(Path(folder), rows), settings)
