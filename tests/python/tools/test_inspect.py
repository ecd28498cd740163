import json

import numpy as np
import onnx
from onnx_models import Builder
from tool_programs import network, product

import tilewright as tw


def test_every_unsupported_operator_is_named_at_once(cli):
    b = Builder()
    x = b.Odd(b.Relu(b.Strange(b.input(4), name="a", domain="mine")), name="b", domain="mine")
    onnx.save(b.model(b.Strange(x, name="c", domain="mine")), "model.onnx")
    strange, odd = tw.inspect("model.onnx").unsupported
    assert strange.startswith("mine.Strange") and strange.endswith("'a', 'c'")
    assert odd.startswith("mine.Odd")
    assert json.loads(cli("inspect", "model.onnx", "--json", code=3).out)["unsupported"] == [strange, odd]


def test_every_kernel_that_the_target_refuses_is_named_at_once():
    b = Builder()
    parts = [b.input(1, dims=[f"n{n}"]) for n in range(18)]
    model = b.model([b.Concat(*parts[:count], axis=0, name=f"by{count}") for count in (17, 18)])
    refusals = " ".join(tw.inspect(model, "adreno-vulkan").unsupported)
    assert "'by17'" in refusals and "'by18'" in refusals


def test_peak_memory_is_the_sum_of_its_parts():
    memory = tw.inspect(network()[0]).memory
    assert (memory["inputs"], memory["outputs"]) == (4 * 3 * 37 * 37, 4 * 32 * 17 * 17)
    assert memory["arena"] >= 4 * 32 * (18 * 18 + 17 * 17)
    assert memory.pop("peak") == sum(memory.values())
    assert tw.inspect(network("batch")[0]).memory["peak"] is None


def test_the_limits_of_special_memories_are_shown():
    assert tw.inspect(network()[0], "adreno").limits["image side"] == (8 * 18, 16384)
    small = tw.inspect(network()[0], "adreno -texture_spatial_limit=64")
    assert "image limit of 64" in str(small)
    used, capacity = tw.inspect(product(64)[0], "cuda -arch=sm_80").limits["shared memory"]
    assert 0 < used <= capacity


def test_scalar_loops_and_the_hosts_work_are_listed():
    b = Builder()
    x = b.input(64)
    shaped = b.Reshape(b.Sin(x), b.given(np.int64([8, 8])), name="shape")
    found = tw.inspect(b.model([shaped, b.Identity(x)]), "hexagon-v68")
    assert found.limits["VTCM"] == (0, 4 << 20)
    assert any("stays scalar" in note for notes in found.notes.values() for note in notes)
    assert any("'shape'" in line and "reads sizes" in line for line in found.host_work)
    assert any("copies it" in line for line in found.host_work)
