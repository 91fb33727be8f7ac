"""Each network of kjt train, built again in PyTorch from the tensors that docs/formats.md describes."""

import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch
from programs import run
from safetensors import safe_open
from torch.nn import functional

ROWS, IDS = 700, 30
FEATURES = ("user", "item", "city", "shop", "tags")
DENSE = ("age", "price", "rare")
NETWORKS = ("linear", "fm", "deepfm", "dlrm", "dcn")
WIDE_SHARE, LABEL_SPREAD = 0.1, 2


def output_of(program, *arguments):
    result = run(program, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


class Log:
    def __init__(self, binary, dense, dim):
        rng = np.random.default_rng(dim)
        self.bags = {name: [[each] for each in rng.integers(IDS, size=ROWS)] for name in FEATURES}
        self.bags["tags"] = [list(rng.integers(IDS, size=count)) for count in rng.integers(6, size=ROWS)]
        self.dense = rng.normal(30, 9, (ROWS, len(DENSE))).round(2)
        self.dense[3, 2] = 9000  # past the cut-off
        signal = np.array(self.bags["user"])[:, 0] % 2 + rng.logistic(size=ROWS)
        self.labels = (signal > 0.5).astype(int) if binary else (100 + 7 * signal).round(2)
        cells = [["|".join(map(str, bag)) for bag in self.bags[name]] for name in FEATURES]
        rows = [("y", *DENSE, *FEATURES), *zip(self.labels, *self.dense.T, *cells, strict=True)]
        Path("log.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        self.dense = torch.tensor(self.dense[:, : len(dense)])
        spec = {
            "labels": [{"name": "y"}],
            "dense": [{"name": name} for name in dense],
            "features": [{"name": name, "split": "|"} for name in FEATURES],
            "tables": [{"name": name, "num_embeddings": IDS, "embedding_dim": dim} for name in FEATURES],
        }
        Path("spec.json").write_text(json.dumps(spec))


class Network:
    def __init__(self, path):
        with safe_open(path, "pt") as file:
            self.shape = json.loads(file.metadata()["rank.network"])
            names = [name for name in file.keys() if not name.startswith("kjt.")]  # noqa: SIM118
            self.tensors = {name: file.get_tensor(name).double().requires_grad_() for name in names}

    def get(self, name, *shape):
        """A tensor with no values is not stored."""
        return self.tensors.get(f"rank.{name}", torch.zeros(shape, dtype=torch.double))

    def table(self, name):
        return self.tensors[f"embedding_bags.{name}.weight"]

    def layer(self, name, x):
        return x @ self.tensors[f"rank.{name}.weight"] + self.get(f"{name}.bias", 1)

    def layers(self, part, widths, x):
        for n in range(len(self.shape[widths])):
            x = self.layer(f"{part}.{n}", x).relu()
        return x

    def fields(self, log):
        pooled = [torch.stack([self.table(name)[bag].sum(0) for bag in log.bags[name]]) for name in FEATURES]
        return torch.stack(pooled, 1) * self.get("field_scale")[:, None]

    def pairs(self, dense, fields):
        scaled = dense[:, :, None] * self.get("pair_dense", 0, fields.shape[2])
        vectors = torch.cat([fields, scaled], 1)[:, :, 1:].unbind(1)
        with_itself = fields[:, :, 1:].square().sum(2) @ self.get("own_pairs") / 2
        return with_itself + sum((a * b).sum(1) for a, b in combinations(vectors, 2))

    def top(self, dense, fields):
        front = self.layers("bottom", "bottom", dense)
        first = mixed = torch.cat([front, fields.flatten(1)], 1)
        if self.shape["kind"] == "dlrm":
            dots = [(a * b).sum(1, keepdim=True) for a, b in combinations(first.split(fields.shape[2], 1), 2)]
            mixed = torch.cat([front, *dots], 1)
        for n in range(self.shape["cross_layers"]):
            mixed = first * self.layer(f"up.{n}", self.layer(f"down.{n}", mixed)) + mixed
        return self.layer(f"top.{len(self.shape['hidden'])}", self.layers("top", "hidden", mixed))[:, 0]

    def logits(self, log, fields):
        dense = ((log.dense - self.get("dense_mean", 0)) * self.get("dense_scale", 0)).clamp(-8, 8)
        logits = self.get("bias") + fields[:, :, 0].sum(1) + dense @ self.get("wide_dense", 0)
        if self.shape["kind"] in ("fm", "deepfm"):
            logits = logits + self.pairs(dense, fields)
        return logits if self.shape["kind"] in ("linear", "fm") else logits + self.top(dense, fields)

    def scores(self, logits):
        return (
            logits.sigmoid()
            if self.shape["binary"]
            else self.shape["label_mean"] + self.shape["label_scale"] * logits
        )

    def loss(self, logits, labels):
        if self.shape["binary"]:
            return functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        wanted = (labels - self.shape["label_mean"]) / self.shape["label_scale"]
        return ((logits - wanted) / LABEL_SPREAD).square().sum() / 2

    def penalty(self, fields):
        """Its slope at a pooled row is l2 times the scaled field."""
        squares = fields.square() / self.get("field_scale").detach()[:, None]
        return self.shape["l2"] * (WIDE_SHARE * squares[:, :, 0].sum() + squares[:, :, 1:].sum()) / 2


@pytest.mark.parametrize(("binary", "dense", "dim"), [(True, DENSE, 16), (False, DENSE, 13), (True, (), 8)])
@pytest.mark.parametrize("kind", NETWORKS)
def test_scores_and_gradients(kind, binary, dense, dim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = Log(binary, dense, dim)
    options = [f"--network={kind}", "--epochs=2", "--l2=0.03", *(["--hidden=37,9"] if kind[0] == "d" else [])]
    output_of(
        "src/cli/kjt", "train", "log.csv", "--spec=spec.json", "--valid=log.csv", "-o", "model", *options
    )

    network = Network("model")
    assert network.get("field_scale")[-1] < 1
    fields = network.fields(log)
    logits = network.logits(log, fields)
    scores = np.array(output_of("src/cli/kjt", "predict", "model", "log.csv").split(), float)
    np.testing.assert_allclose(scores, network.scores(logits).detach(), rtol=2e-5)

    (network.loss(logits, torch.tensor(log.labels).double()) + network.penalty(fields)).backward()
    stepped = json.loads(output_of("tests/rank/one_step", "model", "log.csv"))
    torch.optim.Adagrad(map(network.table, FEATURES), lr=1, eps=1).step()
    for name in FEATURES:
        np.testing.assert_allclose(stepped.pop(name), network.table(name).detach().flatten(), atol=2e-5)
    from_the_rows = ("adagrad", "dense_mean", "dense_scale", "field_scale", "own_pairs")
    names = [name.removeprefix("rank.") for name in network.tensors if name.startswith("rank.")]
    trained = [name for name in names if not name.startswith(from_the_rows)]
    assert sorted(stepped) == sorted([*trained, "loss"])
    for name in trained:
        wanted = network.get(name).grad.flatten()
        np.testing.assert_allclose(stepped[name], wanted, rtol=1e-4, atol=2e-4, err_msg=name)
