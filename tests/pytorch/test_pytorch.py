"""PyTorch's programs against torch itself. `make test-torch` runs these."""

import copy

import numpy as np
import pytest
import torch
from manual import run_python
from torch import nn

import tilewright as tw
from tilewright.pytorch import _backend


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    torch.manual_seed(0)
    torch.compiler.reset()
    sources = []
    monkeypatch.setattr(
        _backend, "compile", lambda x, **options: sources.append(x) or tw.compile(x, **options)
    )
    return sources


def network():
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    module = nn.Sequential(*layers, nn.Linear(8, 5))
    module(torch.randn(4, 3, 9, 9))  # Moves the running statistics.
    return module.eval()


def check(compiled, module, *args):
    torch.testing.assert_close(compiled(*args), module(*args))


def test_an_exported_program_keeps_its_names_and_free_sizes():
    module, x = network(), torch.randn(2, 3, 9, 11)
    program = torch.export.export(module, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    model = tw.load(tw.compile(program))
    x = torch.randn(5, 3, 9, 11)
    np.testing.assert_allclose(model.run({"input": x})[0], module(x).detach(), rtol=1e-5, atol=1e-6)
    assert tw.load(tw.compile(program, shapes={"input": (7, 3, 9, 11)})).outputs[0].shape == (7, 5)
    assert tw.compile(program, quantize="int8", calibration=[x.numpy()]).report["calibration"]["samples"] == 1


def test_what_cannot_be_compiled_is_named():
    with pytest.raises(tw.ArgumentError, match=r"torch\.export\.export"):
        tw.compile(network())
    with pytest.raises(tw.UnsupportedError, match=r"running_mean.*eval\(\)"):
        tw.compile(torch.export.export(network().train(), (torch.randn(2, 3, 9, 9),)))
    with pytest.raises(tw.UnsupportedError, match="in place"):
        torch.compile(lambda x: x.add_(1) * 2, backend="tilewright")(torch.ones(3))
    with pytest.raises(tw.UnsupportedError, match=r"cannot export.*eig"):
        torch.compile(lambda x: torch.linalg.eigvalsh(x), backend="tilewright")(torch.eye(3))


@torch.no_grad()
def test_other_weights_are_noticed(compilations):
    module, x = network(), torch.randn(2, 3, 9, 11)
    other = copy.deepcopy(module)
    other[1].running_mean += 1
    compiled = [torch.compile(each, backend="tilewright") for each in (module, other)]
    for _ in range(2):
        check(compiled[0], module, x)
        check(compiled[1], other, x)
    assert len(compilations) == 2
    module[0].weight[1, 1, 1, 1] = 5
    check(compiled[0], module, x)
    module[5].weight.data.mul_(2)
    check(compiled[0], module, x)


@torch.no_grad()
def test_weights_may_stay_inputs(compilations):
    module, x = nn.Linear(7, 3), torch.randn(2, 7)
    compiled = torch.compile(module, backend="tilewright", options={"freeze": False, "threads": 1})
    for _ in range(2):
        module.weight.data[1, 2] += 1
        check(compiled, module, x)
    assert len(compilations) == 1


@torch.inference_mode()
def test_sizes_that_vary_are_compiled_once(compilations):
    module = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    compiled = torch.compile(module, backend="tilewright", dynamic=True)
    for length in (5, 9, 33):
        check(compiled, module, torch.randn(1, length, 16))
    assert len(compilations) == 1


@torch.no_grad()
def test_fused_attention_with_masks():
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True, norm_first=True).eval()
    attention = nn.MultiheadAttention(16, 4, batch_first=True).eval()

    def function(x, padding, causal):
        y = layer(x, causal, padding)
        return attention(y, y, y, padding), attention(y, y, y, attn_mask=causal, need_weights=False)[0]

    padding, causal = torch.arange(5) >= torch.tensor([[5], [3]]), torch.ones(5, 5).triu(1).bool()
    check(torch.compile(function, backend="tilewright"), function, torch.randn(2, 5, 16), padding, causal)


def test_numbers_breaks_and_other_types():
    def function(x, count, factor):
        rows = x.shape[0] * count
        y = x.T.float() * factor + count
        return (y.relu() if y.sum() > 0 else -y).bfloat16(), rows, x > 0

    compiled = torch.compile(function, backend="tilewright")
    for rows, count, factor in ((2, 5, 0.5), (3, -7, 1.5), (4, 9, 2.5)):
        check(compiled, function, torch.randn(rows, 6).bfloat16(), count, factor)


def test_a_backward_pass_is_refused():
    module, x = nn.Linear(4, 3), torch.randn(2, 4)
    y = torch.compile(module, backend="tilewright")(x)
    torch.testing.assert_close(y, module(x))
    with pytest.raises(tw.UnsupportedError, match="inference"):
        (y + module(x)).sum().backward()


def test_the_manual(tmp_path, compilations):
    run_python("pytorch.md", tmp_path)
    assert len(compilations) == 1
