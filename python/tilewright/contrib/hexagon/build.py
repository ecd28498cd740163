"""Starts the server through which a DSP is reached."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._cleanup import clean_up_after, temporary_folder
from ...errors import ArgumentError, FileError
from ...rpc import Server, adb
from ...rpc._options import port_number
from ...runtime.executor import AotModule, GraphModule
from ...runtime.module import StrPath, checked_path
from .session import Session
from .tools import HEXAGON_SIMULATOR_NAME

if TYPE_CHECKING:
    from ...target.target import TargetLike

__all__ = ["HEXAGON_SIMULATOR_NAME", "HexagonLauncher", "HexagonLauncherRPC", "Session"]

_PORTS_TO_TRY = 100


def _remove_folders(own: Path, made: list[Path]) -> None:
    shutil.rmtree(own, ignore_errors=True)
    with suppress(OSError):  # Someone else has put a file there.
        for folder in made:
            folder.rmdir()


class HexagonLauncher:
    """The DSP of the phone with that serial number, or with "simulator", one under QEMU like `target`.

    The default is ANDROID_SERIAL_NUMBER, and then the simulator. `rpc_info` may give "rpc_tracker_host" and
    "rpc_tracker_port", where the DSP is then offered as "device_key"; for a phone, "adb_server_socket"; and
    for the simulator, "rpc_server_port". The simulator keeps uploads in a new folder inside `workspace`.
    """

    def __init__(
        self,
        serial_number: str | None = None,
        rpc_info: Mapping[str, Any] | None = None,
        workspace: StrPath | None = None,
        hexagon_debug: bool = False,
        clear_logcat: bool = False,
        sysmon_profile: bool = False,
        farf_config: str = "",
        *,
        target: TargetLike = "hexagon-v73",
    ) -> None:
        if not isinstance(serial_number, str | None) or not isinstance(rpc_info, Mapping | None):
            raise ArgumentError("a launcher takes a serial number as text, and rpc_info as a dict")
        given = (serial_number or os.environ.get("ANDROID_SERIAL_NUMBER", "").split(",")[0]).strip()
        self._serial_number = given or HEXAGON_SIMULATOR_NAME
        self._rpc_info = dict(rpc_info or {})
        self._workspace = checked_path(workspace).absolute() if workspace and self.is_simulator else None
        self._target = target
        self._uploads: Path | None = None
        self._running = ExitStack()
        self._server: tuple[tuple[str, int], Path | None] | None = None
        self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
        self._session: Session | None = None

    @property
    def is_simulator(self) -> bool:
        return self._serial_number == HEXAGON_SIMULATOR_NAME

    def upload(self, local_path: StrPath, remote_filename: str | None = None) -> Path:
        """Keeps a copy of a file, which this launcher's sessions then load by that name or by the result."""
        source = checked_path(local_path)
        name = checked_path(remote_filename or source.name)
        if len(name.parts) != 1 or name.name in ("", ".."):
            raise ArgumentError(f"{str(name)!r} is no name for an uploaded file: that has no '/'")
        try:
            folder = self._uploads or self._make_folder()
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                shutil.copyfile(source, draft.name)
            return Path(draft.name).replace(folder / name)
        except OSError as error:
            raise FileError(f"cannot upload {source}: {error.strerror}") from error

    def _make_folder(self) -> Path:
        above = [self._workspace, *self._workspace.parents] if self._workspace else []
        made = [folder for folder in above if not folder.exists()]
        for folder in reversed(made):
            folder.mkdir()
        self._uploads = Path(tempfile.mkdtemp(prefix="tilewright-hexagon-", dir=self._workspace))
        self._remove_uploads = clean_up_after(self, _remove_folders, self._uploads, made)
        return self._uploads

    def _find(self, name: str) -> Path:
        places = [folder / name for folder in (self._uploads, self._workspace) if folder]
        return next((path for path in places if path.is_file()), Path(name))

    def cleanup_directory(self) -> None:
        """Removes the uploads, and any folder that was made for them."""
        if self._uploads:
            self._remove_uploads()
        self._uploads = None

    def start_server(self) -> None:
        """Does nothing if it is running."""
        if self._server:
            return
        host, port = (self._rpc_info.get(f"rpc_tracker_{part}") for part in ("host", "port"))
        tracker = ("127.0.0.1" if host == "0.0.0.0" else host, port_number(port)) if host and port else None
        key = self._rpc_info.get("device_key") or "hexagon-dev"
        with ExitStack() as stack:
            if self.is_simulator:
                self._server = self._start_simulator(stack, tracker, key)
            else:
                phone = adb.Adb(self._serial_number, self._rpc_info.get("adb_server_socket"))
                self._server = adb.start_server(phone, stack, None, tracker, key)
            self._running.callback(clean_up_after(self, stack.pop_all().close))

    def _start_simulator(
        self, stack: ExitStack, tracker: tuple[str, int] | None, key: str
    ) -> tuple[tuple[str, int], Path | None]:
        port = port_number(self._rpc_info.get("rpc_server_port") or 0)
        key_file = None if tracker else temporary_folder(stack) / "rpc.key"
        server = Server(
            port=port,
            port_end=min(port + _PORTS_TO_TRY, 65536) if port else 0,
            tracker_addr=tracker,
            key=key,
            key_file=key_file,
            dsp=self._target,
        )
        stack.enter_context(server)
        return (server.host, server.port), key_file

    def stop_server(self) -> None:
        """Ends its sessions too. The uploads stay."""
        for session in list(self._sessions):
            session.close()
        self._server = self._session = None
        self._running.close()

    def create_session(self, session_name: str = "hexagon-rpc") -> Session:
        """A session with a DSP that holds nothing yet. It starts the server if need be."""
        self.start_server()
        assert self._server
        session = Session(self, *self._server)
        self._sessions.add(session)
        return session

    start_session = create_session

    def load_module(self, module: Any, session: Session | None = None) -> Any:
        return (session or self.session).load_module(module)

    def get_graph_executor(self, graph_json: Any, module: Any, session: Session | None = None) -> GraphModule:
        """`graph_json` may be all that `relay.build` gave."""
        return (session or self.session).get_graph_executor(graph_json, module)

    def get_aot_executor(self, module: Any, session: Session | None = None) -> AotModule:
        return (session or self.session).get_aot_executor(module)

    # The calls of TVM 0.8.

    @property
    def session(self) -> Session:
        """The launcher's own session, which outlasts any `with`, until the server stops."""
        if self._session is None:
            self._session = self.create_session().__enter__()
        return self._session

    def android_run_rpc(self, **rpc_info: object) -> None:
        self._rpc_info |= rpc_info
        self.start_server()

    hexagon_setup = start_server

    def hexagon_session_setup(self, remote_kw: object = None) -> Session:
        return self.session

    get_module = load_module

    def close(self) -> None:
        self.stop_server()
        self.cleanup_directory()


HexagonLauncherRPC = HexagonLauncher
