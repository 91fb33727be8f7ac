import doctest
import json
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
SPEC = {
    "features": [{"name": "user", "ids": "int"}, {"name": "items", "ids": "int", "split": "|"}],
    "tables": [
        {"name": "user", "num_embeddings": 100, "embedding_dim": 32},
        {"name": "items", "num_embeddings": 60, "embedding_dim": 5, "pooling": "mean", "bad_ids": "skip"},
    ],
}


@pytest.fixture
def rows(kjt):
    """model.safetensors, and rows.csv, where each user has four rows in a row."""
    draw = random.Random(0)
    lines = ["user,items\n"]
    for _ in range(250):
        user = draw.randrange(100)
        lines += [f"{user},{'|'.join(str(draw.randrange(62)) for _ in range(3))}\n" for _ in range(4)]
    Path("rows.csv").write_text("".join(lines))
    Path("spec.json").write_text(json.dumps(SPEC))
    kjt("init", "spec.json", "-o", "model.safetensors")
    return "".join(lines)


def messages(result):
    """The program's own, without those of mpirun."""
    return [
        line.removeprefix("kjt-shard: ")
        for line in result.stderr.splitlines()
        if line.startswith("kjt-shard")
    ]


def embed(program, *options, file="rows.csv", **how):
    return program("embed", "model.safetensors", file, "-o", "out.npy", *options, **how)


@pytest.mark.parametrize(
    ("ranks", "sharding", "options"),
    [(1, "auto", []), (2, "table", ["--dedup"]), (3, "row", []), (4, "column", ["--batch-size", 333])],
)
def test_embed_writes_what_one_process_does(kjt, kjt_shard, rows, ranks, sharding, options):
    alone = embed(kjt, "--lines", "alone.txt")
    wanted = np.load("out.npy")
    Path("out.npy").unlink()
    options = ["--sharding", sharding, "--lines", "lines.txt", *options]
    result = embed(kjt_shard, *options, file="-", text=rows, ranks=ranks)
    np.testing.assert_allclose(np.load("out.npy"), wanted, rtol=0, atol=1e-7 if sharding == "row" else 0)
    assert Path("lines.txt").read_text() == Path("alone.txt").read_text()
    assert messages(result) == [alone.stderr.removeprefix("kjt: ").strip()]
    assert "ids outside table 'items'" in alone.stderr


def give_vocabularies(kjt, rows, unknown):
    """Makes model.safetensors one that knows the ids of the first 40 rows."""
    tables = [
        {**table, "num_embeddings": 10_000_000_000, "bad_ids": None, "vocabulary": {"unknown": unknown}}
        for table in SPEC["tables"]
    ]
    Path("spec.json").write_text(json.dumps({**SPEC, "tables": tables}))
    Path("first.csv").write_text("".join(rows.splitlines(keepends=True)[:41]))
    kjt("init", "spec.json", "--vocabulary-from", "first.csv", "-o", "model.safetensors")


@pytest.mark.parametrize(
    ("ranks", "sharding", "unknown"), [(2, "auto", "shared"), (3, "row", "skip"), (4, "column", "shared")]
)
def test_a_quantised_model_with_vocabularies_too(kjt, kjt_shard, rows, ranks, sharding, unknown):
    give_vocabularies(kjt, rows, unknown)
    Path("model.safetensors").rename("fp32.safetensors")
    kjt("quantize", "fp32.safetensors", "-o", "model.safetensors", "--to", "int8")
    alone = embed(kjt)
    wanted = np.load("out.npy")
    Path("out.npy").unlink()
    result = embed(kjt_shard, "--sharding", sharding, "--dedup", ranks=ranks)
    np.testing.assert_allclose(np.load("out.npy"), wanted, rtol=0, atol=1e-8 if sharding == "row" else 0)
    assert messages(result) == [line.removeprefix("kjt: ") for line in alone.stderr.splitlines()]
    assert "ids unknown to table 'user'" in alone.stderr


def test_an_unknown_id_that_is_an_error_is_told_with_its_line(kjt, kjt_shard, rows):
    give_vocabularies(kjt, rows, "error")
    (told,) = messages(embed(kjt_shard, "--sharding", "row", ranks=3, code=1))
    assert told == embed(kjt, code=1).stderr.removeprefix("kjt: ").strip()
    assert "rows.csv, line 42: " in told


def test_the_plan_of_a_model_has_its_ids_and_that_of_a_spec_none(kjt, kjt_shard, rows):
    give_vocabularies(kjt, rows, "skip")
    users = len({line.split(",")[0] for line in rows.splitlines()[1:41]})
    for file, wanted in ("model.safetensors", [str(users), "replicated"]), ("spec.json", ["0", "row"]):
        fields = kjt_shard("plan", file, "-n", 4).stdout.splitlines()[1].split()
        assert [fields[1], fields[4]] == wanted


@pytest.mark.usefixtures("rows")
def test_traffic_is_near_the_plan_and_dedup_cuts_it(kjt_shard):
    def bytes_a_sample(*options):
        stats = embed(kjt_shard, "--sharding", "row", "--stats", *options, ranks=4).stderr
        return float(re.search(r"between 4 ranks, ([\d.]+) a sample", stats)[1])

    plan = kjt_shard("plan", "model.safetensors", "-n", 4, "--sharding", "row", "--ids-per-bag", "1,3")
    plain = bytes_a_sample()
    assert plain == pytest.approx(float(re.search(r"about (\d+) bytes", plan.stdout)[1]), rel=0.15)
    assert bytes_a_sample("--dedup") < plain - 0.7 * 0.75 * 32 * 4


@pytest.mark.parametrize(
    ("last_row", "options", "message"),
    [
        ("100,1\n", [], "rows.csv, line 1002: feature 'user' has the id 100"),
        ("x,1\n", [], "line 1002, column 'user'"),
        ("", ["--memory", "4kB"], "the model does not fit"),
        ("", ["--ids-per-bag", "1"], "has 1 number, but the model has 2 tables"),
    ],
    ids=["bad id", "bad row", "too large", "short list"],
)
def test_a_failure_is_told_once_and_leaves_the_old_output(kjt_shard, rows, last_row, options, message):
    Path("rows.csv").write_text(rows + last_row)
    Path("out.npy").write_text("old")
    (told,) = messages(embed(kjt_shard, "--sharding", "row", "--batch-size", 400, *options, ranks=3, code=1))
    assert message in told
    assert Path("out.npy").read_text() == "old"


@pytest.mark.usefixtures("rows")
def test_a_rank_with_another_model_stops_the_job(kjt, kjt_shard):
    kjt("init", "spec.json", "-o", "stale.safetensors", "--seed", 1)
    other_rank = [":", "-n", 1, kjt_shard.path, "embed", "stale.safetensors", "rows.csv", "-o", "out.npy"]
    result = embed(kjt_shard, *other_rank, ranks=2, code=1)
    assert messages(result) == ["rank 2: its model differs from rank 0's in the weights"]


@pytest.mark.usefixtures("rows")
@pytest.mark.parametrize(
    "option",
    [
        "--memory=3G",
        "--memory=0",
        "--memory=nan",
        "--ids-per-bag=x",
        "--ids-per-bag=1,0",
        "--ids-per-bag=1,2,",
        "--sharding=rows",
        "--ranks=0",
    ],
)
def test_a_bad_option_is_a_usage_error(kjt_shard, option):
    assert option.split("=")[0] + " takes" in kjt_shard("plan", "spec.json", "-n", 2, option, code=2).stderr


def test_the_manual_shows_the_plan_that_the_program_prints(kjt_shard, monkeypatch):
    monkeypatch.chdir(ROOT)
    manual = (ROOT / "docs" / "sharding.md").read_text()
    ((command, shown),) = re.findall(r"^\$ kjt-shard (.*?)\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)
    printed = kjt_shard(*shlex.split(command)).stdout
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


def test_the_plans_for_mlperf_in_full(kjt_shard, monkeypatch):
    monkeypatch.chdir(ROOT)
    transcript = Path(__file__).with_name("mlperf_plans.txt").read_text()
    examples = re.findall(r"\$ kjt-shard (.*)\n([^$]*)", transcript)
    assert len(examples) == 2
    for command, shown in examples:
        result = kjt_shard(*shlex.split(command), code=int(shown.startswith("kjt-shard:")))
        assert result.stdout + result.stderr == shown
