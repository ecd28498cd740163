"""`verify`."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from .. import te
from .._setting import is_artifact, open_device, target_of
from ..errors import ArgumentError
from ..ir import IRModule
from ..target.target import Target, TargetLike
from ..tir import PrimFunc
from ..tir.schedule import Schedule
from .differences import Verification
from .first_node import verify_model
from .first_step import history_of_blocks, history_of_stages, verify_schedule
from .module_network import ModuleNetwork
from .onnx_network import OnnxNetwork


def verify(
    source: object,
    target: TargetLike | None = None,
    *,
    device: object = None,
    inputs: Any = None,
    args: object = None,
    reference: str | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Verification:
    """Names the first node of a model, or the first step of a schedule, that goes wrong.

    A model is ONNX, or the function "main" of a module of Relay or Relax. A schedule is a `tir.Schedule`, or
    one of TE's stages with its `args`, as for `build`.
    `reference` is "onnxruntime" (the default for ONNX, if it is installed), "onnx" for ONNX's own evaluator,
    or a target of this machine, such as "interp" (the default for a module) or "cpu" (for a schedule).
    `tolerance` is a share of a tensor's largest value, and by default follows its type. `inputs` default to
    seeded random data. `options` are those of `compile`, and `threads`.
    """
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < math.inf):
        raise ArgumentError(f"tolerance must be a number from 0 up, got {tolerance!r}")
    if is_artifact(source):
        raise ArgumentError("verify takes the model itself, since a compiled one has no nodes to look into")
    place = open_device(device, target or (None if device else "cpu"))
    machine = Target(target or target_of(place))
    reference = reference and reference.strip().lower()
    if args is not None and not isinstance(source, te.Schedule):
        raise ArgumentError("args are the tensors of a TE schedule; data goes in `inputs`")
    if isinstance(source, te.Schedule):
        history = history_of_stages(source, args)
    elif isinstance(source, Schedule | PrimFunc):
        history = history_of_blocks(source if isinstance(source, Schedule) else Schedule(source))
    else:
        network = ModuleNetwork(source) if isinstance(source, IRModule) else OnnxNetwork(source)
        return verify_model(network, machine, place, inputs, reference, tolerance, seed, **options)
    if unused := options.keys() - {"threads", "progress"}:
        raise ArgumentError(f"`{min(unused)}` is no option for a schedule")
    return verify_schedule(history, machine, place, inputs, reference or "cpu", tolerance, seed)
