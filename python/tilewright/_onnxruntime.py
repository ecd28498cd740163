"""ONNX Runtime, which calibrates models and is a reference for them. Import it from here, and only here."""

from __future__ import annotations

import os
from typing import Any

from .errors import UnsupportedError

# It would report to its makers. Child processes inherit this too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

try:
    import onnxruntime
except ImportError as _error:
    raise UnsupportedError("this needs ONNX Runtime: pip install 'tilewright[quantize]'") from _error

__all__ = ["onnxruntime", "open_session"]

_LEVELS = {"none": "ORT_DISABLE_ALL", "basic": "ORT_ENABLE_BASIC", "all": "ORT_ENABLE_ALL"}
_ONLY_FATAL = 4


def open_session(
    model: str | os.PathLike[str] | bytes, optimise: str = "none", threads: int = 0, **settings: object
) -> Any:
    """A quiet session on the CPU. `optimise` is "none", "basic" or "all"; `settings` are of `SessionOptions`.

    Only with none are its sums of products of bytes exact on every CPU.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, _LEVELS[optimise])
    options.intra_op_num_threads = threads
    options.log_severity_level = _ONLY_FATAL
    for name, value in settings.items():
        setattr(options, name, value)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
