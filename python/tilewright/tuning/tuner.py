"""`tune`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from .. import __version__, te
from .._arguments import duration, integer
from .._setting import is_artifact
from ..errors import ArgumentError, ScheduleError
from ..runtime.model import _check_threads
from ..target.target import Target, TargetLike
from ..tir import PrimFunc
from ..tir.schedule import Schedule
from .building import builders
from .candidates import Candidates
from .devices import Devices
from .records import Choice, Decisions, RecordFile, Trial
from .results import Tuning
from .rounds import Progress, Rounds
from .search import Search, Task
from .subjects import KernelSubject, ModelSubject, ScheduleSubject, Subject


def _poor_choices(subject: Subject, key: str, may_change_waiting: bool) -> list[Choice]:
    """The least option of each choice in turn, as far as the rules accept it."""
    choices, decisions, position = subject.choices(key, {}), Decisions(), 0
    while position < len(choices):
        name, options, _, _, saves_waiting = choices[position]
        if may_change_waiting or not saves_waiting:
            with suppress(ScheduleError):
                choices = subject.choices(key, decisions | {name: min(options)})
                decisions[name] = min(options)
        position += 1
    return choices


def _search(subject: Subject, is_poor: bool, unit: str, seed: int) -> Search:
    may_change_waiting, tasks = unit != "packets", []
    for key, share in subject.shares.items():
        start = _poor_choices(subject, key, may_change_waiting) if is_poor else subject.choices(key, {})
        tasks.append(Task(key, subject.names[key], share, start, subject.traits[key]))
    search = Search(tasks, may_change_waiting, seed, is_poor)
    if not is_poor and not isinstance(subject, ScheduleSubject):
        search.learn(Trial(task.key, {}, task.start, ratio=1) for task in tasks)
    return search


def tune(
    source: object,
    target: TargetLike | None = None,
    *,
    records: str | os.PathLike[str],
    budget: float | str = "5m",
    device: object = None,
    schedule: Callable[[Schedule], object] | None = None,
    inputs: Mapping[str, Any] | Sequence[object] | None = None,
    threads: int | None = None,
    ray: str | None = None,
    trials: int | None = None,
    timeout: float | str | None = None,
    start: str = "default",
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Tuning:
    """Searches for faster schedules of a model or a `PrimFunc`, and keeps them in the file `records`.

    It stops after `budget`, or after `trials` candidates, and a second call goes on from there. Give
    `compile` the same `records`, and the same `options`, such as `shapes`. `inputs` are only an example.
    `schedule(sch)` is a kernel's own schedule, whose samples are searched in place of the rules' choices.
    `device` is a name; with a tracker's, all the servers of the key measure. `ray` is the address of a
    cluster that builds. `timeout` limits one measurement. `start="poor"` tests the search itself.
    """
    began, seconds = time.monotonic(), duration("budget", budget)
    limit = None if timeout is None else duration("timeout", timeout)
    trials = None if trials is None else integer("trials", trials)
    _check_threads(threads)
    if start not in ("default", "poor"):
        raise ArgumentError(f"start is 'default' or 'poor', got {start!r}")
    if is_artifact(source):
        raise ArgumentError("tune takes a model or a kernel, not what was compiled from one")
    if isinstance(source, te.Schedule):
        raise ArgumentError("a TE schedule has no free choices; tune its PrimFunc, from te.create_prim_func")
    if schedule is not None and not (callable(schedule) and isinstance(source, PrimFunc)):
        raise ArgumentError("schedule is a function of a tir.Schedule, and goes with a PrimFunc")
    if options and isinstance(source, PrimFunc):
        raise ArgumentError(f"`{next(iter(options))}` is no option for a kernel")
    say = progress or (lambda stage, done, total: None)

    say("opening the device", 0, 1)
    with Devices(device, target and str(Target(target)), threads, limit) as devices, builders(ray) as pool:
        machine = Target(target or devices.target)
        say("profiling", 0, 1)
        subject: Subject
        if not isinstance(source, PrimFunc):
            subject = ModelSubject(source, machine, options, devices, inputs, seed)
        elif schedule:
            subject = ScheduleSubject(source, schedule, machine, inputs, seed)
        else:
            subject = KernelSubject(source, machine, inputs, seed)
        search = _search(subject, start == "poor", devices.unit, seed)
        setting = f"{__version__} {subject.flavour} from {start} in {devices.unit}, threads: {threads}"
        file = RecordFile(records, create=True)
        candidates = Candidates(subject, search, pool, devices, file, setting)
        return Rounds(subject, search, candidates, devices, file).run(began, seconds, trials, say)
