"""Under torch.compile, torch.export and torch.fx, and on the meta device, against the eager results."""

import copy
import io
import pickle
from unittest import mock

import draw
import kjt.torch as kjt
import pytest
import torch
import torchrec
from torch.testing import assert_close
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint
from torchrec.models.dlrm import DLRM

Batch = kjt.KeyedJaggedTensor
KEYS, ROWS, DIM = ["a", "b", "c"], draw.MIN_ROWS, 4
every_form = pytest.mark.parametrize("form", ["plain", "variable", "dedup"])


@pytest.fixture(autouse=True)
def _start_afresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(function, **options):
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


def batches(rng, count, form="plain", weighted=False, library=kjt):
    drawn = [draw.batch(rng, KEYS, form, size=rng.randint(2, 7), weighted=weighted) for _ in range(count)]
    for each in drawn:
        each.id_type, each.count_type = torch.int64, torch.int32
    return [each.to(library) for each in drawn]


def bags(weighted=False, device=None, **fields):
    tables = [
        kjt.EmbeddingBagConfig(ROWS, DIM, "s", feature_names=["b", "a"], **fields),
        kjt.EmbeddingBagConfig(ROWS, DIM, "t", feature_names=["c"], **fields),
    ]
    return kjt.EmbeddingBagCollection(tables, weighted, device)


def sequences(device=None, **fields):
    tables = [
        kjt.EmbeddingConfig(ROWS, 3, "s", feature_names=["b", "a"], **fields),
        kjt.EmbeddingConfig(ROWS, 5, "t", feature_names=["a"], **fields),
    ]
    return kjt.EmbeddingCollection(tables, device, need_indices=True)


def assert_same(ours, expected):
    """Containers by their leaves, and all else as it is."""
    (leaves, spec), (wanted, wanted_spec) = pytree.tree_flatten(ours), pytree.tree_flatten(expected)
    assert spec == wanted_spec
    for leaf, other in zip(leaves, wanted, strict=True):
        if isinstance(other, torch.Tensor):
            assert_close(leaf, other, check_dtype=other.is_floating_point())
        else:
            assert leaf == other


# ---- Pytrees ----


@every_form
@pytest.mark.cases(30)
def test_containers_are_pytrees(rng, form):
    batch = draw.batch(rng, form=form).to(kjt)
    keyed = kjt.KeyedTensor(["x", "y"], [1, 2], torch.rand(3, 2), key_dim=0)
    for container in (batch, batch[batch.keys()[0]], keyed):
        leaves, spec = pytree.tree_flatten(container)
        assert any(leaf is container.values() for leaf in leaves)
        again = pytree.tree_unflatten(leaves, pytree.treespec_loads(pytree.treespec_dumps(spec)))
        assert pickle.loads(pickle.dumps(again)) == again == container
        assert pytree.tree_leaves(pytree.tree_map(lambda _: "any", container))[0] == "any"
    assert kjt.unflatten_kjt_list(*kjt.flatten_kjt_list([batch, batch.expand()])) == [batch, batch]


def test_leaves_are_checked_when_they_are_first_used():
    batch = pytree.tree_map_only(torch.Tensor, lambda leaf: leaf * 2, Batch(["a"], [1, 2], lengths=[2]))
    with pytest.raises(ValueError, match="is 4"):
        batch.length_per_key()


# ---- torch.compile ----


def operations(batch):
    pieces, jagged = batch.split([1, 0, 2]), batch["b"]
    return [
        (batch.keys(), batch.stride(), batch.stride_per_key(), batch.offset_per_key(), batch.offsets()),
        (batch.permute([2, 0, 2]), batch.select_keys(["c"]), pieces[0], Batch.concat(pieces[::-2])),
        (batch.expand(), batch.to_dict(), Batch.from_jt_dict({"x": jagged, "y": jagged}).expand().values()),
        (jagged.expand(), jagged.to_padded_dense(), jagged.to_padded_dense_weights(3, -1.0)),
    ]


@every_form
@pytest.mark.cases(15)
def test_operations_on_parts_give_what_the_library_does(rng, form):
    """A graph without a compiler, which is quick enough for many cases."""
    (batch,) = batches(rng, 1, form, weighted=True)
    expected, _ = operations(batch), pytree.tree_flatten(batch)
    with mock.patch("kjt.torch._tracing.is_dynamo_compiling", return_value=True):
        traced = operations(batch)
    assert_same(traced, expected)


@pytest.mark.parametrize("form", ["plain", "dedup"])
def test_operations_compile(rng, form):
    function = compiled(operations, dynamic=True)
    for batch in batches(rng, 2, form, weighted=True):
        assert_same(function(batch), operations(batch))


@pytest.mark.parametrize("form", ["plain", "dedup"])
def test_operations_by_sample_compile(rng, form):
    def by_sample(batch):
        return batch.select(torch.tensor([1, 0, 1])), batch.dedup(), batch.dedup([["c", "a"]])

    (batch,) = batches(rng, 1, form, weighted=True)
    assert_same(compiled(by_sample)(batch), by_sample(batch))


class Everything(torch.nn.Module):
    """Each kind of lookup, and each kind of parameter."""

    def __init__(self):
        super().__init__()
        config = kjt.EmbeddingBagConfig(
            ROWS, DIM, "p", feature_names=["a", "c"], pooling="mean", padding_idx=1
        )
        self.by_place = kjt.EmbeddingBagCollection([config], True, position_weights={"a": torch.rand(20)})
        self.processed = kjt.FeatureProcessedEmbeddingBagCollection(
            bags(weighted=True), {key: kjt.PositionWeightedModule(20) for key in KEYS}
        )
        self.sequences = sequences()
        self.regroup = kjt.KTRegroupAsDict([["a", "b"], ["c"]], ["x", "y"])
        self.rows = torch.nn.Parameter(torch.rand(ROWS, DIM))

    def forward(self, batch):
        groups, rows = self.regroup([self.processed(batch)]), self.sequences(batch)["a@t"]
        pooled = kjt.embedding_bag(batch.values(), self.rows, batch.offsets(), include_last_offset=True)
        parts = groups["x"], self.by_place(batch)["c"], self.by_place(batch)["a"], rows.to_padded_dense(2)
        return sum(each.sin().sum() for each in (*parts, pooled, kjt.embedding(rows.weights(), self.rows)))


def test_gradients_compile(rng):
    model = Everything()
    function = compiled(model)
    (batch,) = batches(rng, 1, "dedup", weighted=True)
    inputs = [*model.parameters(), batch.weights().requires_grad_()]
    ours, eager = function(batch), model(batch)
    assert_close(ours, eager)
    assert_close(*(torch.autograd.grad(each, inputs, allow_unused=True) for each in (ours, eager)))


def test_a_batch_may_be_made_inside_and_is_checked_there():
    ebc = bags(data_type="int8")
    function = compiled(lambda values, lengths: ebc(Batch.from_lengths_sync(KEYS, values, lengths)))
    values, lengths = torch.tensor([1, 2, 3]), torch.tensor([2, 0, 1])
    assert function(values, lengths) == ebc(Batch(KEYS, values, lengths=lengths))
    with pytest.raises(ValueError, match="add up to 2"):
        function(values, lengths.clamp(max=1))
    with pytest.raises(IndexError, match="100"):
        function(values * 100, lengths)


@pytest.mark.parametrize(
    "strides", [{"stride_per_key": [1, 3]}, {"stride_per_key": [2, 2]}, {"stride_per_key_per_rank": []}]
)
def test_a_batch_made_inside_reads_its_strides_as_outside(strides):
    def make(values, lengths):
        batch = Batch(["a", "b"], values, lengths=lengths, **strides)
        return batch["a"], batch.variable_stride_per_key()

    given = torch.arange(4), torch.ones(4, dtype=torch.int32)
    assert_same(compiled(make)(*given), make(*given))


def test_a_batch_that_inference_mode_has_read_still_trains(rng):
    batch = batches(rng, 1, weighted=True)[0].permute([2, 1, 0])
    with torch.inference_mode():
        read = [batch.values(), *pytree.tree_leaves(batch)]
    assert not any(each.is_inference() for each in read if each is not None)
    torch.nn.Embedding(ROWS, 2)(batch.values()).sum().backward()


def test_batches_of_any_size_share_a_graph(rng):
    ebc, graphs = bags(), []
    function = torch.compile(
        ebc, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True, dynamic=True
    )
    for batch in batches(rng, 6, "dedup"):
        assert function(batch) == ebc(batch)
    assert len(graphs) == 1


def test_each_of_two_like_lookups_reaches_the_optimizer(rng):
    ebc, (batch,) = bags(), batches(rng, 1)
    optimizer, pending = kjt.Optimizer(ebc), []

    def twice(batch):
        return (ebc(batch).values() + ebc(batch).values()).sum()

    for function in (twice, compiled(twice)):
        optimizer.zero_grad()
        function(batch).backward()
        pending.append(optimizer.pending())
    assert_close(*pending)
    assert all(each.grad is None for each in ebc.parameters())


def test_a_vocabulary_grows_under_compile(rng):
    models = [bags(vocabulary=kjt.Vocabulary(), seed=1) for _ in range(2)]
    optimizers, data = [kjt.Optimizer(each, "adagrad", 0.1) for each in models], batches(rng, 4)
    for function, optimizer in zip((models[0], compiled(models[1], dynamic=True)), optimizers, strict=True):
        for batch in data:
            function(batch).values().cos().sum().backward()
            optimizer.step()
    assert len(models[1].vocabulary("s")) > 0
    assert_close(models[1].state_dict(), models[0].state_dict())
    with pytest.raises(ValueError, match=r"kjt\.save"):
        torch.export.export(models[0], (data[0],))


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_each_lookup_admits_once(wrap):
    batch = Batch(KEYS, torch.tensor([7, 8, 9]), lengths=torch.tensor([1, 1, 1]))
    ebc = bags(vocabulary=kjt.Vocabulary(min_count=4))
    optimizer = kjt.Optimizer(ebc)
    twice = wrap(lambda: ebc(batch).values() + ebc(batch).values())
    recomputed = wrap(lambda: checkpoint(lambda: ebc(batch).values().sin(), use_reentrant=False))
    with torch._dynamo.config.patch(recompile_limit=1):
        for function, size in ((twice, 0), (recomputed, 0), (recomputed, 1)):
            function().sum().backward()
            optimizer.step()
            assert len(ebc.vocabulary("t")) == size


def test_what_cannot_be_traced_runs_between_graphs(rng):
    ebc, (batch,) = bags(), batches(rng, 1)

    def function(batch):
        doubled = Batch.concat_batches([batch.permute([2, 1, 0])] * 2)
        return ebc(kjt.transforms.keep_last(Batch.from_bytes(doubled.to_bytes()), 2)).values()

    assert_close(torch.compile(function, backend="eager")(batch), function(batch))


def test_each_operator_agrees_with_its_fake_kernel_and_schema(rng):
    model, (batch,), calls = Everything(), batches(rng, 1, "dedup", weighted=True), {}

    class Recorder(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if getattr(target, "namespace", None) == "kjt":
                calls.setdefault(target, args)
            return super().call_function(target, args, kwargs)

    class Wider(torch.nn.Module):
        def forward(self, batch):
            return model(batch.select(slice(1, None)).dedup())

    with torch.no_grad():
        Recorder(torch.export.export(Wider(), (batch,)).module()).run(batch)
    assert len(calls) == 6
    for operator, arguments in calls.items():
        torch.library.opcheck(operator, arguments, test_utils=("test_schema", "test_faketensor"))


# ---- A DLRM, from start to end ----


def dlrm():
    torch.manual_seed(1)
    model = DLRM(bags(), 3, [8, DIM], [8, 1])
    sparse = kjt.Optimizer(model.sparse_arch.embedding_bag_collection, "adam", 0.05)
    optimizers = sparse, torch.optim.Adam(model.parameters(), 0.01)
    return model, *optimizers, *(torch.optim.lr_scheduler.ExponentialLR(each, 0.8) for each in optimizers)


def train(function, parts, data):
    losses = []
    for dense, batch, labels in data:
        loss = torch.nn.functional.binary_cross_entropy_with_logits(function(dense, batch)[:, 0], labels)
        parts[2].zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parts[0].parameters(), 0.1)
        for each in parts[1:]:
            each.step()
        losses.append(loss.item())
    return losses


def samples(rng, count, form="plain", library=kjt):
    drawn = batches(rng, count, form, library=library)
    return [(torch.randn(each.stride(), 3), each, torch.rand(each.stride()).round()) for each in drawn]


@pytest.mark.parametrize(("form", "library"), [("dedup", kjt), ("plain", torchrec)])
def test_a_dlrm_trains_compiled_and_resumes(rng, form, library):
    data, eager, first, second = samples(rng, 12, form, library), dlrm(), dlrm(), dlrm()
    losses = train(compiled(first[0], dynamic=True), first, data[:6])
    checkpoint = io.BytesIO()
    torch.save([each.state_dict() for each in first], checkpoint)
    for part, state in zip(second, torch.load(io.BytesIO(checkpoint.getvalue())), strict=True):
        part.load_state_dict(state)
    losses += train(compiled(second[0], dynamic=True), second, data[6:])
    assert_close(losses, train(eager[0], eager, data), rtol=1e-5, atol=1e-6)
    assert_close(second[0].state_dict(), eager[0].state_dict())
    assert (second[1].settings.steps, second[1].lr) == (12, pytest.approx(0.05 * 0.8**12))


def dynamic(*inputs):
    """Every size but those that the number of keys or features sets."""
    shapes = torch.export.ShapesCollection()
    for path, leaf in pytree.tree_leaves_with_path(inputs):
        name = pytree.keystr(path)
        if leaf is not None and "stride" not in name:
            shapes[leaf] = {int("inverse" in name): torch.export.Dim.DYNAMIC}
    return shapes


@pytest.mark.parametrize(("form", "strict"), [("plain", False), ("dedup", False), ("dedup", True)])
def test_a_dlrm_is_exported_with_any_number_of_ids(rng, form, strict):
    parts, data = dlrm(), samples(rng, 5, form)
    train(parts[0], parts, data[:2])
    program = torch.export.export(parts[0], data[0][:2], dynamic_shapes=dynamic(*data[0][:2]), strict=strict)
    program.example_inputs, file = None, io.BytesIO()
    torch.export.save(program.run_decompositions({}), file)
    loaded = torch.export.load(io.BytesIO(file.getvalue())).module()
    for dense, batch, _ in data[1:]:
        assert_close(program.module()(dense, batch), parts[0](dense, batch))
        assert_close(loaded(dense, batch), parts[0](dense, batch))


def test_every_lookup_is_exported(rng):
    model, (first, *others) = Everything(), batches(rng, 3, "dedup", weighted=True)
    exported = torch.export.export(model, (first,), dynamic_shapes=dynamic(first)).module()
    for batch in others:
        assert_close(exported(batch), model(batch))


def test_an_exported_program_takes_one_sample_but_no_other_form(rng):
    ebc, (batch,) = bags(), batches(rng, 1)
    sizes = [[torch.export.Dim("ids")], None, [3 * torch.export.Dim("samples")], None, None, None]
    exported = torch.export.export(ebc, (batch,), dynamic_shapes=[sizes]).module(check_guards=False)
    for other in (batch.select([0]), Batch(KEYS, [], lengths=torch.zeros(6, dtype=torch.int32))):
        assert exported(other) == ebc(other)
    with pytest.raises(ValueError, match="inverse indices"):
        exported(batch.dedup())


# ---- torch.fx ----


@pytest.mark.parametrize("trace", [torch.fx.symbolic_trace, torchrec.fx.symbolic_trace])
@pytest.mark.parametrize(
    "make",
    [
        Everything,
        bags,
        sequences,
        lambda: kjt.PositionWeightedModuleCollection({"a": 20}),
        kjt.ComputeKJTToJTDict,
    ],
)
def test_modules_are_traced_by_fx(rng, trace, make):
    module = make()
    graph = copy.deepcopy(trace(module))
    for batch in batches(rng, 2, "dedup", weighted=True):
        assert_same(graph(batch), module(batch))


def test_containers_are_made_in_an_fx_graph():
    def build(padded, lengths):
        jagged = kjt.JaggedTensor.from_dense_lengths(padded, lengths)
        first = Batch(["a"], jagged.values(), lengths=jagged.lengths())
        both = Batch.concat([first, Batch.from_jt_dict({"b": jagged})])
        keyed = kjt.KeyedTensor.from_tensor_list(["x", "y"], [padded, padded + 1])
        return both, kjt.kjt_is_equal(both, first), kjt.regroup_kts([keyed], [["y"]])

    given = torch.rand(2, 3), torch.tensor([1, 3])
    for function in (build, kjt.JaggedTensor.from_dense_lengths):
        assert_same(torch.fx.symbolic_trace(function)(*given), function(*given))


def test_a_traced_model_keeps_its_optimizer(rng):
    (model, optimizer, *_), ((dense, batch, _),) = dlrm(), samples(rng, 1)
    torchrec.fx.symbolic_trace(model)(dense, batch).sum().backward()
    assert len(optimizer.pending()["s"][0]) > 0


# ---- The meta device ----


@pytest.mark.parametrize("make", [bags, sequences])
@pytest.mark.parametrize("data_type", ["fp32", "bf16", "int8"])
def test_a_collection_starts_on_the_meta_device(rng, make, data_type):
    (batch,), real = batches(rng, 1), make(data_type=data_type, seed=3)
    with torch.device("meta"):
        blank = make(data_type=data_type, seed=3)
    assert blank.device.type == make(device="meta").device.type == "meta"
    with pytest.raises(ValueError, match="to_empty"):
        blank(batch)

    loaded = copy.deepcopy(blank)
    loaded.load_state_dict(real.state_dict(), assign=True)
    blank.to_empty(device="cpu").reset_parameters()
    assert blank.device.type == "cpu"
    assert blank(batch) == loaded(batch) == real(batch)


def test_position_weights_outlast_to_empty():
    tables, given = [kjt.EmbeddingBagConfig(ROWS, DIM, "a")], list(range(1, 65))
    blank = kjt.EmbeddingBagCollection(tables, device="meta", position_weights={"a": given})
    blank.to_empty(device="cpu").reset_parameters()
    assert blank.position_weights["a"].tolist() == given


def test_torchrec_materialises_a_collection():
    blank = bags(device="meta", seed=3)
    torchrec.distributed.utils.init_parameters(blank, torch.device("cpu"))
    assert_close(blank.state_dict(), bags(seed=3).state_dict())


def test_a_blank_collection_takes_no_memory():
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(2**36, 512, "a")], device="meta")
    assert ebc.embedding_bags["a"].weight.shape == (2**36, 512)


def test_meta_batches_give_shapes(rng):
    (real,) = batches(rng, 1, weighted=True)
    batch = copy.deepcopy(real.to("meta"))
    pooled = bags(True, "meta")(batch)
    assert (pooled.values().shape, pooled.device().type) == ((real.stride(), 3 * DIM), "meta")
    assert sequences("meta")(batch)["a@t"].values().shape == (batch.length_per_key()[0], 5)
    assert Batch.from_jt_dict(batch.to_dict()).permute([2, 1, 0]).values().shape == real.values().shape
    assert kjt.regroup_kts([pooled], [["a", "c"]])[0].shape == (real.stride(), 2 * DIM)
    with pytest.raises(ValueError, match="meta device"):
        batch.to_bytes()
