import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import Builder
from tool_programs import byte_product, doubling, doubling_intrinsic, matmul, network

import tilewright as tw
from tilewright import relax, relay, te, tir
from tilewright.script import relax as R


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Has the C compiler turn 3.25 into 3.5, in each kernel whose source has some word."""

    def in_kernels_with(word):
        script = tmp_path / "cc.sh"
        edit = f'grep -q {word} "$source" && sed -i \'s/3[.]25f/3.5f/g\' "$source"'
        script.write_text(f'for source; do :; done\n{edit}\nexec cc "$@" -O0\n')
        monkeypatch.setenv("CC", f"sh {script}")

    return in_kernels_with


@pytest.mark.parametrize("reference", ["onnxruntime", "ONNX", "interp"])
def test_a_right_model_agrees_with_each_reference(reference):
    found = tw.verify(network("batch")[0], reference=reference)
    assert found and found.checked == 3
    assert max(found.output_errors.values()) < 1e-5


def test_a_planted_fault_is_pinned_on_its_node(plant, cli):
    plant("multiply")
    onnx.save(network()[0], "model.onnx")
    found = json.loads(cli("verify", "model.onnx", "--target", "c", "--json", code=1).out)
    assert (found["agrees"], found["node"], found["kernel_nodes"]) == (
        False,
        "scale",
        ["first", "relu", "scale"],
    )
    assert found["difference"]["error"] == pytest.approx(0.25 / 3.25, rel=1e-4)


def test_a_fault_that_needs_fusion_is_pinned_on_its_kernel(plant):
    plant("conv_relu_multiply")
    found = tw.verify(network()[0], "c")
    assert (found.node, found.kernel) == ("scale", "conv_relu_multiply_0")
    assert "wrong only together" in str(found)


def test_a_fault_is_found_though_the_output_hides_it(plant):
    plant("multiply")
    b = Builder()
    scaled = b.Mul(b.input(4, 9), 3.25, name="scale")
    found = tw.verify(b.model(b.ArgMax(b.MatMul(scaled, b.weights(9, 5)))), "c")
    assert found.node == "scale"
    assert list(found.output_errors.values()) == [0]


def test_the_tolerance_follows_the_precision(cli):
    onnx.save(network()[0], "model.onnx")
    cli("verify", "model.onnx", "--precision", "BF16")
    assert (
        "Node 'first'"
        in cli("verify", "model.onnx", "--precision", "bf16", "--tolerance", "1e-5", code=1).out
    )


def test_bytes_may_be_a_step_off_on_the_simulated_dsp():
    model, feed = byte_product()
    assert tw.verify(model, "hexagon-v73", device="simulator", inputs=feed)


def test_a_model_with_a_branch_and_weights_in_another_file(tmp_path):
    b = Builder()
    x = b.MatMul(b.input(3, 40), b.weights(40, 40))
    chosen = b.If(
        b.given(True), then_branch=b.graph(lambda: [b.Exp(x)]), else_branch=b.graph(lambda: [b.Neg(x)])
    )
    onnx.save(b.model(b.Tanh(chosen)), tmp_path / "model.onnx", save_as_external_data=True)
    assert tw.verify(tmp_path / "model.onnx", "vulkan", inputs=b.feed).checked == 3


def test_the_step_that_changes_the_result_is_named():
    for factor in (2, 3):
        sch = tir.Schedule(doubling())
        i, j = sch.get_loops("y")
        outer, _ = sch.split(i, [None, 2])
        sch.tensorize(j, doubling_intrinsic(f"times{factor}", factor))
        sch.parallel(outer)
        found = tw.verify(sch)
        assert bool(found) == (factor == 2)
    assert found.step_text == sch.trace.insts[found.step - 1]
    assert "times3" in found.step_text
    assert found.difference.error == pytest.approx(0.5)


def staged_doubling(factor):
    """A schedule of TE, whose intrinsic multiplies by `factor`; and its arguments."""

    def doubled(*shape):
        x = te.placeholder(shape, name="x")
        return x, te.compute(shape, lambda *i: x[i] * 2, "y")

    def body(ins, outs):
        return tir.SeqStmt([tir.BufferStore(outs[0], ins[0][i] * factor, [i]) for i in range(8)])

    x, y = doubled(4, 8)
    s = te.create_schedule(y.op)
    copy = s.cache_read(x, "global", [y])
    outer, _ = s[y].split(y.op.axis[0], 2)
    s[copy].compute_at(s[y], outer)
    s[y].parallel(outer)
    views = {"offset_factor": 1}
    s[y].tensorize(y.op.axis[1], te.decl_tensor_intrin(doubled(8)[1].op, body, default_buffer_params=views))
    return s, [x, y]


def test_the_step_of_a_stage_that_changes_the_result_is_named(cli):
    s, args = staged_doubling(2)
    assert tw.verify(s, args=args)
    with pytest.raises(tw.ArgumentError, match="needs its arguments"):
        tw.verify(s)
    Path("stages.py").write_text("from test_verify import staged_doubling\ns, args = staged_doubling(3)\n")
    found = json.loads(cli("verify", "stages.py", "--json", code=1).out)
    assert found["step_text"].startswith("s[y].tensorize(")
    assert found["difference"]["error"] == pytest.approx(0.5)


@R.function
def scaled_product(x: R.Tensor(("n", 6), "float32"), w: R.Tensor((6, 4), "float32")):
    with R.dataflow():
        product = R.matmul(x, w)
        halves = R.split(R.tanh(product), 2, axis=1)
        scaled = R.multiply(halves[1], R.const(3.25, "float32"))
        result = (R.nn.softmax(R.add(scaled, halves[0])), halves)
        R.output(result)
    return result


def test_a_fault_in_a_module_of_relax_is_pinned_on_its_variable(plant):
    module, feed = (
        tw.IRModule({"main": scaled_product}),
        {"x": np.eye(3, 6, 1, dtype="f"), "w": np.eye(6, 4, dtype="f")},
    )
    before = module.script()
    assert len(tw.verify(module, inputs=feed).output_errors) == 3
    plant("multiply")
    found = tw.verify(module, "c", inputs=feed)
    assert found.node == "scaled" and "scaled" in found.kernel_nodes
    assert found.difference.error == pytest.approx(0.25 / 3.25, rel=1e-4)
    assert module.script() == before


def test_a_fault_in_a_branch_of_relay_is_pinned_on_the_branch(plant):
    x, flag = relay.var("x", shape=(3, 5)), relay.var("flag", shape=(), dtype="bool")
    shared = relay.nn.softmax(x)
    chosen = relay.If(flag, shared * relay.const(3.25), shared)
    module = tw.IRModule.from_expr(relay.Function([x, flag], relay.exp(chosen) + shared))
    plant("multiply")
    feeds = ({"x": np.eye(3, 5, dtype="f"), "flag": np.array(side)} for side in (True, False))
    assert [tw.verify(module, "c", inputs=feed).node for feed in feeds] == ["%1", None]


def test_a_users_wrong_kernel_in_a_module_is_pinned_on_its_call():
    sch = tir.Schedule(doubling())
    sch.tensorize(sch.get_loops("y")[1], doubling_intrinsic("times7", 7))
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorStructInfo((4, 8), "float32"))
    with builder.function("main", [x]):
        call = relax.call_tir(builder.add_func(sch.mod["main"], "double"), [R.exp(x)], x.struct_info)
        builder.emit_func_output(R.tanh(builder.emit(call, "doubled")))
    assert tw.verify(builder.get()).node == "doubled"


def test_a_new_layout_of_a_parameter_is_no_change():
    sch = tir.Schedule(matmul(columns=21))
    sch.transform_layout("c", "b", lambda k, j: (j // 8, k, j % 8))
    sch.transform_layout("c", "c", lambda i, j: (j, i))
    found = tw.verify(sch, reference="interp")
    assert found and list(found.output_errors) == ["c"]


def test_the_command_takes_a_file_with_a_schedule(cli):
    Path("kernel.py").write_text(
        "from tool_programs import doubling, doubling_intrinsic\n"
        "func = doubling()\n"
        "def schedule(sch):\n"
        "    sch.tensorize(sch.get_loops('y')[1], doubling_intrinsic('wrong', 5))\n"
    )
    assert "Step 2, sch.tensorize" in cli("verify", "kernel.py", code=1).out
    Path("kernel.py").write_text("func = 1 / 0")
    assert "ZeroDivisionError" in cli("verify", "kernel.py", code=1).err


@pytest.mark.parametrize("command", ["verify", "inspect", "profile --seconds=0.01", "tune --trials=1"])
def test_each_tool_takes_a_file_with_a_module(cli, command):
    Path("net.py").write_text(
        "import tilewright as tw, test_verify\nmod = tw.IRModule({'main': test_verify.scaled_product})\n"
    )
    assert ("lv4" if command == "verify" else "matmul") in cli(*command.split(), "net.py").out


def test_a_symbolic_kernel_needs_its_inputs():
    func = doubling((tw.te.var("n"),))
    with pytest.raises(tw.ArgumentError, match="give `inputs`"):
        tw.verify(func)
    assert tw.verify(func, inputs=[np.ones(5, np.float32), np.zeros(5, np.float32)])
