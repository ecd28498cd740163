"""Finds the node of a model that computes something wrong.

The target runs the model with the tensors between its kernels as further outputs. The reference then
computes each of those from the target's own earlier ones. So rounding errors do not pile up, and a fault
shows only where it is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .._measure import random_inputs, relative_error, tolerance_of
from ..compiler import compile
from ..runtime.model import load
from ..target.target import Target
from .differences import Difference, Verification, compare
from .networks import Arrays, Network, Node, run_on_copies

_QUANTISED = ("quantize", "qlinear", "qgemm", "nbits", "qnn.")
_QUANTISED_TOLERANCE = 2e-2
"""A few steps of a byte, for floats that come from levels which the same kernel has rounded."""
_ROUNDED = {"fp16": "float16", "bf16": "bfloat16"}


class _Nodes:
    """A network's nodes, and the kernels that they ended up in."""

    def __init__(self, network: Network, report: dict[str, Any], inputs: Collection[str]) -> None:
        self.outputs = network.outputs
        self.producers: dict[str, Node] = {}
        """Of each tensor that depends on an input, and that a model may give."""
        self._readers = defaultdict(list)
        varying = set(inputs)
        for node in network.nodes:
            for name in node.reads:
                self._readers[name].append(node)
            if varying.intersection(node.reads):
                varying.update(node.writes)
                self.producers.update((name, node) for name in node.writes if name not in network.hidden)
        self.groups: list[tuple[dict[str, Any], list[str]]] = []
        for kernel in report["kernels"]:
            for caller in kernel["callers"] if not kernel["name"].startswith("convert_layout") else ():
                self.groups.append((kernel, list(dict.fromkeys(map(network.node_named, caller["nodes"])))))

    def boundaries(self) -> list[str]:
        """The tensors that pass from one kernel to another, so that showing them changes no kernel."""
        places = defaultdict(set)
        for number, (_, names) in enumerate(self.groups):
            for name in names:
                places[name].add(number)
        found = set(self.outputs)
        for tensor, node in self.producers.items():
            own = places[node.name]
            if (own or node.is_opaque) and not any(own & places[r.name] for r in self._readers[tensor]):
                found.add(self._after_folded(tensor, places))
        return [tensor for tensor in self.producers if tensor in found]

    def _after_folded(self, tensor: str, places: Mapping[str, set[int]]) -> str:
        """A node in no kernel, such as a batch normalisation, has become part of the one before it."""
        while len(readers := self._readers[tensor]) == 1 and tensor not in self.outputs:
            reader = readers[0]
            if (
                places[reader.name]
                or reader.operator.lower().rpartition(".")[2].startswith("dequantize")
                or reader.is_opaque
                or reader.writes[0] not in self.producers
            ):
                break
            tensor = reader.writes[0]
        return tensor

    def segment(self, tensor: str, shown: Collection[str]) -> list[str]:
        """The tensors on the way to `tensor` from the `shown` ones before it, and itself."""
        found, pending = {tensor}, [tensor]
        while pending:
            sources = set(self.producers[pending.pop()].reads) & self.producers.keys()
            pending += (fresh := [name for name in sources if name not in found and name not in shown])
            found.update(fresh)
        return [name for name in self.producers if name in found]

    def kernels_of(self, tensors: list[str]) -> list[tuple[dict[str, Any], list[str]]]:
        """Those of the last tensor come first, and of those the last to run."""
        names = [self.producers[tensor].name for tensor in reversed(tensors)]
        return [group for name in names for group in reversed(self.groups) if name in group[1]]

    def allowance(self, tensor: str, dtype: np.dtype[Any], shown: Collection[str]) -> tuple[float, int]:
        """A tolerance, and a number of steps for integers."""
        segment = self.segment(tensor, shown)
        is_quantised = any(
            word in self.producers[name].operator.lower() for name in segment for word in _QUANTISED
        )
        if dtype.kind in "iub":
            return 0, int(is_quantised and dtype.itemsize <= 2)
        types = [
            b["type"].partition("[")[0] for kernel, _ in self.kernels_of(segment) for b in kernel["buffers"]
        ]
        return max(_QUANTISED_TOLERANCE * is_quantised, *map(tolerance_of, [dtype, *types])), 0


def verify_model(
    network: Network,
    target: Target,
    place: Any,
    inputs: Any,
    reference: str | None,
    tolerance: float | None,
    seed: int,
    threads: int | None = None,
    **options: Any,
) -> Verification:
    against = network.choose_reference(reference)
    source = network.showing(())
    executable = compile(source, target, **options)
    whole = load(executable, place, threads=threads)
    feed = whole._prepare(inputs) if inputs else random_inputs(whole.inputs, {}, seed)
    nodes = _Nodes(network, executable.report, feed)
    # What is updated in place, and not returned, comes after the outputs.
    outputs = dict(zip(nodes.outputs, run_on_copies(whole, feed), strict=False))
    expected = dict(zip(nodes.outputs, network.run_reference(against, source, feed), strict=False))
    errors = {name: relative_error(outputs[name], expected[name]) for name in outputs}

    def limits(tensor: str, dtype: np.dtype[Any], shown: Collection[str]) -> tuple[float, int]:
        usual, steps = (
            nodes.allowance(tensor, dtype, shown) if tensor in nodes.producers else (tolerance_of(dtype), 0)
        )
        if dtype == np.float32:
            usual = max(usual, tolerance_of(_ROUNDED.get(str(options.get("precision")).lower())))
        return usual if tolerance is None else tolerance, steps

    def look_at(tensors: list[str]) -> tuple[Arrays, Difference | None]:
        if not tensors:
            return {}, None
        opened = load(compile(network.showing(tensors), target, **options), place, threads=threads)
        names = [*nodes.outputs, *(name for name in tensors if name not in nodes.outputs)]
        results = dict(zip(names, run_on_copies(opened, feed), strict=False))
        values = {name: results[name] for name in tensors}
        wanted = network.run_reference(against, network.cut(values), feed | values)[: len(values)]
        differences = (
            compare(name, ours, theirs, *limits(name, theirs.dtype, values))
            for (name, ours), theirs in zip(values.items(), wanted, strict=True)
        )
        return values, next(filter(None, differences), None)

    shown = nodes.boundaries()
    values, difference = look_at(shown)
    note = None
    if difference:
        segment = nodes.segment(difference.tensor, shown)
        if len(segment) > 1:
            closer = look_at([name for name in nodes.producers if name in {*shown, *segment}])[1]
            note = (
                None
                if closer and closer.tensor in segment
                else "the nodes are right one by one, and wrong only together"
            )
            difference = difference if note else closer
    else:
        for name, array in expected.items():
            allowed, steps = limits(name, array.dtype, shown)
            piled_up = relative_error(values[name], array) if name in values else 0
            if difference := compare(name, outputs[name], array, max(allowed, 4 * piled_up), steps):
                note = (
                    "it is wrong only when the tensors before it are not shown, so the fault may lie earlier"
                )
                break
    if not difference:
        return Verification(against, len({*shown, *outputs}), errors)
    if difference.tensor not in nodes.producers:
        return Verification(
            against, len(shown), errors, difference, difference.tensor, note="it is a constant"
        )
    kernel, names = next(
        iter(nodes.kernels_of(nodes.segment(difference.tensor, shown))), ({"name": None}, [])
    )
    node = nodes.producers[difference.tensor].name
    return Verification(against, len(shown), errors, difference, node, kernel["name"], names, note=note)
