"""From a log to a saved model, in one epoch; then the model's AUC on another file."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import logs
import planted
from native import BUILD
from timing import Race, Role, Timing

PROGRAM = BUILD.parents[1] / "src/cli/kjt"
NETWORKS = ("linear", "fm", "deepfm", "dlrm", "dcn")
MOST_AUC_LOST = 0.002


@dataclass(frozen=True)
class Job:
    """What every contender is given."""

    folder: Path
    buckets: list[int]
    batch_size: int
    threads: int
    dim: int = 16
    hidden: tuple[int, ...] = (128, 64)
    cross_layers: int = 2
    cross_rank: int = 32


def write_spec(job):
    spec = logs.criteo_spec(range(len(logs.COLUMNS)), header=False, separator="\t")
    for feature, buckets in zip(spec["features"], job.buckets, strict=True):
        feature["buckets"] = buckets
    spec["tables"] = [
        {"name": each["name"], "num_embeddings": each["buckets"], "embedding_dim": job.dim}
        for each in spec["features"]
    ]
    (job.folder / "spec.json").write_text(json.dumps(spec))


class Kjt:
    """It needs held-out rows, so it has a small file of them to read and score as well."""

    name, role = "kjt", Role.C

    def __init__(self, network, job):
        self.network, self.job = network, job

    def run(self, *arguments):
        command = [PROGRAM, *arguments, f"--threads={self.job.threads}"]
        result = subprocess.run(command, cwd=self.job.folder, capture_output=True, text=True, check=False)
        if result.returncode:
            raise SystemExit(result.stderr)
        return result.stdout

    def train(self):
        job = self.job
        sizes = [f"--batch-size={job.batch_size}", f"--dim={1 if self.network == 'linear' else job.dim}"]
        if self.network not in ("linear", "fm"):
            sizes.append(f"--hidden={','.join(map(str, job.hidden))}")
        if self.network == "dcn":
            sizes += [f"--cross-layers={job.cross_layers}", f"--cross-rank={job.cross_rank}"]
        files = ["train.tsv", "--spec=spec.json", "--valid=valid.tsv", "--output=model.safetensors"]
        self.run("train", *files, f"--network={self.network}", "--epochs=1", "--l2=0", *sizes)

    def auc(self, _labels):
        return json.loads(self.run("eval", "model.safetensors", "test.tsv"))["auc"]


def run_race(name, contenders, rows, labels):
    timings, aucs = [], []
    for contender in contenders:
        start = time.perf_counter()
        contender.train()
        seconds = time.perf_counter() - start
        timings.append(Timing(contender.name, contender.role, seconds, 0, seconds, seconds))
        aucs.append(contender.auc(labels))
    notes = [f"{rows / timings[0].median:,.0f} rows/s", "AUC " + " against ".join(f"{x:.4f}" for x in aucs)]
    if aucs[0] < max(aucs) - MOST_AUC_LOST:
        notes.append("the AUC is too low for the ratio to count")
    return Race(name, timings, notes)


def fit(settings):
    networks = [each for each in NETWORKS if settings.wants(f"fit {each}")]
    if not networks:
        return
    rows, most_ids, batch_size = (20_000, 2**11, 256) if settings.quick else (2_000_000, 2**18, 2048)
    cardinalities = [min(each, 4 * most_ids) for each in planted.CARDINALITIES]
    buckets = [min(max(4 * each, 1024), most_ids) for each in cardinalities]
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        job, world = Job(Path(folder), buckets, batch_size, settings.threads), planted.World(cardinalities)
        for_vw = settings.peers and "linear" in networks
        write_spec(job)
        world.write(job.folder / "train.tsv", rows, for_vw)
        world.write(job.folder / "valid.tsv", rows // 100, for_vw=False)
        labels = world.write(job.folder / "test.tsv", rows // 10, for_vw)
        for network in networks:
            peers = [import_module("fit_peers").peer(network, job)] if settings.peers else []
            yield run_race(f"fit {network}", [Kjt(network, job), *peers], rows, labels)
