"""kjt init, kjt embed, and kjt inspect on models."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest


def read_table(path, name):
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    entry = json.loads(content[8:start])[f"embedding_bags.{name}.weight"]
    begin, end = entry["data_offsets"]
    return np.frombuffer(content[start + begin : start + end], "<f4").reshape(entry["shape"])


def init(kjt, spec):
    kjt("init", "-", "-o", "changed.safetensors", input=json.dumps(spec).encode())
    return "changed.safetensors"


def test_the_seed_decides_the_model(kjt, model):
    assert kjt.succeeds("init", "spec.json", "-o", "-", "--seed", 0).stdout == Path(model).read_bytes()
    kjt("init", "spec.json", "-o", "other", "--seed", 2**64 - 1)
    assert (read_table("other", "user") != read_table(model, "user")).all()


@pytest.mark.parametrize("options", ["", "--dedup", "--batch-size 3 --threads 2", f"--batch-size {2**48}"])
def test_embed_pools_the_rows_of_the_model(kjt, model, options):
    kjt("embed", model, "rows.csv", "-o", "out.npy", *options.split())
    users, items = read_table(model, "user"), read_table(model, "items")
    pair = (items[0] + items[2]) / 2
    pooled = np.load("out.npy")
    assert pooled.dtype == np.float32
    assert np.array_equal(pooled, np.hstack([users[[7, 7, 9, 7]], [pair, np.zeros(5), pair, items[5]]]))


def test_raw_rows_go_through_pipes(kjt, model):
    kjt("embed", model, "rows.csv", "-o", "out.npy")
    raw = kjt.succeeds("embed", model, "-", "-o", "-", "--raw", input=Path("rows.csv").read_bytes()).stdout
    assert raw == np.load("out.npy").tobytes()


def test_no_rows_give_an_empty_matrix(kjt, model):
    kjt("embed", model, "-", "-o", "out.npy", input=b"user,items\n")
    assert np.load("out.npy").shape == (0, 8)


def test_lines_match_output_rows_to_the_file(kjt, model):
    rows = b'user,items,note\n1,2,"two\nlines"\n\nbad,2,\n3,4,\n'
    options = ["--lines", "lines.txt", "--skip-bad-rows", "--batch-size", 1]
    kjt.succeeds("embed", model, "-", "-o", "out.npy", *options, input=rows)
    assert Path("lines.txt").read_text() == "2\n6\n"
    assert np.array_equal(np.load("out.npy")[:, :3], read_table(model, "user")[[1, 3]])


@pytest.mark.parametrize("options", ["", "--dedup", "--batch-size 2"])
def test_an_id_outside_its_table_names_the_line(kjt, model, options):
    Path("rows.csv").write_text("user,items\n1,2\n1,2\n\n1,0|6\n10,1\n")
    Path("out.npy").write_text("an earlier result")
    message = kjt.fails(1, "embed", model, "rows.csv", "-o", "out.npy", "--lines", "lines", *options.split())
    assert "rows.csv, line 5: feature 'items' has the id 6, but table 'items' has rows 0 to 5" in message


@pytest.mark.parametrize("options", ["", "--dedup", "--batch-size 2"])
def test_the_earliest_failing_line_is_named_whatever_its_fault(kjt, spec, options):
    spec["position_weights"] = [{"feature": "items", "max_length": 2}]
    command = ("embed", init(kjt, spec), "-", "-o", "out.npy", *options.split())
    message = kjt.fails(1, *command, input=b"user,items\n1,2\n1,2\n1,0|1|2\n10,1\n")
    assert "line 4: feature 'items' has 3 ids, but only 2 position weights" in message
    message = kjt.fails(1, *command, input=b"user,items\n1,2\n1,2\n10,1\n1,0|1|2\n")
    assert "line 4: feature 'user' has the id 10" in message


def test_a_bad_id_is_found_among_thousands_of_features(kjt):
    names = [f"f{i}" for i in range(5000)]
    table = {"name": "t", "num_embeddings": 2, "embedding_dim": 1, "feature_names": names}
    model = init(kjt, {"features": [{"name": name} for name in names], "tables": [table]})
    rows = ",".join(names) + "\n" + ("1," * 4999 + "1\n") * 200 + "1," * 4999 + "2\n"
    message = kjt.fails(1, "embed", model, "-", "-o", "out.npy", input=rows.encode())
    assert "line 202: feature 'f4999' has the id 2" in message


def test_a_model_stands_for_its_spec(kjt, model):
    Path("weights").write_bytes(Path(model).read_bytes())
    assert kjt("batch", "weights", "rows.csv") == kjt("batch", "spec.json", "rows.csv")


def test_ids_that_a_policy_lets_pass_are_counted(kjt, spec):
    spec["tables"][1]["bad_ids"] = "skip"
    rows = b"user,items\n1,6|7\n1,6|7\n1,-1\n"
    result = kjt.succeeds("embed", init(kjt, spec), "-", "-o", "o", "--dedup", "--batch-size", 2, input=rows)
    assert result.stderr == b"kjt: feature 'items' had 5 ids outside table 'items'\n"


def test_a_model_with_nothing_to_pool(kjt, spec):
    for table in spec["tables"]:
        table["kind"] = "sequence"
        table.pop("pooling", None)
    assert "nothing to pool" in kjt.fails(1, "embed", init(kjt, spec), "rows.csv", "-o", "out.npy")


def test_another_spec_can_replace_the_stored_one(kjt, spec, model):
    spec["features"][0]["column"] = "customer"
    Path("renamed.json").write_text(json.dumps(spec))
    kjt("embed", model, "-", "-o", "out.npy", "--spec", "renamed.json", input=b"customer,items\n4,\n")
    assert np.array_equal(np.load("out.npy")[0, :3], read_table(model, "user")[4])


def test_inspect_knows_a_model_by_its_content(kjt, model):
    Path("weights").write_bytes(Path(model).read_bytes())
    assert re.search(r"items.*mean", kjt("inspect", "weights"))


def test_a_broken_model_is_named(kjt, model):
    Path("cut").write_bytes(Path(model).read_bytes()[:-1])
    assert re.search("cut.*truncated", kjt.fails(1, "inspect", "cut"))
    assert re.search("cut.*truncated", kjt.fails(1, "embed", "cut", "rows.csv", "-o", "out.npy"))
    assert "rows.csv" in kjt.fails(1, "embed", "rows.csv", model, "-o", "out.npy")


@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("movielens/ratings.csv", 100836, []),
        ("movielens/movies.csv", 9742, []),
        ("movielens/tags.csv", 3683, []),
        ("criteo/train_900.tsv", 900, []),
        ("criteo/train.tiny.csv", 1999, []),
        ("criteo/train_1000_ragged.tsv", 1000, ["--pad-short-rows"]),
        ("kuairand/video_features_basic_pure.csv", 7583, []),
    ],
)
def test_real_files_give_the_same_bytes_every_way(kjt, data, name, rows, options):
    kjt.succeeds("spec", data / name, "-o", "spec.json", *options)
    kjt("init", "spec.json", "-o", "model")

    def embed(*more, **environment):
        command = ["embed", "model", data / name, "-o", "out.npy", "--stats", *options, *more]
        return kjt.succeeds(*command, env=os.environ | environment).stderr.decode(), np.load("out.npy")

    stats, pooled = embed("--threads", 2)
    assert re.search(r"on (avx512|avx2|neon) with 2 threads", stats)
    assert len(pooled) == rows
    assert pooled.any(axis=1).all()
    assert embed("--threads", 2, "--dedup")[1].tobytes() == pooled.tobytes()
    assert embed("--threads", 1, "--batch-size", 777, KJT_ISA="scalar")[1].tobytes() == pooled.tobytes()
    Path("model").unlink()
