"""The virtual machine: calls a compiled module's functions by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..errors import ArgumentError, Error, InputError
from ._device import Device
from .model import Model, _refuse_unknown
from .model_module import HostFunction, HostModule, ModelModule, one_device
from .module import BenchmarkResult
from .ndarray import NDArray


def _converted(numbers: Any, dtype: np.dtype[Any]) -> Any:
    """Floats may round, but integers must fit."""
    if numbers.dtype.kind not in "iu" or dtype.kind not in "iu":
        return numbers.astype(dtype, casting="same_kind" if numbers.size else "unsafe")
    if not np.array_equal(result := numbers.astype(dtype), numbers):
        raise ValueError(f"{numbers} does not fit")
    return result


class _Function:
    """Takes tuples, shapes and numbers apart into the model's inputs, and puts its outputs together."""

    def __init__(self, name: str, model: Model, forms: Mapping[str, Any]) -> None:
        self._name, self._model = name, model
        self.names = [name for name, _ in forms["params"]]
        self._forms = [form for _, form in forms["params"]]
        self._result = forms["result"]
        self._takes_tensors = all(form == "tensor" for form in self._forms)

    def by_position(self, args: Sequence[object], kwargs: Mapping[str, object]) -> list[object]:
        """`args` fill the parameters that `kwargs` leave."""
        _refuse_unknown(kwargs, self.names)
        self._require_count(len(args) + len(kwargs))
        rest = iter(args)
        return [kwargs[name] if name in kwargs else next(rest, None) for name in self.names]

    def _require_count(self, count: int) -> None:
        if count != len(self.names):
            raise InputError(
                f"{self._name}({', '.join(self.names)}) takes {len(self.names)} arguments, got {count}"
            )

    def _flatten(self, name: str, form: Any, value: Any, arrays: list[NDArray]) -> None:
        if isinstance(form, list):
            if not isinstance(value, list | tuple) or len(value) != len(form):
                raise InputError(f"{name!r} must be a tuple of {len(form)}, got {type(value).__name__}")
            for n, pair in enumerate(zip(form, value, strict=True)):
                self._flatten(f"{name}.{n}", *pair, arrays)
            return
        dtype = self._model.inputs[len(arrays)].dtype
        try:
            if form != "tensor" or isinstance(value, int | float | np.generic):
                value = _converted(np.asarray(value), dtype)
            if isinstance(value, np.ndarray) and not (value.flags.c_contiguous and value.flags.aligned):
                # An update of the copy would be lost, and so is refused.
                value = value.copy()
                value.flags.writeable = False
            arrays.append(value if isinstance(value, NDArray) else NDArray(value))
        except (Error, TypeError, ValueError) as error:
            raise InputError(
                f"{name!r} must be a {form} of {dtype}, got {type(value).__name__}: {error}"
            ) from None

    def _assemble(self, form: Any, arrays: Iterator[NDArray]) -> Any:
        if isinstance(form, list):
            return tuple([self._assemble(field, arrays) for field in form])
        array = next(arrays)
        return (
            array
            if form == "tensor"
            else tuple(array.numpy().tolist())
            if form == "shape"
            else array.numpy().item()
        )

    def _arrays(self, args: Sequence[Any]) -> Sequence[NDArray]:
        self._require_count(len(args))
        if self._takes_tensors and all(isinstance(arg, NDArray) for arg in args):
            return args
        arrays: list[NDArray] = []
        for name, form, arg in zip(self.names, self._forms, args, strict=True):
            self._flatten(name, form, arg, arrays)
        return arrays

    def __call__(self, *args: Any) -> Any:
        return self._assemble(self._result, iter(self._model._run_arrays(self._arrays(args))))

    def time(self, args: Sequence[Any], *plan: Any) -> list[float]:
        return self._model._time_arrays(self._arrays(args), *plan)


class VirtualMachine:
    """`vm["main"](*args)` takes and gives arrays, tuples, shapes and numbers.

    No array is copied, so one that a function updates in place is state that lives from call to call.
    """

    def __init__(self, rt_mod: Any, device: object, memory_cfg: object = None, profile: bool = False) -> None:
        library = getattr(rt_mod, "mod", getattr(rt_mod, "module", rt_mod))
        if not isinstance(library, ModelModule):
            raise ArgumentError(f"expected a compiled module of Relax or Relay, got {type(rt_mod).__name__}")
        model = library._model_on(one_device(device))
        forms = library.interface["functions"]
        self._functions = {name: _Function(name, model[name], forms[name]) for name in forms}
        self._inputs: dict[str, list[object]] = {}
        self._outputs: dict[str, object] = {}
        timed = {name: HostFunction(function, function.time) for name, function in self._functions.items()}
        self.module = HostModule({"invoke_stateful": HostFunction(self.invoke_stateful, self._time), **timed})

    def _time(self, args: Sequence[str], *plan: Any) -> list[float]:
        self.invoke_stateful(*args)
        return self._function(args[0]).time(self._inputs.get(args[0], ()), *plan)

    def __getitem__(self, key: str) -> Any:
        return self.module[key]

    def _function(self, name: str) -> _Function:
        if name not in self._functions:
            raise ArgumentError(f"the module has no function {name!r}; it has {list(self._functions)}")
        return self._functions[name]

    def set_input(self, func_name: str, *args: object, **kwargs: object) -> None:
        """Keeps the arguments, by position or name, for `invoke_stateful`."""
        self._inputs[func_name] = self._function(func_name).by_position(args, kwargs)

    def invoke_stateful(self, func_name: str) -> None:
        function = self._function(func_name)
        if func_name not in self._inputs and function.names:
            raise InputError(f"the arguments of {func_name!r} have not been set; call set_input first")
        self._outputs.pop(func_name, None)
        self._outputs[func_name] = function(*self._inputs.get(func_name, ()))

    def get_outputs(self, func_name: str = "main") -> Any:
        """The result of the last `invoke_stateful`."""
        if func_name not in self._outputs:
            raise ArgumentError(f"{func_name!r} has no outputs until invoke_stateful has succeeded")
        return self._outputs[func_name]

    def save_function(
        self, func_name: str, saved_name: str, *args: object, include_return: bool = True, **kwargs: object
    ) -> None:
        """Adds a function that takes no arguments, and calls `func_name` with these."""
        function = self._function(func_name)
        kept = function.by_position(args, kwargs)
        saved = HostFunction(partial(function, *kept), lambda _, *plan: function.time(kept, *plan))
        self.module._functions |= HostModule({saved_name: saved})._functions

    def time_evaluator(
        self, func_name: str, dev: Device, *args: Any, **kwargs: Any
    ) -> Callable[..., BenchmarkResult]:
        """As that of a module of kernels."""
        return self.module.time_evaluator(func_name, dev, *args, **kwargs)
