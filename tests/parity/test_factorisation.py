"""docs/examples/train_fm.c against the same model in PyTorch, on the same split.

PyTorch's side shares nothing else with it: it has its own ids for genres, first weights and order of samples.
"""

import csv
import os
import random
import re
import time
from pathlib import Path

import kjt
import pytest
import torch
from programs import ROOT, run

SPEC = ROOT / "docs/examples/movielens.json"
EPOCHS, BATCH_SIZE, DIM, LEARNING_RATE, PENALTY = 8, 256, 16, 0.05, 0.04
COLUMNS = ["userId", "movieId", "genres", "rating"]


class Machine(torch.nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.tables = torch.nn.ModuleList(torch.nn.EmbeddingBag(size, DIM, sparse=True) for size in sizes)
        for table in self.tables:
            torch.nn.init.uniform_(table.weight, -0.01, 0.01)
        self.bias = torch.nn.Parameter(torch.zeros(()))

    def forward(self, padded):
        """Returns the scores, and the sum of the factors' squares."""
        pooled = []
        for table, ids in zip(self.tables, padded, strict=True):
            present = ids >= 0
            lengths = present.sum(1)
            pooled.append(table(ids[present], lengths.cumsum(0) - lengths))
        weights, factors = torch.stack(pooled).split([1, DIM - 1], 2)
        squares = factors.square().sum((0, 2))
        return self.bias + weights.sum((0, 2)) + (factors.sum(0).square().sum(1) - squares) / 2, squares.sum()


def area_under_curve(scores, positive):
    negatives = scores[~positive].sort().values
    below = sum(torch.searchsorted(negatives, scores[positive], right=right) for right in (False, True))
    return below.double().mean().item() / 2 / len(negatives)


def train_in_pytorch(rows):
    """Returns the last held-out AUC, and the seconds spent training."""
    torch.manual_seed(0)
    vocabulary = {}
    genres = [[vocabulary.setdefault(name, len(vocabulary)) for name in row[2].split("|")] for row in rows]
    longest = max(map(len, genres))
    padded = [torch.tensor([[int(row[column])] for row in rows]) for column in (0, 1)]
    padded.append(torch.tensor([ids + [-1] * (longest - len(ids)) for ids in genres]))
    positive = torch.tensor([float(row[3]) >= 4 for row in rows])
    held_out = torch.arange(len(rows)) % 5 == 4
    training = torch.arange(len(rows))[~held_out]

    machine = Machine([int(ids.max()) + 1 for ids in padded])
    optimizer = torch.optim.Adagrad(machine.parameters(), LEARNING_RATE, eps=1e-8)
    log_loss = torch.nn.BCEWithLogitsLoss(reduction="sum")
    start = time.perf_counter()
    for _ in range(EPOCHS):
        for samples in training[torch.randperm(len(training))].split(BATCH_SIZE):
            optimizer.zero_grad()
            scores, squares = machine([ids[samples] for ids in padded])
            (log_loss(scores, positive[samples].float()) + PENALTY / 2 * squares).backward()
            optimizer.step()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        return area_under_curve(machine([ids[held_out] for ids in padded])[0], positive[held_out]), seconds


def compare(name, rows, folder, record_figure):
    with (folder / "joined.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    result = run("docs/examples/train_fm", SPEC, folder / "joined.csv", "4", folder / "checkpoint")
    assert result.returncode == 0, result.stderr
    epochs = re.findall(r"held-out AUC (\S+) after (\S+) s", result.stdout)
    assert len(epochs) == EPOCHS
    (ours, our_seconds), (theirs, their_seconds) = map(float, epochs[-1]), train_in_pytorch(rows)
    record_figure(
        f"factorisation machine, {name}: kjt AUC {ours:.4f} in {our_seconds:.2f} s of training; "
        f"PyTorch AUC {theirs:.4f} in {their_seconds:.2f} s"
    )
    assert ours > 0.75
    assert abs(ours - theirs) < 0.005
    assert list(kjt.load(folder / "checkpoint").extra) == ["bias", "bias_state"]


def test_movielens(tmp_path, record_figure):
    folder = Path(os.environ.get("KJT_TEST_DATA", ROOT.parent / "shared/data")) / "movielens"
    if not folder.exists():
        pytest.skip(f"there is no {folder}; KJT_TEST_DATA names the folder that holds movielens/")
    with (folder / "movies.csv").open(encoding="utf-8", newline="") as file:
        genres = {movie["movieId"]: movie["genres"] for movie in csv.DictReader(file)}
    with (folder / "ratings.csv").open(encoding="utf-8", newline="") as file:
        joined = [rating | {"genres": genres[rating["movieId"]]} for rating in csv.DictReader(file)]
    compare("MovieLens", [[row[column] for column in COLUMNS] for row in joined], tmp_path, record_figure)


def test_generated_ratings(tmp_path, record_figure):
    """Users have a taste for each genre, which a model without factors cannot learn."""
    rng = random.Random(0)
    tastes = [[rng.gauss(0, 1) for _ in range(6)] for _ in range(50)]
    movies = [rng.sample(range(6), rng.randint(1, 2)) for _ in range(100)]
    rows = []
    for _ in range(15000):
        user, movie = rng.randrange(len(tastes)), rng.randrange(len(movies))
        rating = rng.gauss(4 + sum(tastes[user][genre] for genre in movies[movie]) / len(movies[movie]), 0.5)
        rows.append([user, movie, "|".join(f"genre {each}" for each in movies[movie]), round(rating, 2)])
    compare("generated ratings", rows, tmp_path, record_figure)
