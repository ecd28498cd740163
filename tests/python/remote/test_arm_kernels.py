"""Code for Arm: which instructions its inner loops have, and what it computes under QEMU."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import Builder, assert_same, run_onnxruntime

import tilewright as tw
from tilewright import rpc, te, tir
from tilewright._assembly import product_loops
from tilewright.tir.tensor_intrin import arm_cpu

NEON, DOTPROD, I8MM = (
    f"llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-{cpu}" for cpu in ("a53", "a76", "a710")
)
EACH_CPU = pytest.mark.parametrize("target", [NEON, DOTPROD, I8MM], ids=["neon", "dotprod", "i8mm"])
BYTE_PAIRS = list(itertools.product(["int8", "uint8"], repeat=2))


@pytest.fixture(scope="module")
def simulators():
    """Each has no more than its target's features, and so traps any other instruction."""
    with rpc.simulate(NEON) as neon, rpc.simulate(DOTPROD) as dotprod, rpc.simulate(I8MM) as i8mm:
        yield {NEON: neon, DOTPROD: dotprod, I8MM: i8mm}


def instructions_of(code):
    """The multiplications in the inner loops, none of which may spill."""
    loops = product_loops(code.get_source("asm"))
    assert [loop for loop in loops if loop.spills] == []
    return {name for loop in loops for name in loop.products}


def gemm(m, k, n, types, total, transposed=False):
    a, r = te.placeholder((m, k), types[0], "A"), te.reduce_axis((0, k))
    b = te.placeholder((n, k) if transposed else (k, n), types[1], "B")

    def element(i, j):
        return te.sum(a[i, r].astype(total) * (b[j, r] if transposed else b[r, j]).astype(total), r)

    return te.create_prim_func([a, b, te.compute((m, n), element, "C")])


def call(session, module, inputs, like):
    arrays = [tw.nd.array(array, session.cpu()) for array in (*inputs, np.full_like(like, 99))]
    session.load_module(module)(*arrays)
    return arrays[-1].numpy()


def random_bytes(dtype, *shape):
    return np.asarray(np.random.default_rng(sum(shape)).integers(0, 256, shape)).astype(dtype)


def test_spills_are_seen():
    loop = "f:\n.LBB0_1:\n\tldr\tq1, [sp, #16]\n\tfmla\tv0.4s, v1.4s, v2.4s\n\tb.ne\t.LBB0_1\n.Lfunc_end0:\n"
    assert product_loops(loop) == [("f", 3, {"fmla": 1}, 1)]


@EACH_CPU
def test_float_products_stay_in_registers(target):
    b = Builder()
    outputs = [b.MatMul(b.input(m, k), b.weights(k, n)) for m, k, n in [(128, 384, 256), (61, 67, 53)]]
    assert instructions_of(tw.compile(b.model(outputs), target)) == {"fmla"}
    assert instructions_of(tw.compile(gemm(256, 256, 256, ["float32"] * 2, "float32"), target)) == {"fmla"}


@EACH_CPU
def test_a_residual_block_and_attention(simulators, target):
    b = Builder()
    image = b.input(1, 16, 12, 12)
    image = b.Add(image, b.Relu(b.Conv(image, b.weights(16, 16, 3, 3), b.random(16), pads=[1] * 4)))
    image = b.MaxPool(b.Conv(image, b.weights(16, 1, 3, 3), group=16), kernel_shape=[2, 2], strides=[2, 2])
    tokens = b.LayerNormalization(b.Reshape(image, [16, 25]), b.random(25))
    scores = b.Softmax(b.MatMul(b.MatMul(tokens, b.weights(25, 25)), b.Transpose(tokens)))
    model = b.model([b.Erf(b.MatMul(scores, tokens)), b.GlobalAveragePool(image)])
    outputs = tw.load(tw.compile(model, target), simulators[target].device, threads=2).run(b.feed)
    assert_same(outputs, run_onnxruntime(model, b.feed))


@pytest.mark.parametrize(("target", "wanted"), [(NEON, "smlal"), (DOTPROD, "sdot"), (I8MM, "smmla")])
def test_quantised_models_are_exact(simulators, target, wanted):
    b, expected, outputs = Builder(), [], []
    for (x_type, w_type), (m, k, n) in zip(
        BYTE_PAIRS, [(32, 64, 48), (13, 75, 37), (1, 67, 5), (9, 37, 18)], strict=True
    ):
        x, w, zero = random_bytes(x_type, m, k), random_bytes(w_type, k, n), np.asarray(7, x_type)
        outputs.append(b.MatMulInteger(b.given(x), w, zero))
        expected.append((np.int32(x) - 7) @ np.int32(w))
    x, w, real = random_bytes("uint8", 1, 16, 7, 9), random_bytes("int8", 20, 16, 3, 3), Builder()
    outputs.append(b.ConvInteger(b.given(x), w, np.uint8(3), pads=[1] * 4))
    exact = real.Cast(real.Conv(np.float32(x) - 3, np.float32(w), pads=[1] * 4), to=TensorProto.INT32)
    executable = tw.compile(b.model(outputs), target)
    actual = tw.load(executable, simulators[target].device).run(b.feed)
    assert_same(actual, expected + run_onnxruntime(real.model(exact), {}))
    assert wanted in instructions_of(executable)


@pytest.mark.parametrize(
    ("target", "types", "shape", "wanted"),
    [
        (NEON, ("int8", "int8"), (16, 128, 16), "smlal"),
        (DOTPROD, ("int8", "int8"), (32, 64, 32), "sdot"),
        (DOTPROD, ("uint8", "uint8"), (13, 67, 21), "udot"),
        (DOTPROD, ("uint8", "int8"), (16, 128, 16), "sdot"),
        (DOTPROD, ("int8", "uint8"), (16, 128, 16), "udot"),
        (I8MM, ("int8", "int8"), (13, 77, 21), "smmla"),
        (I8MM, ("uint8", "uint8"), (16, 128, 16), "ummla"),
        (I8MM, ("uint8", "int8"), (17, 128, 16), "usmmla"),
        (I8MM, ("int8", "uint8"), (16, 128, 16), "usdot"),
    ],
)
def test_kernels_of_bytes_are_exact(simulators, target, types, shape, wanted):
    (m, k, n), transposed = shape, types[0] == "int8"
    a, b = random_bytes(types[0], m, k), random_bytes(types[1], k, n)
    module = tw.compile(gemm(m, k, n, types, "int32", transposed), target)
    expected = np.int32(a) @ np.int32(b)
    assert_same(
        [call(simulators[target], module, [a, b.T.copy() if transposed else b], expected)], [expected]
    )
    assert wanted in instructions_of(module)


@pytest.mark.parametrize(
    ("target", "total", "wanted"),
    [(NEON, "float32", "fmla\tv"), (DOTPROD, "float16", ".8h, v"), (I8MM, "float32", "fmlal")],
)
def test_products_of_halves(simulators, target, total, wanted):
    a, b = (np.float16(random_bytes("uint8", *shape) % 8) - 3 for shape in [(19, 33), (33, 40)])
    module = tw.compile(gemm(19, 33, 40, ["float16"] * 2, total), target)
    expected = (np.float64(a) @ b).astype(total)
    np.testing.assert_array_equal(call(simulators[target], module, [a, b], expected), expected)
    assert instructions_of(module) <= {"fmla", "fmlal"} and wanted in module.get_source("asm")


@EACH_CPU
def test_extremes_and_conversions_are_as_on_this_machine(simulators, target):
    b = Builder()
    values = np.float32([np.nan, np.inf, -np.inf, 3e9, -3e9, 300.7, -1.5, 0.5, 1e-40, 65520, 2.5])
    outputs = []
    for x in (b.given(values), b.Cast(b.given(values), to=TensorProto.FLOAT16)):
        outputs += [b.Relu(x), b.Min(x, b.Neg(x)), b.Round(x), b.Mul(x, x)]
        outputs += [b.Cast(x, to=code) for code in (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT32)]
    model = b.model(outputs)
    actual = tw.load(tw.compile(model, target), simulators[target].device).run(b.feed)
    for got, wanted in zip(actual, tw.load(tw.compile(model)).run(b.feed), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("name", "target", "byte", "total", "wanted"),
    [
        (arm_cpu.ARM_DOT_4x4_i8_NEON_INTRIN, NEON, "int8", "int32", "smull"),
        (arm_cpu.ARM_DOT_4x4_i8_SDOT_INTRIN, DOTPROD, "int8", "int32", "sdot"),
        (arm_cpu.ARM_DOT_4x4_u8_UDOT_INTRIN, DOTPROD, "uint8", "uint32", "udot"),
        (arm_cpu.ARM_DOT_4x4_u8_HDOT_INTRIN, DOTPROD, "uint8", "int32", "udot"),
    ],
)
def test_tensor_intrinsics(simulators, name, target, byte, total, wanted):
    x, w, k = te.placeholder((3, 64), byte), te.placeholder((2, 16, 4, 4), byte), te.reduce_axis((0, 64))
    y = te.compute(
        (3, 8),
        lambda i, j: te.sum(x[i, k].astype(total) * w[j // 4, k // 4, j % 4, k % 4].astype(total), k),
        "Y",
    )
    sch = tir.Schedule(te.create_prim_func([x, w, y]))
    (jo, ji), (ko, ki) = (sch.split(loop, [None, 4]) for loop in sch.get_loops("Y")[1:])
    sch.reorder(jo, ko, ji, ki)
    sch.decompose_reduction("Y", ko)
    sch.tensorize(ji, name)
    module, a, b = (
        tw.build(sch.mod, target=target),
        random_bytes(byte, 3, 64),
        random_bytes(byte, 2, 16, 4, 4),
    )
    expected = a.astype(total) @ b.transpose(1, 3, 0, 2).reshape(64, 8).astype(total)
    assert_same([call(simulators[target], module, [a, b], expected)], [expected])
    assert wanted in module.get_source("asm")


@pytest.mark.parametrize(("target", "scheme"), [(NEON, "int4"), (DOTPROD, "int4"), (I8MM, "int8")])
def test_weights_in_groups_and_attention_give_what_they_do_here(simulators, target, scheme):
    b = Builder()
    x = b.MatMul(b.input(11, 64, dims=["n", 64]), b.weights(64, 22))
    model = b.model(b.MatMul(b.Softmax(b.MatMul(x, b.input(22, 13))), b.input(13, 6)))
    executable = tw.compile(model, target, quantize=scheme)
    assert ("smlal" if target == NEON else "sdot") in executable.get_source("asm")
    expected = tw.load(tw.compile(model, quantize=scheme)).run(b.feed)
    assert_same(tw.load(executable, simulators[target].device).run(b.feed), expected)
