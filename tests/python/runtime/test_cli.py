import contextlib
import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from small_models import assert_dense_outputs, dense_inputs, dense_model, make_model, save, unary_model

import tilewright as tw
from tilewright.cli import _tilewright as tilewright_command

PROGRAM = Path(sys.executable).with_name("tilewright")
#: numpy's BLAS would reserve addresses for each CPU.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def test_compile_then_run_gives_the_right_outputs(cli, dense_onnx):
    assert "Wrote dense.so" in cli("compile", dense_onnx).out
    inputs = dense_inputs()
    np.save("a=b.npy", np.asfortranarray(inputs["features"]))
    onnx.save_tensor(onnx.numpy_helper.from_array(inputs["offset"], "offset"), "offset.pb")
    np.savez("all.npz", **inputs)
    for files in (["features=a=b.npy", "offset.pb"], ["all.npz"], ["offset=all.npz", "a=b.npy"]):
        printed = cli("run", "dense.so", *(f"--input={file}" for file in files), "--output", "out.npz")
        assert "total: float32[3, 7]" in printed.out
        assert printed.err == ""
        with np.load("out.npz") as saved:
            assert_dense_outputs([saved["total"], saved["product"]], inputs)
        os.remove("out.npz")


@pytest.mark.parametrize("shape", ["2x3", "2X3", "2,3", "[2, 3]", "(2, 3,)", " 2 x 3 ", "2 3"])
def test_shapes_are_read_as_people_write_them(cli, shape):
    source = save(unary_model("Neg", "float32", ["n", "m"]), "neg.onnx")
    cli("compile", source, "--shape", f"x={shape}", "-o", "out.so")
    assert tw.load("out.so").inputs[0].shape == (2, 3)


def test_a_bare_shape_float64_data_and_odd_paths_are_taken(cli):
    os.mkdir("mes modèles")
    source = save(unary_model("Neg", "float32", ["n", 3]), "mes modèles/né g.onnx")
    cli("compile", source, "--shape", "2x3", "--target", "CPU")
    np.save("mes modèles/x é.npy", np.full((2, 3), 0.1))
    assert (
        "from float64 to float32"
        in cli("run", "né g.so", "--input", "mes modèles/x é.npy", "-o", "ÿ.npy").err
    )
    np.testing.assert_array_equal(np.load("ÿ.npy"), np.full((2, 3), -0.1, np.float32), strict=True)


@pytest.mark.parametrize(
    ("dtype", "value"), [("float32", 1e300), ("int32", 2**40), ("int64", 0.5), ("uint8", -1)]
)
def test_data_that_does_not_fit_its_input_is_refused(cli, dtype, value):
    np.save("x.npy", [value])
    assert (
        "cannot hold"
        in cli("run", save(unary_model("Abs", dtype, [1]), "m.onnx"), "--input=x.npy", code=1).err
    )


def test_each_command_shows_examples_that_parse(cli):
    for name in tilewright_command.commands:
        lines = cli(name, "--help").out.partition("Examples:")[2].strip().splitlines()
        assert lines, name
        for line in lines:
            _, shown, *words = shlex.split(line.partition(" >")[0], comments=True)
            tilewright_command.commands[shown].make_context(shown, words)
    assert tw.__version__ in cli("--version").out


def test_bash_completes_commands_options_and_targets(cli):
    script = cli("completion", "bash").out
    for line, expected in (("prof", "profile"), ("tune --bud", "--budget"), ("run --target vul", "vulkan")):
        ask = f"COMP_WORDS=(- {line}); COMP_CWORD={len(line.split())}; _tilewright_completion {PROGRAM}"
        shown = subprocess.run(
            ["bash", "-c", f"{script}{ask}; echo $COMPREPLY"], capture_output=True, text=True
        )
        assert shown.stdout.strip() == expected, shown.stderr


def test_absurd_models_are_refused_at_once_in_little_memory(tmp_path):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("mine", 1)]
    doubling = unary_model("F40", "float32", [1])
    doubling.graph.node[0].domain = "mine"
    doubling.opset_import.append(opsets[1])
    for n in range(1, 41):
        calls = [helper.make_node(f"F{n - 1}", [a], [b], domain="mine") for a, b in ("xt", "ty")]
        doubling.functions.append(helper.make_function("mine", f"F{n}", ["x"], ["y"], calls, opsets))
    hollow = dense_model()
    hollow.graph.initializer[0].dims[:] = [2**19, 2**19]
    cases = {
        "more than 1048576 nodes": doubling,
        "does not match its type": hollow,
        "is too large": unary_model("Neg", "float32", [2**31, 2**31]),
        "cannot make input": unary_model("Neg", "float32", [10**5, 10**5]),
    }
    for message, model in cases.items():
        line = f"ulimit -v {2 << 20} -t 20; exec {PROGRAM} run {save(model, tmp_path / 'm.onnx')}"
        ended = subprocess.run(
            ["bash", "-c", line], capture_output=True, text=True, env=os.environ | ONE_THREAD
        )
        assert ended.returncode in (1, 2) and message in ended.stderr


def test_random_inputs_are_announced_and_seeded(cli, dense_artifact):
    first, again, other = (cli("run", dense_artifact, "--json", "--seed", seed) for seed in (0, 0, 1))
    assert "random data" in first.err
    assert json.loads(first.out)["random_inputs"]
    assert first.out == again.out != other.out


def test_one_shape_settles_the_named_dimensions_of_all_inputs(cli):
    cli("compile", save(dense_model(rows="rows"), "dense.onnx"))
    for options, rows in (([], 1), (["--shape", "offset=9x7"], 9)):
        assert json.loads(cli("run", "dense.so", "--json", *options).out)["outputs"][0]["shape"] == [rows, 7]


def test_random_ids_and_masks_are_valid(cli):
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["row"]),
        helper.make_node("Mul", ["row", "mask"], ["y"]),
    ]
    inputs = {"ids": ("int64", [50]), "mask": ("float32", [50])}
    source = make_model(nodes, inputs, {"y": ("float32", [50])}, {"table": np.array([5, 6], np.float32)})
    cli("run", save(source, "lookup.onnx"), "-o", "y.npy")
    assert set(np.load("y.npy")) == {5, 6}


def test_json_stays_valid_when_outputs_are_not_finite(cli):
    np.save("x.npy", np.array([np.nan, np.inf, 2], np.float32))
    printed = cli("run", save(unary_model("Neg", "float32", [3]), "neg.onnx"), "--input", "x.npy", "--json")
    (output,) = json.loads(printed.out)["outputs"]
    assert (output["not_finite"], output["mean"]) == (2, -2)


def test_bench_reports_times(cli, dense_artifact):
    options = ("bench", dense_artifact, "--seconds", 0.01, "--threads", 3, "--kernels")
    result = json.loads(cli(*options, "--json").out)
    assert result["threads"] == 3
    assert 0 < result["min_seconds"] <= result["median_seconds"] <= result["p90_seconds"]
    assert any("project" in call["nodes"] for call in result["kernels"])
    assert "on 3 threads" in cli(*options).out


def test_inspect_describes_an_artifact_or_a_model(cli, dense_artifact, dense_onnx):
    described = json.loads(cli("inspect", dense_artifact, "--json").out)
    assert described["inputs"][0] == {"name": "features", "dtype": "float32", "shape": [3, 5]}
    assert described["report"] == json.loads(cli("compile", dense_onnx, "--json").out)["report"]
    text = cli("inspect", dense_onnx, "--schedules").out
    assert "features: float32[3, 5]" in text
    assert "project" in text


def test_inspect_reads_an_artifact_that_cannot_run_here(cli, dense_onnx):
    cli("compile", dense_onnx, "--target", "llvm -mtriple=aarch64-linux-gnu")
    assert "aarch64" in cli("inspect", "dense.so").out
    assert "was compiled for aarch64" in cli("run", "dense.so", code=1).err


def test_names_reach_the_terminal_as_text(cli):
    names = ("in=\x1b[2J", "file")
    source = save(unary_model("Neg", "float32", ["n"], names), "odd.onnx")
    printed = cli("run", source, "--shape", f"{names[0]}=4", "-o", "out.npz")
    assert r"in=\x1b[2J" in printed.err
    assert "\x1b" not in printed.err + cli("inspect", source).out
    assert np.load("out.npz")["file"].shape == (4,)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("compile absent.onnx", 1, "absent.onnx"),
        ("compile empty.onnx", 1, "empty"),
        ("compile half.onnx", 1, "half.onnx"),
        ("compile text.npy", 1, "text.npy"),
        ("compile .", 1, "'.'"),
        ("compile n.onnx", 1, "did you mean 'm.onnx'"),
        ("compile m.onnx --target Hexagon-73", 2, "did you mean 'hexagon-v73'"),
        ("compile m.onnx --shape Feature=3x5", 2, "did you mean 'features'"),
        ("run m.so --device simulater", 2, "did you mean 'simulator'"),
        ("compile m.so", 2, "compiled already"),
        ("compile m.onnx -o m.onnx", 2, "would replace the model"),
        ("compile m.onnx -o absent/m.so", 1, "cannot write 'absent/m.so'"),
        ("compile m.onnx --shape 3x5", 2, "NAME=SHAPE"),
        ("compile m.onnx --shape features=3x-5", 2, "is not a shape"),
        ("compile m.onnx --shape features=3x5 --shape features=3x5", 2, "given twice"),
        ("compile unsupported.onnx", 3, "NoSuchOperator"),
        ("inspect half.so", 1, "truncated"),
        ("run absent.so", 1, "No such file"),
        ("run m.so --device cuda:60", 3, "cuda(60) is not available"),
        ("run m.so --threads 0", 2, "--threads"),
        ("run m.so --target cpu", 2, "compiled already"),
        ("run m.so --shape feature=3x5", 1, "did you mean 'features'"),
        ("run m.so --shape features=4x5", 1, "has shape [4, 5]"),
        ("run m.so --shape features=99999999999x99999999999", 1, "cannot make input"),
        ("run m.so --input features=x.npy", 1, "missing input 'offset'"),
        ("run m.so --input x.npy", 2, "NAME=FILE"),
        ("run m.so --input features=absent.npy", 1, "cannot read 'absent.npy'"),
        ("run m.so --input features=text.npy", 1, "not a .npy"),
        ("run m.so -o out.npy", 2, "use .npz"),
        ("run m.so -o absent/out.npz", 1, "cannot write"),
        ("bench m.so --seconds nan", 2, "positive"),
    ],
)
def test_a_mistake_gets_a_message_and_a_code(
    cli, tmp_path, dense_onnx, dense_artifact, command, code, message
):
    for suffix, data in ((".onnx", dense_onnx.read_bytes()), (".so", dense_artifact.read_bytes())):
        for name, part in (("m", data), ("half", data[: len(data) // 2]), ("empty", b"")):
            (tmp_path / name).with_suffix(suffix).write_bytes(part)
    (tmp_path / "text.npy").write_text("1 2 3")
    np.save("x.npy", dense_inputs()["features"])
    save(unary_model("NoSuchOperator", "float32", [1]), "unsupported.onnx")
    printed = cli(*command.split(), code=code)
    assert message in printed.err
    assert printed.out == ""


def test_progress_shows_on_a_terminal_and_nowhere_else(dense_onnx, tmp_path):
    command = [sys.executable, "-m", "tilewright", "compile", dense_onnx, "-o", tmp_path / "m.so", "--json"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""

    controller, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        drawn = b""
        with contextlib.suppress(OSError), open(controller, "rb", buffering=0) as screen:
            while piece := screen.read(4096):
                drawn += piece
        assert json.load(process.stdout)["file_bytes"] > 0
    assert process.returncode == 0
    assert b"%" in drawn
