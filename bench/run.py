"""Measures Tilewright beside its peers, and says how each figure stands to the project's floor and aim.

Exits with 1 if an output is wrong. A missed floor is only reported, since timings depend on the machine.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import costs
import models
import speeds
import tilewright as tw
from cases import GEMMS
from int4 import GEMVS
from suite import Suite
from tilewright._onnxruntime import onnxruntime

CASES = (*models.NAMES, *GEMMS, *speeds.INT8, *GEMVS)
PARTS = {
    part.__name__: part
    for part in (
        *(speeds.speed, speeds.int8, speeds.int4, speeds.llm, speeds.shapes),
        *(costs.crowded, costs.compile, costs.memory, costs.call, costs.kernel, costs.examples, costs.rpc),
    )
}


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
    parser.add_argument("--save", type=Path, metavar="FILE", help="add the races to this file, for chart.py")
    options = parser.parse_args()

    print(f"Tilewright {tw.__version__} for '{options.target}', and ONNX Runtime {onnxruntime.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        suite = Suite(options, Path(folder))
        try:
            for part in options.only:
                PARTS[part](suite)
        except (tw.Error, subprocess.CalledProcessError) as error:
            sys.exit(f"error: {error}")
    if not suite.all_correct:
        sys.exit("error: an output differs too much from ONNX Runtime's")


if __name__ == "__main__":
    main()
