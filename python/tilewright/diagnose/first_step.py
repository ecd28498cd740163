"""Finds the step of a schedule that changes the result, by building the function as it was after each."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import nd, te
from .._examples import Argument, KernelCall, example_arguments
from .._measure import relative_error, tolerance_of
from ..driver import build
from ..errors import ArgumentError, ExecutionError, UnsupportedError
from ..ir import structural_equal
from ..runtime import device
from ..target.target import Target
from ..te.tensor import parameters_of
from ..tir import IndexMap, PrimFunc
from ..tir.schedule import Schedule, Trace
from .differences import Difference, Verification, compare


class _Replay(Schedule):
    """Remembers how each parameter was laid out anew."""

    layouts: tuple[tuple[str, IndexMap | Callable[..., Any]], ...] = ()

    def transform_layout(self, block: Any, buffer: Any, index_map: Any, *others: Any, **options: Any) -> None:
        name = self._buffer("transform_layout", block, "such", buffer).name
        super().transform_layout(block, buffer, index_map, *others, **options)
        self.layouts += ((name, index_map),)


class _State(NamedTuple):
    func: PrimFunc
    layouts: tuple[tuple[str, IndexMap | Callable[..., Any]], ...] = ()


class History(NamedTuple):
    """A schedule, as the steps that made it."""

    plain: PrimFunc
    steps: list[str]
    after: Callable[[int], _State]
    """The function after that many of them."""
    last: _State


def history_of_blocks(schedule: Schedule) -> History:
    if len(schedule._names) != 1:
        raise ArgumentError(f"verify takes the schedule of one function, and this has {schedule._names}")
    (name,), steps = schedule._names, schedule.trace.insts

    def after(count: int) -> _State:
        replay = _Replay(schedule._original)
        Trace(steps[:count]).apply_to_schedule(replay)
        return _State(replay.mod[name], replay.layouts)

    last = _State(schedule.mod[name], after(len(steps)).layouts)
    return History(schedule._original[name], steps, after, last)


def history_of_stages(schedule: te.Schedule, args: object) -> History:
    """In the order in which lowering carries the steps out. Those that redefine stages come as one."""
    if args is None:
        raise ArgumentError("a TE schedule needs its arguments, as in verify(schedule, args=[A, B])")
    plain = te.create_schedule(schedule.outputs).to_prim_func(args)
    (_, start), *steps = schedule._native.history(parameters_of(args))
    if not structural_equal(start, plain):
        steps.insert(0, ("the caches, rfactors and scopes of the stages", start))
    states = [_State(plain), *(_State(func) for _, func in steps)]
    return History(
        plain, [text for text, _ in steps], states.__getitem__, _State(schedule.to_prim_func(args))
    )


def _origins(shape: tuple[int, ...], maps: list[Any]) -> Any:
    """For each place of the new layout, the position of its element in the old one, or -1."""
    plain = te.placeholder(shape, "int64")
    schedule = Schedule(te.create_prim_func([plain, te.compute(shape, lambda *i: plain[i], "moved")]))
    for index_map in maps:
        schedule.transform_layout("moved", ("write", 0), index_map)
    stored = list(schedule.mod["main"].buffer_map.values())[1].shape
    origins = nd.array(np.full(list(map(int, stored)), -1, np.int64))
    build(schedule.mod, target="llvm")(
        nd.array(np.arange(np.prod(shape), dtype=np.int64).reshape(shape)), origins
    )
    return origins.numpy()


def _results(state: _State, target: Target, place: Any, arguments: list[Argument]) -> list[Any]:
    """What the arguments hold after a call, in their first layouts."""
    func, layouts = state
    buffers = [func.buffer_map.get(parameter) for parameter in func.params]
    origins, stored = {}, []
    for n, ((name, value, _), buffer) in enumerate(zip(arguments, buffers, strict=True)):
        if maps := [index_map for own, index_map in layouts if own == name]:
            origins[n] = _origins(value.shape, maps)
            value = np.where(origins[n] < 0, value.dtype.type(0), value.reshape(-1)[origins[n]])
        stored.append(
            Argument(name, value, buffer.scope() if buffer and place != device("cpu") else "global")
        )
    results = KernelCall(build(func, target=target), place, stored)()
    for n, origin in origins.items():
        plain = np.empty_like(arguments[n].value, order="C")
        plain.reshape(-1)[origin[origin >= 0]] = results[n][origin >= 0]
        results[n] = plain
    return results


def verify_schedule(
    history: History,
    target: Target,
    place: Any,
    inputs: Any,
    reference: str,
    tolerance: float | None,
    seed: int,
) -> Verification:
    steps, arguments = history.steps, example_arguments(history.plain, inputs, seed)
    expected = _results(_State(history.plain), Target(reference), device(Target(reference)), arguments)

    def first_difference(found: list[Any]) -> Difference | None:
        differences = (
            compare(
                argument.name, ours, theirs, tolerance_of(theirs.dtype) if tolerance is None else tolerance
            )
            for argument, ours, theirs in zip(arguments, found, expected, strict=True)
        )
        return next(filter(None, differences), None)

    def difference_on(machine: Target, where: Any, state: _State) -> Difference | None:
        try:
            return first_difference(_results(state, machine, where, arguments))
        except ExecutionError as error:
            return Difference(arguments[-1].name, np.inf, tolerance or 0, f"the kernel fails: {error}")

    errors = {}
    with suppress(ExecutionError):
        found = _results(history.last, target, place, arguments)
        errors = {
            argument.name: relative_error(ours, theirs)
            for argument, ours, theirs in zip(arguments, found, expected, strict=True)
            if np.asarray(argument.value).tobytes() != theirs.tobytes()
        }
        if not first_difference(found):
            return Verification(reference, len(arguments), errors)

    previous, unbuilt = None, 0
    for count in range(len(steps) + 1):
        state = history.after(count) if count < len(steps) else history.last
        if previous is not None and structural_equal(previous, state.func):
            continue
        previous = state.func
        try:
            difference = difference_on(target, place, state)
        except (UnsupportedError, ArgumentError):
            # Half a schedule may not suit a GPU, but it has a meaning all the same.
            try:
                difference = difference_on(Target("interp"), device("cpu"), state)
            except (UnsupportedError, ArgumentError):
                unbuilt += 1
                continue
        if difference:
            note = (
                f"{unbuilt} of the steps just before it left nothing that could be built" if unbuilt else None
            )
            text = steps[count - 1] if count else None
            return Verification(
                reference, len(arguments), errors, difference, step=count, step_text=text, note=note
            )
        unbuilt = 0
    difference = (
        first_difference(found) if errors else Difference(arguments[-1].name, np.inf, 0, "the kernel fails")
    )
    note = "a second run gave the right result, so look for a race"
    return Verification(
        reference,
        len(arguments),
        errors,
        difference,
        step=len(steps),
        step_text=steps[-1] if steps else None,
        note=note,
    )
