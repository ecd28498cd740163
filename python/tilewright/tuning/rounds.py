"""Spends the budget on rounds of candidates, and now and then on a fresh look at the leaders."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Mapping

from .._format import counted
from .candidates import Candidates
from .devices import Devices
from .records import Record, RecordFile, Trial, decisions_of, spelled
from .results import TunedKernel, Tuning
from .search import Search, Task
from .subjects import Subject

Progress = Callable[[str, int, int], object]

_FRESH_TURNS = 7
_FRESH_LOADS = 3
_MARGINS = {"seconds": 0.02, "packets": 0.001}
"""A smaller gain is not told from noise, or not worth a record."""


class Rounds:
    def __init__(
        self, subject: Subject, search: Search, candidates: Candidates, devices: Devices, file: RecordFile
    ) -> None:
        self._subject = subject
        self._search = search
        self._candidates = candidates
        self._devices = devices
        self._file = file
        self._judged: set[tuple[str, str]] = set()
        self._replaced: dict[str, Record | None] = {}

    def run(self, began: float, seconds: float, trials: int | None, progress: Progress) -> Tuning:
        """Confirming takes about a tenth of the time at most, and the last of it is held back for that."""
        confirmed = time.monotonic()
        confirming = min(2 * (confirmed - began), seconds / 8)
        while (spent := time.monotonic() - began) < seconds - 1.5 * confirming:
            tried = counted(self._candidates.tried.total(), "candidate")
            progress(f"tuning: {tried}, perhaps {self._search.promise():.2f}x", int(spent), int(seconds))
            if not self._candidates.try_more(trials):
                break
            if (now := time.monotonic()) - confirmed > max(10 * confirming, seconds / 5) and self._confirm():
                confirmed = time.monotonic()
                confirming = confirmed - now
        progress("measuring the best afresh", 0, 1)
        self._confirm()
        return self._result(began)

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
        seconds, counts = time.monotonic() - began, dict(self._candidates.tried)
        return Tuning(self._subject.target, speedup, reached, self._devices.unit, seconds, counts, kernels)
