"""Measures a GPU's back ends beside torch on CUDA, with every output checked. Needs torch and torchvision.

    python bench/gpu.py [--targets opencl vulkan cuda] [--only gemv gemm resnet50 models]

Times are the device's own, by events around work that is already recorded.
A product's weights come in enough copies to pass the second cache, as one model.
"""

from __future__ import annotations

import argparse
import io
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import torch
import torchvision
import transformers
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright._measure import relative_error
from tilewright._onnxruntime import open_session
from tilewright.runtime import device

Feed = dict[str, np.ndarray[Any, Any]]

PARTS = ("gemv", "gemm", "resnet50", "models")
#: Several times the second cache of any GPU that this was written for.
ROTATED_BYTES = 200e6
RANDOM = np.random.default_rng(0)


def torch_seconds(work: Callable[[], object], as_graph: bool = True) -> float:
    for _ in range(3):
        work()
    if as_graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        work = graph.replay
    samples = []
    for _ in range(9):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in "se")
        start.record()
        for _ in range(5):
            work()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / 5e3)
    return float(statistics.median(samples))


def our_timer(
    model: onnx.ModelProto, target: str, feed: Feed, expected: Sequence[Any], tolerance: float, **options: Any
) -> Callable[[], float]:
    executable: Any = tw.compile(model, target, **options)
    loaded = tw.load(executable)
    error = max(relative_error(*pair) for pair in zip(loaded.run(feed), expected, strict=True))
    if not error <= tolerance:
        raise SystemExit(f"error: on {target}, an output is off by {error:.1e} of the largest")
    return lambda: statistics.median(loaded._time(feed, 5, 9, 0))


def products(op: str, x: Any, weights: Sequence[Sequence[Any]], **attributes: Any) -> onnx.ModelProto:
    """One node for each set of weights, all of the same `x`."""
    constants = [
        [numpy_helper.from_array(w, f"w{n}_{m}") for m, w in enumerate(own)] for n, own in enumerate(weights)
    ]
    nodes = [
        helper.make_node(op, ["x", *(w.name for w in own)], [f"y{n}"], **attributes)
        for n, own in enumerate(constants)
    ]
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, op, [given], outputs, [w for own in constants for w in own])
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    )


def row(name: str, target: str, seconds: float, verdict: str) -> None:
    print(f"{name:28}{target:15}{seconds * 1e6:10.1f} us  {verdict}", flush=True)


def on_gpu(array: Any) -> Any:
    return torch.from_numpy(array).cuda()


def int4_products(x: Any, columns: int, count: int) -> tuple[onnx.ModelProto, list[Any], int]:
    """A model of `count` products in groups of 32, their results, and the bytes of each one's weights."""
    depth, vector = x.shape[1], on_gpu(x)
    blocks = depth // 32
    weights = [
        [
            RANDOM.integers(0, 256, (columns, blocks, 16), "uint8"),
            RANDOM.random((columns, blocks)).astype("float16") / 64,
        ]
        for _ in range(count)
    ]
    expected = []
    for packed, scales in weights:
        levels = torch.stack([on_gpu(packed) & 15, on_gpu(packed) >> 4], -1).reshape(columns, blocks, 32)
        matrix = (levels.float() - 8) * on_gpu(scales).float()[..., None]
        expected.append((vector.float() @ matrix.reshape(columns, depth).T).half().cpu().numpy())
    model = products(
        "MatMulNBits", x, weights, domain="com.microsoft", K=depth, N=columns, bits=4, block_size=32
    )
    return model, expected, sum(w.nbytes for w in weights[0])


def gemv(targets: Sequence[str]) -> None:
    source, copy = torch.empty((2, 2**30), dtype=torch.uint8, device="cuda")
    bandwidth = 2 * 2**30 / torch_seconds(lambda: copy.copy_(source))
    print(f"A copy moves {bandwidth / 1e9:.0f} GB/s.")

    def report(name: str, target: str, seconds: float, size: int) -> None:
        row(
            name,
            target,
            seconds,
            f"{size / seconds / 1e9:.0f} GB/s, {size / seconds / bandwidth:.0%} of a copy's",
        )

    for depth, columns in ((2048, 2048), (4096, 14336)):
        size, x = depth * columns * 2, RANDOM.standard_normal((1, depth)).astype("float16")
        count = round(ROTATED_BYTES / size)
        theirs = [(torch.randn(columns, depth, device="cuda") / depth**0.5).half() for _ in range(count)]
        vector, name = on_gpu(x), f"fp16 gemv {depth}x{columns}"
        report(name, "cuBLAS", torch_seconds(lambda v=vector, ws=theirs: [v @ w.T for w in ws]) / count, size)  # type: ignore[misc]
        model = products("MatMul", x, [[w.T.cpu().numpy()] for w in theirs])
        expected = [(vector.float() @ w.T.float()).half().cpu().numpy() for w in theirs]
        for target in targets:
            report(name, target, our_timer(model, target, {"x": x}, expected, 2e-3)() / count, size)

    count = 6
    model, expected, size = int4_products(x, columns, count)
    for target in targets:
        seconds = our_timer(model, target, {"x": x}, expected, 2e-3)() / count
        report(f"int4 gemv {depth}x{columns}", target, seconds, size)


def gemm(targets: Sequence[str]) -> None:
    a, b = RANDOM.standard_normal((2, 4096, 4096), "float32")
    left, right = on_gpu(a), on_gpu(b)
    model, expected = products("MatMul", a, [[b]]), [(left @ right).cpu().numpy()]
    for target in targets:
        ours, theirs = (
            our_timer(model, target, {"x": a}, expected, 1e-4)(),
            torch_seconds(lambda: left @ right),
        )
        row(
            "fp32 GEMM 4096^3",
            target,
            ours,
            f"{2 * 4096**3 / ours / 1e12:.1f} TFLOP/s, {theirs / ours:.2f}x cuBLAS",
        )


def exported(network: Any, inputs: Feed) -> onnx.ModelProto:
    file = io.BytesIO()
    torch.onnx.export(
        network, tuple(map(torch.from_numpy, inputs.values())), file, input_names=list(inputs), dynamo=False
    )
    return onnx.load_from_string(file.getvalue())


def image_network(name: str) -> tuple[Any, Feed]:
    """With random weights, and the statistics of random images, so that values neither die away nor grow."""
    network = torchvision.models.get_model(name)
    for layer in network.modules():
        if hasattr(layer, "momentum"):
            layer.momentum = 1.0
    network(torch.randn(2, 3, 224, 224))
    return network.eval(), {"x": RANDOM.standard_normal((1, 3, 224, 224), "float32")}


def minilm_network(attention: str) -> tuple[Any, Feed]:
    shape = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    bert = transformers.BertModel(transformers.BertConfig(**shape, attn_implementation=attention))
    # Alone, the exporter would pass it each of its optional arguments.
    return torch.nn.Sequential(bert).eval(), {"ids": RANDOM.integers(0, 30000, (1, 128))}


def resnet50(targets: Sequence[str]) -> None:
    network, feed = image_network("resnet50")
    model, image = exported(network, feed), on_gpu(feed["x"])
    expected = [network.cuda()(image).cpu().numpy()]
    for target in targets:
        ours = our_timer(model, target, feed, expected, 1e-4)()
        eager, graph = (torch_seconds(lambda: network(image), as_graph) for as_graph in (False, True))
        row(
            "ResNet-50 fp32",
            target,
            ours,
            f"{eager / ours:.2f}x eager torch, {graph / ours:.2f}x its CUDA graph",
        )


def models(targets: Sequence[str]) -> None:
    """Holds networks to ONNX Runtime on the CPU, with and without textures."""
    networks = {name: image_network(name) for name in ("resnet18", "resnet50", "mobilenet_v2")}
    networks["MiniLM's shape"] = minilm_network("eager")
    adrenos = [{"opencl": "adreno", "vulkan": "adreno-vulkan"}[api] for api in targets if api != "cuda"]
    for name, (network, feed) in networks.items():
        model = exported(network, feed)
        expected = open_session(model.SerializeToString()).run(None, feed)
        for target in (*targets, *adrenos):
            row(name, target, our_timer(model, target, feed, expected, 1e-4)(), "matches the CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--targets", nargs="+", choices=("opencl", "vulkan", "cuda"), default=("opencl", "vulkan", "cuda")
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    for target in options.targets:
        if (name := device(target).device_name) != torch.cuda.get_device_name():
            raise SystemExit(f"error: {target} runs on {name}, which is not torch's GPU")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for part in options.only:
        globals()[part](options.targets)


if __name__ == "__main__":
    main()
