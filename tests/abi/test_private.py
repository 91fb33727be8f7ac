"""What passes between kjt's own libraries is listed exactly, and is bound to its release."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["KJT_BUILD"])
CC = shlex.split(os.environ["KJT_CC"])
VERSION = os.environ["KJT_EXPECTED_VERSION"]
LIBRARIES = {
    "kjt": BUILD / "src/libkjt.so.0",
    "kjt-io": BUILD / "src/libkjt-io.so.0",
    "kjt-mpi": BUILD / "src/shard/libkjt-mpi.so.0",
}
BENEATH = [("kjt", "kjt-io"), ("kjt", "kjt-mpi"), ("kjt-io", "kjt-mpi")]


def private_symbols(library, which):
    table = subprocess.check_output(["nm", "--dynamic", which, LIBRARIES[library]], text=True)
    return set(re.findall(r" (kjti_\w+)", table))


@pytest.mark.parametrize("library", ["kjt", "kjt-io"])
def test_a_library_lists_just_the_private_symbols_that_another_uses(library):
    script = (ROOT / "src" / f"lib{library}.map").read_text()
    listed = set(re.findall(r"([^\s}]+);", script.partition("KJT_PRIVATE")[2]))
    exported = private_symbols(library, "--defined-only")
    users = [upper for lower, upper in BENEATH if lower == library]
    used = exported & set().union(*(private_symbols(user, "--undefined-only") for user in users))
    assert not listed - used, f"remove from src/lib{library}.map: {' '.join(sorted(listed - used))}"
    assert exported == listed


@pytest.fixture
def sources(tmp_path):
    for folder in ("include", "src"):
        shutil.copytree(ROOT / folder, tmp_path / "sources" / folder)
    return tmp_path / "sources"


def load_on(lower, upper, sources, version):
    """Links our objects of one library as the release in sources would, and loads the other on top of it."""
    script, library = sources / "script", sources / f"lib{lower}.so.0"
    template = sources / "src" / f"lib{lower}.map"
    generator = [sys.executable, sources / "src" / "version_script.py"]
    subprocess.run([*generator, version, template, script, sources / "script.d"], check=True)
    objects = ["-Wl,--whole-archive", BUILD / "src" / f"lib{lower}.a", "-Wl,--no-whole-archive"]
    naming = f"-Wl,-soname,{library.name},--version-script={script}"
    dependencies = subprocess.check_output(["ldd", LIBRARIES[lower]], text=True)
    needed = re.findall(r"=> (/.*) \(0x", dependencies)
    subprocess.run([*CC, "-shared", "-o", library, naming, *objects, *needed], check=True)
    load = "import ctypes, sys; [ctypes.CDLL(path) for path in sys.argv[1:]]"
    paths = [library, LIBRARIES[upper]] if lower == "kjt" else [LIBRARIES["kjt"], library, LIBRARIES[upper]]
    return subprocess.run([sys.executable, "-c", load, *paths], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("lower", "upper"), BENEATH)
def test_the_same_sources_in_another_folder_are_the_same_release(sources, lower, upper):
    result = load_on(lower, upper, sources, VERSION)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(("lower", "upper"), BENEATH)
@pytest.mark.parametrize("change", ["version", "src/core/memory.h", "src/files/sink.c", "include/kjt/core.h"])
def test_the_loader_refuses_a_library_of_another_release(sources, lower, upper, change):
    if change != "version":
        (sources / change).write_bytes((sources / change).read_bytes() + b"\n")
    result = load_on(lower, upper, sources, "9.9.9" if change == "version" else VERSION)
    assert result.returncode != 0
    assert re.search(rf"lib{lower}\.so\.0: version .KJT_PRIVATE_\S+ not found", result.stderr)
