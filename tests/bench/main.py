"""Times kjt beside its peers. docs/performance.md has the method."""

import argparse
import json
import os
import re
from dataclasses import asdict, replace
from importlib import import_module, metadata
from pathlib import Path

import cold
import crowded
import delta
import fit
import ingest
import kjt
import lookups
import report
import reshape
import score
import sweep
import vocabulary
from native import BUILD
from timing import Role, Settings

LOOKUPS = (
    lookups.onehot,
    lookups.short,
    lookups.weighted,
    lookups.dlrm,
    lookups.dims,
    lookups.half,
    lookups.mapped,
    lookups.single,
    lookups.request,
    lookups.rank,
    lookups.sequence,
)
USUAL = (
    *LOOKUPS,
    lookups.train,
    crowded.crowded,
    vocabulary.vocabulary,
    reshape.reshape,
    ingest.ingest,
    fit.fit,
    score.score,
    delta.delta,
    cold.cold,
    lookups.threads,
    reshape.scaling,
)
WORKLOADS = {each.__name__: each for each in (*USUAL, sweep.sweep)}
PEERS = ("torch", "fbgemm-gpu-cpu", "torchrec", "polars", "pyarrow", "vowpalwabbit", "onnxruntime")


def parse_arguments():
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(WORKLOADS)}; default: all but sweep"
    )
    parser.add_argument("--quick", action="store_true", help="small tables and few rounds")
    parser.add_argument("--no-peers", action="store_true", help="time kjt and the floor alone")
    parser.add_argument("--only", default="", metavar="PATTERN", help="only the shapes whose names match")
    parser.add_argument("--turn", type=float, default=0.1, help="seconds for each contender in a round")
    parser.add_argument("--threads", type=int, default=kjt.get_num_threads())
    parser.add_argument(
        "--output", type=Path, default=BUILD, help="the folder for results.json and chart.svg"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - WORKLOADS.keys():
        parser.error(f"there is no workload '{unknown.pop()}'")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    return arguments


def use_threads(settings):
    kjt.set_num_threads(settings.threads)
    if settings.peers:
        import_module("peers").torch.set_num_threads(settings.threads)
        import_module("pyarrow").set_cpu_count(settings.threads)
    return settings


def main():
    arguments = parse_arguments()
    rounds, turn = (3, 0.01) if arguments.quick else (9, arguments.turn)
    settings = Settings(
        arguments.threads, rounds, turn, arguments.quick, not arguments.no_peers, arguments.only
    )
    os.environ["POLARS_MAX_THREADS"] = str(settings.threads)
    os.environ["THP_MEM_ALLOC_ENABLE"] = (
        "1"  # huge pages for PyTorch's own memory, and so for FBGEMM's tables
    )
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{cpu[1] if cpu else os.uname().machine}, {kjt.isa()}, {settings.threads} threads"
    versions = {name: metadata.version(name) for name in PEERS if settings.peers}
    print(machine, *(f"{name} {version}" for name, version in versions.items()), sep="; ", flush=True)

    races = []
    for name in arguments.names or [each.__name__ for each in USUAL]:
        for race in WORKLOADS[name](
            use_threads(replace(settings, threads=1) if name == "request" else settings)
        ):
            print(report.details(race), flush=True)
            race.is_lookup = WORKLOADS[name] in LOOKUPS
            races.append(race)
    named, points = [each for each in races if not each.shape], [each for each in races if each.shape]
    print("", report.table(named), report.means(named), sweep.summary(points), sep="\n")

    results = [{**asdict(race), "ratio": race.ratio(Role.C)} for race in races]
    record = {"machine": machine, "peers": versions, "settings": asdict(settings), "results": results}
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "results.json").write_text(json.dumps(record, indent=1) + "\n")
    (arguments.output / "chart.svg").write_text(report.chart(named, machine))
    if points:
        (arguments.output / "sweep.svg").write_text(sweep.picture(points, machine))
    print(f"\nWrote results.json and the charts to {arguments.output}")


if __name__ == "__main__":
    main()
