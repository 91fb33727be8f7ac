"""What from_torchrec keeps and refuses, and the way from it to a verified file."""

import draw
import kjt
import kjt.torch
import numpy as np
import pytest
import safetensors.torch
import torch
import torchrec
from compare import close, same_pooled
from programs import example, run
from torch.testing._internal.distributed import fake_pg
from torchrec.modules import feature_processor_ as processors
from torchrec.modules.fp_embedding_modules import FeatureProcessedEmbeddingBagCollection
from torchrec.quant import embedding_modules as quant

TABLE = {"name": "table_0", "num_embeddings": draw.MIN_ROWS, "embedding_dim": 8, "feature_names": ["user"]}


def plain(weighted=False):
    return draw.bag_module([TABLE], weighted)


MODULES = {
    "plain": lambda rng: draw.bag_module(draw.bag_tables(rng, False)),
    "weighted": lambda rng: draw.bag_module(draw.bag_tables(rng, True), True),
    "fp16": lambda rng: draw.bag_module(draw.bag_tables(rng, False)).half(),
    "bf16": lambda rng: draw.bag_module(draw.bag_tables(rng, False)).bfloat16(),
    "positions": draw.position_weighted,
    "quantised": lambda rng: draw.quantised_at_random(rng, draw.bag_module(draw.bag_tables(rng, False, 8))),
    "quantised positions": lambda rng: draw.quantised_at_random(rng, draw.position_weighted(rng, 8)),
    "sequences": lambda rng: draw.sequence_module(draw.sequence_tables(rng)),
    "quantised sequences": lambda rng: draw.quantised_at_random(
        rng, draw.sequence_module(draw.sequence_tables(rng, 8)), [torch.quint4x2]
    ),
}


@pytest.mark.parametrize("kind", MODULES)
@pytest.mark.cases(10)
def test_an_export_passes_kjt_verify(rng, kind, tmp_path):
    module, batch = MODULES[kind](rng), draw.batch_for(rng, weighted=True).to(torchrec)
    spec = {"features": [{"name": key} for key in draw.KEYS]}
    dense = torch.nn.Linear(3, 2).state_dict()
    library, path, expected = rng.choice([kjt, kjt.torch]), tmp_path / "model", module(batch)
    kjt.save(
        library.from_torchrec(module),
        path,
        spec,
        dense,
        batch=library.from_torchrec(batch),
        expected=expected,
    )
    result = run("src/cli/kjt", "verify", path)
    assert result.returncode == 0, result.stderr

    loaded = kjt.torch.load(path)
    assert [feature["name"] for feature in loaded.spec["features"]] == draw.KEYS
    torch.testing.assert_close(loaded.extra, dict(dense), rtol=0, atol=0)
    if "sequences" not in kind:
        precision = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(kind, torch.float32)
        same_pooled(loaded(kjt.torch.from_torchrec(batch)), expected, precision)


def test_the_manuals_export(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"ebc": plain(), "sample": draw.batch(rng, ["user"], size=7).to(torchrec), "kjt": kjt}
    names |= {"spec": {"features": [{"name": "user"}]}, "dense_layers": torch.nn.Linear(3, 2)}
    exec(example("torchrec.md", "python", slice(2, 3)), names)
    assert run("src/cli/kjt", "verify", "model.safetensors").returncode == 0


def test_verify_notices_a_module_that_changed(rng, tmp_path):
    module, batch = plain(), draw.batch(rng, ["user"], size=7).to(torchrec)
    expected = module(batch)
    module.embedding_bags["table_0"].mode = "mean"
    kjt.save(kjt.from_torchrec(module), tmp_path / "model", batch=kjt.from_torchrec(batch), expected=expected)
    result = run("src/cli/kjt", "verify", tmp_path / "model")
    assert result.returncode == 1
    assert "'user'" in result.stderr


def test_what_the_module_does_counts_and_not_its_config(rng):
    module, batch = plain(), draw.batch(rng, ["user"], size=7, limit=5)
    table = module.embedding_bags["table_0"]
    table.mode, table.padding_idx, table.weight = "max", 3, torch.nn.Parameter(torch.randn(5, 8))
    same_pooled(kjt.torch.from_torchrec(module)(batch.to(kjt)), module(batch.to(torchrec)))


def test_a_subclass_that_only_builds_is_its_base(rng):
    class Users(torchrec.EmbeddingBagCollection):
        def __init__(self):
            super().__init__([torchrec.EmbeddingBagConfig(**TABLE)])

    module, batch = Users(), draw.batch(rng, ["user"])
    close(
        torch.from_numpy(kjt.from_torchrec(module)(batch.to(kjt)).values()),
        module(batch.to(torchrec))["user"],
    )


@pytest.mark.parametrize("library", [kjt, kjt.torch])
def test_weights_are_copied_and_values_lent(rng, library):
    module, batch = plain(), draw.batch(rng, ["user"], size=7).to(torchrec)
    ours = library.from_torchrec(module)
    module.embedding_bags["table_0"].weight.data.zero_()
    assert ours.dequantized("table_0").all()
    assert np.shares_memory(library.from_torchrec(batch).values(), batch.values())
    assert kjt.to_torchrec(library.from_torchrec(batch)).values().data_ptr() == batch.values().data_ptr()


def test_inverse_indices_on_equal_strides_survive():
    given = {"keys": ["user"], "values": torch.tensor([4, 9]), "lengths": torch.tensor([1, 1])}
    theirs = torchrec.KeyedJaggedTensor(**given, inverse_indices=(["user"], torch.tensor([[1, 0, 1]])))
    ours, module = kjt.torch.from_torchrec(theirs), plain()
    assert ours.stride() == kjt.to_torchrec(ours).stride() == 3
    same_pooled(kjt.torch.from_torchrec(module)(ours), module(theirs))


def test_batches_with_no_keys_or_no_samples():
    assert kjt.to_torchrec(kjt.from_torchrec(torchrec.KeyedJaggedTensor.empty())).keys() == []
    nothing = torch.empty(0, dtype=torch.int64)
    back = kjt.to_torchrec(kjt.from_torchrec(torchrec.KeyedJaggedTensor(["a"], nothing, lengths=nothing)))
    assert (back.keys(), back.stride()) == (["a"], 0)


# ---- Refusals ----


class Doubling(torchrec.EmbeddingBagCollection):
    def forward(self, features):
        return 2 * super().forward(features).values()


class Recency(processors.PositionWeightedModule):
    def forward(self, features):
        return features


def altered(change, module=None):
    module = plain() if module is None else module
    change(module)
    return module


def with_table(**attributes):
    module = plain()
    for name, value in attributes.items():
        setattr(module.embedding_bags["table_0"], name, value)
    return module


def processed(processor, weighted=None):
    return FeatureProcessedEmbeddingBagCollection(weighted or plain(True), {"user": processor})


def pruned():
    module = plain()
    setattr(module, quant.MODULE_ATTR_EMB_CONFIG_NAME_TO_NUM_ROWS_POST_PRUNING_DICT, {"table_0": 7})
    return draw.quantised(module, {})


def positions_from_weights():
    processor = processors.PositionWeightedModule(3)
    processor.pre_process_input(torchrec.JaggedTensor(torch.tensor([1]), torch.ones(1), torch.tensor([1])))
    return processed(processor)


def spectral(module):
    torch.nn.utils.parametrizations.spectral_norm(module.embedding_bags["table_0"])


REFUSED = {
    "Linear is not a collection that kjt knows": lambda: torch.nn.Linear(1, 1),
    "but holds 'sparse'": lambda: torch.nn.ModuleDict({"sparse": plain()}),
    "Doubling changes forward": lambda: Doubling([torchrec.EmbeddingBagConfig(**TABLE)]),
    "forward hooks": lambda: altered(lambda module: module.register_forward_hook(print)),
    "'embedding_bags.table_0' has had its forward replaced": lambda: with_table(forward=print),
    "is parametrized": lambda: altered(spectral),
    "'table_0' has a max_norm": lambda: with_table(max_norm=1.0),
    "'table_0' holds torch.float64": lambda: plain().double(),
    "'table_0' is on the meta device": lambda: plain().to("meta"),
    "'table_0' is a torch.nn.modules.linear.Linear": lambda: altered(
        lambda module: module.embedding_bags.update({"table_0": torch.nn.Linear(8, 8)})
    ),
    "'table_0' is virtual": lambda: draw.bag_module([TABLE | {"use_virtual_table": True}]),
    "'table_0' is pruned": pruned,
    "output_dtype is torch.float16": lambda: draw.quantised(plain(), {}, torch.float16),
    "the feature processor test_export.Recency": lambda: processed(Recency(3)),
    "reads positions from the batch's weights": positions_from_weights,
    "names its outputs": lambda: draw.quantised(
        draw.sequence_module([TABLE, TABLE | {"name": "table_1"}]), {"table_1": torch.quint4x2}
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_module_that_cannot_be_reproduced_is_refused_by_name(reason):
    module = REFUSED[reason]()
    with pytest.raises(ValueError, match=f"cannot reproduce this .*{type(module).__name__}: .*{reason}"):
        kjt.from_torchrec(module)


def test_a_sharded_module_is_refused():
    torch.distributed.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=1)
    try:
        tables = torch.nn.ModuleDict({"ebc": plain().to("meta")})
        model = torchrec.distributed.DistributedModelParallel(tables, device=torch.device("cpu"))
        with pytest.raises(ValueError, match="ShardedEmbeddingBagCollection: it is sharded"):
            kjt.from_torchrec(model.module["ebc"])
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("convert", [kjt.from_torchrec, kjt.to_torchrec])
@pytest.mark.parametrize("wrong", [None, torch.ones(2), {"weight": 1}, torchrec.KeyedJaggedTensor])
def test_other_things_are_not_converted(convert, wrong):
    with pytest.raises(TypeError, match=f"{convert.__name__} takes"):
        convert(wrong)


def test_safetensors_reads_past_checksums_and_rewrites_without_them(tmp_path):
    path, name = tmp_path / "model", "embedding_bags.table_0.weight"
    module = plain()
    kjt.save(kjt.from_torchrec(module), path)
    with safetensors.safe_open(path, "pt") as file:
        weight, metadata = file.get_tensor(name).clone(), file.metadata()
    assert torch.equal(weight, module.state_dict()[name])
    safetensors.torch.save_file({name: weight + 1}, path, metadata)
    assert np.array_equal(kjt.load(path).state_dict()[name], weight + 1)
    assert "no checksums" in run("src/cli/kjt", "verify", path).stderr
