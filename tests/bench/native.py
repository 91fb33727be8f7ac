"""Runs the steps of native.h, on objects that the Python package made."""

import ctypes
import os
from ctypes import POINTER, Structure, c_char, c_char_p, c_int32, c_int64, c_size_t, c_void_p, py_object
from pathlib import Path

import kjt
import numpy as np
from timing import Contender, Role

BUILD = Path(os.environ["KJT_BUILD_DIR"], "tests", "bench")
LIBRARY = ctypes.CDLL(str(BUILD / "libbench.so"))
TYPES = {np.dtype(name): code for name, code in {"i4": 1, "i8": 2, "f4": 3, "f2": 5, "u2": 6}.items()}


class Array(Structure):
    _fields_ = (("data", c_void_p), ("count", c_int64), ("type", c_int64))


class Matrix(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("rows", c_int64),
        ("cols", c_int64),
        ("stride", c_int64),
        ("type", c_int64),
    )


class TensorDesc(Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("keys", POINTER(c_char_p)),
        ("num_keys", c_int64),
        *((name, Array) for name in ("values", "weights", "lengths", "offsets")),
        ("width", c_int64),
        ("batch_size", c_int64),
        ("stride_per_key", Array),
        ("num_ranks", c_int64),
        ("inverse_indices", Array),
        ("defaults", c_int64 * 5),
    )


class Job(Structure):
    _fields_ = (
        ("collection", c_void_p),
        ("batches", POINTER(TensorDesc)),
        ("num_batches", c_int64),
        ("outs", POINTER(Matrix)),
        ("gradient", Matrix),
        ("optimizer", c_void_p),
        ("inputs", POINTER(c_void_p)),
        ("num_inputs", c_int64),
        ("indices", Array),
        ("names", POINTER(c_char_p)),
        ("results", POINTER(c_void_p)),
        ("ranker", c_void_p),
        ("queries", c_void_p),
        ("num_queries", c_int64),
        ("step", c_int64),
        ("num_threads", c_int64),
        ("allocations", c_int64),
        ("workspace", c_void_p),
        ("builder", c_void_p),
        ("scorer", c_void_p),
        ("status", c_int32),
        ("message", c_char * 1020),
    )


LIBRARY.kjt_keyed_values.restype = Matrix
LIBRARY.kjt_tensor_equal.restype = ctypes.c_bool
assert LIBRARY.bench_job_size() == ctypes.sizeof(Job)


def pointer(capsule):
    name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    unwrap = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    return unwrap(capsule, name)


def array(values):
    return Array() if values is None else Array(values.ctypes.data, values.size, TYPES[values.dtype])


def matrix(values):
    return Matrix(values.ctypes.data, *values.shape, values.shape[1], TYPES[values.dtype])


def listed(kind, items):
    items = list(items)
    return (kind * len(items))(*items)


def texts(names):
    return listed(c_char_p, (name.encode() for name in names))


def aligned(shape, dtype=np.float32):
    """An output that starts on a cache line, as the manual advises."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Native(Contender):
    """`read` gives the output of the latest step. `inputs` are the package's handles."""

    def __init__(self, step, read, *, name="kjt", role=Role.C, threads=None, **arguments):
        super().__init__(name, role)
        self.step, self.read, self.arguments = getattr(LIBRARY, f"bench_{step}"), read, arguments
        batches, inputs = arguments.get("batches", ()), arguments.get("inputs", ())
        keys = texts(batches[0].keys if batches else ())
        self.job = Job(
            batches=listed(TensorDesc, (self.describe(batch, keys) for batch in batches)),
            num_batches=len(batches),
            outs=listed(Matrix, map(matrix, arguments.get("outs", ()))),
            inputs=listed(c_void_p, map(pointer, inputs)),
            num_inputs=len(inputs),
            indices=array(arguments.get("indices")),
            names=texts(arguments.get("names", ())),
            results=(c_void_p * 16)(),
            num_threads=threads or kjt.get_num_threads(),
        )
        if "collection" in arguments:
            self.job.collection = pointer(arguments["collection"]._bind().handle)
        if "gradient" in arguments:
            self.job.gradient = matrix(arguments["gradient"])

    @staticmethod
    def describe(batch, keys):
        return TensorDesc(
            ctypes.sizeof(TensorDesc),
            keys,
            len(keys),
            values=array(batch.values),
            weights=array(batch.weights),
            lengths=array(batch.lengths),
            stride_per_key=array(batch.strides),
            inverse_indices=array(batch.inverse),
        )

    def time(self, first, count):
        seconds = np.empty(count)
        out = c_void_p(seconds.ctypes.data)
        if LIBRARY.bench_run(ctypes.byref(self.job), self.step, c_int64(first), c_int64(count), out):
            raise RuntimeError(self.job.message.decode())
        return seconds

    def output(self):
        self.time(0, 1)
        return self.read and self.read(self)

    def results(self):
        return [c_void_p(result) for result in self.job.results[:16] if result]

    def close(self):
        free = LIBRARY.kjt_keyed_free if "names" in self.arguments else LIBRARY.kjt_tensor_free
        for result in self.results():
            free(result)
        LIBRARY.bench_close(ctypes.byref(self.job))
