"""Vocabularies against a dictionary and a counter, over random sequences of everything that they do."""

import copy
import pickle
import random
from collections import Counter
from dataclasses import dataclass, replace

import kjt
import numpy as np
import pytest

FEATURES, DIM, LR, EPS = ["a", "b"], 3, 0.5, 1e-3
EDGES = [0, 1, -1, 2**31, 2**32, 2**63 - 1, -(2**63)]


@dataclass
class Tenant:
    row: int
    count: int
    seen: int


class Plain:
    """A table with a vocabulary, under Adagrad. Values are kept by raw id, so no row can be inherited."""

    def __init__(self, config):
        self.config, self.settings = config, config.vocabulary
        self.num_rows = self.shared = self.settings.unknown_rows if self.settings.unknown == "shared" else 0
        self.tenants = {}  # the least recently seen first
        self.waiting, self.free, self.now = Counter(), [], 0
        self.values, self.squares, self.pending = {}, {}, {}

    def evict(self, raw):
        self.free.append(self.tenants.pop(raw).row)
        for each in (self.values, self.squares, self.pending):
            each.pop(raw, None)

    def make_room(self):
        if not self.free and self.num_rows - self.shared < self.config.num_embeddings:
            self.free.append(self.num_rows)
            self.num_rows += 1
        if not self.free and self.settings.eviction != "none":
            idle = {raw: each for raw, each in self.tenants.items() if each.seen < self.now}
            if idle and self.settings.eviction == "lfu":
                self.evict(min(idle, key=lambda raw: (idle[raw].count, idle[raw].seen, idle[raw].row)))
            elif idle:
                self.evict(next(iter(idle)))

    def admit(self, bags):
        self.now += 1
        counts = Counter(raw for feature in bags for bag in feature for raw in bag)
        unknown = {raw: count for raw, count in counts.items() if raw not in self.tenants}
        for raw in (each for each in counts if each not in unknown):
            tenant = self.tenants.pop(raw)
            self.tenants[raw] = Tenant(tenant.row, tenant.count + counts[raw], self.now)
        for raw, tenant in list(self.tenants.items()):
            if 0 < self.settings.max_age < self.now - tenant.seen:
                self.evict(raw)
        if self.settings.min_count == 1:
            self.waiting.clear()
        self.waiting.update(unknown)
        for raw in (each for each in unknown if self.waiting[each] >= self.settings.min_count):
            self.make_room()
            if self.free:
                self.tenants[raw] = Tenant(self.free.pop(), self.waiting.pop(raw), self.now)

    def key(self, raw):
        return raw if raw in self.tenants else "shared" if self.shared else None

    def value(self, key):
        """A first row comes from a table that has seen nothing else."""
        if key is not None and key not in self.values:
            alone = kjt.EmbeddingCollection(
                [kjt.EmbeddingConfig(0, DIM, "t", seed=self.config.seed, vocabulary=kjt.Vocabulary())]
            )
            if key != "shared":
                alone.admit(kjt.KeyedJaggedTensor(["t"], [key], lengths=[1]))
            self.values[key] = alone.embeddings["t"].weight[-1].astype(float)
        return self.values.get(key, np.zeros(DIM))

    def accumulate(self, ids, grads):
        for key, grad in zip(map(self.key, ids), grads, strict=True):
            if key is not None:
                self.pending[key] = self.pending.get(key, 0) + grad

    def step(self):
        for key, grad in self.pending.items():
            self.squares[key] = self.squares.get(key, 0) + grad**2
            self.values[key] = self.value(key) - LR * grad / (np.sqrt(self.squares[key]) + EPS)
        self.pending.clear()


class Trial:
    def __init__(self, seed, path):
        rng = random.Random(seed)
        self.rng, self.path = rng, path
        self.pooled, self.dedups = seed % 2, seed // 2 % 2
        self.ids = EDGES + [rng.randrange(-(2**63), 2**63) for _ in range(rng.choice([5, 40, 400]))]
        vocabulary = kjt.Vocabulary(
            min_count=rng.choice([1, 1, 2, 4]),
            unknown=rng.choice(["shared", "skip", "error"]),
            eviction=rng.choice(["none", "lru", "lfu"]),
            max_age=rng.choice([0, 0, 1, 3]),
        )
        self.config = (kjt.EmbeddingBagConfig if self.pooled else kjt.EmbeddingConfig)(
            rng.choice([1, 6, 30, 10**10]), DIM, "t", feature_names=FEATURES, seed=seed, vocabulary=vocabulary
        )
        self.plain = Plain(self.config)
        self.start_anew()

    def start_anew(self, **changes):
        kind = kjt.EmbeddingBagCollection if self.pooled else kjt.EmbeddingCollection
        self.collection = kind([replace(self.config, **changes)])
        self.optimizer = kjt.Optimizer(self.collection, "adagrad", LR, eps=EPS)

    def draw(self, ids):
        """Bags for each feature, and their batch, whose keys are in another order. Large ones use threads."""
        rng, size = self.rng, self.rng.choices([0, 1, 5, 20, 1500], [2, 10, 20, 10, 1])[0]
        choices = [rng.choices(ids, k=rng.randrange(4) if ids else 0) for _ in range(1 + size // 2)]
        bags = [rng.choices(choices, k=size) for _ in FEATURES]
        stored = [bag for feature in reversed(bags) for bag in feature]
        batch = kjt.KeyedJaggedTensor(
            FEATURES[::-1], [raw for bag in stored for raw in bag], lengths=list(map(len, stored))
        )
        return bags, batch.dedup() if self.dedups else batch

    def admit(self):
        bags, batch = self.draw(self.rng.sample(self.ids, self.rng.choice([3, len(self.ids)])))
        self.collection.admit(batch)
        self.plain.admit(bags)

    def look_up(self):
        (bags, batch), plain = self.draw(self.ids), self.plain
        unknown = [sum(raw not in plain.tenants for bag in feature for raw in bag) for feature in bags]
        if plain.settings.unknown == "error" and any(unknown):
            with pytest.raises((IndexError, KeyError), match="table 't'"):
                self.collection(batch)
            return
        output = self.collection(batch)
        assert (kjt.last_unknown_ids(), kjt.last_bad_ids()) == (unknown, [0, 0])
        for name, feature in zip(FEATURES, bags, strict=True):
            rows = [[plain.value(plain.key(raw)) for raw in bag] for bag in feature]
            expected = (
                [sum(bag, np.zeros(DIM)) for bag in rows] if self.pooled else [r for b in rows for r in b]
            )
            found = output[name] if self.pooled else output[name].values()
            np.testing.assert_allclose(found, np.reshape(expected, (-1, DIM)), atol=1e-4)

    def accumulate(self):
        strict = self.plain.settings.unknown == "error"
        bags, batch = self.draw(list(self.plain.tenants) if strict else self.ids)
        numbers, grads = np.random.default_rng(self.rng.getrandbits(32)), {}
        for name, feature in zip(FEATURES, bags, strict=True):
            ids, lengths = [raw for bag in feature for raw in bag], np.array([len(b) for b in feature], int)
            grad = grads[name] = numbers.integers(-2, 3, (len(feature if self.pooled else ids), DIM))
            self.plain.accumulate(ids, grad.repeat(lengths, 0) if self.pooled else grad)
        self.optimizer.accumulate(batch, np.hstack(list(grads.values())) if self.pooled else grads)

    def step(self):
        self.optimizer.step()
        self.plain.step()

    def resume(self):
        """From a checkpoint, into a new collection or into one that has gone on since."""
        self.step()
        self.optimizer.save(self.path)
        if self.rng.random() < 0.5:
            self.start_anew(seed=12345)
        self.collection.admit(self.draw(self.ids)[1])
        self.optimizer.load(self.path)

    def carry_over(self):
        """In a way that leaves the optimizer behind."""
        way, old = self.rng.choice(["file", "mapped", "pickle", "copy", "state_dict"]), self.collection
        kjt.save(old, self.path)
        self.start_anew(seed=54321)
        if way in ("mapped", "state_dict"):
            source = kjt.load(self.path, mmap=True) if way == "mapped" else old
            self.collection.load_state_dict(source.state_dict())
        elif way == "file":
            self.collection = kjt.load(self.path)
        else:
            self.collection = copy.deepcopy(old) if way == "copy" else pickle.loads(pickle.dumps(old))
        self.optimizer = kjt.Optimizer(self.collection, "adagrad", LR, eps=EPS)
        self.plain.squares.clear()
        self.plain.pending.clear()

    def check(self):
        view, plain = self.collection.vocabulary("t"), self.plain
        rows = {raw: tenant.row for raw, tenant in plain.tenants.items()}
        assert view.rows(self.ids).tolist() == [rows.get(raw, -1) for raw in self.ids]
        assert (len(view), view.ids().tolist()) == (len(rows), sorted(rows, key=rows.get))
        rows |= {"shared": 0} if plain.shared else {}
        values, squares = np.zeros((2, plain.num_rows, DIM))
        for key, row in rows.items():
            values[row], squares[row] = plain.value(key), plain.squares.get(key, 0)
        np.testing.assert_allclose(self.collection.dequantized("t"), values, atol=1e-4)
        np.testing.assert_allclose(self.optimizer.state("t")["sum"], squares, rtol=1e-6)
        pending = dict(zip(*(each.tolist() for each in self.optimizer.pending()["t"]), strict=True))
        assert pending == {rows[key]: grad.tolist() for key, grad in plain.pending.items()}


@pytest.mark.parametrize("seed", range(96))
def test_a_random_history(seed, tmp_path, request):
    request.addfinalizer(lambda: kjt.set_num_threads(0))
    kjt.set_num_threads(1 + seed // 4 % 4)
    trial = Trial(seed, tmp_path / "model")
    actions = [trial.admit, trial.look_up, trial.accumulate, trial.step, trial.resume, trial.carry_over]
    for action in trial.rng.choices(actions, [10, 4, 5, 3, 1, 1], k=50):
        action()
        trial.check()
