"""Sessions with the real server of another architecture, or the real runtime of a DSP, under QEMU."""

from __future__ import annotations

import shutil
from contextlib import ExitStack
from typing import TYPE_CHECKING

from .._cleanup import temporary_folder
from ..errors import ArgumentError, UnsupportedError
from ._process import PROGRAM
from .client import connect
from .server import Server
from .session import RPCSession

if TYPE_CHECKING:
    from ..target.target import TargetLike

AARCH64_SERVER = PROGRAM.parent / "aarch64-linux" / PROGRAM.name

# QEMU's CPUs, each with the features that it has. The first that suffices is taken, so that code for a better
# one is refused there, as on the device.
_ARM_CPUS: dict[str, set[str]] = {"cortex-a53": set(), "cortex-a76": {"fullfp16", "dotprod"}}
_BEST_ARM_CPU = "max,pauth=off"  # Signing return addresses is slow to emulate.


def simulator_command(target: TargetLike) -> list[str]:
    """The `command` with which `Server` runs under QEMU, on a CPU that has the features of `target`."""
    from ..target import Target

    machine = Target(target)._compiled()
    if not machine.triple.startswith("aarch64"):
        raise ArgumentError(
            f"there is no simulator for {str(target)!r}; name a target such as 'hexagon-v73' or "
            "'llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76'"
        )
    qemu = shutil.which("qemu-aarch64")
    if qemu is None:
        raise UnsupportedError("the simulator needs qemu-aarch64; install the package qemu-user")
    if not AARCH64_SERVER.exists():
        raise UnsupportedError(
            "this installation has no server for AArch64; the wheel has one, and `make setup` builds it"
        )
    cpu = next((name for name, has in _ARM_CPUS.items() if has >= set(machine.features)), _BEST_ARM_CPU)
    root = AARCH64_SERVER.parent / "root"
    return [
        qemu,
        "-cpu",
        cpu,
        "-L",
        str(root),
        "-U",
        "LD_PRELOAD",
        "-U",
        "LD_LIBRARY_PATH",
        str(AARCH64_SERVER),
    ]


def simulate(target: TargetLike, *, call_timeout: float | None = 0) -> RPCSession:
    """Starts a server for `target` under QEMU, and a session with it. The server ends with the session.

    Emulation is slow, so calls have no time limit unless `call_timeout` gives one.
    """
    from ..target import Target

    dsp = target if Target(target).is_hexagon else None
    command = None if dsp else simulator_command(target)
    with ExitStack() as stack:
        folder = temporary_folder(stack)
        key_file = folder / "rpc.key"
        server = stack.enter_context(
            Server(port=0, key_file=key_file, folder=folder, command=command, dsp=dsp)
        )
        session = connect(server.host, server.port, call_timeout=call_timeout, key_file=key_file)
        session._default_device = "hexagon" if dsp else "cpu"
        session.adopt(stack)
    return session
