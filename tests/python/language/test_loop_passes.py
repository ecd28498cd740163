import pytest
from checks import apply, assert_same_answers, function, nodes, run, sizes

import tilewright as tw
from tilewright import tir
from tilewright.ir import assert_structural_equal
from tilewright.tir import transform

ROWS = "X: T.Buffer((6, 5)), Y: T.Buffer((6, 5))"
SIZED = "x: T.handle, y: T.handle"
MATCH = "n = T.int32()\nX, Y = T.match_buffer(x, (n,)), T.match_buffer(y, (n,))\n"


def kinds(func):
    return [loop.kind.name for loop in nodes(func, tir.For)]


@pytest.mark.parametrize(
    ("limits", "loops"),
    [
        ({"auto_max_step": 30}, []),
        ({"auto_max_step": 29}, ["SERIAL"]),
        ({"auto_max_step": 30, "auto_max_depth": 0}, ["SERIAL"]),
        ({"auto_max_extent": 6}, []),
        ({"auto_max_step": 30, "explicit_unroll": False}, ["UNROLLED", "UNROLLED"]),
    ],
)
def test_unrolling_keeps_to_its_limits(limits, loops):
    func = function("for i in range(6):\n  for j in T.unroll(5): Y[i, j] = X[i, 4 - j]", ROWS)
    unrolled = apply(func, transform.UnrollLoop(), UnrollLoop=limits)
    assert kinds(unrolled) == loops
    assert_same_answers(func, unrolled)


def test_an_unroll_pragma_reaches_only_its_own_statement():
    loop = "for i in range(n, n + 3): A[i - n] = 1"
    func = function(f"with T.attr(0, 'pragma_auto_unroll_max_step', 3):\n  {loop}\n{loop}")
    marked = apply(func, transform.UnrollLoop(), UnrollLoop={"explicit_unroll": False})
    assert [stmt.kind.name for stmt in marked.body] == ["UNROLLED", "SERIAL"]


def test_a_loop_that_runs_once_can_be_unrolled_around_others():
    func = function("for i in range(1):\n  A[i] = 3\n  for j in range(7): A[j + 1] = A[i]")
    unrolled = apply(func, transform.UnrollLoop(), UnrollLoop={"auto_max_extent": 1})
    assert_structural_equal(unrolled, function("A[0] = 3\nfor j in range(7): A[j + 1] = A[0]"))


@pytest.mark.parametrize(
    "body",
    [
        "for i, j in T.grid(7, 5):\n  if T.likely(i * 5 + j < 30): Y[i, j] = X[i, j]",
        "for i, j in T.grid(6, 5):\n  if i * 5 + j < 22: Y[i, j] = X[i, j]\n  else: Y[i, j] = 0",
        "for i, j in T.grid(6, 5): Y[i, j] = X[i - 1, j - 1] if 1 <= i < 5 and 1 <= j else 0",
    ],
)
def test_partition_leaves_no_condition_in_constant_loops_if_asked(body):
    func = function(body, ROWS)
    assert_structural_equal(apply(func, transform.LoopPartition()), func)
    cut = apply(func, transform.LoopPartition(), LoopPartition={"partition_const_loop": True})
    assert not nodes(cut, tir.CmpExpr)
    assert_same_answers(func, cut)


def test_partition_gives_a_symbolic_loop_a_tail():
    body = "for o, i in T.grid(T.ceildiv(n, 4), 4):\n  if o * 4 + i < n: Y[o * 4 + i] = X[o * 4 + i]"
    func = function(MATCH + body, SIZED)
    cut = apply(func, transform.LoopPartition())
    main, tail = (func.with_body(part) for part in cut.body)
    assert not nodes(main, tir.IfThenElse) and nodes(tail, tir.IfThenElse)
    assert_same_answers(func, cut, range(10))


def test_partition_of_a_symbolic_stencil_holds_for_every_size():
    body = "for i in range(n): Y[i] = (X[i - 2] if i >= 2 else 0) + (X[i + 1] if i + 1 < n else 0)"
    func = function(MATCH + body, SIZED)
    cut = apply(func, transform.LoopPartition())
    assert any(not nodes(func.with_body(part), tir.CmpExpr) for part in cut.body)
    assert_same_answers(func, cut, range(6))


def test_vectorize_widens_variables_and_bit_casts():
    func = function(
        "for i in T.vectorized(5):\n  bits = T.reinterpret('int32', X[1, i])\n"
        "  if bits < 0: Y[0, i] = T.reinterpret('float32', bits & 0x7FFFFFFF)",
        ROWS,
    )
    vectorized = apply(func, transform.VectorizeLoop())
    assert kinds(vectorized) == [] and nodes(vectorized, tir.LetStmt)[0].var.dtype == "int32x5"
    assert_same_answers(func, vectorized)
    assert kinds(apply(func, transform.VectorizeLoop(False))) == ["SERIAL"]


@pytest.mark.parametrize(
    ("read", "is_blended"), [("r * 8 + j", False), ("r * 8 + j + 1", True), ("r * 5 + j", True)]
)
def test_idle_lanes_keep_their_old_values_only_if_those_may_be_read(read, is_blended):
    func = function(
        "B = T.alloc_buffer(48)\nfor i in range(48): B[i] = 7\nfor r in range(6):\n"
        "  for j in T.vectorized(8):\n    if j < 5: B[r * 8 + j] = X[r, j]\n"
        f"for r, j in T.grid(6, 5): Y[r, j] = B[{read}]",
        ROWS,
    )
    vectorized = apply(func, transform.VectorizeLoop())
    assert bool(nodes(vectorized, tir.Select)) == is_blended
    assert_same_answers(func, vectorized)


def test_calls_are_neither_vectorised_nor_simplified_away():
    seen = []
    tw.register_func("test.count", lambda i: seen.append(i) or 0, override=True)
    func = function("for i in T.vectorized(4):\n  if T.call_packed('test.count', i) * 0 == 1: pass")
    run(func, "llvm")
    assert seen == [0, 1, 2, 3]
    assert "stays scalar, since it makes a call" in tw.build(func).notes[0]


def test_simplify_merges_symbolic_digits_and_decides_branches():
    func = function("for i in range(8):\n  k = i // n * n + i % n\n  if k < 8: A[k] = 0\n  else: A[0] = 1")
    assert_structural_equal(apply(func, transform.Simplify()), function("for i in range(8): A[i] = 0"))


def test_remove_no_op_keeps_only_effects():
    func = function(
        "B = T.alloc_buffer(3)\nx = A[0]\nfor i in range(n): T.evaluate(i)\ny = T.call_extern('int32', 'f')"
    )
    assert_structural_equal(apply(func, transform.RemoveNoOp()), function("T.call_extern('int32', 'f')"))


def virtual_threads(tag):
    x, y = (tir.IterVar(None, name, tir.IterVar.ThreadIndex, tag) for name in "xy")
    ib = tir.ir_builder.create()
    ib.scope_attr(x, "virtual_thread", 2)
    ib.scope_attr(y, "virtual_thread", 3)
    first, second, both, neither = (ib.allocate("float32", 5, scope="shared") for _ in range(4))
    first[0], second[0], neither[0] = x, y, 1
    pointers = [each.asobject().access_ptr("r") for each in (first, second, neither)]
    ib.emit(
        tir.call_extern("int32", "work", *pointers, both.asobject().access_ptr("w"), tir.tvm_context_id())
    )
    return apply(tir.PrimFunc([], ib.get()), transform.InjectVirtualThread())


def test_virtual_threads_copy_only_the_memory_that_differs():
    func = virtual_threads("vthread")
    assert sizes(func) == [5, 10, 15, 30] and len(nodes(func, tir.BufferStore)) == 2 + 3 + 1
    calls = [stmt.value for stmt in nodes(func, tir.Evaluate)]
    assert [int(call.args[-1]) for call in calls] == [0, 0, 1, 1, 2, 2]
    assert sorted(int(call.args[-2].args[2]) for call in calls) == [0, 5, 10, 15, 20, 25]
    assert sizes(virtual_threads("cthread")) == [30] * 4


def test_virtual_threads_run_statement_by_statement():
    func = function(
        "for v in T.thread_binding(2, 'vthread'):\n"
        "  for i in range(2):\n    A[v * 4 + i] = 0\n    A[v * 4 + 2] = 1"
    )
    expected = function("for i in range(2):\n  A[i] = 0\n  A[4 + i] = 0\n  A[2] = 1\n  A[6] = 1")
    assert_structural_equal(apply(func, transform.InjectVirtualThread()), expected)


STAGED = """for i in range(6):
  B = T.alloc_buffer(5, scope='shared')
  with T.attr(B.data, 'double_buffer_scope', 1):
    for j in range(5): B[j] = {source}
  for j in range(5): Y[i, j] = B[4 - j] + 1"""


def test_a_double_buffer_is_filled_an_iteration_ahead():
    func = function(STAGED.format(source="X[i, j]"), ROWS)
    doubled = apply(func, transform.InjectDoubleBuffer())
    assert isinstance(doubled.body, tir.Allocate) and sizes(doubled) == [10]
    assert_same_answers(func, doubled)


def test_a_buffer_that_needs_the_last_iteration_stays_single():
    func = function(STAGED.format(source="Y[T.max(i - 1, 0), j]"), ROWS)
    assert sizes(apply(func, transform.InjectDoubleBuffer())) == [5]
    assert "filled from memory that the loop writes" in tw.build(func).notes[0]
