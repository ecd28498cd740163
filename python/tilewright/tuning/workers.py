"""Processes that may crash or hang without harm, and that end with the process that started them."""

from __future__ import annotations

import os
import queue
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import Connection, Pipe
from typing import Any, Protocol, Self, TypeVar

from ..errors import Error, ExecutionError, InternalError

_Result = TypeVar("_Result")

_RETRY_SECONDS = 1
_NICENESS = 5


class WorkerLost(ExecutionError):
    """A call crashed its process, or took too long."""


class Caller(Protocol):
    def call(self, timeout: float, function: Callable[..., _Result], *arguments: object) -> _Result: ...

    def stop(self) -> None: ...


def serve(descriptor: int) -> None:
    """A worker's whole life. Its standard input closes when its parent ends, in whatever way."""

    def follow_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(descriptor, False)
    parent = Connection(descriptor)
    try:
        while True:
            function, arguments = parent.recv()
            try:
                answer: tuple[object, object] = function(*arguments), None
            except Exception as error:
                answer = None, error if isinstance(error, Error) else InternalError(repr(error))
            parent.send(answer)
    except (EOFError, ConnectionError):
        os._exit(0)


class Worker:
    """Calls functions of modules in a process of its own."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                process_group=0,  # Ctrl-C is for the parent.
            )

    def call(self, timeout: float, function: Callable[..., _Result], *arguments: object) -> _Result:
        try:
            self._connection.send((function, arguments))
            if not self._connection.poll(timeout):
                self.stop()
                raise WorkerLost(f"it took more than {timeout:.3g} s")
            result: _Result
            result, error = self._connection.recv()
        except (EOFError, OSError):
            self.stop()
            status = self._process.returncode
            raise WorkerLost(f"it crashed ({signal.strsignal(-status) if status < 0 else status})") from None
        if error:
            raise error
        return result

    def give_way(self) -> None:
        """Lets the parent and the other workers have the CPUs first."""
        os.setpriority(os.PRIO_PROCESS, self._process.pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()


class Pool:
    """Threads that each keep a worker, and take the next job whenever they have one.

    A job that raises costs its worker's life. If no other can be started, as when a device has gone, the
    thread keeps trying, and leaves the jobs to the rest.
    """

    def __init__(self, size: int, start: Callable[[], Caller]) -> None:
        self.size = size
        self.trouble: Error | None = None
        """Why a worker last failed to start."""
        self._start = start
        self._jobs: queue.SimpleQueue[tuple[Callable[[Any], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._workers: set[Caller] = set()
        self._closed = threading.Event()
        for _ in range(size):
            threading.Thread(target=self._keep_worker, daemon=True).start()

    @property
    def has_workers(self) -> bool:
        return bool(self._workers)

    def submit(self, job: Callable[[Any], _Result]) -> Future[_Result]:
        future: Future[_Result] = Future()
        self._jobs.put((job, future))
        return future

    def _keep_worker(self) -> None:
        while not self._closed.is_set():
            try:
                worker = self._start()
            except Error as error:
                self.trouble = error
                self._closed.wait(_RETRY_SECONDS)
                continue
            self._workers.add(worker)
            self._take_jobs(worker)
            self._workers.discard(worker)
            worker.stop()

    def _take_jobs(self, worker: Caller) -> None:
        while not self._closed.is_set() and (entry := self._jobs.get()):
            job, future = entry
            if not future.set_running_or_notify_cancel():
                continue
            try:
                future.set_result(job(worker))
            except Exception as error:
                return future.set_exception(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._closed.set()
        for _ in range(self.size):
            self._jobs.put(None)
        for worker in list(self._workers):
            worker.stop()
