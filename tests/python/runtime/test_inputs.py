import gc
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pytest
from onnx import helper
from small_models import assert_dense_outputs, dense_inputs, dense_model, make_model, unary_model

import tilewright as tw


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def unaligned(array):
    moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned
    return moved


LAYOUTS = {
    "plain": lambda a: a,
    "fortran": np.asfortranarray,
    "sliced": lambda a: a.repeat(2, axis=1)[:, ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "unaligned": unaligned,
    "aligned to one element": lambda a: np.append(a.flat[0], a)[1:].reshape(a.shape),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
    "dlpack": OnlyDlpack,
    "strided dlpack": lambda a: OnlyDlpack(np.asfortranarray(a)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout_works(dense, layout):
    inputs = dense_inputs()
    assert_dense_outputs(dense.run({name: LAYOUTS[layout](a) for name, a in inputs.items()}), inputs)


def test_any_mapping_in_any_order_with_broadcast_arrays_works(dense):
    inputs = {"offset": np.broadcast_to(np.float32(2), (3, 7)), "features": dense_inputs()["features"]}
    assert_dense_outputs(dense.run(MappingProxyType(inputs)), inputs)


INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64", *INTEGERS])
def test_every_dtype_goes_in_and_out(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    (y,) = tw.load(tw.compile(unary_model("Identity", dtype, [2, 3]))).run({"x": x})
    np.testing.assert_array_equal(y, x, strict=True)
    assert not np.shares_memory(x, y)


@pytest.mark.parametrize("x", [np.float32(3), np.array(3, np.float32), np.zeros((2, 0, 3), np.float32)])
def test_scalars_and_empty_tensors_work(x):
    (y,) = tw.load(tw.compile(unary_model("Neg", "float32", x.shape))).run({"x": x})
    assert isinstance(y, np.ndarray)
    np.testing.assert_array_equal(y, -x, strict=True)


def test_signatures_are_in_the_graphs_order(dense):
    assert dense.inputs == (("features", np.float32, (3, 5)), ("offset", np.float32, (3, 7)))
    assert [str(spec) for spec in dense.outputs] == ["total: float32[3, 7]", "product: float32[3, 7]"]


def test_one_artifact_serves_any_size_of_a_named_dimension():
    model = tw.load(tw.compile(dense_model(rows="rows")))
    assert model.inputs[0].shape == ("rows", 5)
    for rows in (4, 1, 0, 131):
        assert_dense_outputs(model.run(dense_inputs(rows)), dense_inputs(rows))
    with pytest.raises(tw.InputError, match=r"'offset' has shape \[3, 7\].* rows is 2 in input 'features'"):
        model.run(dense_inputs(3) | {"features": dense_inputs(2)["features"]})


class OnAnotherDevice:
    def __dlpack__(self, **_):
        raise BufferError("it is on a GPU")


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (np.zeros((3, 6), np.float32), r"has shape \[3, 6\], but the model takes \[3, 5\]"),
        (np.zeros(15, np.float32), r"has shape \[15\], but the model takes \[3, 5\]"),
        (np.zeros((3, 5)), "has dtype float64, but the model takes float32"),
        (np.zeros((3, 5), np.int32), "has dtype int32, but the model takes float32"),
        (np.zeros((3, 5), object), "has dtype object"),
        ([[0.0] * 5] * 3, "must be a numpy array or have __dlpack__, got list"),
        (None, "must be a numpy array or have __dlpack__, got NoneType"),
        (OnAnotherDevice(), "cannot be read on the CPU by DLPack: it is on a GPU"),
    ],
)
def test_a_wrong_input_is_named(dense, features, message):
    with pytest.raises(tw.InputError, match=f"input 'features' {message}"):
        dense.run(dense_inputs() | {"features": features})


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["features"], r"missing input 'offset' \(float32\[3, 7\]\)"),
        ([], "missing inputs 'features' .*, 'offset'"),
        (["Feature", "offset"], r"unknown input 'Feature' \(did you mean 'features'\?\)"),
        (["features", "offset", 7], "unknown input 7; the model's inputs are 'features', 'offset'"),
    ],
)
def test_missing_and_unknown_inputs_are_named(dense, names, message):
    with pytest.raises(tw.InputError, match=message):
        dense.run({name: dense_inputs().get(name) for name in names})


@pytest.mark.parametrize("inputs", [None, np.zeros(3), [np.zeros(3)]])
def test_inputs_must_come_by_name(dense, inputs):
    with pytest.raises(tw.InputError, match="run takes a dict"):
        dense.run(inputs)


def test_a_failed_kernel_names_its_node_and_the_model_goes_on():
    table = np.arange(8, dtype=np.float32).reshape(4, 2)
    node = helper.make_node("Gather", ["table", "ids"], ["rows"], "look{}up")
    source = make_model([node], {"ids": ("int64", [2])}, {"rows": ("float32", [2, 2])}, {"table": table})
    model = tw.load(tw.compile(source))
    with pytest.raises(tw.ExecutionError, match=r"look\{\}up.*99"):
        model.run({"ids": np.array([0, 99])})
    np.testing.assert_array_equal(model.run({"ids": np.array([3, 0])})[0], table[[3, 0]])


def test_outputs_are_the_callers_own(dense_artifact):
    model = tw.load(dense_artifact)
    first = model.run(dense_inputs(seed=1))
    for output in model.run(dense_inputs(seed=2)):
        output[:] = 0
    del model
    gc.collect()
    assert_dense_outputs(first, dense_inputs(seed=1))


def test_a_run_keeps_no_reference(dense):
    inputs = dense_inputs()
    before = sys.getrefcount(inputs["features"])
    dense.run(inputs)
    with pytest.raises(tw.InputError):
        dense.run(inputs | {"offset": inputs["features"]})
    after = sys.getrefcount(inputs["features"])
    assert after == before


def test_a_model_runs_in_children_that_are_forked_while_it_is_running():
    model, inputs = tw.load(tw.compile(dense_model(rows=4099)), threads=2), dense_inputs(4099)

    def check(runs=3):
        for _ in range(runs):
            assert_dense_outputs(model.run(inputs), inputs)

    check()
    children = [multiprocessing.get_context("fork").Process(target=check, daemon=True) for _ in range(4)]
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(lambda: [model.run(inputs) and None for _ in range(3000)])
        for child in children:
            child.start()
        busy.result()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * 4
    check()


def test_threads_share_one_model():
    model = tw.load(tw.compile(dense_model(rows=4099)), threads=2)
    inputs = [dense_inputs(4099, seed) for seed in range(32)]
    with ThreadPoolExecutor(4) as pool:
        for outputs, given in zip(pool.map(model.run, inputs), inputs, strict=True):
            assert_dense_outputs(outputs, given)


def test_a_huge_output_serves_again_only_once_it_is_freed():
    model = tw.load(tw.compile(unary_model("Neg", "float32", ["n"])))
    x = np.arange(9 << 20, dtype="float32")
    (kept,), (freed,) = model.run({"x": x}), model.run({"x": x + 1})
    address = freed.ctypes.data
    del freed
    (again,), (longer,) = model.run({"x": x[1:]}), model.run({"x": np.tile(x, 2)})
    assert again.ctypes.data == address
    assert np.array_equal(kept, -x) and np.array_equal(again, -x[1:]) and np.array_equal(longer[len(x) :], -x)
