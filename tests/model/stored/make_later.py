"""Wrote a checkpoint with a vocabulary, and the model that chain/1.delta makes, which has a lineage."""

import kjt
import numpy as np

vocabulary = kjt.Vocabulary(min_count=2, eviction="lru")
ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(3, 2, "t", vocabulary=vocabulary, seed=1)])
optimizer = kjt.Optimizer(ebc, "adagrad", 0.5)
for ids in ([-5, -5, 2**40, 2**40], [7, 7, 9], [-5]):
    batch = kjt.KeyedJaggedTensor(["t"], ids, lengths=[len(ids)])
    ebc.admit(batch)
    optimizer.update(batch, np.array([[1, 2]]))
optimizer.save("checkpoint_2.safetensors")

kjt.apply("chain/base.safetensors", ["chain/1.delta"], "chain/applied_1.safetensors")
