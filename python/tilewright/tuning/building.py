"""Builds candidates, in processes here or on a Ray cluster."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from .. import __version__, _compiler
from ..errors import Error, ExecutionError, RPCConnectionError, UnsupportedError
from .records import Choice, Decisions, decisions_of, spelled
from .workers import Pool, Worker, WorkerLost

_Result = TypeVar("_Result")

_MOST_BUILDERS = 64


class Order(NamedTuple):
    job: _compiler.KernelJob
    decisions: Decisions
    is_module: bool
    """Whether the kernel stands alone, and is not one of a model's."""
    choices: list[Choice] | None = None
    """Those that a user's schedule has made already."""


class Built(NamedTuple):
    """With neither `code` nor `failure`, the candidate turned out to be one that is known."""

    choices: list[Choice]
    code: bytes | None = None
    failure: str | None = None


def refusal(error: Error) -> str:
    return f"it is refused: {str(error).splitlines()[0]}"


def build(order: Order, target: str, known: Container[str] = (), version: str = __version__) -> Built:
    """The rules take the options that are nearest to the decisions, which may lead to a `known` candidate."""
    if version != __version__:
        raise UnsupportedError(f"a builder has Tilewright {__version__}, and the tuner has {version}")
    if target.startswith("cuda"):
        import_module("..target._gpus", __package__)._open_nvrtc()
    choices = order.choices or []
    try:
        own = [Choice(*fields) for fields in order.job.choices(order.decisions)]
        choices, taken = order.choices or own, decisions_of(own)
        if spelled(decisions_of(choices)) in known:
            return Built(choices)
        return Built(choices, (order.job.build_module if order.is_module else order.job.build)(taken))
    except Error as error:
        return Built(choices, failure=refusal(error))


class _RayCaller:
    """Stands for one CPU of the cluster."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._functions: dict[object, Any] = {}

    def call(self, timeout: float, function: Callable[..., _Result], *arguments: object) -> _Result:
        ray = self._ray
        if function not in self._functions:
            self._functions[function] = ray.remote(max_retries=1)(function)
        task = self._functions[function].remote(*arguments)
        try:
            result: _Result = ray.get(task, timeout=timeout)
        except ray.exceptions.GetTimeoutError:
            ray.cancel(task, force=True)
            raise WorkerLost(f"it took more than {timeout:.3g} s") from None
        except ray.exceptions.WorkerCrashedError:
            raise WorkerLost("it crashed") from None
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise ExecutionError(f"Ray cannot build; each node needs this Tilewright: {cause}") from None
        return result

    def stop(self) -> None:
        """The cluster owns its processes."""


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    try:
        ray = import_module("ray")
    except ImportError:
        raise UnsupportedError("building on a cluster needs Ray: pip install 'tilewright[ray]'") from None
    if ray.is_initialized():
        yield ray
        return
    try:
        ray.init(address.strip(), log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise RPCConnectionError(f"cannot reach the Ray cluster at {address!r}: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _local_builder() -> Worker:
    worker = Worker()
    worker.give_way()
    return worker


@contextmanager
def builders(ray_address: str | None) -> Iterator[Pool]:
    if ray_address is None:
        with Pool(min(len(os.sched_getaffinity(0)), _MOST_BUILDERS), _local_builder) as pool:
            yield pool
        return
    with _cluster(ray_address) as ray:
        if not (cpus := int(ray.cluster_resources().get("CPU", 0))):
            raise UnsupportedError(f"the Ray cluster at {ray_address!r} has no CPUs")
        with Pool(min(cpus, 4 * _MOST_BUILDERS), lambda: _RayCaller(ray)) as pool:
            yield pool
