"""The parts of run.py that measure all else: compiling, memory, calls, crowded cores and the examples."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import kernels
import models
import remote
import tilewright as tw
from cases import load_case
from harness import ROOT, number_printed_by, row, time_in_turns, verdict
from suite import Suite

LIBRARIES = Path(os.environ.get("TW_BUILD_DIR", ROOT / "build")) / "lib"

IMPORT = """
import time
start = time.perf_counter()
import tilewright
print(time.perf_counter() - start)
"""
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


def crowded(suite: Suite) -> None:
    print("\nMore threads than free cores. Floor: at most 1.5 times as long as with one thread.")
    row("", "threads", "time", "one thread", "ratio", "meets")
    cores = os.sched_getaffinity(0)
    case = load_case("mobilenetv2", suite.folder)
    artifact = suite.artifact(case)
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
            alone, *others = time_in_turns(calls, suite.options.seconds, average=statistics.fmean)
        for count, seconds in zip(counts[1:], others, strict=True):
            cells = (f"{seconds * 1e3:.2f} ms", f"{alone * 1e3:.2f} ms", f"{seconds / alone:.2f}")
            row(name, str(count), *cells, verdict(seconds <= 1.5 * alone, False))


def compile(suite: Suite) -> None:
    print("\nFrom file to loaded model, in a new process, median of 3. Floor 10 s, aim 3 s.")
    command = (sys.executable, "-c", COMPILE, str(models.fetch("resnet50")), suite.options.target)
    seconds = statistics.median(number_printed_by(*command) for _ in range(3))
    row("resnet50", f"{seconds:.2f} s", verdict(seconds <= 10, seconds <= 3))


def memory(suite: Suite) -> None:
    meter = suite.build(ROOT / "bench/peak_memory.c")
    link = (f"-I{ROOT}/include", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-ltilewright_runtime")
    c_program = suite.build(ROOT / "examples/run_model.c", *link)
    print("\nPeak memory of a process that loads and runs. Floor: from Python, no more than ONNX Runtime.")
    print("Aim: from C, the ONNX model's weights + 25%.")
    row("", "weights", "artifact", "from C", "over weights", "from Python", "ONNX Runtime", "meets")
    for name in suite.cases(models.NAMES):
        case = load_case(name, suite.folder)
        artifact, weights, inputs = suite.artifact(case), case.weight_bytes(), suite.folder / "inputs.npz"
        np.savez(inputs, **case.inputs)  # type: ignore[arg-type]
        from_c = number_printed_by(meter, c_program, artifact)
        ours = number_printed_by(meter, sys.executable, "-c", RUN_OURS, artifact, inputs)
        theirs = number_printed_by(meter, sys.executable, "-c", RUN_THEIRS, case.path, inputs)
        cells = [f"{n / 2**20:.1f} MiB" for n in (weights, artifact.stat().st_size, from_c, ours, theirs)]
        cells.insert(3, f"{from_c / weights - 1:+.0%}")
        row(name, *cells, verdict(ours <= theirs, from_c <= weights * 1.25))


def call(suite: Suite) -> None:
    print("\nCalling a tiny model from Python. Floor 10 us, aim 3 us.")
    case = load_case("tiny", suite.folder)
    calls = [
        partial(tw.load(suite.artifact(case)).run, case.inputs),
        partial(case.session(threads=0).run, None, case.inputs),
    ]
    ours, theirs = (statistics.median(timeit.repeat(c, number=10_000, repeat=9)) / 10_000 for c in calls)
    row("", "Tilewright", "ONNX Runtime", "meets")
    row("tiny", f"{ours * 1e6:.2f} us", f"{theirs * 1e6:.2f} us", verdict(ours <= 10e-6, ours <= 3e-6))
    print("\nImporting the package, in a new process, median of 5. Floor 0.3 s.")
    seconds = statistics.median(number_printed_by(sys.executable, "-c", IMPORT) for _ in range(5))
    row("import", f"{seconds:.3f} s", verdict(seconds <= 0.3, False))


def kernel(suite: Suite) -> None:
    print("\nBuilding and loading a small kernel. Floor 50 ms, aim 15 ms.")
    for target in ("llvm", "c", "interp"):
        seconds = kernels.build_seconds(target)
        row(target, f"{seconds * 1e3:.1f} ms", verdict(seconds <= 50e-3, seconds <= 15e-3))
    print("\nCalling it from Python, with three arrays. Floor 2 us, aim 0.5 us.")
    for name in ("NDArray", "numpy"):
        seconds = kernels.call_seconds(use_numpy=name == "numpy")
        row(name, f"{seconds * 1e6:.2f} us", verdict(seconds <= 2e-6, seconds <= 0.5e-6))


def rpc(suite: Suite) -> None:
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


def examples(suite: Suite) -> None:
    print("\nThe hand-scheduled 1024x1024x1024 GEMMs in examples/, packing included. Floor 80% of peak.")
    row("", "threads", "time", "of peak", "meets")
    for threads, peak in suite.peaks().items():
        for name in ("gemm_te", "gemm_script", "numpy"):
            seconds = number_printed_by(sys.executable, "-c", GEMM, ROOT / "examples", name, str(threads))
            share = 2 * 1024**3 / seconds / peak
            meets = "" if name == "numpy" else verdict(share >= 0.8, False)
            row(name, str(threads), f"{seconds * 1e3:.2f} ms", f"{share:.0%}", meets)
