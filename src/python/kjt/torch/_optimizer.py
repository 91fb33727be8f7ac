"""kjt's sparse optimizer as a torch.optim.Optimizer."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NoReturn

import numpy as np
import torch
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from .. import _native, _training
from .._arrays import INT64, Array, to_floats
from .._lookups import Collection
from .._training import Settings
from . import _registry
from ._releases import is_dynamo_compiling

# What a param_group may change between steps. The rest of the settings are in it too, but fixed.
_TUNABLE = ("lr", "eps", "betas", "weight_decay")
_FIXED = ("algorithm", "decay_mode", "max_gradient", "scale_grad_by_freq", "seed")
# Options of torch's optimizers that no algorithm here has.
_LACKING = ("momentum", "amsgrad", "maximize", "lr_decay")
_GLOBAL_HOOKS = _global_optimizer_pre_hooks, _global_optimizer_post_hooks


class _State(dict[torch.Tensor, dict[str, torch.Tensor]]):
    """By weight, as torch has it. Called with a table's name, it is the method of kjt.Optimizer."""

    of_table: Callable[[str], dict[str, torch.Tensor]]

    def __call__(self, table: str) -> dict[str, torch.Tensor]:
        return self.of_table(table)


def _owners_of(weights: list[torch.Tensor]) -> tuple[list[Collection], list[str]]:
    tables = _registry.tables_of(weights)
    if len({id(weight) for weight, _, _ in tables}) < len(set(map(id, weights))):
        raise ValueError(
            "this optimizer trains only the tables of kjt's collections; give the rest to torch.optim"
        )
    owners = {id(owner): owner for _, owner, _ in tables}
    return list(owners.values()), [name for weight, _, name in tables if weight.requires_grad]


class Optimizer(_training.Optimizer, torch.optim.Optimizer):
    """As kjt.Optimizer, with one param_group, for schedulers, and with a state_dict.

    In place of the collections, it also takes their tables' weights.

    lr, eps, betas and weight_decay may change in that group. load_state_dict also takes the state of torch's
    optimizer of the same algorithm, without momentum, amsgrad, maximize or lr_decay. Only a step, and the
    optimizer's or the collection's own zero_grad, drop a pending gradient. torch's clipping has no hook for
    that gradient, so making the first Optimizer wraps those functions; get_total_norm cannot see it.
    """

    def __init__(
        self,
        collection: Collection | Sequence[Collection] | Iterable[torch.Tensor],
        algorithm: str = "sgd",
        lr: float = 0.01,
        *,
        eps: float = 1e-8,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        decay_mode: str | None = None,
        max_gradient: float | None = None,
        scale_grad_by_freq: bool = False,
        seed: int = 0,
        tables: Iterable[str] | None = None,
    ) -> None:
        given: Any = list(collection) if isinstance(collection, Iterable) else collection
        if isinstance(given, list) and given and all(isinstance(each, torch.Tensor) for each in given):
            given, named = _owners_of(given)
            tables = named if tables is None else tables
        self._group: dict[str, Any] = {}
        self._steps = np.zeros(0, INT64)  # for each table, since torch keeps them in its state
        super().__init__(
            given, algorithm, lr, eps=eps, betas=betas, weight_decay=weight_decay, decay_mode=decay_mode,
            max_gradient=max_gradient, scale_grad_by_freq=scale_grad_by_freq, seed=seed, tables=tables,
        )  # fmt: skip
        # Torch's own constructor would refuse NumPy tables, and import its compiler.
        defaults = {name: self._group[name] for name in _TUNABLE + _FIXED}
        torch.optim.Optimizer.__setstate__(self, {"defaults": defaults, "param_groups": [self._group]})

    # ---- Between the group and the library ----

    def _adopt(self, handle: _native.Optimizer) -> None:
        super()._adopt(handle)
        if len(self._steps) != len(self._names):
            self._steps = np.zeros(len(self._names), INT64)
        self._publish()

    def _weights(self) -> list[torch.Tensor]:
        return [
            getattr(self._owners[name], self._owners[name]._attribute)[name].weight for name in self._names
        ]

    def _publish(self) -> None:
        settings = asdict(super().settings)
        self._steps[:] = settings.pop("steps")
        self._group.update(settings, params=self._weights())
        self._known = self._wishes()

    def _wishes(self) -> tuple[Any, ...]:
        group = self._group
        tunable = group["lr"], group["eps"], *group["betas"], group["weight_decay"]
        return *map(float, tunable), int(self._steps[0]), [group[name] for name in _FIXED]

    def _follow_group(self) -> None:
        self._group = getattr(self, "param_groups", [self._group])[0]
        wishes = self._wishes()
        if wishes == self._known:
            return
        if wishes[-1] != self._known[-1]:
            raise ValueError(f"a param_group can change only {', '.join(_TUNABLE)}; make a new optimizer")
        _native.optimizer_retune(self._handle, *wishes[:-1])
        self._known = wishes

    def _current(self) -> _native.Optimizer:
        self._follow_group()
        before, handle = self._handle, super()._current()
        if handle is not before:
            self._group["params"] = self._weights()
        return handle

    def _note_step(self) -> None:
        super()._note_step()
        self._steps += 1
        self._known = (*self._known[:-2], int(self._steps[0]), self._known[-1])
        self._opt_called = True  # which schedulers look for

    @property
    def settings(self) -> Settings:
        with self._lock:
            self._follow_group()
            return super().settings

    @property
    def lr(self) -> float:
        return self.settings.lr

    @lr.setter
    def lr(self, lr: float) -> None:
        with self._lock:
            self._follow_group()
            _native.optimizer_set_lr(self._handle, lr)
            self._publish()

    # ---- torch.optim.Optimizer ----

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # noqa: ANN401
        """Applies the pending gradient, and clears it."""
        hooks = (self._optimizer_step_pre_hooks, self._optimizer_step_post_hooks, *_GLOBAL_HOOKS)
        if is_dynamo_compiling() or any(hooks) or torch.autograd._profiler_enabled():
            return self._step_as_torch_does(closure)
        return self._step(closure)

    # Or torch would wrap every step in that, which takes longer than a small one.
    step.hooked = True  # type: ignore[attr-defined]

    def _step(self, closure: Callable[[], Any] | None) -> Any:  # noqa: ANN401
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        if any(getattr(weight, "grad", None) is not None for weight in self._group["params"]):
            warnings.warn(
                "a table was used outside its collection, and this optimizer does not apply the weight.grad "
                "that it got there; give the weight to a torch.optim optimizer as well",
                stacklevel=3,
            )
        super().step()
        return loss

    _step_as_torch_does = torch._disable_dynamo(torch.optim.Optimizer.profile_hook_step(_step))

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clears the pending gradient without a step."""
        super().zero_grad()

    def add_param_group(self, param_group: dict[str, Any]) -> NoReturn:
        raise ValueError("this optimizer has one param_group; for other settings, make another with tables=")

    @property
    def state(self) -> _State:
        """Writable views, with the steps so far as each table's "step"."""
        state = _State()
        state.of_table = super().state
        for index, (name, weight) in enumerate(zip(self._names, self._weights(), strict=True)):
            if isinstance(weight, torch.Tensor):
                state[weight] = {"step": torch.from_numpy(self._steps[index, ...]), **state(name)}
        return state

    def state_dict(self) -> dict[str, Any]:
        """Without the pending gradient, as torch's are without grad."""
        self._current()
        self._group["params"] = self._weights()
        saved: dict[str, Any] = torch.optim.Optimizer.state_dict(self)
        return saved

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Also takes that of torch's optimizer of the same algorithm. If it fails, nothing has changed."""
        saved = dict(state_dict)
        for hook in self._optimizer_load_state_dict_pre_hooks.values():
            saved = hook(self, saved) or saved
        groups = saved["param_groups"]
        if len(groups) != 1 or len(groups[0]["params"]) != len(self._names):
            raise ValueError(f"the state_dict must have one param_group, with the tables {self._names}")
        group, states = groups[0], [saved["state"].get(key, {}) for key in groups[0]["params"]]
        with self._between_admissions():
            self._load(group, states)
        self._group.update(
            {key: each for key, each in group.items() if key not in ("params", *_TUNABLE, *_FIXED)}
        )
        for hook in self._optimizer_load_state_dict_post_hooks.values():
            hook(self)

    def _load(self, group: Mapping[str, Any], states: list[Mapping[str, Any]]) -> None:
        own, steps = self.settings, max(int(each.get("step", 0)) for each in states)
        settings = replace(own, steps=steps, **_read_group(group))
        known = ("step", *_training.ALGORITHMS[settings.algorithm])
        if unused := [key for each in states for key in each if key not in known and each[key] is not None]:
            raise ValueError(f"the state has '{unused[0]}', so it is of another algorithm")
        handle = self._current()
        # The same handle if it can be, so that whoever holds views of its state sees the new.
        if any(getattr(settings, name) != getattr(own, name) for name in _FIXED):
            handle = _training.create(self._tables, settings)
        copies = [
            (target, _read_state(state, part, name, target))
            for index, (name, state) in enumerate(zip(self._names, states, strict=True))
            for part, target in zip(
                _training.ALGORITHMS[settings.algorithm], _native.optimizer_state(handle, index), strict=True
            )
        ]
        _native.optimizer_retune(
            handle, settings.lr, settings.eps, *settings.betas, settings.weight_decay, steps
        )
        _native.optimizer_discard(handle)
        for target, values in copies:
            np.copyto(target, values)
        self._adopt(handle)


def _read_group(group: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in a saved param_group, which may be torch's."""
    if lacking := [key for key in _LACKING if group.get(key)]:
        raise ValueError(f"the state_dict has {lacking[0]}, which this optimizer lacks; resume with torch's")
    settings = {key: group[key] for key in _TUNABLE + _FIXED if key in group}
    tells_mode = "decoupled_weight_decay" in group or "betas" not in group  # an older torch's Adam does not
    if group.get("weight_decay") and tells_mode:
        settings.setdefault("decay_mode", "decoupled" if group.get("decoupled_weight_decay") else "l2")
    return settings


def _read_state(state: Mapping[str, Any], part: str, table: str, like: Array) -> Array:
    if not state:  # torch's optimizers have none before their first step
        return np.zeros_like(like)
    if part not in state:
        raise ValueError(f"the state of table '{table}' lacks '{part}', so it is of another algorithm")
    values = to_floats(state[part], f"'{part}'")
    if values.shape not in (like.shape, like.shape[:1] if like.shape[1:] == (1,) else None):
        raise ValueError(
            f"'{part}' has shape {values.shape}, but table '{table}' needs {like.shape}; "
            "if it has a vocabulary, load the model's state_dict first"
        )
    return values.reshape(like.shape)
