#!/usr/bin/env python3
"""usage: version_script.py VERSION TEMPLATE OUTPUT DEPFILE

Writes a library's version script, with @RELEASE@ replaced by the version and a digest of the libraries'
sources. Releases may share a version number, and their private functions need not fit each other.
"""

import hashlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOT_LIBRARIES = [ROOT / "src" / "cli", ROOT / "src" / "python"]


def library_sources() -> list[Path]:
    found = [*ROOT.glob("include/kjt/*.h"), *ROOT.glob("src/*/**/*.[ch]")]
    return sorted(
        path
        for path in found
        if not path.name.startswith(".") and not any(folder in path.parents for folder in NOT_LIBRARIES)
    )


def digest_of(sources: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in sources:
        digest.update(path.relative_to(ROOT).as_posix().encode() + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()[:12]


def escaped(path: Path) -> str:
    return re.sub(r"([ #])", r"\\\1", str(path)).replace("$", "$$")


def main(version: str, template: Path, output: Path, depfile: Path) -> None:
    sources = library_sources()
    release = re.sub(r"[^\w.]", "_", version) + "_" + digest_of(sources)
    output.write_bytes(template.read_bytes().replace(b"@RELEASE@", release.encode()))
    # A folder changes when it gains a file.
    watched = [*sources, *sorted({path.parent for path in sources})]
    depfile.write_text(f"{escaped(output)}: {' '.join(map(escaped, watched))}\n", encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
