"""A model several times larger than the memory that the process may have."""

import json
import os
import resource
from pathlib import Path

import numpy as np
import pytest

CAP = 96 << 20
ROWS, DIM = 1_600_000, 64


def under_cap():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


@pytest.mark.skipif(os.environ["KJT_SANITIZED"] == "true", reason="the sanitizers reserve terabytes")
def test_it_is_made_quantised_verified_and_served(kjt):
    table = {"name": "user", "num_embeddings": ROWS, "embedding_dim": DIM}
    Path("spec.json").write_text(
        json.dumps({"features": [{"name": "user", "ids": "int"}], "tables": [table]})
    )
    ids = [0, ROWS - 1, *np.random.default_rng(0).integers(ROWS, size=2000)]
    Path("rows.csv").write_text("\n".join(map(str, ["user", *ids])))
    # Each thread's stack counts too.
    capped = {"preexec_fn": under_cap, "env": os.environ | {"OMP_NUM_THREADS": "2"}}

    kjt("init", "spec.json", "-o", "model", **capped)
    kjt("quantize", "model", "--to", "fp16", "-o", "half", **capped)
    assert Path("model").stat().st_size > 4 * CAP < 2 * Path("half").stat().st_size
    rows = np.memmap("model", np.float32, "r", Path("model").stat().st_size - ROWS * DIM * 4, (ROWS, DIM))[
        ids
    ]
    assert np.unique(rows[:2]).size > DIM
    for model, expected in (("model", rows), ("half", rows.astype(np.float16))):
        assert kjt("verify", model, **capped).startswith("ok")
        kjt("embed", model, "rows.csv", "-o", "out.npy", **capped)
        assert np.array_equal(np.load("out.npy"), expected)
        Path(model).unlink()


def test_a_pipe_is_not_fed_without_end(kjt):
    Path("spec.json").write_text(
        json.dumps({"tables": [{"name": "t", "num_embeddings": 2**40, "embedding_dim": 1}]})
    )
    assert f"the limit is {2**40}" in kjt.fails(1, "init", "spec.json", "-o", "-")
