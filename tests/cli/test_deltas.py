"""diff, apply, and inspect and verify on a delta."""

import json
import signal
from pathlib import Path

import pytest
from test_surroundings import on_faulty_disk

STORED = Path(__file__).parents[1] / "model/stored"


def tensors_of(path):
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = json.loads(data[8:start])
    return {
        name: data[start:][slice(*each["data_offsets"])] for name, each in entries.items() if name[:2] != "__"
    }


@pytest.fixture
def chain(kjt):
    """Three models, and the deltas a and b between them."""
    table = {"name": "t", "num_embeddings": 5000, "embedding_dim": 8}
    Path("spec.json").write_text(json.dumps({"tables": [table]}))
    for seed in "012":
        kjt("init", "spec.json", "--seed", seed, "-o", f"m{seed}")
    kjt("diff", "m0", "m1", "-o", "a")
    kjt("diff", "m1", "m2", "-o", "b")


@pytest.mark.usefixtures("chain")
def test_a_chain_is_folded_in_place_and_then_recognised(kjt):
    kjt("apply", "m0", "a", "b", "-o", "m0")
    assert tensors_of("m0") == tensors_of("m2")
    assert kjt("verify", "m0").startswith("ok")
    assert b"a was already applied" in kjt.succeeds("apply", "m0", "a", "b", "-o", "again").stderr
    assert tensors_of("again") == tensors_of("m2")


@pytest.mark.usefixtures("chain")
def test_a_delta_is_described_and_verified(kjt):
    assert "embedding_bags.t.weight: 5000 of 5000 rows" in kjt("inspect", "a")
    assert kjt("inspect", "a").split("result: ")[1][:16] == kjt("inspect", "b").split("base: ")[1][:16]
    assert kjt("verify", "a") == "ok: the delta matches its checksums\n"
    assert kjt.succeeds("diff", "m0", "m1", "-o", "-").stdout == Path("a").read_bytes()
    Path("cut").write_bytes(Path("a").read_bytes()[:-9])
    assert "cut short" in kjt.fails(1, "inspect", "cut")
    assert "a delta and not a model" in kjt.fails(1, "quantize", "a", "--to=int8", "-o", "q")


@pytest.mark.usefixtures("chain")
@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("apply m0 b a -o m2", 1, "b: the delta is out of order: it must come after a"),
        ("apply m0 b -o m2", 1, "b: the delta is for another base"),
        ("apply m0 m1 -o m2", 1, "a model and not a delta"),
        ("apply m0 a missing -o m2", 1, "cannot open missing"),
        ("apply m0 -o m2", 2, "DELTA... is missing"),
        ("apply m0 a b -o b", 2, "would overwrite the input b"),
        ("diff m0 m2 -o m2", 2, "would replace the input m2"),
    ],
)
def test_a_refusal_writes_nothing(kjt, line, code, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in kjt.fails(code, *line.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.usefixtures("chain")
def test_quantised_models_have_deltas_but_not_with_others(kjt):
    for name in ("m0", "m1"):
        kjt("quantize", name, "--to=int4", "--layout=tbe", "--row-alignment=16", "-o", f"q{name}")
    kjt("diff", "qm0", "qm1", "-o", "q")
    kjt("apply", "qm0", "q", "-o", "applied")
    assert tensors_of("applied") == tensors_of("qm1")
    assert "data_type of table 't'" in kjt.fails(1, "diff", "m0", "qm1", "-o", "mixed")


def test_dumps_of_torchrec(kjt):
    tables = [("a", 6, ["u", "i"]), ("b", 7, ["i"])]
    tables = [
        {"name": name, "num_embeddings": rows, "embedding_dim": 8, "feature_names": keys}
        for name, rows, keys in tables
    ]
    Path("spec.json").write_text(json.dumps({"tables": tables}))
    old = STORED / "torchrec_fp32.safetensors"
    data = bytearray(old.read_bytes())
    entries = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    (place,) = (
        each["data_offsets"][0] for name, each in entries.items() if name.endswith("embedding_bags.b.weight")
    )
    data[8 + int.from_bytes(data[:8], "little") + place] ^= 1
    Path("new").write_bytes(data)
    kjt("diff", old, "new", "--spec=spec.json", "-o", "delta")
    assert "embedding_bags.b.weight: 1 of 7 rows" in kjt("inspect", "delta")
    kjt("apply", old, "delta", "--spec=spec.json", "-o", "applied")
    kjt("quantize", "new", "--spec=spec.json", "--to=fp32", "--drop-record", "-o", "whole")
    assert tensors_of("whole").items() <= tensors_of("applied").items()


def test_the_stored_chain_still_applies(kjt):
    folder = STORED / "chain"
    kjt("apply", folder / "base.safetensors", *sorted(folder.glob("*.delta")), "-o", "applied")
    assert tensors_of("applied") == tensors_of(folder / "result.safetensors")


@pytest.mark.usefixtures("chain")
@pytest.mark.parametrize("line", ["apply m0 a -o m0", "diff m0 m2 -o a"])
@pytest.mark.parametrize("fault", [{"full_at": 1}, {"signal": signal.SIGKILL}])
def test_a_full_disk_or_a_kill_loses_nothing(kjt, line, fault):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert kjt.run(*line.split(), **on_faulty_disk(**fault)).returncode in (1, -signal.SIGKILL)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
