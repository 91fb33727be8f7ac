"""A join and evicting vocabularies: trained from Parquet parts, quantised, mapped, ranked and updated."""

import random
from pathlib import Path

import kjt
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors import deserialize

USERS_KEPT = 50
DAYS = 3
PART_ROWS = 1000
SPEC = {
    "labels": [{"name": "click"}],
    "joins": [{"name": "items", "file": "items.csv", "on": "item"}],
    "dense": [{"name": "price", "from": "items"}],
    "features": [{"name": "user"}, {"name": "item"}, {"name": "kind", "from": "items", "ids": "hash"}],
    "tables": [
        {"name": "user", "embedding_dim": 8, "num_embeddings": USERS_KEPT, "vocabulary": {"eviction": "lru"}},
        {"name": "item", "embedding_dim": 8, "vocabulary": {"min_count": 2}},
        {"name": "kind", "embedding_dim": 8, "vocabulary": {}},
    ],
}
SPEC_WITHOUT_JOIN = {
    "labels": SPEC["labels"],
    "dense": [{"name": "price"}],
    "features": [{"name": "user"}, {"name": "item"}, {"name": "kind", "ids": "hash"}],
    "tables": SPEC["tables"],
}


def users_of(day):
    return range(25 * day, 25 * day + 40)


def catalogue_of(day):
    """Each day has ten more items, and other prices."""
    return [
        {"item": i, "kind": f"kind {i % 4}", "price": 5.5 + (7 * i + day) % 90} for i in range(60 + 10 * day)
    ]


def joined_rows_of(day):
    draw = random.Random(day)
    items = catalogue_of(day)
    pairs = [(draw.choice(users_of(day)), draw.choice(items)) for _ in range(3 * PART_ROWS)]
    return [
        {"click": int(draw.random() < (0.8 if user % 4 == item["item"] % 4 else 0.1)), "user": user, **item}
        for user, item in pairs
    ]


def write_csv(path, rows):
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    Path(path).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def write_parts(folder, rows):
    Path(folder).mkdir()
    log = pa.Table.from_pylist(rows).select(["click", "user", "item"])
    for part, compression in enumerate(["snappy", "zstd", "none"]):
        pq.write_table(
            log.slice(part * PART_ROWS, PART_ROWS), f"{folder}/{part}.parquet", compression=compression
        )


def tensors_of(path):
    return dict(deserialize(Path(path).read_bytes()))


@pytest.fixture(scope="module", autouse=True)
def _trained(tmp_path_factory):
    """Each day's model twice: from parts and a side file, and as "plain" from one file that has it all."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("together"))
        for day in range(DAYS):
            rows = joined_rows_of(day)
            write_csv("items.csv", catalogue_of(day))
            write_csv(f"{day}.csv", rows)
            write_parts(f"{day}.parts", rows)
            for name, log, spec in ("model", "parts", SPEC), ("plain", "csv", SPEC_WITHOUT_JOIN):
                resume = f"{name}{day - 1}" if day else None
                kjt.train(f"{day}.{log}", f"{name}{day}", spec=spec, resume=resume, epochs=5, threads=1)
                kjt.save(quantised(kjt.load(f"{name}{day}")), f"small_{name}{day}")
            if day:
                kjt.diff(f"small_model{day - 1}", f"small_model{day}", f"{day}.delta")
        Path("items.csv").unlink()
        yield


def quantised(ebc):
    configs = ebc.embedding_bag_configs()
    for config in configs:
        config.data_type = kjt.DataType.INT8
    small = kjt.EmbeddingBagCollection(configs)
    small.load_state_dict(ebc.state_dict())
    small.spec, small.extra, small.metadata = ebc.spec, ebc.extra, ebc.metadata
    return small


@pytest.mark.parametrize("day", range(DAYS))
def test_parts_and_a_join_train_as_one_joined_file_does(day):
    tensors = tensors_of(f"model{day}")
    del tensors["kjt.join.items"]
    assert tensors == tensors_of(f"plain{day}")


def test_new_users_take_the_rows_of_those_who_left():
    kept = set(kjt.load(f"small_model{DAYS - 1}", mmap=True).vocabulary("user").ids().tolist())
    assert len(kept) == USERS_KEPT
    assert set(users_of(DAYS - 1)) <= kept <= {*users_of(DAYS - 1), *users_of(DAYS - 2)}


@pytest.mark.parametrize("mmap", [True, False])
def test_a_live_ranker_follows_its_deltas(mmap):
    ranker = kjt.Ranker(kjt.LiveModel("small_model0", mmap=mmap))
    for day in range(1, DAYS):
        ranker.apply(f"{day}.delta")
        user = users_of(day)[-1]
        write_csv("request.csv", [{"user": user, **item} for item in catalogue_of(day)])
        expected = kjt.predict(f"small_plain{day}", "request.csv")
        np.testing.assert_allclose(expected, kjt.predict(f"plain{day}", "request.csv"), atol=0.02)

        items, scores = ranker.top_k({"item": np.arange(len(expected))}, 5, shared={"user": user})
        np.testing.assert_allclose(scores, np.sort(expected)[::-1][:5], atol=1e-5)
        np.testing.assert_allclose(scores, expected[items], atol=1e-5)
        assert (items % 4 == user % 4).all()


def test_a_folded_chain_is_the_last_model():
    kjt.apply("small_model0", [f"{day}.delta" for day in range(1, DAYS)], "folded")
    assert tensors_of("folded") == tensors_of(f"small_model{DAYS - 1}")


def test_what_cannot_be_combined_is_refused_with_its_cause():
    with pytest.raises(ValueError, match="'user' is quantised, and so cannot train"):
        kjt.train("1.parts", "refused", resume="small_model0")
    with pytest.raises(ValueError, match="data_type of table 'user'"):
        kjt.diff("model0", "small_model1", "refused")
    with pytest.raises(ValueError, match="for another base"):
        kjt.Ranker("model0").apply("1.delta")
    assert not Path("refused").exists()
