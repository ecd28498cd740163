"""Schedules of stages, among them each kind that TVM's tutorials teach."""

import numpy as np
import pytest

import tilewright as tw
from harness import check, check_matmul, matmul, nodes, whole_numbers
from tilewright import te, tir

SIZES = pytest.mark.parametrize("size", [(32, 64, 16), (13, 37, 11)])


def bind(stage, **axes):
    tags = {"b": "blockIdx", "t": "threadIdx", "v": "vthread"}
    for name, axis in axes.items():
        stage.bind(axis, te.thread_axis(f"{tags[name[0]]}.{name[1]}"))


def extents(func):
    return [int(loop.extent) for loop in reversed(nodes(func, tir.For))]


def test_loop_primitives_give_the_loops_that_were_asked_for():
    a = te.placeholder((20, 12), name="A")
    b = te.compute(a.shape, lambda i, j: a[i, j] * 2, name="B")
    s = te.create_schedule(b.op)
    io, jo, ii, ji = s[b].tile(*b.op.axis, x_factor=5, y_factor=4)
    outer, inner = s[b].split(s[b].fuse(io, jo), nparts=2)
    s[b].reorder(ji, ii)
    s[b].parallel(outer)
    s[b].unroll(ji)
    s[b].pragma(inner, "note", 7)
    assert [axis.var for axis in s[b].leaf_iter_vars] == [outer.var, inner.var, ji.var, ii.var]
    func = s.to_prim_func([a, b])
    loops = nodes(func, tir.For)[::-1]
    assert extents(func) == [2, 6, 4, 5] and loops[1].annotations["pragma_note"] == 7
    assert (loops[0].kind, loops[2].kind) == (tir.ForKind.PARALLEL, tir.ForKind.UNROLLED)
    x = whole_numbers(20, 12)
    check(func, [x], x * 2)


@SIZES
def test_a_blocked_matmul_with_packed_weights_and_a_write_cache(size):
    m, n, depth = size
    a, b, _ = matmul(*size)
    packed = te.compute(
        (-(-n // 8), depth, 8), lambda p, k, q: te.if_then_else(p * 8 + q < n, b[k, p * 8 + q], 0.0), "packed"
    )
    k = te.reduce_axis((0, depth), "k")
    c = te.compute((m, n), lambda i, j: te.sum(a[i, k] * packed[j // 8, k, j % 8], axis=k), "C")
    s = te.create_schedule(c.op)
    cache = s.cache_write(c, "global")
    mo, no, _, ni = s[c].tile(*c.op.axis, 8, 8)
    s[cache].compute_at(s[c], no)
    mc, nc = s[cache].op.axis
    ko, ki = s[cache].split(s[cache].op.reduce_axis[0], factor=4)
    s[cache].reorder(ko, mc, ki, nc)
    s[cache].unroll(ki)
    s[cache].vectorize(nc)
    s[c].vectorize(ni)
    s[c].parallel(mo)
    s[packed].vectorize(packed.op.axis[2])
    s[packed].parallel(packed.op.axis[0])
    s[cache].prefetch(a, ko, 1)
    check_matmul(s, *size, [a, b, c])
    assert len(nodes(s.to_prim_func([a, b, c]), tir.Prefetch)) == 1


@SIZES
def test_a_gpu_matmul_with_caches_that_threads_fill_together(size):
    a, b, c = matmul(*size)
    s = te.create_schedule(c.op)
    shared = [s.cache_read(x, "shared", [c]) for x in (a, b)]
    local = [s.cache_read(x, "local", [c]) for x in shared]
    sums = s.cache_write(c, "local")
    by, y = s[c].split(c.op.axis[0], factor=8)
    bx, x = s[c].split(c.op.axis[1], factor=8)
    (vy, y), (vx, x) = (s[c].split(axis, nparts=2) for axis in (y, x))
    (ty, y), (tx, x) = (s[c].split(axis, nparts=2) for axis in (y, x))
    s[c].reorder(by, bx, vy, vx, ty, tx, y, x)
    bind(s[c], by=by, bx=bx, vy=vy, vx=vx, ty=ty, tx=tx)
    s[sums].compute_at(s[c], tx)
    ko, ki = s[sums].split(s[sums].op.reduce_axis[0], factor=4)
    s[sums].reorder(ko, ki, *s[sums].op.axis)
    for cache in local:
        s[cache].compute_at(s[sums], ki)
    for cache in shared:
        s[cache].compute_at(s[sums], ko)
        rows, _ = s[cache].split(cache.op.axis[0], nparts=2)
        columns, rest = s[cache].split(cache.op.axis[1], nparts=2)
        s[cache].vectorize(rest)
        bind(s[cache], ty=rows, tx=columns)
        s[cache].storage_align(cache.op.axis[0], 2, 1)
        s[cache].double_buffer()
    func = s.to_prim_func([a, b, c])
    check_matmul(func, *size, targets=["interp"])
    buffers = {x.buffer.name: x.buffer.scope() for x in nodes(func, tir.BufferStore)}
    assert buffers["A.shared"] == "shared" and buffers["B.shared.local"] == "local"


@pytest.mark.parametrize("shape", [(64, 32), (5, 37)])
def test_threads_share_out_a_factored_reduction(shape):
    n, m = te.var("n"), te.var("m")
    a = te.placeholder((n, m), name="A")
    k = te.reduce_axis((0, m), "k")
    b = te.compute((n,), lambda i: te.sum(a[i, k], axis=k), name="B")
    s = te.create_schedule(b.op)
    _, ki = s[b].split(k, factor=16)
    parts = s.rfactor(b, ki)
    x = whole_numbers(*shape)
    check(s, [x], x.sum(1), [a, b])

    bx, ty = s[b].split(s[b].op.axis[0], factor=32)
    bind(s[b], bx=bx, ty=ty)
    tx = te.thread_axis("threadIdx.x")
    s[b].bind(s[b].op.reduce_axis[0], tx)
    s[parts].compute_at(s[b], s[b].op.reduce_axis[0])
    s[b].set_store_predicate(tx.var.equal(0))
    check(s, [x], x.sum(1), [a, b], targets=["interp"])
    with pytest.raises(tir.ScheduleError, match="changes the answer"):
        s[b].set_store_predicate(n > 3)


def test_a_convolution_with_its_padding_inlined_and_its_epilogue_fused():
    image, weights = te.placeholder((3, 9, 10), name="image"), te.placeholder((8, 3, 3, 3), name="weights")
    inside = lambda y, x: tir.all(y >= 1, y < 10, x >= 1, x < 11)  # noqa: E731
    padded = te.compute((3, 11, 12), lambda c, y, x: te.if_then_else(inside(y, x), image[c, y - 1, x - 1], 0))
    rc, ry, rx = (te.reduce_axis((0, 3)) for _ in range(3))
    conv = te.compute(
        (8, 9, 10), lambda f, y, x: te.sum(padded[rc, y + ry, x + rx] * weights[f, rc, ry, rx], [rc, ry, rx])
    )
    relu = te.compute(conv.shape, lambda *i: te.max(conv(*i), 0))
    s = te.create_schedule(relu.op)
    te.schedule.AutoInlineInjective(s)
    f, y, x = relu.op.axis
    fo, fi = s[relu].split(f, 4)
    s[relu].reorder(fo, y, x, fi)
    rows = s[relu].fuse(fo, y)
    s[relu].parallel(rows)
    s[conv].compute_at(s[relu], rows)
    s[conv].reorder(ry, rx, rc, *conv.op.axis)
    s[conv].vectorize(conv.op.axis[2])
    x, w = whole_numbers(3, 9, 10), whole_numbers(8, 3, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    check(s, [x, w], np.maximum(np.einsum("cyxij,fcij->fyx", windows, w), 0), [image, weights, relu])
    assert s[padded].attach_type == 2


@SIZES
def test_a_write_cache_takes_the_layout_of_the_loops(size):
    a, b, c = matmul(*size)
    s = te.create_schedule(c.op)
    outer, inner = s[c].split(c.op.axis[1], 8)
    s[c].reorder(outer, c.op.axis[0], inner)
    cache = s.cache_write(c, "local")
    assert [int(dim) for dim in cache.shape] == [-(-size[1] // 8), size[0], 8]
    assert s[c].op.input_tensors == [cache] and s[c].origin_op == c.op and s[s[c].op] == s[c]
    check_matmul(s, *size, [a, b, c])


def test_a_stage_moves_until_it_is_lowered_and_takes_its_scope_from_the_threads():
    a = te.placeholder((40,), name="A")
    b = te.compute((40,), lambda i: a[i] + 1, name="B")
    c = te.compute((38,), lambda i: b[i] * b[i + 2], name="C")
    s = te.create_schedule(c.op)
    bx, tx = s[c].split(c.op.axis[0], 8)
    bind(s[c], bx=bx, tx=tx)
    x = whole_numbers(40)
    moves = [
        (lambda: s[b].compute_at(s[c], tx), ["local"]),
        (lambda: s[b].compute_at(s[c], bx), ["shared"]),
        (s[b].compute_inline, []),
        (s[b].compute_root, ["global"]),
        (lambda: s[b].set_scope("global.vtcm"), ["global.vtcm"]),
    ]
    for move, scopes in moves:
        move()
        func = s.to_prim_func([a, c])
        assert [store.buffer.scope() for store in nodes(func, tir.BufferStore)][:-1] == scopes
        check(func, [x], (x[:-2] + 1) * (x[2:] + 1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s, c, i, j, k: s[c].parallel(k), r"s\[C\].parallel: `k` is a loop of the reduction"),
        (lambda s, c, i, j, k: s[c].vectorize(s[c].fuse(j, k)), r"s\[C\].vectorize: .* reduction"),
        (lambda s, c, i, j, k: s[c].fuse(i, k), "`k` must be the loop just inside `i`"),
        (lambda s, c, i, j, k: s[c].split(i, 0), "must be positive"),
        (lambda s, c, i, j, k: s[c].split(i), "either a factor or nparts"),
        (lambda s, c, i, j, k: s[c].tile(i, i, 2, 2), "`i` has been split"),
        (lambda s, c, i, j, k: s[c].reorder(i, j, i), "named twice"),
        (lambda s, c, i, j, k: s[c].compute_inline(), "no reduction"),
        (lambda s, c, i, j, k: s[c].compute_at(s[c], i), "inside this stage"),
        (lambda s, c, i, j, k: s.rfactor(c, i), "not a loop of a reduction"),
        (lambda s, c, i, j, k: s.cache_read(c, "local", [c]), "does not read C"),
        (lambda s, c, i, j, k: s[matmul(1, 1, 1)[2]], "not part of this schedule"),
    ],
)
def test_a_refused_step_leaves_the_schedule_good(mistake, message):
    a, b, c = matmul(4, 5, 6)
    s = te.create_schedule(c.op)
    with pytest.raises(tir.ScheduleError, match=message):
        mistake(s, c, *c.op.axis, *c.op.reduce_axis)
    check_matmul(s, 4, 5, 6, [a, b, c], targets=["interp"])


def test_lowering_refuses_what_would_change_the_answer():
    a = te.placeholder((8,), name="A")
    b = te.compute((8,), lambda i: a[i] + 1, name="B")
    c, d = (te.compute((4,), lambda i, at=at: b[i + at], name=name) for name, at in (("C", 0), ("D", 4)))
    s = te.create_schedule([c.op, d.op])
    s[b].compute_at(s[c], c.op.axis[0])
    with pytest.raises(tir.ScheduleError, match=r"s\[B\].compute_at.*reads B outside"):
        tw.build(s, [a, c, d])
    s[b].compute_inline()
    with pytest.raises(tir.ScheduleError, match=r"s\[B\].compute_inline.*B is a result"):
        tw.build(s, [a, b, c, d])


def test_a_primitive_that_is_not_offered_says_so():
    *_, c = matmul(4, 4, 4)
    with pytest.raises(tw.UnsupportedError, match="transform_layout of a stage is not offered"):
        te.create_schedule(c.op)[c].transform_layout(lambda i, j: [j, i])
