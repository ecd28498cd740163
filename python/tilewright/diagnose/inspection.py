"""`inspect`: whether a model fits a target, before anything runs. Reading an artifact loads no compiler."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._format import prefixed, printable, shorten, size, specs_json, table
from .._runtime import read_manifest
from .._setting import is_artifact, refuse_for_artifact
from ..errors import ArgumentError, UnsupportedError
from ..runtime.model import TensorSpec, _artifact_path

if TYPE_CHECKING:
    from ..target.target import TargetLike

_MEMORIES = {"global.vtcm": "VTCM", "shared": "shared memory"}


def _amount(value: int | None, show: Callable[[int], str]) -> str:
    return "depends on the shapes" if value is None else show(value)


def _bytes_of(specs: list[TensorSpec]) -> int | None:
    if any(isinstance(dim, str) for spec in specs for dim in spec.shape):
        return None
    return sum(math.prod(map(int, spec.shape)) * spec.dtype.itemsize for spec in specs)


@dataclass(frozen=True)
class Inspection:
    """It prints as a summary. If anything is `unsupported`, nothing else is known."""

    unsupported: list[str] = field(default_factory=list)
    """A line for each reason, with all the nodes that it holds for."""
    manifest: dict[str, Any] = field(default_factory=dict, repr=False)
    report: dict[str, Any] = field(default_factory=lambda: {"kernels": []}, repr=False)

    @property
    def fits(self) -> bool:
        return not self.unsupported

    def _specs(self, side: str) -> list[TensorSpec]:
        return list(map(TensorSpec._make, self.manifest[side]))

    def _most_scratch(self, scope: str) -> int:
        return max((k.get("scratch", {}).get(scope, 0) for k in self.report["kernels"]), default=0)

    @property
    def memory(self) -> dict[str, int | None]:
        """Bytes, with their sum as "peak". One that a run decides is None. Scratch is for each thread."""
        if not self.fits:
            return {}
        parts = {
            "code": max((variant[2] for variant in self.manifest["variants"]), default=0),
            "weights": self.manifest["weight_bytes"],
            "arena": self.report.get("arena_bytes"),
            "textures": sum(
                {
                    (t["offset"], t["type"]): t["bytes"] or 0
                    for t in self.report.get("memory") or ()
                    if t["is_texture"]
                }.values()
            ),
            "inputs": _bytes_of(self._specs("inputs")),
            "outputs": _bytes_of(self._specs("outputs")),
            "scratch": self._most_scratch("global"),
        }
        return parts | {"peak": None if None in parts.values() else sum(parts.values())}

    @property
    def limits(self) -> dict[str, tuple[int, int]]:
        """The most that a kernel uses, and the capacity, of "VTCM", "shared memory" and "image side"."""
        capacities = self.report.get("limits", {})
        found = {
            name: (self._most_scratch(key), capacities[key])
            for key, name in _MEMORIES.items()
            if key in capacities
        }
        if "image" in capacities:
            sides = [
                side or 0 for k in self.report["kernels"] for b in k["buffers"] for side in b.get("image", ())
            ]
            found["image side"] = max(sides, default=0), capacities["image"]
        return found

    @property
    def notes(self) -> dict[str, list[str]]:
        """By kernel: the loops that are left scalar or serial, and the images that are left in buffers."""
        return {kernel["name"]: kernel["notes"] for kernel in self.report["kernels"] if kernel["notes"]}

    @property
    def host_work(self) -> list[str]:
        """What the host program does between kernels."""
        return list(self.report.get("host_work", ()))

    def _variants(self) -> list[dict[str, Any]]:
        return [
            {"triple": triple, "features": features.split(",") if features else [], "code_bytes": code_bytes}
            for triple, features, code_bytes in self.manifest["variants"]
        ]

    def as_json(self) -> dict[str, Any]:
        verdict = {"fits": self.fits, "unsupported": self.unsupported}
        if not self.fits:
            return verdict
        signature = {side: specs_json(self._specs(side)) for side in ("inputs", "outputs")}
        findings = {key: getattr(self, key) for key in ("memory", "limits", "notes", "host_work", "report")}
        return self.manifest | signature | {"variants": self._variants()} | verdict | findings

    def _summary(self) -> list[list[str]]:
        rows = [["target", self.report.get("target", "unknown")], ["format", str(self.manifest["format"])]]
        rows += [[side[:-1], str(spec)] for side in ("inputs", "outputs") for spec in self._specs(side)]
        for variant in self._variants():
            rows.append(["code", f"{size(variant['code_bytes'])} for {variant['triple']}"])
            rows.append(["needs", " ".join(variant["features"]) or "no optional CPU feature"])
        memory = self.memory
        rows += [[part, _amount(memory[part], size)] for part in ("weights", "arena")]
        rows += [[part, _amount(memory[part], size)] for part in ("textures", "scratch") if memory[part]]
        rows.append(["peak memory", _amount(memory["peak"], size)])
        for name, (used, capacity) in self.limits.items():
            rows.append(
                [
                    name,
                    f"{used} of {capacity}" if name == "image side" else f"{size(used)} of {size(capacity)}",
                ]
            )
        rows += [["on the host", line] for line in self.host_work or ["only calls of kernels"]]
        return [*rows, ["notes", f"on {len(self.notes)} of {len(self.report['kernels'])} kernels"]]

    def text(self, schedules: bool = False) -> str:
        if not self.fits:
            return "\n".join(
                ["The model does not fit the target:", *(f"  {printable(x)}" for x in self.unsupported)]
            )
        lines, kernels = table(self._summary(), "<<"), self.report["kernels"]
        rows = [[k["name"], str(k["calls"]), _work(k), shorten(", ".join(k["nodes"]))] for k in kernels]
        heading, *own = table([["kernel", "calls", "work a call", "nodes"], *rows], "<>><")
        lines += ["", heading] * bool(kernels)
        for kernel, line in zip(kernels, own, strict=True):
            lines += [line, *(f"    note: {note}" for note in kernel["notes"])]
            lines += [*(f"    {step}" for step in kernel["schedule"].splitlines()), ""] * schedules
        return "\n".join(map(printable, lines))

    def __str__(self) -> str:
        return self.text()


def _work(kernel: dict[str, Any]) -> str:
    return _amount(
        kernel.get("callers", [{}])[0].get("operations", kernel["flops"]), lambda n: prefixed(n, "op")
    )


def inspect(source: object, target: TargetLike | None = None, **options: Any) -> Inspection:
    """Says what a model needs of a target, and what of it the target cannot do. Nothing is run.

    `source` is what `compile` takes, with its `options`, or what that gave.
    """
    if is_artifact(source):
        refuse_for_artifact(source, target=target, **{k: v for k, v in options.items() if k != "progress"})
    else:
        machine = import_module("..target", __package__).Target("cpu" if target is None else target)
        machine._compiled()
        try:
            source = import_module("..compiler", __package__).compile(source, machine, **options)
        except UnsupportedError as error:
            lines = [line.strip() for line in str(error).split("\n")]
            return Inspection(lines[1:] if len(lines) > 1 and lines[0].endswith("compiled:") else lines)
        if not is_artifact(source):
            raise ArgumentError("inspect takes a model; a kernel's module has its `notes`")
    manifest = read_manifest(_artifact_path(source))
    return Inspection([], manifest, {"kernels": []} | json.loads(manifest["report"]))
