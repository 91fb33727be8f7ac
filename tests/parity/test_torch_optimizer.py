"""kjt.torch.Optimizer among torch's tools, and tools that must not pass over kjt's tables without a word."""

import copy
import functools
import warnings

import draw
import kjt as numpy_kjt
import kjt.torch as kjt
import pytest
import torch
import torchrec
from torch.distributed.checkpoint import state_dict as checkpointing
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import lr_scheduler
from torch.testing import assert_close
from torchrec.inference.modules import quantize_embeddings, quantize_inference_model
from torchrec.optim.clipping import GradientClipping, GradientClippingOptimizer
from torchrec.optim.keyed import KeyedOptimizerWrapper

KEYS = ["a", "b"]


class Model(torch.nn.Module):
    def __init__(self, library=kjt, **fields):
        super().__init__()
        torch.manual_seed(0)
        tables = [library.EmbeddingBagConfig(draw.MIN_ROWS, 8, key, **fields) for key in KEYS]
        self.ebc, self.top = library.EmbeddingBagCollection(tables), torch.nn.Linear(16, 1)

    def forward(self, batch):
        return (self.top(self.ebc(batch).values()) - 1).square().mean()


@pytest.fixture
def data(rng):
    return [draw.batch(rng, KEYS, size=6, weighted=False).to(kjt) for _ in range(8)]


def train(model, data, *steppers):
    for batch in data:
        model.zero_grad()
        model(batch).backward()
        for each in steppers:
            each.step()
    return model.state_dict()


# ---- A torch.optim.Optimizer ----


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: lr_scheduler.StepLR(optimizer, 2, 0.5),
        lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 5),
        lambda optimizer: lr_scheduler.OneCycleLR(
            optimizer, 0.1, total_steps=10
        ),  # which moves the betas too
    ],
)
def test_a_scheduler_steers_it_as_it_does_torchs(schedule):
    every_row = torch.arange(draw.MIN_ROWS).repeat(2)
    data = [kjt.KeyedJaggedTensor(KEYS, every_row, lengths=[10] * 8)] * 8
    ours, theirs = Model(), Model()
    optimizers = kjt.Optimizer(ours.ebc, "adam", 0.05), torch.optim.Adam(theirs.ebc.parameters(), 0.05)
    assert_close(
        *(train(m, data, each, schedule(each)) for m, each in zip((ours, theirs), optimizers, strict=True))
    )
    assert optimizers[0].lr == optimizers[1].param_groups[0]["lr"]

    resumed = kjt.Optimizer(ours.ebc, "adam")
    resumed.load_state_dict(optimizers[1].state_dict())
    assert_close(train(ours, data, resumed), train(theirs, data, optimizers[1]))


@pytest.mark.parametrize("algorithm", ["sgd", "adagrad", "rowwise_adagrad", "adam"])
@pytest.mark.parametrize("fields", [{"data_type": "bf16"}, {"vocabulary": kjt.Vocabulary()}])
def test_state_dicts_resume_to_the_same_bits(data, algorithm, fields):
    unbroken, resumed = Model(**fields), Model(**fields)
    first, second = (
        kjt.Optimizer(unbroken.ebc, algorithm, 0.1, seed=5, max_gradient=0.5),
        kjt.Optimizer(resumed.ebc),
    )
    resumed.load_state_dict(train(unbroken, data[:4], first))
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert second.settings == first.settings
    assert_close(train(resumed, data[4:], second), train(unbroken, data[4:], first), rtol=0, atol=0)


def test_a_wrong_state_dict_changes_nothing(data):
    model = Model()
    optimizer = kjt.Optimizer(model.ebc, "adagrad")
    train(model, data, optimizer)
    before, wrong = (copy.deepcopy(optimizer.state_dict()) for _ in range(2))
    wrong["param_groups"][0]["lr"], wrong["state"][0]["sum"][0], wrong["state"][1]["sum"] = (
        9,
        9,
        torch.ones(3),
    )
    with pytest.raises(ValueError, match="table 'b' needs"):
        optimizer.load_state_dict(wrong)
    assert optimizer.state_dict()["param_groups"] == before["param_groups"]
    assert_close(optimizer.state_dict()["state"], before["state"])


def test_wrappers_resume_it_through_its_state(data):
    def start():
        model, factory = Model(), functools.partial(kjt.Optimizer, algorithm="adam", lr=0.1)
        return model, KeyedOptimizerWrapper(dict(model.ebc.named_parameters()), factory)

    (unbroken, first), (keyed, second), (distributed, third) = start(), start(), start()
    for model in (keyed, distributed):
        model.load_state_dict(train(unbroken, data[:2] if model is keyed else [], first))
    second.load_state_dict(first.state_dict())
    state = checkpointing.get_optimizer_state_dict(unbroken, first._optimizer)
    checkpointing.set_optimizer_state_dict(distributed, third._optimizer, state)
    expected = train(unbroken, data, first)
    assert_close(
        [train(keyed, data, second), train(distributed, data, third)], [expected] * 2, rtol=0, atol=0
    )


def test_once_it_is_freed_its_tables_get_a_grad_again(data):
    model = Model()
    optimizer = kjt.Optimizer(model.ebc)
    train(model, data[:1], optimizer)
    del optimizer
    model(data[0]).backward()
    assert model.ebc.embedding_bags["a"].weight.grad.any()


def test_its_group_and_its_own_calls_agree(data, tmp_path):
    model, steps = Model(), []
    optimizer = kjt.Optimizer(model.ebc, "adagrad", 0.1)
    (group,), weight = optimizer.param_groups, model.ebc.embedding_bags["a"].weight
    assert isinstance(optimizer, torch.optim.Optimizer)
    optimizer.register_step_post_hook(lambda *_: steps.append(optimizer.settings.steps))
    assert optimizer.step(lambda: model(data[0]).backward() or "loss") == "loss"
    assert (steps, group["params"][0]) == ([1], weight)
    assert optimizer.state[weight]["sum"].data_ptr() == optimizer.state("a")["sum"].data_ptr()

    group["lr"] = 0.5
    optimizer.save(tmp_path / "checkpoint")
    optimizer.lr = 0.25
    assert group["lr"] == 0.25
    optimizer.load(tmp_path / "checkpoint")
    assert group["lr"] == optimizer.lr == 0.5

    with pytest.raises(ValueError, match="tables="):
        optimizer.add_param_group({"params": model.top.parameters()})
    with pytest.raises(ValueError, match=r"torch\.optim"):
        kjt.Optimizer(model.parameters())
    group["algorithm"] = "sgd"
    with pytest.raises(ValueError, match="can change only"):
        optimizer.step()


# ---- Nothing is passed over in silence ----


@pytest.mark.parametrize("optimizer_type", [kjt.Optimizer, numpy_kjt.Optimizer])
@pytest.mark.parametrize(
    "clip",
    [
        lambda weights: clip_grad_norm_(weights, 0.01),
        lambda weights: torch.nn.utils.clip_grad_norm_(weights, 0.01, float("inf")),
        lambda weights: clip_grad_value_(weights, 0.01),
    ],
)
def test_clipping_reaches_fused_tables(data, optimizer_type, clip):
    fused, dense = Model(), Model()
    optimizers = optimizer_type(fused.ebc, lr=1), torch.optim.SGD(dense.ebc.parameters(), 1)
    results = []
    for model, optimizer in zip((fused, dense), optimizers, strict=True):
        for batch in data[:2]:
            model(batch).backward()
        results.append(clip(model.parameters()))
        optimizer.step()
    assert_close(*results)
    assert_close((fused.state_dict(), fused.top.weight.grad), (dense.state_dict(), dense.top.weight.grad))


def test_torchrecs_clipping_reaches_them_too(data):
    def trained(factory):
        model = Model()
        keyed = KeyedOptimizerWrapper(dict(model.ebc.named_parameters()), functools.partial(factory, lr=1))
        return train(model, data, GradientClippingOptimizer(keyed, GradientClipping.NORM, 0.01))

    assert_close(trained(kjt.Optimizer), trained(torch.optim.SGD))


def test_a_collections_zero_grad_reaches_its_optimizer(data):
    model = Model()
    optimizer = kjt.Optimizer(model.ebc)
    model(data[0]).backward()
    model.ebc.zero_grad()
    assert not len(optimizer.pending()["a"][0])


def test_a_gradient_from_outside_the_collection_is_noticed():
    model = Model()
    optimizer = kjt.Optimizer(model.ebc)
    model.ebc.embedding_bags["a"].weight.sum().backward()
    with pytest.warns(UserWarning, match="outside its collection"):
        optimizer.step()


def test_what_a_table_ignores_is_noticed():
    table = Model().ebc.embedding_bags["a"]
    with pytest.warns(UserWarning, match=r"kjt\.torch\.Optimizer"):
        table.sparse = True
    with pytest.warns(UserWarning, match="put it on the collection"):
        table.register_forward_hook(print)


def test_replicas_that_would_drift_are_noticed(data, tmp_path):
    torch.distributed.init_process_group("fake", rank=0, world_size=1, store=torch.distributed.HashStore())
    try:
        model = Model()
        replica, optimizer = torch.nn.parallel.DistributedDataParallel(model), kjt.Optimizer(model.ebc)
        with pytest.warns(UserWarning, match="drift apart"):
            replica(data[0])
        optimizer.zero_grad()
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("options", [{}, {"per_table_weight_dtype": {"b": torch.quint4x2}}])
def test_torchrec_quantises_kjts_collections(data, options):
    ours, theirs = Model(), Model(torchrec)
    ours.load_state_dict(theirs.state_dict())
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "this quantisation")
        quantize_inference_model(ours, **options)
    quantize_inference_model(theirs, **options)
    assert {each.dtype for each in ours.ebc.state_dict().values()} == {torch.uint8}
    assert_close(ours.ebc(data[0]).values(), theirs.ebc(kjt.to_torchrec(data[0])).values())


def test_a_quantiser_that_passes_over_them_is_noticed(data):
    model = Model(vocabulary=kjt.Vocabulary())
    expected = model.ebc(data[0]).values()
    with pytest.warns(UserWarning, match=r"quantized\('int8'\)"):
        quantize_embeddings(model, torch.qint8, inplace=True)
    small = model.ebc.quantized({"a": "int8"})
    assert [each.weight.dtype for each in small.embedding_bags.values()] == [torch.uint8, torch.float32]
    assert_close(small(data[0]).values(), expected, atol=1e-3, rtol=0)
    assert model.ebc.embedding_bags["a"].weight.dtype == torch.float32


# ---- DLPack ----


class Lender:
    def __init__(self, tensor):
        self._tensor = tensor

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._tensor.__dlpack_device__()


@pytest.mark.parametrize("lend", [Lender, torch.utils.dlpack.to_dlpack])
def test_dlpack_passes_without_a_copy(lend):
    values, weight = torch.tensor([0, 1]), torch.rand(2, 4).bfloat16()
    batch = kjt.KeyedJaggedTensor(["a"], lend(values), lengths=lend(torch.tensor([2])))
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(2, 4, "a", "bf16")], weights={"a": lend(weight)})
    assert batch.values().data_ptr() == values.data_ptr()
    assert ebc.embedding_bags["a"].weight.data_ptr() == weight.data_ptr()
    assert (
        numpy_kjt.KeyedJaggedTensor(["a"], lend(values), lengths=[2]).values().ctypes.data
        == values.data_ptr()
    )
    with torch.no_grad():
        pooled = ebc(batch)
    assert torch.from_dlpack(pooled).data_ptr() == pooled.values().data_ptr()
