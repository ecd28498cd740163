"""Targets for families of devices."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import ArgumentError
from .target import Target


def _with_options(text: str, options: str | Sequence[str] | None) -> Target:
    return Target(" ".join([text, *([options] if isinstance(options, str) else options or [])]))


def cuda(
    model: str = "unknown", arch: str | None = None, options: str | Sequence[str] | None = None
) -> Target:
    """An NVIDIA GPU: this machine's, or one of the architecture `arch`, such as "sm_90"."""
    return _with_options(f"cuda -model={model}" + (f" -arch={arch}" if arch else ""), options)


def arm_cpu(model: str = "unknown", options: str | Sequence[str] | None = None) -> Target:
    """A 64-bit Arm CPU under Linux."""
    return _with_options(f"llvm -device=arm_cpu -model={model} -mtriple=aarch64-linux-gnu", options)


def hexagon(
    cpu_ver: str = "v68",
    *,
    link_params: bool = False,
    use_qfloat: bool = True,
    vtcm_capacity: int | None = None,
    hvx: int = 128,
    use_ieee_fp: bool = False,
    llvm_options: object = None,
    sim_options: object = None,
    num_cores: int | None = None,
) -> Target:
    """A Hexagon DSP. Without `use_qfloat`, vectors of floats are computed lane by lane in IEEE arithmetic.

    `vtcm_capacity` is in bytes, and defaults to the version's. Parameters are always linked in. The last four
    options are TVM's, and have no effect.
    """
    if hvx != 128:
        raise ArgumentError(f"a Hexagon target has HVX vectors of 128 bytes, got hvx={hvx!r}")
    options = {
        "link-params": link_params,
        "mattr": not use_qfloat and ["-hvx-qfloat"],
        "vtcm-capacity": vtcm_capacity,
        "num-cores": num_cores,
    }
    cpu = "hexagon" + str(cpu_ver).lower().removeprefix("hexagon")
    given = {key: value for key, value in options.items() if value}
    target = Target({"kind": "hexagon", "mtriple": "hexagon", "mcpu": cpu, **given})
    target._compiled()
    return target


def adreno(
    model: str = "unknown",
    options: str | Sequence[str] | None = None,
    cfg: str | None = None,
    backend: str = "opencl",
) -> Target:
    """An Adreno GPU, through "opencl" or "vulkan". With `cfg="texture"`, images and weights are textures."""
    keys = ",".join(["adreno", backend, "gpu", *([cfg] if cfg else [])])
    return _with_options(f"{backend} -keys={keys} -device=adreno -model={model}", options)
