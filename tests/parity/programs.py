"""Runs the programs of the build that is being tested."""

import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KJT_BUILD_DIR", ROOT / "build"))


def run(program, *arguments):
    return subprocess.run([BUILD / program, *arguments], capture_output=True, text=True, check=False)


def example(page, language, which=slice(None)):
    """A page's blocks in that language: all, or a slice of them."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)[which])
