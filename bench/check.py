"""Holds larger, quantised and dynamic models to ONNX Runtime, and measures how the compiler scales.

Exits with 1 if an output is wrong.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import models
import tilewright as tw
from cases import load_case, sentences
from harness import TOLERANCE, row, time_in_turns, verdict
from tilewright._measure import relative_error

PARTS = ("models", "symbolic", "nodes", "weights")

QUANTISED_TOLERANCE = dict.fromkeys(["resnet18-qdq", "resnet18-qoperator", "minilm-dynamic"], 2e-2)

RUN_LARGE = """
import resource, sys, numpy, tilewright as tw
(y,) = tw.load(tw.compile(sys.argv[1])).run({"x": numpy.ones((1, int(sys.argv[2])), "float32")})
print(y.min(), y.max(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""


def error_of(ours: Sequence[Any], theirs: Sequence[Any]) -> float:
    return max(relative_error(*pair) for pair in zip(ours, theirs, strict=True))


def save(path: Path, nodes: list[Any], constants: list[TensorProto], width: int) -> None:
    """A model from the row `x` to the last node's result."""
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, width])
    graph = helper.make_graph(
        nodes, path.stem, [x], [onnx.ValueInfoProto(name=nodes[-1].output[0])], constants
    )
    path.write_bytes(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    )


class Check:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.all_correct = True

    def judge(self, error: float, tolerance: float = TOLERANCE) -> str:
        self.all_correct &= error <= tolerance
        return "right" if error <= tolerance else "WRONG OUTPUT"

    def models(self) -> None:
        print("\nWith the shapes that each declares. Own spread: ONNX Runtime against itself unoptimised.")
        row("", "compile", "weights", "Tilewright", "ONNX Runtime", "speed", "error", "own spread", "")
        for name in self.options.cases:
            case, threads, start = load_case(name, self.folder), self.options.threads, time.perf_counter()
            executable = tw.compile(case.path)
            seconds = time.perf_counter() - start
            calls = [
                partial(tw.load(executable, threads=threads).run, case.inputs),
                partial(case.session(threads).run, None, case.inputs),
            ]
            expected = case.session(threads, exact=True).run(None, case.inputs)
            error = error_of(calls[0](), expected)
            spread = error_of(
                case.session(threads, optimised=False, exact=True).run(None, case.inputs), expected
            )
            ours, theirs = time_in_turns(calls, self.options.seconds, turns=2)
            sizes = (f"{seconds:.1f} s", f"{executable.report['weight_bytes'] / 2**20:.0f} MiB")
            times = (f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms", f"{theirs / ours:.2f}x")
            outcome = self.judge(error, QUANTISED_TOLERANCE.get(name, TOLERANCE))
            row(name, *sizes, *times, f"{error:.1e}", f"{spread:.1e}", outcome)

    def symbolic(self) -> None:
        print(
            "\nMiniLM compiled once for any batch and length. Floor 85% of the static build's speed, aim 97%."
        )
        case, threads = load_case("minilm", self.folder), self.options.threads
        model, session = tw.load(tw.compile(case.path), threads=threads), case.session(threads)
        for shape in ((1, 1), (3, 7), (1, 128), (2, 509)):
            error = error_of(model.run(sentences(*shape)), session.run(None, sentences(*shape)))
            row("x".join(map(str, shape)), f"{error:.1e}", self.judge(error))
        static = tw.load(tw.compile(case.path, shapes=case.shapes), threads=threads)
        free, fixed = time_in_turns(
            [partial(each.run, case.inputs) for each in (model, static)], self.options.seconds
        )
        row("", "symbolic", "static", "speed", "meets")
        cells = (f"{free * 1e3:.2f} ms", f"{fixed * 1e3:.2f} ms", f"{fixed / free:.0%}")
        row("1x128", *cells, verdict(fixed / free >= 0.85, fixed / free >= 0.97))

    def nodes(self) -> None:
        print("\nCompiling a chain of nodes. Floor: ten times the size takes at most 15 times as long.")
        row("nodes", "kernels", "compile", "error", "")
        times = []
        for count in (2_000, 20_000):
            x = expected = np.linspace(-1, 1, 24, dtype=np.float32)[None]
            nodes, scales = [], np.linspace(1, 3, count // 40, dtype=np.float32)
            for n in range(0, count, 4):
                scale = n // 4 % len(scales)
                steps = (("Mul", f"c{scale}"), ("Softmax",), ("Add", "x"), ("Tanh",))
                for at, (op, *more) in enumerate(steps, n):
                    nodes.append(helper.make_node(op, [f"v{at - 1}" if at else "x", *more], [f"v{at}"]))
                terms = np.exp(expected * scales[scale])
                expected = np.tanh(terms / terms.sum() + x)
            constants = [
                numpy_helper.from_array(np.asarray(scale), f"c{n}") for n, scale in enumerate(scales)
            ]
            save(self.folder / "chain.onnx", nodes, constants, x.size)
            start = time.perf_counter()
            executable = tw.compile(self.folder / "chain.onnx")
            times.append(time.perf_counter() - start)
            error = error_of(tw.load(executable).run({"x": x}), [expected])
            row(
                str(count),
                str(len(executable.report["kernels"])),
                f"{times[-1]:.2f} s",
                f"{error:.1e}",
                self.judge(error),
            )
        row("ratio", "", f"{times[1] / times[0]:.1f}x", "", verdict(times[1] <= 15 * times[0], False))

    def weights(self) -> None:
        print(
            "\nCompiling and running over 2 GiB of external weights. Floor: 2.5 times their size in memory."
        )
        width, layers, constants = 8192, 9, []
        with open(self.folder / "weights.bin", "wb") as file:
            for n in range(layers):
                tensor = TensorProto(name=f"w{n}", data_type=TensorProto.FLOAT, dims=[width, width])
                tensor.data_location = TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="weights.bin")
                tensor.external_data.add(key="offset", value=str(file.tell()))
                constants.append(tensor)
                np.full((width, width), 2 / width, np.float32).tofile(file)
            size = file.tell()
        nodes = []
        for n in range(layers):
            nodes.append(helper.make_node("Transpose", [f"w{n}"], [f"t{n}"]))
            nodes.append(helper.make_node("MatMul", [f"v{n - 1}" if n else "x", f"t{n}"], [f"v{n}"]))
        save(self.folder / "large.onnx", nodes, constants, width)
        command = (sys.executable, "-c", RUN_LARGE, str(self.folder / "large.onnx"), str(width))
        low, high, peak = map(
            float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()
        )
        row("weights", "peak memory", "ratio", "", "meets")
        outcome = self.judge(max(abs(low / 2**layers - 1), abs(high / 2**layers - 1)))
        row(
            f"{size / 2**30:.2f} GiB",
            f"{peak / 2**30:.2f} GiB",
            f"{peak / size:.2f}x",
            outcome,
            verdict(peak < 2.5 * size, False),
        )


def main() -> None:
    os.environ["TILEWRIGHT_CACHE_MB"] = "0"  # Every compilation that is timed is cold.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to check")
    parser.add_argument(
        "--cases", nargs="+", choices=models.CHECKED, default=models.CHECKED, help="for models"
    )
    parser.add_argument("--threads", type=int, default=2, help="for timing (default: 2)")
    parser.add_argument("--seconds", type=float, default=2, help="of timing for each figure (default: 2)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check = Check(options, Path(folder))
        for part in options.only:
            getattr(check, part)()
    if not check.all_correct:
        sys.exit("error: an output is wrong")


if __name__ == "__main__":
    main()
