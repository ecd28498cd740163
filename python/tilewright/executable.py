"""A compiled model."""

from __future__ import annotations

import json
import os
from typing import Any

from . import _compiler
from .errors import ArgumentError
from .runtime.model import _encoded_path


class Executable:
    """A compiled model, made by `compile`. Pass it to `load`, or keep it with `export_library`."""

    def __init__(self, artifact: _compiler.Executable, /) -> None:
        self._artifact = artifact
        self._findings: dict[str, Any] = {}

    @property
    def report(self) -> dict[str, Any]:
        """The target, the memory needed, and each kernel with its nodes, schedule and notes."""
        report: dict[str, Any] = json.loads(self._artifact.report)
        return report | self._findings

    def export_library(
        self, path: str | os.PathLike[str], fcompile: object = None, *, options: object = None
    ) -> None:
        """Writes the one file that holds the code and the weights. A file that is there is replaced whole.

        It is already linked for its target and needs no C library, so `fcompile` and `options` go unused.
        """
        if not isinstance(path, str | os.PathLike):
            raise ArgumentError(f"export_library takes a path, got {type(path).__name__}")
        self._artifact.save(_encoded_path(path))

    def get_source(self, fmt: str = "ll") -> str:
        """The code of the kernels, as "ll" or "asm"."""
        outputs = {"ll": _compiler.Output.LLVM_IR, "asm": _compiler.Output.ASSEMBLY}
        if fmt not in outputs:
            raise ArgumentError(f"unknown format {fmt!r}; the formats are ll and asm")
        target = _compiler.Target(self.report["target"])
        return _compiler.code_of(self._artifact, target, outputs[fmt]).decode(errors="backslashreplace")

    def __repr__(self) -> str:
        report = self.report
        return f"<tilewright.Executable for {report['target']!r}, kernels: {len(report['kernels'])}>"

    def _file(self) -> str:
        return self._artifact.path()
