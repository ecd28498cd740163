"""Ctrl-C during work that would otherwise never end."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

import tilewright as tw
from tilewright import tir

HALVE_WHILE_POSITIVE = """<ir_version: 9, opset_import: ["": 19]> g (float x) => (float y)
    <bool yes = {1}, float zero = {0}, float half = {0.5}> {
        y = Loop("", yes, x) <body = step (int64 i, bool c, float a) => (bool more, float b) {
            b = Mul(a, half)
            more = Greater(b, zero)
        }>
    }"""

# The system's compiler presses Ctrl-C, and then waits until the end of its input.
STUCK_BUILD = """
import signal, sys
import tilewright as tw
signal.signal(signal.SIGINT, signal.default_int_handler)
func = tw.tir.PrimFunc([], None)
try:
    tw.build(func, target="c")
except KeyboardInterrupt:
    tw.build(func, target="llvm")()
    sys.exit(42)
"""


@pytest.fixture
def ctrl_c_soon():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts deaf to it.
    return threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start


def test_a_run_stops_and_the_model_stays_usable(ctrl_c_soon):
    model = tw.load(tw.compile(onnx.parser.parse_model(HALVE_WHILE_POSITIVE)))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c_soon()
        model.run({"x": np.float32("inf")})
    assert model.run({"x": np.float32(-3)}) == [-1.5]


def test_the_timing_of_a_kernel_stops(ctrl_c_soon):
    module = tw.build(tir.PrimFunc([], None))
    with pytest.raises(KeyboardInterrupt):
        ctrl_c_soon()
        module.time_evaluator(module.entry_name, tw.cpu(), number=2**30, repeat=2**30)()


def test_a_build_stops_and_the_program_can_go_on_and_exit(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    compiler = tmp_path / "cc"
    compiler.write_text(f"#!/bin/sh\nexec 3< '{gate}'\nkill -INT $PPID\ncat <&3\n")
    compiler.chmod(0o755)
    with open(gate, "r+b", buffering=0):
        environment = os.environ | {"CC": str(compiler), "TMPDIR": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", STUCK_BUILD], env=environment, timeout=120)
    assert done.returncode == 42
