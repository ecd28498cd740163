"""A reduction over an extent that is 0 when the kernel runs gives what its init does."""

import numpy as np
import pytest

import tilewright as tw
from harness import TARGETS, call, check, matmul, nodes, whole_numbers
from tilewright import te, tir
from tilewright.script import tir as T


def check_depths(source, args=None):
    for target in TARGETS:
        kernel = tw.build(source, args, target=target)
        for depth in (0, 1, 6):
            a, b = whole_numbers(5, depth), whole_numbers(depth, 7)
            np.testing.assert_array_equal(
                call(kernel, a, b, np.full((5, 7), 99, "float32"))[2], a @ b, target
            )


def tiled(sch, i, j, k):
    (io, ii), (jo, ji), (ko, ki) = (sch.split(loop, [None, 4]) for loop in (i, j, k))
    sch.reorder(io, ko, jo, ki, ii, ji)
    sch.parallel(io)
    sch.unroll(ii)
    sch.vectorize(ji)


def in_a_cache(sch, i, j, k):
    sch.reverse_compute_at(sch.cache_write("C", 0, "local"), j)
    sch.compute_at(sch.cache_read("C", 0, "local"), k)


def in_an_outer_block(sch, i, j, k):
    outer, inner = sch.split(k, [None, 4])
    sch.reorder(outer, j, inner)
    sch.blockize(j)


def pipelined(sch, i, j, k):
    sch.compute_at(sch.cache_read("C", 0, "local"), i)
    sch.annotate(i, "software_pipeline_stage", [0, 1])
    sch.reorder(k, j)


SCHEDULES = {
    "plain": lambda sch, i, j, k: None,
    "outermost": lambda sch, i, j, k: sch.reorder(k, j, i),
    "in four parts": lambda sch, i, j, k: sch.split(k, [4, None]),
    "fused again": lambda sch, i, j, k: sch.fuse(*sch.split(k, [None, 4])),
    "decomposed": lambda sch, i, j, k: (sch.split(k, [None, 4]), sch.decompose_reduction("C", j)),
    "factored outside": lambda sch, i, j, k: sch.rfactor(sch.split(k, [None, 4])[0], 0),
    "factored inside": lambda sch, i, j, k: sch.rfactor(sch.split(k, [None, 4])[1], 0),
    "padded": lambda sch, i, j, k: sch.pad_einsum("C", [4, 4, 4]),
    "shared by threads": lambda sch, i, j, k: sch.bind(sch.split(k, [None, 4])[1], "threadIdx.x"),
    **{each.__name__: each for each in (tiled, in_a_cache, in_an_outer_block, pipelined)},
}


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_product_of_no_depth_is_zero(name):
    sch = tir.Schedule(te.create_prim_func(matmul(5, 7, te.var("n"))))
    SCHEDULES[name](sch, *sch.get_loops("C"))
    check_depths(sch.mod)


def test_a_stage_whose_threads_share_the_reduction():
    a, b, c = matmul(5, 7, te.var("n"))
    s = te.create_schedule(c.op)
    s[c].bind(s[c].split(c.op.reduce_axis[0], 4)[1], te.thread_axis("threadIdx.x"))
    check_depths(s, [a, b, c])


def test_the_automatic_schedule():
    x = te.placeholder((5, te.var("n")), name="X")
    k = te.reduce_axis((0, x.shape[1]), "k")
    func = te.create_prim_func([x, te.compute((5,), lambda i: te.sum(x[i, k], k, init=3.0), "Y")])
    result = call(tw.compile(func), whole_numbers(5, 0), np.full(5, 99, "float32"))[1]
    np.testing.assert_array_equal(result, np.full(5, 3))


@pytest.mark.parametrize("factors", [None, [None, 4], [2, 2], [1, 4]])
def test_only_the_first_row_of_a_triangle_is_empty(factors):
    @T.prim_func
    def below(X: T.Buffer((4, 4), "float32"), Y: T.Buffer((4,), "float32")):
        for i in range(4):
            for k in range(i):
                with T.block("Y"):
                    vi, vk = T.axis.remap("SR", [i, k])
                    with T.init():
                        Y[vi] = 0.0
                    Y[vi] = Y[vi] + X[vi, vk]

    sch = tir.Schedule(below)
    if factors:
        sch.blockize(sch.split(sch.get_loops("Y")[1], factors)[1])
    x = whole_numbers(4, 4)
    check(sch.mod, [x], np.tril(x, -1).sum(1))


def test_an_outer_block_and_a_predicate_on_the_elements():
    @T.prim_func
    def rows(x: T.handle, Y: T.Buffer((3, 2), "float32")):
        n = T.int32()
        X = T.match_buffer(x, (n, 2), "float32")
        for k, i in T.grid(n, 3):
            with T.block("outer"):
                vk, vi = T.axis.remap("RS", [k, i])
                T.where(i != 1)
                with T.init():
                    for j in range(2):
                        with T.block("start"):
                            vj = T.axis.spatial(2, j)
                            Y[vi, vj] = 0.0
                for j in range(2):
                    with T.block("add"):
                        vj = T.axis.spatial(2, j)
                        Y[vi, vj] = Y[vi, vj] + X[vk, vj]

    for func in (rows, tir.Schedule(rows).mod):
        check(func, [whole_numbers(0, 2)], np.float32([[0, 0], [99, 99], [0, 0]]))


def fused_with_a_spatial_loop(sch):
    sch.fuse(*sch.get_loops("Y"))


def with_its_start_computed_inside(sch):
    sch.compute_at("start", sch.get_loops("Y")[1])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("schedule", [fused_with_a_spatial_loop, with_its_start_computed_inside])
def test_loops_that_cannot_run_the_init_fail(schedule, target):
    x = te.placeholder((te.var("m"), te.var("n")), name="X")
    k = te.reduce_axis((0, x.shape[1]), "k")
    start = te.compute(x.shape[:1], lambda i: i.astype("float32"), "start")
    y = te.compute(start.shape, lambda i: te.sum(x[i, k], k, init=start[i]), "Y")
    sch = tir.Schedule(te.create_prim_func([x, y]))
    schedule(sch)
    kernel = tw.build(sch.mod, target=target)
    for shape in ((3, 2), (0, 0)):
        data = whole_numbers(*shape)
        result = call(kernel, data, np.zeros(shape[0], "float32"))[1]
        np.testing.assert_array_equal(result, data.sum(1) + np.arange(shape[0]))
    with pytest.raises(tw.Error, match='the reduction in "Y" has no terms'):
        call(kernel, whole_numbers(3, 0), np.zeros(3, "float32"))


@pytest.mark.parametrize("target", TARGETS)
def test_fused_loops_over_ragged_rows_fail_only_for_an_empty_row(target):
    @T.prim_func
    def count(L: T.Buffer((4,), "int32"), Y: T.Buffer((4,), "int32")):
        for i, k in T.grid(4, 4):
            with T.block("Y"):
                vi = T.axis.spatial(4, i)
                vk = T.axis.reduce(L[i], k)
                T.where(k < L[i])
                with T.init():
                    Y[vi] = 0
                Y[vi] = Y[vi] + vk + 1

    sch = tir.Schedule(count)
    sch.split(sch.fuse(*sch.get_loops("Y")), [None, 3])
    kernel = tw.build(sch.mod, target=target)
    np.testing.assert_array_equal(call(kernel, np.int32([1, 4, 2, 3]), np.int32([9] * 4))[1], [1, 10, 3, 6])
    with pytest.raises(tw.Error, match='the reduction in "Y" has no terms'):
        call(kernel, np.int32([1, 4, 0, 3]), np.int32([9] * 4))


def test_an_extent_that_is_surely_positive_costs_nothing():
    def stores(extent):
        x = te.placeholder((te.var("n"),), name="X")
        k = te.reduce_axis((0, extent(x.shape[0])), "k")
        func = te.create_prim_func([x, te.compute((3,), lambda i: te.sum(k * i, k), "Y")])
        return len(nodes(tw.lower(func)["main"], tir.BufferStore))

    assert stores(lambda n: 5) == stores(lambda n: n + 1) == stores(lambda n: n) - 1
