"""Runs examples/llm in int4 on GPUs, with SmolLM2-135M's shapes and random weights, and holds it to the CPU.

Exits with 1 if the logits are wrong.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np

import tilewright as tw
from tilewright._measure import relative_error, time_calls

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples/llm"))
import llama

WIDTH, KEY_WIDTH, INNER, VOCABULARY = 576, 192, 1536, 49152
PROMPT = 128


def random_weights(layers: int) -> dict[str, Any]:
    layer = {
        **{f"{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")},
        **{f"self_attn.{name}_proj": (KEY_WIDTH if name in "kv" else WIDTH, WIDTH) for name in "qkvo"},
        **{f"mlp.{name}_proj": (INNER, WIDTH) for name in ("gate", "up")},
        "mlp.down_proj": (WIDTH, INNER),
    }
    shapes = {f"layers.{n}.{name}": shape for n in range(layers) for name, shape in layer.items()}
    shapes |= {"embed_tokens": (VOCABULARY, WIDTH), "norm": (WIDTH,)}
    random = np.random.default_rng(0)
    return {
        f"model.{name}.weight": (random.random(shape, np.float32) - 0.5) * (0.07 if len(shape) > 1 else 2)
        for name, shape in shapes.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["cuda", "opencl", "vulkan"])
    parser.add_argument("--layers", type=int, default=30)
    parser.add_argument("--quantize", choices=("int4-mixed", "int4"), default="int4-mixed")
    options = parser.parse_args()
    config = llama.Config(options.layers, 9, 3, 64, 1e-5, {"rope_theta": 1e5}, 256)
    weights, tokens = random_weights(options.layers), list(range(PROMPT))
    expected = None
    for target in ("cpu", *options.targets):
        library = llama.compile_model(config, weights, target, options.quantize, config.context)
        session = llama.Session(library, tw.runtime.device(target), config, config.context)

        def prefill(session: Any = session) -> Any:
            session.length = 0
            return session.feed(tokens)

        def decode(session: Any = session) -> Any:
            session.length = PROMPT + (session.length + 1) % 64
            return session.feed([7])

        session.feed(list(range(config.context)))  # So that every row of the cache has a value.
        logits = np.concatenate([prefill(), session.feed([7])])
        expected = logits if expected is None else expected
        error = relative_error(logits, expected)
        rates = [
            count / statistics.median(time_calls(call, 0.5))
            for count, call in ((PROMPT, prefill), (1, decode))
        ]
        print(
            f"{target:8}prefill {rates[0]:.0f} and decode {rates[1]:.0f} tokens a second, error {error:.1e}",
            flush=True,
        )
        if error > 0.05:  # The CPU rounds activations to bytes, and a GPU does not.
            sys.exit("error: the logits differ from the CPU's")


if __name__ == "__main__":
    main()
