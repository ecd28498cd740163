"""Makes up inputs for a model, and times it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .runtime.model import TensorSpec, _refuse_unknown

Shapes = Mapping[str, tuple[int, ...]]


def concrete_shapes(specs: Sequence[TensorSpec], given: Shapes) -> dict[str, tuple[int, ...]]:
    """A shape for every input. A symbolic dimension has the size that `given` implies for it, or 1."""
    _refuse_unknown(given, [spec.name for spec in specs])
    sizes = {
        dim: size
        for spec in specs
        for dim, size in zip(spec.shape, given.get(spec.name, ()), strict=False)
        if dim
    }
    return {
        spec.name: given.get(
            spec.name, tuple(dim if isinstance(dim, int) else sizes.get(dim, 1) for dim in spec.shape)
        )
        for spec in specs
    }


def example_shapes(inputs: object) -> dict[str, tuple[int, ...]]:
    if not isinstance(inputs, Mapping | None):
        raise InputError(f"a model's inputs are a dict from names to arrays, got {type(inputs).__name__}")
    return {str(name): tuple(np.shape(array)) for name, array in (inputs or {}).items()}


def _random_array(spec: TensorSpec, shape: tuple[int, ...], random: np.random.Generator) -> NDArray[Any]:
    name = spec.name.lower()
    if "mask" in name:
        return np.ones(shape, spec.dtype)
    if spec.dtype.kind not in "biu":
        return random.standard_normal(shape, np.float32).astype(spec.dtype, copy=False)
    if spec.dtype.kind != "b" and spec.dtype.itemsize == 1:
        limits = np.iinfo(spec.dtype)
        return random.integers(limits.min, limits.max, shape, spec.dtype, endpoint=True)
    # Wider integers are usually indices into a table of unknown length. That of token types may have one row.
    return random.integers(0, 1 if "type" in name else 2, shape).astype(spec.dtype)


def tolerance_of(dtype: object) -> float:
    """The `relative_error` that summing in another order, or fusing a multiply-add, can explain."""
    return {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 4e-2}.get(str(dtype), 0)


def random_inputs(specs: Sequence[TensorSpec], shapes: Shapes, seed: int = 0) -> dict[str, NDArray[Any]]:
    """Seeded data that is also valid as token ids and masks. See `concrete_shapes` for `shapes`."""
    random = np.random.default_rng(seed)
    concrete = concrete_shapes(specs, shapes)
    inputs = {}
    for spec in specs:
        try:
            inputs[spec.name] = _random_array(spec, concrete[spec.name], random)
        except (MemoryError, ValueError) as error:
            shape = list(concrete[spec.name])
            raise InputError(f"cannot make input {spec.name!r} of shape {shape}: {error}") from error
    return inputs


def time_calls(call: Callable[[], object], seconds: float, at_least: int = 3) -> list[float]:
    """The time of each of as many calls as fit in `seconds`."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    end = 0.0
    while end < deadline or len(times) < at_least:
        start = time.perf_counter()
        call()
        end = time.perf_counter()
        times.append(end - start)
    return times


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The largest difference, as a share of the largest finite expected value.

    Infinite if the shapes or dtypes differ, or if the two disagree on a NaN or an infinity.
    """
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return float("inf")
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return float("inf")
    difference = np.abs(ours[finite] - theirs[finite]).max(initial=0)
    return float(difference / (np.abs(theirs[finite]).max(initial=0) or 1))
