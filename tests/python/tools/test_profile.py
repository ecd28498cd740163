import html
import json
import re
import shutil
import subprocess

import onnx
import pytest
from onnx_models import Builder
from tool_programs import HOSTILE, byte_product, network, product

import tilewright as tw


@pytest.fixture(scope="module")
def profile():
    return tw.profile(network("batch")[0], seconds=0.01, threads=1)


def test_each_call_has_its_nodes_operations_and_bytes(profile):
    first, pool, last, layout = profile.calls
    assert [call.nodes for call in (first, pool, last)] == [["first", "relu", "scale"], [HOSTILE], ["last"]]
    assert first.operations == 32 * 18 * 18 * (2 * 27 + 2)
    assert (last.weight_bytes, last.bytes) == (4 * 32 * 32, 4 * 32 * 32 + 2 * 4 * 32 * 17 * 17)
    assert {kernel.name: kernel.bound for kernel in profile.kernels}[layout.kernel] == "layout"
    assert all(0 < kernel.efficiency <= 1 for kernel in profile.kernels)


def test_tensors_that_live_together_lie_apart(profile):
    first, second, third = profile.report["memory"]
    assert [(each["first"], each["last"]) for each in (first, second, third)] == [(0, 1), (1, 2), (2, 3)]
    assert first["offset"] == third["offset"] == 0
    assert second["offset"] >= first["bytes"] == 4 * 32 * 18 * 18


def test_a_gather_is_charged_for_the_rows_that_it_reads():
    b = Builder()
    report = tw.compile(b.model(b.Gather(b.random(1000, 16), b.given([3, 7])))).report
    assert report["kernels"][0]["callers"][0]["weight_bytes"] == 2 * 16 * 4


def test_the_trace_lays_the_calls_end_to_end(profile, tmp_path):
    profile.save_trace(tmp_path / "trace.json")
    events = [e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    assert [event["name"] for event in events] == [call.kernel for call in profile.calls]
    assert events[-1]["ts"] + events[-1]["dur"] == pytest.approx(
        1e6 * sum(call.cost for call in profile.calls)
    )


ACTIONS = """<script>
const names = () => [...document.querySelectorAll("tr.kernel")].map(row => row.cells[0].textContent);
const seen = {byCost: names()};
document.querySelector("th button").click();
seen.up = names();
document.querySelector("th button").click();
seen.down = names();
document.querySelectorAll("tr.kernel")[names().indexOf("max_pool_1")].click();
seen.opened = [...document.querySelectorAll("tr.detail p, tr.detail pre")].map(each => each.textContent);
seen.injected = document.querySelectorAll("h1 *, table b, svg b").length;
seen.marks = ["#roofline circle", "#plan rect"].map(marks => document.querySelectorAll(marks).length);
seen.title = document.querySelector("h1").textContent;
document.documentElement.textContent = JSON.stringify(seen);
</script>"""


def test_the_page_sorts_opens_a_kernel_and_shows_names_as_text(profile, tmp_path):
    page = tmp_path / "page.html"
    profile.save_page(page, title=HOSTILE)
    page.write_text(page.read_text().replace("</body>", ACTIONS))
    browser = shutil.which("chromium") or "chromium-browser"
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'browser'}"]
    shown = subprocess.run(
        [browser, *options, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=180
    )
    seen = json.loads(html.unescape(re.search(r"<html[^>]*>(.*)</html>", shown.stdout, re.DOTALL)[1]))

    names = [kernel.name for kernel in profile.kernels]
    assert seen["byCost"] == names
    assert seen["up"] == seen["down"][::-1] == sorted(names)
    nodes, *_, schedule, code = seen["opened"]
    assert nodes == seen["title"] == HOSTILE
    assert seen["injected"] == 0
    assert "sch.vectorize" in schedule
    assert "max_pool_1:" in code
    assert seen["marks"] == [3, 3 + 4]


def test_packets_add_up_on_the_simulated_dsp_and_name_every_node():
    found = tw.profile(byte_product()[0], "hexagon-v73", device="simulator")
    assert found.unit == "packets"
    assert sum(call.cost for call in found.calls) == found.total
    call = max(found.calls, key=lambda call: call.operations)
    assert call.arithmetic == "int8"
    assert call.nodes == ["DequantizeLinear0", "product"]
    assert call.operations >= 2 * 8 * 64 * 64
    assert 256 < found.limits.operations["int8"] < 2 * 256 * 1.1


def test_a_gpu_is_also_charged_for_transfers(tmp_path):
    found = tw.profile(product()[0], "vulkan", seconds=0.01)
    assert found.transfers is not None
    assert found.kernels[0].nodes[0] == "product"
    found.save_page(tmp_path / "page.html")
    assert "gl_LocalInvocationID" in (tmp_path / "page.html").read_text()


def test_the_command_profiles_an_artifact_on_a_server(cli, tmp_path):
    onnx.save(product()[0], "model.onnx")
    cli("compile", "model.onnx")
    with tw.rpc.Server(port=0) as server:
        options = f"--device=rpc://127.0.0.1:{server.port}", "--seconds=0.01", "--threads=1"
        printed = cli("profile", "model.so", *options, "--html", "é p.html", "--trace", "t.json").out
    assert re.search(r"matmul\S* +1 .* \d+% +(compute|memory) +product", printed)
    assert "transfers" in printed
    assert json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert "product" in (tmp_path / "é p.html").read_text()
    assert "no such folder" in cli("profile", "model.so", "--html", "absent/p.html", code=1).err
