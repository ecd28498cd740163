import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from small_models import assert_dense_outputs, dense_inputs, dense_model, unary_model

import tilewright as tw


def flipped(data, index):
    changed = bytearray(data)
    changed[index] ^= 1
    return changed


DAMAGE = {
    "empty": (lambda data: b"", "is empty"),
    "text": (lambda data: b"hello", "is not a Tilewright artifact"),
    "half": (lambda data: data[: len(data) // 2], "truncated"),
    "one byte short": (lambda data: data[:-1], "truncated"),
    "code": (lambda data: flipped(data, 600), "altered: the checksum of its code"),
    "weights": (lambda data: flipped(data, -320), "altered: the checksum of its weights"),
    "trailer": (lambda data: flipped(data, -100), "altered: the checksum of its trailer"),
    "later": (lambda data: data[:-16] + (2).to_bytes(8, "little") + data[-8:], "has format version 2"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_artifact_is_refused(dense_artifact, tmp_path, kind):
    damage, message = DAMAGE[kind]
    (tmp_path / "bad.so").write_bytes(damage(dense_artifact.read_bytes()))
    with pytest.raises(tw.ArtifactError, match=rf"bad\.so' .*{message}"):
        tw.load(tmp_path / "bad.so")


def test_an_artifact_loads_only_where_its_cpu_features_are():
    executable = tw.compile(dense_model(), "llvm -mtriple=x86_64-linux-gnu -mattr=+avx512fp16,+avxvnni")
    flags = Path("/proc/cpuinfo").read_text().split()
    if "avx512_fp16" in flags and "avx_vnni" in flags:
        assert_dense_outputs(tw.load(executable).run(dense_inputs()), dense_inputs())
    else:
        with pytest.raises(tw.ArtifactError, match=r"this machine lacks: .*(avx512fp16|avxvnni)"):
            tw.load(executable)


def test_what_is_no_artifact_says_so(dense_onnx, tmp_path):
    with pytest.raises(tw.FileError, match=r"absent\.so': No such file"):
        tw.load(tmp_path / "absent.so")
    with pytest.raises(tw.FileError, match="is a folder"):
        tw.load(tmp_path)
    with pytest.raises(tw.ArtifactError, match=r"through tilewright\.compile first"):
        tw.load(dense_onnx)
    for source in (None, dense_model(), "a\0b"):
        with pytest.raises(tw.ArgumentError):
            tw.load(source)


@pytest.mark.parametrize("threads", [0, -1, 10**30, 1.5, "2", True])
def test_a_wrong_number_of_threads_is_refused(dense_artifact, threads):
    with pytest.raises(tw.ArgumentError, match="threads must be"):
        tw.load(dense_artifact, threads=threads)


def test_threads_and_device(dense_artifact):
    assert tw.load(dense_artifact, "CPU", threads=np.int64(3)).threads == 3
    assert 1 <= tw.load(dense_artifact).threads <= len(os.sched_getaffinity(0))
    with pytest.raises(tw.UnsupportedError, match=r"cuda\(60\) is not available"):
        tw.load(dense_artifact, "cuda:60")


def test_a_bare_or_odd_file_name_loads(dense_artifact, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("model", "$ORIGIN \N{SNOWMAN}.so", os.fsdecode(b"\xff.so")):
        Path(name).write_bytes(dense_artifact.read_bytes())
        assert_dense_outputs(tw.load(name).run(dense_inputs()), dense_inputs())


def test_exporting_over_a_loaded_file_leaves_both_models_right(tmp_path):
    models = []
    for op in ("Neg", "Relu"):
        tw.compile(unary_model(op, "float32", [2])).export_library(tmp_path / "model.so")
        models.append(tw.load(tmp_path / "model.so"))
    x = np.array([-1, 2], np.float32)
    assert [model.run({"x": x})[0].tolist() for model in models] == [[1, -2], [0, 2]]
    assert os.listdir(tmp_path) == ["model.so"]


def test_a_model_outlives_its_executable_and_leaves_nothing_behind():
    def resources():
        gc.collect()
        maps = Path("/proc/self/maps").read_text()
        return len(os.listdir("/proc/self/fd")), maps.count("memfd:tilewright")

    before = resources()
    model = tw.load(tw.compile(dense_model()))
    gc.collect()
    assert_dense_outputs(model.run(dense_inputs()), dense_inputs())
    del model
    assert resources() == before


def test_running_needs_neither_llvm_nor_onnx(dense_artifact):
    program = """
import sys, numpy, tilewright as tw
model = tw.load(sys.argv[1])
model.run({spec.name: numpy.zeros(spec.shape, spec.dtype) for spec in model.inputs})
assert not {"onnx", "tilewright._compiler"} & set(sys.modules)
assert "LLVM" not in open("/proc/self/maps").read()
"""
    assert subprocess.run([sys.executable, "-c", program, dense_artifact]).returncode == 0


def test_every_public_name_resolves_and_every_error_is_ours():
    errors = [getattr(tw, name) for name in tw.__all__ if name.endswith("Error")]
    assert all(issubclass(error, tw.Error) for error in errors)
    assert all(name in dir(tw) and getattr(tw, name) for name in tw.__all__)
    assert not hasattr(tw, "absent")


def test_the_compilers_own_runs_never_get_the_code_of_a_loaded_model():
    # In a new process, where each copy of the runtime makes its first load.
    script = """
import numpy as np, tilewright as tw
from onnx_models import Builder
b, c = Builder(), Builder()
held = tw.load(tw.compile(b.model(b.Add(b.input(8), b.input(8)))))
ones = np.ones(300_000, "float32")
model = c.model(c.Mul(c.given(ones), c.Add(ones, 2 * ones)))
assert (tw.load(tw.compile(model)).run(c.feed)[0] == 3).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1])
