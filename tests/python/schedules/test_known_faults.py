"""Schedules to which other compilers have given a wrong answer."""

import contextlib

import numpy as np
import pytest

from harness import check, matmul, whole_numbers
from tilewright import te, tir


def row_sums(rows, columns):
    x = te.placeholder((rows, columns), name="X")
    k = te.reduce_axis((0, columns), "k")
    return x, te.compute((rows,), lambda i: te.sum(x[i, k], axis=k), "R")


def test_a_producer_inside_a_cut_tile_writes_nothing_past_the_end():
    x, r = row_sums(11, 5)
    y = te.compute((11,), lambda i: r[i], "Y")
    s = te.create_schedule(y.op)
    s[r].compute_at(s[y], s[y].split(y.op.axis[0], 4)[1])
    sch = tir.Schedule(te.create_prim_func([x, y]))
    sch.compute_at("R", sch.split(sch.get_loops("Y")[0], [None, 4])[1])
    for func in (s.to_prim_func([x, y]), sch.mod):
        check(func, [np.ones((11, 5), "float32")], np.full(11, 5, "float32"))


def test_a_write_cache_is_not_copied_out_before_its_reduction_ends():
    x = te.placeholder((4, 6, 4), name="X")
    k = te.reduce_axis((0, 6), "k")
    y = te.compute((4, 4), lambda i, j: te.sum(x[i, k, j], axis=k), "Y")
    sch = tir.Schedule(te.create_prim_func([x, y]))
    loops = zip(sch.get_loops("Y"), (2, 2, 3), strict=True)
    (io, ii), (jo, ji), (ko, ki) = (sch.split(loop, [None, factor]) for loop, factor in loops)
    sch.reorder(io, ko, jo, ii, ki, ji)
    copy = sch.cache_write("Y", 0, "local")
    with pytest.raises(tir.ScheduleError, match="no element is complete"):
        sch.reverse_compute_at(copy, jo)
    data = np.broadcast_to(np.arange(1, 7, dtype="float32")[:, None], (4, 6, 4))
    check(sch.mod, [data], np.full((4, 4), 21, "float32"))


def test_a_transpose_inlined_into_a_matmul():
    a, b, c = matmul(3, 5, 4)
    sch = tir.Schedule(te.create_prim_func([a, b, te.compute((5, 3), lambda i, j: c[j, i], "T")]))
    with contextlib.suppress(tir.ScheduleError):
        sch.reverse_compute_inline("T")
    x, y = whole_numbers(3, 4), whole_numbers(4, 5)
    check(sch.mod, [x, y], (x @ y).T)


@pytest.mark.parametrize("n", [5, 13])
def test_a_vectorised_guard_still_guards(n):
    x = te.placeholder((n,), name="X")
    y = te.compute((n,), lambda i: te.if_then_else(i > 0, x[i - 1], 0.0), "Y")
    s = te.create_schedule(y.op)
    s[y].vectorize(s[y].split(y.op.axis[0], 8)[1])
    sch = tir.Schedule(te.create_prim_func([x, y]))
    sch.vectorize(sch.split(sch.get_loops("Y")[0], [None, 8])[1])
    data = np.arange(1, n + 1, dtype="float32")
    for func in (s.to_prim_func([x, y]), sch.mod):
        check(func, [data], data - 1)


def test_a_decomposed_init_keeps_the_guard_of_its_threads():
    sch = tir.Schedule(te.create_prim_func(row_sums(6, 10)))
    i, k = sch.get_loops("R")
    block, thread = sch.split(i, [None, 4])
    sch.bind(block, "blockIdx.x")
    sch.bind(thread, "threadIdx.x")
    sch.decompose_reduction("R", k)
    check(sch.mod, [np.ones((6, 10), "float32")], np.full(6, 10, "float32"))
