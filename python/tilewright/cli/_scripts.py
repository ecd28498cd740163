"""Reads a kernel and its schedule, or a module, from a file of Python."""

from __future__ import annotations

import runpy
import sys
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ArgumentError, Error, FileError, ScriptError


class Script(NamedTuple):
    """What a file defines."""

    subject: Any
    """A `PrimFunc`, an `IRModule` or a schedule of TE."""
    schedule: Any = None
    inputs: Any = None
    args: Any = None


def is_script(path: Path) -> bool:
    return path.suffix.lower() == ".py"


def _subject(path: Path, names: dict[str, Any]) -> Any:
    """What is named `func` or `mod`, or else the only thing of its kind."""
    from .. import te
    from ..ir import IRModule
    from ..tir import PrimFunc

    kinds = te.Schedule, IRModule, PrimFunc
    named = [names[name] for name in ("func", "mod") if isinstance(names.get(name), kinds)]
    for found in (named[:1], *([value for value in names.values() if isinstance(value, k)] for k in kinds)):
        if len(found) == 1:
            return found[0]
    raise ArgumentError(
        f"'{path}' must define a PrimFunc `func`, an IRModule `mod`, or one schedule of TE and its `args`"
    )


def read_script(path: Path) -> Script:
    """Runs the file."""
    from .. import te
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
    subject = _subject(path, names)
    if not isinstance(subject, PrimFunc) or "schedule" not in names:
        args = names.get("args") if isinstance(subject, te.Schedule) else None
        return Script(subject, None, names.get("inputs"), args)
    if not callable(names["schedule"]):
        raise ArgumentError(f"`schedule` in '{path}' must be a function `schedule(sch)`")

    def schedule(sch: object) -> None:
        try:
            names["schedule"](sch)
        except Error:
            raise
        except Exception as error:
            raise ScriptError(f"`schedule` in '{path}' fails: {type(error).__name__}: {error}") from error

    return Script(subject, schedule, names.get("inputs"))
