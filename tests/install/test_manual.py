"""The manual's examples in C, JSON and the shell. Its Python runs in tests/python and tests/parity."""

import doctest
import json
import os
import re
import shlex
from pathlib import Path

import pytest
from installation import CC, MPI, RANK, ROOT, STRICT, blocks, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
ROWS = "userId,movieId,rating,genres\n1,31,2.5,Drama\n1,1029,4.0,Animation|Drama\n2,31,3.5,Drama\n"
SPEC = {
    "features": [{"name": "users", "column": "userId"}, {"name": "items", "column": "movieId"}],
    "tables": [{"name": name, "num_embeddings": 2000, "embedding_dim": 8} for name in ("users", "items")],
}


def examples(language, pages=PAGES):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in pages
        for number, block in enumerate(blocks(page, language))
    ]


@pytest.fixture
def shell(installed, tmp_path, monkeypatch):
    """Runs commands with the installed programs, among the files that the manual takes for granted."""
    monkeypatch.chdir(tmp_path)
    path = f"{next(installed.folder.rglob('bin/kjt')).parent}:{os.environ['PATH']}"
    mpirun = f'mpirun() {{ "{ROOT}/tests/shard/mpirun.sh" "${{@:2}}"; }}'
    compiler = f'cc() {{ command {shlex.join([*CC, *STRICT])} "$@"; }}'

    def commands(text):
        return run("bash", "-ec", f"{mpirun}\n{compiler}\n{text}", env=installed.env | {"PATH": path})

    Path("docs").symlink_to(ROOT / "docs")
    for name in ("ratings.csv", "rows.csv", "joined.csv"):
        Path(name).write_text(ROWS)
    Path("spec.json").write_text(json.dumps(SPEC))
    commands("kjt init spec.json -o model.safetensors")
    return commands


@pytest.mark.parametrize(
    "block",
    examples("sh", [page for page in PAGES if page.stem not in ("README", "tutorial", "torchrec")]),
)
def test_commands_run(shell, block):
    if "kjt-shard" in block and not MPI:
        pytest.skip("the build has no MPI")
    if "kjt train" in block and not RANK:
        pytest.skip("the build has no libkjt-rank")
    shell(block)
    assert all(Path(name).stat().st_size for name in re.findall(r" -o (\S+)", block))


def follow(shell, transcript):
    """`cat` makes the file that it shows, and `...` stands for any text."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
        if command.startswith("cat "):
            Path(command.removeprefix("cat ")).write_text(shown)
        else:
            printed = shell(f"exec 2>&1\n{command}")
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


@pytest.mark.parametrize("block", examples("console", [page for page in PAGES if page != TUTORIAL]))
def test_a_transcript_is_true(shell, block):
    follow(shell, block)


@pytest.mark.skipif(not RANK, reason="the build has no libkjt-rank")
def test_the_tutorial_goes_as_it_says(shell):
    (writing_logs,), (server,) = blocks(TUTORIAL, "sh"), blocks(TUTORIAL, "c")
    shell(writing_logs)
    Path("server.c").write_text(server)
    follow(shell, "".join(blocks(TUTORIAL, "console")))


@pytest.mark.parametrize("block", examples("json", [ROOT / "docs" / "spec.md"]))
def test_a_spec_reads_rows(shell, block):
    Path("spec.json").write_text(block)
    spec = json.loads(block)
    if spec.get("header") is False:
        Path("rows.csv").write_text("1\t" * 39 + "68fd1e64\n")
    batch = json.loads(shell("kjt batch spec.json rows.csv --dense --labels"))
    assert batch["keys"] == [feature["name"] for feature in spec["features"]]


@pytest.mark.parametrize("page", ["tensors", "lookups", "training"])
def test_a_program_prints_what_its_page_shows(installed, tmp_path, page):
    source, shown = blocks(f"docs/{page}.md", "c", "text")
    assert installed.build_and_run(source, "kjt", "shared", tmp_path) == shown


@pytest.mark.parametrize("block", [each for each in examples("c") if "int main" not in each.values[0]])
def test_a_fragment_of_c_is_part_of_a_test(block):
    def words(code):
        return re.sub(r"\s|,(?=\s*})", "", code)

    assert any(words(block) in words(path.read_text()) for path in (ROOT / "tests").rglob("test_*.c"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_names_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    headers = "".join(path.read_text() for path in (ROOT / "include" / "kjt").glob("*.h"))
    elsewhere = {
        "kjt_is_equal",
        "KJT_ISA",
        "KJT_TEST_DATA",
        "KJT_BUILD_DIR",
        "kjt_lineage",
        "kjt_unicode_version",
    }  # TorchRec's, the environment's, and a key of metadata
    assert [
        name
        for name in re.findall(r"`((?:kjt|KJT)_\w+)", text)
        if name not in headers and name not in elsewhere
    ] == []


def test_the_pages_that_the_code_cites_exist():
    files = [path for folder in ("include", "src", "docs/examples") for path in (ROOT / folder).rglob("*.*")]
    code = "".join(path.read_text(encoding="utf-8") for path in files if path.suffix in (".c", ".h", ".py"))
    assert [page for page in re.findall(r"docs/\w+\.md", code) if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
