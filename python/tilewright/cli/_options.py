"""Options that several commands share, and the steps from them to a model and its inputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from .._measure import Shapes
from .._runtime import MAX_THREADS, read_manifest
from .._setting import is_artifact
from ..diagnose._models import make_ready
from ..errors import ArgumentError
from ..runtime.model import Model, TensorSpec, _artifact_path, _refuse_unknown
from ._arrays import Array, converted, read_inputs
from ._display import note, progress_bar
from ._scripts import is_script

if TYPE_CHECKING:
    from ..compiler import Executable

Command = TypeVar("Command", bound=Callable[..., Any])

_TARGETS = (
    "cpu",
    "c",
    "interp",
    "cuda",
    "opencl",
    "vulkan",
    "adreno",
    "adreno-vulkan",
    "hexagon-v68",
    "hexagon-v73",
)
_DEVICES = ("cpu", "cuda", "opencl", "vulkan", "simulator")


def _completing(words: Sequence[str]) -> Callable[[object, object, str], list[str]]:
    return lambda _context, _parameter, start: [word for word in words if word.startswith(start.lower())]


def parse_shape(text: str) -> tuple[int, ...]:
    """Reads 1x3x8, 1,3,8, [1, 3, 8] or (1, 3, 8). A scalar's shape is [] or ()."""
    bare = text.strip()
    if bare[:1] + bare[-1:] in ("[]", "()"):
        bare = bare[1:-1].strip()
        if not bare:
            return ()
    sizes = re.split(r"\s*[xX,\N{MULTIPLICATION SIGN}]\s*|\s+", bare.removesuffix(",").strip())
    if not all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes):
        raise click.BadParameter(f"{text!r} is not a shape; write whole numbers, as in 1x3x224x224")
    return tuple(map(int, sizes))


def _parse_shapes(_context: object, _parameter: object, arguments: Sequence[str]) -> Shapes:
    shapes = {}
    for argument in arguments:
        name, _, shape = argument.rpartition("=")
        if name in shapes:
            raise click.BadParameter(f"{name!r} is given twice" if name else "two shapes name no input")
        shapes[name] = parse_shape(shape)
    return shapes


shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="[NAME=]SHAPE",
    callback=_parse_shapes,
    help="The shape of an input, as in input=1x3x224x224. May be repeated.",
)


def _apply(command: Command, *decorators: Callable[[Command], Command]) -> Command:
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def model_options(command: Command) -> Command:
    return _apply(
        command,
        click.argument("source", metavar="MODEL", type=click.Path(path_type=Path, readable=False)),
        click.option(
            "--target", shell_complete=_completing(_TARGETS), help="What to compile for.  [default: cpu]"
        ),
        shape_option,
        click.option(
            "--no-winograd", is_flag=True, help="Keep every convolution direct: slower, but smaller."
        ),
        click.option(
            "--precision",
            type=click.Choice(["fp32", "fp16", "bf16"], case_sensitive=False),
            help="Of the operands of products and convolutions.  [default: fp32]",
        ),
        click.option(
            "--quantize",
            metavar="TYPE",
            shell_complete=_completing(("int4", "int4-mixed", "int8")),
            help="Round the weights to int4, int4-mixed or int8.",
        ),
        click.option(
            "--records", type=click.Path(path_type=Path, readable=False), help="The file that `tune` writes."
        ),
        click.option("--json", "as_json", is_flag=True, help="Print one JSON document."),
    )


def named_shapes(source: Path, shapes: Shapes) -> Shapes:
    """Gives a shape that came with no name to the one input that is left."""
    named = {name: shape for name, shape in shapes.items() if name}
    if "" in shapes:
        named[_only_other(_declared_types(source), named, "--shape NAME=SHAPE")] = shapes[""]
    return named


def _only_other(names: Collection[str], taken: Collection[str], advice: str) -> str:
    others = [name for name in names if name not in taken]
    if len(others) != 1:
        raise ArgumentError(f"write {advice}; the model's inputs are {', '.join(map(repr, names)) or 'none'}")
    return others[0]


def compile_options(source: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Removes those of `model_options` that are keywords of `compile`, and returns the given ones."""
    options["shapes"] = named_shapes(source, options["shapes"])
    given = {
        name: value for name in ("shapes", "precision", "quantize", "records") if (value := options.pop(name))
    }
    return given | ({"winograd": False} if options.pop("no_winograd") else {})


def running_options(command: Command) -> Command:
    return _apply(
        command,
        click.option(
            "--input",
            "files",
            multiple=True,
            metavar="[NAME=]FILE",
            shell_complete=click.Path().shell_complete,
            help="A .npy, .npz or .pb file. May be repeated.  [default: random data]",
        ),
        click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of random inputs."),
        click.option(
            "--device",
            shell_complete=_completing(_DEVICES),
            help="cpu, cuda:N, opencl:N, vulkan:N, simulator, rpc://HOST:PORT, tracker://HOST:PORT/KEY "
            "or adb:SERIAL.",
        ),
        click.option("--threads", type=click.IntRange(1, MAX_THREADS), help="[default: one for each CPU]"),
    )


def refuse_overwrite(source: Path, output: Path) -> None:
    if source.exists() and output.exists() and source.samefile(output):
        raise ArgumentError(f"the output '{output}' would replace the model")


def compile_source(
    source: Path, target: str | None, shapes: Shapes | None = None, **options: Any
) -> Executable:
    with progress_bar("starting") as progress:
        from ..compiler import compile

        target = "cpu" if target is None else target
        return compile(source, target, shapes=shapes or None, progress=progress, **options)


def _declared_types(source: Path) -> dict[str, Any]:
    """The dtype of each input of a model or an artifact, or None for one that numpy lacks."""
    if is_artifact(source):
        return {name: dtype for name, dtype, _ in read_manifest(_artifact_path(source))["inputs"]}
    from ..onnx._files import ORDINARY_TYPES, read_model, text
    from ..onnx._importer import model_inputs

    infos = model_inputs(read_model(source))
    return {text(info.name): ORDINARY_TYPES.get(info.type.tensor_type.elem_type) for info in infos}


def given_inputs(source: Path, files: Sequence[str], seed: int) -> dict[str, Array] | None:
    """The arrays of --input, with their inputs' names and types. Says so if there are none."""
    if not files:
        note(f"No --input was given, so the inputs are random data from seed {seed}")
        return None
    given, types = read_inputs(files), _declared_types(source)
    inputs = {name: array for name, array in given.items() if name is not None}
    _refuse_unknown(inputs, types)
    if None in given:
        inputs[_only_other(types, inputs, "--input NAME=FILE")] = given[None]
    return {name: converted(name, array, types[name]) for name, array in inputs.items()}


def fix_shapes(source: Path, compiling: dict[str, Any], inputs: dict[str, Array] | None) -> None:
    """Has an ONNX model compiled for the shapes of its input files."""
    if inputs and not is_artifact(source) and not is_script(source):
        compiling["shapes"] = {name: array.shape for name, array in inputs.items()} | compiling.get(
            "shapes", {}
        )


def prepare(
    *,
    source: Path,
    target: str | None,
    files: Sequence[str],
    seed: int,
    device: str | None,
    threads: int | None,
    **options: Any,
) -> tuple[Model, dict[str, Array]]:
    """Loads the model, compiled first for the inputs' shapes if need be, and reads or makes up its inputs."""
    compiling = compile_options(source, options)
    inputs = given_inputs(source, files, seed) if files else None
    fix_shapes(source, compiling, inputs)
    with progress_bar("starting") as progress:
        ready = make_ready(source, target, device, inputs, threads, seed, progress=progress, **compiling)
    model, inputs = ready.model, ready.inputs
    if not files:
        made = ", ".join(str(TensorSpec(name, array.dtype, array.shape)) for name, array in inputs.items())
        note(f"No --input was given, so the inputs are random data from seed {seed} ({made})")
    return model, inputs
