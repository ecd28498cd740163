"""Rounds of building and measuring, and now and then a fresh look at the leaders."""

from __future__ import annotations

import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import as_completed
from functools import partial

from .. import __version__
from .._format import counted
from ..errors import ScheduleError
from .building import Built, Order, build, refusal
from .devices import Devices, Outcome
from .measuring import Program
from .records import Decisions, Record, RecordFile, Trial, decisions_of, spelled
from .results import TunedKernel, Tuning
from .search import Search, Task
from .subjects import Subject
from .workers import Caller, Pool, WorkerLost

Progress = Callable[[str, int, int], object]

_BUILD_SECONDS = 120
_BUILDERS_A_DEVICE = 16
_TURNS = 4
_FRESH_TURNS = 7
_FRESH_LOADS = 3
_MARGINS = {"seconds": 0.02, "packets": 0.001}
"""A smaller gain is not told from noise, or not worth a record."""


class Rounds:
    """`setting` names all that a measurement depends on, besides the kernel and the target."""

    def __init__(
        self, subject: Subject, search: Search, devices: Devices, file: RecordFile, setting: str
    ) -> None:
        self._subject = subject
        self._search = search
        self._devices = devices
        self._file = file
        self._setting = setting
        self._tried: Counter[str] = Counter()
        self._defaults: dict[str, Program] = {}
        self._judged: set[tuple[str, str]] = set()
        self._replaced: dict[str, Record | None] = {}
        self._position = 0
        self._catch_up()

    def run(
        self, builders: Pool, began: float, seconds: float, trials: int | None, progress: Progress
    ) -> Tuning:
        """Confirming takes about a tenth of the time at most, and the last of it is held back for that."""
        confirmed = time.monotonic()
        confirming = min(2 * (confirmed - began), seconds / 8)
        width = 2 * max(min(builders.size, _BUILDERS_A_DEVICE * self._devices.count), self._devices.count, 2)
        while (spent := time.monotonic() - began) < seconds - 1.5 * confirming:
            tried = self._tried.total()
            stage = f"tuning: {counted(tried, 'candidate')}, perhaps {self._search.promise():.2f}x"
            progress(stage, int(spent), int(seconds))
            if not (batch := self._search.propose(width if trials is None else min(width, trials - tried))):
                break
            self._try(batch, builders)
            if (now := time.monotonic()) - confirmed > max(10 * confirming, seconds / 5) and self._confirm():
                confirmed = time.monotonic()
                confirming = confirmed - now
        progress("measuring the best afresh", 0, 1)
        self._confirm()
        return self._result(began)

    def _catch_up(self) -> None:
        """The search learns from the file, and so from earlier runs and from those beside it too."""
        trials, self._position = self._file.trials(self._subject.target, self._setting, self._position)
        self._search.learn(trials)

    def _add(self, trial: Trial) -> None:
        self._file.add(self._subject.target, self._setting, trial)
        self._tried[trial.device or "unbuilt"] += 1

    def _build(self, order: Order, known: set[str], worker: Caller) -> Built:
        return worker.call(_BUILD_SECONDS, build, order, self._subject.target, known, __version__)

    def _built(self, batch: list[tuple[Task, Decisions]], builders: Pool) -> Iterator[tuple[Trial, bytes]]:
        """The new candidates that build, as each does. Those that don't are noted."""
        orders = {}
        for task, decisions in batch:
            try:
                order = self._subject.order(task.key, decisions)
            except ScheduleError as error:
                self._add(Trial(task.key, decisions, [], failure=refusal(error)))
                continue
            known = {spelled(trial.decisions) for trial in task.trials}
            orders[builders.submit(partial(self._build, order, known))] = task.key, decisions
        for future in as_completed(orders):
            key, decisions = orders[future]
            try:
                choices, code, failure = future.result()
            except WorkerLost as error:
                choices, code, failure = [], None, f"while it was built, {error}"
            trial = Trial(key, decisions_of(choices) if choices else decisions, choices, failure=failure)
            if failure:
                self._add(trial)
            elif code:
                yield trial, code

    def _programs(
        self, batch: list[tuple[Task, Decisions]], builders: Pool
    ) -> Iterator[tuple[Trial, Program]]:
        for trial, code in self._built(batch, builders):
            if trial.kernel not in self._defaults:
                self._defaults[trial.kernel] = self._subject.default(trial.kernel)
            yield trial, self._subject.program(trial.kernel, code)

    def _try(self, batch: list[tuple[Task, Decisions]], builders: Pool) -> None:
        programs = self._programs(batch, builders)
        waiting: list[tuple[Trial, Callable[[], Outcome]]] = [
            (trial, self._devices.compare(trial.kernel, self._defaults[trial.kernel], program, _TURNS))
            for trial, program in (list(programs) if self._devices.is_timed_here else programs)
        ]
        for trial, outcome in waiting:
            self._add(trial._replace(**outcome()._asdict()))
        self._catch_up()

    def _kept(self) -> dict[str, Record]:
        records = self._file.records(self._subject.target)
        return {key: record for key, record in records.items() if key in self._search.tasks}

    def _ratio(
        self, challenger: Mapping[str, Record], rival: Mapping[str, Record], if_failed: float = 1
    ) -> float:
        """Of the costs of the whole."""
        (ours, _alive), (theirs, _also_alive) = map(self._subject.whole, (challenger, rival))
        outcomes = (
            self._devices.compare(f"whole {time.monotonic()}", theirs, ours, _FRESH_TURNS)()
            for _ in range(1 if self._devices.unit == "packets" else _FRESH_LOADS)
        )
        ratios = [outcome.ratio for outcome in outcomes]
        return statistics.median(filter(None, ratios)) if all(ratios) else if_failed

    def _finalists(self, task: Task, held: Record | None, margin: float) -> list[Record]:
        ranking = task.ranking()
        to_beat = next((t.ratio for t in ranking if held and t.decisions == held.decisions), None) or 1
        leaders = [trial for trial in ranking if (trial.ratio or 1) < to_beat * (1 - margin)]
        fresh = [trial for trial in leaders if (task.key, spelled(trial.decisions)) not in self._judged]
        chosen = fresh[: 1 if self._devices.unit == "packets" else self._subject.finalists]
        self._judged.update((task.key, spelled(trial.decisions)) for trial in chosen)
        return list(map(self._subject.record, chosen))

    def _confirm(self) -> bool:
        """Keeps the leaders that win again in a new measurement. False if there were none to look at."""
        kept, margin = self._kept(), _MARGINS[self._devices.unit]
        finalists = {
            key: records
            for key, task in self._search.tasks.items()
            if (records := self._finalists(task, kept.get(key), margin))
        }
        if not finalists:
            return False
        winners = self._subject.pick(self._devices, kept, finalists, margin)
        # The winners' share of the whole must gain the margin.
        share = sum(self._search.tasks[key].share for key in winners)
        if winners and self._ratio({**kept, **winners}, kept) < 1 - margin * share:
            for key, record in winners.items():
                self._replaced.setdefault(key, kept.get(key))
                self._file.keep(self._subject.target, key, record)
        else:
            self._judged -= {(key, spelled(r.decisions)) for key, r in winners.items() if share < 1}
        return True

    def _settle(self) -> float:
        """The speed-up that the records give. Should that be a loss, this run's own are taken back."""
        speedup = 1 / self._ratio(kept, {}) if (kept := self._kept()) else 1
        if speedup >= 1 or not self._replaced:
            return speedup
        while self._replaced:
            self._file.keep(self._subject.target, *self._replaced.popitem())
        return self._settle()

    def _result(self, began: float) -> Tuning:
        speedup, kept, kernels = self._settle(), self._kept(), []
        for task in sorted(self._search.tasks.values(), key=lambda task: -task.share):
            best = next(map(self._subject.record, task.ranking()), None)
            failures = [trial.failure for trial in task.trials if trial.failure]
            tried = sum(bool(trial.device or trial.failure) for trial in task.trials)
            kernels.append(TunedKernel(task.name, task.share, tried, failures, best, kept.get(task.key)))
        reached = None
        if self._search.is_poor:
            tasks = self._search.tasks.values()
            ends = ([*t.ranking(), Trial(t.key, decisions_of(t.start), t.start)][0] for t in tasks)
            reached = 1 / self._ratio(
                {trial.kernel: self._subject.record(trial) for trial in ends}, {}, math.inf
            )
        seconds = time.monotonic() - began
        return Tuning(
            self._subject.target, speedup, reached, self._devices.unit, seconds, dict(self._tried), kernels
        )
