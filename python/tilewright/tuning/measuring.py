"""What a measuring worker does. Each holds one device, and compares programs on it in turns, so that neither
a slower device nor a busy moment favours either."""

from __future__ import annotations

import math
import os
import re
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._examples import Argument, KernelCall
from .._measure import random_inputs, relative_error, tolerance_of
from .._setting import is_remote, on_session, open_device, target_of, unit_of
from ..errors import ExecutionError
from ..runtime import Device
from ..runtime.model import load

_SAMPLE_SECONDS = 0.001
_COPIES = 3
_SMALL_BYTES = 32 << 20
_HOPELESS = 1.0
"""A candidate is dropped after n turns if each was slower than the best by this share over n squared."""
_QUEUE_SECONDS = 5
_MOST_RIVALS = 8


class WrongResult(ExecutionError):
    pass


class Program(NamedTuple):
    """A model or a kernel as it travels to a worker."""

    file: bytes | str
    """Or its path."""
    inputs: dict[str, Any] | list[Argument] | None = None
    """A list for a kernel. By default a model gets random ones, some with the `shapes`."""
    shapes: dict[str, tuple[int, ...]] = {}  # noqa: RUF012


@dataclass
class _Bench:
    place: Any = None
    threads: int | None = None
    unit: str = "seconds"
    rivals: dict[str, _Loaded] = field(default_factory=dict)
    rival: str = ""


_bench = _Bench()


def tracker_of(device: object) -> tuple[Any, str] | None:
    """The tracker and the key, if the device is named by those."""
    parts = re.fullmatch(r"\s*tracker://([^/]*)/(.+?)/?\s*", str(device), re.IGNORECASE)
    if not parts:
        return None
    from ..rpc import connect_tracker
    from ..rpc._options import split_address

    return connect_tracker(*(split_address(parts[1], 0) if parts[1] else ())), parts[2]


def take_device(device: object, target: Any, threads: int | None) -> tuple[str, str, str]:
    """Returns the device's name, the unit of its costs, and a target for it."""
    if queue := tracker_of(device):
        place = on_session(queue[0].request(queue[1], wait_timeout=_QUEUE_SECONDS).device, target)
    else:
        place = open_device(device, target or (None if device else "cpu"))
    if not is_remote(place):
        place.sync()
    _bench.place, _bench.threads, _bench.unit = place, threads, unit_of(place)
    name = "{}:{}".format(*place.session.address) if queue else str(device or place)
    return name, _bench.unit, target_of(place)


@contextmanager
def _as_path(file: bytes | str) -> Iterator[str]:
    if isinstance(file, str):
        yield file
        return
    with open(os.memfd_create("candidate"), "wb") as memory:
        memory.write(file)
        memory.flush()
        yield f"/proc/self/fd/{memory.fileno()}"


def _trial_inputs(model: Any, shapes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """Words may hold four bytes or a small count, so half of them take any value."""
    inputs = random_inputs(model.inputs, shapes)
    random = np.random.default_rng(0)
    for name, array in inputs.items():
        if array.dtype.kind in "iu" and array.itemsize in (2, 4) and "index" not in name:
            half = array.reshape(-1)[: array.size // 2]
            half.view(np.uint8)[:] = random.integers(0, 256, half.nbytes, np.uint8)
    return inputs


class _Loaded:
    """A program that has run once.

    The same code can take a third longer for where its pages happen to lie. So a CPU gets a few copies of a
    small program, and the fastest counts.
    """

    def __init__(self, program: Program, rival: _Loaded | None = None) -> None:
        self.inputs: Any = rival.inputs if rival else program.inputs
        self._copies: list[Any] = []
        self._calls_a_sample = 0
        file = program.file
        size = os.path.getsize(file) if isinstance(file, str) else len(file)
        is_copied = _bench.place.device_type == Device.kDLCPU and size < _SMALL_BYTES
        if is_copied and isinstance(file, str):
            file = Path(file).read_bytes()  # Loads of one file would share the pages of its weights.
        for _ in range(_COPIES if is_copied else 1):
            with _as_path(file) as path:
                if isinstance(self.inputs, list):
                    self._copies.append(KernelCall(path, _bench.place, self.inputs))
                else:
                    self._copies.append(load(path, _bench.place, threads=_bench.threads))
        first = self._copies[0]
        self.inputs = _trial_inputs(first, program.shapes) if self.inputs is None else self.inputs
        before, start = self._packets_so_far(), time.perf_counter()
        self.outputs = first() if isinstance(first, KernelCall) else first.run(self._fresh_inputs())
        self._is_long = time.perf_counter() - start > 20 * _SAMPLE_SECONDS
        self.packets = self._packets_so_far() - before
        self._scratch: Any = (
            rival._scratch if rival else isinstance(first, KernelCall) or self._fresh_inputs()
        )

    def _fresh_inputs(self) -> dict[str, Any]:
        """A model may update them in place."""
        return {name: np.array(array) for name, array in self.inputs.items()}

    @staticmethod
    def _packets_so_far() -> int:
        return int(_bench.place.session.counters()["packets"]) if _bench.unit == "packets" else 0

    def seconds(self) -> float:
        timers = [
            (c.function, c.values) if isinstance(c, KernelCall) else (c, self._scratch) for c in self._copies
        ]
        # A GPU records each new number of calls anew, which takes longer than the sample.
        if not self._calls_a_sample:
            timer, inputs = timers[0]
            once = _SAMPLE_SECONDS if self._is_long else timer._time(inputs, 1, 1, _SAMPLE_SECONDS / 16)[0]
            self._calls_a_sample = math.ceil(_SAMPLE_SECONDS / once)
        # The threads of the copy before are still awake during the first samples.
        samples = 1 if _bench.threads == 1 or self._is_long else 3
        return min(float(min(t._time(inputs, self._calls_a_sample, samples, 0))) for t, inputs in timers)

    def kernel_costs(self) -> Iterator[Counter[str]]:
        for model in self._copies:
            if _bench.unit == "seconds":
                model._profile(self._scratch)  # The others' turns have emptied the caches.
            costs: Any = Counter()
            for kernel, _, cost in (model.packets if _bench.unit == "packets" else model._profile)(
                self._scratch
            ):
                costs[kernel] += cost
            yield costs


def _check(found: _Loaded, expected: _Loaded) -> None:
    for ours, theirs in zip(found.outputs, expected.outputs, strict=True):
        error = relative_error(ours, theirs)
        if theirs.dtype.kind in "iu" and theirs.itemsize == 1 and np.isfinite(error):
            # A sum of floats in another order may round to the next level, but seldom.
            steps = np.abs(ours.astype(np.int16) - theirs)
            if steps.max(initial=0) <= 1 and steps.sum() <= steps.size / 100:
                continue
        if not error <= tolerance_of(theirs.dtype) or (theirs.dtype.kind in "iu" and (ours != theirs).any()):
            raise WrongResult(f"its result is wrong by {error:.3g} of the largest value")


def face_known(name: str) -> bool:
    """Makes a program that was loaded before the one to beat, if it is still there."""
    _bench.rival = name
    return name in _bench.rivals


def face(name: str, program: Program) -> float:
    """Loads the program to beat. Returns the seconds that this took, from which time limits follow."""
    start = time.perf_counter()
    if len(_bench.rivals) >= _MOST_RIVALS or isinstance(program.file, str):
        _bench.rivals.clear()
    _bench.rivals[name], _bench.rival = _Loaded(program), name
    return time.perf_counter() - start


def _timed_ratio(challenger: _Loaded, rival: _Loaded, turns: int, to_beat: float) -> float:
    """Only one that may come under `to_beat` gets a close look."""
    ratios: list[float] = []
    for turn in range(1, 2 * turns + 1):
        pair = (challenger, rival) if turn % 2 else (rival, challenger)
        seconds = {side: side.seconds() for side in pair}
        ratios.append(seconds[challenger] / seconds[rival])
        is_hopeless = min(ratios) > to_beat * (1 + _HOPELESS / turn**2)
        if is_hopeless or (turn >= turns and statistics.median(ratios) > to_beat):
            break
    return statistics.median(ratios)


def challenge(program: Program, turns: int, to_beat: float | None) -> float:
    """Checks a program's outputs against the rival's, and gives the ratio of their costs.

    Of many candidates, the one that seems best is often just the luckiest. So one that comes under `to_beat`,
    the best ratio so far, is loaded and timed again, and the second figure counts.
    """
    rival = _bench.rivals[_bench.rival]
    challenger = _Loaded(program, rival)
    _check(challenger, rival)
    if _bench.unit == "packets":
        return challenger.packets / max(rival.packets, 1)
    ratio = _timed_ratio(challenger, rival, turns, to_beat or math.inf)
    return (
        _timed_ratio(_Loaded(program, rival), rival, turns, to_beat) if to_beat and ratio < to_beat else ratio
    )


def kernel_costs(programs: Sequence[Program], turns: int) -> list[dict[str, float]]:
    """What each kernel costs within each of some models, over all its calls."""
    models = list(map(_Loaded, programs))
    samples: list[list[Counter[str]]] = [[] for _ in models]
    for _ in range(1 if _bench.unit == "packets" else turns):
        for model, runs in zip(models, samples, strict=True):
            runs += model.kernel_costs()
    # What disturbs a CPU only adds time. A GPU's clock also misses some microseconds now and then.
    share = 5 if _bench.place.device_type == Device.kDLCPU else 2
    return [
        {kernel: sorted(run[kernel] for run in runs)[len(runs) // share] for kernel in runs[0]}
        for runs in samples
    ]
