"""The fit benchmark's peers. Importing them is not timed; reading the log and saving the model are."""

import os
from itertools import pairwise

import logs
import numpy as np
import polars as pl
import torch
import vowpalwabbit
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import BoundsCheckMode, EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from sklearn.metrics import roc_auc_score
from timing import Role
from torch import nn
from torchrec.modules.crossnet import LowRankCrossNet

NUM_DENSE, NUM_FIELDS = len(logs.DENSE), len(logs.SPARSE)
BOTTOM_WIDTH = 64  # as in kjt
TABLE_LR, LAYER_LR, FIRST_RANGE = 0.05, 0.002, 0.01


def sync(path):
    """As kjt does before it calls a model saved."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


class VowpalWabbit:
    """It reads its own text format. Converting the log to that is not timed."""

    name, role = "Vowpal Wabbit", Role.PEER

    def __init__(self, job):
        self.folder = job.folder

    def run(self, *arguments):
        vowpalwabbit.Workspace(
            arg_list=["--quiet", "--loss_function=logistic", *map(str, arguments)]
        ).finish()

    def train(self):
        self.run("-d", self.folder / "train.vw", "-b", 22, "-l", 0.1, "-f", self.folder / "model.vw")
        sync(self.folder / "model.vw")

    def auc(self, labels):
        scores = self.folder / "scores.txt"
        self.run("-d", self.folder / "test.vw", "-t", "-i", self.folder / "model.vw", "-p", scores)
        return roc_auc_score(labels, np.loadtxt(scores))


# ---- PyTorch ----


def read(path, buckets):
    """Labels, dense values and ids, all in memory."""
    schema = {name: pl.String if n in logs.SPARSE else pl.Float32 for n, name in enumerate(logs.COLUMNS)}
    dense = [pl.nth(n).fill_null(0).log1p() for n in logs.DENSE]
    ids = [
        (pl.nth(n).str.to_integer(base=16).fill_null(0) % size).cast(pl.Int32)
        for n, size in zip(logs.SPARSE, buckets, strict=True)
    ]
    scan = pl.scan_csv(path, separator="\t", has_header=False, schema=schema, quote_char=None)
    frame = scan.select(pl.nth(0), *dense, *ids).collect(engine="streaming")
    parts = frame[:, :1], frame[:, 1 : 1 + NUM_DENSE], frame[:, 1 + NUM_DENSE :]
    return [torch.from_numpy(each.to_numpy(order="c", writable=True)) for each in parts]


class StackedTables(nn.Module):
    """One embedding for all fields, which is plain PyTorch's fastest form."""

    def __init__(self, job):
        super().__init__()
        self.starts = torch.tensor([0, *job.buckets[:-1]]).cumsum(0)
        rows = torch.empty(sum(job.buckets), job.dim).uniform_(-FIRST_RANGE, FIRST_RANGE)
        self.rows = nn.Embedding.from_pretrained(rows, freeze=False, sparse=True)

    def forward(self, ids):
        return self.rows(ids + self.starts)

    def optimizers(self):
        return [torch.optim.Adagrad(self.parameters(), TABLE_LR)]

    def weights(self):
        return self.state_dict()


class FusedTables(nn.Module):
    """They take their step during backward."""

    def __init__(self, job):
        super().__init__()
        self.tables = SplitTableBatchedEmbeddingBagsCodegen(
            [(size, job.dim, EmbeddingLocation.HOST, ComputeDevice.CPU) for size in job.buckets],
            optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD,
            learning_rate=TABLE_LR,
            bounds_check_mode=BoundsCheckMode.NONE,
            device="cpu",
        )
        self.tables.init_embedding_weights_uniform(-FIRST_RANGE, FIRST_RANGE)
        self.offsets = torch.arange(job.batch_size * NUM_FIELDS + 1)

    def forward(self, ids):
        pooled = self.tables(ids.T.flatten().long(), self.offsets[: ids.numel() + 1])
        return pooled.view(len(ids), NUM_FIELDS, -1)

    def optimizers(self):
        return []

    def weights(self):
        return self.tables.split_embedding_weights()


def layers(*widths):
    return [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU(inplace=True))]


class Network(nn.Module):
    """The networks of docs/ranking.md."""

    def __init__(self, kind, job):
        super().__init__()
        self.kind = kind
        self.wide = nn.Linear(NUM_DENSE, 1)
        nn.init.zeros_(self.wide.weight)
        if kind in ("fm", "deepfm"):
            self.dense_factors = nn.Parameter(torch.randn(NUM_DENSE, job.dim - 1) * FIRST_RANGE)
            width = NUM_DENSE + NUM_FIELDS * job.dim
        else:
            self.bottom = nn.Sequential(*layers(NUM_DENSE, BOTTOM_WIDTH, job.dim))
            width = (1 + NUM_FIELDS) * job.dim
        if kind == "dlrm":
            rows, columns = torch.triu_indices(1 + NUM_FIELDS, 1 + NUM_FIELDS, 1)
            self.pairs = rows * (1 + NUM_FIELDS) + columns
            width = job.dim + len(self.pairs)
        if kind == "dcn":
            self.cross = LowRankCrossNet(width, job.cross_layers, job.cross_rank)
        if kind != "fm":
            self.top = nn.Sequential(*layers(width, *job.hidden), nn.Linear(job.hidden[-1], 1))

    def factorise(self, dense, factors):
        sums = factors.sum(1) + dense @ self.dense_factors
        squares = factors.square().sum((1, 2)) + dense.square() @ self.dense_factors.square().sum(1)
        return (sums.square().sum(1) - squares)[:, None] / 2

    def mix(self, dense, fields):
        if self.kind == "deepfm":
            return torch.cat([dense, fields.flatten(1)], 1)
        front = self.bottom(dense)
        vectors = torch.cat([front[:, None], fields], 1)
        if self.kind == "dcn":
            return self.cross(vectors.flatten(1))
        return torch.cat([front, (vectors @ vectors.mT).flatten(1).index_select(1, self.pairs)], 1)

    def forward(self, dense, fields):
        weights, factors = fields.split([1, fields.shape[2] - 1], 2)
        logits = self.wide(dense) + weights.sum(1)
        if self.kind in ("fm", "deepfm"):
            logits = logits + self.factorise(dense, factors)
        return logits if self.kind == "fm" else logits + self.top(self.mix(dense, fields))


class PyTorch:
    role = Role.PEER

    def __init__(self, kind, job):
        self.kind, self.job = kind, job
        self.name = "PyTorch" if kind == "fm" else "PyTorch, fused tables"
        torch.optim.Adam([nn.Parameter(torch.zeros(1))])  # the first optimizer imports much of PyTorch

    def logits(self, dense, ids):
        return self.network((dense - self.mean) / self.std, self.tables(ids))

    @torch.enable_grad()
    @torch.sparse.check_sparse_tensor_invariants(enable=False)
    def train(self):
        torch.manual_seed(0)
        labels, dense, ids = read(self.job.folder / "train.tsv", self.job.buckets)
        self.std, self.mean = torch.std_mean(dense[:100_000], 0)
        self.tables = (StackedTables if self.kind == "fm" else FusedTables)(self.job)
        self.network = Network(self.kind, self.job)
        self.network.wide.bias.data.fill_(labels.mean().logit())
        optimizers = [
            torch.optim.Adam(self.network.parameters(), LAYER_LR, fused=True),
            *self.tables.optimizers(),
        ]
        for rows in torch.randperm(len(labels)).split(self.job.batch_size):
            logits = self.logits(dense.index_select(0, rows), ids.index_select(0, rows))
            nn.functional.binary_cross_entropy_with_logits(logits, labels[rows], reduction="sum").backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        path = self.job.folder / "model.pt"
        torch.save([self.tables.weights(), self.network.state_dict(), self.mean, self.std], path)
        sync(path)

    @torch.no_grad()
    def auc(self, labels):
        _, dense, ids = read(self.job.folder / "test.tsv", self.job.buckets)
        batches = zip(dense.split(self.job.batch_size), ids.split(self.job.batch_size), strict=True)
        return roc_auc_score(labels, torch.cat([self.logits(*batch) for batch in batches]).flatten())


def peer(network, job):
    return VowpalWabbit(job) if network == "linear" else PyTorch(network, job)
