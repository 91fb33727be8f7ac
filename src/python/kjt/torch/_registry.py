"""The collections of this process. A graph knows one by a number, and torch's helpers only by its weights."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable

import torch

from .._foreign import Foreign

_serials = itertools.count(1)
_live: weakref.WeakValueDictionary[int, Foreign] = weakref.WeakValueDictionary()


def enter(collection: Foreign) -> int:
    serial = next(_serials)
    _live[serial] = collection
    return serial


def find(serial: int) -> Foreign:
    return _live.get(serial)


def tables_of(weights: Iterable[torch.Tensor]) -> list[tuple[torch.Tensor, Foreign, str]]:
    """Those of them that are tables, each with its collection and name."""
    given = set(map(id, weights))
    return [
        (weight, collection, name)
        for collection in filter(None, [each() for each in _live.valuerefs()])
        for name, table in collection._modules[collection._attribute].items()
        if id(weight := getattr(table, "weight", None)) in given
    ]
