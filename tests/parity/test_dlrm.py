"""The DLRM of docs/examples: scored by TorchRec, and again by `kjt predict` from the raw rows."""

import os
import random
import runpy
import subprocess
from pathlib import Path

import kjt
import numpy as np
import pytest
from programs import BUILD, ROOT, example, run

EXAMPLE = runpy.run_path(str(ROOT / "docs/examples/dlrm.py"))
TOLERANCE = 1e-5


def generate(path):
    """As in the real rows, there are empty fields, negative counts, and ids that look like floats."""
    rng = random.Random(0)
    ids = [[f"{rng.getrandbits(32):08x}" for _ in range(3 + 9 * column)] for column in range(26)]
    lines = []
    for _ in range(700):
        counts = [rng.choice(["", -3, -1, 0, rng.randrange(50), rng.randrange(10**6)]) for _ in range(13)]
        categories = [rng.choice(["", "12345e67", *column]) for column in ids]
        lines.append("\t".join(map(str, [rng.randrange(2), *counts, *categories])))
    path.write_text("\n".join(lines))
    return path


def predict(model, rows):
    result = run("src/cli/kjt", "predict", model, rows)
    assert result.returncode == 0, result.stderr
    return np.array(result.stdout.split(), float)


def compare(rows, model, record_figure):
    theirs = np.array(EXAMPLE["main"](rows, model))
    ours = predict(model, rows)
    assert len(ours) == len(theirs) == len(rows.read_text().splitlines())
    assert theirs.std() > 0.1  # or the tolerance would mean little
    difference = np.abs(ours - theirs).max()
    assert difference < TOLERANCE
    record_figure(f"DLRM on {rows.name}: {len(ours)} scores within {difference:.1e} of TorchRec's")
    return theirs


def test_real_rows(tmp_path, record_figure):
    rows = Path(os.environ.get("KJT_TEST_DATA", ROOT.parent / "shared/data")) / "criteo/train_900.tsv"
    if not rows.exists():
        pytest.skip(f"there is no {rows}; KJT_TEST_DATA names the folder that holds criteo/")
    compare(rows, tmp_path / "model", record_figure)


def test_generated_rows(tmp_path, record_figure):
    rows, model = generate(tmp_path / "generated.tsv"), tmp_path / "model"
    theirs = compare(rows, model, record_figure)

    # The comparison notices one column that is prepared a little otherwise.
    ebc = kjt.load(model)
    ebc.spec["features"][25]["wrap_int32"] = True
    kjt.save(ebc, model)
    assert np.abs(predict(model, rows) - theirs).max() > 100 * TOLERANCE


def test_the_manuals_commands(tmp_path):
    generate(tmp_path / "train.tsv")
    for name, folder in {"build": BUILD, "docs": ROOT / "docs", "tests": ROOT / "tests"}.items():
        (tmp_path / name).symlink_to(folder)
    subprocess.run(["bash", "-ec", example("torchrec.md", "sh")], cwd=tmp_path, check=True)
    theirs, ours = (np.loadtxt(tmp_path / name) for name in ("torchrec.txt", "kjt.txt"))
    assert len(ours) == 700
    assert np.abs(ours - theirs).max() < TOLERANCE
