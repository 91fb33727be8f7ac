"""From a file of raw ids to a model with vocabularies."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

USERS = [2**64 - 1, 0, 2**63, 100_000, 7]


@pytest.fixture(autouse=True)
def _rows():
    lines = (f"{user},{tags}\n" for user, tags in zip(USERS, ["a|b", "b|c", "", "a", "a|d"], strict=True))
    Path("rows.csv").write_text("user_id,tags\n" + "".join(lines))


def write_spec(**vocabulary):
    features = [{"name": "user_id"}, {"name": "tags", "ids": "hash", "split": "|"}]
    features.append({"name": "both", "cross": ["user_id", "tags"]})
    tables = [{"name": each["name"], "embedding_dim": 2, "vocabulary": vocabulary} for each in features]
    Path("spec.json").write_text(json.dumps({"features": features, "tables": tables}))
    return {"features": features, "tables": tables}


def test_a_proposal_with_vocabularies_gives_each_id_its_own_row(kjt):
    spec = json.loads(kjt.succeeds("spec", "rows.csv", "--vocabulary").stdout)
    assert all(table["vocabulary"] == {} and "num_embeddings" not in table for table in spec["tables"])
    assert not any("buckets" in feature for feature in spec["features"])
    Path("spec.json").write_text(json.dumps(spec))
    kjt("init", "spec.json", "--vocabulary-from", "rows.csv", "-o", "model")
    assert "vocabulary: 5 ids of 2000000000 (0.0% full), 0 waiting; min_count 1" in kjt("inspect", "model")
    kjt("embed", "model", "rows.csv", "-o", "out.npy")
    assert len(np.unique(np.load("out.npy")[:, :16], axis=0)) == len(USERS)


def test_a_proposal_with_buckets_counts_collisions(kjt):
    Path("rows.csv").write_text("user_id,item_id\n" + "".join(f"{i * 50_000},{i}\n" for i in range(30)))
    notes = kjt.succeeds("spec", "rows.csv").stderr.decode()
    assert "'user_id': 28 of its 30 ids would collide with another in 100000 buckets" in notes
    assert "all 30 rows; with --vocabulary" in notes
    assert re.search(r"user_id .*28 collide\n  item_id .*30 differ\n", notes)


def test_features_of_a_vocabulary_keep_all_bits(kjt):
    spec = write_spec()
    whole = json.loads(kjt("batch", "spec.json", "rows.csv"))["values"]
    assert whole[:5] == [-1, 0, -(2**63), 100_000, 7]
    spec["features"][1]["buckets"] = 1000
    Path("spec.json").write_text(json.dumps(spec))
    buckets = json.loads(kjt("batch", "spec.json", "rows.csv"))["values"]
    assert buckets[5:12] == [each % 2**64 % 1000 for each in whole[5:12]]
    assert min(map(abs, whole[5:])) > 2**40


def test_unknown_ids_are_counted_or_named_with_their_line(kjt):
    write_spec(min_count=2)
    kjt("init", "spec.json", "--vocabulary-from", "rows.csv", "-o", "model")
    notes = kjt.succeeds("embed", "model", "rows.csv", "-o", "out.npy").stderr.decode()
    assert "feature 'tags' had 2 ids unknown to table 'tags'" in notes
    write_spec(unknown="error")
    kjt("init", "spec.json", "--vocabulary-from", "rows.csv", "-o", "model")
    Path("new.csv").write_text("user_id,tags\n7,a\n8,\n")
    assert "line 3: feature 'user_id' has the id 8, which table" in kjt.fails(
        1, "embed", "model", "new.csv", "-o", "out.npy"
    )


def test_init_says_when_a_table_is_full(kjt):
    spec = write_spec()
    spec["tables"][0]["num_embeddings"] = 3
    Path("spec.json").write_text(json.dumps(spec))
    notes = kjt.succeeds("init", "spec.json", "--vocabulary-from", "rows.csv", "-o", "model").stderr.decode()
    assert (
        notes
        == "kjt: table 'user_id' is full, with 3 ids; a larger \"num_embeddings\" would keep any others\n"
    )


def test_init_needs_a_vocabulary_to_fill_and_spares_its_input(kjt):
    write_spec()
    assert "both name" in kjt.fails(2, "init", "spec.json", "--vocabulary-from", "rows.csv", "-o", "rows.csv")
    Path("spec.json").write_text(kjt.succeeds("spec", "rows.csv").stdout.decode())
    assert "no table has a" in kjt.fails(
        1, "init", "spec.json", "--vocabulary-from", "rows.csv", "-o", "model"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vocabulary": True}, "must be an object"),
        ({"vocabulary": {"min_count": 0}}, "min_count"),
        ({"vocabulary": {"eviction": "fifo"}}, "lfu"),
        ({"vocabulary": {"unknown_rows": 0}}, "skip"),
        ({"vocabulary": {"capacity": 5}}, "capacity"),
        ({"padding_idx": 0}, "cannot go with a vocabulary"),
        (
            {"vocabulary": None, "num_embeddings": 9, "feature_names": ["user_id", "tags"]},
            'needs a "vocabulary"',
        ),
    ],
)
def test_a_bad_vocabulary_is_named(kjt, change, message):
    spec = write_spec()
    spec["tables"][0] |= {"num_embeddings": 9} | change
    Path("spec.json").write_text(json.dumps(spec))
    assert message in kjt.fails(1, "init", "spec.json", "-o", "model")
