"""Guesses how a candidate will do, from those that were measured."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from .records import Choice, Trial

_FEWEST_TRIALS = 8
_MOST_TRIALS = 4000
_TREES = 24
_MOST_PAIRED = 8


class CostModel:
    """Randomised trees over the choices and the kernel's traits, so one kernel's lessons serve all."""

    def __init__(self, traits: Mapping[str, Mapping[str, float]]) -> None:
        self._traits = traits
        self._trained_on = 0
        self._forest: Any = None
        try:
            self._new_forest = import_module("sklearn.ensemble").ExtraTreesRegressor
            self._columns = import_module("sklearn.feature_extraction").DictVectorizer(
                dtype=np.float32, sparse=False
            )
        except ImportError:
            self._new_forest = None
            warnings.warn("scikit-learn is missing, so candidates are tried in a random order", stacklevel=2)

    @property
    def is_trained(self) -> bool:
        return self._forest is not None

    def _features(self, kernel: str, choices: Sequence[Choice]) -> dict[str, float]:
        features = {kernel: 1.0, **self._traits[kernel]}
        sizes = {}
        for name, options, _, taken, saves_waiting in choices:
            features[name] = 1 + math.log2(1 + abs(taken))
            features[f"{name} of most"] = (1 + abs(taken)) / (1 + max(map(abs, options)))
            if not saves_waiting and options != [0, 1]:
                sizes[name] = math.log2(abs(taken) or 1)
        # What fills a register file or a cache is a product of choices, which a tree cannot work out.
        for a, b in itertools.combinations(list(sizes)[:_MOST_PAIRED], 2):
            features[f"{a} by {b}"] = sizes[a] + sizes[b]
        return features | {"tile": sum(sizes.values())}

    def learn(self, trials: Sequence[Trial]) -> None:
        """It learns speeds as shares of each kernel's best, so the many slow candidates count for little."""
        if not self._new_forest or len(trials) < max(_FEWEST_TRIALS, self._trained_on * 1.05):
            return
        self._trained_on = len(trials)
        recent = trials[-_MOST_TRIALS:]
        best: dict[str, float] = {}
        for trial in recent:
            best[trial.kernel] = min(best.get(trial.kernel, math.inf), trial.ratio or math.inf)
        rows = self._columns.fit_transform([self._features(trial.kernel, trial.choices) for trial in recent])
        speeds = [best[trial.kernel] / trial.ratio if trial.ratio else 0 for trial in recent]
        self._forest = self._new_forest(_TREES, max_features=0.5, random_state=0).fit(rows, speeds)

    def hopes(self, kernel: str, candidates: Sequence[Sequence[Choice]]) -> list[float]:
        """Higher is better. Where the trees disagree, a candidate gets the benefit of the doubt."""
        rows = self._columns.transform([self._features(kernel, choices) for choices in candidates])
        guesses = np.array([tree.predict(rows, check_input=False) for tree in self._forest.estimators_])
        return list(guesses.mean(0) + guesses.std(0))
