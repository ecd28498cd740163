"""From a module of Relay or Relax to an artifact."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from .. import _compiler
from ..driver.graphs import compile_graphs
from ..errors import ArgumentError, UnsupportedError
from ..executable import Executable
from ..ir import IRModule
from ..ir.transform import PassContext, PassInfo
from ..target.target import Target, TargetLike
from ..tuning.guide import RecordsLike
from .data import as_tensors, form_of
from .expr import Expr, Function, MatchCast, SeqExpr, Var
from .infer import type_of
from .lower import Closure, Lowering, call
from .module import BuiltModel
from .traverse import bind_params, post_order
from .types import TensorType, Type


def functions_of(mod: IRModule) -> dict[str, Any]:
    return {var.name_hint: function for var, function in mod.items()}


def as_module(source: object) -> IRModule:
    if isinstance(source, IRModule):
        return source
    if not hasattr(source, "_as_module"):
        raise ArgumentError(f"expected an IRModule or a function, got {type(source).__name__}")
    module: IRModule = source._as_module({})
    return module


def with_params(source: object, params: Mapping[str, object] | None) -> IRModule:
    """The module in which those parameters of "main" that `params` names are constants."""
    mod = as_module(source).clone()
    if params is not None and isinstance(mod["main"], Function):
        mod["main"] = bind_params(mod["main"], params)
    return mod


def _entry_type(function: Function, param: Var) -> Type:
    """A parameter of no known rank or dtype may get them from the first `match_cast` of it."""
    own: Type = param.checked_type
    if type(own) is not Type and not (isinstance(own, TensorType) and (own.ndim < 0 or not own.dtype)):
        return own
    blocks: list[Expr] = list(post_order(function.body))
    casts = (each for block in blocks if isinstance(block, SeqExpr) for each in block.bindings)
    found = next(
        (each.struct_info for each in casts if isinstance(each, MatchCast) and each.value is param), own
    )
    return TensorType(None, found.dtype, ndim=found.ndim) if isinstance(found, TensorType) else found


def lower_function(
    function: Function, functions: Mapping[str, Any]
) -> tuple[_compiler.Graph, dict[str, Any]]:
    """The graph, and how its inputs and outputs make up the parameters and the result."""
    if not all(param._type for param in function.params):
        type_of(function, functions)
    lowering = Lowering(functions)
    scope, b = lowering.scope(), lowering.builder
    args = [scope.symbols.declare(param.name_hint, _entry_type(function, param)) for param in function.params]
    try:
        result = call(Closure(function, lowering.scope()), args)
    except RecursionError:
        raise UnsupportedError(
            "the branches and calls nest deeper than Python's recursion limit allows"
        ) from None

    outputs = as_tensors(b, result)
    states = dict(b.latest)
    for n, value in enumerate(outputs):
        origin = b.origins.get(value)
        is_state = origin is not None and states.get(origin) is value and value.shape == origin.shape
        b.output("output" if len(outputs) == 1 else f"output{n}", value, origin if is_state else None)
        if is_state:
            del states[origin]  # type: ignore[arg-type]
    for n, (origin, state) in enumerate(states.items()):
        b.output(f"state{n}", b.reshape(state, origin.shape), origin)

    def form(type_: Any, arg: Any) -> Any:
        if isinstance(arg, tuple):
            return list(map(form, type_.fields, arg))
        return "tensor" if isinstance(type_, TensorType) else "shape" if isinstance(arg, list) else "scalar"

    params = [
        [p.name_hint, form(_entry_type(function, p), arg)]
        for p, arg in zip(function.params, args, strict=True)
    ]
    return b.graph, {"params": params, "result": form_of(result)}


def build_module(
    mod: IRModule,
    target: TargetLike | None,
    names: list[str] | None = None,
    *,
    ahead_of_time: _compiler.AheadOfTime | None = None,
    winograd: bool = True,
    weight_bits: tuple[int, int] = (0, 0),
    precision: str = "fp32",
    records: RecordsLike = None,
    **interface: object,
) -> BuiltModel:
    """Compiles the functions `names`, by default all that are not private."""
    functions = functions_of(mod)
    if names is None:
        graphs = {name: f for name, f in functions.items() if isinstance(f, Function)}
        public = [name for name, f in graphs.items() if not f.is_relax or "global_symbol" in f.attrs]
        names = sorted(
            {*public, *graphs.keys() & {"main"}} or graphs, key=lambda name: (name != "main", name)
        )
    if not names or not all(isinstance(functions.get(name), Function) for name in names):
        raise ArgumentError(f"the module has no function {' or '.join(names)} of Relay or Relax to build")
    chosen = Target(Target.current() or "llvm" if target is None else target)
    lowered = {name: lower_function(functions[name], functions) for name in names}
    interface["functions"] = {name: forms for name, (_, forms) in lowered.items()}
    executable = compile_graphs(
        {name: graph for name, (graph, _) in lowered.items()},
        chosen,
        winograd=winograd and PassContext.current().enables(PassInfo(3, "AlterOpLayout")),
        weight_bits=weight_bits,
        precision=precision,
        records=records,
        interface=json.dumps(interface),
        ahead_of_time=ahead_of_time,
    )
    return BuiltModel(executable._artifact, chosen)


class VMExecutable(Executable):
    """A compiled module, for a `VirtualMachine`, for `load`, or to export."""

    def __init__(self, mod: BuiltModel) -> None:
        super().__init__(mod._artifact, mod._target)
        self.mod = self.lib = mod

    def jit(self) -> BuiltModel:
        return self.mod

    def save(self) -> tuple[bytearray, BuiltModel]:
        """For `runtime.vm.Executable.load_exec`. The library holds the program too, so the code is empty."""
        return bytearray(), self.mod

    def export_library(self, path: Any = None, *args: Any, **kwargs: Any) -> None:
        self.mod.export_library(kwargs.pop("file_name", path), *args, **kwargs)

    def stats(self) -> str:
        """The functions and the kernels."""
        kernels = [kernel["name"] for kernel in self.report["kernels"]]
        return f"functions: {', '.join(self.mod.interface['functions'])}\nkernels: {', '.join(kernels)}"

    as_text = stats
