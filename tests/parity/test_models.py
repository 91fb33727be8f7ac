"""TorchRec's DLRM, DLRM_DCN and SimpleDeepFMNN score here as they do there."""

import kjt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import torchrec
from safetensors.torch import save_file
from torchrec.models.deepfm import SimpleDeepFMNN
from torchrec.models.dlrm import DLRM, DLRM_DCN, DLRM_Projection, DLRMTrain

KINDS = ["dlrm", "dcn", "deepfm"]
ROWS = 50


def build(rng, kind):
    """A model with a spec for it. No bias is left at zero."""
    dim, num_dense = rng.choice([1, 3, 8, 16, 24, 72]), rng.randint(1, 5)
    tables = [
        torchrec.EmbeddingBagConfig(
            ROWS,
            dim,
            f"table_{9 - t}",
            feature_names=[f"f{t}_{f}" for f in range(rng.randint(1, 2))],
            pooling=rng.choice([torchrec.PoolingType.SUM, torchrec.PoolingType.MEAN]),
        )
        for t in range(rng.randint(1, 5))
    ]
    ebc = torchrec.EmbeddingBagCollection(tables)

    def widths(least):
        return [rng.randint(2, 140) for _ in range(rng.randint(least, 2))]

    stacks = ebc, num_dense, [*widths(0), dim], [*widths(1), 1]
    if kind == "deepfm":
        model = SimpleDeepFMNN(num_dense, ebc, rng.randint(1, 40), rng.randint(1, 40))
    else:
        model = DLRM(*stacks) if kind == "dlrm" else DLRM_DCN(*stacks, rng.randint(1, 3), rng.randint(1, 20))
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 20
    features = [{"name": name} for table in tables for name in table.feature_names]
    return model.eval(), {"features": features, "dense": [{"name": f"d{n}"} for n in range(num_dense)]}


def draw_request(rng, spec, count):
    def cell(name):
        return rng.choices(range(ROWS), k=rng.randint(0, 3)) if name[0] == "f" else rng.uniform(-10, 10)

    names = [each["name"] for each in spec["features"] + spec["dense"]]
    shared = {name: cell(name) for name in names[1:] if rng.random() < 0.4}
    return {name: [cell(name) for _ in range(count)] for name in names if name not in shared}, shared


def their_scores(model, spec, columns, shared):
    count = len(next(iter(columns.values())))
    whole = columns | {name: [cell] * count for name, cell in shared.items()}
    keys = [each["name"] for each in spec["features"]]
    bags = [bag for key in keys for bag in whole[key]]
    ids = torch.tensor([each for bag in bags for each in bag], dtype=torch.int64)
    batch = torchrec.KeyedJaggedTensor(keys, ids, lengths=torch.tensor(list(map(len, bags))))
    with torch.no_grad():
        out = model(torch.tensor([whole[each["name"]] for each in spec["dense"]]).T, batch)[:, 0]
    return (out if isinstance(model, SimpleDeepFMNN) else out.sigmoid()).numpy()


def agree(rng, ranker, model, spec):
    request = draw_request(rng, spec, rng.choice([1, 7, 300]))
    np.testing.assert_allclose(
        ranker.score(*request), their_scores(model, spec, *request), rtol=2e-3, atol=2e-7
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.cases(40)
def test_a_saved_model_scores_the_same(rng, kind, tmp_path):
    model, spec = build(rng, kind)
    kjt.save_ranker(
        DLRMTrain(model) if kind != "deepfm" and rng.random() < 0.3 else model, tmp_path / "m", spec
    )
    ranker = kjt.Ranker(tmp_path / "m", mmap=rng.random() < 0.5)
    assert ranker.network == kind
    agree(rng, ranker, model, spec)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.cases(10)
def test_a_dump_of_the_state_dict_scores_the_same(rng, kind, tmp_path):
    model, spec = build(rng, kind)
    dtype = rng.choice([torch.float32, torch.float16, torch.bfloat16])
    prefix = rng.choice(["", "model.", "module._orig_mod."])
    save_file(model.to(dtype).state_dict(prefix=prefix), tmp_path / "dump")
    tables = [
        {name: getattr(config, name) for name in ("name", "num_embeddings", "embedding_dim", "feature_names")}
        | {"pooling": config.pooling.name.lower()}
        for config in model.sparse_arch.embedding_bag_collection.embedding_bag_configs()
    ]
    agree(rng, kjt.Ranker(tmp_path / "dump", spec=spec | {"tables": tables}), model.float(), spec)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
@pytest.mark.cases(5)
def test_candidates_may_be_a_frame(rng, frame, tmp_path):
    model, spec = build(rng, "dlrm")
    kjt.save_ranker(model, tmp_path / "m", spec)
    ranker, (columns, shared) = kjt.Ranker(tmp_path / "m"), draw_request(rng, spec, 20)
    np.testing.assert_allclose(ranker.score(frame(columns), shared), ranker.score(columns, shared), 1e-5)
    whole = columns | {name: [cell or None] * 20 for name, cell in shared.items()}
    np.testing.assert_allclose(ranker.score(frame(whole)), ranker.score(columns, shared), 1e-4)


def with_two_outputs(model, _):
    model.over_arch.model[1] = torch.nn.Linear(model.over_arch.model[1].in_features, 2)


def with_projections(model, _):
    ebc = model.sparse_arch.embedding_bag_collection
    dim = ebc.embedding_bag_configs()[0].embedding_dim
    model.inter_arch = DLRM_Projection(ebc, 1, [dim], [4, 1], [dim], [dim]).inter_arch


def with_tanh(model, _):
    model.dense_arch.model._mlp[0]._activation_fn = torch.tanh


def diverged(model, _):
    model.over_arch.model[1].weight.data[0, 0] = torch.nan


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (with_two_outputs, "for 1 output"),
        (with_projections, "InteractionProjectionArch"),
        (with_tanh, "is not relu"),
        (diverged, "over_arch.model.1.weight.*nan"),
        (lambda model, _: model.register_forward_hook(print), "forward hooks"),
        (lambda _, spec: spec["dense"].append({"name": "more"}), "must have the dense columns"),
        (lambda _, spec: spec.pop("dense"), 'no "dense" columns'),
        (lambda _, spec: spec["features"][0].update(name="other"), "f0_0"),
    ],
)
def test_what_would_score_otherwise_is_refused(rng, spoil, message, tmp_path):
    (model, spec), path = build(rng, "dlrm"), tmp_path / "m"
    path.write_text("the old model")
    spoil(model, spec)
    with pytest.raises(ValueError, match=message):
        kjt.save_ranker(model, path, spec)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["the old model"]
