#!/usr/bin/python3
"""usage: rooms.py BUILD

Fails if a file of src/ uses a room that comes after its own, or if files use each other in a cycle. A file
uses what it includes or imports, and whatever defines a symbol that its object in BUILD needs.
"""

import ast
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

LIBRARY_ROOMS = [
    "core", "text", "kernels", "jagged", "arrow", "embedding", "train",
    "files", "spec", "rows", "model",
    "rank", "shard",
]  # fmt: skip
FRONT_ROOMS = ["cli", "python"]  # neither uses the other
ROOT = Path(__file__).resolve().parents[2]

# A unit is a path from the root without its suffix, so a C file and its header are one.
Uses = dict[str, dict[str, str]]  # user -> used -> how


def unit_of(path: Path, root: Path) -> str:
    return str(path.resolve().relative_to(root).with_suffix(""))


def read_symbols(build: Path, root: Path) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The units that define each symbol, and the symbols that each unit needs."""
    definers: dict[str, set[str]] = defaultdict(set)
    needs: dict[str, set[str]] = defaultdict(set)
    for command in json.loads((build / "compile_commands.json").read_text()):
        source = (build / command["file"]).resolve()
        if not source.is_relative_to(root / "src"):
            continue
        listing = subprocess.check_output(["nm", "--extern-only", "--portability", build / command["output"]])
        for name, kind, *_ in map(str.split, listing.decode().splitlines()):
            if kind == "U":
                needs[unit_of(source, root)].add(name)
            else:
                definers[name].add(unit_of(source, root))
    return definers, needs


def includes(path: Path, root: Path) -> Iterator[Path]:
    for quoted, angled in re.findall(r'^\s*#\s*include\s*(?:"(.+?)"|<(.+?)>)', path.read_text(), re.M):
        folders = [*([path.parent] if quoted else []), root / "src", root / "include"]
        yield from [found for folder in folders if (found := folder / (quoted or angled)).exists()][:1]


def imports(path: Path) -> Iterator[Path]:
    """Also those inside functions, but not those for the type checker alone."""
    pending: list[ast.AST] = [ast.parse(path.read_text())]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            pending += node.orelse
            continue
        pending += ast.iter_child_nodes(node)
        if isinstance(node, ast.ImportFrom) and (node.level or str(node.module).split(".")[0] == "kjt"):
            yield from imported(node, path)


def imported(node: ast.ImportFrom, path: Path) -> list[Path]:
    parts = (node.module or "").split(".")
    package = (
        path.parents[node.level - 1]
        if node.level
        else next(p for p in path.parents if p.name == parts[0]).parent
    )
    source = package.joinpath(*parts)
    candidates = [source / alias.name for alias in node.names] if source.is_dir() else [source]
    return [found for each in candidates if (found := each.with_suffix(".py")).exists()]


def find_uses(root: Path, definers: dict[str, set[str]], needs: dict[str, set[str]]) -> Uses:
    uses: Uses = defaultdict(dict)
    sources = [*root.glob("src/**/*.[ch]"), *root.glob("src/**/*.cc"), *root.glob("include/**/*.h")]
    for path in sorted(sources):
        for header in includes(path, root):
            uses[unit_of(path, root)].setdefault(unit_of(header, root), "includes")
    for path in sorted(root.glob("src/*/**/*.py")):
        for module in imports(path):
            uses[unit_of(path, root)].setdefault(unit_of(module, root), "imports")
    for user, names in needs.items():
        for name in sorted(names):
            for definer in definers.get(name, ()):
                uses[user].setdefault(definer, f"needs {name} of")
    return {user: {unit: how for unit, how in used.items() if unit != user} for user, used in uses.items()}


def place_of(unit: str) -> int:
    room = unit.split("/")[1]
    if room not in LIBRARY_ROOMS + FRONT_ROOMS:
        sys.exit(f"{unit} is in no room: add its folder to {__file__} and to docs/contributing.md")
    return (LIBRARY_ROOMS + FRONT_ROOMS).index(room)


def find_places(root: Path, uses: Uses, definers: dict[str, set[str]]) -> dict[str, int]:
    """A public header belongs to the first room that defines a call of it, or else to the last it uses."""
    units = [unit for user in uses for unit in [user, *uses[user]]]
    places = {unit: place_of(unit) for unit in units if unit.startswith("src/")}
    headers = {unit_of(path, root): path.read_text() for path in sorted(root.glob("include/kjt/*.h"))}
    for unit, text in headers.items():
        calls = re.findall(r"^\w.*?\b(kjt_\w+)\(", text, re.M)
        if rooms := [place_of(definer) for call in calls for definer in definers.get(call, ())]:
            places[unit] = min(rooms)
    for _ in headers:
        for unit in headers.keys() - places.keys():
            if all(used in places for used in uses.get(unit, ())):
                places[unit] = max((places[used] for used in uses.get(unit, ())), default=0)
    return places


def wrong_ways(uses: Uses, places: dict[str, int]) -> Iterator[str]:
    for user, used in sorted(uses.items()):
        for unit, how in sorted(used.items()):
            here, there = places.get(user, 0), places.get(unit, 0)
            if there > here or (there != here and there >= len(LIBRARY_ROOMS)):
                yield f"wrong way: {user} {how} {unit}"


def shortest_cycle(start: str, uses: Uses) -> list[str]:
    paths, seen = [[start]], set()
    for path in paths:
        for unit in sorted(uses.get(path[-1], ())):
            if unit == start:
                return path
            if unit not in seen:
                seen.add(unit)
                paths.append([*path, unit])
    return []


def cycles(uses: Uses) -> Iterator[str]:
    found = {frozenset(cycle): cycle for unit in sorted(uses) if (cycle := shortest_cycle(unit, uses))}
    for cycle in found.values():
        steps = [f"{uses[user][unit]} {unit}" for user, unit in pairwise([*cycle, cycle[0]])]
        yield f"cycle: {cycle[0]} {', which '.join(steps)}"


def main(build: str, root: Path = ROOT) -> int:
    definers, needs = read_symbols(Path(build), root)
    uses = find_uses(root, definers, needs)
    faults = [*wrong_ways(uses, find_places(root, uses, definers)), *cycles(uses)]
    print(*faults, f"{len(faults)} faults in {sum(map(len, uses.values()))} uses between files", sep="\n")
    return int(bool(faults) or not needs)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
