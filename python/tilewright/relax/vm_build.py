"""`build`."""

from __future__ import annotations

from collections.abc import Mapping

from .._frontend.build import VMExecutable, as_module, build_module
from .._quantize import weight_bits
from ..errors import ArgumentError
from ..target.target import TargetLike
from ..tuning.guide import RecordsLike
from .pipeline import get_pipeline
from .transform import BindParams


def build(
    mod: object,
    target: TargetLike | None = None,
    params: Mapping[str, object] | None = None,
    pipeline: object = None,
    exec_mode: str = "bytecode",
    *,
    relax_pipeline: object = None,
    tir_pipeline: object = None,
    system_lib: bool | None = None,
    winograd: bool = True,
    precision: str = "fp32",
    quantize: str | None = None,
    records: RecordsLike = None,
) -> VMExecutable:
    """Compiles the functions that are not private, with `params` as constants of "main".

    A pipeline is a name or a pass, and runs first. Kernels that have no schedule get one automatically.
    `winograd`, `precision` and `quantize` are as for `tilewright.compile`.
    """
    if exec_mode not in ("bytecode", "compiled"):
        raise ArgumentError(f"exec_mode is bytecode or compiled, got {exec_mode!r}")
    module = as_module(mod)
    if params:
        module = BindParams("main", params)(module)
    for each in (pipeline, relax_pipeline, tir_pipeline):
        if each is not None:
            module = (each if callable(each) else get_pipeline(str(each)))(module)
    bits = weight_bits(quantize)
    return VMExecutable(
        build_module(
            module, target, winograd=winograd, weight_bits=bits, precision=precision, records=records
        )
    )
