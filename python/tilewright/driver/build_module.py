"""`build`, and the module that it gives."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

from .. import _compiler, _runtime
from ..errors import ArgumentError, UnsupportedError
from ..ir import IRModule
from ..runtime._files import write_file
from ..runtime.module import Module, StrPath, checked_path
from ..target.target import Target, TargetLike
from ..tir import PrimFunc
from ..tuning.guide import Guide, RecordsLike
from ._code import Code, DeviceCode, archive, output_format, source_of
from .lowering import lower as lower
from .lowering import lowering_for_build
from .lowering import schedule_to_module as schedule_to_module

_DEFAULT_NAME = "default_function"


class BuiltModule(Module):
    """What `build` gives: a module that also has its source, and can be saved."""

    def __init__(
        self,
        functions: Sequence[PrimFunc],
        target: Target,
        *,
        schedule: bool = False,
        records: RecordsLike = None,
    ) -> None:
        machine = target._compiled()
        guide = Guide.of(records, machine)
        built = self._built = _compiler.BuiltModule(
            [guide.replayed(function, machine) for function in functions],
            machine,
            schedule,
            lowering_for_build(target),
            guide.decisions,
        )
        guide.warn_of_skipped(built.notes)
        load = cache(lambda: built.load(lambda path: _runtime.Library(os.fsencode(path), b"the module")))
        super().__init__([function.name for function in functions], load)
        self.type_key = target.kind.name
        self._target = target
        self._code: Code = lambda output: built.code(output, False)
        if target.is_gpu:
            self.import_module(DeviceCode(self._code, target))

    @property
    def notes(self) -> list[str]:
        """A line for each thing that was not done as asked, or was left scalar."""
        return self._built.notes

    @property
    def mod(self) -> Self:
        """With `jit`, how TVM's later programs reach the module of what `compile` gives."""
        return self

    def jit(self) -> Self:
        return self

    def get_source(self, fmt: str = "") -> str:
        """The code as "ll", "asm" or "c". The default is a GPU's own language, C for `c`, or else LLVM IR."""
        return source_of(self._code, self._target, fmt)

    def save(self, file_name: StrPath, fmt: str = "") -> None:
        """Writes a .so, .o, .s, .ll or .c file. `load_module` loads any library that is linked from them."""
        path = checked_path(file_name)
        if (kind := fmt or path.suffix[1:]) == "so":
            self._built.save(os.fsencode(path))
        else:
            write_file(path, self._built.code(output_format(kind), True))

    def export_library(
        self,
        file_name: StrPath,
        fcompile: Callable[..., object] | None = None,
        addons: Sequence[StrPath] | None = None,
        workspace_dir: StrPath | None = None,
        **kwargs: object,
    ) -> None:
        """Writes this module, and those that it imports, as a shared library or as a .tar file of objects.

        `fcompile(file_name, objects, **kwargs)` links in place of the built-in linker. `addons` are more
        files for it. With those or `kwargs`, it defaults to the system's compiler. A GPU's module has no code
        for the CPU, and so nothing to link.
        """
        path = checked_path(file_name)
        if self._target.is_gpu and len(self.imported_modules) == 1 and not addons:
            return self._built.save(os.fsencode(path))
        if fcompile is None and (addons or kwargs):
            from ..contrib.cc import create_shared as fcompile
        if fcompile:
            with tempfile.TemporaryDirectory() as temporary:
                files = {
                    Path(workspace_dir or temporary, name): code for name, code in self._objects().items()
                }
                for file, code in files.items():
                    write_file(file, code)
                fcompile(str(path), [*map(str, files), *map(str, addons or [])], **kwargs)
        elif path.suffix == ".tar":
            write_file(path, archive(self._objects()))
        elif self.imported_modules:
            write_file(path, _compiler.link(list(self._objects().values())))
        else:
            self._built.save(os.fsencode(path))

    def _objects(self) -> dict[str, bytes]:
        objects = {}
        for index, module in enumerate(dict.fromkeys(self._with_imports())):
            if not isinstance(module, BuiltModule):
                raise UnsupportedError("a module that was loaded from a file cannot be exported with another")
            objects[f"lib{index}.o"] = module._built.code(_compiler.Output.OBJECT, True)
        return objects


def _functions_of(source: Any, args: object, name: str, binds: object) -> list[PrimFunc]:
    if isinstance(source, list | tuple):
        return [function for part in source for function in _functions_of(part, args, name, binds)]
    if isinstance(source, IRModule):
        functions = []
        for key, function in source.items():
            if not isinstance(function, PrimFunc):
                raise ArgumentError(
                    f"build takes PrimFuncs, but {key.name_hint!r} is a {type(function).__name__}"
                )
            has_symbol = function.name != "main"
            functions.append(function if has_symbol else function.with_attr("global_symbol", key.name_hint))
        return functions
    if isinstance(source, PrimFunc):
        return [source if name == _DEFAULT_NAME else source.with_attr("global_symbol", name)]
    if not hasattr(source, "to_prim_func"):
        raise ArgumentError(
            f"build takes a PrimFunc, an IRModule or a TE schedule, got {type(source).__name__}"
        )
    if args is None:
        raise ArgumentError("a TE schedule needs its arguments, as in build(schedule, [A, B])")
    return [source.to_prim_func(args, name, binds)]


def build_functions(
    source: object,
    target: TargetLike | None,
    args: object = None,
    name: str = _DEFAULT_NAME,
    binds: object = None,
    *,
    schedule: bool = False,
    records: RecordsLike = None,
) -> BuiltModule:
    functions = _functions_of(source, args, name, binds)
    functions.sort(key=lambda f: (not f.attrs.get("tir.is_entry_func"), f.name != "main"))
    own_targets = (
        str(getattr(f.attrs["target"], "value", f.attrs["target"])) for f in functions if "target" in f.attrs
    )
    chosen = Target.current() or next(own_targets, "llvm") if target is None else target
    return BuiltModule(functions, Target(chosen), schedule=schedule, records=records)


def build(
    inputs: object,
    args: object = None,
    target: TargetLike | None = None,
    target_host: TargetLike | None = None,
    runtime: object = None,
    name: str = _DEFAULT_NAME,
    binds: object = None,
) -> BuiltModule:
    """Compiles kernels exactly as they are scheduled.

    `inputs` is a `PrimFunc`, an `IRModule`, a TE schedule with its `args` and `binds`, a list of those, or a
    dict from targets to modules. `target` defaults to the current one, then to the function's attribute
    "target", and then to "llvm".
    """
    if target is None and isinstance(args, str | Target | Mapping):
        args, target = None, args
    if target_host is not None:
        Target(target_host)
    if not isinstance(inputs, Mapping):
        return build_functions(inputs, target, args, name, binds)
    if not inputs:
        raise ArgumentError("there is no function to build")
    first, *others = (build_functions(part, key, args, name, binds) for key, part in inputs.items())
    for module in others:
        first.import_module(module)
    return first
