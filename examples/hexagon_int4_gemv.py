# mypy: ignore-errors
"""A float16 vector times 4-bit weights on a Hexagon DSP, in two kernels and in one, run in the simulator.

The plain way unpacks all the weights into VTCM, 8 MiB of them, and then multiplies. The fused kernel unpacks
each weight in a register, as it is needed. QEMU runs no HVX floating point, so the packets of those loops are
read from the DSP's own assembly. Packets are not time.
"""

import sys

import numpy as np

import tilewright as tw
from tilewright.contrib.hexagon.tools import inner_loops
from tilewright.script import tir as T

TARGET = "hexagon-v73"
SIZE = 2048
GROUPS = SIZE // 32  # A group of 32 columns shares a scale, and its weights fill 4 words.


def kernels(rows):
    Packed, Scales = T.Buffer((rows, SIZE // 8), "uint32"), T.Buffer((rows, GROUPS), "float16")
    Vector, Weights = T.Buffer(rows, "float16"), T.Buffer((rows, SIZE), "float16")

    @T.prim_func
    def unpack(packed: Packed, scales: Scales, weights: Weights):
        for k in T.parallel(rows):
            for word, place in T.grid(SIZE // 8, 8):
                level = T.Cast("float16", packed[k, word] >> T.Cast("uint32", place * 4) & T.uint32(15))
                weights[k, word * 8 + place] = (level - T.float16(7)) * scales[k, word // 4]

    @T.prim_func
    def gemv(x: Vector, weights: Weights, y: T.Buffer(SIZE, "float16")):
        for column, k in T.grid(SIZE, rows):
            with T.block("y"):
                j, r = T.axis.remap("SR", [column, k])
                with T.init():
                    y[j] = T.float16(0)
                y[j] += x[r] * weights[r, j]

    sch = tw.tir.Schedule(gemv)
    columns, depth = sch.get_loops("y")
    threads, tiles, pair, lanes = sch.split(columns, [4, None, 2, 64])
    steps, step = sch.split(depth, [None, 4])
    sch.reorder(threads, tiles, steps, pair, step, lanes)
    sch.parallel(threads)
    sch.unroll(pair)
    sch.unroll(step)
    sch.vectorize(lanes)
    sch.decompose_reduction("y", steps)

    @T.prim_func
    def fused(packed: Packed, scales: Scales, x: Vector, y: T.Buffer(SIZE, "float16")):
        # The lanes lie across the groups, as the scales do. Each thread takes one word of every group.
        for word in T.parallel(4):
            totals = T.alloc_buffer((8, GROUPS), "float16", scope="local")
            for place in T.unroll(8):
                for g in T.vectorized(GROUPS):
                    totals[place, g] = T.float16(0)
            for k in range(rows):
                for place in T.unroll(8):
                    for g in T.vectorized(GROUPS):
                        half = T.Cast("uint16", packed[k, g * 4 + word] >> T.Cast("uint32", place // 4 * 16))
                        level = half >> T.Cast("uint16", place % 4 * 4) & T.uint16(15)
                        # These bits are the float 1024 + level, which saves a conversion.
                        weight = T.reinterpret("float16", level | T.uint16(0x6400)) - T.float16(1024 + 7)
                        totals[place, g] += weight * (x[k] * scales[k, g])
            for g, place in T.grid(GROUPS, 8):
                y[g * 32 + word * 8 + place] = totals[place, g]

    return unpack, sch.mod["main"], fused


def packets_of(module, steps):
    """Of the loop that multiplies, which runs `steps` times in all."""
    (loop,) = (loop for loop in inner_loops(module) if "vmpy" in loop.text)
    assert not loop.has_scalar_floats
    return loop.packets, loop.packets * steps


def main(rows=SIZE):
    rng = np.random.default_rng(0)
    packed = rng.integers(0, 2**32, (rows, SIZE // 8), np.uint32)
    scales, x = (
        rng.uniform(0, 0.1, (rows, GROUPS)).astype(np.float16),
        rng.uniform(-1, 1, rows).astype(np.float16),
    )
    levels = (packed[:, :, None] >> np.arange(0, 32, 4, dtype=np.uint32) & 15).reshape(rows, SIZE)
    exact = x.astype(np.float64) @ ((levels - 7.0) * scales.repeat(32, 1))

    unpack, gemv, fused = (tw.build(kernel, target=TARGET) for kernel in kernels(rows))
    with tw.rpc.simulate(TARGET) as session:
        packed, scales, x = (tw.nd.array(each, session.device) for each in (packed, scales, x))
        weights = tw.nd.empty((rows, SIZE), "float16", session.device, "global.vtcm")
        results = [tw.nd.empty((SIZE,), "float16", session.device) for _ in range(2)]
        session.load_module(unpack)(packed, scales, weights)
        unpacking = session.counters()["packets"]
        session.load_module(gemv)(x, weights, results[0])
        session.load_module(fused)(packed, scales, x, results[1])
        errors = [np.abs(y.numpy() - exact).max() / np.abs(exact).max() for y in results]

    step = "{} packets a step of 512 weights, {:,} in all"
    print(f"unpack  {unpacking:,} packets, executed; scalar, into {rows * SIZE * 2:,} bytes of VTCM")
    print("gemv   ", step.format(*packets_of(gemv, rows * SIZE // 512)), f"; error {errors[0]:.1e}", sep=" ")
    print("fused  ", step.format(*packets_of(fused, rows * SIZE // 512)), f"; error {errors[1]:.1e}", sep=" ")
    return errors


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
