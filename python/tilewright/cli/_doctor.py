"""doctor: what works on this machine, found by trying it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from .. import nd, rpc
from .._format import counted, table
from ..contrib import ndk
from ..errors import Error, UnsupportedError
from ..rpc import adb
from ..runtime import cpu, device
from ._display import examples, say, say_json

_ARM = "llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a710"


class Finding(NamedTuple):
    name: str
    works: bool
    detail: str


def _kernel(target: str) -> Any:
    from .. import te
    from ..driver import build

    x = te.placeholder((3,), "float32")
    return build(te.create_prim_func([x, te.compute((3,), lambda i: x[i] * 2 + 1)]), target=target)


def _try(kernel: Any, place: Any) -> None:
    result = nd.empty((3,), "float32", place)
    kernel(nd.array(np.array([1, 2, 3], "float32"), place), result)
    if (values := result.numpy().tolist()) != [3, 5, 7]:
        raise Error(f"a kernel gave {values} in place of [3, 5, 7]")


def _native() -> str:
    from ..target import Target, codegen

    _try(_kernel("cpu"), cpu())
    machine = Target("cpu")._compiled()
    return " ".join([f"LLVM {codegen.llvm_version_major()},", machine.triple, *machine.features])


def _local(target: str, detail: str) -> str:
    _try(_kernel(target), device(target))
    return detail


def _gpu(target: str) -> str:
    return _local(target, f"runs on {device(target).device_name}")


def _cross(target: str) -> str:
    _kernel(target)
    return f"compiles and links, as --target '{target}'"


def _simulator(target: str) -> str:
    with rpc.simulate(target) as session:
        _try(session.load_module(_kernel(target)), session.device)
    return "runs under QEMU, as --device simulator"


def _server() -> str:
    with tempfile.TemporaryDirectory() as folder:
        key_file = Path(folder, "rpc.key")
        with (
            rpc.Server(port=0, key_file=key_file) as server,
            rpc.connect(server.host, server.port, key_file=key_file) as session,
        ):
            _try(session.load_module(_kernel("cpu")), session.device)
    return "runs kernels for a client on this machine"


def _tracker() -> str:
    if not any(os.environ.get(f"{product}_TRACKER_HOST") for product in ("TILEWRIGHT", "TVM")):
        raise UnsupportedError("none is named; run `tilewright tracker`, and set TILEWRIGHT_TRACKER_HOST")
    servers = rpc.connect_tracker(timeout=3).summary()["server_info"]
    return f"has {counted(len(servers), 'server')}; `tilewright devices` lists them"


def _phones() -> str:
    phones = adb.Adb(timeout=10).devices()
    listed = ", ".join(f"adb:{name}" + f" ({state})" * (state != "device") for name, state in phones.items())
    if "device" not in phones.values():
        raise UnsupportedError(f"{listed or 'adb sees no phone'}; connect one, and allow USB debugging on it")
    return listed


def _android_server() -> str:
    if not adb.android_server().is_file():
        raise UnsupportedError(f"build it once, in Tilewright's sources: {adb.BUILD_COMMAND}")
    return str(adb.android_server())


def _ndk() -> str:
    if compiler := ndk.find_compiler():
        return compiler
    raise UnsupportedError("only the Android server needs it; to link kernels with it, set ANDROID_NDK_HOME")


# Each says what it found, or raises an error that says what to do.
_CHECKS: dict[str, Callable[[], str]] = {
    "target cpu": _native,
    "target c": lambda: _local("c", "builds with the system's C compiler"),
    "target interp": lambda: _local("interp", "runs"),
    "target AArch64 Linux": lambda: _cross("llvm -mtriple=aarch64-linux-gnu"),
    "target Android": lambda: _cross("llvm -mtriple=aarch64-linux-android"),
    "target opencl": lambda: _gpu("opencl"),
    "target vulkan": lambda: _gpu("vulkan"),
    "target cuda": lambda: _gpu("cuda"),
    "AArch64 simulator": lambda: _simulator(_ARM),
    "target Hexagon": lambda: _cross("hexagon-v73"),
    "Hexagon simulator": lambda: _simulator("hexagon-v73"),
    "server": _server,
    "key": lambda: str(rpc.key_file()),
    "tracker": _tracker,
    "phones": _phones,
    "Android server": _android_server,
    "NDK": _ndk,
}


def _examine(name: str) -> Finding:
    try:
        return Finding(name, True, _CHECKS[name]())
    except (Error, OSError) as error:
        return Finding(name, False, " ".join(str(error).split()))


@click.command(epilog=examples("doctor", "doctor --json"))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def doctor(as_json: bool) -> None:
    """Say which targets, emulators and devices work here, and how to get the rest."""
    findings = [_examine(name) for name in _CHECKS]
    if as_json:
        say_json({"checks": [finding._asdict() for finding in findings]})
    else:
        say(*table([("yes" if works else "no", name, detail) for name, works, detail in findings], "<<<"))
