"""Tilewright, a tensor compiler.

import tilewright as tw

exe = tw.compile("model.onnx")
outputs = tw.load(exe).run({"input": array})
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from .errors import (
    ArgumentError,
    ArtifactError,
    Error,
    ExecutionError,
    FileError,
    InputError,
    InternalError,
    ModelError,
    RecordWarning,
    ScheduleError,
    ScriptError,
    UnsupportedError,
)

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ArtifactError",
    "Error",
    "Executable",
    "ExecutionError",
    "FileError",
    "IRModule",
    "InputError",
    "InternalError",
    "Model",
    "ModelError",
    "RecordWarning",
    "ScheduleError",
    "ScriptError",
    "TensorSpec",
    "UnsupportedError",
    "build",
    "compile",
    "inspect",
    "load",
    "lower",
    "profile",
    "tune",
    "verify",
]

# Imported on first use, so that a program that only runs models loads neither LLVM nor onnx.
_HOMES = {
    **dict.fromkeys(
        ["DataType", "DataTypeCode", "Device", "device", "cpu", "cuda", "gpu", "opencl", "cl"], ".runtime"
    ),
    **dict.fromkeys(["vulkan", "metal", "rocm", "ext_dev", "hexagon"], ".runtime"),
    **dict.fromkeys(["register_func", "register_global_func", "get_global_func"], ".runtime.registry"),
    "TVMError": ".error",
    "build": ".driver",
    "lower": ".driver",
    "Executable": ".compiler",
    "compile": ".compiler",
    "IRModule": ".ir",
    "Model": ".runtime",
    "TensorSpec": ".runtime",
    "load": ".runtime",
    "inspect": ".diagnose.inspection",
    "profile": ".diagnose.profiling",
    "verify": ".diagnose.verification",
    "tune": ".tuning.tuner",
}

_SUBMODULES = {
    "_ffi",
    "contrib",
    "driver",
    "error",
    "nd",
    "onnx",
    "rpc",
    "runtime",
    "target",
    "testing",
    "ir",
    "arith",
    "instrument",
    "script",
    "te",
    "transform",
    "tir",
    "topi",
    "relay",
    "relax",
}

if _TYPE_CHECKING:
    from . import nd as nd
    from . import target as target
    from . import testing as testing
    from .compiler import Executable, compile
    from .diagnose.inspection import inspect
    from .diagnose.profiling import profile
    from .diagnose.verification import verify
    from .driver import build, lower
    from .ir import IRModule
    from .runtime import Model, TensorSpec, load
    from .runtime import cpu as cpu
    from .tuning.tuner import tune
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import_module(f".{name}", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'tilewright' has no attribute '{name}'")
        value = globals()[name] = getattr(_import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES, *_SUBMODULES})
