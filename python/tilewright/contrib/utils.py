"""Temporary folders."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path
from shutil import which
from typing import Self

from .._cleanup import clean_up_after
from ..errors import FileError

__all__ = ["TempDirectory", "tempdir", "which"]


class TempDirectory:
    """A new folder, which is removed with this object unless `keep_for_debug`."""

    def __init__(
        self, custom_path: str | os.PathLike[str] | None = None, keep_for_debug: bool | None = None
    ) -> None:
        try:
            if custom_path:
                os.mkdir(custom_path)
            self.temp_dir = os.fspath(custom_path or tempfile.mkdtemp())
        except OSError as error:
            raise FileError(f"cannot make the folder {error.filename}: {error.strerror}") from error
        self.path = Path(self.temp_dir)
        self.remove = clean_up_after(self, shutil.rmtree, os.path.abspath(self.temp_dir), True)
        if keep_for_debug:
            self.remove.detach()

    def relpath(self, name: str | os.PathLike[str]) -> str:
        """The path of `name` in the folder."""
        return os.path.join(self.temp_dir, name)

    def listdir(self) -> list[str]:
        return os.listdir(self.temp_dir)

    def __truediv__(self, name: str | os.PathLike[str]) -> Path:
        return self.path / name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.remove()


tempdir = TempDirectory
