"""What tensor expressions mean, with no schedule."""

import numpy as np
import pytest

import tilewright as tw
from harness import check, check_matmul, matmul, whole_numbers
from tilewright import te, tir


def check_plain(args, inputs, expected, **options):
    check(te.create_prim_func(args), inputs, expected, **options)
    outputs = [arg.op for arg in args[len(inputs) :]]
    check(te.create_schedule(outputs), inputs, expected, args, **options)


def argmax():
    def combine(x, y):
        return tir.Select(x[1] >= y[1], x[0], y[0]), tir.Select(x[1] >= y[1], x[1], y[1])

    return te.comm_reducer(combine, lambda i, v: (tir.const(-1, i), te.min_value(v)), "argmax")


def test_symbolic_shapes_and_scalar_arguments():
    n, scale = te.var("n"), te.var("scale", "float32")
    a = te.placeholder((n, 3), name="A")
    b = te.compute(a.shape, lambda *i: a(*i) * scale + i[1], name="B")
    x = whole_numbers(7, 3)
    check_plain([a, scale, b], [x, 2.5], x * 2.5 + np.arange(3, dtype="float32"))


def test_an_index_is_a_value_and_a_tensor_may_have_no_dimension():
    a = te.placeholder((), "int32", "A")
    b = te.compute((2, 3), lambda i, j: a + i * 3 + j)
    c = te.compute((), lambda: b[1][2] * a[()])
    check_plain([a, c], [np.array(4, "int32")], np.array(36, "int32"))


def test_a_size_may_be_a_quotient_that_is_whole():
    a = te.placeholder((12,), name="A")
    b = te.compute((12 / 4, 4), lambda i, j: a[i * 4 + j])
    x = whole_numbers(12)
    check_plain([a, b], [x], x.reshape(3, 4))
    with pytest.raises(tw.ArgumentError, match="must be an integer"):
        te.compute((12 / 5, 5), lambda i, j: a[i * 5 + j])


def test_several_outputs():
    a = te.placeholder((5,), name="A")
    b, c = te.compute((5,), lambda i: (a[i] + 1, (a[i] * 2).astype("int8")), name="B")
    assert b.op == c.op and c.value_index == 1 and b.op.output(1) == c and b != c
    x = whole_numbers(5)
    check_plain([a, b, c], [x], [x + 1, (x * 2).astype("int8")])
    check_plain([a, c], [x], (x * 2).astype("int8"))


@pytest.mark.parametrize(("reducer", "reference"), [(te.sum, np.sum), (te.min, np.min), (tir.max, np.max)])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_built_in_reductions_over_a_range_that_starts_late(reducer, reference, dtype):
    a = te.placeholder((3, 9, 2), dtype)
    k, r = te.reduce_axis((2, 7)), te.reduce_axis((0, 2))
    b = te.compute((3,), lambda i: reducer(a[i, k, r], [k, r]))
    x = whole_numbers(3, 9, 2, dtype=dtype)
    check_plain([a, b], [x], reference(x[:, 2:7], (1, 2)).astype(dtype))


def test_a_reduction_with_a_condition_and_a_start():
    a = te.placeholder((4, 6))
    k = te.reduce_axis((0, 8))
    b = te.compute((4,), lambda i: te.sum(a[i, k], axis=k, where=k < 6, init=a[i, 0]))
    x = whole_numbers(4, 6)
    check_plain([a, b], [x], x.sum(1) + x[:, 0])


def test_a_reduction_whose_range_depends_on_the_element():
    a = te.placeholder((6,))
    b = te.compute((6,), lambda i: te.sum(a[(k := te.reduce_axis((1, i + 1)))], axis=k))
    x = whole_numbers(6)
    check_plain([a, b], [x], np.cumsum(x) - x[0])


def test_an_empty_reduction_gives_its_identity():
    check_matmul(te.create_prim_func(matmul(2, 3, 0)), 2, 3, 0)
    args = matmul(2, 3, te.var("n"))
    check_matmul(te.create_schedule(args[2].op), 2, 3, 0, args)


def test_reducers_of_the_users_own():
    a = te.placeholder((5, 7))
    k = te.reduce_axis((0, 7))
    product = te.comm_reducer(lambda x, y: x * y, lambda dtype: tir.const(1, dtype))
    b = te.compute((5,), lambda i: product(a[i, k], axis=k))
    place, value = te.compute((5,), lambda i: argmax()((k, a[i, k]), axis=k))
    x = whole_numbers(5, 7)
    check_plain([a, b, place, value], [x], [x.prod(1), x.argmax(1).astype("int32"), x.max(1)])


def test_rfactor_of_a_users_reducer_keeps_the_first_of_equals_or_refuses():
    a = te.placeholder((5, 23))
    k = te.reduce_axis((0, 23))
    place, value = te.compute((5,), lambda i: argmax()((k, a[i, k]), axis=k))
    s = te.create_schedule(place.op)
    outer, inner = s[place].split(k, factor=4)
    with pytest.raises(tir.ScheduleError, match=r"rfactor: .* may depend on how the terms"):
        s.rfactor(place, inner)
    parts, _ = s.rfactor(place, outer)
    s[parts].parallel(parts.op.axis[0])
    x = whole_numbers(5, 23)
    check(s, [x], [x.argmax(1).astype("int32"), x.max(1)], [a, place, value])


def test_extern_with_loops_and_with_a_call():
    n = te.size_var("n")
    a = te.placeholder((n,), name="A")

    def running_sum(ins, outs):
        ib = tir.ir_builder.create()
        source, result = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0])
        result[0] = source[0]
        with ib.for_range(1, n) as i:
            result[i] = result[i - 1] + source[i]
        return ib.get()

    tw.register_func("test.negate", lambda x, y: y.copyfrom(-x.numpy()) and None, override=True)
    b = te.extern(a.shape, [a], running_sum, name="B")
    c = te.extern((n,), [b], lambda ins, outs: tir.call_packed("test.negate", ins[0], outs[0]))
    d = te.compute((n,), lambda i: c[i] + 1)
    x = whole_numbers(9)
    check_plain([a, d], [x], 1 - np.cumsum(x))
    assert isinstance(c.op, te.ExternOp) and c.op.input_tensors == [b]


def test_extern_primfunc():
    a, b, _ = matmul(3, 5, 4)
    c = te.extern_primfunc([a, b], te.create_prim_func(matmul(3, 5, 4)))
    check_matmul(te.create_prim_func([a, b, c]), 3, 5, 4)


def test_a_scan_with_two_stages_in_its_step():
    m, n = te.var("m"), te.var("n")
    x = te.placeholder((m, n), name="X")
    state = te.placeholder((m, n))
    init = te.compute((1, n), lambda _, i: x[0, i])
    doubled = te.compute((m, n), lambda t, i: state[t - 1, i] * 2, name="doubled")
    update = te.compute((m, n), lambda t, i: doubled[t, i] + x[t, i], name="update")
    result = te.scan(init, update, state, inputs=[x])
    data = whole_numbers(6, 11)
    expected = data.copy()
    for t in range(1, 6):
        expected[t] += expected[t - 1] * 2
    check_plain([x, result], [data], expected)

    s = te.create_schedule(result.op)
    outer, inner = s[update].split(update.op.axis[1], factor=4)
    s[update].parallel(outer)
    s[update].vectorize(inner)
    s[doubled].compute_at(s[update], outer)
    s[init].split(init.op.axis[1], factor=3)
    check(s, [data], expected, [x, result])
    with pytest.raises(tir.ScheduleError, match="needs the one before it"):
        s[result].parallel(result.op.scan_axis)


def test_a_scan_with_two_states_and_a_reduction():
    w = te.placeholder((3, 3), name="W")
    hidden, total = te.placeholder((5, 3)), te.placeholder((5,))
    k = te.reduce_axis((0, 3))
    inits = [te.compute((1, 3), lambda _, i: 1.0), te.compute((1,), lambda _: 0.0)]
    step = te.compute((5, 3), lambda t, i: te.sum(hidden[t - 1, k] * w[k, i], axis=k), name="step")
    adding = te.compute((5,), lambda t: total[t - 1] + hidden[t - 1, 0])
    results = te.scan(inits, [step, adding], [hidden, total])
    weights = whole_numbers(3, 3)
    rows = np.stack([np.ones(3, "float32") @ np.linalg.matrix_power(weights, t) for t in range(5)])
    expected = [rows, np.cumsum(rows[:, 0]) - rows[:, 0]]
    check_plain([w, *results], [weights], expected)

    s = te.create_schedule(results[0].op)
    s.cache_read(hidden, "local", [step])
    s.cache_write(step, "local")
    check(s, [weights], expected, [w, *results])


def test_a_scan_may_not_read_the_row_that_it_computes():
    state = te.placeholder((4, 2))
    update = te.compute((4, 2), lambda t, i: state[t, 1 - i])
    result = te.scan(te.compute((1, 2), lambda _, i: 0.0), update, state)
    with pytest.raises(tw.Error, match="only earlier rows"):
        te.create_prim_func([result])


def test_binds_give_a_tensor_strides_and_a_size():
    n = te.var("n")
    a = te.placeholder((3, n), name="A")
    k = te.reduce_axis((0, n))
    b = te.compute((3,), lambda i: te.sum(a[i, k], axis=k))
    bound = tir.decl_buffer((3, 4), strides=[te.var("rows"), te.var("columns")])
    kernel = tw.build(te.create_schedule(b.op), [a, b], binds={a: bound})
    x, result = whole_numbers(8, 3), tw.nd.empty((3,))
    kernel(x[::2].T, result)
    np.testing.assert_array_equal(result.numpy(), x[::2].sum(0))


def test_operations_describe_themselves():
    a, b, c = matmul(2, 3, 4)
    with te.tag_scope("epilogue"):
        d = te.compute(c.shape, lambda row, column: c[row, column] + 1, attrs={"cost": 3})
    assert (d.op.tag, c.op.tag, d.op.attrs["cost"]) == ("epilogue", "", 3)
    assert [axis.var.name for axis in d.op.axis] == ["row", "column"]
    assert c.op.input_tensors == [a, b] and isinstance(a.op, te.PlaceholderOp)
    assert c.op.reduce_axis[0].dom.extent == 4 and c.op.body[0].combiner.identity_element[0].value == 0
    assert [stage.op.name for stage in te.create_schedule(d.op).stages] == ["A", "B", "C", "compute"]


A = te.placeholder((4, 4), name="A")
K = te.reduce_axis((0, 4), "k")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: te.compute((4,), lambda i: te.sum(A[i, K], axis=K) + 1), "whole formula"),
        (lambda: te.compute((4,), lambda i, j: A[i, j]), "1 dimensions, but the function takes 2"),
        (lambda: te.compute((4,), lambda i: A[i]), "2 dimensions, but got 1"),
        (lambda: te.compute((4,), lambda i: None), "got None"),
        (lambda: te.compute((-1,), lambda i: 1), "not negative"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, K], axis=[K, K])), "`k` twice"),
        (lambda: te.compute((4,), lambda i: te.sum(A[i, 0], axis=[i])), "te.reduce_axis"),
        (lambda: te.create_prim_func([A, te.compute((4,), lambda i: A[i, K])]), "`k` has no value"),
        (lambda: te.create_prim_func([te.compute((4,), lambda i: A[i, i])]), "A, which is not among"),
        (lambda: te.create_prim_func([A, A]), "given twice"),
        (lambda: te.create_schedule("A"), "a tensor or an operation"),
        (lambda: te.thread_axis("threadIdx.w"), "threadIdx.w"),
        (lambda: te.scan(A, A, A), "must be a compute"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tw.Error, match=message):
        mistake()
