"""Each public name of TorchRec's tensors and modules agrees with kjt's, or stands in docs/torchrec.md."""

import importlib
import inspect
import re
from pathlib import Path

import draw
import kjt.torch as kjt
import pytest
import tensordict
import torch
import torchrec
from compare import same, same_batch, same_jagged, same_pooled
from programs import ROOT
from torch import tensor
from torch.testing import assert_close

LIBRARIES = (kjt, torchrec)
MODULES = [
    "sparse.jagged_tensor",
    "modules.embedding_configs",
    "modules.embedding_modules",
    "modules.feature_processor",
    "modules.feature_processor_",
    "modules.fp_embedding_modules",
    "modules.regroup",
]
every_form = pytest.mark.parametrize("form", ["plain", "variable", "dedup"])


def both(path):
    """kjt's and TorchRec's, by the same path."""
    module, _, name = path.rpartition(".")
    return [getattr(importlib.import_module(f"{each.__name__}.{module}"), name) for each in LIBRARIES]


# ---- The list ----


def public_names(module):
    """Of what TorchRec defines there, with the members of its classes that torch did not give them."""
    for name, found in vars(module).items():
        if name.startswith("_") or not (
            name.isupper() or getattr(found, "__module__", None) == module.__name__
        ):
            continue
        yield (name,)
        for base in getattr(found, "__mro__", ()):
            if base.__module__.startswith("torchrec."):
                members = {*vars(base), *getattr(base, "__annotations__", ())}
                yield from ((name, each) for each in sorted(members) if not each.startswith("_"))


def find(module, path):
    for name in path:
        if name in getattr(module, "__dataclass_fields__", ()):
            return name
        module = getattr(module, name, None)
    return module


def arguments(function):
    if not (inspect.isfunction(function) or inspect.ismethod(function) or inspect.isclass(function)):
        return []
    found = inspect.signature(function.__init__ if inspect.isclass(function) else function).parameters
    return [name for name in found if name not in ("self", "args", "kwargs", "kwds")]


@pytest.mark.parametrize("path", MODULES)
def test_every_name_is_compared_or_listed(path):
    ours, theirs = (importlib.import_module(f"{each.__name__}.{path}") for each in LIBRARIES)
    listed = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (ROOT / "docs/torchrec.md").read_text()))))
    compared = set(
        re.findall(r"\w+", "".join(each.read_text() for each in Path(__file__).parent.glob("*.py")))
    )
    for name in public_names(theirs):
        own, other = find(ours, name), find(theirs, name)
        if own is None:
            assert name[0] in listed if find(ours, name[:1]) is None else name[-1] in listed, (
                f"{name} is missing"
            )
            continue
        assert name[-1] in compared | listed, f"{name} is in no test"
        assert hasattr(kjt, name[0])
        if name[0].endswith("Config"):  # which takes the later ones by keyword alone
            assert set(arguments(other)) <= set(arguments(own)), name
        elif not hasattr(torch.nn.Module, name[-1]) or name[-1] == "forward":
            assert arguments(own)[: len(arguments(other))] == arguments(other), name


def test_the_classes_are_related_as_torchrecs_are():
    pairs = [
        ("embedding_modules", "EmbeddingBagCollection", "EmbeddingBagCollectionInterface"),
        ("embedding_modules", "EmbeddingCollection", "EmbeddingCollectionInterface"),
        ("embedding_configs", "EmbeddingConfig", "BaseEmbeddingConfig"),
        ("feature_processor", "PositionWeightedModule", "BaseFeatureProcessor"),
        ("feature_processor", "PositionWeightedProcessor", "BaseGroupedFeatureProcessor"),
        ("feature_processor_", "PositionWeightedModule", "FeatureProcessor"),
        ("feature_processor_", "PositionWeightedModuleCollection", "FeatureProcessorsCollection"),
        ("fp_embedding_modules", "FeatureProcessorDictWrapper", "FeatureProcessorsCollection"),
    ]
    for module, child, parent in pairs:
        assert all(map(issubclass, both(f"modules.{module}.{child}"), both(f"modules.{module}.{parent}")))


# ---- Tensors ----


@pytest.mark.parametrize("form", ["plain", "variable"])
@pytest.mark.cases(40)
def test_text(rng, form):
    batch = draw.batch(rng, form=form)
    ours, theirs = (batch.to(each) for each in LIBRARIES)
    key, rows = rng.choice(ours.keys()), torch.rand(3, 2)
    assert (str(ours), str(ours[key])) == (str(theirs), str(theirs[key]))
    for make in (
        lambda library: library.JaggedTensor(rows, lengths=tensor([1, 0, 2])),
        lambda library: library.KeyedTensor(["a", "b"], [1, 1], rows),
        lambda library: library.KeyedTensor([], [], torch.Tensor()),
        lambda library: library.KeyedJaggedTensor([], torch.Tensor()),
    ):
        assert str(make(kjt)) == str(make(torchrec))


@pytest.mark.cases(100)
def test_close_equality(rng):
    batch = draw.batch(rng, weighted=True).arguments()
    change = rng.choice(["values", "weights", "weights", "keys", "none"])
    other = dict(batch)
    if change == "keys":
        other["keys"] = batch["keys"][::-1]
    elif change != "none":
        other[change] = batch[change] + (1 if change == "values" else rng.choice([1e-9, 0.1]))

    def answers(library, kjt_is_equal, jt_is_equal):
        a, b = (library.KeyedJaggedTensor(**each) for each in (batch, other))
        key = batch["keys"][0]
        return kjt_is_equal(a, b), jt_is_equal(a[key], b[key]), kjt_is_equal(a, key), jt_is_equal(a, a[key])

    functions = both("sparse.jagged_tensor.kjt_is_equal"), both("sparse.jagged_tensor.jt_is_equal")
    ours, theirs = map(answers, LIBRARIES, *functions)
    assert ours == theirs


@pytest.mark.parametrize("form", ["plain", "variable"])
@pytest.mark.cases(30)
def test_modules_between_batches_and_dicts(rng, form):
    batch = draw.batch(rng, form=form)
    there, back = (
        both(f"sparse.jagged_tensor.{name}") for name in ("ComputeKJTToJTDict", "ComputeJTDictToKJT")
    )
    same_batch(*(b()(t()(batch.to(library))) for library, t, b in zip(LIBRARIES, there, back, strict=True)))


@every_form
@pytest.mark.cases(30)
def test_buffers_take_copies(rng, form):
    batch = draw.batch(rng, form=form)
    for part, compare in ((lambda each: each, same_batch), (lambda each: each[each.keys()[0]], same_jagged)):
        sources = [part(batch.to(library)) for library in LIBRARIES]
        buffers = [type(each).empty_like(each, torch.device("cpu")) for each in sources]
        compare(*(buffer.copy_(source) for buffer, source in zip(buffers, sources, strict=True)))
        assert buffers[0] == sources[0]
        assert (
            not len(buffers[0].values()) or buffers[0].values().data_ptr() != sources[0].values().data_ptr()
        )


@pytest.mark.parametrize("form", ["plain", "uneven", "variable"])
@pytest.mark.cases(30)
def test_an_exchange_between_ranks(rng, form):
    keys, size, weighted, is_variable = draw.keys(rng), rng.randint(1, 4), draw.coin(rng), form == "variable"
    sizes = [size, size + (form == "uneven")]
    ranks = [draw.batch(rng, keys, "variable" if is_variable else "plain", each, weighted) for each in sizes]
    for each in ranks:
        each.id_type = each.count_type = torch.int64
    recat = torchrec.distributed.dist_data._get_recat(len(keys), 2, 1, None, None if is_variable else sizes)

    def exchange(library):
        sent = [each.to(library) for each in ranks]
        tensors = [torch.cat(each) for each in zip(*(batch.dist_tensors() for batch in sent), strict=True)]
        batch = library.KeyedJaggedTensor.dist_init(keys, tensors, is_variable, 2, recat, sizes)
        facts = sent[0].dist_labels(), sent[0].dist_splits([1, len(keys) - 1]), batch.stride_per_key()
        return batch, facts

    (ours, our_facts), (theirs, their_facts) = map(exchange, LIBRARIES)
    same_jagged(ours, theirs)
    assert our_facts == their_facts


def test_what_serves_a_gpu_is_idle():
    batch = batch_of(kjt)
    for container in (batch, batch["a"], keyed(kjt)):
        container.record_stream(torch.cpu.current_stream())
        assert container.pin_memory() is container.to("cpu", non_blocking=True) is container


EMPTY = {
    "lengths": lambda library: library.KeyedJaggedTensor(["a"], tensor([]), lengths=tensor([])),
    "offsets": lambda library: library.KeyedJaggedTensor(["a"], torch.Tensor(), offsets=torch.Tensor()),
    "by key": lambda library: library.KeyedJaggedTensor(["a", "b"], tensor([]), lengths=tensor([[], []])),
    "no ranks": lambda library: library.KeyedJaggedTensor(
        ["a"], tensor([]), lengths=tensor([]), stride_per_key_per_rank=[[]]
    ),
    "no ids": lambda library: library.KeyedJaggedTensor(["a"], tensor([]), tensor([]), tensor([0, 0])),
    "no keys": lambda library: library.KeyedJaggedTensor([], tensor([]), lengths=tensor([])),
}


@pytest.mark.parametrize("kind", EMPTY)
def test_empty_tensors(kind):
    ours, theirs = map(EMPTY[kind], LIBRARIES)
    assert (ours.keys(), ours.stride()) == (theirs.keys(), theirs.stride())
    same([ours.values(), ours.weights_or_none()], [theirs.values(), theirs.weights_or_none()])
    assert list(ours.to_dict()) == ours.keys()
    assert kjt.KeyedJaggedTensor.concat([ours, ours]).length_per_key() == [0] * 2 * len(ours.keys())
    if ours.keys():
        ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(3, 2, "a")])
        ec = kjt.EmbeddingCollection([kjt.EmbeddingConfig(3, 2, "a")])
        assert ebc(ours).values().tolist() == [[0, 0]] * ours.stride()
        (ebc(ours).values().sum() + ec(ours)["a"].values().sum()).backward()
        assert kjt.JaggedTensor(tensor([]), lengths=tensor([])).to_dense() == []


# ---- Errors ----


def batch_of(library, keys="ab", values=(1, 2, 3), lengths=(1, 2), **others):
    return library.KeyedJaggedTensor(list(keys), tensor(values), lengths=tensor(lengths), **others)


def pool(library, batch, weighted=False):
    return library.EmbeddingBagCollection([library.EmbeddingBagConfig(4, 2, "a")], weighted)(batch)


def gather(library, batch):
    return library.EmbeddingCollection([library.EmbeddingConfig(4, 2, "a")])(batch)


def keyed(library, rows=1):
    return library.KeyedTensor([f"k{rows}"], [2], torch.ones(rows, 2))


def module(library, path):
    return both(f"modules.{path}")[LIBRARIES.index(library)]


WRONG = {
    "float lengths": lambda lib: batch_of(lib, lengths=(1.0, 2.0)),
    "float offsets": lambda lib: lib.JaggedTensor(torch.ones(2), offsets=tensor([0.0, 2.0])),
    "no bags": lambda lib: lib.JaggedTensor(torch.ones(2)),
    "no bags in a batch": lambda lib: lib.KeyedJaggedTensor(["a"], torch.ones(2)).lengths(),
    "no weights": lambda lib: batch_of(lib).weights(),
    "no weights in a key": lambda lib: batch_of(lib)["a"].weights(),
    "no inverse": lambda lib: batch_of(lib).inverse_indices(),
    "no key": lambda lib: batch_of(lib)["z"],
    "lengths that do not divide": lambda lib: batch_of(lib, lengths=(1, 1, 1)).to_dict(),
    "lengths that do not add up": lambda lib: batch_of(lib, lengths=(1, 1)).to_dict(),
    "permute": lambda lib: batch_of(lib).permute([2]),
    "split": lambda lib: batch_of(lib).split([1, 2]),
    "concat nothing": lambda lib: lib.KeyedJaggedTensor.concat([]),
    "concat strides": lambda lib: lib.KeyedJaggedTensor.concat([batch_of(lib), batch_of(lib, "c")]),
    "concat weights": lambda lib: lib.KeyedJaggedTensor.concat(
        [batch_of(lib), batch_of(lib, weights=torch.ones(3))]
    ),
    "empty dict": lambda lib: lib.KeyedJaggedTensor.from_jt_dict({}),
    "dense lengths": lambda lib: lib.JaggedTensor.from_dense_lengths(torch.ones(2, 2), tensor([1, 1, 1])),
    "dense bags": lambda lib: lib.JaggedTensor.from_dense([torch.ones(1, 2), torch.ones(1, 3)]),
    "text of cubes": lambda lib: str(lib.JaggedTensor(torch.ones(1, 1, 1), lengths=tensor([1]))),
    "copy": lambda lib: batch_of(lib).copy_(batch_of(lib, values=(1, 2), lengths=(1, 1))),
    "id": lambda lib: pool(lib, batch_of(lib, values=(4, 0, 0))),
    "id in a sequence": lambda lib: gather(lib, batch_of(lib, values=(-1, 0, 0))),
    "float ids": lambda lib: pool(lib, batch_of(lib, values=(1.0, 0.0, 0.0))),
    "feature": lambda lib: pool(lib, batch_of(lib, "yz")),
    "unweighted": lambda lib: pool(lib, batch_of(lib), weighted=True),
    "two tables of a name": lambda lib: lib.EmbeddingBagCollection([lib.EmbeddingBagConfig(4, 2, "a")] * 2),
    "no pooling": lambda lib: lib.EmbeddingBagCollection(
        [lib.EmbeddingBagConfig(4, 2, "a", pooling=lib.PoolingType.NONE)]
    ),
    "negative rows": lambda lib: lib.EmbeddingBagCollection([lib.EmbeddingBagConfig(4, -2, "a")]),
    "block": lambda lib: keyed(lib)["z"],
    "widths": lambda lib: lib.KeyedTensor(["a"], [3], torch.ones(1, 2)).to_dict(),
    "blocks of other heights": lambda lib: lib.KeyedTensor.from_tensor_list(
        ["ab"] * 2, [torch.ones(1, 2), torch.ones(2, 2)]
    ),
    "group": lambda lib: lib.KeyedTensor.regroup([keyed(lib)], [["z"]]),
    "groups of other heights": lambda lib: lib.KeyedTensor.regroup(
        [keyed(lib), keyed(lib, 2)], [["k1", "k2"]]
    ),
    "group names": lambda lib: lib.KeyedTensor.regroup_as_dict([keyed(lib)], [["k1"]], []),
    "module's group names": lambda lib: module(lib, "regroup.KTRegroupAsDict")([["k1"]], []),
    "nothing to regroup": lambda lib: module(lib, "regroup.KTRegroupAsDict")([["k1"]], ["x"])([]),
    "long bag": lambda lib: module(lib, "feature_processor_.PositionWeightedModule")(1)(batch_of(lib)["b"]),
    "no positions": lambda lib: module(lib, "feature_processor_.PositionWeightedModuleCollection")({"a": 0}),
    "processors": lambda lib: module(lib, "fp_embedding_modules.FeatureProcessedEmbeddingBagCollection")(
        lib.EmbeddingBagCollection([lib.EmbeddingBagConfig(4, 2, "a")], True), {}
    ),
    "dtype": lambda lib: module(lib, "embedding_configs.dtype_to_data_type")(torch.bool),
}


@pytest.mark.parametrize("kind", WRONG)
def test_an_error_is_one_that_torchrecs_users_catch(kind):
    with pytest.raises(Exception) as theirs:  # noqa: PT011
        WRONG[kind](torchrec)
    with pytest.raises(theirs.type):
        WRONG[kind](kjt)


# ---- Regrouping ----


@pytest.mark.cases(60)
def test_regrouping(rng):
    size, names = rng.randint(1, 5), [[f"{key}_{part}" for key in draw.keys(rng)] for part in range(2)]
    widths = [[rng.randint(1, 9) for _ in keys] for keys in names]
    matrices = [torch.randn(size, sum(each), requires_grad=True) for each in widths]
    groups = [rng.choices(names[0] + names[1], k=rng.randint(1, 5)) for _ in range(2)]
    data_type = rng.choice([None, "FP16", "BF16"])

    def regroup(library):
        inputs = list(map(library.KeyedTensor, names, widths, matrices))
        tensors = library.sparse.jagged_tensor
        as_dict = module(library, "regroup.KTRegroupAsDict")(
            groups, ["x", "y"], data_type and library.DataType[data_type]
        )
        as_dict.clear_cache()
        by_plan = module(library, "regroup.PermuteMultiEmbedding")(groups)
        assert by_plan(matrices) is matrices
        plan = tensors._kt_regroup_arguments(matrices[0], names, widths, groups)
        by_plan.init_tensors(*plan)
        by_plan.set_device("cpu")
        results = [*tensors.regroup_kts(inputs, groups), *tensors.permute_multi_embedding(inputs, groups)]
        results += [*by_plan(matrices), *as_dict(inputs).values(), *as_dict.embedding_cast(matrices)]
        return results, plan

    assert_close(regroup(kjt), regroup(torchrec), rtol=0, atol=0)


# ---- Configs and collections ----


@pytest.mark.parametrize("groups", [[["k2"], ["k1"]], [["k1"]], [["k1", "k1"]], [["k1", "k2"], ["k1"]]])
def test_the_private_helpers_of_regrouping(groups):
    def results(library):
        inputs = [library.KeyedTensor(["k1", "k2"], [1, 2], torch.arange(6.0).view(2, 3))]
        tensors = library.sparse.jagged_tensor
        once = tensors._all_keys_used_once(inputs, groups)
        regroup = tensors._fbgemm_permute_pooled_embs if once else tensors._regroup_keyed_tensors
        return once, list(regroup(inputs, groups))

    assert_close(*map(results, LIBRARIES))


def test_types_in_torchs_terms():
    to_dtype, from_dtype, to_text, bits = (
        both(f"modules.embedding_configs.{name}")
        for name in ("data_type_to_dtype", "dtype_to_data_type", "pooling_type_to_str", "DATA_TYPE_NUM_BITS")
    )
    for theirs in torchrec.DataType:
        assert to_dtype[0](theirs) == to_dtype[1](theirs)
    for ours in kjt.DataType:
        dtype = to_dtype[0](ours)
        assert from_dtype[0](dtype).name == from_dtype[1](dtype).name == ours.name
        assert bits[0][ours] == bits[1][torchrec.DataType[ours.name]]
    for name in ("SUM", "MEAN"):
        assert to_text[0](kjt.PoolingType[name]) == to_text[1](torchrec.PoolingType[name])


def test_configs():
    fields = {"need_pos": True, "input_dim": 3, "total_num_buckets": 2, "num_embeddings_post_pruning": 5}
    fields |= {"enable_embedding_update": True, "stash_weights": True, "virtual_table_eviction_policy": None}
    ours, theirs = (
        each.EmbeddingBagConfig(9, 2, "t", feature_names=["a", "b"], **fields) for each in LIBRARIES
    )
    for fact in ("get_weight_init_max", "get_weight_init_min", "num_features"):
        assert getattr(ours, fact)() == getattr(theirs, fact)()
    (converted,) = kjt.EmbeddingBagCollection([theirs]).embedding_bag_configs()
    assert vars(converted) == vars(ours) | {"init_fn": theirs.init_fn}


@pytest.mark.cases(30)
def test_the_helpers_of_collections(rng):
    tables, batch = draw.sequence_tables(rng), draw.batch_for(rng, "dedup").to(torchrec)
    pooled = [torch.rand(size, 2) for size in batch.stride_per_key()]

    def facts(library):
        own, configs = library.modules.embedding_modules, [library.EmbeddingConfig(**each) for each in tables]
        ec = library.EmbeddingCollection(configs, None, False, True, {"row_wise": True})
        rows = own.reorder_inverse_indices(batch.inverse_indices(), [f"{key}@t" for key in batch.keys()])  # noqa: SIM118
        return (
            (own.get_embedding_names_by_table(configs), ec.embedding_names_by_table(), ec.embedding_dim()),
            (ec.use_gather_select(), ec.use_gather_select_per_sharding(), len(ec.embedding_configs())),
            (rows.tolist(), own.process_pooled_embeddings(pooled, rows).tolist()),
        )

    assert facts(kjt) == facts(torchrec)


def test_a_tensordict_is_a_batch():
    nested = torch.nested.nested_tensor_from_jagged(tensor([1, 2, 3]), tensor([0, 1, 3]))
    ours, theirs = (each.EmbeddingBagCollection([each.EmbeddingBagConfig(4, 2, "a")]) for each in LIBRARIES)
    ours.load_state_dict(theirs.state_dict())
    same_pooled(*(each(tensordict.TensorDict({"a": nested}, [2])) for each in (ours, theirs)))


def test_tables_are_torchs_modules():
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(4, 2, "a", pooling="mean")])
    ebc.apply(lambda each: isinstance(each, torch.nn.EmbeddingBag) and torch.nn.init.normal_(each.weight, 9))
    batch = batch_of(kjt, "a")
    assert ebc(batch).values().min() > 1
    assert_close(ebc.embedding_bags["a"](batch.values(), batch.offsets()), ebc(batch).values())


# ---- Feature processors ----


def alike(ours, theirs):
    for weight in theirs.parameters():
        torch.nn.init.uniform_(weight, -2, 2)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


@pytest.mark.cases(40)
def test_position_weights(rng):
    batch, lengths = draw.batch_for(rng, weighted=False), dict.fromkeys(draw.keys(rng), draw.MAX_LENGTH)
    key = next(iter(lengths))

    def run(path, argument, take):
        modules = alike(*(each(argument) for each in both(f"modules.{path}")))
        results = [each(take(batch.to(library))) for each, library in zip(modules, LIBRARIES, strict=True)]
        modules[0].reset_parameters()
        assert not list(modules[0].named_buffers())
        assert all(each.eq(1).all() for each in modules[0].parameters())
        return results

    same_jagged(*run("feature_processor_.PositionWeightedModule", draw.MAX_LENGTH, lambda each: each[key]))
    same_batch(*run("feature_processor_.PositionWeightedModuleCollection", lengths, lambda each: each))
    same_batch(*run("feature_processor.PositionWeightedProcessor", lengths, lambda each: each))
    ours, theirs = run("feature_processor.PositionWeightedModule", lengths, lambda each: each.to_dict())
    for name, expected in theirs.items():
        same_jagged(ours[name], expected)
    assert isinstance(kjt.PositionWeightedModule(lengths), kjt.BaseFeatureProcessor)


@pytest.mark.cases(10)
def test_places_may_travel_in_the_weights(rng):
    batch, lengths = draw.batch_for(rng, weighted=True), dict.fromkeys(draw.KEYS[:3], draw.MAX_LENGTH)
    modules = alike(
        *(each(lengths) for each in both("modules.feature_processor_.PositionWeightedModuleCollection"))
    )
    batches = [batch.to(library) for library in LIBRARIES]
    for each, features in zip(modules, batches, strict=True):
        each.copy(torch.device("cpu")).pre_process_input(features)
    same_batch(*batches)
    same_batch(modules[0](batches[0]), modules[1](batches[1]))


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.cases(30)
def test_a_collection_behind_processors(rng, as_dict):
    tables, batch = draw.bag_tables(rng, True), draw.batch_for(rng, rng.choice(["plain", "dedup"]))
    keys = sorted({key for table in tables for key in table["feature_names"]})

    def make(library):
        own = library.modules.feature_processor_
        processors = own.PositionWeightedModuleCollection(dict.fromkeys(keys[1:], 20))
        ebc = library.EmbeddingBagCollection([library.EmbeddingBagConfig(**each) for each in tables], True)
        return library.modules.fp_embedding_modules.FeatureProcessedEmbeddingBagCollection(
            ebc, {key: own.PositionWeightedModule(20) for key in keys} if as_dict else processors
        )

    (ours, theirs), features = alike(*map(make, LIBRARIES)), batch.to(kjt)
    pooled, expected = ours(features), theirs(batch.expanded().to(torchrec))
    same_pooled(pooled, expected)
    same_pooled(kjt.from_torchrec(ours)(features), expected)
    processors, ebc = ours.split()
    assert ours.is_weighted()
    assert ebc(processors(features)) == pooled
    if as_dict:
        assert kjt.apply_feature_processors_to_kjt(features, ours._feature_processors) == processors(features)
    grad = torch.randn_like(expected.values())
    gradients = [
        torch.autograd.grad(result.values(), list(each.parameters()), grad, materialize_grads=True)
        for result, each in ((pooled, ours), (expected, theirs))
    ]
    assert_close(*gradients, rtol=1e-4, atol=1e-4)
