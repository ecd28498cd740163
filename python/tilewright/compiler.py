"""Compiles models."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, overload

import onnx

from ._quantize import calibrated_bits, weight_bits
from .driver.build_module import BuiltModule, build_functions
from .driver.graphs import Progress, compile_graphs
from .errors import ArgumentError
from .executable import Executable
from .ir import IRModule
from .onnx._calibration import calibrate
from .onnx._importer import import_model
from .target.target import Target, TargetLike
from .tir import PrimFunc
from .tuning.guide import RecordsLike

__all__ = ["Executable", "compile"]


@overload
def compile(source: PrimFunc, target: TargetLike = "cpu", *, records: RecordsLike = None) -> BuiltModule: ...


@overload
def compile(
    source: IRModule,
    target: TargetLike = "cpu",
    *,
    winograd: bool = True,
    precision: str = "fp32",
    quantize: str | None = None,
    relax_pipeline: object = None,
    tir_pipeline: object = None,
    records: RecordsLike = None,
) -> Any: ...


@overload
def compile(
    source: str | os.PathLike[str] | onnx.ModelProto,
    target: TargetLike = "cpu",
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    winograd: bool = True,
    precision: str = "fp32",
    quantize: str | None = None,
    calibration: object = None,
    progress: Progress | None = None,
    records: RecordsLike = None,
) -> Executable: ...


def compile(
    source: str | os.PathLike[str] | onnx.ModelProto | PrimFunc | IRModule,
    target: TargetLike = "cpu",
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    winograd: bool = True,
    precision: str = "fp32",
    quantize: str | None = None,
    calibration: object = None,
    progress: Progress | None = None,
    relax_pipeline: object = None,
    tir_pipeline: object = None,
    records: RecordsLike = None,
) -> Executable | BuiltModule:
    """Compiles an ONNX model, given as a path or a `ModelProto`, a module of Relay or Relax, or kernels.

    An `ExportedProgram` of PyTorch is taken as the ONNX model that torch makes of it.
    Kernels give a module, as from `build`, in which those that had no schedule are scheduled automatically.

    `shapes` maps an ONNX model's inputs to their shapes, where text names a symbolic dimension. A size given
    for a named dimension holds in every input that has it, and one that `shapes` leaves out stays symbolic.
    `winograd=False` keeps every convolution direct: slower, with smaller weights and rounding errors.
    `precision="fp16"` or `"bf16"` rounds the operands of float32 products and convolutions, which still sum
    in float32. Inputs and outputs keep their types.
    `quantize="int4"` or `"int8"` rounds the constant matrices of matrix products, in groups;
    `"int4-mixed"` gives 8 bits to those of the last products. With `calibration`, a list of inputs like those
    of `run`, "int8" puts convolutions and activations in bytes, and `report["calibration"]` says how far the
    outputs move on those samples.
    `progress(stage, done, total)` is called on this thread as the work goes on, and stops it by raising.
    `records` is a file that `tune` wrote. A record that no longer applies gives a `RecordWarning`.
    """
    bits = weight_bits(quantize)
    if calibration is not None and isinstance(source, PrimFunc | IRModule):
        raise ArgumentError(f"calibration is for ONNX models, got a {type(source).__name__}")
    if shapes and isinstance(source, PrimFunc | IRModule):
        warnings.warn("shapes is ignored: it is for ONNX models, and a module states its own", stacklevel=2)
    members = source.functions.values() if isinstance(source, IRModule) else [source]
    if any(hasattr(member, "is_relax") for member in members):
        from .relax.vm_build import build

        return build(
            source,
            target,
            winograd=winograd,
            precision=precision,
            quantize=quantize,
            relax_pipeline=relax_pipeline,
            tir_pipeline=tir_pipeline,
            records=records,
        )
    if isinstance(source, PrimFunc | IRModule):
        if any(bits) or precision != "fp32":
            raise ArgumentError("quantize and precision are for models; a kernel states its own types")
        return build_functions(source, target, schedule=True, records=records)
    if progress is not None and not callable(progress):
        raise ArgumentError(
            f"progress must be a function of (stage, done, total), got {type(progress).__name__}"
        )
    report_progress = progress or (lambda stage, done, total: None)
    target = Target(target)
    if any(kind.__module__.startswith("torch.") for kind in type(source).__mro__):
        from .pytorch import as_onnx

        report_progress("exporting from PyTorch", 0, 1)
        source = as_onnx(source)
    findings = {}
    if calibration is not None:
        report_progress("calibrating", 0, 1)
        source, findings["calibration"] = calibrate(source, calibration, calibrated_bits(quantize, target))
        bits = weight_bits(None)
    functions = {"main": import_model(source, shapes, report_progress)}
    executable = compile_graphs(
        functions,
        target,
        winograd=winograd,
        weight_bits=bits,
        precision=precision,
        progress=report_progress,
        records=records,
    )
    executable._findings |= findings
    return executable
