import re

import pytest


def test_with_no_file_it_says_that_the_log_is_synthetic(demo, kjt):
    text = demo()
    assert "synthetic" in text
    assert "All 100000 rows" in text
    assert f"Instruction set: {kjt('--version').split()[-1].strip('()')}." in text
    as_read, deduped = re.search(r"ids to look up +(\d+) +(\d+)", text).groups()
    assert int(deduped) < int(as_read) / 10
    assert float(re.search(r"held-out rows, its AUC is (\S+)\.\n$", text)[1]) > 0.7
    assert kjt("inspect", re.search(r"Saved (.*), for", text)[1]).startswith("network: ")


def test_on_a_file(demo, spec):
    text = demo("rows.csv")
    assert re.search(r"ids to look up +9 +5 +-44%", text)
    assert text.splitlines()[-1].startswith("No model was trained: ")


def test_a_missing_file_is_named(demo):
    assert "absent.csv" in demo.fails(1, "absent.csv")


@pytest.mark.parametrize(
    ("name", "rows", "ending"),
    [
        ("movielens/movies.csv", 9742, "no column looks like a label"),
        ("criteo/train_1000_ragged.tsv", 1000, "its AUC is 0."),
        ("kuairand/video_features_basic_pure.csv", 7583, "no column looks like a label"),
    ],
)
def test_on_real_files(demo, data, name, rows, ending):
    text = demo(data / name)
    assert f"All {rows} rows" in text
    assert ending in text.splitlines()[-1]
