"""From an exported program to an ONNX file."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ..errors import ArgumentError, UnsupportedError
from ._attention import DECOMPOSITIONS


def cause_of(error: BaseException) -> str:
    """The first line of what started it: torch wraps that in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def as_onnx(program: Any) -> Iterator[Path]:
    """A file that lasts as long as the `with`. Its weights lie beside it, and so may pass 2 GiB."""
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
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.onnx")
        exported.save(path, external_data=True)
        yield path
