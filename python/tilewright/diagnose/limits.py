"""Measures what a device can do, with the kernels that the compiler does best: products and sums."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes  # noqa: F401  Teaches numpy the name "bfloat16".
import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from .._setting import is_remote, unit_of
from ..compiler import compile
from ..errors import UnsupportedError
from ..runtime.model import load

_SLOW_SECONDS = 0.4
"""No probe is run that would take longer, as the larger ones do in an emulator."""
_ROW = 4096
_WORKING_SETS = (1 << 18, 1 << 21, 1 << 24, 1 << 27)


@dataclass(frozen=True)
class Limits:
    """Rates, for a second or for a packet."""

    operations: dict[str, float]
    """By the type of the arithmetic."""
    bandwidths: dict[int, float]
    """By the bytes that are read over and over: the smaller sizes stay in caches."""

    def bandwidth(self, working_set: float) -> float:
        """The best that was seen for no more data than that, and so never too little."""
        fitting = [size for size in self.bandwidths if size <= working_set] or list(self.bandwidths)[:1]
        return max(rate for size, rate in self.bandwidths.items() if size >= fitting[-1])


class _Prober:
    def __init__(self, target: str, place: Any, threads: int | None, options: dict[str, Any]) -> None:
        self.target, self.place, self.threads, self.options = target, place, threads, options
        self.seconds = 0.0
        """Of the last probe's one run."""

    def cost(self, op: str, x: Any, constants: Sequence[Any], **attributes: object) -> float:
        names = [f"w{n}" for n in range(len(constants))]
        graph = helper.make_graph(
            [helper.make_node(op, ["x", *names], ["y"], **attributes)],  # type: ignore[arg-type]
            "probe",
            [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
            [ValueInfoProto(name="y")],
            list(map(numpy_helper.from_array, map(np.asarray, constants), names)),
        )
        source = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])
        model: Any = load(compile(source, self.target, **self.options), self.place, threads=self.threads)
        if unit_of(self.place) == "packets":
            start = time.perf_counter()
            packets = sum(call[2] for call in model.packets({"x": x}))
            self.seconds = time.perf_counter() - start
            return float(packets)
        self.seconds = float(min(model._time({"x": x}, 1, 5, 0.003)))
        return self.seconds

    def peak(self, dtype: str) -> float:
        best = 0.0
        random = np.random.default_rng(0)
        is_gpu = self.target.startswith(("cuda", "opencl", "vulkan"))
        for size in (64, 256, 1024, 4096) if is_gpu else (64, 256, 512, 1024):
            weights = random.integers(-60, 60, (size, size), np.int8)
            if dtype == "int8":
                one, zero = np.float32(1), np.uint8(0)
                operands = [one, zero, weights, one, np.int8(0), np.float32(4096), zero]
                cost = self.cost("QLinearMatMul", np.ones((size, size), np.uint8), operands)
            else:
                cost = self.cost("MatMul", np.ones((size, size), dtype), [weights.astype(dtype)])
            best = max(best, 2 * size**3 / cost)
            if self.seconds * (64 if is_gpu or size == 64 else 8) > _SLOW_SECONDS:
                break
        return best

    def bandwidths(self, most_bytes: float) -> dict[int, float]:
        rates = {}
        for size in _WORKING_SETS[: 3 if is_remote(self.place) else None]:
            x = np.ones((size // 4 // _ROW, _ROW), np.int32)
            rates[size] = size / self.cost("ReduceSum", x, [np.array([1])])
            if size >= most_bytes or self.seconds * 8 > _SLOW_SECONDS or unit_of(self.place) == "packets":
                break
        return rates


def measure_limits(
    target: str, place: Any, threads: int | None, arithmetic: Iterable[str], most_bytes: float, **options: Any
) -> Limits:
    """`most_bytes` is the largest working set that matters. `options` are those of `compile`."""
    prober = _Prober(target, place, threads, options)
    peaks = {}
    for dtype in arithmetic:
        try:
            peaks[dtype] = prober.peak(dtype)
        except UnsupportedError:
            continue
    return Limits(peaks, prober.bandwidths(most_bytes))
