"""Modules of kernels: calling them, timing them, and loading them from files."""

from __future__ import annotations

import io
import os
import statistics
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from .. import _runtime
from ..errors import ArgumentError, ArtifactError, FileError, UnsupportedError
from ._device import Device, device
from .model import _encoded_path

StrPath = str | os.PathLike[str]

# A module of one function answers to these names too.
_NAMES_OF_THE_ONLY = ("default_function", "main")
_ENTRY = "__tvm_main__"

LINKED_FORMATS = ("o", "ll", "tar")


class BenchmarkResult:
    """The seconds that a call took, in each of several samples."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean = statistics.fmean(results)
        self.median = statistics.median(results)
        self.min = min(results)
        self.max = max(results)
        self.std = statistics.pstdev(results)

    def __repr__(self) -> str:
        figures = ", ".join(f"{key}={value}" for key, value in vars(self).items())
        return f"BenchmarkResult({figures})"

    def __str__(self) -> str:
        figures = (f"{key} {getattr(self, key) * 1e3:.4f}" for key in ("mean", "median", "min", "max", "std"))
        return f"Milliseconds a call, over {len(self.results)} samples: {', '.join(figures)}"


class _MissingFunctionError(ArgumentError, AttributeError):
    pass


class PackedFunc(_runtime.Callable):
    """A kernel. It takes arrays and numbers by position, checks them, and never converts an array."""

    def __init__(self, load: Callable[[], _runtime.Library], index: int) -> None:
        super().__init__()
        self._load = load
        self._index = index

    def _connect(self) -> None:
        self._bind(self._load(), self._index)


class Module(_runtime.Callable):
    """Kernels by name, made by `build` or `load_module`. Calling the module calls its entry function.

    The code is loaded at the first call, so a module for another machine can be built and saved here.
    """

    type_key = "library"

    def __init__(self, names: Sequence[str], load: Callable[[], _runtime.Library]) -> None:
        super().__init__()
        self._functions: dict[str, Any] = {name: PackedFunc(load, n) for n, name in enumerate(names)}
        self._load = load
        self.entry_name = names[0]
        self.imported_modules: list[Module] = []

    def _connect(self) -> None:
        self._bind(self._load(), 0)

    @property
    def entry_func(self) -> PackedFunc:
        entry: PackedFunc = self._functions[self.entry_name]
        return entry

    @property
    def imports(self) -> list[Module]:
        return self.imported_modules

    def import_module(self, module: Module) -> None:
        """Makes the functions of `module` reachable through this one, and exported with it."""
        if not isinstance(module, Module):
            raise ArgumentError(f"import_module takes a module, got {type(module).__name__}")
        if self in module._with_imports():
            raise ArgumentError("modules cannot import each other")
        self.imported_modules.append(module)

    def _with_imports(self) -> Iterator[Module]:
        yield self
        for module in self.imported_modules:
            yield from module._with_imports()

    def _find(self, name: str, query_imports: bool) -> Any:
        for module in self._with_imports() if query_imports else [self]:
            if name in module._functions:
                return module._functions[name]
        is_entry = name == _ENTRY or (name in _NAMES_OF_THE_ONLY and len(self._functions) == 1)
        return self.entry_func if is_entry else None

    def implements_function(self, name: str, query_imports: bool = False) -> bool:
        return self._find(name, query_imports) is not None

    def get_function(self, name: str, query_imports: bool = False) -> Any:
        """The kernel of that name. With `query_imports`, it may be one of an imported module."""
        function = self._find(name, query_imports) if isinstance(name, str) else None
        if function is None:
            raise _MissingFunctionError(
                f"the module has no function {name!r}; it has {list(self._functions)}"
            )
        return function

    def __getitem__(self, name: str) -> Any:
        return self.get_function(name, query_imports=True)

    def time_evaluator(
        self,
        func_name: str,
        dev: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        cache_flush_bytes: int = 0,
        f_preproc: str = "",
    ) -> Callable[..., BenchmarkResult]:
        """A function that takes the kernel's arguments, and times it.

        After one call that does not count, it takes `repeat` samples. Each is the mean of `number` calls, or
        of as many more as last `min_repeat_ms`.
        """
        function = self[func_name]
        device(dev).sync()
        for name, count in (("number", number), ("repeat", repeat)):
            if not isinstance(count, Integral) or not 1 <= count < 2**31:
                raise ArgumentError(f"{name} must be a positive integer, got {count!r}")
        if not isinstance(min_repeat_ms, Real) or not 0 <= min_repeat_ms < 2**31:
            raise ArgumentError(f"min_repeat_ms must be a number from 0 up, got {min_repeat_ms!r}")
        if cooldown_interval_ms or cache_flush_bytes or f_preproc:
            raise UnsupportedError("time_evaluator neither pauses nor flushes caches between samples")
        return lambda *args: BenchmarkResult(
            function._time(args, int(number), int(repeat), min_repeat_ms / 1e3)
        )

    def get_source(self, fmt: str = "") -> str:
        raise UnsupportedError("a module that was loaded from a file has no source")

    def __repr__(self) -> str:
        return f"<tilewright.Module {self.type_key}: {', '.join(self._functions)}>"


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"expected a path, got {type(path).__name__}")
    _encoded_path(path)
    return Path(path)


def _objects_in(path: Path, kind: str) -> list[bytes]:
    from .._compiler import assemble

    try:
        data = path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    if kind != "tar":
        return [data if kind == "o" else assemble(data)]
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        files = [archive.extractfile(member) for member in archive if member.name.endswith(".o")]
        return [file.read() for file in files if file]


def link_files(paths: Sequence[Path], kind: str) -> bytes:
    from .._compiler import link

    try:
        objects = [code for path in paths for code in _objects_in(path, kind)]
        if not objects or not all(code.startswith(b"\x7fELF") for code in objects):
            raise ArgumentError("it holds no ELF objects")
        return link(objects)
    except (ArgumentError, EOFError, tarfile.TarError) as error:
        raise ArtifactError(f"cannot link {', '.join(map(str, paths))}: {error}") from error


def load_module(path: StrPath, fmt: str = "") -> Module:
    """Loads what `export_library` or `save` wrote: a shared library, or a .o, .ll or .tar file.

    The last three are linked first, which loads the compiler. Load only files that you trust.
    """
    file = checked_path(path)
    name = os.fsencode(file)
    kind = fmt or file.suffix[1:]
    from .model_module import load_model_module

    if model := load_model_module(file, kind):
        return model
    if kind in LINKED_FORMATS:
        with tempfile.NamedTemporaryFile() as linked:
            Path(linked.name).write_bytes(link_files([file], kind))
            library = _runtime.Library(os.fsencode(linked.name), name)
    else:
        library = _runtime.Library(name, name)
    return Module(library.names(), lambda: library)


def enabled(target: str) -> bool:
    """Whether this machine can run code for a target, such as "llvm" or "cuda"."""
    try:
        return device(target).exist
    except ArgumentError:
        return False
