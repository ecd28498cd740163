"""How the benchmarks time a call beside its peers, and print and save the result."""

from __future__ import annotations

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tilewright._measure import time_calls

ROOT = Path(__file__).resolve().parents[1]

TOLERANCE = 1e-4
#: Both runtimes' threads spin after a run. This lets them fall asleep before the other's turn.
PAUSE = 0.1

Run = Callable[[], object]


def verdict(meets_floor: bool, meets_aim: bool) -> str:
    if not meets_floor:
        return "BELOW FLOOR"
    return "aim" if meets_aim else "floor"


def row(name: str, *cells: str) -> None:
    print(f"{name:20}" + "".join(f"{cell:>13}" for cell in cells), flush=True)


def number_printed_by(*command: str | Path) -> float:
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])


def time_in_turns(
    calls: Sequence[Run],
    seconds: float,
    turns: int = 6,
    average: Callable[[list[float]], float] = statistics.median,
) -> list[float]:
    """The average time of each call. They take turns, in alternating order, so that drift favours neither."""
    times: list[list[float]] = [[] for _ in calls]
    order = list(range(len(calls)))
    for _ in range(turns):
        for index in order:
            time.sleep(PAUSE)
            calls[index]()
            times[index] += time_calls(calls[index], seconds / turns)
        order.reverse()
    return [average(each) for each in times]


def save_race(path: Path | None, part: str, case: str, threads: int, seconds: Mapping[str, float]) -> None:
    """Adds a line of JSON for chart.py. `seconds` has the time of Tilewright, and those of its peers."""
    if path:
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps({"part": part, "case": case, "threads": threads, "seconds": seconds}), file=file)
