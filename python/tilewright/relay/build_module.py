"""`build`, the library that it gives, and `create_executor`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from .._compiler import AheadOfTime
from .._frontend.build import as_module, build_module, with_params
from .._frontend.expr import Expr, Function, as_expr
from .._frontend.module import BuiltModel
from .._frontend.passes import infer_types
from .._frontend.traverse import bind
from .._frontend.traverse import bind_params as bind_params_by_name
from ..errors import ArgumentError
from ..ir import GlobalVar, IRModule
from ..runtime import NDArray, cpu
from ..runtime.executor import fingerprint
from ..runtime.vm import VirtualMachine
from ..target.target import Target, TargetLike
from .backend import Executor, Runtime

__all__ = ["ExecutorFactory", "bind_params_by_name", "build", "create_executor", "optimize"]

_Params = Mapping[str, object] | None


class ExecutorFactory:
    """What `build` gives. `factory["default"](device)` is what `GraphModule` and `AotModule` take."""

    def __init__(self, lib: BuiltModel, ir_mod: IRModule, target: Target, executor: Executor) -> None:
        self.lib = self.module = lib
        self.ir_mod, self.target, self.executor = ir_mod, target, executor
        self.libmod_name = lib.entry_name
        self.export_library = lib.export_library

    def __getitem__(self, name: str) -> Any:
        return self.lib[name]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.get_graph_json(), self.get_lib(), self.get_params()))

    def _file(self) -> str:
        """For `load`."""
        return self.lib._artifact.path()

    def get_lib(self) -> BuiltModel:
        return self.lib

    def get_params(self) -> dict[str, NDArray]:
        """None are left to load, since the library holds them."""
        return {}

    def get_graph_json(self) -> str:
        """Lists the inputs, and the kernel of each call. The program that joins them is in the library."""
        inputs = [
            {"op": "null", "name": name} for name, _ in self.lib.interface["functions"]["main"]["params"]
        ]
        calls = [
            {"op": "tvm_op", "name": kernel["name"], "attrs": {"func_name": kernel["name"]}}
            for kernel in self.lib.report["kernels"]
            for _ in range(kernel["calls"])
        ]
        graph = {"nodes": inputs + calls, "arg_nodes": list(range(len(inputs)))}
        return json.dumps({**graph, "functions": self.lib.interface["functions"]}, indent=2)

    get_executor_config = get_graph_json
    graph_json, params = property(get_graph_json), property(get_params)


def build(
    ir_mod: object,
    target: TargetLike | None = None,
    target_host: TargetLike | None = None,
    executor: Executor | None = None,
    runtime: Runtime | None = None,
    workspace_memory_pools: None = None,
    constant_memory_pools: None = None,
    params: _Params = None,
    mod_name: str = "default",
) -> ExecutorFactory:
    """Compiles the function "main", with `params` as constants. The host of the AOT executor is llvm or c."""
    executor = executor or Executor("graph")
    if not isinstance(executor, Executor) or not isinstance(runtime, Runtime | None):
        raise ArgumentError("executor and runtime are an Executor and a Runtime of relay.backend")
    if isinstance(target, Mapping) and len(target) == 1 and "kind" not in target:
        (target,) = target.values()  # By the kind of device.
    chosen = Target(Target.current() or "llvm" if target is None else target, target_host)
    source = as_module(ir_mod)
    mod, ahead_of_time = with_params(source, params), None
    if executor.name == "aot":
        has_c_host = (chosen.host or chosen).kind.name == "c"
        ahead_of_time = AheadOfTime(str(mod_name), has_c_host, executor.attrs.get("interface-api") == "c")
    used = {param.name_hint for param in getattr(source["main"], "params", ())}
    given = {str(getattr(key, "name_hint", key)): value for key, value in (params or {}).items()}
    built_in = {key: fingerprint(getattr(x, "array", x)) if key in used else None for key, x in given.items()}
    lib = build_module(
        mod, chosen, ["main"], ahead_of_time=ahead_of_time, name=str(mod_name), built_in=built_in
    )
    return ExecutorFactory(lib, source, chosen, executor)


def optimize(
    mod: object, target: TargetLike | None = None, params: _Params = None
) -> tuple[IRModule, dict[str, Any]]:
    """Binds `params` and checks the types. The rest is done in `build`."""
    return infer_types(with_params(mod, params)), {}


class _Evaluator:
    def __init__(self, kind: str, mod: IRModule, device: object, target: TargetLike) -> None:
        self.kind, self.mod, self.device, self.target = kind, mod, device, target

    def evaluate(self, expr: object = None, binds: Mapping[Any, object] | None = None) -> Any:
        """For a function, by default "main", a Python function. For any other expression, its value."""
        if expr is None or isinstance(expr, GlobalVar):
            expr = self.mod[expr or "main"]
        body: Expr = bind(expr, binds) if binds else as_expr(expr)
        mod = self.mod.clone()
        mod["main"] = body if isinstance(body, Function) else Function([], body)
        lib = build(mod, self.target, executor=Executor("aot" if self.kind == "aot" else "graph"))
        run = VirtualMachine(lib, self.device).run
        return run if isinstance(body, Function) else run()


def create_executor(
    kind: str = "debug",
    mod: IRModule | None = None,
    device: object = None,
    target: TargetLike = "llvm",
    params: _Params = None,
) -> _Evaluator:
    """Its method `evaluate` compiles and runs. The kinds are debug, graph, vm and aot."""
    if kind not in ("debug", "graph", "vm", "aot"):
        raise ArgumentError(f"there is no executor {kind!r}; they are debug, graph, vm and aot")
    return _Evaluator(kind, IRModule() if mod is None else with_params(mod, params), device or cpu(), target)
