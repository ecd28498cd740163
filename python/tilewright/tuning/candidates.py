"""The way of a candidate from its decisions to a trial: through a builder, and then a device."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, as_completed
from functools import partial

from .. import __version__
from ..errors import ScheduleError
from .building import Built, Order, build, refusal
from .devices import Devices, Outcome
from .measuring import Program
from .records import Decisions, RecordFile, Trial, decisions_of, spelled
from .search import Search, Task
from .subjects import Subject
from .workers import Caller, Pool, WorkerLost

_BUILD_SECONDS = 120
_BUILDERS_A_DEVICE = 16
_TURNS = 4

_Batch = dict[Future[Built], tuple[Task, Decisions]]


class Candidates:
    """Tries what the search proposes, in batches. Unless that would disturb it, the device measures one
    batch while the next is built.

    `setting` names all that a measurement depends on, besides the kernel and the target.
    """

    def __init__(
        self,
        subject: Subject,
        search: Search,
        builders: Pool,
        devices: Devices,
        file: RecordFile,
        setting: str,
    ) -> None:
        self.tried: Counter[str] = Counter()
        """By device, or as "unbuilt"."""
        self._subject = subject
        self._search = search
        self._builders = builders
        self._devices = devices
        self._file = file
        self._setting = setting
        self._defaults: dict[str, Program] = {}
        self._batches: deque[_Batch] = deque()
        self._position = 0
        self._catch_up()

    def try_more(self, most: int | None) -> bool:
        """False if nothing is left to try, or if `most` have been tried."""
        devices = self._devices
        width = max(min(self._builders.size, _BUILDERS_A_DEVICE * devices.count), devices.count, 2)
        depth, width = (1, 2 * width) if devices.is_timed_here else (2, width)
        while len(self._batches) < depth:
            left = width if most is None else most - self.tried.total() - sum(map(len, self._batches))
            if not (proposals := self._search.propose(min(width, left))):
                break
            self._batches.append(self._order(proposals))
        if not self._batches:
            return False
        self._measure(self._batches.popleft())
        self._catch_up()
        return True

    def _catch_up(self) -> None:
        """The search learns from the file, and so from earlier runs and from those beside it too."""
        trials, self._position = self._file.trials(self._subject.target, self._setting, self._position)
        self._search.learn(trials)

    def _add(self, trial: Trial) -> None:
        self._file.add(self._subject.target, self._setting, trial)
        self.tried[trial.device or "unbuilt"] += 1

    def _build(self, order: Order, known: set[str], worker: Caller) -> Built:
        return worker.call(_BUILD_SECONDS, build, order, self._subject.target, known, __version__)

    def _order(self, proposals: list[tuple[Task, Decisions]]) -> _Batch:
        batch = {}
        for task, decisions in proposals:
            try:
                order = self._subject.order(task.key, decisions)
            except ScheduleError as error:
                self._add(Trial(task.key, decisions, [], failure=refusal(error)))
                continue
            batch[self._builders.submit(partial(self._build, order, set(task.tried)))] = task, decisions
        return batch

    def _programs(self, batch: _Batch) -> Iterator[tuple[Trial, Program]]:
        """The new candidates that build, as each does. Those that don't are noted."""
        for future in as_completed(batch):
            task, decisions = batch[future]
            try:
                choices, code, failure = future.result()
            except WorkerLost as error:
                choices, code, failure = [], None, f"while it was built, {error}"
            trial = Trial(task.key, decisions_of(choices) if choices else decisions, choices, failure=failure)
            if spelled(trial.decisions) in task.tried:
                continue
            task.tried.add(spelled(trial.decisions))
            if failure:
                self._add(trial)
            elif code:
                if task.key not in self._defaults:
                    self._defaults[task.key] = self._subject.default(task.key)
                yield trial, self._subject.program(task.key, code)

    def _measure(self, batch: _Batch) -> None:
        programs = self._programs(batch)
        waiting: list[tuple[Trial, Callable[[], Outcome]]] = []
        for trial, program in list(programs) if self._devices.is_timed_here else programs:
            key, to_beat = trial.kernel, self._search.tasks[trial.kernel].best_ratio()
            waiting.append((trial, self._devices.compare(key, self._defaults[key], program, _TURNS, to_beat)))
        for trial, outcome in waiting:
            self._add(trial._replace(**outcome()._asdict()))
