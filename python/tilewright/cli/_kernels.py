"""Reads a kernel and its schedule from a file of Python, for verify and tune."""

from __future__ import annotations

import runpy
import sys
from pathlib import Path
from typing import Any

from ..errors import ArgumentError, Error, FileError, ScriptError


def is_kernel_file(path: Path) -> bool:
    return path.suffix.lower() == ".py"


def read_kernel_file(path: Path) -> tuple[Any, Any, Any]:
    """Runs the file, and gives its `func`, and its `schedule(sch)` and `inputs` if it has them."""
    from ..tir import PrimFunc

    if not path.is_file():
        raise FileError(f"cannot read '{path}': there is no such file")
    sys.path.insert(0, str(path.parent.resolve()))
    try:
        names = runpy.run_path(str(path))
    except Error:
        raise
    except Exception as error:
        raise ScriptError(f"'{path}' fails: {type(error).__name__}: {error}") from error
    functions = [value for value in names.values() if isinstance(value, PrimFunc)]
    func = names.get("func", functions[0] if len(functions) == 1 else None)
    if not isinstance(func, PrimFunc) or not callable(names.get("schedule", len)):
        raise ArgumentError(
            f"'{path}' must define a PrimFunc `func`, and may define a function `schedule(sch)`"
        )

    def schedule(sch: object) -> None:
        try:
            names["schedule"](sch)
        except Error:
            raise
        except Exception as error:
            raise ScriptError(f"`schedule` in '{path}' fails: {type(error).__name__}: {error}") from error

    return func, schedule if "schedule" in names else None, names.get("inputs")
