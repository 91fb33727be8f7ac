"""Vocabularies in kjt.torch, and their import from TorchRec's managed collisions."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import draw
import kjt
import kjt.torch
import pytest
import torch
import torchrec
from compare import same, same_pooled, same_sequences
from programs import run
from torchrec.modules import hash_mc_modules, mc_embedding_modules, mc_modules

CPU = torch.device("cpu")


def one_each(*ids, keys=("t",)):
    return kjt.torch.KeyedJaggedTensor(list(keys), list(ids) * len(keys), lengths=[1] * len(ids) * len(keys))


def config(name="t", capacity=0, data_type="fp32", pooling="sum", **settings):
    return kjt.EmbeddingBagConfig(
        capacity, 4, name, data_type, pooling=pooling, vocabulary=kjt.Vocabulary(**settings)
    )


def module(*args, **kwargs):
    return kjt.torch.EmbeddingBagCollection([config(*args, **kwargs)])


# ---- kjt.torch ----


def test_forward_admits_while_training():
    ebc = kjt.torch.EmbeddingBagCollection([config("t"), config("frozen", pooling="mean")])
    keys = ["t", "frozen"]
    ebc.embedding_bags["frozen"].requires_grad_(False)
    ebc(one_each(1, keys=keys))
    with torch.no_grad():
        ebc(one_each(2, keys=keys))
    with torch.inference_mode():
        ebc(one_each(3, keys=keys))
    ebc.eval()(one_each(4, keys=keys))
    assert kjt.torch.last_unknown_ids() == [1, 1]
    ebc.admit(kjt.to_torchrec(one_each(5, keys=keys)))
    same(ebc.vocabulary("t").ids(), torch.tensor([1, 2, 3, 5]))
    same(ebc.vocabulary("frozen").rows(torch.tensor([1, 5])), torch.tensor([-1, 1]))
    assert [tuple(each.shape) for each in ebc.parameters()] == [(5, 4), (2, 4)]
    assert not any(each.is_inference() for each in ebc.parameters())

    optimizer = kjt.Optimizer(ebc)
    ebc(one_each(5, keys=keys)).values().sum().backward()
    assert {name: rows.tolist() for name, (rows, _) in optimizer.pending().items()} == {"t": [4]}


@pytest.mark.parametrize("unknown", ["shared", "skip", "error"])
@pytest.mark.parametrize("pooling", ["sum", "max", None])
def test_autograd_follows_growth_as_a_plain_table_does(pooling, unknown):
    """Two lookups share each backward pass, and two of those each step."""
    kind = kjt.torch.EmbeddingBagCollection if pooling else kjt.torch.EmbeddingCollection
    config_type, fields = (
        (kjt.EmbeddingBagConfig, {"pooling": pooling}) if pooling else (kjt.EmbeddingConfig, {})
    )
    ones = {"weight_init_min": 1, "weight_init_max": 1, **fields}
    growing = kind([config_type(0, 4, "t", vocabulary=kjt.Vocabulary(unknown=unknown), **ones)])
    plain, weight = kind([config_type(40, 4, "t", **ones)]), next(growing.parameters())
    for each in (growing, plain):
        optimizer, dense = kjt.Optimizer(each, "adam", 0.1), torch.optim.SGD(each.parameters(), 1)
        for first in range(0, 32, 4):
            outputs = [each(one_each(0, *range(start, start + 4)))["t"] for start in (first, first + 3)]
            loss = sum((output if pooling else output.values()).square().sum() for output in outputs)
            loss.backward()
            if first % 8:
                dense.step()
                optimizer.step()
    rows = growing.vocabulary("t").rows(torch.arange(35))
    same(weight.detach()[rows], plain.dequantized("t")[:35])
    assert weight.grad is None
    assert (weight[rows] < 1).all()


def test_each_table_has_its_own_way_to_learn():
    tables = [config("t", unknown="error"), config("u"), kjt.EmbeddingBagConfig(9, 4, "plain")]
    ebc = kjt.torch.EmbeddingBagCollection(tables, position_weights={"t": [2.0]})
    batch, optimizers = one_each(7, keys=["t", "u", "plain"]), [kjt.Optimizer(ebc, tables=["u"])]
    with pytest.raises(ValueError, match=r"table 't' has a vocabulary.*kjt.Optimizer.*requires_grad_"):
        ebc(batch).values().sum().backward()
    optimizers.append(kjt.Optimizer(ebc, tables=["t"]))
    ebc(batch).values().sum().backward()
    assert optimizers[0].pending()["u"][1].tolist() == [[1] * 4]
    assert optimizers[1].pending()["t"][1].tolist() == [[2] * 4]
    assert ebc.embedding_bags["plain"].weight.grad[7].tolist() == [1] * 4
    torch.testing.assert_close(ebc.position_weights["t"].grad, ebc.dequantized("t").sum(1))


def test_threads_train_one_module():
    ebc = kjt.torch.EmbeddingBagCollection([config(), kjt.EmbeddingBagConfig(2000, 4, "plain")])
    optimizer = kjt.Optimizer(ebc, "adagrad")

    def train(first):
        for start in range(first, 2000, 20):
            ebc(one_each(*range(start, start + 5), keys=["t", "plain"])).values().sum().backward()
            optimizer.step()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, range(0, 20, 5)))
    assert ebc.embedding_bags["t"].weight.shape == (2001, 4)
    assert optimizer.state("t")["sum"][:, 0].tolist() == [0] + [1] * 2000


def pickled(given):
    file = io.BytesIO()
    torch.save(given, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=isinstance(given, dict))


@pytest.mark.parametrize("data_type", ["fp32", "bf16", "int8"])
def test_every_copy_goes_on_as_the_original(data_type, tmp_path):
    model = torch.nn.Sequential(module("t", 3, data_type, min_count=2, eviction="lru"))
    model[0].admit(one_each(1, 1, 2, 2, 3))
    kjt.save(model[0], tmp_path / "model")
    fresh = torch.nn.Sequential(module("t", 3, data_type, min_count=2, eviction="lru"))
    fresh.load_state_dict(pickled(model.state_dict()))
    copies = [fresh[0], copy.deepcopy(model)[0], pickled(model)[0], kjt.torch.load(tmp_path / "model")]
    for each in (model[0], *copies):
        assert len(each.embedding_bags["t"].weight) == 3
        each.admit(one_each(3, 4, 4))
        assert each.vocabulary("t").ids().tolist() == [4, 2, 3]
        torch.testing.assert_close(each.state_dict(), model[0].state_dict(), rtol=0, atol=0)
    for each in copies:
        each.embedding_bags["t"].weight.detach().zero_()
        assert not each.eval()(one_each(4)).values().any()
    assert not copy.deepcopy(model.requires_grad_(False))[0].embedding_bags["t"].weight.requires_grad


def test_a_checkpoint_resizes_the_parameter(tmp_path):
    ebc, resumed = module(), module()
    ebc(one_each(1, 2))
    kjt.Optimizer(ebc).save(tmp_path / "checkpoint")
    kjt.Optimizer(resumed).load(tmp_path / "checkpoint")
    same(resumed.embedding_bags["t"].weight, ebc.embedding_bags["t"].weight)
    assert resumed.embedding_bag_configs() == ebc.embedding_bag_configs()
    resumed.reset_parameters()
    assert len(resumed.embedding_bags["t"].weight) == 1


def test_torch_cannot_take_the_rows_away():
    ebc = kjt.torch.EmbeddingBagCollection([kjt.EmbeddingBagConfig(9, 4, "plain"), config()])
    table, batch = ebc.embedding_bags["t"], one_each(7, keys=["plain", "t"])
    for change in (ebc.half, ebc.share_memory, table.double, lambda: ebc.to("meta")):
        with pytest.raises(ValueError, match="cannot convert, move or share"):
            change()
    assert ebc.float().cpu().embedding_bags["plain"].weight.dtype == torch.float32
    for replace in (lambda: setattr(table.weight, "data", table.weight.clone()), table.weight.share_memory_):
        replace()
        with pytest.raises(ValueError, match="cannot be replaced or moved"):
            ebc(batch)
        table.weight = torch.nn.Parameter(torch.ones(len(table.weight), 4))
        assert ebc.eval()(batch)["t"].tolist() == [[1] * 4]
    with pytest.raises(ValueError, match="has shape"):
        table.weight = torch.ones(5, 4)
    with pytest.raises(RuntimeError, match="only be loaded together"):
        ebc.load_state_dict({"embedding_bags.t.weight": torch.ones(1, 4)}, strict=False)


# ---- Managed collisions ----


def mch(size=16, policy=mc_modules.LFU_EvictionPolicy, **settings):
    return mc_modules.MCHManagedCollisionModule(size, CPU, policy(), 2, **settings)


def zch(size=16, buckets=2, **settings):
    return hash_mc_modules.HashZchManagedCollisionModule(size, CPU, buckets, **settings).eval()


def managed(managers, pooled=True, features=(["a", "b"], ["c"]), pooling=torchrec.PoolingType.SUM):
    tables = [
        {
            "name": f"t{index}",
            "num_embeddings": each.output_size(),
            "embedding_dim": 8,
            "feature_names": names,
        }
        for index, (each, names) in enumerate(zip(managers, features, strict=False))
    ]
    if pooled:
        inner = draw.bag_module([each | {"pooling": pooling} for each in tables])
        configs, kind = (
            inner.embedding_bag_configs(),
            mc_embedding_modules.ManagedCollisionEmbeddingBagCollection,
        )
    else:
        inner = draw.sequence_module(tables)
        configs, kind = inner.embedding_configs(), mc_embedding_modules.ManagedCollisionEmbeddingCollection
    by_name = {table["name"]: each for table, each in zip(tables, managers, strict=True)}
    return kind(inner, mc_modules.ManagedCollisionCollection(by_name, configs))


def batch_of(rng, ids_by_key, longest=3):
    lengths = {key: [rng.randint(1, longest) for _ in range(12)] for key in ids_by_key}
    values = [raw for key, ids in ids_by_key.items() for raw in rng.choices(ids, k=sum(lengths[key]))]
    counts = torch.tensor(list(lengths.values())).flatten()
    return torchrec.KeyedJaggedTensor(list(ids_by_key), torch.tensor(values), lengths=counts)


def agree(theirs, batch, path, precision=torch.float32):
    """At once, and after a file, also in C."""
    expected, ours = theirs.eval()(batch)[0], kjt.torch.from_torchrec(theirs)
    kjt.save(kjt.from_torchrec(theirs), path, batch=kjt.from_torchrec(batch), expected=expected)
    result = run("src/cli/kjt", "verify", path)
    assert result.returncode == 0, result.stderr
    with torch.no_grad():
        for each in (ours, kjt.torch.load(path).eval()):
            if isinstance(expected, dict):
                same_sequences(each(batch), expected)
            else:
                same_pooled(each(batch), expected, precision)
    return ours


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.cases(20)
def test_sorted_collisions_agree_for_known_and_unknown_ids(rng, pooled, tmp_path):
    policies = [
        mc_modules.LFU_EvictionPolicy,
        mc_modules.LRU_EvictionPolicy,
        mc_modules.DistanceLFU_EvictionPolicy,
    ]
    managers = [mch(rng.choice([2, 9, 100]), rng.choice(policies)) for _ in range(2)]
    theirs = managed(
        managers, pooled, pooling=rng.choice([torchrec.PoolingType.SUM, torchrec.PoolingType.MEAN])
    )
    precision = rng.choice([torch.float32, torch.float16, torch.bfloat16]) if pooled else torch.float32
    drawn = [0, -1, -(2**63), *(rng.randrange(-(2**63), 2**63 - 1) for _ in range(40))]
    ids = dict.fromkeys("abc", drawn)
    for _ in range(rng.choice([0, 2, 7])):
        theirs(batch_of(rng, ids))
    ours = agree(theirs.to(precision), batch_of(rng, ids), tmp_path / "model", precision)
    for index, each in enumerate(managers):
        assert len(ours.vocabulary(f"t{index}")) == each.output_size() - 1 - each.open_slots()


def fill(manager, ids):
    """FBGEMM inserts only on a GPU, so each id goes to the first free slot in which it is found."""
    identities, known = manager._hash_zch_identities.data, []
    for raw in ids:
        value, sizes, offsets = manager.input_mapper(torch.tensor([raw]))
        for slot in (identities[:, 0] == -1).nonzero()[:, 0].tolist():
            identities[slot] = value
            found, _ = torch.ops.fbgemm.zero_collision_hash(
                value, identities, manager.max_probe, True, -1, True, sizes, offsets, disable_fallback=True,
                opt_in_prob=manager._opt_in_prob, num_reserved_slots=manager.get_reserved_slots_per_bucket(),
            )  # fmt: skip
            if found == slot:
                known.append(raw)
                break
            identities[slot] = -1
    return known


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.cases(20)
def test_hashed_collisions_agree_for_known_ids(rng, pooled, tmp_path):
    limit, skips = rng.choice([0, 10**12 + 1]), rng.random() < 0.3
    settings = {
        "input_hash_size": limit,
        "inference_dispatch_div_train_world_size": rng.random() < 0.5,
        "max_probe": rng.choice([2, 128]),
        "disable_fallback": skips,
    } | rng.choice([{}, {"opt_in_prob": 50, "percent_reserved_slots": 25}])
    managers = [zch(24, rng.choice([1, 3]), **settings) for _ in range(2)]
    drawn = [rng.randrange(0 if limit else -(2**63), limit or 2**63) for _ in range(rng.choice([3, 30]))]
    known = [fill(each, drawn) for each in managers]
    batch = batch_of(rng, {"a": known[0], "b": known[0], "c": known[1]}, 1 if skips else 3)
    ours = agree(managed(managers, pooled), batch, tmp_path / "model")
    assert [sorted(ours.vocabulary(name).ids().tolist()) for name in ("t0", "t1")] == list(map(sorted, known))
    stranger = ours(one_each(12345, keys="abc"))["c"]
    assert not (stranger if pooled else stranger.values()).any()


def test_an_import_goes_on_training(rng):
    theirs = managed([mch(4, mc_modules.LRU_EvictionPolicy)], features=[["t"]])
    for _ in range(2):
        theirs(batch_of(rng, {"t": [1, 2, 3]}))
    ours = kjt.torch.from_torchrec(theirs)
    ours(one_each(1, 3, 4))
    assert sorted(ours.vocabulary("t0").ids().tolist()) == [1, 3, 4]


class Salted(mc_modules.MCHManagedCollisionModule):
    def preprocess(self, features):
        raise NotImplementedError


def holding(manager, identities):
    manager._hash_zch_identities.data = identities
    return manager


def padded():
    module = managed([mch()])
    module._embedding_module.embedding_bags["t0"].padding_idx = 0
    return module


REFUSED = {
    "input_hash_func": lambda: managed([mch(input_hash_func=torch.remainder)]),
    "'t0' is a shard": lambda: managed([mch(output_global_offset=16)]),
    "'t1' is a shard": lambda: managed([mch(), zch().rebuild_with_output_id_range((8, 16))]),
    "no room for an id": lambda: managed([mch(1)]),
    "not raw ids": lambda: managed([holding(zch(), torch.full((16, 1), -1, dtype=torch.int32))]),
    "settings it was trained with": lambda: managed([holding(zch(), torch.arange(16)[:, None])]),
    "Salted": lambda: managed([Salted(16, CPU, mc_modules.LFU_EvictionPolicy(), 1)]),
    "share the feature 'a'": lambda: managed([mch(), mch()], features=[["a"], ["a"]]),
    "padding_idx": padded,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_ids_that_cannot_be_recovered_are_refused(reason):
    with pytest.raises(ValueError, match=f"cannot reproduce this .*ManagedCollision.*{reason}"):
        kjt.from_torchrec(REFUSED[reason]())
