"""Where a model or a kernel runs: from the names that users give, to a device and a target."""

from __future__ import annotations

import json
import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._runtime import read_manifest
from .errors import ArgumentError, UnsupportedError
from .runtime import Device
from .runtime import device as named_device
from .runtime.model import _artifact_path, _Compiled

if TYPE_CHECKING:
    from .target.target import TargetLike


def is_artifact(source: object) -> bool:
    """Whether it is the result of `compile`, or a file that was exported from one."""
    if not isinstance(source, str | os.PathLike):
        return isinstance(source, _Compiled)
    path = Path(source)
    if path.suffix.lower() == ".so":
        return True
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def refuse_for_artifact(source: object, **options: object) -> None:
    for option, value in options.items():
        if value:
            what = f"'{source}'" if isinstance(source, str | os.PathLike) else "the model"
            raise ArgumentError(f"{what} is compiled already, so `{option}` does not apply")


def report_of(artifact: object) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(read_manifest(_artifact_path(artifact))["report"])
    return report


def is_simulator(device: object) -> bool:
    return isinstance(device, str) and device.strip().lower() == "simulator"


def simulated_target(artifact: object, device: object) -> str | None:
    """A target whose simulator runs the artifact, if that is the device."""
    if not is_simulator(device):
        return None
    variants = read_manifest(_artifact_path(artifact))["variants"]
    if not variants or variants[0][0].startswith("hexagon"):
        return str(report_of(artifact)["target"])
    triple, features, _ = variants[0]
    return f"llvm -mtriple={triple}" + (f" -mattr=+{features.replace(',', ',+')}" if features else "")


def open_device(device: object, target: TargetLike | None) -> Any:
    """Takes what `tw.device` does, or "simulator". Of a session's devices, it gives the one for `target`."""
    if device is None:
        return None if target is None else _device_of(target)
    if is_simulator(device):
        if target is None:
            raise ArgumentError("the device 'simulator' needs the target to simulate")
        return import_module(".rpc", __package__).simulate(target).device
    place = named_device(device)
    return on_session(place, target) if isinstance(device, str) and is_remote(place) else place


def on_session(place: Any, target: TargetLike | None) -> Any:
    return place if target is None else place.session.device(_device_of(target).device_type)


def _device_of(target: TargetLike) -> Device:
    return named_device(import_module(".target", __package__).Target(target))


def target_of(place: Any) -> str:
    """What to compile for, where a user has named only a device, or nothing."""
    if place is None:
        return "cpu"
    if is_remote(place) and place == place.session.device:
        return str(place.session.target)
    return str(Device.MASK2STR[place.device_type])


def is_remote(place: object) -> bool:
    return hasattr(place, "session")


def unit_of(place: Any) -> str:
    """A simulated Hexagon counts "packets". Any other device is timed in "seconds"."""
    if not is_remote(place) or place.device_type != Device.kDLHexagon:
        return "seconds"
    try:
        place.session.counters()
    except UnsupportedError:
        return "seconds"
    return "packets"
