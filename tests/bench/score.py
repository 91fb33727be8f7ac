"""One user and 500 candidates, from raw fields to the best ten."""

import ctypes
import tempfile
import warnings
from ctypes import POINTER, Structure, c_char_p, c_int64, c_size_t, c_void_p
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import kjt
import native
import numpy as np
from fit import NETWORKS
from report import duration
from timing import Call, Role, race

CANDIDATES, BEST, HISTORY, TAGS = 500, 10, 30, 3
SIZES = {"dim": 16, "hidden": [128, 64], "cross_layers": 2, "cross_rank": 32}
# The number of distinct ids. Those of users and items are a share of the log's rows.
USER = {"user": 0.5, "city": 300, "device": 8, "hour": 24, "segment": 50, "history": 0.5}
ITEM = {"item": 0.5, "category": 200, "brand": 5000, "seller": 20_000, "tags": 1000}
LENGTHS = {"history": HISTORY, "tags": TAGS}
USER_DENSE, ITEM_DENSE = ("age", "visits"), ("price", "stars")


class Shop:
    """Users and items, as columns. Ids are random 63-bit numbers, which vocabularies translate."""

    def __init__(self, rows):
        self.rng, self.rows = np.random.default_rng(5), rows
        self.users, self.items = self.draw(USER, USER_DENSE), self.draw(ITEM, ITEM_DENSE)

    def draw(self, features, dense):
        count, columns = self.rows // 2, {}
        for name, size in features.items():
            ids = self.rng.integers(2**63, size=size if size > 1 else count)
            is_key = name in ("user", "item")
            shape = (count, LENGTHS[name]) if name in LENGTHS else count
            columns[name] = ids if is_key else self.rng.choice(ids, shape)
        return columns | {name: self.rng.random(count, np.float32) for name in dense}

    def train(self, network, folder, joined):
        """For one epoch, on random clicks: only the model's shape matters."""
        log, catalogue = folder / "log.csv", folder / "items.csv"
        if not log.exists():
            write_csv(catalogue, self.items)
            order = np.arange(self.rows) // 2
            pairs = {name: column[order] for name, column in (self.users | self.items).items()}
            write_csv(log, pairs | {"click": self.rng.integers(2, size=self.rows)})

        def described(name):
            is_joined = joined and name in self.items and name != "item"
            return {"name": name} | {"from": "items"} if is_joined else {"name": name}

        spec = {
            "labels": [{"name": "click"}],
            "dense": list(map(described, USER_DENSE + ITEM_DENSE)),
            "features": [
                described(name) | ({"split": "|"} if name in LENGTHS else {}) for name in USER | ITEM
            ],
            "joins": [{"name": "items", "file": str(catalogue), "on": "item"}] if joined else None,
        }
        sizes = dict(list(SIZES.items())[: {"linear": 0, "fm": 1, "dcn": 4}.get(network, 2)])
        path = folder / "model.safetensors"
        with warnings.catch_warnings(action="ignore"):  # that it has learnt nothing
            kjt.train(log, path, spec=spec, network=network, epochs=1, l2=0, **sizes)
        return path

    def request(self):
        user, items = self.rng.integers(self.rows // 2), self.rng.choice(self.rows // 2, CANDIDATES, False)
        return (
            {name: column[user].tolist() for name, column in self.users.items()},
            {name: column[items] for name, column in self.items.items()},
        )


def write_csv(path, columns):
    def texts(column):
        return ("|".join(map(str, cell)) if column.ndim > 1 else str(cell) for cell in column.tolist())

    rows = zip(*map(texts, columns.values()), strict=True)
    path.write_text("".join(",".join(row) + "\n" for row in (columns, *rows)))


# ---- From C ----


class Field(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("text", c_char_p),
        ("size", c_int64),
        ("values", native.Array),
        ("weights", c_void_p),
    )


class Column(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("texts", c_void_p),
        ("values", native.Array),
        ("offsets", native.Array),
        ("weights", c_void_p),
    )


class Query(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("shared", POINTER(Field)),
        ("num_shared", c_int64),
        ("num_candidates", c_int64),
        ("columns", POINTER(Column)),
        ("num_columns", c_int64),
        ("candidates", c_void_p),
    )


class FromC(native.Native):
    def __init__(self, ranker, requests, threads):
        outs = np.zeros((1, BEST), np.int64), np.zeros((1, BEST), np.float32)
        name = f"kjt, {threads} thread{'s' * (threads > 1)}"
        super().__init__("score", lambda _: [outs[1][0]], name=name, threads=threads, outs=outs)
        self.kept = [ranker]
        self.queries = native.listed(Query, (self.query(*request) for request in requests))
        self.job.ranker = native.pointer(ranker._handle)
        self.job.queries, self.job.num_queries = ctypes.addressof(self.queries), len(requests)

    def array(self, values):
        self.kept.append(values)
        return native.array(values)

    def column(self, name, values):
        offsets = np.arange(CANDIDATES + 1) * values.shape[1] if values.ndim > 1 else None
        return Column(name.encode(), values=self.array(values), offsets=self.array(offsets))

    def query(self, user, items):
        numbers = {name: np.array(each, "f4" if name in USER_DENSE else "i8") for name, each in user.items()}
        shared = native.listed(
            Field, (Field(name.encode(), values=self.array(numbers[name])) for name in user)
        )
        columns = native.listed(Column, (self.column(*each) for each in items.items()))
        return Query(ctypes.sizeof(Query), shared, len(shared), CANDIDATES, columns, len(columns))


# ---- The races ----


def from_python(path, requests, threads):
    ranker = kjt.Ranker(path, threads=threads)
    return Call(
        f"kjt from Python, {threads} thread{'s' * (threads > 1)}",
        Role.PYTHON,
        lambda request: ranker.top_k(request[1], BEST, request[0]),
        requests,
        lambda result: [result[1]],
    )


def run_race(name, path, requests, joined, settings):
    ours = [(user, {"item": items["item"]} if joined else items) for user, items in requests]
    counts, ranker = sorted({1, settings.threads}), kjt.Ranker(path)
    natives = [FromC(ranker, ours, threads) for threads in counts]
    contenders = [*natives, *(from_python(path, ours, threads) for threads in counts)]
    if settings.peers:
        contenders += import_module("score_peers").peers(path, requests, counts, BEST)
    # ONNX Runtime's threads spin for longer than the others.
    result = race(name, contenders, replace(settings, pause=settings.turn / 2))
    for role, label in ((Role.C, "C"), (Role.PYTHON, "Python"), (Role.PEER, "peer")):
        if best := result.best(role):
            result.notes.append(f"{label} p50 {duration(best.p50)}, p99 {duration(best.p99)}")
    result.notes.append(f"{sum(each.job.allocations for each in natives)} allocations")
    return result


def score(settings):
    """A joined request has only the items' ids, and the model's catalogue gives their other fields."""
    shapes = [
        (name, network, joined)
        for joined in (False, True)
        for network in NETWORKS
        if settings.wants(name := f"score {network}{' joined' * joined}")
    ]
    if not shapes:
        return
    shop = Shop(2000 if settings.quick else 200_000)
    requests = [shop.request() for _ in range(4 if settings.quick else 256)]
    with tempfile.TemporaryDirectory(dir=native.BUILD) as folder:
        for name, network, joined in shapes:
            yield run_race(name, shop.train(network, Path(folder), joined), requests, joined, settings)
