"""A server on this machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import ArgumentError, UnsupportedError
from ..runtime.module import StrPath
from ._hexagon import simulator_options
from ._options import SILENCE, port_number
from ._process import Service

if TYPE_CHECKING:
    from ..target.target import TargetLike


class Server(Service):
    """Runs compiled code for clients that have the key. Each session has a process and a folder.

    It listens on the first free port from `port` up to `port_end`; `host` and `port` then say where. With
    `tracker_addr`, it offers itself there under the name `key`, at `custom_addr` and `custom_port` if those
    are given. `command` starts the native program, where that is not this package's own. `dsp` is a Hexagon
    target, and gives each session such a DSP under QEMU.
    """

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 9091,
        port_end: int = 9199,
        is_proxy: bool = False,
        tracker_addr: tuple[str, int] | None = None,
        key: str = "",
        *,
        custom_addr: str | None = None,
        custom_port: int | None = None,
        silent: bool = False,
        no_fork: bool = False,
        reuse_addr: bool = True,
        timeout: float | None = None,
        key_file: StrPath | None = None,
        folder: StrPath | None = None,
        command: Sequence[object] | None = None,
        dsp: TargetLike | None = None,
    ) -> None:
        if is_proxy:
            raise UnsupportedError("there is no proxy; let clients reach the server, or forward its port")
        if tracker_addr is not None and not (
            isinstance(tracker_addr, tuple | list) and len(tracker_addr) == 2
        ):
            raise ArgumentError(f"tracker_addr is a pair (host, port), got {tracker_addr!r}")
        if tracker_addr and not key:
            raise ArgumentError("a server needs a key, by which clients ask its tracker for it")
        options = {
            "host": host,
            "port": port_number(port),
            "port-end": port_end,
            "key": key,
            "tracker-host": tracker_addr and tracker_addr[0],
            "tracker-port": tracker_addr and port_number(tracker_addr[1]),
            "public-host": custom_addr,
            "public-port": custom_port and port_number(custom_port),
            "silence": timeout or SILENCE,
            "key-file": key_file,
            "folder": folder,
            **({} if dsp is None else simulator_options(dsp)),
        }
        super().__init__("server", options, command, silent)
        self.key = key
