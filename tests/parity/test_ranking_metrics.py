"""kjt train, eval and predict as a user runs them: against scikit-learn's metrics, and on MovieLens."""

import json
import os
from pathlib import Path

import kjt as package
import numpy as np
import pyarrow
import pytest
from programs import ROOT, run
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

PYTORCH_FM_AUC = 0.7886


def kjt(*arguments):
    result = run("src/cli/kjt", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train_and_score(users, items, labels):
    rows = (f"{label},{user},{item}\n" for label, user, item in zip(labels, users, items, strict=True))
    Path("log.csv").write_text("label,user_id,item_id\n" + "".join(rows))
    kjt("train", "log.csv", "-o", "model", "--network=fm", "--epochs=2", "--l2=0")
    scores = np.array(kjt("predict", "model", "log.csv").split(), np.float32).astype(float)
    return scores, json.loads(kjt("eval", "model", "log.csv"))


@pytest.mark.parametrize(
    ("ids", "distinct_scores"), [(2, range(2, 5)), (6, range(20, 37)), (200, range(2000, 9000))]
)
def test_auc_and_log_loss_with_many_ties_and_with_few(ids, distinct_scores):
    rng = np.random.default_rng(ids)
    users, items = rng.integers(ids, size=(2, 9000))
    labels = (rng.logistic(size=9000) < users % 2 - items % 3).astype(int)
    scores, measured = train_and_score(users, items, labels)
    assert len(set(scores)) in distinct_scores
    expected = {"rows": 9000, "auc": roc_auc_score(labels, scores), "log_loss": log_loss(labels, scores)}
    assert measured == pytest.approx(expected, abs=1e-10)


def test_rmse():
    rng = np.random.default_rng(0)
    users, items = rng.integers(20, size=(2, 5000))
    labels = rng.poisson(100 + 5 * users)
    scores, measured = train_and_score(users, items, labels)
    assert measured == pytest.approx(
        {"rows": 5000, "rmse": root_mean_squared_error(labels, scores)}, rel=1e-7
    )
    assert measured["rmse"] < labels.std() / 2


def test_default_settings_on_movielens(record_figure):
    folder = Path(os.environ.get("KJT_TEST_DATA", ROOT.parent / "shared/data")) / "movielens"
    if not folder.exists():
        pytest.skip(f"there is no {folder}; KJT_TEST_DATA names the folder that holds movielens/")
    header, *rows = (folder / "ratings.csv").read_text().splitlines(keepends=True)
    Path("train.csv").write_text(header + "".join(row for n, row in enumerate(rows) if n % 5 != 4))
    Path("test.csv").write_text(header + "".join(rows[4::5]))
    spec = json.loads(kjt("spec", "train.csv", "--join", folder / "movies.csv", "--vocabulary"))
    spec["labels"][0]["threshold"] = 4
    Path("spec.json").write_text(json.dumps(spec))

    kjt("train", "train.csv", "--spec=spec.json", "-o", "fp32")
    kjt("quantize", "fp32", "--to=int8", "-o", "int8")
    fp32, int8 = (json.loads(kjt("eval", model, "test.csv"))["auc"] for model in ("fp32", "int8"))
    record_figure(f"kjt train on MovieLens: AUC {fp32:.4f}, and {int8:.4f} in int8")
    assert fp32 > PYTORCH_FM_AUC
    assert int8 >= fp32 - 0.002


def test_python_gives_the_programs_results_from_a_file_and_from_arrow():
    rng = np.random.default_rng(0)
    users, items = rng.integers(20, size=(2, 2000))
    labels = (rng.logistic(size=2000) < users % 2).astype(int)
    scores, measured = train_and_score(users, items, labels)
    table = pyarrow.table({"label": labels, "user_id": users, "item_id": items})
    spec = package.propose_spec("log.csv", vocabulary=True)
    package.train("log.csv", "of_file", network="fm", epochs=2, l2=0)
    package.train(table, "of_arrow", spec=spec, network="fm", epochs=2, l2=0)
    assert Path("of_file").read_bytes() == Path("of_arrow").read_bytes() == Path("model").read_bytes()
    assert package.predict("model", table.drop_columns("label")).tolist() == scores.tolist()
    assert package.evaluate("model", table).auc == pytest.approx(measured["auc"], abs=1e-10)
    with pytest.raises(ValueError, match="give one for Arrow data"):
        package.train(table, "model")
