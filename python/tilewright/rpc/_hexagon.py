"""The files of the Hexagon DSP's runtime, and how a server simulates that DSP."""

from __future__ import annotations

import re
import shutil
import subprocess
from typing import TYPE_CHECKING

from ..errors import ArgumentError, UnsupportedError
from ._process import PROGRAM

if TYPE_CHECKING:
    from ..target.target import TargetLike

FOLDER = PROGRAM.parent / "hexagon"
SKELETON = FOLDER / "libtilewright_skel.so"
LATEST_SIMULATED = 73


def _find_qemu() -> str:
    if own := shutil.which("qemu-hexagon", path=FOLDER):
        return own
    qemu = shutil.which("qemu-hexagon")
    banner = subprocess.run([qemu, "--version"], capture_output=True, text=True).stdout if qemu else ""
    version = re.search(r"version (\d+)\.(\d+)", banner)
    if not qemu or not version or (int(version[1]), int(version[2])) < (8, 1):
        found = f", and {qemu} has {version[0]}" if version else ""
        raise UnsupportedError(
            f"the simulator needs qemu-hexagon 8.1 or later{found}; install a newer package qemu-user, "
            "or use Tilewright's wheel or `make setup`, which bring one"
        )
    return qemu


def simulator_options(target: TargetLike) -> dict[str, object]:
    from ..target import Target

    chosen = Target(target)
    if not chosen.is_hexagon:
        raise ArgumentError(f"the simulated DSP is a target such as 'hexagon-v73', got {str(target)!r}")
    capacity = chosen.vtcm_capacity
    version = int(chosen.mcpu.removeprefix("hexagonv") or 68)
    if version > LATEST_SIMULATED:
        raise UnsupportedError(f"QEMU simulates Hexagon up to v{LATEST_SIMULATED}, not v{version}")
    return {
        "qemu": _find_qemu(),
        "dsp-program": FOLDER / "tilewright-dsp",
        "dsp-version": version,
        "dsp-vtcm": capacity,
    }
