"""`profile`: what each kernel costs, and how far that is from what the device can do."""

from __future__ import annotations

import json
import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

from .. import _compiler
from .._format import cost, counted, prefixed, shorten, size, table
from .._measure import time_calls
from .._setting import is_remote, report_of, unit_of
from ..errors import ArgumentError
from ..executable import Executable
from ..runtime._files import write_file
from ..runtime.module import StrPath, checked_path
from ..target.target import Target, TargetLike
from ._models import Ready, make_ready
from .limits import Limits, measure_limits
from .page import render_page

_MOST_RUNS = 200
_NOTABLE = 0.01
"""Arithmetic that takes a smaller share of the time gets no probe."""
_PROBED = ("float16", "bfloat16", "float32", "float64", "int8", "int32")


@dataclass(frozen=True)
class Call:
    """`cost` and `least` are in the profile's unit. What the compiler could not count is None."""

    kernel: str
    nodes: list[str]
    cost: float
    operations: float | None = None
    arithmetic: str | None = None
    bytes: float | None = None
    weight_bytes: float | None = None


@dataclass(frozen=True)
class KernelProfile:
    """The sums over all the calls of one kernel."""

    name: str
    nodes: list[str]
    calls: int
    cost: float
    operations: float | None
    bytes: float | None
    least: float | None
    """The cost at the device's limits."""
    bound: str | None
    """What sets that: "compute" or "memory"; or "copy" or "layout", for a kernel that only moves data."""

    @property
    def efficiency(self) -> float | None:
        return None if self.least is None or not self.cost else min(self.least / self.cost, 1)


@dataclass(frozen=True)
class Profile:
    """It prints as a table. Costs are in `unit`: "seconds", or on a simulated Hexagon, "packets"."""

    target: str
    device: str
    unit: str
    total: float
    """Of a whole run, measured apart from the calls."""
    transfers: float | None
    """The seconds that a run takes besides, to bring inputs to a GPU or a server, and outputs back."""
    limits: Limits
    calls: list[Call]
    kernels: list[KernelProfile]
    """The costliest first."""
    report: dict[str, Any] = field(repr=False)
    _executable: object = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        return {
            **{key: getattr(self, key) for key in ("target", "device", "unit", "total", "transfers")},
            "limits": asdict(self.limits),
            "kernels": [asdict(kernel) | {"efficiency": kernel.efficiency} for kernel in self.kernels],
            "calls": list(map(asdict, self.calls)),
        }

    def save_trace(self, path: StrPath) -> None:
        """Writes the calls for chrome://tracing or Perfetto. A packet shows there as a nanosecond."""
        scale, start = 1e6 if self.unit == "seconds" else 1e-3, 0.0
        events: list[dict[str, Any]] = [
            {"ph": "M", "name": "process_name", "pid": 0, "args": {"name": self.device}}
        ]
        for call in self.calls:
            details = asdict(call) | {self.unit: call.cost}
            events.append(
                {
                    "ph": "X",
                    "name": call.kernel,
                    "pid": 0,
                    "tid": 0,
                    "ts": start,
                    "dur": call.cost * scale,
                    "args": details,
                }
            )
            start += call.cost * scale
        write_file(checked_path(path), json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}).encode())

    def save_page(self, path: StrPath, title: str = "Profile") -> None:
        """Writes one HTML file that needs no other. It has generated code, except of an exported model."""
        code = []
        if isinstance(self._executable, Executable):
            code = _compiler.code_of_kernels(self._executable._artifact, Target(self.target)._compiled())
        write_file(checked_path(path), render_page(title, self.as_json(), self.report, code).encode())

    def __str__(self) -> str:
        per = "/s" if self.unit == "seconds" else "/packet"
        rows = [
            [
                "kernel",
                "calls",
                self.unit.replace("seconds", "time"),
                "share",
                "ops",
                "bytes",
                "of limit",
                "bound",
                "nodes",
            ]
        ]
        summed = sum(call.cost for call in self.calls)
        for k in self.kernels:
            work = ["-", "-"] if k.operations is None else [prefixed(k.operations), size(k.bytes or 0)]
            costs = [str(k.calls), cost(k.cost, self.unit), f"{k.cost / (summed or 1):.1%}"]
            reached = "-" if k.efficiency is None else f"{k.efficiency:.0%}"
            rows.append(
                [shorten(k.name, 36), *costs, *work, reached, k.bound or "-", shorten(", ".join(k.nodes), 40)]
            )
        moving = sum(kernel.cost for kernel in self.kernels if kernel.bound in ("copy", "layout"))
        sums = [
            ["run", f"{cost(self.total, self.unit)} on {self.device}"],
            [
                "kernels",
                f"{cost(summed, self.unit)}, {summed / (self.total or 1):.1%} of the run",
            ],
            ["copies", f"{cost(moving, self.unit)} of that, with changes of layout"],
            *(
                [["transfers", f"{cost(self.transfers, 'seconds')} more"]]
                if self.transfers is not None
                else []
            ),
            *(
                ["limit", f"{prefixed(rate, 'op')}{per} in {dtype}"]
                for dtype, rate in self.limits.operations.items()
            ),
            [
                "limit",
                ", ".join(
                    f"{prefixed(r, 'B')}{per} for {size(n)}" for n, r in self.limits.bandwidths.items()
                ),
            ],
        ]
        return "\n".join([*table(rows, "<>>>>>><<"), "", *table(sums, "<<")])


def _measure(ready: Ready, seconds: float) -> tuple[float, list[tuple[str, str, float]]]:
    """A run's cost, and each call's kernel, label and cost."""
    model: Any = ready.model
    if unit_of(ready.place) == "packets":
        before = ready.place.session.counters()["packets"]
        model.run(ready.inputs)
        return ready.place.session.counters()["packets"] - before, model.packets(ready.inputs)
    wholes: list[float] = []
    runs: list[Any] = []
    deadline = time.perf_counter() + seconds
    while len(runs) < 3 or (time.perf_counter() < deadline and len(runs) < _MOST_RUNS):
        wholes += model._time(ready.inputs, 1, 1, 0)
        runs.append(model._profile(ready.inputs))
    # The same share of both kinds of run, so that a busy machine's delays do not come between their sums.
    count = max(len(runs) // 4, 1)
    fastest = sorted(runs, key=lambda run: sum(call[2] for call in run))[:count]
    calls = [
        (same[0][0], same[0][1], statistics.fmean(call[2] for call in same))
        for same in zip(*fastest, strict=False)
    ]
    return statistics.fmean(sorted(wholes)[:count]), calls


def _least(call: Call, limits: Limits, all_weights: float) -> tuple[float, float]:
    """The costs of arithmetic and of traffic. A run reads every weight, so those seldom stay in a cache."""
    weights, others = call.weight_bytes or 0, (call.bytes or 0) - (call.weight_bytes or 0)
    traffic = weights / limits.bandwidth(all_weights) + others / limits.bandwidth(others)
    return (call.operations or 0) / limits.operations.get(call.arithmetic or "", math.inf), traffic


def _summed(name: str, calls: list[Call], limits: Limits, all_weights: float) -> KernelProfile:
    nodes = list(dict.fromkeys(node for call in calls for node in call.nodes))
    total = sum(call.cost for call in calls)
    if any(call.operations is None for call in calls):
        return KernelProfile(name, nodes, len(calls), total, None, None, None, None)
    computing, traffic = map(sum, zip(*(_least(call, limits, all_weights) for call in calls), strict=True))
    operations, moved = sum(call.operations or 0 for call in calls), sum(call.bytes or 0 for call in calls)
    bound = "compute" if computing > traffic else "memory" if operations else "copy"
    bound = "layout" if name.startswith("convert_layout") else bound
    return KernelProfile(name, nodes, len(calls), total, operations, moved, max(computing, traffic), bound)


def _limits_for(ready: Ready, calls: list[Call], report: dict[str, Any], options: dict[str, Any]) -> Limits:
    costs: Any = Counter()
    for call in calls:
        costs[call.arithmetic] += call.cost if call.operations else 0
    wanted = [dtype for dtype in _PROBED if costs[dtype] > _NOTABLE * sum(call.cost for call in calls)]
    most = max([report["weight_bytes"], *(call.bytes or 0 for call in calls)])
    same = {name: options[name] for name in ("precision",) if name in options}
    limits = measure_limits(report["target"], ready.place, ready.model.threads, wanted, most, **same)
    for call in calls:
        if call.arithmetic in limits.operations and call.operations and call.cost:
            limits.operations[call.arithmetic] = max(
                limits.operations[call.arithmetic], call.operations / call.cost
            )
    return limits


def profile(
    source: object,
    target: TargetLike | None = None,
    *,
    device: object = None,
    inputs: Mapping[str, Any] | None = None,
    threads: int | None = None,
    seconds: float = 1,
    seed: int = 0,
    progress: Callable[[str, int, int], object] | None = None,
    **options: Any,
) -> Profile:
    """Runs a model for `seconds`, and sets each kernel against the device's measured limits.

    `source` is what `compile` takes, with its `options`, or what that gave. `device` is what `load` takes, or
    "simulator". `inputs` default to seeded random data.
    """
    if not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise ArgumentError(f"seconds must be a positive number, got {seconds!r}")
    say = progress or (lambda stage, done, total: None)
    ready = make_ready(source, target, device, inputs, threads, seed, progress=progress, **options)
    report = report_of(ready.executable)
    say("measuring the model", 0, 2)
    total, measured = _measure(ready, seconds)
    transfers = None
    if unit_of(ready.place) == "seconds" and (is_remote(ready.place) or Target(report["target"]).is_gpu):
        transfers = max(
            statistics.median(time_calls(lambda: ready.model.run(ready.inputs), seconds / 5)) - total, 0
        )

    callers = {(k["name"], each["label"]): each for k in report["kernels"] for each in k.get("callers", ())}
    calls = []
    for kernel, label, spent in measured:
        known = {
            key: value
            for key, value in callers.get((kernel, label), {"nodes": [label]}).items()
            if key != "label"
        }
        calls.append(Call(kernel, cost=spent, **known))
    say("measuring the device", 1, 2)
    limits = _limits_for(ready, calls, report, options)

    by_kernel = defaultdict(list)
    for call in calls:
        by_kernel[call.kernel].append(call)
    kernels = [_summed(name, own, limits, report["weight_bytes"]) for name, own in by_kernel.items()]
    kernels.sort(key=lambda kernel: -kernel.cost)
    name = (
        device
        if isinstance(device, str)
        else str(ready.place or Target(report["target"]).kind.name.replace("llvm", "cpu"))
    )
    if not Target(report["target"]).is_gpu:
        name += f", {counted(ready.model.threads, 'thread')}"
    unit = unit_of(ready.place)
    return Profile(
        report["target"], name, unit, total, transfers, limits, calls, kernels, report, ready.executable
    )
