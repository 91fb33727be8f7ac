"""Looking at TorchRec's modules without importing it, and refusing those that kjt cannot reproduce."""

from typing import Any, NoReturn, TypeAlias

Foreign: TypeAlias = Any  # an object of TorchRec's or torch's


class UnsupportedError(Exception):
    """Says why. from_torchrec adds what."""


def refuse(reason: str) -> NoReturn:
    raise UnsupportedError(reason)


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def behaviour_of(module: Foreign, *methods: str) -> str:
    """The class that decides what a call does. A subclass that only builds leaves that to its base."""
    deciding = (cls for cls in type(module).__mro__ if {"forward", "__call__", *methods} & vars(cls).keys())
    return class_name(next(deciding, type(module)))


def require_unaltered(module: Foreign) -> None:
    for path, part in module.named_modules():
        where = f"its submodule '{path}'" if path else "it"
        if part._forward_hooks or part._forward_pre_hooks:
            refuse(f"{where} has forward hooks")
        if "forward" in vars(part):
            refuse(f"{where} has had its forward replaced")
        if "parametrizations" in part._modules:
            refuse(f"{where} is parametrized")


def snapshot(tensor: Foreign, what: str) -> Foreign:
    if tensor.is_meta:
        refuse(f"{what} is on the meta device, and has no values")
    if class_name(type(tensor)) not in ("torch.Tensor", "torch.nn.parameter.Parameter"):
        refuse(f"{what} is a {class_name(type(tensor))}, not a whole tensor")
    return tensor.detach().to("cpu", copy=True)
