"""From an exported program to an ONNX file."""

from __future__ import annotations

import os
import shutil
import tempfile
import warnings
from typing import Any

import torch

from .._cleanup import clean_up_after
from ..errors import ArgumentError, UnsupportedError
from ._attention import DECOMPOSITIONS


def cause_of(error: BaseException) -> str:
    """The first line of what started it: torch wraps that in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


class _TemporaryModel(os.PathLike[str]):
    """A path whose folder lasts as long as this object."""

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="tilewright-torch-")
        clean_up_after(self, shutil.rmtree, self._folder, True)

    def __fspath__(self) -> str:
        return os.path.join(self._folder, "program.onnx")


def as_onnx(program: Any) -> os.PathLike[str]:
    """A temporary file. Its weights lie beside it, and so may pass 2 GiB."""
    if not isinstance(program, torch.export.ExportedProgram):
        raise ArgumentError(
            f"compile takes what torch.export.export(module, inputs) gives, got {type(program).__name__}"
        )
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = program.run_decompositions(dict(DECOMPOSITIONS))
        signature = program.graph_signature
        if changed := [*signature.buffers_to_mutate.values(), *signature.user_inputs_to_mutate.values()]:
            raise UnsupportedError(
                f"the program changes {', '.join(changed)} in place; call eval() on the module, "
                "and return new values instead"
            )
        try:
            exported = torch.onnx.export(program, dynamo=True, verbose=False)
        except torch.onnx.OnnxExporterError as error:
            raise UnsupportedError(f"torch cannot export the program to ONNX: {cause_of(error)}") from error
    path = _TemporaryModel()
    exported.save(os.fspath(path), external_data=True)
    return path
