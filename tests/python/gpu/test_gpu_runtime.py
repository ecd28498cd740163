import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpus import ON_HARDWARE, VULKAN, on_each_api
from onnx_models import Builder, assert_same, run_onnxruntime

import tilewright as tw
from tilewright import te, tir
from tilewright._graph import Builder as GraphBuilder
from tilewright.compiler import compile_graphs


def small_model():
    b = Builder()
    return b.model(b.Softmax(b.Add(b.input(3, 5), b.random(5)))), b.feed


def run_python(code, *args, **environment):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    result = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=200
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@on_each_api
def test_arrays_larger_than_the_staging_memory_come_back_whole(gpu):
    x = np.arange(2_500_001, dtype="int32")
    array = tw.nd.array(x, gpu.device)
    np.testing.assert_array_equal(array.numpy(), x)
    np.testing.assert_array_equal(array._create_view((3,), relative_byte_offset=20).numpy(), [5, 6, 7])


@on_each_api
def test_an_index_out_of_range_names_its_node_and_the_next_run_works(gpu):
    b = Builder()
    table = b.random(7, 64)
    rows = b.Gather(table, b.given([1, -2, 3]), name='the "rows"')
    model = gpu.load(b.model([b.ReduceSum(rows, [1])]))
    with pytest.raises(tw.ExecutionError, match=r'the "rows".* -8589934592 .* 7'):
        model.run({"x0": np.array([1, -(2**33), 0])})
    assert_same(model.run(b.feed), [table[[1, -2, 3]].sum(1, keepdims=True)])


@on_each_api
def test_loops_and_shapes_that_depend_on_data(gpu):
    b = Builder()
    x = b.input(5, 3)
    body = b.graph(
        lambda _, go, y: [go, *[b.Add(y, x)] * 2], ("int64", []), ("bool", []), ("float32", [5, 3])
    )
    last, steps = b.Loop(b.given(4), np.bool_(True), x, body=body, outputs=2)
    model = b.model([steps, b.NonZero(b.Greater(last, 0.0)), b.TopK(last, [2], outputs=2)[1]])
    assert_same(gpu.load(model).run(b.feed), run_onnxruntime(model, b.feed))


def test_threads_take_turns_and_kernels_are_timed():
    model, feed = small_model()
    loaded = VULKAN.load(model)
    with ThreadPoolExecutor(3) as pool:
        for outputs in pool.map(loaded.run, [feed] * 12):
            assert_same(outputs, run_onnxruntime(model, feed))
    assert all(seconds > 0 for *_, seconds in loaded._profile(feed))
    assert len(loaded._time(feed, 2, 3, 0)) == 3


@on_each_api
def test_a_profile_has_each_call_and_updates_a_state_once(gpu):
    b = GraphBuilder()
    x = state = b.input("state", "float32", [3, 5])
    for _ in range(35):
        x = b.op("softmax", x, axis=1)
    b.output("y", x)
    b.output("next", state + 1, overwrites=state)
    model, memory = tw.load(compile_graphs({"main": b.graph}, gpu.target), gpu.device), np.zeros((3, 5), "f")
    seconds = [seconds for kernel, _, seconds in model._profile({"state": memory}) if "softmax" in kernel]
    assert len(seconds) == 35 and min(seconds) > 0
    assert (memory == 1).all()


@on_each_api
def test_mistakes_about_devices_are_named(gpu):
    model, _ = small_model()
    with pytest.raises(tw.Error, match=f"cannot allocate {2**45} bytes"):
        tw.nd.empty(2**45, "uint8", gpu.device)
    with pytest.raises(tw.UnsupportedError, match="none has the number 60"):
        tw.nd.empty(1, "uint8", tw.device(gpu.target, 60))
    with pytest.raises(tw.ArtifactError, match="compiled for cpu"):
        tw.load(tw.compile(model), gpu.device)
    with pytest.raises(tw.ArtifactError, match="cannot run on cpu"):
        tw.load(tw.compile(model, gpu.target), "cpu")
    a = te.placeholder((4,), name="A")
    kernel = tw.compile(te.create_prim_func([a, a + 1]), gpu.target)
    with pytest.raises(tw.InputError, match="argument 'A' is not on a device of"):
        kernel(*np.zeros((2, 4), "float32"))


@pytest.mark.parametrize("target", ["adreno", "adreno-vulkan", "cuda -arch=sm_80"])
def test_with_no_driver_a_model_compiles_and_loading_says_why_it_cannot(target, tmp_path):
    (tmp_path / "model.onnx").write_bytes(small_model()[0].SerializeToString())
    code = """
        import sys, tilewright as tw
        executable = tw.compile(*sys.argv[1:])
        assert not tw.device(sys.argv[2]).exist
        try:
            tw.load(executable)
        except tw.Error as error:
            print(error)
    """
    nothing = dict.fromkeys(
        ["OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "VK_ICD_FILENAMES", "VK_DRIVER_FILES"], "/nowhere"
    )
    assert "this machine has no" in run_python(
        code, tmp_path / "model.onnx", target, **nothing, CUDA_VISIBLE_DEVICES=""
    )


def test_a_drivers_refusal_comes_with_its_log(capfd):
    a = te.placeholder((4,), name="A")
    b = te.compute((4,), lambda i: tir.call_pure_extern("float32", "no_such_function", a[i]))
    module = tw.build(te.create_prim_func([a, b]), "opencl")
    with pytest.raises(tw.Error, match=r"(?s)cannot build the kernels.*no_such_function"):
        module(*(tw.nd.empty(4, device=tw.opencl()) for _ in "ab"))
    with pytest.raises(tw.UnsupportedError, match=r"(?s)glslang refuses.*no_such_function"):
        tw.build(te.create_prim_func([a, b]), "vulkan")
    capfd.readouterr()


@pytest.mark.parametrize("target", ["opencl", "vulkan", *["cuda"] * ON_HARDWARE])
def test_ten_thousand_runs_leak_nothing_and_a_damaged_cache_is_made_again(target, tmp_path):
    tw.compile(small_model()[0], target).export_library(tmp_path / "model.so")
    code = """
        import os, sys, numpy, tilewright as tw
        model, feed = tw.load(sys.argv[1]), {"x0": numpy.ones((3, 5), "float32")}
        def used(runs):
            for _ in range(runs):
                assert abs(model.run(feed)[0].sum() - 3) < 1e-5
            return int(open("/proc/self/statm").read().split()[1]), len(os.listdir("/proc/self/fd"))
        before, after = used(200), used(int(sys.argv[2]))
        assert after[0] - before[0] < 64 and after[1] == before[1], (before, after)
    """
    plain = {"TILEWRIGHT_CACHE_DIR": str(tmp_path), "VK_INSTANCE_LAYERS": ""}
    if not ON_HARDWARE:
        plain["OCL_ICD_VENDORS"] = "/etc/OpenCL/vendors"
    run_python(code, tmp_path / "model.so", 10_000, **plain)
    if target != "cuda":
        (cached,) = (tmp_path / "programs").iterdir()
        cached.write_bytes(damaged := cached.read_bytes()[:-5])
        run_python(code, tmp_path / "model.so", 0, **plain)
        assert cached.read_bytes() != damaged


@on_each_api
def test_inputs_that_are_on_the_device_stay_there_and_so_do_the_outputs(gpu):
    b = Builder()
    model = gpu.load(b.model(b.Add(b.input(3, 5), b.input(3, 5))))
    x, y = b.feed.values()
    (result,) = model.run({"x0": tw.nd.array(x, gpu.device), "x1": y})
    assert result.device == gpu.device
    np.testing.assert_array_equal(result.numpy(), x + y)


if ON_HARDWARE:

    def test_cuda_code_for_a_later_gpu_is_refused_by_name():
        b = Builder()
        with pytest.raises(tw.ArtifactError, match=r"are for sm_121.* compile them for it"):
            tw.load(tw.compile(b.model(b.Relu(b.input(8))), "cuda -arch=sm_121"))

    def test_a_cuda_kernel_that_traps_is_an_error():
        # The process cannot use the GPU afterwards.
        script = """
import tilewright as tw
from tilewright import te, tir
A = te.placeholder((1,), name="A")
C = te.extern((1,), [A], lambda i, o: tir.Evaluate(tir.call_extern("int32", "__trap")), name="C")
arrays = [tw.nd.empty((1,), device=tw.cuda()) for _ in "AC"]
try:
    tw.build(te.create_schedule(C.op), [A, C], "cuda")(*arrays)
except tw.ExecutionError as error:
    print(error)
"""
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
        assert "CUDA cannot finish its work" in done.stdout
