"""Measures Tilewright beside ONNX Runtime, and says how each figure stands to the project's floor and aim.

Exits with 1 if an output is wrong. A missed floor is only reported, since timings depend on the machine.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

import int4
import kernels
import models
import remote
import shapes
import tilewright as tw
from cases import CALIBRATED, GEMMS, Case, load_case
from tilewright._measure import relative_error, time_calls

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = Path(os.environ.get("TW_BUILD_DIR", ROOT / "build")) / "lib"

INT8 = (*models.QUANTISED, *CALIBRATED)
CASES = (*models.NAMES, *GEMMS, *INT8, *int4.GEMVS)
PARTS = (
    "speed",
    "int8",
    "int4",
    "llm",
    "shapes",
    "crowded",
    "compile",
    "memory",
    "call",
    "kernel",
    "examples",
    "rpc",
)
TOLERANCE = 1e-4
#: A rounding that falls the other way moves an integer by a whole step, and later layers spread that. This is
#: allowed, or twice as much as ONNX Runtime differs from itself unoptimised.
QUANTISED_TOLERANCE = 2e-2
#: Both runtimes' threads spin after a run. This lets them fall asleep before the other's turn.
PAUSE = 0.1

Run = Callable[[], object]

COMPILE = """
import sys, time, tilewright as tw
start = time.perf_counter()
tw.load(tw.compile(sys.argv[1], sys.argv[2]))
print(time.perf_counter() - start)
"""
GEMM = """
import importlib, os, statistics, sys
os.environ["TILEWRIGHT_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = sys.argv[3]
import numpy as np
from tilewright._measure import time_calls
sys.path.append(sys.argv[1])
gemm = np.matmul if sys.argv[2] == "numpy" else importlib.import_module(sys.argv[2]).build(1024, 1024, 1024)
a, b, c = np.random.default_rng(0).standard_normal((3, 1024, 1024), "float32")
seconds = statistics.median(time_calls(lambda: gemm(a, b, c), 2))
np.testing.assert_allclose(c, a.astype("float64") @ b, atol=1e-3)
print(seconds)
"""
RUN_OURS = """
import sys, numpy, tilewright as tw
tw.load(sys.argv[1]).run(dict(numpy.load(sys.argv[2])))
"""
RUN_THEIRS = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
session.run(None, dict(numpy.load(sys.argv[2])))
"""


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


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.all_correct = True

    def build(self, source: Path, *flags: str) -> Path:
        program = self.folder / source.stem
        subprocess.run([os.environ.get("CC", "cc"), "-O2", source, *flags, "-o", program], check=True)
        return program

    def artifact(self, case: Case) -> Path:
        path = self.folder / f"{case.name}.so"
        if not path.exists():
            tw.compile(case.path, self.options.target, shapes=case.shapes).export_library(path)
        return path

    def peaks(self, unit: str = "flops") -> dict[int, float]:
        """Floating-point operations a second, or bytes from memory, for each number of threads."""
        program = self.build(ROOT / "bench/peak.c", "-march=native", "-ffp-contract=fast", "-pthread")
        return {threads: number_printed_by(program, unit, str(threads)) for threads in self.options.threads}

    def race(
        self, case: Case, threads: int, *others: Run, expected: Any = None, tolerance: float = TOLERANCE
    ) -> Race:
        """Tilewright, ONNX Runtime and `others`, in turns. The outputs are held to ONNX Runtime's."""
        calls = [
            partial(tw.load(self.artifact(case), threads=threads).run, case.inputs),
            partial(case.session(threads).run, None, case.inputs),
        ]
        error = max(relative_error(*pair) for pair in zip(calls[0](), expected or calls[1](), strict=True))
        self.all_correct &= error <= tolerance
        return Race(time_in_turns([*calls, *others], self.options.seconds), error, error <= tolerance)

    def cases(self, known: Sequence[str]) -> list[str]:
        return [name for name in known if name in self.options.cases]

    def speed(self) -> None:
        peaks, peers = self.peaks(), ["ONNX Runtime", *["OpenVINO"] * bool(find_spec("openvino"))]
        print(f"\nSpeed in float32, against the faster of: {', '.join(peers)}.")
        print("Models: floor 1.0x, aim 1.15x. GEMM (MxKxN): floor 0.95x, aim 95% of peak.")
        print("Measured peak:", ", ".join(f"{peak / 1e9:.0f} GFLOP/s on {n}" for n, peak in peaks.items()))
        row("", "threads", "Tilewright", *peers, "of peak", "speed", "error", "meets")
        speeds: dict[int, list[float]] = {threads: [] for threads in peaks}
        for name in self.cases((*models.NAMES, *GEMMS)):
            case = load_case(name, self.folder)
            flops = case.flops()
            for threads, peak in peaks.items():
                race = self.race(case, threads, *(case.openvino(threads) for _ in peers[1:]))
                share = flops / peak / race.times[0]
                meets = (
                    (race.speed >= 0.95, share >= 0.95)
                    if name in GEMMS
                    else (race.speed >= 1, race.speed >= 1.15)
                )
                race.show(name, threads, meets, f"{share:.0%}")
                speeds[threads] += [] if name in GEMMS else [race.speed]
        if len(self.cases(models.NAMES)) == len(models.NAMES):
            print("The geometric mean of the models. Floor 1.2x, aim 1.4x.")
            for threads, each in speeds.items():
                mean = statistics.geometric_mean(each)
                row("", str(threads), f"{mean:.2f}x", verdict(mean >= 1.2, mean >= 1.4))

    def int8(self) -> None:
        print("\nint8. Floor 1.0x ONNX Runtime, aim 1.3x. Without VNNI, its sums saturate unless told")
        print("to be exact; the speed is against its faster way, and the error against its exact one.")
        row(
            "", "threads", "Tilewright", "ONNX Runtime", "when exact", "own spread", "speed", "error", "meets"
        )
        for name in self.cases(INT8):
            case = load_case(name, self.folder)
            plain, fused = (
                case.session(0, each, exact=True).run(None, case.inputs) for each in (False, True)
            )
            spread = max(map(relative_error, plain, fused))
            tolerance = max(QUANTISED_TOLERANCE, 2 * spread)
            for threads in self.options.threads:
                exact = partial(case.session(threads, exact=True).run, None, case.inputs)
                race = self.race(case, threads, exact, expected=fused, tolerance=tolerance)
                race.show(name, threads, (race.speed >= 1, race.speed >= 1.3), f"{spread:.1e}")

    def int4(self) -> None:
        peaks = self.peaks("bytes")
        print(f"\nA vector times {int4.UNCACHED_BYTES >> 20} MiB of 4-bit matrices (KxN), in groups of 32.")
        print("Floor 1.1x MatMulNBits at accuracy level 4, aim 90% of the memory's bandwidth.")
        print("Measured bandwidth:", ", ".join(f"{peak / 1e9:.1f} GB/s on {n}" for n, peak in peaks.items()))
        row("", "threads", "Tilewright", "ONNX Runtime", "of bandwidth", "speed", "error", "meets")
        for name in self.cases(int4.GEMVS):
            case, size = int4.load_gemvs(name, self.folder)
            for threads, peak in peaks.items():
                race = self.race(case, threads, tolerance=1e-3)  # An activation may round the other way.
                share = size / peak / race.times[0]
                race.show(name, threads, (race.speed >= 1.1, share >= 0.9), f"{share:.0%}")

    def shapes(self) -> None:
        seed = secrets.randbelow(10**6) if self.options.seed is None else self.options.seed
        print(f"\nRandom shapes, from --seed {seed}. Floors: each 0.8x ONNX Runtime, geometric mean 1.1x.")
        row("", "threads", "Tilewright", "ONNX Runtime", "speed", "error", "meets")
        speeds: dict[int, list[float]] = {threads: [] for threads in self.options.threads}
        for case, description in shapes.draw(seed, self.folder):
            print(description)
            for threads, each in speeds.items():
                race = self.race(case, threads)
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

    def crowded(self) -> None:
        print("\nMore threads than free cores. Floor: at most 1.5 times as long as with one thread.")
        row("", "threads", "time", "one thread", "ratio", "meets")
        cores = os.sched_getaffinity(0)
        case = load_case("mobilenetv2", self.folder)
        artifact = self.artifact(case)
        for name, allowed, rivals in (
            ("on one core", {min(cores)}, 0),
            ("all cores busy", cores, len(cores)),
        ):
            with contextlib.ExitStack() as stack:
                os.sched_setaffinity(0, allowed)
                stack.callback(os.sched_setaffinity, 0, cores)
                for _ in range(rivals):
                    stack.callback(
                        stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"])).kill
                    )
                counts = (1, max(len(cores), 2), 4 * len(cores))
                calls = [partial(tw.load(artifact, threads=count).run, case.inputs) for count in counts]
                alone, *others = time_in_turns(calls, self.options.seconds, average=statistics.fmean)
            for count, seconds in zip(counts[1:], others, strict=True):
                cells = (f"{seconds * 1e3:.2f} ms", f"{alone * 1e3:.2f} ms", f"{seconds / alone:.2f}")
                row(name, str(count), *cells, verdict(seconds <= 1.5 * alone, False))

    def llm(self) -> None:
        if missing := [
            name for name in ("llama_cpp", "gguf", "safetensors", "tokenizers") if not find_spec(name)
        ]:
            print(f"\nThe language model needs {', '.join(missing)}, of the extras `llm` and `bench`.")
            return
        command = [sys.executable, str(ROOT / "bench/llm.py"), "--target", self.options.target, "--threads"]
        subprocess.run([*command, *map(str, self.options.threads)], check=True)

    def compile(self) -> None:
        print("\nFrom file to loaded model, in a new process, median of 3. Floor 10 s, aim 3 s.")
        command = (sys.executable, "-c", COMPILE, str(models.fetch("resnet50")), self.options.target)
        seconds = statistics.median(number_printed_by(*command) for _ in range(3))
        row("resnet50", f"{seconds:.2f} s", verdict(seconds <= 10, seconds <= 3))

    def memory(self) -> None:
        meter = self.build(ROOT / "bench/peak_memory.c")
        link = (f"-I{ROOT}/include", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ltilewright_runtime")
        c_program = self.build(ROOT / "examples/run_model.c", *link)
        print(
            "\nPeak memory of a process that loads and runs. Floor: from Python, no more than ONNX Runtime."
        )
        print("Aim: from C, the ONNX model's weights + 25%.")
        row("", "weights", "artifact", "from C", "over weights", "from Python", "ONNX Runtime", "meets")
        for name in self.cases(models.NAMES):
            case = load_case(name, self.folder)
            artifact, weights, inputs = self.artifact(case), case.weight_bytes(), self.folder / "inputs.npz"
            np.savez(inputs, **case.inputs)  # type: ignore[arg-type]
            from_c = number_printed_by(meter, c_program, artifact)
            ours = number_printed_by(meter, sys.executable, "-c", RUN_OURS, artifact, inputs)
            theirs = number_printed_by(meter, sys.executable, "-c", RUN_THEIRS, case.path, inputs)
            cells = [f"{n / 2**20:.1f} MiB" for n in (weights, artifact.stat().st_size, from_c, ours, theirs)]
            cells.insert(3, f"{from_c / weights - 1:+.0%}")
            row(name, *cells, verdict(ours <= theirs, from_c <= weights * 1.25))

    def call(self) -> None:
        print("\nCalling a tiny model from Python. Floor 10 us, aim 3 us.")
        case = load_case("tiny", self.folder)
        calls = [
            partial(tw.load(self.artifact(case)).run, case.inputs),
            partial(case.session(threads=0).run, None, case.inputs),
        ]
        ours, theirs = (statistics.median(timeit.repeat(c, number=10_000, repeat=9)) / 10_000 for c in calls)
        row("", "Tilewright", "ONNX Runtime", "meets")
        row("tiny", f"{ours * 1e6:.2f} us", f"{theirs * 1e6:.2f} us", verdict(ours <= 10e-6, ours <= 3e-6))

    def kernel(self) -> None:
        print("\nBuilding and loading a small kernel. Floor 50 ms, aim 15 ms.")
        for target in ("llvm", "c", "interp"):
            seconds = kernels.build_seconds(target)
            row(target, f"{seconds * 1e3:.1f} ms", verdict(seconds <= 50e-3, seconds <= 15e-3))
        print("\nCalling it from Python, with three arrays. Floor 2 us, aim 0.5 us.")
        for name in ("NDArray", "numpy"):
            seconds = kernels.call_seconds(use_numpy=name == "numpy")
            row(name, f"{seconds * 1e6:.2f} us", verdict(seconds <= 2e-6, seconds <= 0.5e-6))

    def rpc(self) -> None:
        figures = remote.measure()
        print("\nAn empty remote call, on loopback. Floor 100 us, aim 30 us.")
        row(
            "call",
            f"{figures['call'] * 1e6:.1f} us",
            verdict(figures["call"] <= 100e-6, figures["call"] <= 30e-6),
        )
        row("a byte over bare TCP", f"{figures['bare'] * 1e6:.1f} us")
        print("\nA tensor of 64 MiB. Floor 0.5 GB/s, aim 1.5 GB/s.")
        for way in ("upload", "download"):
            row(way, f"{figures[way] / 1e9:.2f} GB/s", verdict(figures[way] >= 0.5e9, figures[way] >= 1.5e9))
        row("over bare TCP, in clear", f"{figures['stream'] / 1e9:.2f} GB/s")

    def examples(self) -> None:
        print("\nThe hand-scheduled 1024x1024x1024 GEMMs in examples/, packing included. Floor 80% of peak.")
        row("", "threads", "time", "of peak", "meets")
        for threads, peak in self.peaks().items():
            for name in ("gemm_te", "gemm_script", "numpy"):
                seconds = number_printed_by(sys.executable, "-c", GEMM, ROOT / "examples", name, str(threads))
                share = 2 * 1024**3 / seconds / peak
                meets = "" if name == "numpy" else verdict(share >= 0.8, False)
                row(name, str(threads), f"{seconds * 1e3:.2f} ms", f"{share:.0%}", meets)


def main() -> None:
    os.environ["TILEWRIGHT_CACHE_MB"] = "0"  # Every compilation that is timed is cold.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to measure")
    parser.add_argument(
        "--cases", nargs="+", choices=CASES, default=CASES, help="for speed, int8, int4 and memory"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="for speed (default: 1 2)")
    parser.add_argument("--target", default="cpu", help="what to compile for (default: cpu)")
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each figure (default: 2)")
    parser.add_argument("--seed", type=int, help="of the random shapes (default: a new one)")
    options = parser.parse_args()

    print(f"Tilewright {tw.__version__} for '{options.target}', and ONNX Runtime {onnxruntime.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(options, Path(folder))
        try:
            for part in options.only:
                getattr(benchmark, part)()
        except (tw.Error, subprocess.CalledProcessError) as error:
            sys.exit(f"error: {error}")
    if not benchmark.all_correct:
        sys.exit("error: an output differs too much from ONNX Runtime's")


if __name__ == "__main__":
    main()
