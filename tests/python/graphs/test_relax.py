"""The language of Relax, and the virtual machine."""

import numpy as np
import pytest
import references as ref
from references import assert_close, random

import tilewright as tw
from tilewright import relax, te, tir, topi
from tilewright.relax.transform.legalize_ops import adreno
from tilewright.script.parser import ir as I
from tilewright.script.parser import relax as R
from tilewright.script.parser import tir as T

# ruff: noqa: SIM108


@I.ir_module
class Layers:
    I.module_global_infos({"vdevice": [I.vdevice("llvm"), I.vdevice("llvm", 1, "global")]})

    @T.prim_func
    def doubled(a: T.handle, b: T.handle):
        n = T.int64()
        A, B = T.match_buffer(a, (n, 4), "float32"), T.match_buffer(b, (n, 4), "float32")
        for i, j in T.grid(n, 4):
            with T.block("B"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * T.float32(2)

    @R.function(private=True)
    def flat(x: R.Tensor(("rows", "columns"), "float32")) -> R.Tensor(("rows * columns",), "float32"):
        rows, columns = T.int64(), T.int64()
        return R.reshape(x, (rows * columns,))

    @R.function
    def main(x: R.Tensor(("n", 3), "float32", "llvm:0"), w: R.Tensor((3, 4), "float32")):
        n = T.int64()
        cls = Layers
        with R.dataflow():
            y: R.Tensor((n, 4), "float32") = R.nn.relu(R.matmul(x, w) + R.const(0.1))
            y = R.call_tir(cls.doubled, (R.to_vdevice(y, "llvm:1"),), out_sinfo=R.Tensor((n, 4), "float32"))
            left, right = R.split(y, 2, axis=1)
            z = cls.flat(left - right)
            R.output(y, z)
        return y, (z, R.shape_of(z))


@I.ir_module
class Control:
    @R.function
    def choose(flag: R.Tensor((), "bool"), x: R.Tensor(("n",), "float32")):
        if flag:
            y = R.concat([x, x])
        else:
            half = x * R.const(0.5)
            y = R.exp(half)
        return y

    @R.function
    def by_size(x: R.Tensor(("n", "n + 1"), "float32"), limit: R.Prim(value="most")):
        n, most = T.int64(), T.int64()
        if n > most:
            y = R.sum(x)
        else:
            y = R.max(x)
        return y

    @R.function
    def distinct(x: R.Tensor(ndim=1, dtype="int32"), shape: R.Shape(["rows"])):
        count, rows = T.int64(), T.int64()
        y = R.match_cast(R.unique(x), R.Tensor((count,), "int32"))
        return R.broadcast_to(y, (rows, count)), R.prim_value(count * 2)

    @R.function
    def grow(x: R.Tensor(("n",), "float32"), limit: R.Tensor((), "float32")) -> R.Tensor("float32", ndim=1):
        if R.sum(x) < limit:
            y = Control.grow(R.concat([x, x + R.const(1.0)]), limit)
        else:
            y = x
        return y

    @R.function
    def nested(x: R.Tensor((3,), "float32")):
        @R.function
        def shifted(y: R.Tensor((3,), "float32")):
            return y + x

        return shifted(shifted(x))


@I.ir_module
class Cache:
    @T.prim_func
    def append(cache: T.Buffer((6, 4), "float32"), row: T.Buffer((4,), "float32"), position: T.int64):
        for j in range(4):
            cache[position, j] = row[j]

    @R.function
    def step(cache: R.Tensor((6, 4), "float32"), row: R.Tensor((4,), "float32"), at: R.Shape(["p"])):
        p = T.int64()
        stored = R.call_tir_inplace(Cache.append, (cache, row), 0, R.Tensor((6, 4), "float32"), R.shape([p]))
        seen = R.strided_slice(stored, [0], [0], [p + 1], assume_inbound=True)
        return R.matmul(R.nn.softmax(R.matmul(seen, row)), seen)

    @R.function
    def maybe(cache: R.Tensor((6, 4), "float32"), row: R.Tensor((4,), "float32"), flag: R.Tensor((), "bool")):
        if flag:
            stored = R.call_tir_inplace(Cache.append, (cache, row, 1), 0, R.Tensor((6, 4), "float32"))
        else:
            stored = cache
        return R.call_tir_inplace(Cache.append, (stored, row, 3), 0, R.Tensor((6, 4), "float32"))


def machine(mod):
    return relax.VirtualMachine(relax.build(mod, "llvm"), tw.cpu())


@pytest.fixture(scope="module")
def control():
    return machine(Control)


@pytest.mark.parametrize("mod", [Layers, Control, Cache], ids=["layers", "control", "cache"])
def test_a_module_prints_as_script_and_parses_back(mod):
    parsed = tw.script.from_source(mod.script())
    tw.ir.assert_structural_equal(parsed, mod)
    assert parsed.script() == mod.script()
    assert relax.analysis.well_formed(parsed)


def test_long_constants_parse_back_exactly():
    x, weights = relax.Var("x", R.Tensor((40,), "float32")), random(40)
    function = relax.Function([x], x + relax.const(weights) + relax.const([np.inf, 0.1, -0.0, 1e-45] * 10))
    parsed = tw.script.from_source(function.script())
    assert_close(machine(parsed)["main"](weights), 2 * weights + [np.inf, 0.1, 0, 0] * 10)


def test_struct_info_follows_symbolic_sizes_through_calls():
    main = Layers["main"]
    n = main.params[0].struct_info.shape.values[0]
    matrix, (flat, _) = main.ret_struct_info.fields[0], main.ret_struct_info.fields[1].fields
    assert matrix == relax.TensorStructInfo((n, 4), "float32")
    assert flat == relax.TensorStructInfo((n * 2,), "float32")
    assert [size.value for size in main.params[1].struct_info.shape.values] == [3, 4]


def test_a_module_runs_after_its_pipeline_and_an_export(tmp_path):
    target = tw.target.Target("llvm")
    mod = relax.pipeline.get_default_pipeline(target)(Layers)
    tw.compile(mod, target, tir_pipeline=tir.get_default_tir_pipeline(target)).export_library(
        tmp_path / "m.so"
    )
    devices = [tw.cpu() for _ in mod.global_infos["vdevice"]]
    vm = relax.VirtualMachine(tw.runtime.load_module(tmp_path / "m.so"), devices)
    for rows in (1, 7):
        x, w = random(rows, 3), random(3, 4)
        vm.set_input("main", tw.nd.array(x), w=tw.runtime.tensor(w))
        vm.invoke_stateful("main")
        y, (z, shape) = vm.get_outputs("main")
        expected = 2 * (x @ w + 0.1).clip(0)
        assert_close([y, z], [expected, (expected[:, :2] - expected[:, 2:]).ravel()])
        assert shape == (2 * rows,)
    with pytest.raises(tw.ArgumentError, match="no function 'flat'"):
        vm["flat"]


def test_a_users_pipeline_goes_by_its_name():
    @I.ir_module
    class Scale:
        @R.function
        def main(x: R.Tensor((3,), "float32"), s: R.Tensor((3,), "float32")):
            return x * s

    @relax.register_pipeline("bind_scale")
    def bind_scale(scale=2):
        return relax.transform.BindParams("main", {"s": np.full(3, scale, "float32")})

    x = random(3)
    assert_close(machine(relax.get_pipeline("bind_scale", scale=5)(Scale))["main"](x), x * 5)
    vm = relax.VirtualMachine(relax.build(Scale, "llvm", pipeline="bind_scale"), tw.cpu())
    assert_close(vm["main"](x), x * 2)
    with pytest.raises(tw.ArgumentError, match="'zero' already"):
        relax.register_pipeline("zero")(bind_scale)


def test_branches(control):
    x, square = random(5), random(2, 3)
    assert_close(control["choose"](True, x), np.concatenate([x, x]))
    assert_close(control["choose"](tw.nd.array(np.array(False)), x), np.exp(x / 2))
    assert_close(control["by_size"](square, 1), square.sum())
    assert_close(control["by_size"](square, 2), square.max())


def test_sizes_that_come_from_data(control):
    rows, count = control["distinct"](np.array([5, 1, 5, 3], "int32"), tw.runtime.ShapeTuple([2]))
    assert (rows.numpy().tolist(), count) == ([[1, 3, 5], [1, 3, 5]], 6)


def test_functions_call_functions(control):
    assert control["grow"](np.ones(1, "float32"), 5.0).numpy().tolist() == [1, 2, 2, 3]
    assert_close(control["nested"](random(3)), 3 * random(3))


def test_wrong_arguments_are_named(control):
    for call, message in [
        (lambda: control["by_size"](random(2, 2), 1), r"n \+ 1"),
        (lambda: control["choose"](True), "takes 2 arguments, got 1"),
        (lambda: control["choose"](True, random(5, dtype="float64")), "'x'.*float64"),
        (lambda: control["choose"](True, "x"), "'x' must be a tensor"),
        (lambda: control["distinct"](random(2, dtype="int32"), [-1]), "cannot be negative"),
        (lambda: control.invoke_stateful("nested"), "call set_input first"),
        (lambda: control.get_outputs("nested"), "no outputs until"),
    ]:
        with pytest.raises(tw.Error, match=message):
            call()


def test_a_cache_stays_in_its_array_between_calls():
    vm, rows = machine(Cache), random(6, 4)
    cache = tw.nd.array(np.zeros((6, 4), "float32"))
    for p, row in enumerate(rows):
        assert_close(
            vm["step"](cache, tw.nd.array(row), [p]), ref.softmax(rows[: p + 1] @ row) @ rows[: p + 1]
        )
    assert_close(cache, rows)
    for flag, written in ((False, [3]), (True, [1, 3])):
        cache = tw.nd.array(np.zeros((6, 4), "float32"))
        assert vm["maybe"](cache, rows[0], flag) is cache
        assert np.flatnonzero(cache.numpy().any(1)).tolist() == written
    with pytest.raises(tw.InputError, match="updated in place"):
        vm["step"](np.zeros((4, 6), "float32").T, rows[0], [0])


def test_the_builder_makes_kernels_of_tensor_expressions():
    n = tir.Var("n", "int64")
    x, w = relax.Var("x", R.Tensor((n, 3), "float32")), random(4, 3)

    def running(a, scale):
        return te.compute(a.shape, lambda i: a[i] * scale + i.astype("float32"), name="running")

    builder = relax.BlockBuilder()
    with builder.function("main", [x]):
        with builder.dataflow():
            y = builder.emit_te(topi.nn.dense, x, relax.const(w))
            y = builder.emit_output(builder.emit_te(running, builder.emit(relax.op.flatten(y)), scale=2.0))
        builder.emit_func_output(y)
    mod = builder.get()
    assert isinstance(mod["dense"], tir.PrimFunc)
    assert y.struct_info == relax.TensorStructInfo((4 * n,), "float32")
    tw.ir.assert_structural_equal(tw.script.from_source(mod.script()), mod)
    assert_close(machine(mod)["main"](random(5, 3)), (random(5, 3) @ w.T).ravel() * 2 + np.arange(20))


def test_a_tensor_expression_may_use_the_graphs_own_sizes():
    n, m = tir.Var("n", "int64"), tir.Var("m", "int64")
    x, y = relax.Var("x", R.Tensor((n,), "float32")), relax.Var("y", R.Tensor((m,), "float32"))

    def joined(a, b):
        return te.compute((n + m,), lambda i: tir.if_then_else(i < n, a[i], b[i - n]))

    builder = relax.BlockBuilder()
    with builder.function("main", [x, y]):
        both = builder.emit_te(joined, x, y)
        builder.emit_func_output(both)
    assert_close(machine(builder.get())["main"](random(3), random(5)), np.append(random(3), random(5)))


def test_a_packed_call_finds_a_kernel_of_its_module_by_name():
    @R.function
    def main(x: R.Tensor(("n", 4), "float32")):
        return R.call_dps_packed("doubled", (x,), R.Tensor(("n", 4), "float32"))

    mod = tw.IRModule({"main": main, "doubled": Layers["doubled"]})
    assert_close(machine(mod)["main"](random(3, 4)), 2 * random(3, 4))


def test_registered_functions_fill_or_return_their_results():
    seen = []

    @tw.register_func("tests.reverse", override=True)
    def reverse(source, result):
        result.copyfrom(source.numpy()[::-1])

    tw.register_func("tests.total", lambda source: source.numpy().sum(), True)
    tw.register_func("tests.note", seen.append, True)

    @R.function(pure=False)
    def main(x: R.Tensor(("n",), "float32")):
        y = R.call_dps_packed("tests.reverse", (R.exp(x),), R.Tensor(("n",), "float32"))
        R.call_packed("tests.note", y)
        return R.call_pure_packed("tests.total", x, sinfo_args=R.Tensor((), "float32"))

    parsed = tw.script.from_source(main.script())
    assert_close(machine(parsed)["main"](random(5)), random(5).sum())
    assert_close(seen, [np.exp(random(5))[::-1]])


def test_pythons_logic_works_on_tensors():
    @R.function(pure=False)
    def main(x: R.Tensor((), "int32"), y: R.Tensor((), "int32")):
        R.assert_op(x >= 0, format="x is negative")
        return x if x == y + 1 or not x < 5 else y

    run = machine(main)["main"]
    assert [run(*pair).numpy() for pair in [(1, 2), (3, 2), (7, 2)]] == [2, 3, 7]
    with pytest.raises(tw.Error, match="x is negative"):
        run(-1, 2)


def test_legalized_operators_can_be_scheduled_and_otherwise_still_fuse():
    @I.ir_module
    class Dense:
        @R.function
        def main(x: R.Tensor(("n", 3), "float32"), w: R.Tensor((3, 4), "float32")):
            y = R.nn.relu(R.matmul(x, w))
            return R.concat((y, y * y), 1)

    legal = relax.transform.LegalizeOps()(Dense)
    assert {var.name_hint for var in legal} == {"main", "matmul", "relu", "multiply", "concat"}
    schedule = tir.Schedule(legal)
    schedule.work_on("matmul")
    schedule.parallel(schedule.get_loops(schedule.get_block("matmul"))[0])
    y = (random(5, 3) @ random(3, 4)).clip(0)
    for mod, kernels_given in [(legal, 0), (schedule.mod, 1), (tw.script.from_source(legal.script()), 4)]:
        built = relax.build(mod, "llvm")
        assert sum(kernel["name"].startswith("call_") for kernel in built.report["kernels"]) == kernels_given
        result = relax.VirtualMachine(built, tw.cpu())["main"](random(5, 3), random(3, 4))
        assert_close(result, np.concatenate([y, y * y], 1))


def test_a_users_pass_walks_and_rewrites_bindings():
    @relax.expr_functor.visitor
    class Names(relax.PyExprVisitor):
        def __init__(self):
            self.found = []

        def visit_call_(self, call):
            self.found.append(getattr(call.op, "name", None))

    @relax.expr_functor.mutator
    class Swap(relax.PyExprMutator):
        def visit_call_(self, call):
            call = self.visit_expr_post_order(call)
            is_chosen = getattr(call.op, "name", None) in ("relax.exp", "relax.nn.relu")
            return relax.op.abs(-call.args[0]) if is_chosen else call

    def swapped(mod, name):
        rewriter = Swap(mod)
        rewriter.builder_.update_func(mod.get_global_var(name), rewriter.visit_expr(mod[name]))
        return machine(rewriter.builder_.get())[name]

    names, x, w = Names(), random(5, 3), random(3, 4)
    names.visit_expr(Control["choose"])
    assert names.found == ["relax.concat", "relax.multiply", "relax.exp"]
    assert_close(swapped(Control, "choose")(False, x[0]), np.abs(x[0]) / 2)
    assert_close(swapped(Layers, "main")(x, w)[0], 2 * np.abs(x @ w + 0.1))


def test_a_convolution_in_blocks_legalizes_as_for_adreno():
    @R.function
    def main(x: R.Tensor((1, 2, 5, 5, 4), "float32"), w: R.Tensor((1, 8, 3, 3, 4), "float32")):
        return R.nn.conv2d(x, w, data_layout="NCHW4c", kernel_layout="OIHW4o")

    legalize = relax.transform.LegalizeOps({"relax.nn.conv2d": adreno.conv2d_NCHWc_OIHWo})
    parsed = tw.script.from_source(legalize(tw.IRModule({"main": main})).script())
    x, w = random(1, 2, 4, 5, 5), random(1, 4, 8, 3, 3)
    result = machine(parsed)["main"](np.moveaxis(x, 2, 4), np.moveaxis(w, 1, 4))
    assert_close(result, np.moveaxis(ref.conv2d(x.reshape(1, 8, 5, 5), w[0]), 1, 3)[None])


def test_passes_bind_parameters_and_choose_inference():
    @I.ir_module
    class Norm:
        @R.function
        def main(x: R.Tensor((2, "c"), "float32"), s: R.Tensor(("c",), "float32")):
            return R.nn.batch_norm(x, s, s, s, s, axis=1)[0]

    x, s = random(2, 3), np.abs(random(3))
    mod = relax.transform.BindParams("main", {"s": tw.nd.array(s)})(
        relax.transform.DecomposeOpsForInference()(Norm)
    )
    assert_close(machine(mod)["main"](x), (x - s) / np.sqrt(s + 1e-5) * s + s)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = R.matmul(x, x)", "relax.matmul: cannot multiply"),
        ("y: R.Tensor((3, 2), 'float32') = R.exp(x)", "expected R.Tensor"),
        ("with R.dataflow():\n        y = R.exp(x)", "not an output of its dataflow block"),
        ("if x:\n        y = x", "both sides"),
        ("for i in range(2):\n        y = x", "no statement of this kind"),
        ("y = R.unknown(x)", "no R.unknown"),
    ],
)
def test_a_mistake_in_a_script_has_a_place(body, message):
    with pytest.raises(tw.ScriptError, match=rf"<script>:\d: .*{message}"):
        tw.script.from_source(
            f"@R.function\ndef f(x: R.Tensor((2, 3), 'float32')):\n    {body}\n    return y"
        )


def test_an_integer_argument_must_fit_its_type():
    @R.function
    def main(x: R.Tensor((), "uint8")):
        return x + x

    vm = relax.VirtualMachine(relax.build(main, "llvm"), tw.cpu())
    assert vm["main"](100).numpy() == 200
    with pytest.raises(tw.InputError, match="256 does not fit"):
        vm["main"](256)
