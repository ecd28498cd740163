"""`tir.Schedule`: each primitive's effect, the look-ups, and the refusals."""

import numpy as np
import pytest

import tilewright as tw
from harness import check, check_matmul, matmul, nodes, whole_numbers
from tilewright import te, tir
from tilewright.script import tir as T


def matmul_schedule(m, n, k):
    return tir.Schedule(te.create_prim_func(matmul(m, n, k)))


def dense_relu(m, n, k):
    a, b, c = matmul(m, n, k)
    scaled = te.compute(c.shape, lambda i, j: c[i, j] * 2, "scaled")
    return te.create_prim_func([a, b, te.compute(c.shape, lambda i, j: te.max(scaled[i, j], 0), "relu")])


def check_dense_relu(sch, m, n, k):
    a, b = whole_numbers(m, k), whole_numbers(k, n)
    check(sch.mod, [a, b], np.maximum(a @ b * 2, 0))


def names(sch, blocks):
    return [sch.get(block).name_hint for block in blocks]


def extents(sch, block):
    return [int(sch.get(loop).extent) for loop in sch.get_loops(block)]


def test_look_ups():
    sch = tir.Schedule(dense_relu(4, 5, 6))
    root, scaled = sch.get_block("root"), sch.get_block("scaled", func_name="main")
    assert names(sch, sch.get_child_blocks(root)) == ["C", "scaled", "relu"]
    assert names(sch, sch.get_producers(scaled)) == ["C"] and names(sch, sch.get_consumers(scaled)) == [
        "relu"
    ]
    assert names(sch, sch.get_output_blocks(root)) == ["relu"] and extents(sch, "C") == [4, 5, 6]
    assert names(sch, sch.get_child_blocks(sch.get_loops(scaled)[0])) == ["scaled"]
    assert [axis.iter_type for axis in sch.get(sch.get_block("C")).iter_vars] == [0, 0, 2]
    with pytest.raises(tir.ScheduleError, match='no block "D"; the blocks are "C", "scaled", "relu"'):
        sch.get_block("D")


@pytest.mark.parametrize("size", [(16, 32, 8), (7, 19, 5)])
def test_a_tiled_matmul_with_its_epilogue(size):
    sch = tir.Schedule(dense_relu(*size))
    sch.reverse_compute_inline("relu")
    i, j, k = sch.get_loops("C")
    (io, ii), (jo, ji) = sch.split(i, [None, 4]), sch.split(j, [None, 8])
    sch.reorder(io, jo, k, ii, ji)
    sch.reverse_compute_at("scaled", jo)
    sch.compute_at(sch.cache_read("C", 1, "local"), k)
    sch.set_scope("C", 0, "local")
    sch.vectorize(ji)
    sch.unroll(ii)
    sch.parallel(sch.fuse(io, jo))
    init = sch.decompose_reduction("C", k)
    assert names(sch, [init, "C"]) == ["C_init", "C_update"]
    check_dense_relu(sch, *size)


@pytest.mark.parametrize("size", [(16, 16, 8), (11, 13, 7)])
def test_a_gpu_matmul_with_caches_that_threads_fill_together(size):
    sch = matmul_schedule(*size)
    copy = sch.cache_write("C", 0, "local")
    i, j, k = sch.get_loops("C")
    (by, ty, y), (bx, tx, x) = sch.split(i, [None, 2, 4]), sch.split(j, [None, 2, 4])
    ko, ki = sch.split(k, [None, 4])
    sch.reorder(by, bx, ty, tx, ko, ki, y, x)
    sch.reverse_compute_at(copy, tx)
    sch.bind(by, "blockIdx.y")
    sch.bind(bx, "blockIdx.x")
    sch.bind(sch.fuse(ty, tx), "threadIdx.x")
    for operand in (0, 1):
        cache = sch.cache_read("C", operand, "shared")
        sch.compute_at(cache, ko)
        assert np.prod(extents(sch, cache)[-2:]) == 32
        _, threads, lanes = sch.split(sch.fuse(*sch.get_loops(cache)[-2:]), [None, 4, 2])
        sch.vectorize(lanes)
        sch.bind(threads, "threadIdx.x")
        sch.storage_align(cache, 0, axis=-2, factor=4, offset=1)
    sch.decompose_reduction("C", ko)
    check_matmul(sch.mod, *size, targets=["interp"])


def test_rfactor_and_a_vectorised_reduction():
    sch = matmul_schedule(3, 4, 21)
    _, inner = sch.split(sch.get_loops("C")[2], [None, 8])
    parts = sch.rfactor(inner, factor_axis=-1)
    sch.vectorize(sch.get_loops(parts)[-1])
    last = sch.get_loops("C")[-1]
    sch.decompose_reduction("C", last)
    sch.vectorize_reduction(last)
    check_matmul(sch.mod, 3, 4, 21)


def test_reindex_and_padding_give_whole_tiles():
    sch = matmul_schedule(5, 7, 9)
    copies = [sch.reindex("C", choice) for choice in (("read", 0), ("read", 1), ("write", 0))]
    assert extents(sch, copies[1]) == [7, 9]
    sch.pad_einsum("C", [4, 4, 4])
    assert extents(sch, "C") == [8, 8, 12]
    check_matmul(sch.mod, 5, 7, 9)


def test_layouts_of_buffers_and_blocks():
    sch = tir.Schedule(dense_relu(6, 10, 4))
    sch.transform_layout("C", ("write", 0), lambda i, j: (j // 4, i, j % 4), pad_value=0)
    sch.transform_block_layout("scaled", lambda i, j: (j, i // 3, i % 3))
    assert extents(sch, "scaled") == [10, 2, 3]
    check_dense_relu(sch, 6, 10, 4)

    sch = matmul_schedule(3, 4, 5)
    sch.transform_layout("C", "B", tir.IndexMap.from_func(lambda k, j: (j, k)))
    a, b = whole_numbers(3, 5), whole_numbers(4, 5)
    check(sch.mod, [a, b], a @ b.T)


def test_index_maps():
    blocked = tir.IndexMap.from_func(lambda i, j: (i // 4, j, i % 4))
    assert [int(x) for x in blocked.map_indices([6, 1])] == [1, 1, 2]
    assert [int(x) for x in blocked.map_shape([10, 3])] == [3, 3, 4]
    assert blocked.inverse([8, 3]).is_equivalent_to(tir.IndexMap.from_func(lambda a, j, b: (a * 4 + b, j)))


def test_unit_loops_blocks_and_notes():
    sch = matmul_schedule(8, 8, 8)
    i, j, k = sch.get_loops("C")
    io, ii = sch.split(i, sch.sample_perfect_tile(i, 2, decision=[2, 4]))
    outer = sch.blockize(ii)
    sch.add_unit_loop(outer)
    sch.annotate(io, "stage", [0, 1])
    sch.annotate(outer, "hint", "fast")
    sch.annotate(k, "gone", 1)
    sch.unannotate(k, "gone")
    sch.prefetch_ahead(j, "B", 1)
    assert extents(sch, outer) == [2, 1] and extents(sch, "C") == [4, 8, 8]
    assert sch.get(outer).annotations == {"hint": "fast"} and not sch.get(k).annotations
    assert [int(x) for x in sch.get(io).annotations["stage"]] == [0, 1]
    assert len(nodes(sch.mod["main"], tir.Prefetch)) == 1
    check_matmul(sch.mod, 8, 8, 8)


def test_a_scheduled_function_prints_parses_and_is_scheduled_again():
    sch = matmul_schedule(10, 12, 6)
    i, j, k = sch.get_loops("C")
    sch.parallel(sch.split(i, [None, 4])[0])
    again = tir.Schedule(tw.script.from_source(sch.mod.script()))
    tw.ir.assert_structural_equal(again.mod, sch.mod)
    *_, j, k = again.get_loops("C")
    again.reorder(k, j)
    again.vectorize(j)
    again.decompose_reduction("C", k)
    check_matmul(again.mod, 10, 12, 6)


def test_each_function_of_a_module_has_its_schedule():
    functions = {"small": te.create_prim_func(matmul(2, 3, 4)), "large": te.create_prim_func(matmul(8, 3, 4))}
    sch = tir.Schedule(tw.IRModule(functions))
    with pytest.raises(tir.ScheduleError, match="call work_on"):
        sch.get_block("C")
    sch.split(sch.get_loops(sch.get_block("C", "large"))[0], [2, 4])
    sch.work_on("small")
    sch.unroll(sch.get_loops("C")[0])
    again = tir.Schedule(tw.IRModule(functions))
    sch.trace.apply_to_schedule(again)
    tw.ir.assert_structural_equal(again.mod, sch.mod)
    check_matmul(sch.mod["large"], 8, 3, 4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda sch, i, j, k: sch.parallel(k),
            r"parallel\(k\): iterations 0 and 1 of `k` both touch C\[0, 0\]",
        ),
        (lambda sch, i, j, k: sch.vectorize(k), r"vectorize\(k\): iterations 0 and 1"),
        (lambda sch, i, j, k: sch.bind(k, "blockIdx.x"), r'bind\(k, "blockIdx.x"\): iterations'),
        (lambda sch, i, j, k: sch.parallel(k, assume_independent=True), "iterations 0 and 1"),
        (lambda sch, i, j, k: sch.split(i, [1, 2]), r"split\(i, factors=\[1, 2\]\): the factors cover 2"),
        (lambda sch, i, j, k: sch.fuse(i, k), r"fuse\(i, k\): `k` must be all that is in"),
        (lambda sch, i, j, k: sch.compute_inline("C"), r'compute_inline\("C"\): a reduction has no value'),
        (lambda sch, i, j, k: sch.compute_inline("relu"), "relu is a result of the function"),
        (lambda sch, i, j, k: sch.reverse_compute_at("scaled", k), "loop of the reduction"),
        (lambda sch, i, j, k: sch.rfactor(i, 0), "not a loop of a reduction"),
        (lambda sch, i, j, k: sch.transform_layout("C", "C", lambda i, j: (i + j,)), "a place of its own"),
        (lambda sch, i, j, k: sch.set_scope("relu", 0, "local"), "is a parameter"),
    ],
)
def test_a_refusal_names_the_step_the_rule_and_the_place_and_changes_nothing(mistake, message):
    sch = tir.Schedule(dense_relu(4, 5, 6))
    loops = sch.get_loops("C")
    before = sch.mod.script(), sch.trace.insts
    with pytest.raises(tir.ScheduleError, match=message) as refusal:
        mistake(sch, *loops)
    assert "T.block(" in str(refusal.value)
    assert (sch.mod.script(), sch.trace.insts) == before


def test_what_cannot_be_proved_needs_the_authors_word():
    @T.prim_func
    def scatter(where: T.Buffer(8, "int32"), source: T.Buffer(8), result: T.Buffer(8)):
        for i in range(8):
            with T.block("scatter"):
                v = T.axis.spatial(8, i)
                result[where[v]] = source[v]

    sch = tir.Schedule(scatter)
    (i,) = sch.get_loops("scatter")
    with pytest.raises(tir.ScheduleError, match="assume_independent=True"):
        sch.parallel(i)
    sch.parallel(i, assume_independent=True)
    x = whole_numbers(8)
    check(sch.mod, [np.arange(8, dtype="int32")[::-1], x], x[::-1])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda sch: sch.split("C", [2, 2]),
        lambda sch: sch.cache_read("C", 2, "local"),
        lambda sch: sch.cache_read("C", 0, "nowhere"),
        lambda sch: sch.bind(sch.get_loops("C")[0], "thread"),
        lambda sch: sch.tensorize("C", "unregistered"),
        lambda sch: sch.rfactor(sch.get_loops("C")[2], "last"),
        lambda sch: sch.unroll(matmul_schedule(2, 2, 2).get_loops("C")[0]),
        lambda sch: sch.fuse(),
        lambda sch: sch.rolling_buffer("C", 0),
    ],
)
def test_wrong_arguments_raise_our_errors(mistake):
    with pytest.raises(tw.Error):
        mistake(matmul_schedule(4, 4, 4))


@pytest.mark.parametrize("copies", [True, False])
def test_a_read_cache_holds_what_the_predicate_reads(copies):
    @T.prim_func
    def masked(A: T.Buffer((16,), "float32"), B: T.Buffer((8,), "float32")):
        for i in range(8):
            with T.block("B"):
                v = T.axis.spatial(8, i)
                T.where(A[i + 8] > 0.0)
                B[v] = A[v] if copies else T.float32(1)

    sch = tir.Schedule(masked)
    sch.cache_read("B", 0, "local")
    x = whole_numbers(16)
    check(sch.mod, [x], np.where(x[8:] > 0, x[:8] if copies else 1, 99).astype("float32"))


def test_blockize_leaves_an_axis_that_reads_memory_under_its_guard():
    @T.prim_func
    def scatter(rows: T.Buffer((4,), "int32"), B: T.Buffer((4, 2), "float32")):
        for i, j in T.grid(4, 2):
            with T.block("B"):
                row = T.axis.spatial(4, rows[i] % 4)
                column = T.axis.spatial(2, j)
                B[row, column] = 1.0

    sch = tir.Schedule(scatter)
    i, j = sch.get_loops("B")
    sch.split(i, [None, 3])
    sch.blockize(j)
    check(sch.mod, [np.int32([2, 0, 3, 1])], np.ones((4, 2), "float32"))
