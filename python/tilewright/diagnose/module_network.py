"""The function "main" of a module of Relay or Relax, opened and cut for `verify`."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from .._frontend.build import functions_of
from .._frontend.expr import (
    BindingBlock,
    Call,
    Expr,
    Function,
    If,
    SeqExpr,
    Tuple,
    TupleGetItem,
    Var,
    VarBinding,
)
from .._frontend.infer import type_of
from .._frontend.lower import _eager_parts
from .._frontend.traverse import post_order, rewrite
from .._frontend.types import TensorType, TupleType, Type
from ..errors import ArgumentError
from ..ir import IRModule
from .networks import Arrays, Network, Node


def _input_names(name: str, type_: Type) -> Iterator[str]:
    if not isinstance(type_, TupleType):
        yield name
        return
    for n, field in enumerate(type_.fields):
        yield from _input_names(f"{name}.{n}", field)


class ModuleNetwork(Network):
    """A node is a call, a branch or a field of a tuple. It has its variable's name, or else %0, %1 and so on.

    An expression is evaluated once, however many variables stand for it. So each node gets a binding of its
    own, which names it in the compile report, and the function's own bindings stay as they are.
    """

    def __init__(self, module: IRModule) -> None:
        self._module, functions = module, functions_of(module)
        if not isinstance(main := functions.get("main"), Function):
            raise ArgumentError('verify takes a module with a function "main" of Relay or Relax')
        self._main = main
        type_of(main, functions)
        self._inputs = {p: list(_input_names(p.name_hint, p.checked_type)) for p in main.params}
        self._exprs: dict[str, Expr] = {}
        self._names: dict[Expr, str] = {}
        self._bindings: list[VarBinding] = []
        self._values: dict[Expr, Expr] = {}
        body = main.body
        while isinstance(body, SeqExpr):
            for binding in body.bindings:
                self._name_nodes(binding.value, binding.var.name_hint)
                self._bindings.append(binding)
                self._values[binding.var] = binding.value
            body = body.body
        self._name_nodes(body)
        self.outputs = list(dict.fromkeys(self._tensors_in(body)))
        if not self.outputs:
            raise ArgumentError('the function "main" computes no tensor')
        self.nodes = list(map(self._node, self._names))
        self.hidden = {name for name, e in self._exprs.items() if not isinstance(e.checked_type, TensorType)}

    def _name_nodes(self, root: Expr, root_name: str | None = None) -> None:
        for expr in post_order(root, _eager_parts, self._names):
            if not isinstance(expr, Call | If | SeqExpr | TupleGetItem):
                continue
            name = root_name if root_name and expr is root else f"%{len(self._names)}"
            while name in self._exprs or any(name in names for names in self._inputs.values()):
                name += "'"
            self._exprs[name], self._names[expr] = expr, name
            self._bindings.append(VarBinding(Var(name), expr))

    def _tensors_in(self, result: Expr) -> Iterator[str]:
        while result in self._values:
            result = self._values[result]
        if isinstance(type_ := result.checked_type, TupleType):
            for n in range(len(type_.fields)):
                self._name_nodes(field := result[n])
                yield from self._tensors_in(field)
        elif isinstance(type_, TensorType) and result in self._names:
            yield self._names[result]

    def _node(self, expr: Expr) -> Node:
        def parts(each: Expr) -> Sequence[Expr]:
            if each in self._values:
                return [self._values[each]]
            return each.parts() if each is expr or each not in self._names else ()

        reads: list[str] = []
        for each in post_order(expr, parts):
            if each is not expr:
                reads += [self._names[each]] if each in self._names else self._inputs.get(each, [])  # type: ignore[call-overload]
        operator = expr.operator.name if isinstance(expr, Call) and expr.operator else ""
        return Node(self._names[expr], operator, reads, [self._names[expr]], is_opaque=not operator)

    def _with_main(self, params: Sequence[Var], body: Expr) -> IRModule:
        """Its other functions are private, so that only "main" is compiled."""
        module = self._module.clone()
        for name, function in functions_of(module).items():
            if isinstance(function, Function):
                module[name] = function.without_attr("global_symbol")
        module["main"] = type(self._main)(params, body, attrs=self._main.attrs)
        return module

    def _body(self, tensors: Collection[str]) -> SeqExpr:
        return SeqExpr([BindingBlock(self._bindings)], Tuple([self._exprs[name] for name in tensors]))

    def node_named(self, label: str) -> str:
        return label.partition(" = ")[0]

    def showing(self, tensors: Collection[str]) -> IRModule:
        return self._with_main(self._main.params, self._body(dict.fromkeys([*self.outputs, *tensors])))

    def cut(self, values: Arrays) -> IRModule:
        given = {name: Var(name, TensorType(array.shape, array.dtype.name)) for name, array in values.items()}
        body, computed = self._body(()), {}
        originals = post_order(body)

        def replace(rebuilt: Expr) -> Expr:
            name = self._names.get(next(originals), "")
            computed[name] = rebuilt
            return given.get(name, rebuilt)

        blocks = rewrite(body, replace).blocks
        results = Tuple([computed[name] for name in values])
        return self._with_main([*self._main.params, *given.values()], SeqExpr(blocks, results))

    def choose_reference(self, given: str | None) -> str:
        if given in ("onnxruntime", "onnx"):
            raise ArgumentError(
                f"{given} cannot run a module; the reference is a target, such as interp or cpu"
            )
        return given or "interp"
