"""Files that release 0.2 wrote, and what they mean. Every later release must agree, so edit neither."""

import itertools
import json
import shutil
from pathlib import Path

import kjt
import numpy as np
import pytest

MODELS, RANKERS, SPECS = (Path(__file__).parents[1] / room / "stored" for room in ("model", "rank", "spec"))

# ---- Specs, and the ids that their rules give ----

SAMPLES = {
    "times": {
        "labels": [[1, 1, 1], [0, 0, 0]],
        "dense": [[0.5], [-2]],
        "paid": [[1], [0]],
        "hour": [[8], [23]],
        "weekday": [[3], [0]],
        "day": [[29], [31]],
        "month": [[12], [1]],
        "written": [[6], [0]],
    },
    "wide": {
        "number": [[-1], [100000]],
        "text": [[5427083805425121333], [9137010170949574516]],  # XXH3-64 of 'say "red"' and '12'
        "hex": [[-(2**63)], [31]],
        "flags": [[0, 2], [1]],
        "rest": [[7, 8, 9], [6]],
    },
    "joins": {
        "labels": [[1], [0], [1]],
        "dense": [[300], [-1], [-1]],
        "topics": [[(1, 0.5), (4, 1)], [(2, 1)], [(0, 1)]],
        "item": [[(8, 1), (9, 1)], [(8, 1), (9, 1)], []],
    },
    "jsonl": {"labels": [[1], [0]], "user": [[4], [3]], "items": [[1, 2], []]},
    "libsvm": {"labels": [[1], [0]], "x": [[(3, 0.5), (8, 2)], [(4, 1)]]},
    "libffm": {"labels": [[1], [0]], "a": [[(3, 0.5)], []], "b": [[(8, 2)], [(4, 1), (5, 1)]]},
}


def bags_by_sample(jagged):
    entries, offsets = jagged.values().tolist(), jagged.offsets().tolist()
    if jagged.weights_or_none() is not None:
        entries = list(zip(entries, jagged.weights().tolist(), strict=True))
    return [entries[start:end] for start, end in itertools.pairwise(offsets)]


def samples_of(spec, log):
    (rows,) = kjt.Reader(spec, log, labels=True)
    matrices = {"labels": rows.labels, "dense": rows.dense}
    found = {name: matrix.tolist() for name, matrix in matrices.items() if matrix.size}
    return found | {key: bags_by_sample(each) for key, each in rows.features.expand().to_dict().items()}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_spec_gives_the_same_ids_as_written_and_from_a_model(name, tmp_path):
    alone = shutil.copy(SPECS / f"{name}.safetensors", tmp_path)  # away from its side files
    for spec in (SPECS / f"{name}.json", alone):
        assert samples_of(spec, SPECS / f"{name}.log") == SAMPLES[name]


def test_a_vocabulary_keeps_its_settings():
    configs = kjt.load(SPECS / "wide.safetensors").embedding_bag_configs()
    first = configs[0].vocabulary
    assert (first.unknown, first.eviction, first.max_age) == ("skip", "lru", 3)
    assert configs[1].vocabulary == kjt.Vocabulary(min_count=2, unknown_rows=4)


def splitmix64(index):
    x = (index + 1) * 0x9E3779B97F4A7C15 % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def test_an_unknown_id_reads_the_same_shared_row():
    ebc, ids = kjt.load(SPECS / "wide.safetensors"), list(range(-6, 6))
    batch = kjt.KeyedJaggedTensor(["number", "text"], ids, lengths=[0] * len(ids) + [1] * len(ids))
    rows = [splitmix64(each) % 4 for each in ids]
    np.testing.assert_array_equal(ebc(batch)["text"], ebc.embedding_bags["text"].weight[rows])


# ---- Checkpoints and deltas ----


def test_a_checkpoint_resumes_with_its_waiting_ids_and_order_of_eviction():
    ebc = kjt.load(MODELS / "checkpoint_2.safetensors")
    optimizer = kjt.Optimizer(ebc)
    optimizer.load(MODELS / "checkpoint_2.safetensors")
    assert (optimizer.settings.algorithm, optimizer.lr, optimizer.settings.steps) == ("adagrad", 0.5, 3)
    assert ebc.vocabulary("t").ids().tolist() == [-5, 2**40, 7]
    assert optimizer.state("t")["sum"].tolist() == [[1, 4], [5, 20], [4, 16], [4, 16]]
    steps = [[0.5], [0.5 + 0.5 / 5**0.5], [0.5], [0.5]]  # from rows that began within 0.01 of zero
    np.testing.assert_allclose(ebc.embedding_bags["t"].weight + steps, 0, atol=0.01)

    ebc.admit(kjt.KeyedJaggedTensor(["t"], [9], lengths=[1]))
    assert ebc.vocabulary("t").ids().tolist() == [-5, 9, 7]
    assert optimizer.state("t")["sum"].tolist() == [[1, 4], [5, 20], [0, 0], [4, 16]]


def test_a_model_that_a_delta_made_knows_its_place_in_the_chain():
    live = kjt.LiveModel(MODELS / "chain/applied_1.safetensors")
    with pytest.raises(kjt.AlreadyAppliedError):
        live.apply(MODELS / "chain/1.delta")
    live.apply(MODELS / "chain/2.delta")
    batch = kjt.KeyedJaggedTensor(["user", "genre"], [3, 21, 4], lengths=[2, 1])
    result = kjt.load(MODELS / "chain/result.safetensors")
    np.testing.assert_array_equal(live(batch).values(), result(batch).values())


# ---- Rankers ----

SCORES = json.loads((RANKERS / "scores.json").read_text())
OTHER_NETWORKS = {"int8": "deepfm", "stars": "fm", "couples": "deepfm"}


@pytest.mark.usefixtures("_needs_rank")
@pytest.mark.parametrize("name", SCORES)
def test_a_ranker_gives_the_same_scores(name):
    path = RANKERS / f"{name}.safetensors"
    ranker = kjt.Ranker(path)
    assert (ranker.network, ranker.gives_probabilities) == (OTHER_NETWORKS.get(name, name), name != "stars")
    kjt.verify(path)
    np.testing.assert_allclose(kjt.predict(path, RANKERS / "rows.csv"), SCORES[name], rtol=1e-4)


@pytest.mark.usefixtures("_needs_rank")
@pytest.mark.filterwarnings("ignore:.*gives the label away")  # as any column may, in eight rows
@pytest.mark.parametrize("name", ["dcn", "couples"])
def test_a_ranker_trains_on(name, tmp_path):
    header, _, lines = (RANKERS / "rows.csv").read_bytes().partition(b"\n")
    path, rows = RANKERS / f"{name}.safetensors", header + b"\n" + lines * 10
    trained = kjt.train(rows, tmp_path / "next", resume=path, valid=rows, epochs=3)
    assert trained.log_loss < kjt.evaluate(path, rows).log_loss
