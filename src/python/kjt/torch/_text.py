"""What str() gives for TorchRec's containers, which people and their tests read."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

from .._foreign import Foreign
from ._errors import InputError


def _bags(entries: Foreign, offsets: Foreign) -> str:
    if entries.ndim > 2:
        raise InputError(f"entries of shape {tuple(entries.shape[1:])} cannot be printed; use repr")
    return str([entries[first:end].tolist() for first, end in pairwise(offsets.tolist())])


def _block(fields: Mapping[str, str], indent: str = "") -> str:
    lines = ",\n".join(f'{indent}    "{name}": {text}' for name, text in fields.items())
    return f"{{\n{lines}\n{indent}}}"


def _jagged(jagged: Foreign, indent: str) -> str:
    values, weights = _bags(jagged.values(), jagged.offsets()), jagged.weights_or_none()
    if weights is None:
        return values
    return _block({"values": values, "weights": _bags(weights, jagged.offsets())}, indent)


def of_jagged(jagged: Foreign) -> str:
    text = _jagged(jagged, "")
    return f"JaggedTensor({text})\n" if text.startswith("{") else f"JaggedTensor({{\n    {text}\n}})\n"


def of_batch(batch: Foreign) -> str:
    lines = [f'    "{key}": {_jagged(batch._key(index), "    ")}' for index, key in enumerate(batch.keys())]
    return _keyed("KeyedJaggedTensor", lines)


def of_keyed(keyed: Foreign) -> str:
    blocks = zip(keyed.keys(), keyed._all_blocks(), strict=True)
    return _keyed("KeyedTensor", [f'    "{key}": {block.tolist()}' for key, block in blocks])


def _keyed(kind: str, lines: list[str]) -> str:
    return f"{kind}({{\n" + ",\n".join(lines) + "\n})\n" if lines else f"{kind}()\n"
