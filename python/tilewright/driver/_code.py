"""The formats in which compiled code is shown and saved."""

from __future__ import annotations

import io
import tarfile
from collections.abc import Callable, Mapping

from .._compiler import Output
from ..errors import ArgumentError
from ..runtime.model_module import HostModule
from ..target.target import Target

Code = Callable[[Output], bytes]

_FORMATS = {
    **dict.fromkeys(["o", "obj"], Output.OBJECT),
    **dict.fromkeys(["s", "asm", "ptx"], Output.ASSEMBLY),
    "ll": Output.LLVM_IR,
    **dict.fromkeys(["c", "cc", "cpp", "cl", "cu", "glsl"], Output.C_SOURCE),
}


def output_format(kind: str) -> Output:
    if kind not in _FORMATS:
        raise ArgumentError(f"unknown format {kind!r}; the formats are so, {', '.join(_FORMATS)}")
    return _FORMATS[kind]


def source_of(code: Code, target: Target, fmt: str) -> str:
    """With no `fmt`, a GPU's own language, C for `c`, or else LLVM IR."""
    if fmt == "ptx" and target.kind.name != "cuda":
        raise ArgumentError(f"only CUDA's code has the format 'ptx', and this is for {target.kind.name}")
    output = output_format(fmt or ("c" if target.is_gpu or target.kind.name == "c" else "ll"))
    if output == Output.OBJECT:
        raise ArgumentError("an object file is no source; write one with save")
    return code(output).decode(errors="backslashreplace")


class DeviceCode(HostModule):
    """Where TVM's programs look for a GPU's source: `module.imported_modules[0].get_source()`."""

    def __init__(self, code: Code, target: Target) -> None:
        super().__init__({"get_source": self.get_source})
        self.type_key = target.kind.name
        self._code, self._target = code, target

    def get_source(self, fmt: str = "") -> str:
        return source_of(self._code, self._target, fmt)


def archive(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()
