"""What depends on torch's release. Eager calls work since 2.1, but graphs need hooks that came with 2.7."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torch

HAS_GRAPHS = hasattr(torch.compiler, "is_exporting")

is_dynamo_compiling: Callable[[], bool] = torch.compiler.is_dynamo_compiling if HAS_GRAPHS else lambda: False


def is_recomputing() -> bool:
    """Whether this thread is in a backward pass, where torch.utils.checkpoint runs a forward one again."""
    return torch._C._current_graph_task_id() != -1


def run_while_tracing(function: Callable[[], int]) -> Callable[[], int]:
    """As torch.compiler.assume_constant_result, which would import the whole compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


class _MissingOperator:
    def __init__(self, function: Callable[..., Any]) -> None:
        pass

    def __call__(self, *arguments: object) -> NoReturn:
        raise RuntimeError(
            f"kjt's graphs and lookups on the meta device need torch 2.7 or later, not {torch.__version__}"
        )

    def register_fake(self, function: Callable[..., Any]) -> None:
        pass

    def register_autograd(self, function: Callable[..., Any], setup_context: Callable[..., Any]) -> None:
        pass


def operator(name: str, schema: str) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function torch.ops.kjt's of that name."""
    if not HAS_GRAPHS:
        return _MissingOperator
    return torch.library.custom_op(f"kjt::{name}", mutates_args=(), schema=schema)
