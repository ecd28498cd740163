"""What `tune` returns."""

from __future__ import annotations

import itertools
from dataclasses import asdict, dataclass
from typing import Any

from .._format import counted, shorten, table
from .records import Record


@dataclass(frozen=True)
class TunedKernel:
    name: str
    share: float
    """Of the whole's cost, before tuning."""
    trials: int
    """With those of earlier runs."""
    failures: list[str]
    best: Record | None
    """The best candidate as it was first measured, even if it is slower than the rules' own schedule."""
    record: Record | None
    """What the file now holds for it."""


@dataclass(frozen=True)
class Tuning:
    """What `tune` found. It prints as a table."""

    target: str
    speedup: float
    """Of the whole with its records over the whole with none, measured at the end."""
    reached: float | None
    """After a poor start: the same for the best candidates, even those that lose to the rules' own."""
    unit: str
    seconds: float
    trials: dict[str, int]
    """Of this run, by device, or as "unbuilt"."""
    kernels: list[TunedKernel]

    def as_json(self) -> dict[str, Any]:
        document = asdict(self)
        for kernel, side in itertools.product(document["kernels"], ("best", "record")):
            kernel[side] = kernel[side] and kernel[side]._asdict()
        return document

    def __str__(self) -> str:
        rows = [["kernel", "share", "tried", "failed", "best", "kept", "decisions"]]
        for kernel in self.kernels:
            best, record = kernel.best, kernel.record
            decisions = (
                " ".join(f"{name}={value}" for name, value in record.decisions.items()) if record else ""
            )
            counts = f"{kernel.share:.1%}", str(kernel.trials), str(len(kernel.failures))
            gains = f"{best.speedup:.2f}x" if best else "-", f"{record.speedup:.2f}x" if record else "-"
            rows.append([shorten(kernel.name, 40), *counts, *gains, decisions])
        kept = sum(kernel.record is not None for kernel in self.kernels)
        verdict = (
            f"with {counted(kept, 'record')} it is {self.speedup:.2f}x as fast, in {self.unit}"
            if kept
            else "nothing beat the automatic rules"
        )
        if self.reached:
            verdict += f"; from its poor start, the search reached {self.reached:.0%} of their speed"
        tried = f"{counted(sum(self.trials.values()), 'candidate')} in {self.seconds:.0f} s"
        return "\n".join([*table(rows, "<>>>>><"), "", f"Tried {tried}; {verdict}"])
