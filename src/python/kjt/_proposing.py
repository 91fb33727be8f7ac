"""Guessing a spec from a file's rows."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any

from . import _native
from ._reading import Path, existing, to_file

_VOCABULARY, _HEADER, _NO_HEADER, _FOR_TRAINING = 1, 2, 4, 8
_PAD_SHORT_ROWS, _SKIP_BAD_ROWS = 4, 8


class Proposal(dict[str, Any]):
    """A spec, whose reasons are a table of what each column became and why."""

    reasons: str = ""


def propose_spec(
    source: Path | bytes,
    *,
    separator: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    escape: str | None = None,
    vocabulary: bool = False,
    for_training: bool = False,
    header: bool | None = None,
    label: str | int | None = None,
    joins: Path | Iterable[Path] = (),
    format: str | None = None,
    pad_short_rows: bool = False,
    skip_bad_rows: bool = False,
) -> Proposal:
    """Guesses a spec, with tables, for a file, a folder or bytes. Print its reasons, and review it."""
    text, reasons = _native.spec_propose(
        to_file(source),
        separator,
        quote,
        encoding,
        decimal,
        escape,
        format,
        _PAD_SHORT_ROWS * bool(pad_short_rows) | _SKIP_BAD_ROWS * bool(skip_bad_rows),
        _VOCABULARY * bool(vocabulary)
        | _FOR_TRAINING * bool(for_training)
        | (0 if header is None else _HEADER if header else _NO_HEADER),
        None if label is None else str(label),
        [existing(path) for path in ([joins] if isinstance(joins, str | os.PathLike) else joins)],
    )
    proposal = Proposal(json.loads(text))
    proposal.reasons = reasons
    return proposal
