"""Hand-scheduled kernels on the simulated DSP, against numpy."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from dsp_programs import V73, compute, elementwise, run, spent

import tilewright as tw
from tilewright import rpc, te, tir
from tilewright.contrib.hexagon.tools import inner_loops
from tilewright.script import tir as T

rng = np.random.default_rng(6)


def any_bits(dtype, count):
    return rng.integers(0, 256, count * np.dtype(dtype).itemsize, "uint8").view(dtype)


def special_floats(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        0.25,
        0.5,
        0.75,
        1,
        1.5,
        2.5,
        3,
        1000.5,
        info.max,
        info.tiny,
        info.smallest_subnormal,
        np.inf,
        np.nan,
    ]
    return np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype), any_bits(dtype, 99)])


def test_an_add_of_bytes_takes_a_few_packets_a_vector(dsp):
    a, b = any_bits("int8", 4096), any_bits("int8", 4096)
    built = tw.build(elementwise(lambda x, y: x + y, a, b, lanes=128), target=V73)
    assert "vmemu" not in built.get_source("asm")
    kernel = dsp.load_module(built)
    counts = [
        spent(dsp, lambda: np.testing.assert_array_equal(run(dsp, kernel, a, b, like=a), a + b)) for _ in "12"
    ]
    assert 32 < counts[0] == counts[1] < 130
    assert not dsp.counters()["modelled"]


@pytest.mark.parametrize(
    ("dtype", "lanes"), [("int8", 128), ("uint8", 20), ("int16", 64), ("int32", 96), ("int64", 32)]
)
def test_odd_lengths_offsets_and_strides(dsp, dtype, lanes):
    x = any_bits(dtype, 1009)
    n = te.size_var("n")
    source = te.placeholder((2 * n + 7,), dtype)
    result = te.compute(
        (n,),
        lambda i: (
            source[i + 3]
            + source[2 * i + 5]
            - source[n - i]
            + tir.if_then_else(i >= 2, source[i - 2], tir.const(0, dtype))
        ),
        name="result",
    )
    sch = tir.Schedule(te.create_prim_func([source, result]))
    outer, inner = sch.split(sch.get_loops("result")[0], [None, lanes])
    sch.parallel(outer)
    sch.vectorize(inner)
    i = np.arange(501)
    expected = x[i + 3] + x[2 * i + 5] - x[501 - i] + np.where(i >= 2, x[i - 2], 0).astype(dtype)
    np.testing.assert_array_equal(compute(dsp, sch.mod["main"], x, like=expected), expected)


def test_a_view_that_is_not_aligned_is_still_right(dsp):
    x = any_bits("int32", 65)
    kernel = dsp.load_module(tw.build(elementwise(lambda v: v * 3, x[1:]), target=V73))
    source, result = tw.nd.array(x, dsp.device), tw.nd.array(x, dsp.device)
    kernel(source._create_view((64,), "int32", 4), result._create_view((64,), "int32", 4))
    np.testing.assert_array_equal(result.numpy(), [x[0], *x[1:] * 3])


EXACT = {
    "divide": (lambda a, b: a / b, np.divide),
    "sqrt": (lambda a, b: tir.sqrt(a), lambda a, b: np.sqrt(a)),
    "max": (tir.max, np.maximum),
    "round": (
        lambda a, b: tir.Select(a < b, tir.nearbyint(a), tir.floor(-b)),
        lambda a, b: np.where(a < b, np.rint(a), np.floor(-b)),
    ),
    "ceil": (
        lambda a, b: tir.Select(a != b, tir.ceil(a), tir.trunc(b)),
        lambda a, b: np.where(a != b, np.ceil(a), np.trunc(b)),
    ),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_what_hvx_lacks_is_exact_in_integers(dsp, name, dtype):
    a, b = (each.ravel() for each in np.meshgrid(special_floats(dtype), special_floats(dtype)))
    with np.errstate(all="ignore"):
        expected = EXACT[name][1](a, b)
    built = tw.build(elementwise(EXACT[name][0], a, b), target=V73)
    assert "qf32" not in built.get_source("asm")
    assert any("HVX has no float64" in note for note in built.notes) == (dtype == "float64")
    np.testing.assert_array_equal(run(dsp, dsp.load_module(built), a, b, like=expected), expected)


@pytest.mark.parametrize(
    ("source", "result"),
    [("int32", "float32"), ("uint32", "float32"), ("int32", "float16"), ("uint8", "float16"),
     ("float32", "int32"), ("float16", "int8"), ("float32", "float16"), ("float16", "float32")],
)  # fmt: skip
def test_conversions_are_the_cpus(dsp, source, result):
    x = (
        special_floats(source)
        if "float" in source
        else any_bits(source, 333)
        >> rng.integers(0, 25, 333).astype(source) % (8 * np.dtype(source).itemsize)
    )
    func = elementwise(lambda v: v.astype(result), x, lanes=64)
    expected = tw.nd.empty(x.shape, result)
    tw.build(func)(tw.nd.array(x), expected)
    np.testing.assert_array_equal(compute(dsp, func, x, like=expected.numpy()), expected.numpy())


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers_divide_with_no_library(dsp, dtype):
    a, b = any_bits(dtype, 200), any_bits(dtype, 200) >> rng.integers(0, 30, 200).astype(dtype) | 1
    expected = a // b + a % b
    np.testing.assert_array_equal(
        compute(dsp, elementwise(lambda x, y: x // y + x % y, a, b), a, b, like=a), expected
    )


def gemv(dtype, lanes):
    x, w = te.placeholder((64,), dtype), te.placeholder((64, 256), dtype)
    k = te.reduce_axis((0, 64))
    y = te.compute((256,), lambda j: te.sum(x[k] * w[k, j], axis=k), name="y")
    sch = tir.Schedule(te.create_prim_func([x, w, y]))
    columns, depth = sch.get_loops("y")
    tiles, lane = sch.split(columns, [None, lanes])
    sch.reorder(tiles, depth, lane)
    sch.parallel(tiles)
    sch.vectorize(lane)
    sch.decompose_reduction("y", depth)
    return sch.mod["main"]


@pytest.mark.parametrize(("dtype", "lanes", "tolerance"), [("float16", 64, 1e-3), ("float32", 32, 1e-6)])
def test_sums_stay_in_qfloat_and_the_simulator_runs_a_twin(dtype, lanes, tolerance, tmp_path):
    x, w = rng.standard_normal(64).astype(dtype), rng.standard_normal((64, 256)).astype(dtype)
    built = tw.build(gemv(dtype, lanes), target="hexagon-v68")
    (loop,) = (loop for loop in inner_loops(built) if "vmpy" in loop.text)
    assert "qf32 = vadd" in loop.text and not loop.has_scalar_floats
    assert not re.search(r"\.[sh]f = v|call", loop.text)

    built.save(tmp_path / "gemv.o")
    expected = x.astype("float64") @ w
    with rpc.simulate("hexagon-v68") as session:
        for module in (built, tmp_path / "gemv.o"):
            y = run(session, session.load_module(module), x, w, like=w[0])
            np.testing.assert_allclose(y, expected, rtol=0, atol=tolerance * np.abs(expected).max())
        assert session.counters()["modelled"]


def test_without_qfloat_there_is_no_twin():
    x = rng.standard_normal(100).astype("float32")
    target = tw.target.hexagon("v69", use_qfloat=False)
    with rpc.simulate(target) as session:
        np.testing.assert_array_equal(
            compute(session, elementwise(lambda v: v * v + v, x), x, like=x, target=target), x * x + x
        )
        assert not session.counters()["modelled"]


def test_float_instructions_with_no_model_never_reach_qemu(dsp):
    @T.prim_func
    def largest(A: T.Buffer(32, "int32"), B: T.Buffer(32, "int32")):
        B[0:32] = T.call_llvm_pure_intrin("int32x32", "llvm.hexagon.V6.vmax.sf.128B", 2, A[0:32], B[0:32])

    with pytest.raises(tw.ArtifactError, match="HVX floating point, which QEMU would misread"):
        dsp.load_module(tw.build(largest, target=V73))


def through_vtcm(count):
    @T.prim_func
    def reverse(A: T.Buffer(count, "int8"), B: T.Buffer(count, "int8")):
        staged = T.alloc_buffer(count, "int8", scope="global.vtcm")
        T.evaluate(T.mem_copy(staged.access_ptr("w"), A.access_ptr("r"), count))
        for i in T.parallel(count // 128):
            for j in T.vectorized(128):
                B[i * 128 + j] = staged[count - 128 - i * 128 + j]

    return reverse


def test_all_of_vtcm_can_be_allocated_and_no_more(dsp):
    whole = tw.nd.empty((8 << 20,), "int8", dsp.device, "global.vtcm")
    with pytest.raises(tw.Error, match="VTCM is full: an array"):
        tw.nd.empty((1,), "int8", dsp.device, "global.vtcm")
    del whole
    with pytest.raises(tw.Error, match=r"capacity of 4194304: staged \(8388608 bytes\)"):
        tw.build(through_vtcm(8 << 20), target="hexagon-v68")

    x, small = any_bits("int8", 1024), tw.target.hexagon("v73", vtcm_capacity=1024)
    with rpc.simulate(small) as session:
        kernel = session.load_module(tw.build(through_vtcm(x.size), target=small))
        held = tw.nd.empty((1,), "int8", session.device, "global.vtcm")
        with pytest.raises(tw.Error, match="VTCM is full: staged needs 1024 bytes, but 128 of its 1024"):
            run(session, kernel, x, like=x)
        del held
        np.testing.assert_array_equal(run(session, kernel, x, like=x), x.reshape(-1, 128)[::-1].ravel())


def test_a_crash_and_a_later_version_are_named_and_the_next_session_works():
    @T.prim_func
    def stray(A: T.Buffer(1, "int32"), at: T.int32):
        A[at] = 1

    built = tw.build(stray, target="hexagon-v68")
    with rpc.Server(port=0, dsp="hexagon-v68", silent=True) as server:
        with rpc.connect(server.host, server.port) as session:
            array = tw.nd.empty((1,), "int32", session.hexagon())
            with pytest.raises(tw.ArtifactError, match="for Hexagon v73, and this DSP is v68"):
                session.load_module(tw.build(stray, target=V73))
            with pytest.raises(tw.Error, match="is not on the DSP"):
                session.load_module(built)(tw.nd.empty((1,), "int32", session.cpu()), 0)
            with pytest.raises(tw.ExecutionError, match="DSP crashed: an access of memory"):
                session.load_module(built)(array, 1 << 28)
            with pytest.raises(tw.ExecutionError, match="start a new session"):
                array.numpy()
        with rpc.connect(server.host, server.port) as session:
            array = tw.nd.empty((1,), "int32", session.hexagon())
            session.load_module(built)(array, 0)
            assert array.numpy() == 1
    with pytest.raises(tw.ArtifactError, match="this machine has no such DSP"):
        built(tw.nd.empty((1,), "int32"), 0)


def test_a_qemu_that_is_too_old_is_named(tmp_path, monkeypatch):
    (tmp_path / "qemu-hexagon").write_text("#!/bin/sh\necho qemu-hexagon version 7.2.22")
    (tmp_path / "qemu-hexagon").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(tw.rpc._hexagon, "FOLDER", tmp_path / "absent")
    with pytest.raises(tw.UnsupportedError, match=r"8\.1 or later, and .* has version 7\.2"):
        tw.rpc.simulate(V73)


def test_targets_are_spelled_as_tvm_spells_them():
    features = "+hvxv69,+hvx-length128b,+hvx-qfloat,-hvx-ieee-fp"
    target = tw.target.Target(f"llvm -keys=hexagon -mattr={features} -mcpu=hexagonv69 -mtriple=hexagon")
    assert (target.vtcm_capacity, target.vector_bits) == (8 << 20, 1024)
    assert target.triple.startswith("hexagon")
    for bad in (
        lambda: tw.target.hexagon("v60"),
        lambda: tw.target.hexagon(hvx=64),
        lambda: rpc.simulate("hexagon-v75"),
        lambda: tw.target.hexagon(vtcm_capacity=-5),
    ):
        with pytest.raises(tw.Error, match=r"versions are|128 bytes|up to v73"):
            bad()


def test_the_example_of_a_fused_product_is_near_float64(capsys):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "hexagon_int4_gemv.py"))
    assert max(example["main"](16)) < 2e-3
    assert capsys.readouterr().out.count("packets a step") == 2
