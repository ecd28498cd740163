"""The parts of run.py that race models against their peers."""

from __future__ import annotations

import secrets
import statistics
import subprocess
import sys
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import models
import tilewright as tw
from cases import CALIBRATED, GEMMS, Case, load_case
from harness import ROOT, TOLERANCE, Run, row, save_race, time_in_turns, verdict
from int4 import GEMVS, UNCACHED_BYTES, load_gemvs
from shapes import draw
from suite import Suite
from tilewright._measure import relative_error

INT8 = (*models.QUANTISED, *CALIBRATED)
#: A rounding that falls the other way moves an integer by a whole step, and later layers spread that. This is
#: allowed, or twice as much as ONNX Runtime differs from itself unoptimised.
QUANTISED_TOLERANCE = 2e-2


class Race(NamedTuple):
    times: list[float]  # Tilewright's, and then its peers'.
    error: float
    is_correct: bool

    @property
    def speed(self) -> float:
        return min(self.times[1:]) / self.times[0]

    def show(self, name: str, threads: int, meets: tuple[bool, bool], *more: str) -> None:
        times = [f"{seconds * 1e3:.3f} ms" for seconds in self.times]
        outcome = verdict(*meets) if self.is_correct else "WRONG OUTPUT"
        row(name, str(threads), *times, *more, f"{self.speed:.2f}x", f"{self.error:.1e}", outcome)


def run_race(
    suite: Suite,
    part: str,
    case: Case,
    threads: int,
    others: Mapping[str, Run] = {},
    expected: Any = None,
    tolerance: float = TOLERANCE,
) -> Race:
    """Tilewright, ONNX Runtime and `others`, in turns. The outputs are held to ONNX Runtime's."""
    ours = partial(tw.load(suite.artifact(case), threads=threads).run, case.inputs)
    theirs = partial(case.session(threads).run, None, case.inputs)
    error = max(relative_error(*pair) for pair in zip(ours(), expected or theirs(), strict=True))
    calls: dict[str, Run] = {"Tilewright": ours, "ONNX Runtime": theirs, **others}
    race = Race(time_in_turns(list(calls.values()), suite.options.seconds), error, error <= tolerance)
    suite.all_correct &= race.is_correct
    if race.is_correct:
        save_race(suite.options.save, part, case.name, threads, dict(zip(calls, race.times, strict=True)))
    return race


def speed(suite: Suite) -> None:
    peaks, peers = suite.peaks(), ["ONNX Runtime", *["OpenVINO"] * bool(find_spec("openvino"))]
    print(f"\nSpeed in float32, against the faster of: {', '.join(peers)}.")
    print("Models: floor 1.0x, aim 1.15x. GEMM (MxKxN): floor 0.95x, aim 95% of peak.")
    print("Measured peak:", ", ".join(f"{peak / 1e9:.0f} GFLOP/s on {n}" for n, peak in peaks.items()))
    row("", "threads", "Tilewright", *peers, "of peak", "speed", "error", "meets")
    speeds: dict[int, list[float]] = {threads: [] for threads in peaks}
    for name in suite.cases((*models.NAMES, *GEMMS)):
        case = load_case(name, suite.folder)
        flops = case.flops()
        for threads, peak in peaks.items():
            race = run_race(
                suite, "speed", case, threads, {peer: case.openvino(threads) for peer in peers[1:]}
            )
            share = flops / peak / race.times[0]
            meets = (
                (race.speed >= 0.95, share >= 0.95)
                if name in GEMMS
                else (race.speed >= 1, race.speed >= 1.15)
            )
            race.show(name, threads, meets, f"{share:.0%}")
            speeds[threads] += [] if name in GEMMS else [race.speed]
    if len(suite.cases(models.NAMES)) == len(models.NAMES):
        print("The geometric mean of the models. Floor 1.2x, aim 1.4x.")
        for threads, each in speeds.items():
            mean = statistics.geometric_mean(each)
            row("", str(threads), f"{mean:.2f}x", verdict(mean >= 1.2, mean >= 1.4))


def int8(suite: Suite) -> None:
    print("\nint8. Floor 1.0x ONNX Runtime, aim 1.3x. Without VNNI, its sums saturate unless told")
    print("to be exact; the speed is against its faster way, and the error against its exact one.")
    row("", "threads", "Tilewright", "ONNX Runtime", "when exact", "own spread", "speed", "error", "meets")
    for name in suite.cases(INT8):
        case = load_case(name, suite.folder)
        plain, fused = (case.session(0, each, exact=True).run(None, case.inputs) for each in (False, True))
        spread = max(map(relative_error, plain, fused))
        tolerance = max(QUANTISED_TOLERANCE, 2 * spread)
        for threads in suite.options.threads:
            exact = partial(case.session(threads, exact=True).run, None, case.inputs)
            race = run_race(
                suite, "int8", case, threads, {"ONNX Runtime when exact": exact}, fused, tolerance
            )
            race.show(name, threads, (race.speed >= 1, race.speed >= 1.3), f"{spread:.1e}")


def int4(suite: Suite) -> None:
    peaks = suite.peaks("bytes")
    print(f"\nA vector times {UNCACHED_BYTES >> 20} MiB of 4-bit matrices (KxN), in groups of 32.")
    print("Floor 1.1x MatMulNBits at accuracy level 4, aim 90% of the memory's bandwidth.")
    print("Measured bandwidth:", ", ".join(f"{peak / 1e9:.1f} GB/s on {n}" for n, peak in peaks.items()))
    row("", "threads", "Tilewright", "ONNX Runtime", "of bandwidth", "speed", "error", "meets")
    for name in suite.cases(GEMVS):
        case, size = load_gemvs(name, suite.folder)
        for threads, peak in peaks.items():
            # An activation may round the other way.
            race = run_race(suite, "int4", case, threads, tolerance=1e-3)
            share = size / peak / race.times[0]
            race.show(name, threads, (race.speed >= 1.1, share >= 0.9), f"{share:.0%}")


def shapes(suite: Suite) -> None:
    seed = secrets.randbelow(10**6) if suite.options.seed is None else suite.options.seed
    print(f"\nRandom shapes, from --seed {seed}. Floors: each 0.8x ONNX Runtime, geometric mean 1.1x.")
    row("", "threads", "Tilewright", "ONNX Runtime", "speed", "error", "meets")
    speeds: dict[int, list[float]] = {threads: [] for threads in suite.options.threads}
    for case, description in draw(seed, suite.folder):
        print(description)
        for threads, each in speeds.items():
            race = run_race(suite, "shapes", case, threads)
            race.show(case.name, threads, (race.speed >= 0.8, False))
            each.append(race.speed)
    row("", "threads", "worst", "mean", "meets")
    for threads, each in speeds.items():
        worst, mean = min(each), statistics.geometric_mean(each)
        row(
            "all shapes",
            str(threads),
            f"{worst:.2f}x",
            f"{mean:.2f}x",
            verdict(worst >= 0.8 and mean > 1.1, False),
        )


def llm(suite: Suite) -> None:
    if missing := [
        name for name in ("llama_cpp", "gguf", "safetensors", "tokenizers") if not find_spec(name)
    ]:
        print(f"\nThe language model needs {', '.join(missing)}, of the extras `llm` and `bench`.")
        return
    command = [sys.executable, str(ROOT / "bench/llm.py"), "--target", suite.options.target, "--threads"]
    saving = ["--save", str(suite.options.save)] if suite.options.save else []
    subprocess.run([*command, *map(str, suite.options.threads), *saving], check=True)
