"""What can be tuned: a model's kernels, a kernel by the rules, or a kernel by a user's own schedule."""

from __future__ import annotations

import hashlib
import math
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from .. import _compiler
from .._examples import example_arguments
from .._measure import example_shapes, random_inputs
from .._runtime import read_manifest
from .._setting import is_artifact
from ..compiler import compile
from ..errors import ArgumentError
from ..ir import structural_equal
from ..runtime.model import TensorSpec, _artifact_path
from ..target.target import Target
from ..tir import PrimFunc
from ..tir.schedule import Schedule
from .building import Order
from .devices import Devices
from .guide import Guide
from .measuring import Program
from .records import Choice, Decisions, Record, Trial

Kept = Mapping[str, Record]

_PROFILE_TURNS = 7


class Subject(ABC):
    shares: dict[str, float]
    """Of each kernel that has choices, by its key, in the cost of the whole."""
    names: dict[str, str]
    traits: dict[str, dict[str, float]]
    flavour = "rules"
    """Tells this space of candidates from the others of the same kernels."""
    finalists = 1
    """How many candidates for each kernel `pick` chooses among."""

    def __init__(self, target: Target) -> None:
        self.machine = target._compiled()
        self.target = _compiler.target_text(self.machine)

    @abstractmethod
    def order(self, key: str, decisions: Decisions) -> Order: ...

    @abstractmethod
    def program(self, key: str, code: bytes) -> Program:
        """What runs the result of an order."""

    @abstractmethod
    def whole(self, records: Kept) -> tuple[Program, object]:
        """All of the subject under some records, and what must stay alive while that is used."""

    def choices(self, key: str, decisions: Decisions) -> list[Choice]:
        return [Choice(*fields) for fields in self.order(key, decisions).job.choices(decisions)]

    @abstractmethod
    def default(self, key: str) -> Program:
        """The kernel as the rules schedule it."""

    def record(self, trial: Trial) -> Record:
        return Record(self.names[trial.kernel], trial.decisions, None, 1 / (trial.ratio or 1))

    def pick(
        self, devices: Devices, kept: Kept, finalists: Mapping[str, list[Record]], margin: float
    ) -> Kept:
        """The one of each kernel's finalists, if any, that goes on to the last comparison."""
        return {key: records[0] for key, records in finalists.items()}


class ModelSubject(Subject):
    finalists = 3

    def __init__(
        self, source: Any, target: Target, options: dict[str, Any], devices: Devices, inputs: Any, seed: int
    ) -> None:
        super().__init__(target)
        self._compile: Any = partial(compile, source, target, **options)
        executable = self._compile(records=Guide({}, example_shapes(inputs), wants_trials=True))
        if not is_artifact(executable):
            raise ArgumentError("tune takes a model or one PrimFunc, and this is a module of kernels")
        specs = list(map(TensorSpec._make, read_manifest(_artifact_path(executable))["inputs"]))
        self._inputs = dict(inputs) if inputs else random_inputs(specs, {}, seed)
        self._trials = {trial.job.key: trial for trial in _compiler.take_trials(executable._artifact)}
        (costs,) = devices.kernel_costs([self._program_of(executable)], _PROFILE_TURNS)
        kernels = {k["key"]: k for k in executable.report["kernels"] if k["key"] in self._trials}
        self.names = {key: kernel["name"] for key, kernel in kernels.items()}
        self.shares = {
            key: costs[name] / sum(costs.values()) for key, name in self.names.items() if costs.get(name)
        }
        self.traits = {
            key: {
                name: math.log2(1 + kernel["callers"][0][name])
                for name in ("operations", "bytes", "weight_bytes")
            }
            for key, kernel in kernels.items()
        }

    def _program_of(self, executable: Any) -> Program:
        return Program(executable._file().replace("/proc/self/", f"/proc/{os.getpid()}/"), self._inputs)

    def order(self, key: str, decisions: Decisions) -> Order:
        return Order(self._trials[key].job, decisions, is_module=False)

    def default(self, key: str) -> Program:
        return self.program(key, b"")

    def program(self, key: str, code: bytes) -> Program:
        trial = self._trials[key]
        return Program(
            trial.assemble(code), None, {name: tuple(shape) for name, shape in trial.shapes.items()}
        )

    def whole(self, records: Kept) -> tuple[Program, object]:
        executable = self._compile(records=Guide({key: records[key] for key in self.names if key in records}))
        return self._program_of(executable), executable

    def pick(
        self, devices: Devices, kept: Kept, finalists: Mapping[str, list[Record]], margin: float
    ) -> Kept:
        """A kernel alone finds its weights in the caches, so the finalists are timed in the model."""
        ranks = range(max(map(len, finalists.values())))
        teams = [{key: records[n] for key, records in finalists.items() if n < len(records)} for n in ranks]
        wholes = [self.whole({**kept, **team}) for team in ({}, *teams)]
        before, *after = devices.kernel_costs([program for program, _ in wholes], _PROFILE_TURNS)
        winners = {}
        for key, records in finalists.items():
            name = self.names[key]
            cost, rank = min((after[n][name], n) for n in range(len(records)))
            if cost < before[name] * (1 - margin):
                earlier = kept[key].speedup if key in kept else 1
                winners[key] = records[rank]._replace(speedup=earlier * before[name] / cost)
        return winners


class KernelSubject(Subject):
    def __init__(self, func: PrimFunc, target: Target, inputs: Any, seed: int) -> None:
        super().__init__(target)
        self._func = func
        self._job = _compiler.KernelJob(func, self.machine)
        self._arguments = example_arguments(func, inputs, seed)
        key = self._job.key
        self.shares, self.names, self.traits = {key: 1}, {key: func.name}, {key: {}}

    def order(self, key: str, decisions: Decisions) -> Order:
        return Order(self._job, decisions, is_module=True)

    def program(self, key: str, code: bytes) -> Program:
        return Program(code, self._arguments)

    def default(self, key: str) -> Program:
        return self.whole({})[0]

    def whole(self, records: Kept) -> tuple[Program, object]:
        guide = Guide(records)
        job = _compiler.KernelJob(guide.replayed(self._func, self.machine), self.machine)
        return Program(job.build_module(guide.decisions.get(self._job.key, {})), self._arguments), None


class _DecidedSchedule(Schedule):
    """Its samples are choices. Left alone, each is the likeliest of its options, or the middle one."""

    def __init__(self, func: PrimFunc, decisions: Decisions) -> None:
        super().__init__(func)
        self.choices: list[Choice] = []
        self._decisions = decisions
        self._counts: Counter[str] = Counter()

    def _draw(self, kind: str, options: Sequence[int], weights: Sequence[float] | None = None) -> int:
        self._counts[kind] += 1
        name = f"{kind}.{self._counts[kind]}"
        possible = [int(option) for n, option in enumerate(options) if not weights or weights[n] > 0]
        usual = int(options[list(weights).index(max(weights)) if weights else len(options) // 2])
        taken = min(possible or [usual], key=lambda option: abs(option - self._decisions.get(name, usual)))
        self.choices.append(Choice(name, possible or [usual], usual, taken))
        return taken


class ScheduleSubject(KernelSubject):
    """The user's function runs in this process, and gives a kernel with no choices left."""

    def __init__(
        self, func: PrimFunc, schedule: Callable[[Schedule], object], target: Target, inputs: Any, seed: int
    ) -> None:
        super().__init__(func, target, inputs, seed)
        self._schedule = schedule
        first = self._scheduled({})
        shapes = [[buffer.shape for buffer in each.buffer_map.values()] for each in (func, first.mod["main"])]
        if not structural_equal(shapes[0], shapes[1], map_free_vars=True):
            raise ArgumentError(
                "the schedule changes the layout of a parameter; do that first, and tune the result"
            )
        self.flavour = hashlib.sha256(repr((first.trace.insts, first.choices)).encode()).hexdigest()[:16]

    def _scheduled(self, decisions: Decisions) -> _DecidedSchedule:
        schedule = _DecidedSchedule(self._func, decisions)
        self._schedule(schedule)
        return schedule

    def choices(self, key: str, decisions: Decisions) -> list[Choice]:
        return self._scheduled(decisions).choices

    def order(self, key: str, decisions: Decisions) -> Order:
        schedule = self._scheduled(decisions)
        job = _compiler.KernelJob(schedule.mod["main"], self.machine)
        return Order(job, {}, is_module=True, choices=schedule.choices)

    def record(self, trial: Trial) -> Record:
        return super().record(trial)._replace(steps=self._scheduled(trial.decisions).trace.insts)
