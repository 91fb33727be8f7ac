"""The build, installed into a scratch folder, and the manual's examples."""

import os
import re
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
MPI = os.environ["KJT_MPI"] == "true"
RANK = os.environ["KJT_RANK"] == "true"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
CC = shlex.split(os.environ["KJT_CC"])
CXX = shlex.split(os.environ.get("CXX", "c++"))


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def blocks(page, *languages):
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [block for language, block in found if language in languages]


class Installation:
    def __init__(self, folder):
        run("meson", "install", "-C", os.environ["KJT_BUILD"], "--no-rebuild", "--destdir", folder)
        self.folder = folder
        self.libraries = next(folder.rglob("libkjt.so")).parent
        for path in folder.rglob("*.pc"):
            path.write_text(path.read_text().replace("prefix=/", f"prefix={folder}/", 1))
        self.env = os.environ | {
            "PKG_CONFIG_PATH": str(self.libraries / "pkgconfig"),
            "LD_LIBRARY_PATH": str(self.libraries),
        }

    def flags(self, *arguments):
        return shlex.split(run("pkg-config", *arguments, env=self.env))

    def header_flags(self, header):
        return self.flags("--cflags", "kjt-mpi" if header == "shard.h" else "kjt")

    def build_and_run(self, source, library, link, folder, language="c"):
        program = folder / "program"
        flags = self.flags("--cflags", "--libs", library)
        if link == "static":
            flags = ["-static", *self.flags("--static", "--cflags", "--libs", library)]
        compiler = [*CC, "-std=c11"] if language == "c" else [*CXX, "-std=c++17"]
        run(*compiler, *STRICT, "-o", program, "-x", language, "-", *flags, input=source)
        assert (f"lib{library}.so" in run("readelf", "--dynamic", program)) == (link == "shared")
        return run(program, env=self.env, cwd=folder)

    def preprocess(self, header):
        return run(*CC, "-E", *self.header_flags(header), "-", input=f"#include <kjt/{header}>\n")

    def declared_functions(self, header):
        text = re.sub(r"\n# \d+ .*\n", " ", self.preprocess(header))  # line markers split a line at `bool`
        callbacks = re.findall(r"typedef [\w *]+?(kjt_\w+)\(", text)
        return set(re.findall(r"\b(kjt_\w+)\(", text)) - set(callbacks)
