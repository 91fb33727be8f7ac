"""train, eval and predict. The logs are small and the epochs few, since this also runs under sanitizers."""

import gzip
import json
import math
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("_needs_rank")

HEADER = "click,user,item,price\n"
SPEC = {
    "labels": [{"name": "click"}],
    "dense": [{"name": "price"}],
    "features": [{"name": "user"}, {"name": "item", "ids": "hash", "all_bits": True}],
}
QUICK = ("--network=fm", "--dim=4", "--epochs=2", "--l2=0.01", "--threads=1")


def rows(count, seed=0):
    """Even users like the first ten items, and cheap things sell."""
    rng = random.Random(seed)
    for _ in range(count):
        user, item, price = rng.randrange(20), rng.randrange(20), rng.random()
        logit = 2 * (user % 2 == 0) + 2 * (item < 10) - 4 * price
        yield f"{int(rng.random() < 1 / (1 + math.exp(-logit)))},{user},i{item},{price:.3f}\n"


LOG, LATER = list(rows(1500)), list(rows(300, seed=1))


def write(name, lines, header=HEADER):
    Path(name).write_text(header + "".join(lines))


def without_labels(lines):
    return [line.split(",", 1)[1] for line in lines]


def stored(name):
    return Path(name).read_bytes()


@pytest.fixture(autouse=True)
def _logs(_in_an_empty_folder):
    write("log.csv", LOG)
    write("later.csv", LATER)
    Path("spec.json").write_text(json.dumps(SPEC))


@pytest.fixture
def train(kjt):
    return lambda *arguments, log="log.csv", output="model", **options: kjt.succeeds(
        "train", log, "-o", output, *QUICK, *arguments, **options
    )


@pytest.fixture
def measure(kjt):
    def figures(*arguments):
        result = kjt.succeeds("eval", *(arguments or ("model", "later.csv")))
        assert all(b"does not know" in note for note in result.stderr.splitlines())
        return json.loads(result.stdout)

    return figures


# ---- Training ----


def test_a_log_is_all_that_is_needed(kjt, measure):
    result = kjt.succeeds("train", "later.csv", "-o", "model")
    messages = result.stderr.decode()
    assert re.search(r"click +label +named like a click", messages)
    epochs = re.findall(r"epoch \d+: \d+ rows/s, held-out log loss .*AUC (\S+)( \*)?", messages)
    best = [auc for auc, star in epochs if star][-1]
    assert re.fullmatch(rf"saved the \w+ model: held-out log loss \S+, AUC {best}\n", result.stdout.decode())
    assert "vocabulary" in kjt("inspect", "model")
    assert measure("model", "log.csv")["auc"] > 0.7


@pytest.mark.parametrize(
    "line",
    ["linear --dim=1", "fm", "deepfm --hidden=8,4", "dlrm --hidden=8", "dcn --hidden=8 --cross-rank=3"],
)
def test_each_network_learns_and_its_file_is_a_model_like_any_other(kjt, train, measure, line):
    network, *sizes = line.split()
    assert train("--network", network, *sizes).stderr.count(b"rows/s") == 2
    assert kjt("inspect", "model").startswith(f"network: {network}, whose scores are probabilities\n")
    kjt("quantize", "model", "--to=int8", "-o", "small")
    assert all(kjt("verify", each).startswith("ok") for each in ("model", "small"))
    assert measure()["auc"] > 0.75
    assert measure("small", "later.csv")["auc"] == pytest.approx(measure()["auc"], abs=0.002)


def test_the_last_line_is_what_eval_gives_on_the_held_out_file(train, measure):
    last_line = train("--valid=later.csv").stdout.decode()
    assert last_line.endswith("log loss {log_loss:.4f}, AUC {auc:.4f}\n".format(**measure()))


def test_label_picks_among_a_specs_labels_and_a_number_gets_an_rmse(kjt, train, measure):
    labels = [{"name": "click"}, {"name": "price"}]
    Path("spec.json").write_text(json.dumps({"labels": labels, "features": SPEC["features"]}))
    assert b"held-out RMSE 0." in train("--spec=spec.json", "--label=price").stdout
    assert measure() == {"rows": 300, "rmse": pytest.approx(12**-0.5, abs=0.03)}
    assert "'cost'" in kjt.fails(1, "train", "log.csv", "-o", "model", "--spec=spec.json", "--label=cost")


def test_a_seed_repeats_on_any_number_of_threads_and_in_any_memory(train):
    train("--seed=7")
    train("--seed=7", "--threads=2", "--memory=1GB", output="again")
    train("--seed=8", output="other")
    assert stored("model") == stored("again") != stored("other")


def test_folders_and_pipes_give_the_files_model(train):
    train()
    Path("parts").mkdir()
    write("parts/0.csv", LOG[:700])
    write("parts/1.csv", LOG[700:])
    train(log="parts", output="of_parts")
    train(log="-", output="of_pipe", input=gzip.compress(stored("log.csv")))
    train(log="/dev/stdin", output="of_named_pipe", input=stored("log.csv"))
    with Path("log.csv").open() as file:
        train(log="-", output="of_redirection", input=None, stdin=file)
    assert {stored(path) for path in Path().glob("of_*")} == {stored("model")}


def test_a_pipe_needs_room_for_a_copy_only_without_a_spec(kjt, train):
    options = {"input": stored("later.csv"), "env": os.environ | {"TMPDIR": "absent"}}
    assert "set TMPDIR, or give --spec" in kjt.fails(1, "train", "-", "-o", "model", **options)
    train("--spec=spec.json", log="-", **options)


def test_the_model_keeps_its_side_table(kjt, train):
    write("items.csv", (f"i{item},{'ab'[item < 10]}\n" for item in range(19)), "item,shelf\n")
    assert b"missing from the side table" in train("--join=items.csv").stderr
    Path("items.csv").unlink()
    assert len(kjt.succeeds("predict", "model", "later.csv").stdout.split()) == 300


def test_resuming_learns_more_and_may_replace_its_model(kjt, train, measure):
    train("--lr=0.005", "--epochs=1")
    before = measure()["log_loss"]
    kjt.succeeds("train", "log.csv", "--resume=model", "-o", "model", "--epochs=2")
    assert measure()["log_loss"] < before - 0.01


def test_a_column_that_gives_the_label_away_gets_a_warning(train):
    write("log.csv", (f"{line[:-1]},{line[0]}\n" for line in LOG), HEADER[:-1] + ",bought\n")
    Path("spec.json").write_text(json.dumps(SPEC | {"features": [*SPEC["features"], {"name": "bought"}]}))
    assert re.search(r"warning: .*'bought'", train("--spec=spec.json").stderr.decode())


def measured(count, seed):
    """The risk rises with the dose, is highest at a middling warmth, and has nothing to do with the rest."""
    rng = random.Random(seed)
    for _ in range(count):
        dose, warmth, wind = rng.randrange(5000), rng.uniform(-2, 2), rng.gauss(0, 1)
        label = int(rng.random() < 1 / (1 + math.exp(1.5 * warmth**2 - dose / 1250)))
        yield f"{label},{dose},{warmth:.3f},{wind:.3f},{rng.randrange(99)}\n"


def test_the_label_shows_which_integers_are_amounts_and_which_amounts_need_bins(kjt, train, measure):
    write("log.csv", measured(1500, 0), "label,dose,warmth,wind,ward\n")
    write("later.csv", measured(300, 1), "label,dose,warmth,wind,ward\n")
    kjt.succeeds("spec", "log.csv", "--for-training", "-o", "spec.json")
    spec = json.loads(stored("spec.json"))
    assert [each["name"] for each in spec["dense"]] == ["dose", "warmth", "wind"]
    ids = {each["name"]: each["ids"] for each in spec["features"]}
    assert ids == {"dose": "int", "warmth": "number", "ward": "int"}
    train("--network=linear", "--dim=1")
    assert measure()["auc"] > 0.8
    train("--network=linear", "--dim=1", "--spec=spec.json", output="of_spec")
    assert stored("of_spec") == stored("model")


def test_bins_do_not_replace_ids_that_matter(kjt):
    rng = random.Random(0)
    shops = rng.choices(range(300), k=3000)
    lines = (f"{int(rng.random() < 0.1 + 0.4 * (100 < s < 200) + 0.4 * (s % 2))},{s}\n" for s in shops)
    write("log.csv", lines, "label,outlet\n")
    spec = json.loads(kjt.succeeds("spec", "log.csv", "--for-training").stdout)
    assert (spec["dense"][0]["name"], spec["features"][0]["ids"]) == ("outlet", "int")


def test_a_log_of_dense_columns_alone_trains(train, measure):
    for name, lines in (("log.csv", LOG), ("later.csv", LATER)):
        write(name, (f"{line[0]},{line.split(',')[3]}" for line in lines), "click,price\n")
    train()
    assert measure()["auc"] > 0.65


def test_a_label_in_words_needs_the_word_that_is_1(kjt, train, measure):
    train()
    expected = measure()
    for name, lines in (("log.csv", LOG), ("later.csv", LATER)):
        write(name, (("<=50K", ">50K")[int(line[0])] + line[1:] for line in lines))
    refused = "train", "log.csv", "-o", "model", "--label"
    assert "--label 'COLUMN=WORD'" in kjt.fails(1, *refused, "click")
    assert "has no '50K'" in kjt.fails(1, *refused, "click=50K")
    assert '"threshold"' in kjt.fails(1, *refused, "user=3")
    train("--label", "click=>50K")
    assert measure() == expected


@pytest.mark.parametrize("label", ["maybe", "NA", ""])
def test_no_label_is_made_up(kjt, train, label):
    write("log.csv", [*LOG, f"{label},1,i1,0.5\n"])
    said = kjt.fails(1, "train", "log.csv", "-o", "model", *QUICK)
    assert re.search(r"line 1502.*--skip-bad-rows", said)
    assert re.search(r"training on 13\d\d rows", train("--skip-bad-rows").stderr.decode())


def test_a_rare_class_gets_its_share_of_the_held_out_rows(train):
    for first in range(6):
        write("log.csv", (f"{int(i % 150 == first)}{line[1:]}" for i, line in enumerate(LOG)))
        assert b", AUC" in train("--spec=spec.json").stdout


def test_hundreds_of_columns_train(kjt, measure):
    rng = random.Random(0)
    ids = [rng.choices(range(4), k=200) for _ in range(900)]
    lines = [f"{int(rng.random() < 0.1 + 0.8 * (row[0] % 2))},{','.join(map(str, row))}\n" for row in ids]
    header = "click," + ",".join(f"c{column}_id" for column in range(200)) + "\n"
    write("log.csv", lines[:700], header)
    write("later.csv", lines[700:], header)
    said = kjt.succeeds("train", "log.csv", "-o", "model", "--epochs=4", "--threads=1").stderr
    assert b"diverge" not in said
    assert measure()["auc"] > 0.75


def test_a_first_trial_that_diverges_begins_again_unless_the_rate_was_given(kjt):
    history = " ".join(map(str, range(2000)))
    shown = " ".join(f"{i % 10}-{i % 2}" for i in range(200))
    write("log.csv", [f"{history},{shown}\n"], "history,shown\n")
    spec = {
        "explode": {"column": "shown", "split": " ", "label_separator": "-"},
        "labels": [{"name": "click", "column": "shown"}],
        "features": [{"name": "history", "split": " "}, {"name": "shown"}],
    }
    Path("spec.json").write_text(json.dumps(spec))
    line = "train", "log.csv", "-o", "model", "--spec=spec.json", *QUICK
    assert b"begins again at a learning rate of 0.0125" in kjt.succeeds(*line).stderr
    assert "diverges at a learning rate of 0.05" in kjt.fails(1, *line, "--lr=0.05")


# ---- What a spec asks of its tables ----


def write_tables(top=None, **fields):
    tables = [{"name": name, "embedding_dim": 4, "vocabulary": {}} for name in ("user", "item")]
    tables[0] |= fields
    Path("spec.json").write_text(json.dumps(SPEC | {"tables": tables} | (top or {})))


def known_users(kjt, model, users):
    """All unknown ones read the same row."""
    write("users.csv", (f"0,{user},i1,0\n" for user in [-1, *users]))
    kjt.succeeds("embed", model, "users.csv", "-o", "rows.npy")
    unknown, *rows = np.load("rows.npy").tolist()
    return [user for user, row in zip(users, rows, strict=True) if row != unknown]


@pytest.mark.parametrize("memory", ["64KiB", "1GB"])
@pytest.mark.parametrize(
    ("fields", "first_kept", "cause"),
    [
        ({"num_embeddings": 300, "vocabulary": {"eviction": "lru"}}, 468, b"it is full"),
        ({"vocabulary": {"max_age": 1}}, 256, b"blocks of 4096 rows"),
    ],
)
def test_eviction_follows_the_logs_order_as_in_init(kjt, train, fields, first_kept, cause, memory):
    write_tables(**fields)
    for name, first in (("log.csv", 0), ("next.csv", 768)):
        write(name, (f"{i % 2},{first + i // 16},i{i % 2},0\n" for i in range(3 * 4096)))
    users = range(2 * 768)
    said = train("--spec=spec.json", "--memory", memory).stderr
    assert re.search(
        rb"table 'user' kept %d ids, so \d+ ids .* unknown; .*%s" % (768 - first_kept, cause), said
    )
    kjt.succeeds("init", "spec.json", "--vocabulary-from=log.csv", "-o", "seeded")
    assert known_users(kjt, "model", users) == known_users(kjt, "seeded", users) == [*range(first_kept, 768)]
    kjt.succeeds("train", "next.csv", "--resume=model", "-o", "model", "--epochs=1", "--memory", memory)
    assert known_users(kjt, "model", users) == [*range(768 + first_kept, 2 * 768)]


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({}, None),
        ({"vocabulary": {"min_count": 70}}, None),
        ({"vocabulary": None, "num_embeddings": 20}, None),
        ({"num_embeddings": 5}, "'user' kept 5 ids"),
        ({"data_type": "fp16"}, "saved as fp32.*'user'.*kjt quantize"),
        ({"row_alignment": 64}, "no padding.*'user'"),
        ({"embedding_dim": 8}, "all get 8 columns.*'item'"),
        ({"weight_init_max": 1}, "weight_init_max.*'user'"),
    ],
)
def test_what_training_changes_gets_a_warning(kjt, fields, warning):
    write_tables(**fields)
    said = kjt.succeeds("train", "log.csv", "--spec=spec.json", "-o", "model", "--epochs=3").stderr.decode()
    assert said.count("warning") == bool(warning)
    assert re.search(warning or "", said)


def test_what_cannot_be_trained_is_refused_before_reading(kjt):
    write("log.csv", ["not,a,good,row\n"])
    line = "train", "log.csv", "--spec=spec.json", "-o", "model"
    write_tables({"position_weights": [{"feature": "user", "max_length": 2}]})
    assert '"position_weights"' in kjt.fails(1, *line)
    write_tables(vocabulary={"unknown": "error", "min_count": 2})
    assert '"min_count"' in kjt.fails(1, *line)


def test_no_model_is_saved_under_a_spec_that_its_network_cannot_use(kjt, train):
    train("--spec=spec.json")
    kjt("quantize", "model", "--to=int8", "--spec=spec.json", "-o", "small")
    Path("spec.json").write_text(json.dumps(SPEC | {"dense": []}))
    for line in ("quantize model --to=int8", "diff model model"):
        assert "with this spec, the network" in kjt.fails(1, *line.split(), "--spec=spec.json", "-o", "new")


def test_a_cap_on_the_instruction_set_changes_no_model(train):
    for cap in ("avx512", "avx2", "scalar"):
        train("--network=deepfm", output=f"of_{cap}", env=os.environ | {"KJT_ISA": cap})
    assert len({stored(path) for path in Path().glob("of_*")}) == 1


# ---- Signals ----


def start_slow_training(kjt, output):
    """Returns early in an epoch that would take minutes."""
    write("log.csv", LOG * 20)
    slow = ["--network=deepfm", "--hidden=512,512", "--batch-size=1", "--threads=1"]
    process = kjt.start(
        *("train", "log.csv", "--spec=spec.json", "--valid=later.csv", "-o", output, *slow),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stderr.readline().startswith(b"training on 30000 rows")
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_model_and_then_ends_the_program(kjt, measure, number):
    with start_slow_training(kjt, "model") as process:
        process.stderr.close()  # as when Ctrl-C also ends a tee
        process.send_signal(number)
    assert process.returncode == -number
    assert measure()["rows"] == 300


def test_a_second_signal_quits(kjt):
    os.mkfifo("unread")  # so that saving never ends
    with start_slow_training(kjt, "unread") as process:
        process.send_signal(signal.SIGINT)
        assert b"interrupt again to quit" in process.stderr.readline()
        while process.poll() is None:
            process.send_signal(signal.SIGINT)
            time.sleep(0.05)
    assert process.returncode == -signal.SIGINT


# ---- Bad input. Each failure must leave the old model as it was. ----


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (["user,item,price\n", *without_labels(LOG)], "", r"no column looks like a label.*--label COLUMN"),
        ([HEADER, *LOG], "--spec=unlabelled.json", r"no label"),
        ([HEADER, *LOG], "--label=item", r"'item' cannot be the label.*a label is a number"),
        ([HEADER, *LOG, "maybe,1,i1,0.5\n"], "--spec=spec.json", r"line 1502.*'maybe'.*"),
        ([HEADER, *("0" + line[1:] for line in LOG)], "", r"'click'.*always|every|one class"),
        ([HEADER, *LOG[:4]], "--spec=spec.json", r"too few|at least"),
        ([HEADER], "--spec=spec.json", r"too few|at least"),
        ([HEADER, *LOG], "--lr=1e20", r"diverge.*--lr"),
        ([HEADER, *LOG], "--valid=absent.csv", r"absent.csv"),
    ],
)
def test_bad_input_is_explained(kjt, log, options, message):
    write("log.csv", log, header="")
    Path("unlabelled.json").write_text(json.dumps({"features": SPEC["features"]}))
    Path("model").write_text("an old model")
    said = kjt.fails(1, "train", "log.csv", "-o", "model", *QUICK, *options.split())
    assert re.search(message, said.splitlines()[-1])


@pytest.mark.parametrize("output", ["absent/model", "."])
def test_the_output_is_checked_before_any_work(kjt, output):
    assert re.fullmatch(r"kjt: cannot write .*\n", kjt.fails(1, "train", "log.csv", "-o", output))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("log.csv --network=tree", "one of linear, fm, deepfm, dlrm, dcn"),
        ("log.csv --hidden=8,,4", "--hidden takes a whole number from 1 to 8192, not ''"),
        ("log.csv --hidden=" + ",".join("1" * 17), "at most 16 numbers"),
        ("log.csv --lr=0", "--lr takes a number above 0"),
        ("log.csv --l2=nan", "--l2 takes a number from 0 up"),
        ("log.csv --memory=much", "--memory takes a size"),
        ("log.csv --header --no-header", "not both"),
        ("log.csv --spec=spec.json --join=later.csv", "but --spec gives one"),
        ("log.csv --resume=old --join=later.csv", "for new ones, give --spec"),
        ("log.csv --valid=later.csv -o later.csv", "--valid and --output both name"),
        ("log.csv -o log.csv", "would replace the input"),
        ("- --valid=-", "only one input can be standard input"),
    ],
)
def test_bad_usage(kjt, line, message):
    assert message in kjt.fails(2, "train", "-o", "model", *line.split())


def test_tables_alone_do_not_score(kjt, model):
    Path("rows.csv").write_text("other,columns\n1,2\n")
    for line in (
        f"eval {model} rows.csv",
        f"predict {model} rows.csv",
        f"train rows.csv --resume={model} -o new",
    ):
        assert "no network" in kjt.fails(1, *line.split())


# ---- Scoring ----


def test_predictions_are_what_eval_measures(kjt, train, measure):
    train()
    scores = list(map(float, kjt("predict", "model", "later.csv").split()))
    losses = [-math.log(p if line[0] == "1" else 1 - p) for p, line in zip(scores, LATER, strict=True)]
    assert measure()["log_loss"] == pytest.approx(sum(losses) / 300, abs=1e-8)
    assert list(measure()) == ["rows", "auc", "log_loss"]


def test_eval_says_when_many_ids_are_new(kjt, train):
    train("--spec=spec.json")
    write("new.csv", [f"{n % 2},{n % 2 * 100},i1,0.5\n" for n in range(20000)])
    [note] = kjt.succeeds("eval", "model", "new.csv").stderr.splitlines()
    assert note.endswith(b"does not know 10000 ids of 'user' in these 20000 samples")


def test_what_is_undefined_is_null(train, measure):
    train()
    write("later.csv", (line for line in LATER if line[0] == "1"))
    assert measure()["auc"] is None
    write("later.csv", [])
    assert measure() == {"rows": 0, "auc": None, "log_loss": None}


def test_predict_needs_no_label(kjt, train):
    train()
    write("new.csv", without_labels(LATER), "user,item,price\n")
    kjt("predict", "model", "-", "-o", "scores.txt", input=stored("new.csv"))
    assert Path("scores.txt").read_text() == kjt("predict", "model", "later.csv")
    assert "'click'" in kjt.fails(1, "eval", "model", "new.csv")


def test_without_a_header_a_cut_label_must_be_declared(kjt, train):
    for name, lines in (("log.csv", LOG), ("later.csv", LATER), ("new.csv", without_labels(LATER))):
        write(name, lines, header="")
    train("--no-header", "--label=0")
    assert "--unlabeled" in kjt.fails(1, "predict", "model", "new.csv")
    assert kjt("predict", "model", "new.csv", "--unlabeled") == kjt("predict", "model", "later.csv")


def test_lines_say_which_rows_were_scored(kjt, train):
    train()
    first, second = kjt("predict", "model", "later.csv").split()[:2]
    write("later.csv", [LATER[0], "1,2\n", LATER[1]])
    predict = "predict", "model", "later.csv"
    assert "line 3" in kjt.fails(1, *predict, "-o", "scores.txt")
    assert b"--lines gives each its line" in kjt.succeeds(*predict, "--skip-bad-rows").stderr
    assert (
        kjt.succeeds(*predict, "--skip-bad-rows", "--lines").stdout.decode() == f"2\t{first}\n4\t{second}\n"
    )


def test_another_spec_reads_other_columns(kjt, train, measure):
    train("--spec=spec.json")
    write("renamed.csv", LATER, "click,member,item,price\n")
    features = [{"name": "user", "column": "member"}, SPEC["features"][1]]
    Path("spec.json").write_text(json.dumps(SPEC | {"features": features}))
    assert measure("model", "renamed.csv", "--spec=spec.json") == measure()
