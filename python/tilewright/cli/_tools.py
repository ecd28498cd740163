"""inspect, profile, verify and tune. Each loads the compiler only once it needs that."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..diagnose import inspection
from ..errors import ArgumentError, FileError
from ._display import examples, note, progress_bar, say, say_json
from ._options import (
    compile_options,
    fix_shapes,
    given_inputs,
    model_options,
    refuse_overwrite,
    running_options,
)
from ._scripts import Script, is_script, read_script

_FILE = click.Path(path_type=Path, dir_okay=False, readable=False)


def _show(result: Any, as_json: bool) -> None:
    say_json(result.as_json()) if as_json else say(*str(result).split("\n"))


def _read(source: Path, files: Sequence[str] | None, options: dict[str, Any]) -> Script:
    """A model and its `files` of inputs, if the command runs it; or else what a file of Python defines."""
    if not is_script(source):
        return Script(source, inputs=None if files is None else given_inputs(source, files, options["seed"]))
    if files or options["shapes"]:
        option = "input" if files else "shapes"
        raise ArgumentError(f"`{option}` is for ONNX models; a file of Python may define `inputs`")
    return read_script(source)


@click.command(epilog=examples("inspect model.onnx --target adreno", "inspect model.so --schedules"))
@model_options
@click.option("--schedules", is_flag=True, help="Also print the schedule of each kernel.")
def inspect(source: Path, target: str | None, as_json: bool, schedules: bool, **options: Any) -> None:
    """Say whether a model fits a target, and what it needs. Nothing is run."""
    subject = _read(source, None, options).subject
    with progress_bar("starting") as progress:
        found = inspection.inspect(subject, target, progress=progress, **compile_options(source, options))
    if as_json:
        say_json(found.as_json())
    if not (as_json and found.fits):
        (say if found.fits else note)(*found.text(schedules).split("\n"))
    sys.exit(0 if found.fits else 3)


@click.command(
    epilog=examples(
        "profile model.onnx --shape input=1x3x224x224 --html profile.html",
        "profile model.onnx --target hexagon-v73 --device simulator --trace trace.json",
    )
)
@model_options
@running_options
@click.option("--seconds", type=float, default=1.0, show_default=True, help="How long to measure the model.")
@click.option("--html", type=_FILE, help="Write a page with a roofline, the memory plan, schedules and code.")
@click.option("--trace", type=_FILE, help="Write a trace for chrome://tracing or Perfetto.")
def profile(
    source: Path, files: Sequence[str], as_json: bool, html: Path | None, trace: Path | None, **options: Any
) -> None:
    """Show what each kernel costs, and how far it is from the device's limits."""
    from ..diagnose import profiling

    for output in filter(None, (html, trace)):
        refuse_overwrite(source, output)
        if not output.parent.is_dir():
            raise FileError(f"cannot write '{output}': there is no such folder")
    script, compiling = _read(source, files, options), compile_options(source, options)
    fix_shapes(source, compiling, script.inputs)
    with progress_bar("starting") as progress:
        found = profiling.profile(
            script.subject, inputs=script.inputs, progress=progress, **options, **compiling
        )
        if html:
            found.save_page(html, source.name)
        if trace:
            found.save_trace(trace)
    _show(found, as_json)
    if not as_json:
        say(*(f"Wrote {output}" for output in (html, trace) if output))


@click.command(
    epilog=examples(
        "verify model.onnx --target adreno --device adb: --input x.npy",
        "verify kernel.py   # defines `func` and `schedule(sch)`",
    )
)
@model_options
@running_options
@click.option(
    "--reference", help="onnxruntime, onnx, or a target such as interp.  [default: the first there is]"
)
@click.option(
    "--tolerance", type=float, help="As a share of a tensor's largest value.  [default: by its type]"
)
def verify(source: Path, files: Sequence[str], as_json: bool, **options: Any) -> None:
    """Name the first node of a model, or step of a schedule, that goes wrong."""
    from ..diagnose import verification
    from ..tir.schedule import Schedule

    (subject, schedule, inputs, args), compiling = (
        _read(source, files, options),
        compile_options(source, options),
    )
    if schedule:
        schedule(subject := Schedule(subject, seed=options["seed"]))
    fix_shapes(source, compiling, inputs)
    with progress_bar("starting") as progress:
        found = verification.verify(
            subject, inputs=inputs, args=args, progress=progress, **options, **compiling
        )
    _show(found, as_json)
    sys.exit(0 if found else 1)


@click.command(
    epilog=examples(
        "tune model.onnx --shape input=1x3x224x224 --budget 5m --records tuning.db",
        "compile model.onnx --shape input=1x3x224x224 --records tuning.db",
        "tune model.onnx --device tracker://lab:9190/phones --ray head:6379",
        "tune kernel.py   # defines `func`, and perhaps `schedule(sch)`",
    )
)
@model_options
@running_options
@click.option("--budget", default="5m", show_default=True, metavar="TIME", help="Such as 90s, 5m or 1h30m.")
@click.option("--trials", type=click.IntRange(min=0), help="Also stop after this many candidates.")
@click.option(
    "--timeout", metavar="TIME", help="The limit on one measurement.  [default: from the kernel's time]"
)
@click.option("--ray", metavar="ADDRESS", help="Build on this Ray cluster.  [default: in processes here]")
@click.option(
    "--start",
    type=click.Choice(["default", "poor"], case_sensitive=False),
    default="default",
    help="A poor start tests the search itself.",
)
def tune(source: Path, files: Sequence[str], as_json: bool, **options: Any) -> None:
    """Search for faster schedules, and keep them in a file of records.

    By default that is MODEL's name with .tuning.db. Stop at any time: the next run goes on.
    """
    from ..tuning import tuner

    script, compiling = _read(source, files, options), compile_options(source, options)
    records = compiling.pop("records", Path(f"{source.stem}.tuning.db"))
    refuse_overwrite(source, records)
    try:
        with progress_bar("starting") as progress:
            found = tuner.tune(
                script.subject,
                records=records,
                schedule=script.schedule,
                inputs=script.inputs,
                progress=progress,
                **options,
                **compiling,
            )
    except KeyboardInterrupt:
        note(f"{records} has the trials. Run this again to go on, or with --budget 0 to keep the best.")
        raise
    _show(found, as_json)
    target = options["target"] or (found.target if options["device"] else "cpu")
    if not as_json and any(kernel.record for kernel in found.kernels):
        say(f"Compile with {shlex.join(['--records', str(records), '--target', target])}")
