"""A half-precision product with weights of four bits, in parts and fused, scheduled as for a DSP."""

import numpy as np
import pytest

import tilewright as tw
from harness import call
from tilewright import tir
from tilewright.script import tir as T

N = 512


@T.macro
def unpack(packed, scales, weights):
    for row, column in T.grid(T.int64(N), T.int64(N)):
        with T.block("unpack"):
            r, c = T.axis.remap("SS", [row, column])
            shifted = T.shift_right(packed[r, c // T.int64(8)], T.Cast("uint32", c % T.int64(8) * T.int64(4)))
            weights[r, c] = (T.Cast("float16", shifted & T.uint32(15)) - T.float16(7)) * scales[r, c // 32]


@T.macro
def multiply(vector, weights, result):
    for batch, token, column, row in T.grid(1, 1, N, N):
        with T.block("multiply"):
            b, t, c, r = T.axis.remap("SSSR", [batch, token, column, row])
            with T.init():
                result[b, t, c] = T.float16(0)
            result[b, t, c] += vector[b, t, r] * weights[r, c]


Packed, Scales = T.Buffer((N, N // 8), "uint32"), T.Buffer((N, N // 32), "float16")
Vector, Weights = T.Buffer((1, 1, N), "float16"), T.Buffer((N, N), "float16")


@T.prim_func
def unpack_alone(packed: Packed, scales: Scales, weights: Weights):
    unpack(packed, scales, weights)


@T.prim_func
def multiply_alone(vector: Vector, weights: Weights, result: Vector):
    multiply(vector, weights, result)


@T.prim_func
def both(packed: Packed, scales: Scales, vector: Vector, result: Vector):
    weights = T.alloc_buffer((N, N), "float16", scope="global.vtcm")
    unpack(packed, scales, weights)
    multiply(vector, weights, result)


def schedule_unpack(func):
    sch = tir.Schedule(func)
    rows, columns = sch.get_loops("unpack")
    threads, _, pair, _ = sch.split(rows, [4, None, 2, 64])
    sch.split(columns, [None, 8])
    sch.parallel(threads)
    sch.unroll(pair)
    return sch.mod["main"]


def schedule_multiply(func):
    sch = tir.Schedule(func)
    *_, columns, rows = sch.get_loops("multiply")
    threads, tiles, pair, lanes = sch.split(columns, [4, None, 2, 64])
    outer, inner = sch.split(rows, [None, 4])
    sch.reorder(threads, tiles, outer, pair, inner, lanes)
    sch.parallel(threads)
    sch.unroll(pair)
    sch.vectorize(lanes)
    sch.decompose_reduction("multiply", outer)
    return sch.mod["main"]


random = np.random.default_rng(4)
PACKED = random.integers(0, 2**32, (N, N // 8), "uint32")
SCALES = random.uniform(0, 0.1, (N, N // 32)).astype("float16")
VECTOR = random.uniform(-1, 1, (1, 1, N)).astype("float16")
NIBBLES = (PACKED[:, :, None] >> np.arange(0, 32, 4, dtype="uint32") & 15).reshape(N, N)
WEIGHTS = (NIBBLES.astype("float16") - 7) * SCALES.repeat(32, 1)


def run(func, target, *inputs, like):
    return call(tw.build(func, target=target), *inputs, np.full_like(like, np.nan))[-1]


@pytest.mark.parametrize("target", ["llvm", "c", "interp"])
def test_unpacking_is_exact(target):
    np.testing.assert_array_equal(
        run(schedule_unpack(unpack_alone), target, PACKED, SCALES, like=WEIGHTS), WEIGHTS
    )


@pytest.mark.parametrize("is_fused", [False, True])
def test_the_product_is_the_interpreters_and_near_the_exact_one(is_fused):
    plain, inputs = (both, [PACKED, SCALES, VECTOR]) if is_fused else (multiply_alone, [VECTOR, WEIGHTS])
    func = schedule_multiply(schedule_unpack(plain) if is_fused else plain)
    reference = run(plain, "interp", *inputs, like=VECTOR)
    for target in ("llvm", "c"):
        np.testing.assert_array_equal(run(func, target, *inputs, like=VECTOR), reference)
    # Each step rounds a product and a partial sum, by at most half a unit in the last of eleven places.
    terms = VECTOR[0, 0, :, None].astype("float64") * WEIGHTS
    bound = 2.0**-11 * (np.abs(terms) + np.abs(terms.cumsum(0))).sum(0)
    assert (np.abs(reference[0, 0] - terms.sum(0)) <= bound).all()


@pytest.mark.parametrize("kernel", ["unpack", "multiply", "both"])
def test_the_dsp_is_about_as_close_to_float64_as_the_interpreter(kernel):
    weights = (NIBBLES - 7.0) * SCALES.repeat(32, 1)
    func, inputs, exact = {
        "unpack": (schedule_unpack(unpack_alone), [PACKED, SCALES], weights),
        "multiply": (
            schedule_multiply(multiply_alone),
            [VECTOR, WEIGHTS],
            VECTOR @ WEIGHTS.astype("float64"),
        ),
        "both": (schedule_multiply(schedule_unpack(both)), [PACKED, SCALES, VECTOR], VECTOR @ weights),
    }[kernel]
    poison = np.full(exact.shape, np.nan, "float16")
    with tw.rpc.simulate("hexagon-v73") as session:
        arrays = [tw.nd.array(each, session.device) for each in (*inputs, poison)]
        session.load_module(tw.build(func, target="hexagon-v73"))(*arrays)
        error = np.abs(arrays[-1].numpy() - exact).max()
    assert error <= 1.1 * np.abs(run(func, "interp", *inputs, like=poison) - exact).max()
