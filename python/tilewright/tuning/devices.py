"""Shares measurements among the workers that hold the devices."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, Self, TypeVar

from .._setting import is_remote, is_simulator
from ..errors import ArgumentError, Error, RPCConnectionError, RPCError, RPCWorkerError
from ..runtime._device import is_remote as names_remote
from . import measuring
from .measuring import Program
from .workers import Pool, Worker

_Result = TypeVar("_Result")

_OPENING_SECONDS = 120
_TRUSTED_SECONDS = 1800
"""For programs that the rules scheduled, or that have run before."""
_ATTEMPTS = 3


class DeviceLost(RPCConnectionError):
    """The fault is not the candidate's, so the measurement is worth trying again."""


class Outcome(NamedTuple):
    ratio: float | None
    failure: str | None
    device: str


class _Holder(Worker):
    """A worker that has a device."""

    def __init__(self, *setting: object) -> None:
        super().__init__()
        self.loading_seconds: dict[str, float] = {}
        try:
            self.name, self.unit, self.target = self.call(_OPENING_SECONDS, measuring.take_device, *setting)
        except BaseException:
            self.stop()
            raise

    def trusted(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        try:
            return self.call(_TRUSTED_SECONDS, function, *arguments)
        except RPCError as error:
            raise DeviceLost(f"{self.name}: {error}") from None


class _Failed(Error):
    """Ends a worker whose state is in doubt. Its arguments are those of an `Outcome`."""


class Devices:
    """One device, or all that a tracker has under a key."""

    patience = 60.0
    """How many seconds to wait while there is none."""

    def __init__(self, device: object, target: Any, threads: int | None, timeout: float | None) -> None:
        if is_remote(device):
            raise ArgumentError(
                "tune opens sessions of its own, since a candidate may end one; name the device as "
                "'simulator', 'rpc://HOST:PORT', 'tracker://HOST:PORT/KEY' or 'adb:SERIAL'"
            )
        count = 1
        if queue := measuring.tracker_of(device):
            count = sum(server["key"] == f"server:{queue[1]}" for server in queue[0].summary()["server_info"])
            if not count:
                raise ArgumentError(f"the tracker has no server with the key {queue[1]!r}")
        first = _Holder(device, target, threads)
        self.unit: str = first.unit
        self.target = target or first.target
        is_here = is_simulator(device) or not names_remote(str(device))
        self.is_timed_here = is_here and self.unit == "seconds" and not first.target.startswith("cuda")
        """Whether builds on this machine would disturb the measurements. CUDA needs no CPU during one."""
        self._timeout = timeout
        ready = [first]

        def start() -> _Holder:
            try:
                return ready.pop()
            except IndexError:
                return _Holder(device, target, threads)

        self._pool = Pool(count, start)
        self.count = count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.__exit__(*exception)

    def compare(
        self, name: str, rival: Program, challenger: Program, turns: int, to_beat: float | None = None
    ) -> Callable[[], Outcome]:
        """Starts `measuring.challenge`, and returns what waits for it. Equal names stand for equal rivals."""

        def job(holder: _Holder) -> Outcome:
            if not holder.trusted(measuring.face_known, name):
                holder.loading_seconds[name] = holder.trusted(measuring.face, name, rival)
            limit = self._timeout or 10 + 40 * turns * holder.loading_seconds[name]
            try:
                ratio = holder.call(limit, measuring.challenge, challenger, turns, to_beat)
                return Outcome(ratio, None, holder.name)
            except Error as error:
                if isinstance(error, RPCError) and not isinstance(error, RPCWorkerError):
                    raise DeviceLost(f"{holder.name}: {error}") from None
                raise _Failed(None, str(error).splitlines()[0], holder.name) from None

        started = self._pool.submit(job)

        def outcome() -> Outcome:
            try:
                return self._result(job, started)
            except _Failed as failed:
                return Outcome(*failed.args)
            except DeviceLost as lost:
                return Outcome(None, str(lost), "several")

        return outcome

    def kernel_costs(self, programs: Sequence[Program], turns: int) -> list[dict[str, float]]:
        def job(holder: _Holder) -> list[dict[str, float]]:
            return holder.trusted(measuring.kernel_costs, programs, turns)

        return self._result(job, self._pool.submit(job))

    def _result(self, job: Callable[[_Holder], _Result], future: Future[_Result]) -> _Result:
        for _ in range(_ATTEMPTS + self.count):
            last_seen = time.monotonic()
            while not wait([future], 0.2).done:
                if self._pool.has_workers:
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > self.patience:
                    raise RPCConnectionError(f"no device is left, so tuning stops here: {self._pool.trouble}")
            if not isinstance(lost := future.exception(), DeviceLost):
                return future.result()
            future = self._pool.submit(job)
        future.cancel()
        raise DeviceLost(f"it ends every session: {lost}")
