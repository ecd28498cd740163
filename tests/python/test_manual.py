import re
import shlex
import subprocess
import sys

import onnx
import pytest
from manual import PAGES, blocks, run_python
from native import build_with_runtime, output_of
from onnx_models import Builder

import tilewright as tw
from tilewright import rpc

COMMON = """
import numpy as np
import tilewright as tw
from tilewright import relay, te, tir

image = np.ones((1, 3, 224, 224), "float32")
inputs, images = {"input": image}, [image, -image]
"""

PRODUCT = """
A, k = te.placeholder((32, 32)), te.reduce_axis((0, 32))
C = te.compute((32, 32), lambda i, j: te.sum(A[i, k] * A[k, j], axis=k), name="C")
func = te.create_prim_func([A, C])
"""

#: What a page takes for granted, beside the common names and its ONNX files.
GIVEN = {
    "gpus.md": "session = tw.rpc.LocalSession()",
    "hexagon.md": """
x = te.placeholder((8, 128), "int8")
sch = tir.Schedule(te.create_prim_func([x, te.compute(x.shape, lambda i, j: x[i, j] + x[i, j], name="y")]))
rows, _ = sch.get_loops("y")
relay.build(tw.IRModule.from_expr(-relay.var("x", shape=(4,))), "hexagon-v73").export_library("model.so")
""",
    "onnx.md": """
import onnx
text = '<ir_version: 9, opset_import: ["": 19]>'
text += 'g (int64[b, n] input_ids) => (int64[b, n] y) { y = Neg(input_ids) }'
onnx.save(onnx.parser.parse_model(text), "model.onnx")
""",
    "passes.md": PRODUCT,
    "runtime.md": 'tw.compile("model.onnx").export_library("resnet50.so")',
    "schedules.md": PRODUCT,
    "tools.md": f"{PRODUCT}sch = tir.Schedule(func)",
    "tuning.md": f"""{PRODUCT}
import functools, types
shapes = {{"input": image.shape}}
tw = types.SimpleNamespace(compile=tw.compile, tune=functools.partial(tw.tune, trials=2, threads=1))
""",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWRIGHT_RPC_KEY_FILE", str(tmp_path / "rpc.key"))
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    b = Builder()
    x = b.input(1, 3, 8, 8, dims=["batch", 3, "height", "width"])
    model = b.model(b.MatMul(b.Flatten(b.GlobalAveragePool(x)), b.weights(3, 10)))
    model.graph.input[0].name = model.graph.node[0].input[0] = "input"
    for name in {name for page in PAGES.values() for name in re.findall(r"\w+\.onnx", page.read_text())}:
        onnx.save(model, name)
    return tmp_path


@pytest.fixture
def lab(folder, monkeypatch):
    """Whichever machine or phone a page names, it gets a tracker and a server on loopback."""
    with rpc.tracker.Tracker("127.0.0.1", 0) as tracker:
        hub = rpc.connect_tracker(tracker.host, tracker.port)
        with rpc.Server(port=0, key="phone", tracker_addr=(tracker.host, tracker.port)):
            monkeypatch.setattr(rpc, "connect_tracker", lambda *_, **__: hub)
            for module in (rpc, rpc.adb):
                monkeypatch.setattr(module, "connect", lambda *_, **__: hub.request("phone"))
            yield


# One of those needs a GPU, and the other torch; tests/pytorch runs it.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page not in ("cuda.md", "pytorch.md")]
)
def test_the_python_of_a_page_runs(page, folder, lab):
    run_python(page, folder, COMMON + GIVEN.get(page, ""))


@pytest.mark.parametrize(("language", "compiler"), [("c", "gcc -std=c99"), ("cpp", "g++ -std=c++20")])
def test_the_programs_that_embed_the_runtime_run(folder, language, compiler):
    tw.compile("model.onnx").export_library("model.so")
    (code,) = blocks("embedding.md", language)
    (folder / f"main.{language}").write_text(code)
    program = build_with_runtime(compiler.split(), folder / f"main.{language}", folder)
    assert subprocess.run([program]).returncode == 0


def test_the_first_commands_run(folder):
    for line in "".join(blocks("first-model.md", "sh")).splitlines():
        output_of(sys.executable, "-m", *shlex.split(line))
    assert (folder / "out.npz").exists()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[page].read_text())
    for path, section in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = PAGES[page].parent / (path or page)
        assert target.exists(), path
        if section:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert section in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], section
