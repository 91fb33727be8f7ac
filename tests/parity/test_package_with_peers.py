"""The parts of the Python package that need torch or pyarrow to be tested."""

import copy
import io
import re
import runpy
import subprocess
import sys
import types

import kjt
import kjt.torch
import pyarrow as pa
import pytest
import torch
import torchrec
from programs import ROOT


def example(library):
    return library.KeyedJaggedTensor(
        keys=["t1", "t2"],
        values=torch.tensor([1, 2, 3, 4, 5, 6, 7]),
        lengths=torch.tensor([1, 2, 1, 1, 2], dtype=torch.int32),
        stride_per_key_per_rank=[[2], [3]],
        inverse_indices=(["t1", "t2"], torch.tensor([[0, 1, 1], [0, 1, 2]])),
    )


class Model(torch.nn.Module):
    def __init__(self, library):
        super().__init__()
        bags = [library.EmbeddingBagConfig(10, dim, name) for name, dim in (("t1", 4), ("t2", 8))]
        sequences = [library.EmbeddingConfig(10, 4, "s", feature_names=["t1"])]
        self.ebc = library.EmbeddingBagCollection(tables=bags, device=torch.device("cpu"))
        self.ec = library.EmbeddingCollection(tables=sequences, device=torch.device("cpu"))
        self.top = torch.nn.Linear(12, 1)

    def forward(self, batch):
        return self.top(self.ebc(batch.to(torch.device("cpu"))).values())


def test_a_torchrec_model_needs_only_other_imports():
    theirs, ours = Model(torchrec), Model(kjt.torch).to("cpu").eval()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    batch = example(kjt.torch)
    torch.testing.assert_close(ours(batch), theirs(example(torchrec)))
    torch.testing.assert_close(batch.lengths(), example(torchrec).lengths())
    for form in (batch, batch.expand()):
        assert ours.ec(form)["t1"].lengths().size() == torch.Size([3])


def test_modules_take_torchrecs_own_batches():
    model = Model(kjt.torch)
    assert model.ebc(example(torchrec)) == model.ebc(example(kjt.torch))
    assert model.ec(example(torchrec)) == model.ec(example(kjt.torch))


@pytest.mark.filterwarnings("ignore")
def test_a_trace_that_would_hold_a_constant_is_refused():
    model, batch = Model(kjt.torch), example(kjt.torch)
    for lookup in (model, model.ec, lambda _: kjt.torch.embedding([0], [[1.0]])):
        with pytest.raises(ValueError, match="as a constant"):
            torch.jit.trace(lambda _, lookup=lookup: lookup(batch), batch.values())


def test_a_parametrized_weight_is_refused():
    model = Model(kjt.torch)
    torch.nn.utils.parametrizations.weight_norm(model.ebc.embedding_bags["t1"])
    with pytest.raises(ValueError, match="parametrized"):
        model(example(kjt.torch))


def test_manual_seed_decides_the_tables():
    def weight(seed):
        torch.manual_seed(seed)
        return Model(kjt.torch).ebc.embedding_bags["t1"].weight

    assert torch.equal(weight(1), weight(1))
    assert not torch.equal(weight(1), weight(2))


def reloaded(module):
    file = io.BytesIO()
    torch.save(module, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def with_new_data(ebc):
    ebc.embedding_bags["t1"].weight.data = torch.rand(4, 10).t()
    return ebc


def with_new_parameter(ebc):
    ebc.load_state_dict({name: torch.rand_like(each) for name, each in ebc.state_dict().items()}, assign=True)
    return ebc


@pytest.mark.parametrize(
    "change",
    [
        torch.nn.Module.half,
        torch.nn.Module.bfloat16,
        torch.nn.Module.share_memory,
        copy.deepcopy,
        reloaded,
        with_new_data,
        with_new_parameter,
    ],
)
def test_lookups_follow_what_torch_does_to_weights(change):
    ebc = change(Model(kjt.torch).ebc)
    ebc(example(kjt.torch))
    weight = ebc.embedding_bags["t1"].weight.data
    weight[1] = 7
    expected = torch.stack([weight[1].float(), *[weight[2:4].float().sum(0)] * 2])
    torch.testing.assert_close(ebc(example(kjt.torch))["t1"], expected)


@pytest.mark.parametrize("library", [kjt, kjt.torch])
def test_a_batch_follows_a_tensor_that_moves(library):
    values = torch.arange(100_000)
    batch = library.KeyedJaggedTensor(["a", "b"], values, lengths=[1, 99_999])
    piece, exported = batch.split([1, 1])[1], pa.table(batch)
    values.share_memory_()
    values[1] = -5
    assert batch.expand().values()[1] == piece.expand().values()[0] == -5
    assert exported["b"][0].as_py()[:2] == [1, 2]
    values.set_(torch.arange(3))
    with pytest.raises(ValueError, match="3 values"):
        batch.expand()


def test_a_tensor_that_changes_at_the_same_address_is_noticed():
    """As when one that share_memory_ has moved is replaced, and the allocator reuses its first place."""
    values = torch.tensor([1, 2])
    batch = kjt.torch.KeyedJaggedTensor(["a"], values, lengths=[2])
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(4, 4, "a")]).half()
    weight = ebc.embedding_bags["a"].weight
    for change in (torch.clone, torch.t, lambda data: data.view(torch.bfloat16)):
        weight.data = change(weight.data)
        assert torch.equal(ebc(batch)["a"][0], weight[1].float() + weight[2].float())
    values.data = values[:1]
    with pytest.raises(ValueError, match="1 value"):
        ebc(batch)


def test_nothing_is_copied_between_torch_and_numpy():
    values, weight = torch.arange(3), torch.rand(3, 2)
    assert kjt.torch.KeyedJaggedTensor(["a"], values, lengths=[3]).values() is values
    assert kjt.KeyedJaggedTensor(["a"], values, lengths=[3]).values().ctypes.data == values.data_ptr()
    ec = kjt.torch.EmbeddingCollection([kjt.EmbeddingConfig(3, 2, "a")], weights={"a": weight})
    assert ec.embeddings["a"].weight.data_ptr() == weight.data_ptr()


def test_containers_keep_gradients():
    values = torch.ones(3, 2, requires_grad=True)
    padded = kjt.torch.JaggedTensor(values, lengths=[1, 2]).to_padded_dense(1)
    (grouped,) = kjt.torch.KeyedTensor.regroup([kjt.torch.KeyedTensor(["a", "b"], [1, 1], values)], [["b"]])
    (padded.sum() + grouped.sum()).backward()
    assert values.grad.tolist() == [[1, 2], [1, 2], [0, 1]]


@pytest.mark.parametrize("data_type", list(kjt.DataType))
def test_files_load_as_modules(tmp_path, data_type):
    config = kjt.EmbeddingBagConfig(10, 8, "t1", data_type)
    ebc = kjt.torch.EmbeddingBagCollection([config], position_weights={"t1": [2, 3]})
    extra = {"bias": torch.rand(3).bfloat16()}
    kjt.torch.save(ebc, tmp_path / "model", extra=extra)
    loaded = kjt.torch.load(tmp_path / "model")
    torch.testing.assert_close(loaded.state_dict(), ebc.state_dict())
    torch.testing.assert_close(loaded.extra, extra)
    assert torch.equal(loaded(example(kjt)).values(), ebc(example(kjt)).values())
    assert kjt.load(tmp_path / "model").extra["bias"].tolist() == extra["bias"].tolist()


def test_data_loader_workers():
    ebc = Model(kjt.torch).ebc.requires_grad_(False)

    def collate(samples):
        values = torch.tensor(samples * 2)
        batch = kjt.torch.KeyedJaggedTensor(["t1", "t2"], values, lengths=torch.ones_like(values))
        return values, batch, ebc(batch)

    loaded = list(torch.utils.data.DataLoader(range(8), batch_size=2, num_workers=2, collate_fn=collate))
    assert len(loaded) == 4
    for values, batch, pooled in loaded:
        assert torch.equal(batch.values(), values)
        assert torch.equal(ebc(batch).values(), pooled.values())


@pytest.mark.parametrize("order", ["kjt, torch", "torch, kjt"])
def test_either_import_may_come_first(order):
    script = f"""import {order}
kjt.set_num_threads(2)
weight, ids = torch.rand(1000, 64), torch.randint(1000, (2000, 20))
expected = torch.nn.functional.embedding_bag(ids, weight)
torch.testing.assert_close(torch.from_numpy(kjt.embedding_bag(ids, weight)), expected)"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_torch_has_every_name():
    """Against the frozen record, but for the methods that torch's Module brings, and for mmap."""
    api = runpy.run_path(ROOT / "tests/python/test_api.py")
    module = "|".join(name for name in dir(torch.nn.Module()) if not name.startswith(("_", "forward")))
    of_module = re.compile(rf"Embedding(Bag)?Collection\.({module}|__call__|position_weights)\b")
    shared = types.SimpleNamespace(**vars(kjt.torch) | {"__all__": kjt.__all__})
    ours = {line.partition("(")[0]: line for line in api["describe"](shared)}
    for line in api["RECORD"].read_text().replace("prefix=None, mmap=False)", "prefix=None)").splitlines():
        name, _, arguments = re.sub(r"\)(  # of the class)?$", "", line).partition("(")
        if not of_module.match(line) and name != "Optimizer.state":  # a dict, which can be called as well
            positional, _, keywords = arguments.partition(", *")
            assert ours[name].startswith(f"{name}({positional}" if arguments else name)
            assert keywords in ours[name]


@pytest.mark.parametrize(
    "wrong", [torch.arange(2, device="meta"), torch.arange(2).to_sparse(), torch.ones(2) * 1j]
)
def test_tensors_that_cannot_be_read(wrong):
    with pytest.raises(ValueError, match="values"):
        kjt.torch.KeyedJaggedTensor(["a"], wrong, lengths=[2])


def test_arrow_tables_in_and_out():
    columns = {"a": [[1, 2], None, [3]], "b": [4, 5, 6], "w": [[0.5, 2.0], [], [3.0]]}
    table = pa.Table.from_batches(pa.table(columns).to_batches(2))
    batch = kjt.KeyedJaggedTensor.from_arrow(table, ["a", "b"], {"a": "w"})
    assert (batch.values().tolist(), batch.weights().tolist()) == ([1, 2, 3, 4, 5, 6], [0.5, 2, 3, 1, 1, 1])
    assert kjt.KeyedJaggedTensor.from_arrow(pa.table(batch.dedup())) == batch
    assert kjt.KeyedJaggedTensor.from_arrow(pa.Table.from_batches([], table.schema)).keys() == ["a", "b", "w"]


def test_a_stream_from_python_is_read_and_its_failure_reported():
    first = pa.record_batch({"a": ["1|2", "3"]})

    def batches():
        yield first
        raise RuntimeError("the disk is gone")

    spec = {"features": [{"name": "a", "split": "|"}]}
    reader = kjt.torch.Reader(spec, pa.RecordBatchReader.from_batches(first.schema, batches()), 1)
    assert next(reader).features.values().tolist() == [1, 2]
    with pytest.raises(OSError, match="the disk is gone"):
        list(reader)


def test_an_empty_stream_is_checked_and_typed_as_one_with_rows():
    empty = pa.schema({"a": pa.list_(pa.float32()), "text": pa.string()}).empty_table()

    def stream():
        return pa.RecordBatchReader.from_batches(empty.schema, [])

    assert kjt.KeyedJaggedTensor.from_arrow(stream(), ["a"]).values().dtype == "float32"
    with pytest.raises(KeyError, match="'b'"):
        kjt.KeyedJaggedTensor.from_arrow(stream(), ["b"])
    with pytest.raises(KeyError, match="'w'"):
        kjt.KeyedJaggedTensor.from_arrow(stream(), ["a"], {"a": "w"})
    with pytest.raises(ValueError, match="strings"):
        kjt.KeyedJaggedTensor.from_arrow(stream())


def test_bool8_is_zero_or_one():
    table = pa.table({"a": pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 2, -1], pa.int8()))})
    assert kjt.KeyedJaggedTensor.from_arrow(table).values().tolist() == [0, 1, 1]
    assert next(kjt.Reader({"features": [{"name": "a"}]}, table)).features.values().tolist() == [0, 1, 1]


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_extras_keep_torchs_types(tmp_path, dtype):
    path = tmp_path / "model.safetensors"
    extra = torch.arange(6.0).reshape(2, 3).T.to(getattr(torch, dtype))
    kjt.save(kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(2, 2, "t")]), path, extra={"x": extra})
    kjt.save(kjt.load(path), path)
    loaded = kjt.torch.load(path).extra["x"]
    assert loaded.dtype == extra.dtype
    assert loaded.tolist() == extra.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_out_rounds_as_torch_does_and_passes_gradients(dtype):
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(50, 24, "a")])
    ec = kjt.torch.EmbeddingCollection([kjt.EmbeddingConfig(50, 24, "a")])
    batch = kjt.torch.KeyedJaggedTensor(["a"], torch.arange(30), lengths=torch.full((10,), 3))
    for module, rows, read in (
        (ebc, 10, lambda result: result.values()),
        (ec, 30, lambda result: result["a"].values()),
    ):
        out = torch.empty(rows, 24, dtype=dtype)
        values = read(module(batch, out=out))
        assert values.data_ptr() == out.data_ptr()
        assert torch.equal(out, read(module(batch)).to(dtype))
        values.sum().backward()
        assert next(module.parameters()).grad[:, 0].tolist() == [1] * 30 + [0] * 20

        loss = read(module(batch, out=out)).square().sum()
        module(batch, out=out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        with pytest.raises(ValueError, match="must not require a gradient"):
            module(batch, out=out.requires_grad_())


def test_a_result_stays_on_the_cpu_under_another_default_device():
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(50, 24, "a")])
    batch = kjt.torch.KeyedJaggedTensor(["a"], torch.arange(30), lengths=torch.full((10,), 3))
    with torch.device("meta"):
        values = ebc(batch).values()
    assert torch.equal(values, ebc(batch).values())
