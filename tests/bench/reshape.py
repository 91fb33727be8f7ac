"""The workloads that rearrange tensors, and how every operation grows with its input."""

import ctypes
from importlib import import_module

import kjt
import numpy as np
from batches import draw_batch, names
from lookups import output_for, pooled_collection, written
from native import LIBRARY, Native, aligned, pointer
from timing import Call, Role, race

MAX_LENGTH = 20


def random_batch(rng, num_keys, batch_size, max_length=MAX_LENGTH, rows=1_000_000):
    return draw_batch(rng, [rows] * num_keys, list(rng.integers(max_length + 1, size=(num_keys, batch_size))))


def contents(result):
    tensors = result if isinstance(result, list) else [result]
    return [array for each in tensors for array in (each.values(), each.lengths())]


def same_as(function):
    """Reads C's tensors by checking them against those of the Python call."""

    def read(native):
        result = function(None)
        for ours, theirs in zip(
            native.results(), result if isinstance(result, list) else [result], strict=True
        ):
            if not LIBRARY.kjt_tensor_equal(ours, ctypes.c_void_p(pointer(theirs._handle))):
                raise SystemExit("C and Python give different tensors")
        return contents(result)

    return read


def both(step, function, **arguments):
    return [
        Native(step, same_as(function), **arguments),
        Call("kjt, Python", Role.PYTHON, function, read=contents),
    ]


class Operations:
    """kjt's side of each operation on one batch."""

    def __init__(self, batch, rng):
        self.batch, self.tensor = batch, batch.tensor()
        self.order = rng.permutation(len(batch.keys))
        self.segments = np.full(4, len(batch.keys) // 4)
        self.samples = rng.permutation(self.tensor.stride())[: self.tensor.stride() // 2]
        self.inputs = [self.tensor._handle]

    def create(self):
        arguments = self.batch.arguments()
        return both("create", lambda _: kjt.KeyedJaggedTensor(**arguments), batches=[self.batch])

    def permute(self):
        return both(
            "permute", lambda _: self.tensor.permute(self.order), inputs=self.inputs, indices=self.order
        )

    def split(self):
        return both(
            "split", lambda _: self.tensor.split(self.segments), inputs=self.inputs, indices=self.segments
        )

    def concat(self):
        pieces = self.tensor.split(self.segments)
        return both(
            "concat", lambda _: kjt.KeyedJaggedTensor.concat(pieces), inputs=[each._handle for each in pieces]
        )

    def select(self):
        return both(
            "select", lambda _: self.tensor.select(self.samples), inputs=self.inputs, indices=self.samples
        )

    def dedup(self):
        return both("dedup", lambda _: self.tensor.dedup(), inputs=self.inputs)

    def expand(self):
        deduped = self.tensor.dedup()
        return both("expand", lambda _: deduped.expand(), inputs=[deduped._handle])

    def pad(self):
        keys = self.batch.keys
        outs = list(aligned((len(keys), self.tensor.stride(), MAX_LENGTH), np.int32))
        return [
            Native("pad", written, inputs=self.inputs, outs=outs),
            Call(
                "kjt, Python",
                Role.PYTHON,
                lambda _: [self.tensor[key].to_padded_dense(MAX_LENGTH) for key in keys],
                read=list,
            ),
        ]

    def lookup(self):
        ebc = pooled_collection([int(self.batch.values.max()) + 1] * len(self.batch.keys), 4)
        return [
            Native("pool", written, collection=ebc, batches=[self.batch], outs=[output_for(ebc, self.batch)])
        ]


def torchrec_side(ours):
    peers = import_module("peers")
    torch, jagged = peers.torch, peers.torchrec.KeyedJaggedTensor
    arguments = ours.batch.arguments(torch.from_numpy)

    def create(_):
        """With the offsets and sizes that kjt's creation has, and any use needs."""
        made = jagged(**arguments)
        made.offsets()
        return made.sync()

    tensor = create(None)
    keys, values, lengths, offsets = tensor.keys(), tensor.values(), tensor.lengths(), tensor.offsets()
    order, segments, samples = ours.order.tolist(), ours.segments.tolist(), torch.from_numpy(ours.samples)
    pieces = tensor.split(segments)
    bags = (torch.arange(len(keys))[:, None] * tensor.stride() + samples).flatten().int()
    fbgemm = torch.ops.fbgemm

    def torchrec(function, read=contents):
        return peers.peer("TorchRec", function, read=read)

    return {
        "create": [torchrec(create)],
        "permute": [torchrec(lambda _: tensor.permute(order))],
        "split": [torchrec(lambda _: tensor.split(segments))],
        "concat": [torchrec(lambda _: jagged.concat(pieces))],
        "select": [
            peers.peer(
                "FBGEMM",
                lambda _: fbgemm.permute_1D_sparse_data(bags, lengths, values),
                read=lambda out: out[1::-1],
            ),
        ],
        "pad": [
            torchrec(lambda _: [tensor[key].to_padded_dense(MAX_LENGTH) for key in keys], list),
            peers.peer(
                "FBGEMM",
                lambda _: fbgemm.jagged_to_padded_dense(values, [offsets], [MAX_LENGTH], 0),
                read=lambda out: out.chunk(len(keys)),
            ),
        ],
    }


def regroup(settings, rng, num_keys, batch_size):
    keys, half = names(num_keys), num_keys // 2
    parts = [
        (each, [16] * half, rng.random((batch_size, 16 * half), np.float32))
        for each in (keys[:half], keys[half:])
    ]
    groups = [list(map(str, each)) for each in np.split(rng.permutation(keys), 4)]
    keyed = [kjt.KeyedTensor(*part) for part in parts]

    def read(native):
        matrices = map(LIBRARY.kjt_keyed_values, native.results())
        floats = ctypes.POINTER(ctypes.c_float)
        return [
            np.ctypeslib.as_array(ctypes.cast(each.data, floats), (each.rows, each.cols)) for each in matrices
        ]

    job = {"names": [key for group in groups for key in group], "indices": np.array(list(map(len, groups)))}
    contenders = [
        Native(
            "regroup",
            read,
            inputs=[kjt._native.keyed_create(*part[:1], np.array(part[1]), part[2]) for part in parts],
            **job,
        ),
        Call("kjt, Python", Role.PYTHON, lambda _: kjt.KeyedTensor.regroup(keyed, groups), read=list),
    ]
    if settings.peers:
        peers = import_module("peers")
        kind = peers.torchrec.KeyedTensor
        theirs = [kind(each, widths, peers.torch.from_numpy(values)) for each, widths, values in parts]
        contenders.append(peers.peer("TorchRec", lambda _: kind.regroup(theirs, groups), read=list))
    return race("regroup", contenders, settings)


def reshape(settings):
    rng, batch_size = np.random.default_rng(7), 512 if settings.quick else 4096
    batch = random_batch(rng, 200, batch_size)
    ours = Operations(batch, rng)
    theirs = torchrec_side(ours) if settings.peers else {}
    for name in ("create", "permute", "split", "concat", "select", "pad"):
        yield race(name, getattr(ours, name)() + theirs.get(name, []), settings)
    yield regroup(settings, rng, 200, batch_size)

    outs = [np.zeros((1, each.size), each.dtype) for each in (batch.values, batch.lengths)]
    copy = Native("copy", None, name="copy", role=Role.YARDSTICK, batches=[batch], outs=outs)
    result = race("dedup", [*ours.dedup(), copy], settings)
    result.notes.append(f"{result.named('kjt').median / result.named('copy').median:.1f} x a plain copy")
    yield result


def scaling(settings):
    """The cost of ten times the samples, up to 1,000,000, and of ten times the keys, up to 10,000."""
    shapes = {"samples": ((4, 100_000), (4, 1_000_000)), "keys": ((1000, 400), (10_000, 400))}
    for grown, pair in shapes.items():
        rng = np.random.default_rng(8)
        sizes = [(keys, samples // 20 if settings.quick else samples) for keys, samples in pair]
        small, large = (Operations(random_batch(rng, *size, max_length=8, rows=100), rng) for size in sizes)
        for name in ("create", "permute", "split", "concat", "select", "pad", "dedup", "expand", "lookup"):
            tenth, whole = getattr(small, name)()[0], getattr(large, name)()[0]
            tenth.name, tenth.role, tenth.read, whole.read = "a tenth", Role.YARDSTICK, None, None
            result = race(f"{name}, 10 x {grown}", [whole, tenth], settings)
            result.notes.append(
                f"{result.named('kjt').median / result.named('a tenth').median:.1f} x the time"
            )
            yield result
