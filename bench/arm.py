"""Runs real models for AArch64 through a tracker and a server under QEMU, and reads their inner loops.

Exits with 1 if an output differs from this machine's, a GEMM spills or lacks its instruction, or a Cortex-A53
accepts code that it cannot run. An emulator's times say nothing of a device's, so none is printed.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import models
import tilewright as tw
from cases import GEMMS, load_case
from check import QUANTISED_TOLERANCE, error_of
from harness import TOLERANCE, row
from tilewright import rpc
from tilewright._assembly import product_loops

#: With the instruction that each multiplies bytes by.
CPUS = {"cortex-a53": "smlal", "cortex-a76": "sdot", "cortex-a710": "smmla"}


def target_for(cpu: str) -> str:
    return f"llvm -mtriple=aarch64-linux-gnu -mcpu={cpu}"


def gemm(name: str, dtype: str) -> onnx.ModelProto:
    m, k, n = map(int, name.removeprefix("gemm-").split("x"))
    weights = numpy_helper.from_array(np.ones((k, n), dtype), "w")
    node = helper.make_node("MatMul" if dtype == "float32" else "MatMulInteger", ["x", "w"], ["y"])
    x = helper.make_tensor_value_info("x", weights.data_type, [m, k])
    graph = helper.make_graph([node], name, [x], [onnx.ValueInfoProto(name="y")], [weights])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def check_loops(cpu: str) -> Iterator[bool]:
    row(f"\n{cpu}", "", "instruction", "count", "of", "spills")
    for name in GEMMS:
        for dtype, wanted in (("float32", "fmla"), ("int8", CPUS[cpu])):
            loops = product_loops(tw.compile(gemm(name, dtype), target_for(cpu)).get_source("asm"))
            main = max(loops, key=lambda loop: loop.products[wanted])
            count, spills = main.products[wanted], sum(loop.spills for loop in loops)
            row(name, dtype, wanted, str(count), str(main.instructions), str(spills))
            yield count > 0 and spills == 0


def check_model(name: str, cpu: str, tracker: rpc.TrackerSession, folder: Path) -> Iterator[bool]:
    case = load_case(name, folder)
    expected = tw.load(tw.compile(case.path, shapes=case.shapes)).run(case.inputs)
    executable = tw.compile(case.path, target_for(cpu), shapes=case.shapes)
    with tracker.request(cpu, call_timeout=None) as session:
        error = error_of(tw.load(executable, session.device).run(case.inputs), expected)
    is_right = error <= QUANTISED_TOLERANCE.get(name, TOLERANCE)
    used = sum((loop.products for loop in product_loops(executable.get_source("asm"))), Counter[str]())
    row(name, cpu, f"{error:.1e}", "right" if is_right else "WRONG OUTPUT", "  " + " ".join(sorted(used)))
    yield is_right
    if cpu != "cortex-a53":
        with tracker.request("cortex-a53") as session:
            try:
                tw.load(executable, session.device)
                refusal = "ACCEPTED"
            except tw.Error as reason:
                refusal = str(reason)
        print(f"  on a cortex-a53: {refusal}")
        yield "dotprod" in refusal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = (*models.NAMES, *models.CHECKED)
    parser.add_argument("--cases", nargs="*", choices=known, default=["resnet18", "minilm"])
    parser.add_argument("--cpus", nargs="+", choices=CPUS, default=list(CPUS))
    options = parser.parse_args()
    results = [result for cpu in options.cpus for result in check_loops(cpu)]
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "rpc.key")
        with rpc.tracker.Tracker("127.0.0.1", 0, key_file=key) as tracker:
            address = tracker.host, tracker.port
            commands = {cpu: rpc.simulator_command(target_for(cpu)) for cpu in CPUS}
            servers = [
                rpc.Server(port=0, tracker_addr=address, key=cpu, key_file=key, command=command)
                for cpu, command in commands.items()
            ]
            row("\nAgainst this machine", "", "error")
            for name in options.cases:
                for cpu in options.cpus:
                    results += check_model(
                        name, cpu, rpc.connect_tracker(*address, key_file=key), Path(folder)
                    )
            for server in servers:
                server.terminate()
    if not all(results):
        sys.exit("error: a check failed")


if __name__ == "__main__":
    main()
