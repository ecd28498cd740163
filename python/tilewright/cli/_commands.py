"""compile, run and bench."""

from __future__ import annotations

import math
import statistics
import time
from pathlib import Path
from typing import Any

import click
import numpy as np

from .._format import counted, duration, shorten, size, specs_json, table
from .._setting import is_artifact
from ..errors import ArgumentError
from ..runtime.model import Model, TensorSpec
from ._arrays import Array, read_inputs, write_outputs
from ._display import examples, progress_bar, say, say_json
from ._options import (
    compile_options,
    compile_source,
    model_options,
    prepare,
    refuse_overwrite,
    running_options,
)


@click.command(
    "compile",
    epilog=examples(
        "compile model.onnx --shape input=1x3x224x224 -o model.so",
        "compile model.onnx --target hexagon-v73 --records tuning.db",
    ),
)
@model_options
@click.option("-o", "--output", type=click.Path(path_type=Path), help="[default: the model's name with .so]")
@click.option(
    "--calibration",
    multiple=True,
    metavar="FILE",
    help="With --quantize int8: a .npy or .npz file of sample inputs. May be repeated.",
)
def compile_model(
    source: Path, target: str | None, as_json: bool, output: Path | None, **options: Any
) -> None:
    """Compile an ONNX model to one file that the runtime loads."""
    if source.is_file() and is_artifact(source):
        raise ArgumentError(f"'{source}' is compiled already; compile takes an ONNX model")
    output = output or Path(f"{source.stem}.so")
    refuse_overwrite(source, output)
    start = time.perf_counter()
    files = [read_inputs([file]) for file in options.pop("calibration")]
    samples = [arrays.get(None, arrays) for arrays in files] or None
    executable = compile_source(source, target, calibration=samples, **compile_options(source, options))
    executable.export_library(output)
    seconds = time.perf_counter() - start

    report, file_bytes = executable.report, output.stat().st_size
    if as_json:
        say_json({"output": str(output), "file_bytes": file_bytes, "seconds": seconds, "report": report})
        return
    kernels = counted(len(report["kernels"]), "kernel")
    say(f"Wrote {output}: {kernels}, {size(file_bytes)}, in {duration(seconds)}")
    if found := report.get("calibration"):
        worst = max(found["errors"].values())
        say(f"On {counted(found['samples'], 'sample')}, outputs move by up to {worst:.2%} of the largest.")
    if noted := sum(bool(kernel["notes"]) for kernel in report["kernels"]):
        say(f"The compiler has notes on {counted(noted, 'kernel')}; `tilewright inspect` shows them.")


def _summary(array: Array) -> dict[str, Any]:
    finite = array[np.isfinite(array)]
    summary: dict[str, Any] = {"min": None, "mean": None, "max": None, "not_finite": array.size - finite.size}
    if finite.size:
        mean = (finite.astype(np.float64) / finite.size).sum()  # Dividing first cannot overflow.
        summary |= {"min": finite.min().item(), "mean": mean.item(), "max": finite.max().item()}
    return summary


def _specs(arrays: dict[str, Array]) -> list[TensorSpec]:
    return [TensorSpec(name, array.dtype, array.shape) for name, array in arrays.items()]


@click.command(
    epilog=examples(
        "run model.so --input input=x.npy --output out.npz",
        "run model.onnx --target hexagon-v73 --device simulator",
    )
)
@model_options
@running_options
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Save the outputs, as .npz or .npy.")
def run(as_json: bool, output: Path | None, **options: Any) -> None:
    """Run an ONNX model or a compiled one, once."""
    if output:
        refuse_overwrite(options["source"], output)
    model, inputs = prepare(**options)
    results = {spec.name: array for spec, array in zip(model.outputs, model.run(inputs), strict=True)}
    if output:
        write_outputs(output, results)

    summaries = list(map(_summary, results.values()))
    if as_json:
        say_json(
            {
                "inputs": specs_json(_specs(inputs)),
                "random_inputs": not options["files"],
                "outputs": [a | b for a, b in zip(specs_json(_specs(results)), summaries, strict=True)],
                "output": output and str(output),
            }
        )
        return
    rows = [["output", "min", "mean", "max", "not finite"]]
    for spec, summary in zip(_specs(results), summaries, strict=True):
        rows.append([str(spec), *("-" if value is None else f"{value:.6g}" for value in summary.values())])
    say(*table(rows, "<>>>>"))
    if output:
        say(f"Wrote {output}")


def _time_kernels(model: Model, inputs: dict[str, Array], runs: int) -> list[dict[str, Any]]:
    """The median time of each call, in the program's order."""
    profiles = [model._profile(inputs) for _ in range(runs)]
    return [
        {"kernel": calls[0][0], "nodes": calls[0][1], "seconds": statistics.median(call[2] for call in calls)}
        for calls in zip(*profiles, strict=False)
    ]


@click.command(epilog=examples("bench model.so --threads 2", "bench model.onnx --device cuda:0 --json"))
@model_options
@running_options
@click.option("--seconds", type=float, default=2.0, show_default=True, help="How long to measure.")
@click.option("--kernels", is_flag=True, help="Also time each call of a kernel.")
def bench(as_json: bool, seconds: float, kernels: bool, **options: Any) -> None:
    """Time an ONNX model or a compiled one."""
    if not (math.isfinite(seconds) and seconds > 0):
        raise click.BadParameter("must be a positive number", param_hint="--seconds")
    model, inputs = prepare(**options)
    times: list[float] = []
    steps = 10
    with progress_bar("warming up") as progress:
        runs = max(1, int(seconds / steps / model._time(inputs, 1, 1, seconds / steps / 10)[0]))
        for step in range(steps):
            if progress:
                progress("measuring", step, steps)
            times += model._time(inputs, 1, min(runs, 100_000), 0)
        calls = _time_kernels(model, inputs, min(len(times), 50)) if kernels else []

    fastest, median, p90 = map(float, np.percentile(times, [0, 50, 90]))
    if as_json:
        document = {
            "inputs": specs_json(_specs(inputs)),
            "random_inputs": not options["files"],
            "threads": model.threads,
            "runs": len(times),
            "median_seconds": median,
            "min_seconds": fastest,
            "p90_seconds": p90,
        }
        say_json(document | ({"kernels": calls} if kernels else {}))
        return
    if calls:
        total = sum(call["seconds"] for call in calls)
        rows = [
            [
                call["kernel"],
                duration(call["seconds"]),
                f"{call['seconds'] / total:.1%}",
                shorten(call["nodes"]),
            ]
            for call in calls
        ]
        say(*table([["kernel", "time", "share", "nodes"], *rows], "<>><"), "")
    say(
        f"median {duration(median)}, fastest {duration(fastest)}, 90th percentile {duration(p90)} "
        f"({counted(len(times), 'run')} on {counted(model.threads, 'thread')})"
    )
