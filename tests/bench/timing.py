"""Contenders take turns, after their outputs have been compared."""

import gc
import re
import time
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np


class Role(StrEnum):
    C = "c"
    PYTHON = "python"
    PEER = "peer"
    YARDSTICK = "yardstick"  # shown, but no rival


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    turn: float  # seconds for each contender in a round
    quick: bool
    peers: bool
    only: str = ""  # a pattern for the names of the races to run
    pause: float = 0.01  # seconds for the last turn's threads to stop spinning

    def wants(self, name):
        return re.search(self.only, name) is not None


class Contender:
    def __init__(self, name, role):
        self.name, self.role = name, role

    def time(self, first, count):
        """Seconds for each of count steps, on the batches from first on."""
        raise NotImplementedError

    def output(self):
        """Arrays that the first batch gives, or None if there is nothing to compare."""
        raise NotImplementedError

    def close(self):
        pass


class Call(Contender):
    """A Python function of one input. `read` turns its result into arrays, and is not timed."""

    def __init__(self, name, role, function, inputs=(None,), read=lambda result: [result]):
        super().__init__(name, role)
        self.function, self.inputs, self.read = function, list(inputs), read

    def time(self, first, count):
        function, inputs, clock = self.function, self.inputs, time.perf_counter
        marks = [clock()]
        for index in range(first, first + count):
            function(inputs[index % len(inputs)])
            marks.append(clock())
        return np.diff(marks)

    def output(self):
        return self.read(self.function(self.inputs[0]))


@dataclass
class Timing:
    name: str
    role: Role
    median: float  # of the rounds' mean times
    spread: float  # their interquartile range, over the median
    p50: float  # of single steps
    p99: float


@dataclass
class Race:
    name: str
    timings: list[Timing]
    notes: list[str] = field(default_factory=list)
    is_lookup: bool = False
    shape: tuple | None = None  # of a point in the sweep

    def best(self, role):
        return min((each for each in self.timings if each.role == role), key=lambda t: t.median, default=None)

    def named(self, name):
        return next(each for each in self.timings if each.name == name)

    def ratio(self, role):
        """How many times faster than the fastest peer."""
        ours, peer = self.best(role), self.best(Role.PEER)
        return peer.median / ours.median if ours and peer else None


def compare(name, contenders, tolerance):
    """The tolerance is a share of an output's largest value."""
    expected = None
    for contender in contenders:
        if (output := contender.output()) is None:
            continue
        arrays = [np.array(each) for each in output]
        expected = expected or arrays
        for ours, theirs in zip(expected, arrays, strict=True):
            allowed = tolerance * np.abs(ours).max(initial=0) if ours.dtype.kind == "f" else 0
            if ours.shape != theirs.shape or not np.abs(ours - theirs).max() <= allowed:
                raise SystemExit(f"{name}: {contender.name} gives another result than {contenders[0].name}")


def race(name, contenders, settings, tolerance=1e-5):
    compare(name, contenders, tolerance)
    counts = [max(1, int(settings.turn / each.time(1, 2).min())) for each in contenders]
    turns = [[] for _ in contenders]
    # One count of batches for all, so that nobody finds the rows of the turn before in the cache.
    batch = 0
    gc.disable()
    for _ in range(settings.rounds):
        for contender, count, times in zip(contenders, counts, turns, strict=True):
            time.sleep(settings.pause)
            warm_up = int(count > 1)
            times.append(contender.time(batch, count + warm_up)[warm_up:])
            batch += count + warm_up
    gc.enable()

    timings = []
    for contender, times in zip(contenders, turns, strict=True):
        contender.close()
        low, median, high = np.percentile([each.mean() for each in times], [25, 50, 75])
        steps = np.percentile(np.concatenate(times), [50, 99])
        timings.append(Timing(contender.name, contender.role, median, (high - low) / median, *steps))
    return Race(name, timings)
