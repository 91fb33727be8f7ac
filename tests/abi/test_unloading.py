"""OpenMP's threads outlive a call, and would crash if dlclose took their code away."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

UNLOAD = """
import _ctypes, os, sys
_ctypes.dlclose(_ctypes.dlopen(sys.argv[1]))
_ctypes.dlopen(sys.argv[1], os.RTLD_NOLOAD)
"""


@pytest.mark.parametrize("library", ["libkjt.so.0", "libkjt-io.so.0", "shard/libkjt-mpi.so.0"])
def test_a_library_stays_loaded(library):
    path = Path(os.environ["KJT_BUILD"], "src", library)
    subprocess.run([sys.executable, "-c", UNLOAD, path], check=True)
