"""Gradients against autograd, and optimizers against PyTorch's and FBGEMM's."""

import copy

import kjt.torch
import pytest
import torch
import torch.nn.functional as F
import torchrec
from fbgemm_gpu import split_table_batched_embeddings_ops_training as tbe
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from programs import example
from torch.testing import assert_close

ROWS, DIM, KEYS = 12, 8, ["a", "b"]


def random_batch(rng, size, weighted=False, shared=False):
    """With shared, samples pick among fewer stored bags, some of which none may use."""
    strides = [rng.randint(1, 4) if shared else size for _ in KEYS]
    lengths = torch.randint(5, (sum(strides),))
    count = int(lengths.sum())
    return kjt.torch.KeyedJaggedTensor(
        KEYS,
        torch.randint(ROWS, (count,)),
        torch.randn(count, requires_grad=True) if weighted else None,
        lengths,
        stride_per_key_per_rank=[[each] for each in strides] if shared else None,
        inverse_indices=(KEYS, torch.stack([torch.randint(each, (size,)) for each in strides]))
        if shared
        else None,
    )


def pool(bags, weight, mode, padding=None, by_position=None):
    """From torch's simplest operations, since its embedding_bag has no weighted mean."""
    pooled = []
    for ids, given in zip(
        bags.to_dense(), bags.to_dense_weights() or [None] * len(bags.to_dense()), strict=True
    ):
        factors = given if by_position is None else by_position[: len(ids)]
        rows = weight[ids] if factors is None else weight[ids] * factors[:, None]
        rows = rows if padding is None else rows[ids != padding]
        reduce = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[mode] if len(rows) else torch.sum
        pooled.append(reduce(rows, 0))
    return torch.stack(pooled)


def assert_same_gradients(ours, theirs, inputs):
    assert_close(ours, theirs)
    grad = torch.randn_like(ours)
    got, wanted = (torch.autograd.grad(each, inputs, grad, materialize_grads=True) for each in (ours, theirs))
    assert_close([each.to_dense() for each in got], [each.to_dense() for each in wanted])


# ---- Gradients ----


@pytest.mark.cases(60)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_pooled_gradients(rng, mode):
    weighted, by_position = (mode != "max" and rng.random() < 0.5 for _ in range(2))
    padding = rng.choice([None, 3])
    features = {"s": ["b", "a"], "t": ["a"]}
    ebc = kjt.torch.EmbeddingBagCollection(
        [
            kjt.EmbeddingBagConfig(ROWS, DIM, name, feature_names=keys, pooling=mode, padding_idx=padding)
            for name, keys in features.items()
        ],
        weighted,
        position_weights={"a": torch.randn(5)} if by_position else None,
    )
    batch = random_batch(rng, 6, weighted, shared=rng.random() < 0.5)
    positions = ebc.position_weights if by_position else {}
    blocks = [
        pool(
            batch[key],
            ebc.embedding_bags[name].weight,
            mode,
            padding,
            positions.get(key),
        )
        for name, keys in features.items()
        for key in keys
    ]
    inputs = [*ebc.parameters(), *[batch.weights_or_none()] * weighted]
    assert_same_gradients(ebc(batch).values(), torch.cat(blocks, 1), inputs)


@pytest.mark.cases(60)
def test_sequence_gradients(rng):
    padding = rng.choice([None, 3])
    ec = kjt.torch.EmbeddingCollection(
        [kjt.EmbeddingConfig(ROWS, DIM, "t", feature_names=KEYS, padding_idx=padding)]
    )
    batch, weight = random_batch(rng, 6, shared=rng.random() < 0.5), ec.embeddings["t"].weight
    results, used = ec(batch, compact=rng.random() < 0.5), rng.choice([KEYS, ["b"]])
    ours = torch.cat([results[key].expand().values() for key in used])
    ids = torch.cat([batch[key].expand().values() for key in used])
    assert_same_gradients(ours, F.embedding(ids, weight, padding), [weight])


@pytest.mark.cases(60)
def test_embedding_gradients(rng):
    weight = torch.randn(ROWS, DIM, requires_grad=True)
    ids = torch.randint(ROWS, rng.choice([(), (0,), (9,), (3, 5)]))
    options = {
        rng.choice(["sparse", "scale_grad_by_freq"]): rng.random() < 0.7,
        "padding_idx": rng.choice([None, -2]),
    }
    theirs = F.embedding(ids, weight, **options | {"sparse": False})  # its sparse form fails on a scalar id
    assert_same_gradients(kjt.torch.embedding(ids, weight, **options), theirs, [weight])


@pytest.mark.cases(60)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag_gradients(rng, mode):
    weight = torch.randn(ROWS, DIM, requires_grad=True)
    ids = torch.randint(ROWS, rng.choice([(9,), (3, 5)]))
    options = {
        "mode": mode,
        "padding_idx": rng.choice([None, 3]),
        "sparse": mode != "max" and rng.random() < 0.5,
    }
    inputs = [weight]
    if ids.ndim == 1:
        options |= {"offsets": torch.tensor([0, 2, 2, 9]), "include_last_offset": rng.random() < 0.5}
    if mode == "sum" and rng.random() < 0.7:
        options["per_sample_weights"] = torch.randn(ids.shape, requires_grad=True)
        inputs.append(options["per_sample_weights"])
    ours = kjt.torch.embedding_bag(ids, weight, **options)
    assert_same_gradients(ours, F.embedding_bag(ids, weight, **options), inputs)


def test_embedding_bag_where_pytorch_is_no_oracle():
    weight, factors = torch.ones(6, 1, requires_grad=True), torch.ones(8, requires_grad=True)
    options = {"include_last_offset": True, "per_sample_weights": factors, "scale_grad_by_freq": True}
    pooled = kjt.torch.embedding_bag(
        [0, 0, 0, 0, 2, 5, 5, 1], weight, [0, 3, 7], mode="sum", sparse=True, **options
    )
    pooled.sum().backward()
    assert weight.grad.is_sparse
    assert weight.grad.to_dense().flatten().tolist() == [1, 0, 1, 0, 0, 1]
    assert factors.grad.tolist() == [1] * 7 + [0]


Batch = kjt.torch.KeyedJaggedTensor
RESHAPES = {
    "permute": lambda batch: batch.permute([1, 0]),
    "select_keys": lambda batch: batch.select_keys(["b", "a"]),
    "select": lambda batch: batch.select(slice(None)),
    "expand": Batch.expand,
    "split and concat": lambda batch: Batch.concat(batch.split([1, 1])[::-1]),
    "concat_batches": lambda batch: Batch.concat_batches(
        [batch.select([0, 1]), batch.select(slice(2, None))]
    ),
    "from_jt_dict": lambda batch: Batch.from_jt_dict(batch.to_dict()),
    "float64": lambda batch: Batch(**batch._arguments(batch.values(), batch.weights().double())),
}


@pytest.mark.cases(10)
@pytest.mark.parametrize("reshape", RESHAPES)
def test_weights_keep_their_gradient_through(rng, reshape):
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(ROWS, DIM, "t", feature_names=KEYS)], True)
    batch = random_batch(rng, 6, weighted=True, shared=rng.random() < 0.5)
    assert_same_gradients(ebc(RESHAPES[reshape](batch)).values(), ebc(batch).values(), [batch.weights()])


@pytest.mark.cases(5)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("reshape", [name for name in RESHAPES if name != "float64"])
def test_values_keep_their_gradient_through(rng, reshape, dtype):
    ids = random_batch(rng, 6, shared=rng.random() < 0.5)
    rows = torch.randn(ROWS, 3, dtype=dtype, requires_grad=True)
    batch = Batch(**ids._arguments(rows[ids.values()], None))
    wanted = rows[RESHAPES[reshape](ids).values()].float()
    got = RESHAPES[reshape](batch).values()
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(each.sum(), rows) for each in (got, wanted)))


def test_sequences_keep_their_gradient_in_a_batch(rng):
    ec = kjt.torch.EmbeddingCollection([kjt.EmbeddingConfig(ROWS, DIM, "t", feature_names=KEYS)])
    batch, weight = random_batch(rng, 6), ec.embeddings["t"].weight
    joined = Batch.from_jt_dict(ec(batch))
    with pytest.raises(ValueError, match="cannot pass gradients"):
        kjt.transforms.keep_last(joined, 1)
    assert_same_gradients(joined.values(), weight[batch.values()], [weight])


def test_an_operation_that_would_lose_a_gradient_is_refused(rng):
    batch = random_batch(rng, 6, weighted=True)
    with pytest.raises(ValueError, match="cannot pass gradients"):
        batch.dedup()
    with pytest.raises(ValueError, match="cannot pass gradients"):
        kjt.transforms.weigh_by_position(random_batch(rng, 6), {"a": torch.ones(5, requires_grad=True)})
    with torch.no_grad():
        assert batch.dedup() == batch


# ---- In a model ----


class Model(torch.nn.Module):
    def __init__(self, library):
        super().__init__()
        self.ebc = library.EmbeddingBagCollection(
            [library.EmbeddingBagConfig(ROWS, DIM, key) for key in KEYS]
        )
        self.ec = library.EmbeddingCollection([library.EmbeddingConfig(ROWS, DIM, "s", feature_names=["a"])])
        self.top = torch.nn.Linear(2 * DIM, 1)

    def forward(self, batch):
        pooled = self.top(self.ebc(batch).values().tanh())
        return (pooled - 1).square().mean() + self.ec(batch)["a"].values().square().sum() / 100


def both_models():
    torch.manual_seed(0)
    ours, theirs = Model(kjt.torch), Model(torchrec)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def train(model, optimizers, batches):
    kind = torchrec.KeyedJaggedTensor if isinstance(model.ebc, torchrec.EmbeddingBagCollection) else Batch
    for batch in batches:
        for optimizer in optimizers:
            optimizer.zero_grad()
        model(kind(KEYS, batch.values(), lengths=batch.lengths())).backward()
        for optimizer in optimizers:
            optimizer.step()
    return model.state_dict()


def test_a_torchrec_training_loop_needs_only_other_imports(rng):
    models, batches = both_models(), [random_batch(rng, 6) for _ in range(30)]
    ours, theirs = (train(each, [torch.optim.Adam(each.parameters(), 0.01)], batches) for each in models)
    assert_close(ours, theirs)


@pytest.mark.parametrize("tables", [None, ["b", "s"]])
def test_a_sparse_optimizer_takes_its_tables_from_autograd(rng, tables):
    (ours, theirs), batches = both_models(), [random_batch(rng, 6) for _ in range(30)]
    sparse = kjt.Optimizer([ours.ebc, ours.ec], "adagrad", 0.1, eps=1e-4, tables=tables)
    dense = [torch.optim.Adagrad(each.parameters(), 0.1, eps=1e-4) for each in (ours, theirs)]
    assert_close(train(ours, [sparse, dense[0]], batches), train(theirs, [dense[1]], batches))
    assert [ours.ebc.embedding_bags[key].weight.grad is None for key in KEYS] == [tables is None, True]


def test_the_manuals_torch_examples_run():
    names = {"__name__": "manual"}
    exec(example("torchrec.md", "python", slice(2)), names)
    assert names["sparse"].settings.steps == 5
    assert names["scores"].shape == (3, 1)


def test_a_frozen_weight_is_not_trained(rng):
    model = both_models()[0]
    optimizer = kjt.Optimizer(model.ebc)
    frozen = model.ebc.embedding_bags["a"].weight.requires_grad_(False)
    before = copy.deepcopy(model).state_dict()
    train(model, [optimizer], [random_batch(rng, 6)])
    assert torch.equal(frozen, before["ebc.embedding_bags.a.weight"])
    assert not torch.equal(model.ebc.embedding_bags["b"].weight, before["ebc.embedding_bags.b.weight"])
    assert list(kjt.Optimizer(model.ebc).pending()) == ["b"]
    assert not model.ebc.requires_grad_(False)(random_batch(rng, 6)).values().requires_grad


def test_ids_may_be_reused_before_the_backward_pass():
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(2, 1, "a")]).half()
    batch = Batch(["a"], torch.tensor([1]), lengths=[1])
    loss = ebc(batch).values().sum()
    batch.values().zero_()
    loss.backward()
    assert_close(ebc.embedding_bags["a"].weight.grad, torch.tensor([[0], [1]]).half())


def test_a_step_between_max_pooling_and_its_backward_pass_is_refused(rng):
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(ROWS, DIM, "a", pooling="max")])
    loss = ebc(random_batch(rng, 6)).values().sum()
    kjt.Optimizer(ebc).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_is_not_taken_from_other_rows_than_the_lookups(rng):
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(ROWS, DIM, "a")], is_weighted=True)
    others = {"embedding_bags.a.weight": torch.ones(ROWS, DIM, requires_grad=True)}
    loss = torch.func.functional_call(ebc, others, random_batch(rng, 6, weighted=True)).values().sum()
    with pytest.raises(ValueError, match="replaced after the lookup"):
        loss.backward()


def test_a_module_resumes_with_its_position_weights(rng, tmp_path):
    def start():
        config = kjt.EmbeddingBagConfig(ROWS, DIM, "a", "bf16")
        ebc = kjt.torch.EmbeddingBagCollection([config], position_weights={"a": torch.ones(5)})
        return ebc, kjt.Optimizer(ebc, "adam"), torch.optim.SGD(ebc.parameters(), 0.01)

    def learn(ebc, sparse, dense):
        for batch in batches:
            dense.zero_grad()
            ebc(batch).values().square().sum().backward()
            dense.step()
            sparse.step()
        return ebc.state_dict()

    batches, unbroken, resumed = [random_batch(rng, 6) for _ in range(3)], start(), start()
    assert learn(*unbroken)["position_weights.a"][0] != 1
    unbroken[1].save(tmp_path / "checkpoint", extra={"bias": torch.ones(1)})
    resumed[1].load(tmp_path / "checkpoint")
    resumed[0].share_memory()
    assert_close(resumed[0].extra, {"bias": torch.ones(1)})
    assert_close(learn(*resumed), learn(*unbroken), rtol=0, atol=0)


# ---- 100 steps of each optimizer ----


def follow(rng, their_weight, their_step, mode="sum", every_row=False, **options):
    config = kjt.EmbeddingBagConfig(ROWS, DIM, "t", feature_names=KEYS, pooling=mode)
    ebc = kjt.torch.EmbeddingBagCollection([config], weights={"t": their_weight.detach().clone()})
    optimizer, start = kjt.Optimizer(ebc, **options), ebc.dequantized("t")
    for step in range(100):
        size = 64 if every_row else 3
        batch, grad = random_batch(rng, size), torch.randn(size, 2 * DIM)
        optimizer.lr = 0.05 if step < 50 else 0.02
        optimizer.update(batch, grad)
        their_step(batch, grad, optimizer.lr)
    assert (their_weight - start).abs().mean() > 0.05
    assert_close(ebc.dequantized("t"), their_weight.detach(), rtol=1e-5, atol=1e-5)


# PyTorch's dense optimizers also move the rows that a batch lacks, so for them each batch has every row.
# SparseAdam adds eps before it corrects the bias, which shows unless eps is tiny.
@pytest.mark.parametrize(
    ("algorithm", "peer", "sparse", "options", "decay_mode"),
    [
        ("sgd", torch.optim.SGD, True, {}, None),
        ("sgd", torch.optim.SGD, False, {"weight_decay": 0.1}, None),
        ("adagrad", torch.optim.Adagrad, True, {"eps": 0.01}, None),
        ("adagrad", torch.optim.Adagrad, False, {"eps": 0.01, "weight_decay": 0.1}, None),
        ("adam", torch.optim.SparseAdam, True, {"eps": 1e-20, "betas": (0.8, 0.99)}, None),
        ("adam", torch.optim.Adam, False, {"eps": 0.01, "weight_decay": 0.1}, "l2"),
        ("adam", torch.optim.AdamW, False, {"eps": 0.01, "weight_decay": 0.1}, None),
    ],
)
def test_100_steps_follow_pytorch(rng, algorithm, peer, sparse, options, decay_mode):
    torch.manual_seed(0)
    weight = torch.randn(ROWS, DIM, requires_grad=True)
    optimizer = peer([weight], lr=1, **options)

    def step(batch, grad, lr):
        optimizer.param_groups[0]["lr"] = lr
        optimizer.zero_grad()
        pooled = F.embedding_bag(batch.values(), weight, batch.offsets()[:-1], mode="sum", sparse=sparse)
        torch.cat(pooled.chunk(2), 1).backward(grad)
        optimizer.step()

    follow(rng, weight, step, every_row=not sparse, algorithm=algorithm, decay_mode=decay_mode, **options)


@pytest.mark.parametrize(
    ("algorithm", "mode", "decay_mode"),
    [
        ("sgd", "mean", None),
        ("adagrad", "sum", None),
        ("rowwise_adagrad", "sum", None),
        ("rowwise_adagrad", "mean", "l2"),
        ("rowwise_adagrad", "sum", "decoupled"),
    ],
)
def test_100_steps_follow_fbgemm(rng, algorithm, mode, decay_mode):
    torch.manual_seed(0)
    options = {"eps": 0.01, "weight_decay": 0.1 if decay_mode else 0}
    decay_modes = {None: "NONE", "l2": "L2", "decoupled": "DECOUPLE"}
    peer = tbe.SplitTableBatchedEmbeddingBagsCodegen(
        [(ROWS, DIM, tbe.EmbeddingLocation.HOST, tbe.ComputeDevice.CPU)],
        feature_table_map=[0, 0],
        optimizer=EmbOptimType[f"EXACT_{algorithm.upper()}"],
        pooling_mode=tbe.PoolingMode[mode.upper()],
        weight_decay_mode=tbe.WeightDecayMode[decay_modes[decay_mode]],
        gradient_clipping=True,
        max_gradient=1.5,
        **options,
    )
    weight = peer.split_embedding_weights()[0].normal_()

    def step(batch, grad, lr):
        peer.set_learning_rate(lr)
        peer(batch.values(), batch.offsets()).backward(grad)

    follow(rng, weight, step, mode, algorithm=algorithm, decay_mode=decay_mode, max_gradient=1.5, **options)
