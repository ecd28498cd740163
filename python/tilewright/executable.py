"""A compiled model."""

from __future__ import annotations

import json
import os
from functools import partial
from typing import Any

from . import _compiler
from .driver._code import source_of
from .errors import ArgumentError
from .runtime.model import _encoded_path
from .target.target import Target


class Executable:
    """A compiled model, made by `compile`. Pass it to `load`, or keep it with `export_library`."""

    def __init__(self, artifact: _compiler.Executable, target: Target, /) -> None:
        self._artifact = artifact
        self._target = target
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

    def get_source(self, fmt: str = "") -> str:
        """The code as "ll", "asm" or "c". The default is a GPU's own language, C for `c`, or else LLVM IR."""
        return source_of(partial(self._artifact.code, self._target._compiled()), self._target, fmt)

    def __repr__(self) -> str:
        report = self.report
        return f"<tilewright.Executable for {report['target']!r}, kernels: {len(report['kernels'])}>"

    def _file(self) -> str:
        return self._artifact.path()
