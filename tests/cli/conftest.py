"""Each test runs the built program in an empty folder of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SPEC = {
    "labels": [{"name": "click"}],
    "dense": [{"name": "price"}],
    "features": [{"name": "user", "ids": "int"}, {"name": "items", "ids": "int", "split": "|"}],
    "tables": [
        {"name": "user", "num_embeddings": 10, "embedding_dim": 3},
        {"name": "items", "num_embeddings": 6, "embedding_dim": 5, "pooling": "mean"},
    ],
}
ROWS = "click,user,items,price\n1,7,0|2,0.5\n0,7,,2\n0,9,0|2,\n1,7,5,-1\n"


class Program:
    def __init__(self, path):
        self.path = path

    def run(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "input": b""} | options
        return subprocess.run([self.path, *map(str, arguments)], check=False, **options)

    def start(self, *arguments, **options):
        return subprocess.Popen([self.path, *map(str, arguments)], **options)

    def succeeds(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr.decode()
        return result

    def __call__(self, *arguments, **options):
        """The output of a run that has nothing to remark."""
        result = self.succeeds(*arguments, **options)
        assert result.stderr == b""
        return result.stdout.decode()

    def fails(self, code, *arguments, **options):
        """The message of a run that must leave the folder as it was."""
        before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
        result = self.run(*arguments, **options)
        assert result.returncode == code, result.stderr.decode()
        assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
        return result.stderr.decode()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def kjt():
    return Program(os.environ["KJT_PROGRAM"])


@pytest.fixture
def _needs_rank():
    if os.environ["KJT_HAS_RANK"] != "true":
        pytest.skip("the build has no libkjt-rank")


@pytest.fixture
def demo(_needs_rank):
    return Program(os.environ["KJT_DEMO"])


@pytest.fixture
def spec():
    """A spec to change and write again. spec.json starts with it, and rows.csv fits it."""
    Path("spec.json").write_text(json.dumps(SPEC))
    Path("rows.csv").write_text(ROWS)
    return json.loads(json.dumps(SPEC))


@pytest.fixture
def model(kjt, spec):
    kjt("init", "spec.json", "-o", "model.safetensors")
    return "model.safetensors"


@pytest.fixture
def data():
    folder = Path(os.environ.get("KJT_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data files: set KJT_TEST_DATA to their folder")
    return folder
