"""MovieLens's three files, read through one spec, against the same data flattened by pandas."""

import os
from pathlib import Path

import kjt
import numpy as np
import pandas as pd
import pytest

FOLDER = Path(os.environ.get("KJT_TEST_DATA", Path(__file__).parents[3] / "shared" / "data")) / "movielens"


@pytest.mark.skipif(not FOLDER.is_dir(), reason="no real data files: set KJT_TEST_DATA to their folder")
def test_movielens_as_it_is_equals_what_pandas_flattens():
    hashed = {"ids": "hash", "buckets": 100_000}
    spec = {
        "joins": [
            {"name": "movies", "file": str(FOLDER / "movies.csv"), "on": "movieId"},
            {"name": "tagged", "file": str(FOLDER / "tags.csv"), "on": "movieId", "many": True},
        ],
        "labels": [{"name": "rating", "threshold": 4}],
        "features": [
            {"name": "genres", "from": "movies", "split": "|", **hashed},
            {"name": "tag", "from": "tagged", **hashed},
            {"name": "hour", "column": "timestamp", "ids": "time", "format": "unix", "part": "hour"},
        ],
    }
    ratings, movies, tags = (pd.read_csv(FOLDER / f"{name}.csv") for name in ("ratings", "movies", "tags"))
    table = ratings.merge(movies, "left", "movieId")
    table = table.merge(tags.groupby("movieId").tag.agg("\x1f".join), "left", "movieId")
    table["hour"] = pd.to_datetime(table.timestamp, unit="s").dt.hour
    table["liked"] = table.rating >= 4
    flat = {
        "labels": [{"name": "liked"}],
        "features": [
            {"name": "genres", "split": "|", **hashed},
            {"name": "tag", "split": "\x1f", **hashed},
            {"name": "hour"},
        ],
    }

    reader = kjt.Reader(spec, FOLDER / "ratings.csv", labels=True)
    for got, wanted in zip(reader, kjt.Reader(flat, table.to_csv().encode(), labels=True), strict=True):
        assert got.features.stride_per_key()[0] < len(got.labels)
        np.testing.assert_array_equal(got.features.expand().values(), wanted.features.values())
        np.testing.assert_array_equal(got.features.expand().lengths(), wanted.features.lengths())
        np.testing.assert_array_equal(got.labels, wanted.labels)
    assert reader.counts.samples == len(table)
    assert reader.counts.missing_keys == {"movies": 0, "tagged": table.tag.isna().sum()}
