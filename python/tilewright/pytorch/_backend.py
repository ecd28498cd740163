"""The backend of `torch.compile`.

torch hands over a graph that takes even the weights as arguments, and reuses it for other instances of a
module. Packing weights is much of the speed, so the graph is compiled at its first call, with the weights as
constants, and again for a call that has other ones.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch

from ..compiler import compile
from ..errors import UnsupportedError
from ..runtime import load
from ._export import cause_of

_KEPT_VARIANTS = 8
_PROBES = 16


def _to_numpy(tensor: Any) -> Any:
    if tensor.device.type != "cpu":
        raise UnsupportedError(f"the backend takes tensors on the CPU, got one on {tensor.device}")
    if tensor.dtype == torch.bfloat16:
        return _to_numpy(tensor.detach().view(torch.int16)).view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


def _from_numpy(array: Any) -> Any:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class _Weight:
    """A tensor that was compiled in. torch counts no write through `.data`, so some elements are watched."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = weakref.ref(tensor)
        self._elements = _to_numpy(tensor).flat
        self._step = tensor.numel() // _PROBES | 1
        self._state = self._state_of(tensor)

    def _state_of(self, tensor: Any) -> object:
        writes = 0 if tensor.is_inference() else tensor._version
        return tensor.data_ptr(), writes, self._elements[:: self._step].tobytes()

    def __call__(self, tensor: Any) -> bool:
        return tensor is self._tensor() and self._state_of(tensor) == self._state


class _Float(float):
    """Stands for the tensor in which torch passes a Python float, since export cannot see into that."""

    def item(self) -> float:
        return float(self)

    def __call__(self, tensor: Any) -> bool:
        return self.hex() == float(tensor).hex()


class _Roles:
    """What each argument of a graph is, by position. Any other is a number, and is compiled in."""

    def __init__(self, graph: Any, examples: Sequence[Any], freezes: bool) -> None:
        self.weights: list[int] = []
        self.floats: list[int] = []
        self.free_axes: dict[int, list[int]] = {}  # Of each input tensor.
        nodes = graph.graph.find_nodes(op="placeholder")
        places: dict[str, tuple[int, int]] = {}
        for at, (node, arg) in enumerate(zip(nodes, examples, strict=True)):
            if not torch.is_tensor(arg):
                continue
            if arg.dtype == torch.float64 and {user.target for user in node.users} == {"item"}:
                self.floats.append(at)
            elif freezes and (
                isinstance(arg, torch.nn.Parameter) or hasattr(arg, "_dynamo_static_input_type")
            ):
                self.weights.append(at)
            else:
                shape = node.meta["example_value"].shape
                self.free_axes[at] = [
                    axis for axis, size in enumerate(shape) if isinstance(size, torch.SymInt)
                ]
                places |= {str(shape[axis]): (at, axis) for axis in self.free_axes[at]}
        symbols = {at: str(arg) for at, arg in enumerate(examples) if isinstance(arg, torch.SymInt)}
        #: The numbers that are the size of an input's axis.
        self.sizes = {at: places[symbol] for at, symbol in symbols.items() if symbol in places}
        (output,) = graph.graph.find_nodes(op="output")
        self.gives_number = [not torch.is_tensor(node.meta.get("example_value")) for node in output.args[0]]


class _Bound(torch.nn.Module):  # type: ignore[misc]
    """The graph as a function of its input tensors alone."""

    def __init__(self, graph: Any, roles: _Roles, args: Sequence[Any]) -> None:
        super().__init__()
        self.graph, self.roles = graph, roles
        self.numbers = [None if torch.is_tensor(arg) else arg for arg in args]
        for at in roles.floats:
            self.numbers[at] = _Float(args[at])
        for at in roles.weights:
            self.register_buffer(f"weight{at}", args[at].detach())

    def forward(self, *tensors: Any) -> Any:
        args: list[Any] = [getattr(self, f"weight{at}", number) for at, number in enumerate(self.numbers)]
        for at, tensor in zip(self.roles.free_axes, tensors, strict=True):
            args[at] = tensor
        for at, (source, axis) in self.roles.sizes.items():
            args[at] = args[source].shape[axis]
        return [x if torch.is_tensor(x) else torch.full((), x) for x in self.graph(*args)]


def _export(graph: Any, roles: _Roles, args: Sequence[Any]) -> Any:
    free = tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in roles.free_axes.values())
    with torch.inference_mode(False), torch.no_grad():
        examples = tuple(_from_numpy(_to_numpy(args[at]).copy()) for at in roles.free_axes)
        try:
            return torch.export.export(
                _Bound(graph, roles, args), examples, dynamic_shapes=(free,) if any(free) else None
            )
        except Exception as error:  # Its errors share no other base.
            raise UnsupportedError(f"torch cannot export the graph: {cause_of(error)}") from error


class _Variant:
    """The graph, compiled for one set of weights and numbers. The sizes that torch left symbolic stay so."""

    def __init__(self, graph: Any, roles: _Roles, args: Sequence[Any], options: dict[str, Any]) -> None:
        self._roles = roles
        self._checks: dict[int, Callable[[Any], bool]] = {
            at: _Weight(arg) if at in roles.weights else _Float(arg) if at in roles.floats else arg.__eq__
            for at, arg in enumerate(args)
            if at not in roles.free_axes and at not in roles.sizes
        }
        loading = {name: options.pop(name) for name in ("device", "threads") if name in options}
        self._model = load(compile(_export(graph, roles, args), **options), **loading)
        self._inputs = list(zip(self._model.inputs, roles.free_axes, strict=True))

    def fits(self, args: Sequence[Any]) -> bool:
        """The exporter may have fixed a size that torch left free."""
        return all(check(args[at]) for at, check in self._checks.items()) and all(
            isinstance(wanted, str) or wanted == size
            for spec, at in self._inputs
            for wanted, size in zip(spec.shape, args[at].shape, strict=True)
        )

    def run(self, args: Sequence[Any]) -> tuple[Any, ...]:
        outputs = self._model.run({spec.name: _to_numpy(args[at]) for spec, at in self._inputs})
        return tuple(
            output.item() if is_number else _from_numpy(output)
            for output, is_number in zip(outputs, self._roles.gives_number, strict=True)
        )


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Without it, a backward pass would silently leave the compiled part out."""

    @staticmethod
    def forward(_context: Any, run: Callable[[Sequence[Any]], Any], *args: Any) -> Any:
        return run(args)

    @staticmethod
    def backward(*_gradients: Any) -> Any:
        raise UnsupportedError("the backend 'tilewright' is for inference, and has no gradients")


def backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(module, backend="tilewright", options=...)` calls. `mode` changes nothing.

    The options are `device` and `threads` of `load`, those of `compile`, and `freeze=False`, which keeps the
    weights as inputs: slower, but a change of them needs no new compilation.
    """
    settings = dict(options or {})
    roles = _Roles(graph, example_inputs, settings.pop("freeze", True))
    variants: deque[_Variant] = deque(maxlen=_KEPT_VARIANTS)
    turn = threading.Lock()

    def run(args: Sequence[Any]) -> tuple[Any, ...]:
        with turn:
            variant = next((each for each in variants if each.fits(args)), None)
            if variant is None:
                variants.appendleft(variant := _Variant(graph, roles, args, dict(settings)))
        return variant.run(args)

    def call(*args: Any) -> Any:
        needs_gradient = torch.is_grad_enabled() and any(getattr(arg, "requires_grad", False) for arg in args)
        return _NoGradient.apply(run, *args) if needs_gradient else run(args)

    return call
