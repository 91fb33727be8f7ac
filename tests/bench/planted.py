"""Rows in Criteo's format whose clicks follow single ids, dense values and pairs of ids."""

import numpy as np

# About those of Criteo's 26 categories, with the largest cut down.
CARDINALITIES = [1460, 583, 1_000_000, 1_000_000, 305, 24, 12517, 633, 3, 93145, 5683, 1_000_000, 3194]
CARDINALITIES += [27, 14992, 1_000_000, 10, 5652, 2173, 4, 1_000_000, 18, 15, 286181, 105, 142572]
PAIRS = [(0, 1), (4, 5), (7, 13), (18, 21), (22, 24), (1, 16)]
NUM_DENSE, MOST_COUNT, FACTORS, CHUNK = 13, 50_000, 4, 100_000


def as_bytes(texts):
    """A row of bytes for each text, padded with zeros."""
    return np.array(texts, "S").reshape(-1, 1).view(np.uint8)


def hex_digits(numbers):
    return np.frombuffer(b"0123456789abcdef", np.uint8)[numbers[:, None] >> np.arange(28, -1, -4) & 15]


def join(columns):
    """Of constant texts and rows of bytes."""
    rows = len(columns[0])
    blocks = [np.tile(as_bytes(each), (rows, 1)) if isinstance(each, str) else each for each in columns]
    return np.hstack(blocks).tobytes().replace(b"\0", b"")


class World:
    """The truth that the rows of training and test files share. Id and count 0 stand for an empty field."""

    def __init__(self, cardinalities):
        rng = self.rng = np.random.default_rng(17)
        self.names = [hex_digits(rng.integers(2**32, size=size + 1)) for size in cardinalities]
        for names in self.names:
            names[0] = 0
        self.weights = [rng.normal(0, 0.2, size + 1) for size in cardinalities]
        self.factors = [
            [rng.normal(0, 0.5, (cardinalities[field] + 1, FACTORS)) for field in pair] for pair in PAIRS
        ]
        self.slopes = rng.normal(0, 0.12, NUM_DENSE)

    def draw(self, rows):
        rng = self.rng
        counts = rng.lognormal(np.arange(NUM_DENSE)[:, None] % 5, 1.5, (NUM_DENSE, rows))
        counts = np.minimum(counts, MOST_COUNT).astype(int) * (rng.random(counts.shape) > 0.2)
        # The chance of the nth id is about 1 / n.
        ids = [
            (len(each) ** rng.random(rows)).astype(int) * (rng.random(rows) > 0.05) for each in self.weights
        ]
        logits = self.slopes @ (np.log1p(counts) - np.arange(NUM_DENSE)[:, None] % 5) - 1.5
        logits += sum(weights[each] for weights, each in zip(self.weights, ids, strict=True))
        for (a, b), (left, right) in zip(PAIRS, self.factors, strict=True):
            logits += (left[ids[a]] * right[ids[b]]).sum(1)
        return (rng.logistic(size=rows) < logits).astype(int), counts, ids

    def write(self, path, rows, for_vw):
        """Returns the labels. for_vw adds the same rows for Vowpal Wabbit, with logs of the counts."""
        numbers = as_bytes(["", *map(str, range(1, MOST_COUNT + 1))])
        logs = as_bytes([f"{each:.3g}" for each in np.log1p(np.arange(MOST_COUNT + 1))])
        labels = []
        with path.open("wb") as tsv, path.with_suffix(".vw").open("wb") as vw:
            for first in range(0, rows, CHUNK):
                clicks, counts, ids = self.draw(min(CHUNK, rows - first))
                labels.append(clicks)
                names = [each[chosen] for each, chosen in zip(self.names, ids, strict=True)]
                fields = [part for each in (*numbers[counts], *names) for part in ("\t", each)]
                tsv.write(join([as_bytes(["0", "1"])[clicks], *fields, "\n"]))
                if for_vw:
                    dense = [part for n, each in enumerate(logs[counts]) for part in (f" {n}:", each)]
                    sparse = [part for n, each in enumerate(names) for part in (f" {chr(97 + n)}", each)]
                    vw.write(join([as_bytes(["-1", "1"])[clicks], " |i", *dense, " |c", *sparse, "\n"]))
        return np.concatenate(labels)
