"""Decides which candidates to try next."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .cost_model import CostModel
from .records import Choice, Decisions, Trial, decisions_of, spelled

_PARENTS = 4
_NEIGHBOURS = 48
_LENDERS = 8
_ADVENTURE = 0.15
"""The share of candidates that the cost model has no say in."""
_PATIENCE = 12
"""After this many trials with no gain, a kernel gets half as much time."""


@dataclass
class Task:
    """The search for one kernel."""

    key: str
    name: str
    share: float
    """Of the whole's cost, before tuning."""
    start: list[Choice]
    traits: dict[str, float] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)
    seen: set[str] = field(default_factory=set)
    is_exhausted: bool = False

    def ranking(self) -> list[Trial]:
        """The trials that worked, fastest first."""
        return sorted((trial for trial in self.trials if trial.ratio), key=lambda trial: trial.ratio or 0)

    def urgency(self) -> float:
        best = next(iter(self.ranking()), None)
        if best is None:
            return self.share
        fruitless = len(self.trials) - 1 - self.trials.index(best)
        return self.share * (best.ratio or 1) / (1 + fruitless / _PATIENCE) ** 2


class Search:
    """Walks from the best candidates so far to the neighbours that the cost model likes."""

    def __init__(
        self, tasks: Iterable[Task], may_change_waiting: bool, seed: int, is_poor: bool = False
    ) -> None:
        self.is_poor = is_poor
        self.tasks = {task.key: task for task in tasks}
        self._may_change_waiting = may_change_waiting
        self._random = random.Random(seed)
        self._trials: list[Trial] = []
        self._model = CostModel({key: task.traits for key, task in self.tasks.items()})

    def learn(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if task := self.tasks.get(trial.kernel):
                task.trials.append(trial)
                task.seen.add(spelled(trial.decisions))
                self._trials.append(trial)
        self._model.learn(self._trials)

    def promise(self) -> float:
        """The speed-up of the whole, if each kernel's best candidate holds."""
        tasks = self.tasks.values()
        return 1 / (
            1 - sum(task.share * max([0, *(1 - (t.ratio or 1) for t in task.trials)]) for task in tasks)
        )

    def propose(self, count: int) -> list[tuple[Task, Decisions]]:
        """Fewer than `count` only when nothing is left to try."""
        batch: list[tuple[Task, Decisions]] = []
        while len(batch) < count and (tasks := [t for t in self.tasks.values() if not t.is_exhausted]):
            (task,) = self._random.choices(tasks, [task.urgency() + 1e-9 for task in tasks])
            decisions = self._next(task)
            if decisions is not None:
                task.seen.add(spelled(decisions))
                batch.append((task, decisions))
            elif any(other is task for other, _ in batch):
                break  # Those may yet open new choices.
            else:
                task.is_exhausted = True
        return batch

    def _next(self, task: Task) -> Decisions | None:
        if spelled(decisions_of(task.start)) not in task.seen:
            return decisions_of(task.start)
        best = [trial.choices for trial in task.ranking()[:_PARENTS]] or [task.start]
        everyone = [task.start, *(trial.choices for trial in task.trials if trial.choices)]
        for parents, attempts in ((best + best[:1] * 2, _NEIGHBOURS), (everyone, 10 * _NEIGHBOURS)):
            near = [self._mutated(self._random.choice(parents)) for _ in range(attempts)]
            near += self._borrowed(best[0])
            fresh = [choices for choices in near if spelled(decisions_of(choices)) not in task.seen]
            if fresh:
                hopes = self._model.hopes(task.key, fresh)
                is_adventure = self._random.random() < _ADVENTURE
                return decisions_of(fresh[0 if is_adventure else hopes.index(min(hopes))])
        return None

    def _borrowed(self, own: Sequence[Choice]) -> list[list[Choice]]:
        """`own`, with the values that did best for some other kernels that have the same choices."""
        tasks = self._random.sample(list(self.tasks.values()), min(len(self.tasks), _LENDERS))
        children = []
        for trial in (trial for task in tasks for trial in task.ranking()[:1]):
            if [choice.name for choice in trial.choices] == [choice.name for choice in own]:
                children.append(
                    [
                        ours._replace(taken=min(ours.options, key=lambda option: abs(option - theirs.taken)))
                        if self._is_free(ours)
                        else ours
                        for ours, theirs in zip(own, trial.choices, strict=True)
                    ]
                )
        return children

    def _is_free(self, choice: Choice) -> bool:
        return self._may_change_waiting or not choice.saves_waiting

    def _mutated(self, parent: Sequence[Choice]) -> list[Choice]:
        child = list(parent)
        free = [n for n, choice in enumerate(parent) if self._is_free(choice)]
        for n in self._random.sample(free, min(len(free), self._random.choice((1, 1, 2, 2, 3)))):
            child[n] = child[n]._replace(taken=self._random.choice(child[n].options))
        return child
