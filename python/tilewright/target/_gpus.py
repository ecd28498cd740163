"""What the compiler is told of a GPU."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..runtime import device

if TYPE_CHECKING:
    from .target import Target

GPU_KINDS = ("opencl", "vulkan", "cuda")

GPU_OPTIONS = (
    *("arch", "max_num_threads", "max_shared_memory_per_block", "texture_spatial_limit", "num_units"),
    *("supports_float16", "supports_subgroups", "interpret"),
)


@cache
def _open_nvrtc() -> None:
    """Once NVRTC is open from NVIDIA's Python package, the compiler finds it by its name."""
    for folder in map(Path, sys.path):
        for library in sorted(folder.glob("nvidia/cu13/lib/libnvrtc*.so.13*")):
            if ".alt." not in library.name:
                ctypes.CDLL(str(library))


def gpu_options(target: Target) -> dict[str, object]:
    """The target's own, over those of this machine's GPU unless it names another, or another machine."""
    if target.kind.name == "cuda":
        _open_nvrtc()
    is_adreno = "adreno" in target.keys
    is_local = not (is_adreno or "arch" in target.attrs or (target.host and target.host.mtriple))
    found = device(target).properties if is_local and device(target).exist else {}
    options = {key: value for key, value in (found | target.attrs).items() if key in GPU_OPTIONS}
    return options | {"textures": "texture" in target.keys} | ({"device": "adreno"} if is_adreno else {})
