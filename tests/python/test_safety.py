"""Whatever a caller passes or does to lent memory, the interpreter survives."""

import contextlib
import gc
import weakref
from pathlib import Path

import kjt
import numpy as np
import pytest
from kjt import transforms
from plain import bags_of

WRONG = {
    "None": None, "True": True, "-1": -1, "0": 0, "3": 3, "2**40": 2**40, "max": 2**63 - 1, "min": -(2**63),
    "2**70": 2**70, "1.5": 1.5, "nan": float("nan"), "''": "", "'u'": "u", "surrogate": "\ud800",
    "bytes": b"\xff", "object": object(),
    "[]": [], "[[]]": [[]], "[None]": [None], "['u']": ["u"], "['u',3]": ["u", 3], "[-1]": [-1],
    "[2**62]*2": [2**62, 2**62], "ragged": [[1], [2, 3]], "[[0,1]]": [[0, 1]], "(1,2)": (1, 2),
    "{}": {}, "{'u':1}": {"u": 1},
    "int[]": np.array(1), "float[0]": np.zeros(0), "float[0,2]": np.zeros((0, 2)),
    "float[6,0]": np.zeros((6, 0), np.float32), "uint8[6,2]": np.ones((6, 2), np.uint8),
    "int[2,2,2]": np.ones((2, 2, 2), np.int32), "complex[1]": np.array([1j]), "str[1]": np.array(["a"]),
    "time[2]": np.zeros(2, "M8[s]"), "broadcast[6,2]": np.broadcast_to(np.float32(1), (6, 2)),
    "masked[2]": np.ma.array([0, 1]),
}  # fmt: skip
ACCEPTED = Path(__file__).with_name("accepted.txt")
REFUSALS = (ValueError, IndexError, KeyError, TypeError, OverflowError, MemoryError, OSError)


def calls(batch, ebc, ec, rows):
    """For each call, named with its parameters, a function and arguments that work."""
    kind, jagged, keyed = type(batch), batch["u"], ebc(batch)
    inverse = (["a"], [[0, 0, 1]])
    spec = {"features": [{"name": "u"}]}

    def pooled(*shape):
        return kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(*shape[:5])], weights={"u": shape[5]})(
            batch
        )

    return {
        "KeyedJaggedTensor keys values weights lengths offsets stride stride_per_key inverse_indices": (
            lambda *a: repr(kind(*a[:7], inverse_indices=a[7]).expand()),
            ["a"], [1, 2], [1, 1], [1, 1], [0, 1, 2], 3, [[2]], inverse,
        ),
        "JaggedTensor values weights lengths offsets": (
            lambda *a: kjt.JaggedTensor(*a).to_padded_dense(), [1, 2], [1, 1], [1, 1], [0, 1, 2],
        ),
        "KeyedTensor keys length_per_key values key_dim": (
            lambda *a: kjt.KeyedTensor(*a).to_dict(), ["a"], [2], rows, 1,
        ),
        "from_dense values weights": (kjt.JaggedTensor.from_dense, [[1], [2]], [[1], [1]]),
        "from_dense_lengths values lengths weights": (
            kjt.JaggedTensor.from_dense_lengths, rows, [1] * 6, rows,
        ),
        "JaggedTensor.empty_like tensor": (kjt.JaggedTensor.empty_like, jagged),
        "JaggedTensor.__eq__ other": (jagged.__eq__, jagged),
        "KeyedTensor.__eq__ other": (keyed.__eq__, jagged),
        "to_padded_dense desired_length padding_value": (jagged.to_padded_dense, 2, 0),
        "regroup tensors groups": (kjt.KeyedTensor.regroup, [keyed], [["u"]]),
        "split segments": (batch.split, [1]),
        "permute indices": (batch.permute, [1]),
        "select samples": (batch.select, [1]),
        "concat batches": (kind.concat, [batch]),
        "concat_batches batches": (kind.concat_batches, [batch]),
        "ebc batch": (ebc, batch),
        "ec batch": (ec, batch),
        "from_arrow data": (kind.from_arrow, batch),
        "empty_like batch": (kind.empty_like, batch),
        "__getitem__ key": (batch.__getitem__, "u"),
        "select_keys keys": (batch.select_keys, ["u"]),
        "dedup groups": (batch.dedup, [["u"]]),
        "from_jt_dict tensors": (kind.from_jt_dict, {"u": jagged}),
        "from_bytes data": (kind.from_bytes, batch.to_bytes()),
        "EmbeddingBagConfig num_embeddings embedding_dim name data_type feature_names weight": (
            pooled, 6, 2, "u", "fp32", ["u"], rows,
        ),
        "load_state_dict weight": (lambda weight: ec.load_state_dict({"embeddings.u.weight": weight}), rows),
        "embedding input weight padding_idx max_norm norm_type": (
            kjt.embedding, [1], rows.copy(), 0, 9.0, 2.0,
        ),
        "embedding_bag input weight offsets max_norm norm_type scale_grad_by_freq mode sparse"
        " per_sample_weights include_last_offset padding_idx": (
            kjt.embedding_bag, [1, 2], rows.copy(), [0, 1], None, 2.0, False, "sum", False, [1, 1], True, 0,
        ),
        "Optimizer collection algorithm lr betas decay_mode seed tables": (
            lambda *a: kjt.Optimizer(*a[:3], betas=a[3], decay_mode=a[4], seed=a[5], tables=a[6]).step(),
            ebc, "adam", 0.1, (0.9, 0.9), "l2", 1, ["t"],
        ),
        "update_pooled batch gradient": (kjt.Optimizer(ebc, lr=0).update, batch, keyed.values()),
        "update_sequences batch gradient compact": (
            lambda *a: kjt.Optimizer(ec, lr=0).update(a[0], {"u": a[1]}, compact=a[2]), batch, rows[:3], True,
        ),
        "hash_ids batch buckets keys seed": (transforms.hash_ids, batch, 5, ["u"], 1),
        "bucketize batch boundaries keys": (transforms.bucketize, batch, [1, 2], None),
        "keep_last batch length keys": (transforms.keep_last, batch, 1, None),
        "drop_ids batch ids keys": (transforms.drop_ids, batch, [1], None),
        "weigh_by_position batch weights": (transforms.weigh_by_position, batch, {"u": [1, 2]}),
        "cross batch left right name buckets seed": (transforms.cross, batch, "u", "i", "x", 5, 0),
        "block_bucketize batch num_buckets sizes starts": (transforms.block_bucketize, batch, 2, 3, None),
        "Reader spec source batch_size": (lambda *a: list(kjt.Reader(*a)), spec, b"u\n1\n", 2),
        "Encoder cell": (lambda value: kjt.Encoder(spec)([{"u": value}]), 1),
        "save collection spec extra batch expected": (
            lambda *a: kjt.save(a[0], "model", a[1], {"x": a[2]}, batch=a[3], expected=a[4]),
            ebc, None, rows, batch, keyed,
        ),
    }  # fmt: skip


def accepted_by(function, before, after):
    names = []
    for name, wrong in WRONG.items():
        with contextlib.suppress(*REFUSALS):
            function(*before, wrong, *after)
            names.append(name)
    return "anything" if len(names) == len(WRONG) else " ".join(names)


@pytest.mark.filterwarnings("ignore")
def test_an_odd_argument_is_refused_unless_it_is_listed(batch, ebc, ec, rows, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    accepted = {}
    for signature, (function, *arguments) in calls(batch, ebc, ec, rows).items():
        call, *parameters = signature.split()
        assert len(parameters) == len(arguments)
        function(*arguments)
        for index, parameter in enumerate(parameters):
            if names := accepted_by(function, arguments[:index], arguments[index + 1 :]):
                accepted[f"{call} {parameter}"] = names
    lines = ACCEPTED.read_text().splitlines()
    assert accepted == dict(line.split(": ") for line in lines if line and not line.startswith("#"))


def test_results_outlive_their_owners(batch):
    ebc = kjt.EmbeddingBagCollection([kjt.EmbeddingBagConfig(6, 2, "u")])
    views = [ebc.embedding_bags["u"].weight, ebc(batch)["u"], batch.expand()["u"].values()]
    expected = [view.copy() for view in views]
    piece = kjt.KeyedJaggedTensor(["a", "b"], np.arange(3), lengths=[1, 2]).split([1, 1])[1]
    del ebc
    gc.collect()
    assert all(np.array_equal(*pair) for pair in zip(views, expected, strict=True))
    assert bags_of(piece.expand()) == {"b": [[1, 2]]}


def test_a_large_result_is_reused_only_after_its_last_view():
    table = np.repeat(np.arange(4, dtype=np.float32)[:, None], 1024, axis=1)

    def rows_of(index, count=10_000):
        return kjt.embedding(np.full(count, index), table)

    first_row = rows_of(1)[0]
    address = first_row.ctypes.data
    second = rows_of(2)
    assert (first_row == 1).all()
    del first_row
    too_large, too_small = rows_of(3, 30_000), rows_of(3, 100)
    third = rows_of(3, 8_000)  # a fresh mapping of the first one's size could land on its address
    assert third.ctypes.data == address
    assert (second == 2).all()
    assert all((each == 3).all() for each in (too_large, too_small, third))


def test_lent_arrays_are_given_back(ebc):
    values = np.arange(3)
    watcher = weakref.ref(values)
    with contextlib.suppress(ValueError):
        kjt.KeyedJaggedTensor(["u"], values, lengths=[9])
    piece = kjt.KeyedJaggedTensor(["u", "i"], values, lengths=[1, 2]).split([2])[0]
    ebc(piece)
    capsules = piece.__arrow_c_array__()
    del values, piece
    assert watcher() is not None
    del capsules
    assert watcher() is None


def test_changes_to_lent_arrays_cannot_break_a_lookup(ebc):
    keys, owner, lengths = ["u", "i"], np.arange(4), np.array([1, 2])
    batch = kjt.KeyedJaggedTensor(keys, owner[:3], lengths=lengths)
    keys.clear()
    lengths[:] = batch.lengths()[:] = batch["u"].offsets()[:] = 2**40
    with pytest.raises(ValueError, match="cannot resize"):
        owner.resize(0, refcheck=False)
    assert ebc(batch).values().tolist() == [[1, -8, 6, -17]]
    owner[1] = -(2**62)
    with pytest.raises(IndexError, match="'i'"):
        ebc(batch)


def test_tables_that_fit_only_one_by_one_are_refused_at_once():
    configs = [kjt.EmbeddingBagConfig(2**20, 256, f"t{i}") for i in range(9999)]
    with pytest.raises(MemoryError, match=r"the tables take \d+ bytes"):
        kjt.EmbeddingBagCollection(configs)
