"""Bad files, models and arguments get an error that names the cause."""

import contextlib
import random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper
from onnx_models import Builder, assert_same, run_compiled

import tilewright as tw
from tilewright.onnx._importer import import_model


def small_model():
    b = Builder()
    x = b.Conv(b.input(1, 2, 5, 5, dims=["n", 2, 5, 5]), b.random(3, 2, 3, 3), pads=[1] * 4, strides=[2, 2])
    x = b.AveragePool(b.Resize(b.Relu(x), "", [1.0, 1.0, 2.0, 2.0]), kernel_shape=[2, 2])
    x = b.Slice(b.Pad(b.Transpose(x, perm=[0, 2, 3, 1]), [0, 1, 0, 0, 0, 0, 1, 0]), [1], [4], [2])
    return b.model(b.Softmax(b.Gemm(b.Reshape(x, [0, -1]), b.random(2, 54), transB=1)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (b"\xef\xbb\xbf<html>", "HTML"),
        (b'{"error": "Entry not found"}', "JSON"),
        (b"\x1f\x8b\x08rest", "unpack it"),
        (b"PK\x03\x04rest", "zip archive"),
        (b"just some words", "not an ONNX model"),
        (small_model().SerializeToString()[:300], "cut short"),
        (small_model().SerializeToString()[:2], "cut short"),
    ],
    ids=[
        "empty",
        "lfs",
        "html",
        "html with a mark",
        "json",
        "gzip",
        "zip",
        "text",
        "truncated",
        "header only",
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, message):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(tw.ModelError, match=rf"m\.onnx.*{message}"):
        tw.compile(tmp_path / "m.onnx")


def test_a_file_that_cannot_be_read_or_written(tmp_path):
    for path in (tmp_path / "missing.onnx", tmp_path):
        with pytest.raises(tw.FileError, match=path.name):
            tw.compile(path)
    b = Builder()
    with pytest.raises(tw.FileError, match="nowhere"):
        tw.compile(b.model(b.input(1))).export_library(tmp_path / "nowhere" / "m.so")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": b"bytes"}, "path or an onnx.ModelProto"),
        ({"target": 3}, "a target is text"),
        ({"target": "tpu"}, "tpu"),
        ({"progress": True}, "progress must be a function"),
        ({"shapes": [(1, 2, 5, 5)]}, "must be a dict"),
        ({"shapes": {"image": (1,)}}, "'image', which is no input; .* 'x0'"),
        ({"shapes": {"x0": (1, 2, 5)}}, r"has the shape \[n, 2, 5, 5\]"),
        ({"shapes": {"x0": (1, 3, 5, 5)}}, "does not fit"),
        ({"shapes": {"x0": "1x2x5x5"}}, "sequence of sizes"),
        ({"shapes": {"x0": (-1, 2, 5, 5)}}, "sequence of sizes"),
        ({"shapes": {"x0": (1.5, 2, 5, 5)}}, "sequence of sizes"),
        ({"shapes": {"x0": (2**62, 2, 5, 5)}}, "input 'x0'.*too large"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(**({"source": small_model()} | arguments))


def test_sizes_for_one_name_must_agree():
    b = Builder()
    model = b.model(b.Add(b.input(2, dims=["n"]), b.input(2, dims=["n"])))
    with pytest.raises(tw.ArgumentError, match="'n' is given as 2 in input 'x0', and as 3 in input 'x1'"):
        tw.compile(model, shapes={"x0": [2], "x1": [3]})


def test_all_unsupported_nodes_are_listed_at_once():
    b = Builder()
    x = b.input(1, 1, 4, 4)
    chain = b.RandomUniformLike(b.Relu(b.RandomUniformLike(x, name="first")), name="second")
    outputs = [
        b.Relu(chain, name="tuned", slope=2.0),
        b.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="lanczos", name="smooth"),
        b.Reshape(x, b.given([4, 4], dims=["rank"]), name="dynamic"),
        b.Relu(x, domain="com.example", name="custom"),
    ]
    with pytest.raises(tw.UnsupportedError) as refusal:
        tw.compile(b.model(outputs))
    lines = str(refusal.value).splitlines()[1:]
    expected = [
        "'first', 'second'",
        "'slope'",
        "mode='lanczos'",
        "known at compile time",
        "com.example.Relu",
    ]
    assert all(part in line for part, line in zip(expected, lines, strict=True)), lines


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda b: b.Add(b.input(2, 3), b.input(4)),
            r"node 'Add0' .*cannot broadcast the shapes \[2, 3\] and \[4\]",
        ),
        (lambda b: b.Add(b.input(2), b.input(2, dtype="int32")), "one type, got float32 and int32"),
        (lambda b: b.Sqrt(b.input(2, dtype="int32")), "cannot be int32"),
        (lambda b: b.Add(b.input(2)), "cannot take 1 inputs"),
        (lambda b: b.Gelu(b.input(2)), "no such operator at opset 19"),
        (lambda b: b.Concat(b.input(2)), "'axis' is missing"),
        (lambda b: b.Softmax(b.input(2), axis=1.0), "must be of type INT"),
        (lambda b: b.Softmax(b.input(2), axis=3), "axis 3 is out of range"),
        (lambda b: b.Reshape(b.input(6), [4, -1]), r"cannot reshape \[6\] to \[4, -1\]"),
        (lambda b: b.Conv(b.input(1, 3, 5), b.random(2, 4, 3)), "do not suit the image"),
        (lambda b: b.MaxPool(b.input(1, 3, 5), kernel_shape=[7]), "does not fit"),
        (lambda b: b.MaxPool(b.input(1, 3, 5), kernel_shape=[2], strides=[0]), "strides must be"),
        (lambda b: b.Gather([1, 2], 5), "index 5 is out of range"),
        (lambda b: b.ConstantOfShape([2**31] * 3), "too large|64 bits"),
        (lambda b: b.Relu("ghost"), "nothing defines 'ghost', which is an input of node 'Relu0'"),
        (lambda b: b.Relu(b.Relu("Relu1:0")), "cycle"),
        (lambda b: b.Relu(b.given(b.random(2), name="Relu0:0")), "defined twice"),
        (lambda b: [], "no outputs"),
    ],
)
def test_a_malformed_model(build, message):
    b = Builder()
    with pytest.raises(tw.ModelError, match=message):
        tw.compile(b.model(build(b)))


@pytest.mark.parametrize("opset", [0, 1000])
def test_an_opset_out_of_range(opset):
    b = Builder(opset)
    with pytest.raises(tw.UnsupportedError, match=f"opset {opset}"):
        tw.compile(b.model(b.Relu(b.input(2))))


def test_a_tensor_with_too_little_data():
    model = small_model()
    model.graph.initializer[0].raw_data = b"1234"
    with pytest.raises(tw.ModelError, match="tensor 'c0' does not match"):
        tw.compile(model)


def test_nodes_may_be_out_of_order_and_initializers_may_be_inputs():
    b = Builder()
    model = b.model(b.Neg(b.Add(b.input(3), [1.0, 2.0, 3.0])))
    model.graph.node.reverse()
    model.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [3]))
    assert_same(run_compiled(model, b.feed), [-(b.feed["x0"] + np.float32([1, 2, 3]))])


def test_damaged_models_raise_only_our_errors():
    content = small_model().SerializeToString()
    rng = random.Random(0)
    imported = 0
    for _ in range(1500):
        damaged = bytearray(content)
        damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 2, 7, 127, 255, rng.randrange(256)])
        try:
            model = onnx.ModelProto.FromString(bytes(damaged))
        except DecodeError:
            continue
        with contextlib.suppress(tw.ModelError, tw.UnsupportedError, tw.ArgumentError):
            import_model(model)
            imported += 1
    assert 0 < imported < 1500


@pytest.fixture
def external(tmp_path):
    """A model whose only initializer, a Reshape's shape, is in the file data.bin beside it."""
    b = Builder()
    model = b.model(b.Reshape(b.input(6), [3, 2]))
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "m.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data.bin", size_threshold=0)
    return path


def test_external_data_is_found_from_another_folder(external, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert tw.load(tw.compile("model/m.onnx")).outputs[0].shape == (3, 2)


def test_external_data_may_be_linked_as_its_model_is(external, tmp_path):
    for name in ("m.onnx", "data.bin"):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(external.parent / name)
    assert tw.load(tw.compile(tmp_path / "snapshot" / "m.onnx")).outputs[0].shape == (3, 2)


def test_short_or_missing_external_data_names_the_tensor(external):
    (external.parent / "data.bin").write_bytes(b"123")
    with pytest.raises(tw.ModelError, match="tensor 'c0' needs 16 bytes"):
        tw.compile(external)
    with pytest.raises(tw.ModelError, match=r"tensor 'c0'.*pass the model's path"):
        tw.compile(onnx.load(external, load_external_data=False))
    (external.parent / "data.bin").unlink()
    with pytest.raises(tw.FileError, match=r"data\.bin.*tensor 'c0'"):
        tw.compile(external)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_external_data_stays_inside_the_folder(external, tmp_path, way):
    outside = (external.parent / "data.bin").rename(tmp_path / "data.bin")
    (external.parent / "link.bin").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    location = {"parent": "../data.bin", "absolute": str(outside), "link": "link.bin"}[way]
    model.graph.initializer[0].external_data[0].value = location
    external.write_bytes(model.SerializeToString())
    with pytest.raises(tw.ModelError, match="outside the model's folder"):
        tw.compile(external)
