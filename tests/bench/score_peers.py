"""The score benchmark's peers, with the weights of kjt's model. They get the rows of one stacked table, and
standardised dense values. The user's fields are looked up and summed once, and then broadcast."""

import io
import json
import warnings

import kjt
import numpy as np
import onnxruntime
import torch
from safetensors import safe_open
from timing import Call, Role
from torch import nn

DENSE_LIMIT = 8


class Stack:
    """All tables as one. The first row of each is for the ids that its vocabulary does not know."""

    def __init__(self, path):
        self.model = kjt.load(path)
        self.values = {
            name.removeprefix("rank."): np.array(each)
            for name, each in self.model.extra.items()
            if name.startswith("rank.")
        }
        self.names = [config.name for config in self.model.embedding_bag_configs()]
        tables = [
            self.rows_of(name) * scale
            for name, scale in zip(self.names, self.values["field_scale"], strict=True)
        ]
        self.starts = dict(zip(self.names, np.cumsum([0, *map(len, tables[:-1])]), strict=True))
        self.table = np.concatenate(tables)

    def rows_of(self, name):
        ids = np.append(-1, self.model.vocabulary(name).ids())
        lengths = np.concatenate([np.full(len(ids), each == name, np.int32) for each in self.names])
        return np.array(self.model(kjt.KeyedJaggedTensor(self.names, ids, lengths=lengths))[name])

    def ready(self, name, ids):
        rows = self.model.vocabulary(name).rows(ids.ravel()).reshape(ids.shape)
        return self.starts[name] + rows.clip(0)

    def side(self, columns, first_dense):
        """Single ids, the list and the dense values of the user or of the items."""
        ids = [self.ready(name, column) for name, column in columns.items() if name in self.names]
        dense = np.stack([column for name, column in columns.items() if name not in self.names], 1)
        mean, scale = (self.values[f"dense_{each}"][first_dense:][:2] for each in ("mean", "scale"))
        standard = ((dense - mean) * scale).clip(-DENSE_LIMIT, DENSE_LIMIT)
        return np.stack(ids[:-1], 1), ids[-1], standard.astype(np.float32)

    def inputs(self, user, items):
        return *self.side({name: np.array([each]) for name, each in user.items()}, 0), *self.side(items, 2)


class Network(nn.Module):
    """The networks of docs/ranking.md."""

    def __init__(self, stack, shape, best):
        super().__init__()
        self.shape, self.kind, self.best = shape, shape["kind"], best
        self.table = torch.from_numpy(stack.table)
        self.values = {name: torch.from_numpy(each) for name, each in stack.values.items()}
        count = len(stack.names) + 1
        rows, columns = torch.triu_indices(count, count, 1)
        self.pairs = rows * count + columns

    def layers(self, part, x):
        for index in range(len(self.shape["hidden" if part == "top" else part])):
            x = self.linear(f"{part}.{index}", x).relu_()
        return x

    def linear(self, name, x):
        weight, bias = self.values[f"{name}.weight"], self.values.get(f"{name}.bias")
        return x @ weight if bias is None else torch.addmm(bias, x, weight)

    def side(self, ids, bag, dense, of_fields, of_dense):
        """Its fields, its part of the logit, and the sum of its vectors."""
        embed = nn.functional.embedding
        singles, pooled = embed(ids, self.table), embed(bag, self.table).sum(1, keepdim=True)
        fields = torch.cat([singles, pooled], 1)
        sums = fields.sum(1)
        logits = sums[:, 0] + dense @ self.values["wide_dense"][of_dense]
        if self.kind not in ("fm", "deepfm"):
            return fields, logits, None
        factors = self.values["pair_dense"][of_dense, 1:]
        counted = (1 - self.values["own_pairs"][of_fields, None]) * (torch.arange(fields.shape[2]) > 0)
        squares = (fields * fields).flatten(1) @ counted.flatten() + (dense * dense) @ factors.square().sum(1)
        return fields, logits - squares / 2, sums[:, 1:] + dense @ factors

    def mix(self, dense, user, items):
        if self.kind == "deepfm":
            return torch.cat([dense, user.flatten(1), items.flatten(1)], 1)
        front = self.layers("bottom", dense)
        vectors = torch.cat([front[:, None], user, items], 1)
        if self.kind == "dlrm":
            dots = vectors @ vectors.transpose(1, 2)
            return torch.cat([front, dots.flatten(1).index_select(1, self.pairs)], 1)
        first = crossed = vectors.flatten(1)
        for index in range(self.shape["cross_layers"]):
            crossed = first * self.linear(f"up.{index}", self.linear(f"down.{index}", crossed)) + crossed
        return crossed

    def forward(self, user_ids, history, user_dense, item_ids, tags, item_dense):
        split, count = int(user_ids.shape[1]) + 1, int(item_ids.shape[0])
        user, user_logit, user_sums = self.side(user_ids, history, user_dense, slice(split), slice(2))
        items, logits, sums = self.side(item_ids, tags, item_dense, slice(split, None), slice(2, None))
        logits = logits + (user_logit + self.values["bias"])
        if sums is not None:
            sums = sums + user_sums
            logits = logits + (sums * sums).sum(1) / 2
        if self.shape["hidden"]:
            dense = torch.cat([user_dense.expand(count, -1), item_dense], 1)
            top = self.layers("top", self.mix(dense, user.expand(count, -1, -1), items))
            logits = logits + self.linear(f"top.{len(self.shape['hidden'])}", top)[:, 0]
        best = logits.topk(self.best)
        return best.values.sigmoid(), best.indices


class PyTorch(Call):
    def __init__(self, network, inputs, threads):
        name = f"PyTorch, {threads} thread{'s' * (threads > 1)}"
        super().__init__(name, Role.PEER, lambda each: network(*each), inputs, lambda result: [result[0]])
        self.threads = threads

    def time(self, first, count):
        before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        with torch.inference_mode():
            seconds = super().time(first, count)
        torch.set_num_threads(before)
        return seconds


def onnx_runtime(graph, inputs, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return Call(
        f"ONNX Runtime, {threads} thread{'s' * (threads > 1)}",
        Role.PEER,
        lambda feed: session.run(None, feed),
        [dict(zip(names, each, strict=True)) for each in inputs],
        lambda result: [result[0]],
    )


def peers(path, requests, thread_counts, best):
    with safe_open(path, "np") as file:
        shape = json.loads(file.metadata()["rank.network"])
    stack = Stack(path)
    network, arrays = Network(stack, shape, best).eval(), [stack.inputs(*each) for each in requests]
    tensors, graph = [tuple(map(torch.from_numpy, each)) for each in arrays], io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # that shapes become constants
        traced = torch.jit.freeze(torch.jit.trace(network, tensors[0]))
        torch.onnx.export(network, tensors[0], graph, dynamo=False)
    return [
        contender
        for threads in thread_counts
        for contender in (PyTorch(traced, tensors, threads), onnx_runtime(graph.getvalue(), arrays, threads))
    ]
