"""Calls a kernel on made-up arguments, on any device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import nd
from ._arguments import integer
from ._measure import random_inputs
from ._setting import is_remote
from .errors import ArgumentError
from .runtime.data_type import numpy_type
from .runtime.model import TensorSpec

if TYPE_CHECKING:
    from .tir import PrimFunc


class Argument(NamedTuple):
    name: str
    value: Any
    scope: str = "global"


def example_arguments(func: PrimFunc, given: Sequence[object] | None, seed: int = 0) -> list[Argument]:
    """`given`, with an array or a number for each parameter; or else random arrays."""
    buffers = [func.buffer_map.get(parameter) for parameter in func.params]
    if given is None:
        specs = []
        for position, buffer in enumerate(buffers):
            if buffer is None or not all(hasattr(size, "value") for size in buffer.shape):
                raise ArgumentError(
                    "the kernel has a scalar parameter or a symbolic size, so give `inputs`: "
                    "a list with an array or a number for each parameter"
                )
            shape = tuple(integer("a size", size) for size in buffer.shape)
            specs.append(TensorSpec(f"{position} {buffer.name}", numpy_type(str(buffer.dtype)), shape))
        given = list(random_inputs(specs, {}, seed).values())
    if not isinstance(given, list | tuple) or len(given) != len(buffers):
        raise ArgumentError(f"`inputs` is a list with a value for each of the {len(buffers)} parameters")
    return [
        Argument(parameter.name, value)
        if buffer is None
        else Argument(buffer.name, np.asarray(value), buffer.scope())
        for parameter, buffer, value in zip(func.params, buffers, given, strict=True)
    ]


class KernelCall:
    """A module, or a path to one, with copies of its arguments on a device."""

    def __init__(self, module: Any, place: Any, arguments: Sequence[Argument]) -> None:
        if is_remote(place):
            module = place.session.load_module(module)
        elif isinstance(module, str):
            from .runtime import load_module

            module = load_module(module)
        self.function = module.entry_func
        self.values = tuple(
            nd.array(value, place, scope if "." in scope else None)
            if isinstance(value, np.ndarray)
            else value
            for _, value, scope in arguments
        )

    def __call__(self) -> list[Any]:
        """What the arguments hold after one more call."""
        self.function(*self.values)
        return [
            value.numpy() if isinstance(value, nd.NDArray) else np.asarray(value) for value in self.values
        ]
