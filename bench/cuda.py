"""Measures CUDA's 16-bit and int4 kernels in turns with torch's, with every output checked.

    python bench/cuda.py [--target cuda] [--only gemm gemv int4 attention resnet50 minilm dlpack]

Both sides run as CUDA graphs, and are timed by events. Needs torch, torchvision and transformers.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import onnx
import torch
from onnx import helper

import tilewright as tw
from gpu import (
    RANDOM,
    ROTATED_BYTES,
    Feed,
    exported,
    image_network,
    int4_products,
    minilm_network,
    on_gpu,
    our_timer,
    products,
    row,
    torch_seconds,
)

PARTS = ("gemm", "gemv", "int4", "attention", "resnet50", "minilm", "dlpack")
ROUNDS = 3
#: (rows, depth, columns)
TRANSFORMER_SHAPES = {
    "Llama's Q, K and V": (2048, 4096, 12288),
    "Llama's down projection": (512, 11008, 4096),
    "BERT's up projection": (512, 768, 3072),
    "BERT's down projection": (512, 3072, 768),
    "ViT's Q, K and V": (197, 768, 2304),
    "Whisper's up projection": (1500, 384, 1536),
    "GPT-2's logits": (128, 768, 50257),
    "odd in every size": (333, 1001, 777),
}


def compare(
    name: str, target: str, ours: Callable[[], float], theirs: list[Callable[[], object]], count: int
) -> float:
    """Against the fastest of torch's ways to do the work, which is `count` of what is named."""
    rounds = [(ours(), min(map(torch_seconds, theirs))) for _ in range(ROUNDS)]
    own, peer = (statistics.median(times) / count for times in zip(*rounds, strict=True))
    row(name, target, own, f"torch {peer * 1e6:8.1f} us  {peer / own:.2f}x")
    return float(peer / own)


def product(target: str, rows: int, depth: int, columns: int) -> float:
    count = max(round(ROTATED_BYTES / (2 * (depth + rows) * columns)), 2)
    x = RANDOM.standard_normal((rows, depth), "float32").astype("float16")
    weights = [(torch.randn(depth, columns, device="cuda") / depth**0.5).half() for _ in range(count)]
    model, left = products("MatMul", x, [[w.cpu().numpy()] for w in weights]), on_gpu(x)
    ours = our_timer(
        model, target, {"x": x}, [(left.float() @ w.float()).half().cpu().numpy() for w in weights], 2e-3
    )

    def multiply(matrices: list[Any]) -> object:
        return [left @ w for w in matrices]

    layouts = weights, [w.T.contiguous().T for w in weights]
    return compare(
        f"fp16 {rows}x{depth}x{columns}", target, ours, [partial(multiply, each) for each in layouts], count
    )


def gemm(target: str) -> None:
    product(target, 4096, 4096, 4096)
    mean = statistics.geometric_mean([product(target, *shape) for shape in TRANSFORMER_SHAPES.values()])
    print(f"The geometric mean of the last eight is {mean:.2f}x")


def gemv(target: str) -> None:
    product(target, 1, 2048, 2048)
    product(target, 1, 4096, 14336)


def int4(target: str) -> None:
    depth, columns, count = 4096, 14336, 6
    x = RANDOM.standard_normal((1, depth)).astype("float16")
    model, expected, _ = int4_products(x, columns, count)
    vector = on_gpu(x).bfloat16()
    weights = [
        (
            torch._convert_weight_to_int4pack(
                on_gpu(RANDOM.integers(0, 256, (columns, depth // 2), "uint8")), 8
            ),
            torch.rand(depth // 32, columns, 2, device="cuda").bfloat16(),
        )
        for _ in range(count)
    ]
    theirs = [lambda: [torch._weight_int4pack_mm(vector, levels, 32, scales) for levels, scales in weights]]
    compare(
        f"int4 1x{depth}x{columns}",
        target,
        our_timer(model, target, {"x": x}, expected, 2e-3),
        [*theirs],
        count,
    )


def attention(target: str) -> None:
    for shape in ((1, 12, 128, 32), (8, 12, 512, 64), (1, 32, 2048, 128)):
        feed = {name: RANDOM.standard_normal(shape, "float32").astype("float16") for name in "qkv"}
        node = helper.make_node("Attention", list(feed), ["y"])
        inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT16, shape) for name in feed]
        graph = helper.make_graph([node], "attention", inputs, [onnx.ValueInfoProto(name="y")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)])
        theirs = partial(torch.nn.functional.scaled_dot_product_attention, *map(on_gpu, feed.values()))
        ours = our_timer(model, target, feed, [theirs().cpu().numpy()], 4e-3)
        compare("attention " + "x".join(map(str, shape)), target, ours, [theirs], 1)


def network(name: str, target: str, plain: Any, feed: Feed, fast: Any, given: Any) -> None:
    """Ours may be twice as far from float32 as torch's own float16 is."""
    model = exported(plain, feed)

    def outputs(result: Any) -> list[Any]:
        return [x.float().cpu().numpy() for x in (result.values() if isinstance(result, dict) else [result])]

    expected = outputs(plain(*map(torch.from_numpy, feed.values())))
    fast = fast.cuda().half()
    error = max(abs(a - b).max() / abs(b).max() for a, b in zip(outputs(fast(given)), expected, strict=True))
    ours = our_timer(model, target, feed, expected, 2 * error, precision="fp16")
    compare(name, target, ours, [lambda: fast(given)], 1)


def resnet50(target: str) -> None:
    plain, feed = image_network("resnet50")
    fast = image_network("resnet50")[0].to(memory_format=torch.channels_last)
    fast.load_state_dict(plain.state_dict())
    image = on_gpu(feed["x"]).half().to(memory_format=torch.channels_last)
    network("ResNet-50 fp16", target, plain, feed, fast, image)


def minilm(target: str) -> None:
    plain, feed = minilm_network("eager")
    fast = minilm_network("sdpa")[0]
    fast.load_state_dict(plain.state_dict())
    network("MiniLM fp16, 128 tokens", target, plain, feed, fast, on_gpu(feed["ids"]))


def dlpack(target: str) -> None:
    """Checks that a run sees what a stream of the caller's has yet to write, and shares its result."""
    weights = torch.eye(64).numpy()
    executable: Any = tw.compile(products("MatMul", weights, [[weights]]), target)
    model, x = tw.load(executable), torch.zeros(64, 64, device="cuda")
    model.run({"x": x})
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        x += torch.arange(64, device="cuda")
        (result,) = model.run({"x": x})
        (turned,) = model.run({"x": x.T})
        first, second = torch.from_dlpack(result), torch.from_dlpack(result)
        if not (
            first.equal(x) and torch.from_dlpack(turned).equal(x.T) and first.data_ptr() == second.data_ptr()
        ):
            raise SystemExit("error: a tensor did not pass by DLPack on the caller's stream")
    print("Tensors pass by DLPack, in the order of the caller's stream")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for part in options.only:
        globals()[part](options.target)


if __name__ == "__main__":
    main()
