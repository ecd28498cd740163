"""Sessions with an Android phone, through the program `adb`."""

from __future__ import annotations

import os
import re
import secrets
import shlex
import shutil
import subprocess
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from .._cleanup import temporary_folder
from ..errors import RPCConnectionError, RPCError, RPCTimeoutError, UnsupportedError
from ..runtime.module import StrPath, checked_path
from . import client
from ._hexagon import SKELETON
from ._options import CALL_TIMEOUT, encoded, load_key, port_number, seconds
from ._process import PROGRAM
from .server import Server
from .session import RPCSession

BUILD_COMMAND = "make android-server NDK=/path/to/android-ndk"

_TIMEOUT = 60.0
# Below those that Linux hands out by itself.
_PHONE_PORTS = range(20000, 32768)
_DSP_LIBRARIES = "/vendor/dsp/cdsp;/vendor/lib/rfsa/adsp;/system/lib/rfsa/adsp;/dsp"


def android_server() -> Path:
    """Where the server that is linked with bionic is, once it has been built."""
    own = PROGRAM.parent / "aarch64-android" / PROGRAM.name
    return Path(os.environ.get("TILEWRIGHT_ANDROID_SERVER") or own)


class Adb:
    """The program `adb`, aimed at one of its servers and one of that server's phones.

    `serial` defaults to ANDROID_SERIAL, and then to the only phone. `adb_server_socket`, such as "tcp:5037"
    or "tcp:HOST:5037", defaults to ADB_SERVER_SOCKET. A command may take `timeout` seconds.
    """

    def __init__(
        self,
        serial: str | None = None,
        adb_server_socket: str | None = None,
        timeout: float | None = _TIMEOUT,
    ) -> None:
        program = shutil.which("adb")
        if program is None:
            raise UnsupportedError("there is no adb on the PATH; install the package adb")
        self._socket = adb_server_socket or os.environ.get("ADB_SERVER_SOCKET") or ""
        self._timeout = min(seconds("timeout", timeout), 1e6)
        self.command = [program]
        for option, value in (("-L", self._socket), ("-s", serial)):
            if value:
                self.command += [option, os.fsdecode(encoded(value))]

    def run(self, *arguments: StrPath) -> str:
        """Runs one of adb's commands, and returns what it printed."""
        try:
            done = subprocess.run(
                [*self.command, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="backslashreplace",
                timeout=self._timeout,
            )
        except subprocess.TimeoutExpired as error:
            raise RPCTimeoutError(f"adb {arguments[0]} took more than {self._timeout:g} s") from error
        if done.returncode != 0:
            raise RPCConnectionError(f"adb {arguments[0]} failed: {(done.stderr or done.stdout).strip()}")
        return done.stdout

    def shell(self, *words: str) -> str:
        """Runs a program on the phone. Each word stays one argument."""
        return self.run("shell", shlex.join(words))

    def devices(self) -> dict[str, str]:
        """Each phone's serial number and state, which is "device" when it is ready."""
        return dict(line.split("\t", 1) for line in self.run("devices").splitlines() if "\t" in line)

    def forward(self, port: int, stack: ExitStack) -> tuple[str, int]:
        """An address that leads to a port of the phone, until `stack` closes. It is on adb's server."""
        near = port_number(self.run("forward", "tcp:0", f"tcp:{port}"))
        stack.callback(self._clean_up, "forward", "--remove", f"tcp:{near}")
        elsewhere = re.fullmatch(r"tcp:\[?(.+?)\]?:[0-9]+", self._socket)
        return elsewhere[1] if elsewhere else "127.0.0.1", near

    def reverse(self, address: tuple[str, int], stack: ExitStack) -> tuple[str, int]:
        """An address on the phone that leads to one which adb's server reaches, until `stack` closes."""
        host, port = address
        place = f"tcp:{port}" if host in ("127.0.0.1", "localhost") else f"tcp:{host}:{port}"
        far = port_number(self.run("reverse", "tcp:0", place))
        stack.callback(self._clean_up, "reverse", "--remove", f"tcp:{far}")
        return "127.0.0.1", far

    def temporary_folder(self, stack: ExitStack) -> str:
        """A folder on the phone that no app can open, until `stack` closes."""
        folder = f"/data/local/tmp/tilewright-{secrets.token_hex(8)}"
        self.shell("mkdir", "-m", "700", folder)
        stack.callback(self._clean_up, "shell", f"rm -rf {folder}")
        return folder

    def push(self, file: Path, folder: str) -> str:
        """Copies a file, for the shell's user alone, and returns its path on the phone."""
        path = f"{folder}/{file.name}"
        self.run("push", file.absolute(), path)
        self.shell("chmod", "700", path)
        return path

    def _clean_up(self, *arguments: str) -> None:
        with suppress(RPCError):  # The phone may have gone.
            self.run(*arguments)


def _found(server: StrPath | None) -> Path:
    program = android_server() if server is None else checked_path(server)
    if not program.is_file():
        raise UnsupportedError(
            f"there is no server for Android at {program}; build it once, in Tilewright's sources, with: "
            + BUILD_COMMAND
        )
    return program


def _free_port(adb: Adb) -> int:
    sockets = adb.run("shell", "cat /proc/net/tcp /proc/net/tcp6 || true")
    used = {int(port, 16) for port in re.findall(r"[0-9A-F]{8}:([0-9A-F]{4}) ", sockets)}
    return secrets.choice([port for port in _PHONE_PORTS if port not in used])


def start_server(
    adb: Adb,
    stack: ExitStack,
    server: StrPath | None = None,
    tracker: tuple[str, int] | None = None,
    key: str = "",
) -> tuple[tuple[str, int], Path]:
    """Runs the server on a phone, beside the DSP's runtime, until `stack` closes. Gives address and key file.

    That is a new one, unless the server is offered at a `tracker` as `key`: its clients have the user's.
    """
    program = _found(server)
    own = None if tracker else temporary_folder(stack) / "rpc.key"
    key_file = Path(os.fsdecode(load_key(own).path))
    folder = adb.temporary_folder(stack)
    adb.push(SKELETON, folder)
    # If this process is killed, the server's input ends, and the phone's shell outlives it to clean up.
    start = f"trap : HUP; trap 'rm -rf {folder}' EXIT; export ADSP_LIBRARY_PATH='{folder};{_DSP_LIBRARIES}'; "
    command = [*adb.command, "shell", start + shlex.quote(adb.push(program, folder))]
    serve = partial(Server, key_file=adb.push(key_file, folder), folder=folder, command=command)
    if tracker is None:
        return adb.forward(stack.enter_context(serve(port=0)).port, stack), key_file
    # The server must know the port that is forwarded to it, so its own is chosen first.
    port = _free_port(adb)
    address = adb.forward(port, stack)
    offer: dict[str, Any] = {"key": key, "custom_addr": address[0], "custom_port": address[1]}
    stack.enter_context(serve(port=port, port_end=0, tracker_addr=adb.reverse(tracker, stack), **offer))
    return address, key_file


def connect(
    serial: str | None = None,
    adb_server_socket: str | None = None,
    *,
    server: StrPath | None = None,
    session_timeout: float | None = 0,
    call_timeout: float | None = CALL_TIMEOUT,
    timeout: float | None = _TIMEOUT,
) -> RPCSession:
    """Pushes the server and a new key to a phone, starts it, and starts a session with it.

    All of that goes when the session ends. `server` is the program, if not that of `android_server()`.
    """
    program = _found(server)
    with ExitStack() as stack:
        (host, port), key_file = start_server(Adb(serial, adb_server_socket, timeout), stack, program)
        session = client.connect(
            host, port, "", session_timeout, call_timeout=call_timeout, key_file=key_file
        )
        session.target = session.target.replace("-linux-gnu", "-linux-android")
        session.adopt(stack)
    return session
