"""Seeded batches, as plain arrays from which each contender makes its own input."""

from dataclasses import dataclass
from functools import cache

import kjt
import numpy as np


@dataclass
class Batch:
    keys: list[str]
    values: np.ndarray
    lengths: np.ndarray
    strides: np.ndarray | None = None
    inverse: np.ndarray | None = None
    weights: np.ndarray | None = None

    def arguments(self, convert=lambda array: array):
        """For either KeyedJaggedTensor."""
        arguments = {"keys": self.keys, "values": convert(self.values), "lengths": convert(self.lengths)}
        if self.weights is not None:
            arguments["weights"] = convert(self.weights)
        if self.inverse is not None:
            arguments["stride_per_key_per_rank"] = self.strides[:, None].tolist()
            arguments["inverse_indices"] = (self.keys, convert(self.inverse))
        return arguments

    def tensor(self):
        return kjt.KeyedJaggedTensor(**self.arguments())

    def features(self):
        """Each key's values, lengths and any weights."""
        counts = (
            [len(self.lengths) // len(self.keys)] * len(self.keys) if self.strides is None else self.strides
        )
        lengths = np.split(self.lengths, np.cumsum(counts)[:-1])
        ends = np.cumsum([each.sum() for each in lengths])[:-1]
        weights = [] if self.weights is None else [np.split(self.weights, ends)]
        return list(zip(np.split(self.values, ends), lengths, *weights, strict=True))

    def expanded(self):
        tensor = self.tensor().expand()
        return Batch(self.keys, tensor.values(), tensor.lengths())


@cache
def names(count):
    return [f"f{index}" for index in range(count)]


def draw_ids(rng, rows, count, zipf=False):
    if not zipf:
        return rng.integers(rows, size=count, dtype=np.int32)
    # Rank r comes with a chance near r^-1.05, and the ranks are scattered over the table.
    ranks = (1 - rng.random(count) * (1 - (rows + 1.0) ** -0.05)) ** -20 - 1
    return (ranks.astype(np.int64) * 2654435761 % rows).astype(np.int32)


def draw_batch(rng, rows, lengths, inverse=None, zipf=False):
    """rows has each key's table size, and lengths an array for each key."""
    values = [draw_ids(rng, count, each.sum(), zipf) for count, each in zip(rows, lengths, strict=True)]
    strides = None if inverse is None else np.array([len(each) for each in lengths])
    return Batch(
        names(len(rows)), np.concatenate(values), np.concatenate(lengths, dtype=np.int32), strides, inverse
    )


def fixed_lengths(sizes, batch_size):
    return [np.full(batch_size, size) for size in sizes]
