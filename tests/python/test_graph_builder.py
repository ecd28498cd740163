"""What front ends build on: branches, loops, given kernels, state in place, and several functions."""

import numpy as np
import pytest

import tilewright as tw
from tilewright import tir
from tilewright._compiler import Dim
from tilewright._graph import UNBOUNDED, Builder, interpret
from tilewright.driver.graphs import compile_graphs


def load(builder, target="cpu"):
    return tw.load(compile_graphs({"main": builder.graph}, target))


def results(builder, target, **feed):
    if target == "unfused":
        return interpret(builder.graph, list(feed.values()))
    return load(builder, target).run(feed)


EVERY_WAY = pytest.mark.parametrize("target", ["cpu", "c", "interp", "unfused"])


def kernel(shapes, statement):
    """A loop over the first buffer's last axis. `statement` takes the index and the buffers."""
    buffers = [tir.decl_buffer(shape, "float32", f"b{n}") for n, shape in enumerate(shapes)]
    i = tir.Var("i", "int32")
    return tir.PrimFunc(buffers, tir.For(i, 0, shapes[0][-1], tir.ForKind.SERIAL, statement(i, *buffers)))


def add_in_place():
    n = tir.SizeVar("n", "int32")
    return kernel([[n], [n]], lambda i, total, x: tir.BufferStore(total, total[i] + x[i], [i]))


@EVERY_WAY
@pytest.mark.parametrize("sign", [1, -1])
def test_branches_may_differ_in_shape(target, sign):
    b = Builder()
    x = b.input("x", "float32", [Dim("n")])
    doubled = x * 2
    is_positive = b.reduce("sum", x, [0]) > 0
    y, z = b.branch(is_positive, lambda: [b.op("concat", doubled, x, axis=0), x], lambda: [-doubled, doubled])
    b.output("y", y + 1)
    b.output("z", z)
    data = sign * np.float32([1, 2, 3])
    expected = [np.concatenate([data * 2, data]) + 1, data] if sign > 0 else [1 - data * 2, data * 2]
    np.testing.assert_equal(results(b, target, x=data), expected)


@EVERY_WAY
@pytest.mark.parametrize("limit", [0, 1, 5000])
def test_a_loop_swaps_grows_and_stacks(target, limit):
    b = Builder()
    bound, one = b.input("limit", "int64", []), b.constant(1, "int64")

    def step(iteration, carried):
        _, low, high, seen = carried
        longer = b.op("concat", seen, b.reshape(low, [1]), axis=0)
        return [high < bound, high, low + high, longer, b.stack([low, b.tensor(iteration, "int64")], 0)]

    found = b.loop(UNBOUNDED, [bound > 0, one, one, b.full([0], 0, "int64")], step, conditional=True)
    b.output("seen", found[3])
    b.output("rows", found[4])
    low, high, seen = 1, 1, []
    while limit > 0 and (not seen or low < limit):
        low, high, seen = high, low + high, [*seen, low]
    rows = np.int64([seen, range(len(seen))]).T
    np.testing.assert_equal(results(b, target, limit=np.array(limit)), [np.int64(seen), rows])


def test_a_loop_cannot_stack_values_of_different_shapes():
    b = Builder()
    with b.naming("ragged"):
        b.output("y", b.loop(3, [], lambda iteration, _: [b.arange(iteration)])[0])
    with pytest.raises(tw.Error, match="node 'ragged': the loop stacks values with the sizes 0 and 1"):
        load(b).run({})


def test_a_value_cannot_leave_its_branch():
    b = Builder()
    x, inner = b.input("x", "bool", []), []
    b.branch(x, lambda: [inner.append(~x) or x], lambda: [x])
    with pytest.raises(tw.ArgumentError, match="outside"):
        b.output("y", inner[0])


@EVERY_WAY
def test_a_given_kernel_has_several_results_and_symbolic_sizes(target):
    n = tir.SizeVar("n", "int32")

    def both(i, x, square, mirror):
        return tir.SeqStmt(
            [tir.BufferStore(square, x[i] * x[i], [i]), tir.BufferStore(mirror, x[i], [n - 1 - i])]
        )

    b = Builder()
    x = b.input("x", "float32", [Dim("length")])
    square, mirror = b.call_kernel(kernel([[n]] * 3, both), [x + 1], [("float32", x.shape)] * 2, name='2 "é"')
    b.output("y", square - mirror)
    data = np.float32([1, 2, 4])
    np.testing.assert_equal(results(b, target, x=data), [(data + 1) ** 2 - (data + 1)[::-1]])


@EVERY_WAY
def test_a_kernel_in_place_spares_what_is_still_needed(target):
    b = Builder()
    x = b.input("x", "float32", [3])
    doubled = x * 2
    for position, old in enumerate([x, b.constant([5, 6, 7], "float32"), doubled, x * 3]):
        b.output(f"y{position}", b.call_kernel(add_in_place(), [old, x], [0])[0])
    b.output("doubled", -doubled)
    data = np.float32([1, 2, 4])
    np.testing.assert_equal(
        results(b, target, x=data), [data * 2, data + np.arange(5, 8), data * 3, data * 4, data * -2]
    )
    np.testing.assert_equal(data, [1, 2, 4])


@pytest.mark.parametrize("returns_old", [False, True])
def test_state_is_updated_in_the_callers_memory(returns_old):
    b = Builder()
    state, x = b.input("state", "float32", [3]), b.input("x", "float32", [3])
    (updated,) = b.call_kernel(add_in_place(), [state, x], [0])
    b.output("state", updated, overwrites=state)
    b.output("other", state if returns_old else updated * 2)
    model, memory = load(b), np.zeros(3, np.float32)
    for _ in range(3):
        same, other = model.run({"state": memory, "x": np.float32([1, 2, 4])})
    assert same is memory
    np.testing.assert_equal([memory, other], [[3, 6, 12], [2, 4, 8] if returns_old else [6, 12, 24]])
    with pytest.raises(tw.InputError, match="'state' is updated in place"):
        model.run({"state": np.zeros(6, np.float32)[::2], "x": memory})


@pytest.mark.parametrize(
    ("shape", "results", "message"),
    [
        ([4], [0], r"takes the shape \[n\] as b1, got a dense \[4\]"),
        ([3], [], "writes to its argument b0"),
        ([3], [0, ("float32", [3])], "takes 2 tensors and 0 scalars, got 3"),
        ([3, 1], [0], r"takes float32\[n\] as b1"),
        ([3], [2], "has 2 inputs"),
    ],
)
def test_a_call_must_suit_its_kernel(shape, results, message):
    b = Builder()
    with pytest.raises(tw.ArgumentError, match=message):
        b.call_kernel(add_in_place(), [b.input("a", "float32", [3]), b.input("b", "float32", shape)], results)


def test_functions_share_their_weights_and_kernels():
    weights = np.arange(10_000, dtype=np.float32)
    graphs = {}
    for name, inputs in (("one", 1), ("two", 2)):
        b = Builder()
        given = [b.input(f"x{k}", "float32", [Dim(f"n{k}"), 1]) for k in range(inputs)]
        for x in given:
            b.output(
                "y", b.branch(x.shape[0] % 2, lambda b=b, x=x: [x + b.constant(weights)], lambda x=x: [x])[0]
            )
        graphs[name] = b.graph
    executable = compile_graphs(graphs)
    padding = -weights.nbytes % 128
    assert executable.report["weight_bytes"] == weights.nbytes + padding
    assert len(executable.report["kernels"]) == 1
    model = tw.load(executable)
    odd, even = np.ones((3, 1), np.float32), np.ones((2, 1), np.float32)
    assert model.functions == ("one", "two")
    np.testing.assert_equal(model.run({"x0": odd}), [odd + weights])
    np.testing.assert_equal(model["two"].run({"x0": even, "x1": odd}), [even, odd + weights])
    with pytest.raises(tw.Error, match="no function 'three', only 'one', 'two'"):
        model["three"]
