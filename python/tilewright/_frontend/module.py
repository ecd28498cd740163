"""A compiled model that still has its code."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from .. import _compiler
from ..driver._code import Code, DeviceCode, archive, output_format, source_of
from ..errors import UnsupportedError
from ..runtime._files import write_file
from ..runtime.model_module import ARCHIVED, ModelModule
from ..runtime.module import StrPath, checked_path
from ..target.target import Target


class BuiltModel(ModelModule):
    """It is loaded at its first use, so one for another machine can be built and saved here."""

    def __init__(self, artifact: _compiler.Executable, target: Target) -> None:
        super().__init__(os.fsencode(artifact.path()), json.loads(artifact.report))
        self._artifact = artifact
        self._target = target
        self.type_key = target.kind.name
        self._code: Code = lambda output: artifact.code(target._compiled(), output)
        if target.is_gpu:
            self.import_module(DeviceCode(self._code, target))

    @property
    def header(self) -> str:
        """The text of the C interface's header; empty if there is none."""
        return self._artifact.header

    def get_source(self, fmt: str = "") -> str:
        """The code as "ll", "asm" or "c". The default is a GPU's own language, C for `c`, or else LLVM IR."""
        return source_of(self._code, self._target, fmt)

    def save(self, file_name: StrPath, fmt: str = "") -> None:
        """Writes a .so file. With the C interface, also a .o, .s, .ll or .c file to link into a program."""
        path = checked_path(file_name)
        if (kind := fmt or path.suffix[1:]) == "so":
            return self.export_library(path)
        if not self.header:
            raise UnsupportedError(
                f"a .{kind} file has no room for a model's weights and program; save a .so file"
            )
        write_file(path, self._code(output_format(kind)))
        self._write_header(path)

    def export_library(
        self,
        file_name: StrPath,
        fcompile: Callable[..., object] | None = None,
        addons: Sequence[StrPath] | None = None,
        **_options: object,
    ) -> None:
        """Writes the one file that holds the code and the weights, and beside it any header, as a .h file.

        It is already linked for its target and needs no C library, so `fcompile` and its options go unused.
        """
        path = checked_path(file_name)
        if addons:
            raise UnsupportedError("a model's library is already linked, and takes no more files")
        if path.suffix == ".tar":
            write_file(path, archive({ARCHIVED: Path(self._artifact.path()).read_bytes()}))
        else:
            self._artifact.save(os.fsencode(path))
        self._write_header(path)

    def _write_header(self, library: Path) -> None:
        if self.header and library.suffix != ".h":
            write_file(library.with_suffix(".h"), self.header.encode())
