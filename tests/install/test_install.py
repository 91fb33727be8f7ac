"""Uses the installed libraries as a stranger's program would."""

import json
import re

import pytest
from installation import CC, CXX, MPI, RANK, ROOT, STRICT, blocks, run

LEFT_OUT = ["plan.h", "shard.h"] * (not MPI) + ["fit.h", "rank.h", "ranker.h"] * (not RANK)
HEADERS = sorted(path.name for path in (ROOT / "include" / "kjt").glob("*.h") if path.name not in LEFT_OUT)
# For each library, its header over all others, and the header of the library under it.
LIBRARIES = {"kjt": ("kjt.h", None), "kjt-io": ("io.h", "kjt.h")}
if RANK:
    LIBRARIES["kjt-rank"] = ("rank.h", "io.h")
if MPI:
    LIBRARIES["kjt-mpi"] = ("shard.h", "io.h")
(EXAMPLE,), (ITS_OUTPUT,) = blocks("README.md", "c"), blocks("README.md", "text")


@pytest.mark.parametrize("link", ["shared", "static"])
def test_the_readme_program_prints_what_the_readme_says(installed, link, tmp_path):
    assert installed.build_and_run(EXAMPLE, "kjt", link, tmp_path) == ITS_OUTPUT


@pytest.mark.parametrize("link", ["shared", "static"])
def test_a_program_on_libkjt_io(installed, link, tmp_path):
    source = (ROOT / "tests" / "abi" / "program_0_1.c").read_text()
    assert installed.build_and_run(source, "kjt-io", link, tmp_path) == "as released\n"


@pytest.mark.parametrize("link", ["shared", "static"])
def test_the_cpp_program_of_the_manual(installed, link, tmp_path):
    (source,) = blocks("docs/install.md", "cpp")
    assert installed.build_and_run(source, "kjt", link, tmp_path, "c++") == "2 samples\n"


@pytest.mark.parametrize("link", ["shared", "static"])
def test_with_cmake(installed, link, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(blocks("docs/install.md", "cmake")[0])
    (tmp_path / "example.c").write_text(EXAMPLE)
    run(
        "cmake", "-G", "Ninja", "-B", "build", f"-DSTATIC={link == 'static'}", cwd=tmp_path, env=installed.env
    )
    run("cmake", "--build", "build", cwd=tmp_path)
    program = tmp_path / "build" / "example"
    assert ("libkjt.so" in run("readelf", "--dynamic", program)) == (link == "shared")
    assert run(program, env=installed.env) == ITS_OUTPUT


@pytest.mark.parametrize("source", ["installed", "subproject"])
def test_with_meson(installed, source, tmp_path):
    (tmp_path / "meson.build").write_text(blocks("docs/install.md", "meson")[0])
    (tmp_path / "example.c").write_text(EXAMPLE)
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects" / "kjt").symlink_to(ROOT)
    mode = "nofallback" if source == "installed" else "forcefallback"
    # Unoptimised, to be quick.
    run(
        "meson", "setup", "build", f"--wrap-mode={mode}", "--buildtype=plain", cwd=tmp_path, env=installed.env
    )
    run("ninja", "-C", "build", cwd=tmp_path)
    assert (tmp_path / "build" / "subprojects" / "kjt").exists() == (source == "subproject")
    assert run(tmp_path / "build" / "example", env=installed.env) == ITS_OUTPUT


def test_libkjt_is_small(installed, tmp_path):
    run("strip", "-o", tmp_path / "stripped", installed.libraries / "libkjt.so")
    assert (tmp_path / "stripped").stat().st_size < 2_000_000


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize(
    "compiler", [[*CC, "-std=c11", "-xc"], [*CXX, "-std=c++17", "-xc++"]], ids=["c11", "c++17"]
)
def test_a_header_compiles_alone(installed, compiler, header):
    twice = f"#include <kjt/{header}>\n" * 2
    run(*compiler, *STRICT, "-fsyntax-only", *installed.header_flags(header), "-", input=twice)


def test_every_header_is_under_a_library_header(installed):
    text = "".join(installed.preprocess(header) for header, _ in LIBRARIES.values())
    assert sorted(set(re.findall(r'include/kjt/(\w+\.h)"', text))) == HEADERS


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_exports_what_its_headers_declare(installed, library):
    header, lower_header = LIBRARIES[library]
    declared = installed.declared_functions(header)
    if lower_header:
        declared -= installed.declared_functions(lower_header)

    table = run("nm", "--dynamic", "--defined-only", installed.libraries / f"lib{library}.so")
    symbols = [symbol for _, kind, symbol in map(str.split, table.splitlines()) if kind != "A"]
    private = re.compile(r"kjti_\w+@@KJT_PRIVATE_[\d.]+_[0-9a-f]{12}")
    public = {symbol.split("@")[0] for symbol in symbols if not private.fullmatch(symbol)}
    assert public == declared


@pytest.mark.skipif(not RANK, reason="the build has no libkjt-rank")
@pytest.mark.parametrize("link", ["shared", "static"])
def test_the_serving_program_of_the_manual(installed, link, tmp_path):
    log = "".join(f"{int(n % 7 == n % 5)},{n % 7},{n % 5}\n" for n in range(1000))
    (tmp_path / "log.csv").write_text("click,user_id,item_id\n" + log)
    program = next(installed.folder.rglob("bin/kjt"))
    run(program, "train", "log.csv", "--network", "deepfm", "-o", "model.safetensors", cwd=tmp_path)
    (source,) = blocks("docs/serving.md", "c")
    assert installed.build_and_run(source, "kjt-rank", link, tmp_path).startswith("item 3: ")


@pytest.mark.skipif(not MPI, reason="the build has no MPI")
def test_the_sharding_program_of_the_manual(installed, tmp_path):
    (source,) = blocks("docs/sharding.md", "c")
    flags = installed.flags("--cflags", "--libs", "kjt-mpi")
    run(*CC, "-std=c11", *STRICT, "-o", tmp_path / "program", "-x", "c", "-", *flags, input=source)
    (tmp_path / "spec.json").write_text(
        '{"tables": [{"name": "item", "num_embeddings": 100000, "embedding_dim": 8}]}'
    )
    run(ROOT / "tests" / "shard" / "mpirun.sh", "2", "./program", env=installed.env, cwd=tmp_path)
    assert (tmp_path / "checkpoint.safetensors").stat().st_size > 100000 * (8 + 1) * 4


def test_only_libkjt_mpi_needs_mpi(installed):
    for library in LIBRARIES:
        dynamic = run("readelf", "--dynamic", installed.libraries / f"lib{library}.so")
        assert ("[libmpi" in dynamic) == (library == "kjt-mpi")


def test_the_installed_program_runs(installed):
    assert run(next(installed.folder.rglob("bin/kjt")), "--version").startswith("kjt ")


def test_the_installed_program_reads_parquet(installed, tmp_path):
    if not any(installed.folder.rglob("libkjt-parquet.so")):
        pytest.skip("the build has no Parquet")
    (tmp_path / "spec.json").write_text('{"features": [{"name": "user.id"}]}')
    rows = ROOT / "tests" / "rows" / "stored" / "rows.parquet"
    printed = run(next(installed.folder.rglob("bin/kjt")), "batch", tmp_path / "spec.json", rows)
    assert json.loads(printed)["values"] == list(range(10, 16))
