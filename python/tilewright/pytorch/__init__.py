"""PyTorch, through its own exporter to ONNX. It needs the extra: `pip install 'tilewright[torch]'`.

exe = tw.compile(torch.export.export(module, (x,)))
fast = torch.compile(module, backend="tilewright")
"""

from ..errors import UnsupportedError

try:
    import onnxscript  # noqa: F401
    import torch  # noqa: F401
except ImportError as _error:
    raise UnsupportedError(f"PyTorch models need {_error.name}: pip install 'tilewright[torch]'") from _error

from ._backend import backend
from ._export import as_onnx

__all__ = ["as_onnx", "backend"]
