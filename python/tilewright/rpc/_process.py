"""The native program behind servers and trackers."""

from __future__ import annotations

import os
import select
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from .._cleanup import clean_up_after
from ..errors import ArgumentError, RPCConnectionError, RPCTimeoutError
from ._options import encoded

PROGRAM = Path(__file__).parents[1] / "bin" / "tilewright-server"

_START_SECONDS = 60
_STOP_SECONDS = 10


def arguments(mode: str, options: Mapping[str, object]) -> list[str]:
    given = [f"--{name}={value}" for name, value in options.items() if value is not None]
    return [mode, *(os.fsdecode(encoded(argument)) for argument in given)]


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.communicate(timeout=_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Service:
    """A running program. It stops at `terminate`, at the end of a `with`, and when this process ends."""

    def __init__(
        self, mode: str, options: Mapping[str, object], command: Sequence[object] | None, silent: bool
    ) -> None:
        line = [*map(str, command or [PROGRAM]), *arguments(mode, {**options, "until-eof": 1})]
        try:
            self.proc = subprocess.Popen(
                line,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL if silent else None,
                start_new_session=True,
            )
        except OSError as error:
            raise ArgumentError(f"cannot start {line[0]}: {error.strerror}") from error
        self._stop = clean_up_after(self, _stop, self.proc)
        assert self.proc.stdout
        if not select.select([self.proc.stdout], [], [], _START_SECONDS)[0]:
            self._stop()
            raise RPCTimeoutError(f"the {mode} did not start within {_START_SECONDS} s")
        first = self.proc.stdout.readline().decode(errors="replace").strip()
        if not first.startswith("listening on "):
            self._stop()
            cause = first.removeprefix("error: ") or f"it ended with status {self.proc.returncode}"
            raise RPCConnectionError(f"the {mode} did not start: {cause}")
        self.host: str = first.split()[2]
        self.port = int(first.split()[3])

    def terminate(self) -> None:
        """Stops it, and any sessions that it has."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.terminate()
