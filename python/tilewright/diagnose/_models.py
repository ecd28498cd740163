"""From what a user passes to a loaded model and its inputs."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple

from .._measure import Shapes, example_shapes, random_inputs
from .._setting import is_artifact, open_device, refuse_for_artifact, simulated_target, target_of
from ..errors import InputError
from ..runtime.model import Model, load


class Ready(NamedTuple):
    executable: Any
    """Or the path of an artifact."""
    place: Any
    model: Model
    inputs: dict[str, Any]


def compile_with_costs(
    source: object, target: Any, inputs: object, records: Any = None, **options: Any
) -> Any:
    """Its report has the costs for those inputs, even where the sizes are symbolic."""
    from ..target import Target
    from ..tuning.guide import Guide

    machine = Target(target)
    guide = Guide(Guide.of(records, machine._compiled()).records, example_shapes(inputs))
    return import_module("..compiler", __package__).compile(source, machine, records=guide, **options)


def make_ready(
    source: object, target: Any, device: object, inputs: Any, threads: int | None, seed: int, **options: Any
) -> Ready:
    shapes: Shapes = {}
    if is_artifact(source):
        shapes = options.pop("shapes", None) or {}
        refuse_for_artifact(source, target=target, **{k: v for k, v in options.items() if k != "progress"})
        executable: Any = source
        place = open_device(device, simulated_target(source, device))
    else:
        place = open_device(device, target)
        executable = compile_with_costs(source, target or target_of(place), inputs, **options)
    if not is_artifact(executable):
        raise InputError("this takes a model; time a kernel with its module's time_evaluator")
    model = load(executable, place, threads=threads)
    return Ready(executable, place, model, inputs or random_inputs(model.inputs, shapes, seed))
