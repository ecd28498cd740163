import subprocess
import sys

import numpy as np
import onnx
import pytest
from native import LIBRARY, ROOT, build_with_runtime, output_of
from small_models import WEIGHTS, dense_inputs, dense_model, save

from tilewright import tir
from tilewright._measure import relative_error


def build_example(name, folder):
    compiler = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    return build_with_runtime(compiler, ROOT / f"examples/{name}.c", folder)


def test_a_c_program_calls_a_kernel_that_calls_it_back(tmp_path):
    a, b, i = tir.decl_buffer((4,)), tir.decl_buffer((4,)), tir.Var("i", "int32")
    body = tir.BufferStore(b, tir.call_packed("halve", a[i], dtype="float32"), [i])
    tir.build(tir.PrimFunc([a, b], tir.For(i, 0, 4, tir.ForKind.PARALLEL, body))).save(tmp_path / "k.so")
    program = build_example("call_kernel", tmp_path)
    assert output_of(program, tmp_path / "k.so", "main") == "0.5 1 1.5 2\n"
    assert (
        b"no function 'other'"
        in subprocess.run([program, tmp_path / "k.so", "other"], capture_output=True).stderr
    )


def test_what_a_registered_function_throws_becomes_a_status(tmp_path):
    tir.build(tir.PrimFunc([], tir.Evaluate(tir.call_packed("fail")))).save(tmp_path / "k.so")
    (tmp_path / "throws.cpp").write_text("""
        #include <cstdio>
        #include <stdexcept>
        #include <tilewright/runtime.h>
        int32_t fail(const TwEnv*, const TwValue*, int32_t, TwValue*) { throw std::range_error("too far"); }
        int main(int, char** argv) {
          TwModule* module;
          if (tw_register_function("fail", fail) || tw_module_load(argv[1], &module)) return 1;
          if (tw_module_call(module, "main", nullptr, 0) == TW_ERROR_EXECUTION) std::puts(tw_last_error());
        }""")
    program = build_with_runtime(["g++"], tmp_path / "throws.cpp", tmp_path)
    assert output_of(program, tmp_path / "k.so") == "too far\n"


def test_a_c_program_runs_a_model_with_only_the_runtime(dense_artifact, tmp_path):
    program = build_example("run_model", tmp_path)
    inputs = dense_inputs()
    for name, array in inputs.items():
        array.tofile(tmp_path / name)

    total, _ = output_of(program, dense_artifact, *(tmp_path / name for name in inputs)).splitlines()
    values = total.removeprefix("total [3, 7]:").removesuffix("...").split()
    expected = inputs["features"] @ WEIGHTS + inputs["offset"]
    np.testing.assert_allclose(np.array(values, float), expected.flat[:10], rtol=1e-5, atol=1e-5)


def test_the_runtime_is_small_and_stands_alone(tmp_path):
    output_of("strip", LIBRARY, "-o", tmp_path / "stripped.so")
    assert (tmp_path / "stripped.so").stat().st_size < 1_000_000
    needed = [line for line in output_of("objdump", "-p", LIBRARY).splitlines() if "NEEDED" in line]
    assert {line.split()[1].split(".")[0] for line in needed if "ld-linux" not in line} <= {
        "libc",
        "libm",
        "libgcc_s",
        "libstdc++",
    }
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY).split()
    assert "tw_model_run" in exported
    assert all(symbol.startswith("tw_") for symbol in exported)


def test_the_demo_checks_its_own_model_or_a_users(tmp_path):
    own = [save(dense_model(rows="rows"), tmp_path / "own.onnx"), "--shape", "features=4x5"]
    for arguments, shown in (([], "packets"), ([*own, "--dsp"], "under QEMU")):
        printed = output_of(sys.executable, ROOT / "examples/demo.py", *arguments)
        assert printed.count("outputs match ONNX Runtime's") == 2 and shown in printed


def test_the_demo_allows_a_model_in_float16_its_own_rounding(tmp_path):
    text = """<ir_version: 9, opset_import: ["": 19]> g (float16[n, 300] x) => (float16[n, 300] y) {
        a = Exp(x)  b = Mul(a, x)  c = Add(b, a)  y = Tanh(c) }"""
    path = save(onnx.parser.parse_model(text), tmp_path / "half.onnx")
    assert "outputs match ONNX Runtime's" in output_of(sys.executable, ROOT / "examples/demo.py", path)


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1.0, -9.0], [1.0, -10.0], 0.1),
        ([np.nan, np.inf, 0.0], [np.nan, np.inf, 0.0], 0),
        ([np.nan, 1.0], [1.0, 1.0], np.inf),
        ([1.0], [1.0, 1.0], np.inf),
    ],
)
def test_the_demos_check_sees_wrong_outputs(actual, expected, error):
    assert relative_error(np.array(actual), np.array(expected)) == error


def test_the_layer_check_finds_an_include_from_a_later_folder(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("set(TW_LAYERS support runtime ir)")
    (tmp_path / "src/runtime/core").mkdir(parents=True)
    (tmp_path / "src/runtime/core/a.h").write_text('#include "support/a.h"\n#include "runtime/pool.h"\n')
    result = subprocess.run(
        [sys.executable, ROOT / "tools/check_layers.py", tmp_path], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert (
        result.stderr
        == "src/runtime/core/a.h:2: includes runtime/pool.h, but runtime/core comes before runtime\n"
    )
