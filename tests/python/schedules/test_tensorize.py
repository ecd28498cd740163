"""Tensor intrinsics, in both styles."""

import numpy as np
import pytest

from harness import check, check_matmul, matmul, nodes, whole_numbers
from tilewright import te, tir
from tilewright.script import tir as T

ROW_KERNELS = """
int row_update(float* c, const float* a, const float* b, int n, int k, int stride) {
  for (int p = 0; p < k; ++p)
    for (int j = 0; j < n; ++j) c[j] += a[p] * b[p * stride + j];
  return 0;
}
int row_reset(float* c, int n) {
  for (int j = 0; j < n; ++j) c[j] = 0;
  return 0;
}
"""


def row_intrinsic(n, depth, parts=3):
    a, b = te.placeholder((depth,), name="a"), te.placeholder((depth, n), name="b")
    k = te.reduce_axis((0, depth), "k")
    c = te.compute((n,), lambda j: te.sum(a[k] * b[k, j], axis=k), "c")
    strided = tir.decl_buffer(b.shape, name="b", offset_factor=1, strides=[te.var("stride"), 1])

    def implement(ins, outs):
        pointers = outs[0].access_ptr("rw"), ins[0].access_ptr("r"), ins[1].access_ptr("r")
        update = tir.Evaluate(tir.call_extern("int32", "row_update", *pointers, n, depth, ins[1].strides[0]))
        reset = tir.Evaluate(tir.call_extern("int32", "row_reset", outs[0].access_ptr("w"), n))
        whole = tir.SeqStmt([reset, update])
        return (whole, reset, update) if parts == 3 else whole

    return te.decl_tensor_intrin(c.op, implement, binds={b: strided})


def tensorized_rows(size, intrinsic, depth=None):
    a, b, c = matmul(*size)
    s = te.create_schedule(c.op)
    outer, inner = s[c].split(c.op.axis[1], 8)
    if depth:
        ko, ki = s[c].split(c.op.reduce_axis[0], depth)
        s[c].reorder(ko, inner, ki)
    s[c].tensorize(inner, intrinsic)
    s[c].pragma(outer, "import_c", ROW_KERNELS)
    return s.to_prim_func([a, b, c])


@pytest.mark.parametrize(("parts", "depth"), [(1, None), (3, None), (3, 4)])
def test_calls_do_the_work_of_a_stage(parts, depth):
    func = tensorized_rows((3, 16, 12), row_intrinsic(8, depth or 12, parts), depth)
    assert len(nodes(func, tir.Tensorized)) == 1
    check_matmul(func, 3, 16, 12, targets=["c", "interp"])


@pytest.mark.parametrize(
    ("size", "intrinsic", "depth", "message"),
    [
        ((3, 16, 12), (4, 12), None, r"extents \[8\], but the intrinsic's have \[4\]"),
        ((3, 15, 12), (8, 12), None, "may be cut"),
        ((3, 16, 12), (8, 4, 1), 4, "has no update"),
    ],
)
def test_an_intrinsic_that_does_not_fit_is_refused(size, intrinsic, depth, message):
    with pytest.raises(tir.ScheduleError, match=r"s\[C\].tensorize.*" + message):
        tensorized_rows(size, row_intrinsic(*intrinsic), depth)


def test_a_convolution_by_dot_products_of_bytes():
    x, y = te.placeholder((4,), "int8", "x"), te.placeholder((4,), "int8", "y")
    r = te.reduce_axis((0, 4))
    z = te.compute((1,), lambda _: te.sum(x[r].astype("int32") * y[r].astype("int32"), axis=r))

    def implement(ins, outs):
        p, q = (buffer.vload(0, "int8x4").astype("int32x4") for buffer in ins)
        dot = tir.reduce_lanes("add", p * q)
        return outs[0].vstore(0, dot), outs[0].vstore(0, 0), outs[0].vstore(0, outs[0].vload(0) + dot)

    image, weights = te.placeholder((9, 8), "int8"), te.placeholder((5, 3, 8), "int8")
    tap, channel = te.reduce_axis((0, 3)), te.reduce_axis((0, 8))
    term = lambda p, f: image[p + tap, channel].astype("int32") * weights[f, tap, channel].astype("int32")  # noqa: E731
    conv = te.compute((7, 5), lambda p, f: te.sum(term(p, f), axis=[tap, channel]))
    s = te.create_schedule(conv.op)
    s[s.cache_read(image, "local", [conv])].compute_at(s[conv], conv.op.axis[0])
    s[conv].tensorize(s[conv].split(channel, 4)[1], te.decl_tensor_intrin(z.op, implement))
    a, w = whole_numbers(9, 8, dtype="int8") * 31, whole_numbers(5, 3, 8, dtype="int8") * 31
    windows = np.lib.stride_tricks.sliding_window_view(a.astype("int32"), 3, 0)
    check(s, [a, w], np.einsum("pct,ftc->pf", windows, w), [image, weights, conv])


def test_scalars_of_a_description_stand_for_what_is_in_their_place():
    x, shift = te.placeholder((4,)), te.var("shift", "float32")
    y = te.compute((4,), lambda i: x[i] + shift)
    implement = lambda ins, outs, scalars: outs[0].vstore(0, ins[0].vload(0, "float32x4") + scalars[0])  # noqa: E731
    a = te.placeholder((3, 4))
    b = te.compute(a.shape, lambda i, j: a[i, j] + (i * i).astype("float32"))
    s = te.create_schedule(b.op)
    s[b].tensorize(b.op.axis[1], te.decl_tensor_intrin(y.op, implement, scalar_params=[shift]))
    data = whole_numbers(3, 4)
    check(s, [data], data + np.float32([[0], [1], [4]]), [a, b])


@T.prim_func
def tile_description(a: T.handle, b: T.handle, c: T.handle):
    A = T.match_buffer(a, (4, 4), offset_factor=1)
    B = T.match_buffer(b, (4, 4), offset_factor=1)
    C = T.match_buffer(c, (4, 4), offset_factor=1)
    with T.block("root"):
        T.reads(C[0:4, 0:4], A[0:4, 0:4], B[0:4, 0:4])
        T.writes(C[0:4, 0:4])
        for i, j, k in T.grid(4, 4, 4):
            with T.block("update"):
                vi, vj, vk = T.axis.remap("SSR", [i, j, k])
                C[vi, vj] = C[vi, vj] + A[vi, vk] * B[vk, vj]


@T.prim_func
def tile_implementation(a: T.handle, b: T.handle, c: T.handle):
    sa, sb, sc = T.int32(), T.int32(), T.int32()
    A = T.match_buffer(a, (4, 4), offset_factor=1, strides=[sa, 1])
    B = T.match_buffer(b, (4, 4), offset_factor=1, strides=[sb, 1])
    C = T.match_buffer(c, (4, 4), offset_factor=1, strides=[sc, 1])
    with T.block("root"):
        for i, k in T.grid(4, 4):
            C[i, 0:4] = C[i, 0:4] + T.Broadcast(A[i, k], 4) * B[k, 0:4]


tir.TensorIntrin.register("test.tile", tile_description, tile_implementation)


def tiled(func):
    sch = tir.Schedule(func)
    (io, ii), (jo, ji), (ko, ki) = (sch.split(loop, [None, 4]) for loop in sch.get_loops("C"))
    sch.reorder(io, jo, ko, ii, ji, ki)
    return sch, jo, ko, ii


def test_a_loop_is_tensorized():
    sch, _, ko, ii = tiled(te.create_prim_func(matmul(8, 12, 16)))
    sch.decompose_reduction("C", ko)
    sch.tensorize(ii, "test.tile")
    assert len(nodes(sch.mod["main"], tir.Tensorized)) == 1
    check_matmul(sch.mod, 8, 12, 16)


def test_an_outer_block_gets_caches_and_is_tensorized():
    sch, jo, ko, ii = tiled(te.create_prim_func(matmul(8, 12, 16)))
    block = sch.blockize(ii)
    sch.compute_at(sch.cache_read(block, 0, "local"), ko)
    sch.reverse_compute_at(sch.cache_write(block, 0, "local"), jo)
    sch.decompose_reduction(block, ko)
    sch.tensorize(block, "test.tile")
    check_matmul(sch.mod, 8, 12, 16)


def test_a_block_that_computes_something_else_is_refused():
    a, b, _ = matmul(8, 8, 8)
    k = te.reduce_axis((0, 8))
    c = te.compute((8, 8), lambda i, j: te.sum(a[i, k] * b[j, k], axis=k), "C")
    sch, _, _, ii = tiled(te.create_prim_func([a, b, c]))
    with pytest.raises(tir.ScheduleError, match=r"tensorize.*does not move like"):
        sch.tensorize(ii, "test.tile")
