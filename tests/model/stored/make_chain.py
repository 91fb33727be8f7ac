"""Wrote chain/: a base, two deltas with every kind of change, and their result. Run it in an empty folder."""

from pathlib import Path

import kjt
import numpy as np

SPEC = {
    "joins": [{"name": "items", "file": "items.csv", "on": "item"}],
    "features": [{"name": "user"}, {"name": "genre", "from": "items", "split": "|", "buckets": 9}],
}

vocabulary = kjt.Vocabulary(min_count=2, eviction="lru")
tables = [
    kjt.EmbeddingBagConfig(12, 2, "user", vocabulary=vocabulary, seed=1),
    kjt.EmbeddingBagConfig(9, 3, "genre", seed=1),
    kjt.EmbeddingBagConfig(9, 4, "small", kjt.DataType.INT8, ["genre"], seed=1),
]
ebc = kjt.EmbeddingBagCollection(tables, position_weights={"user": np.ones(64)})
optimizer = kjt.Optimizer(ebc, tables=["user", "genre"])
layer = np.zeros((20, 2), np.float32)


def train(users):
    batch = kjt.KeyedJaggedTensor(["user", "genre"], [*users, *users, 4], lengths=[2 * len(users), 1])
    ebc.admit(batch)
    optimizer.update(batch, np.ones((1, 9)))


Path("items.csv").write_text("item,genre\na,1\nb,2|3\nc,4\n")
train(range(5))
kjt.save(ebc, "base.safetensors", SPEC, {"layer": layer, "gone": np.ones(2)}, metadata={"day": "1"})

Path("items.csv").write_text("item,genre\na,1\nb,2\nd,5|6\n")
train(range(3, 14))
layer[3] = 1
ebc.embedding_bags["small"].weight[2, 0] ^= 1
kjt.save(ebc, "middle", SPEC, {"layer": layer, "new": np.ones(1)}, metadata={"day": "2"})
kjt.diff("base.safetensors", "middle", "1.delta")

train(range(20, 24))
SPEC["features"][1]["buckets"] = 7
optimizer.save_delta("2.delta")
kjt.save(ebc, "result.safetensors", SPEC, {"layer": layer, "new": np.ones(1)}, metadata={"day": "2"})
