import os
import signal
from pathlib import Path

import kjt
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("_needs_rank")
SPEC = {"labels": [{"name": "click"}], "features": [{"name": "user"}, {"name": "item"}]}
QUICK = {"network": "fm", "dim": 4, "epochs": 3, "l2": 0}
USERS, ITEMS = np.random.default_rng(0).integers(20, size=(2, 2000))
CLICKS = np.random.default_rng(1).logistic(size=2000) < 2 * (USERS % 2) - 2 * (ITEMS < 10)
LOG = b"click,user,item\n" + b"".join(b"%d,%d,%d\n" % row for row in zip(CLICKS, USERS, ITEMS, strict=True))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_from_a_log_to_scores():
    epochs = []
    trained = kjt.train(LOG, "model", valid=LOG, progress=epochs.append, **QUICK)
    assert "named like a click" in trained.reasons
    assert [(each.network, each.epoch) for each in epochs] == [("fm", 1), ("fm", 2), ("fm", 3)]
    measured = kjt.evaluate("model", LOG)
    assert (measured.rows, measured.rmse) == (2000, None)
    assert measured.auc == pytest.approx(trained.auc)
    assert measured.auc > 0.75
    scores = kjt.predict("model", LOG)
    assert scores.dtype == np.float32
    assert -np.log(np.where(CLICKS, scores, 1 - scores)).mean() == pytest.approx(measured.log_loss)


def test_skipped_rows_are_reported():
    kjt.train(LOG, "model", **QUICK)
    with pytest.warns(UserWarning, match="skipped 1 bad row.*line 3"):
        scores, lines = kjt.predict("model", b"user,item\n1,2\n3\n4,5\n", lines=True, skip_bad_rows=True)
    assert (len(scores), lines.tolist()) == (2, [2, 4])
    assert kjt.predict("model", b"user,item\n").shape == (0,)


def test_sizes_and_resuming():
    first = kjt.train(LOG, "model", network="dcn", dim=2, hidden=[6], cross_rank=3, lr=0.002, epochs=1, l2=0)
    assert kjt.load("model").extra["rank.top.0.weight"].shape == (4, 6)
    assert kjt.train(LOG, "model", resume="model", epochs=2).log_loss < first.log_loss


def test_progress_may_end_the_training():
    seen = []
    kjt.train(LOG, "model", progress=lambda epoch: bool(seen.append(epoch)), **QUICK)
    assert len(seen) == 1
    assert kjt.evaluate("model", LOG).auc > 0.7


def test_an_interrupt_saves_the_best_so_far_but_another_exception_does_not():
    with pytest.raises(ZeroDivisionError):
        kjt.train(LOG, "model", progress=lambda _: 1 / 0, **QUICK)
    assert not Path("model").exists()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        kjt.train(LOG, "model", progress=lambda _: signal.raise_signal(signal.SIGINT), **QUICK)
    signal.signal(signal.SIGINT, before)
    assert kjt.evaluate("model", LOG).auc > 0.7


def test_a_leak_is_a_warning():
    spec = SPEC | {"features": [*SPEC["features"], {"name": "copy", "column": "click"}]}
    with pytest.warns(UserWarning, match="'copy'"):
        kjt.train(LOG, "model", spec=spec, **QUICK)


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (b"user,item\n1,2\n3,4\n", {}, ValueError, "label"),
        (LOG, {"network": "tree"}, ValueError, "not one of linear"),
        (LOG, {"l2": -1}, ValueError, "negative"),
        (LOG, {"epochs": 1.5}, TypeError, "epochs"),
        (LOG, {"epoch": 1}, TypeError, "epoch"),
        (LOG, {"spec": SPEC, "header": True}, ValueError, "for proposing"),
        (LOG, {"lr": 1e20}, ValueError, "diverge"),
        ("model", {}, ValueError, "would replace the input"),
        ("pipe", {}, ValueError, "cannot be read twice"),
        ("absent", {}, FileNotFoundError, "absent"),
    ],
    ids=lambda value: "log" if isinstance(value, bytes) else None,
)
def test_a_failure_leaves_the_old_model(source, options, error, message):
    os.mkfifo("pipe")
    Path("model").write_text("an old model")
    with pytest.raises(error, match=message):
        kjt.train(source, "model", **QUICK | options)
    assert Path("model").read_text() == "an old model"


def test_the_path_is_checked_before_training():
    with pytest.raises(OSError, match="cannot write"):
        kjt.train(LOG, "absent/model", progress=pytest.fail)


@pytest.mark.parametrize(("header", "name"), [("label,dose\n", "dose"), ("", "c1")])
def test_a_requests_field_gives_both_a_dense_value_and_its_bin(header, name):
    doses = np.random.default_rng(0).uniform(size=2000).round(3)
    log = header + "".join(f"{int(y and 0.3 < x < 0.8)},{x}\n" for y, x in zip(CLICKS, doses, strict=True))
    spec = kjt.propose_spec(log.encode(), for_training=True)
    assert [each["name"] for each in spec["dense"] + spec["features"]] == [name, name]
    kjt.train(log.encode(), "model", **QUICK)
    ranker, expected = kjt.Ranker("model"), kjt.predict("model", log.encode())
    np.testing.assert_allclose(ranker.score({name: doses}), expected, rtol=1e-5)
    np.testing.assert_allclose(ranker.score([{name: doses[0]}, {}])[0], expected[0], rtol=1e-5)
    np.testing.assert_allclose(ranker.score([{}], shared={name: doses[0]}), expected[0], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:on the held-out rows")
def test_the_bold_rate_must_lead_by_two_nats_over_the_held_out_rows():
    leads = []
    for rows in range(40, 200, 20):
        epochs = []
        kjt.train(b"\n".join(LOG.split()[:rows]), "model", spec=SPEC, progress=epochs.append)
        best = epochs[0]
        for epoch in epochs:
            if (best.network, epoch.network) == ("deepfm", "dlrm"):
                leads.append((best.held_out.log_loss - epoch.held_out.log_loss) * epoch.held_out.rows)
                assert epoch.is_best == (leads[-1] > 2)
            best = epoch if epoch.is_best else best
    assert any(0 < lead < 2 for lead in leads)


def test_a_missing_network_is_named_before_the_logs_columns():
    kjt.train(LOG, "model", **QUICK)
    kjt.save(kjt.load("model"), "tables", extra={}, metadata={})
    other = b"other,columns\n1,2\n"
    for call in (kjt.evaluate, kjt.predict, lambda model, log: kjt.train(log, "new", resume=model)):
        with pytest.raises(ValueError, match="no network"):
            call("tables", other)
    with pytest.raises(ValueError, match="give a spec"):
        kjt.train(LOG, "new", resume="model", joins="items.csv")


def test_a_delta_that_takes_the_network_away_is_refused():
    kjt.train(LOG, "model", **QUICK)
    kjt.save(kjt.load("model"), "tables", extra={}, metadata={})
    kjt.diff("model", "tables", "delta")
    ranker, request = kjt.Ranker("model"), [{"user": 1, "item": 2}]
    before = ranker.score(request)
    with pytest.raises(ValueError, match="no network"):
        ranker.apply("delta")
    assert ranker.score(request) == before


def test_a_model_of_libsvm_rows_scores_requests_as_those_rows():
    rows = [{i % 5 + 1: 1, 20 + i % 2: i % 7 / 4} for i in range(300)]
    texts = [" ".join(f"{index}:{value}" for index, value in row.items()) for row in rows]
    log = "".join(f"{i % 2 ^ (i % 11 < 3)} {text}\n" for i, text in enumerate(texts)).encode()
    kjt.train(log, "model", **QUICK)
    ranker = kjt.Ranker("model")
    wanted = kjt.predict("model", log)
    assert len(set(wanted.tolist())) > 10
    for fields in rows, texts:
        np.testing.assert_allclose(ranker.score([{"c1": field} for field in fields]), wanted, rtol=1e-5)
        np.testing.assert_allclose(ranker.score({"c1": fields}), wanted, rtol=1e-5)
