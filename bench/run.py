"""Measures Tilewright beside ONNX Runtime, and says how each figure stands to the project's floor and aim.

Exits with 1 if an output is wrong. A missed floor is only reported, since timings depend on the machine.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import kernels
import models
import remote
import tilewright as tw
from cases import GEMMS, Case, load_case
from tilewright._measure import relative_error, time_calls

ROOT = Path(__file__).resolve().parents[1]
LIBRARIES = Path(os.environ.get("TW_BUILD_DIR", ROOT / "build")) / "lib"

CASES = (*models.NAMES, *GEMMS)
PARTS = ("speed", "compile", "memory", "call", "kernel", "examples", "rpc")
TOLERANCE = 1e-4
#: Both runtimes' threads spin after a run. This lets them fall asleep before the other's turn.
PAUSE = 0.2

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


def time_in_turns(calls: Sequence[Callable[[], object]], seconds: float, turns: int = 6) -> list[float]:
    """The median time of each call. They take turns, in alternating order, so that drift favours neither."""
    times: list[list[float]] = [[] for _ in calls]
    order = list(range(len(calls)))
    for _ in range(turns):
        for index in order:
            time.sleep(PAUSE)
            calls[index]()
            times[index] += time_calls(calls[index], seconds / turns)
        order.reverse()
    return [statistics.median(each) for each in times]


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

    def peaks(self) -> dict[int, float]:
        """Floating-point operations a second, for each number of threads."""
        program = self.build(ROOT / "bench/fma_peak.c", "-march=native", "-ffp-contract=fast", "-pthread")
        return {threads: number_printed_by(program, str(threads)) for threads in self.options.threads}

    def speed(self) -> None:
        peaks = self.peaks()
        print(
            "\nSpeed. Models: floor 0.9x ONNX Runtime, aim 1.1x. GEMM (MxKxN): floor 0.95x, aim 95% of peak."
        )
        print("Measured peak:", ", ".join(f"{peak / 1e9:.0f} GFLOP/s on {n}" for n, peak in peaks.items()))
        row("", "threads", "Tilewright", "of peak", "ONNX Runtime", "of peak", "speed", "error", "meets")
        for name in self.options.cases:
            case = load_case(name, self.folder)
            flops = case.flops()
            for threads, peak in peaks.items():
                self.speed_row(case, threads, flops / peak)

    def speed_row(self, case: Case, threads: int, time_at_peak: float) -> None:
        calls = [
            partial(tw.load(self.artifact(case), threads=threads).run, case.inputs),
            partial(case.session(threads).run, None, case.inputs),
        ]
        error = max(relative_error(*pair) for pair in zip(calls[0](), calls[1](), strict=True))
        ours, theirs = time_in_turns(calls, self.options.seconds)
        if error > TOLERANCE:
            self.all_correct = False
            meets = "WRONG OUTPUT"
        elif case.name in GEMMS:
            meets = verdict(theirs / ours >= 0.95, time_at_peak / ours >= 0.95)
        else:
            meets = verdict(theirs / ours >= 0.9, theirs / ours >= 1.1)
        times = [cell for t in (ours, theirs) for cell in (f"{t * 1e3:.3f} ms", f"{time_at_peak / t:.0%}")]
        row(case.name, str(threads), *times, f"{theirs / ours:.2f}x", f"{error:.1e}", meets)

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
        for name in self.options.cases:
            if name in GEMMS:
                continue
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to measure")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="for speed and memory")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="for speed (default: 1 2)")
    parser.add_argument("--target", default="cpu", help="what to compile for (default: cpu)")
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each figure (default: 2)")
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
        sys.exit(f"error: an output differs from ONNX Runtime's by over {TOLERANCE} of the largest value")


if __name__ == "__main__":
    main()
