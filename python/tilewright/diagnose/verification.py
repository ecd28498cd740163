"""`verify`."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from .._setting import is_artifact, open_device, target_of
from ..errors import ArgumentError
from ..target.target import Target, TargetLike
from ..tir import PrimFunc
from ..tir.schedule import Schedule
from .differences import Verification
from .first_node import verify_model
from .first_step import verify_schedule


def verify(
    source: object,
    target: TargetLike | None = None,
    *,
    device: object = None,
    inputs: Any = None,
    reference: str | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Verification:
    """Names the first node of an ONNX model, or the first step of a `tir.Schedule`, that goes wrong.

    `reference` is "onnxruntime" (the default for a model, if it is installed), "onnx" for ONNX's own
    evaluator, or a target of this machine, such as "interp" or "cpu" (the default for a schedule).
    `tolerance` is a share of a tensor's largest value, and by default follows its type. `inputs` default to
    seeded random data. `options` are those of `compile`, and `threads`.
    """
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < math.inf):
        raise ArgumentError(f"tolerance must be a number from 0 up, got {tolerance!r}")
    if is_artifact(source):
        raise ArgumentError("verify takes the ONNX model, since a compiled one has no nodes to look into")
    place = open_device(device, target or (None if device else "cpu"))
    machine = Target(target or target_of(place))
    reference = reference and reference.strip().lower()
    if isinstance(source, Schedule | PrimFunc):
        schedule = source if isinstance(source, Schedule) else Schedule(source)
        return verify_schedule(schedule, machine, place, inputs, reference or "cpu", tolerance, seed)
    return verify_model(source, machine, place, inputs, reference, tolerance, seed, **options)
