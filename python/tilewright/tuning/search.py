"""Decides which candidates to try next."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from .cost_model import CostModel
from .records import Choice, Decisions, Trial, decisions_of, spelled

_PARENTS = 4
_NEIGHBOURS = 24
_STEPS = 3
"""How far the cost model leads the way, from the parents, before one candidate is built."""
_LENDERS = 8
_ADVENTURE = 0.1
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
    tried: set[str] = field(default_factory=set)
    """The decisions of the trials, with those that are under way."""
    seen: set[str] = field(default_factory=set)
    """Also those that were only proposed. The rules take the nearest options, so many lead to one trial."""
    is_exhausted: bool = False

    def ranking(self) -> list[Trial]:
        """The trials that worked, fastest first."""
        return sorted((trial for trial in self.trials if trial.ratio), key=lambda trial: trial.ratio or 0)

    def best_ratio(self) -> float | None:
        return min((trial.ratio for trial in self.trials if trial.ratio), default=None)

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
                task.tried.add(spelled(trial.decisions))
                task.seen.add(spelled(trial.decisions))
                task.is_exhausted = False  # It may have opened new choices.
                self._trials.append(trial)
        self._model.learn(self._trials)

    def promise(self) -> float:
        """The speed-up of the whole, if each kernel's best candidate holds."""
        tasks = self.tasks.values()
        return 1 / (1 - sum(task.share * max(1 - (task.best_ratio() or 1), 0) for task in tasks))

    def propose(self, count: int) -> list[tuple[Task, Decisions]]:
        """Fewer than `count` only when nothing is left to try."""
        batch: list[tuple[Task, Decisions]] = []
        while len(batch) < count and (tasks := [t for t in self.tasks.values() if not t.is_exhausted]):
            (task,) = self._random.choices(tasks, [task.urgency() + 1e-9 for task in tasks])
            decisions = self._next(task)
            if decisions is None:
                task.is_exhausted = True
            else:
                task.seen.add(spelled(decisions))
                batch.append((task, decisions))
        return batch

    def _next(self, task: Task) -> Decisions | None:
        if spelled(decisions_of(task.start)) not in task.seen:
            return decisions_of(task.start)
        best = [trial.choices for trial in task.ranking()[:_PARENTS]] or [task.start]
        near = self._children(best + best[:1] * 2) + self._borrowed(best[0])
        far = [self._drawn(best[0]) for _ in range(_NEIGHBOURS // 2)]
        if self._model.is_trained and self._random.random() > _ADVENTURE:
            pool = self._climbed(task, near + far)
        else:
            pool = far + near if self._random.random() < 0.5 else near
        if not (fresh := _unseen(task, pool)):
            everyone = [task.start, *(trial.choices for trial in task.trials if trial.choices)]
            fresh = _unseen(task, self._children(everyone, 20 * _NEIGHBOURS))
        return decisions_of(fresh[0]) if fresh else None

    def _climbed(self, task: Task, children: list[list[Choice]]) -> list[list[Choice]]:
        """`children`, and those that descend from the most hopeful of them, with the most hopeful first."""
        ranked: list[tuple[float, list[Choice]]] = []
        for _ in range(_STEPS):
            ranked += zip(self._model.hopes(task.key, children), children, strict=True)
            ranked.sort(key=lambda pair: -pair[0])
            children = self._children([choices for _, choices in ranked[:_PARENTS]])
        return [choices for _, choices in ranked]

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

    def _drawn(self, like: Sequence[Choice]) -> list[Choice]:
        return [c._replace(taken=self._random.choice(c.options)) if self._is_free(c) else c for c in like]

    def _children(self, parents: Sequence[Sequence[Choice]], count: int = _NEIGHBOURS) -> list[list[Choice]]:
        return [self._mutated(self._random.choice(parents)) for _ in range(count)]

    def _mutated(self, parent: Sequence[Choice]) -> list[Choice]:
        """Changes up to three choices, each more often to a near option than to a far one."""
        child = list(parent)
        free = [n for n, choice in enumerate(parent) if self._is_free(choice) and len(choice.options) > 1]
        for n in self._random.sample(free, min(len(free), self._random.choice((1, 1, 2, 2, 3)))):
            options = child[n].options
            at = options.index(child[n].taken)
            weights = [0 if other == at else 1 / abs(other - at) for other in range(len(options))]
            child[n] = child[n]._replace(taken=self._random.choices(options, weights)[0])
        return child


def _unseen(task: Task, candidates: Iterable[list[Choice]]) -> list[list[Choice]]:
    return [choices for choices in candidates if spelled(decisions_of(choices)) not in task.seen]
