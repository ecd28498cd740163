"""Ends what an object holds outside this process: a folder, a server, a forwarded port."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any


def clean_up_after(owner: object, action: Callable[..., object], *args: object) -> weakref.finalize[Any, Any]:
    """Calls `action(*args)` once: when the result is called, `owner` is dropped, or Python exits.

    A forked child leaves it to its parent.
    """
    process = os.getpid()
    return weakref.finalize(owner, lambda: action(*args) if os.getpid() == process else None)


def temporary_folder(stack: ExitStack) -> Path:
    """A new folder, until `stack` closes. A forked child that exits would remove a `TemporaryDirectory`."""
    folder = Path(tempfile.mkdtemp(prefix="tilewright-"))
    stack.callback(shutil.rmtree, folder, ignore_errors=True)
    return folder
