"""examples/llm against a Llama in numpy, with small random weights. bench/llm.py holds it to transformers."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import tilewright as tw
from tilewright._measure import relative_error

sys.path.append(str(Path(__file__).parents[2] / "examples/llm"))
import llama

CONFIG = llama.Config(
    2, heads=4, key_heads=2, head_width=16, epsilon=1e-5, rope={"rope_theta": 100}, context=64
)
SHAPES = {
    "input_layernorm.weight": (64,),
    "post_attention_layernorm.weight": (64,),
    **{
        f"self_attn.{name}_proj.weight": (rows, 64)
        for name, rows in zip("qkvo", (64, 32, 32, 64), strict=True)
    },
    **{f"self_attn.{name}_proj.bias": (rows,) for name, rows in zip("qkv", (64, 32, 32), strict=True)},
    "mlp.gate_proj.weight": (96, 64),
    "mlp.up_proj.weight": (96, 64),
    "mlp.down_proj.weight": (64, 96),
}


def random_weights():
    shapes = {f"model.layers.{n}.{name}": shape for n in range(2) for name, shape in SHAPES.items()}
    shapes |= {"model.embed_tokens.weight": (101, 64), "model.norm.weight": (64,)}
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.12 if len(shape) > 1 else 1, shape) for name, shape in shapes.items()}


def expected_logits(weights, tokens):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def norm(x, name):
        return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def turned(x):
        z = (x[..., :8] + 1j * x[..., 8:]) * np.exp(
            1j * np.arange(count)[:, None, None] / 100 ** (np.arange(8) / 8)
        )
        return np.concatenate([z.real, z.imag], -1)

    x, count = weights["model.embed_tokens.weight"][tokens], len(tokens)
    for layer in ("model.layers.0", "model.layers.1"):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(h, f"{layer}.self_attn.{name}_proj").reshape(count, -1, 16) for name in "qkv")
        scores = np.exp(np.einsum("ihd,jhd->hij", turned(q), turned(k).repeat(2, 1)) / 4) * np.tri(count)
        mixed = np.einsum("hij,jhd->ihd", scores / scores.sum(-1, keepdims=True), v.repeat(2, 1))
        x = x + linear(mixed.reshape(count, -1), f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate = linear(h, f"{layer}.mlp.gate_proj")
        x = x + linear(
            gate / (1 + np.exp(-gate)) * linear(h, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj"
        )
    return linear(norm(x, "model.norm"), "model.embed_tokens")


@pytest.mark.parametrize(("quantize", "bound"), [(None, 1e-5), ("int8", 0.06)])
def test_prefill_and_decode_continue_one_text(quantize, bound):
    weights, tokens = random_weights(), list(np.random.default_rng(1).integers(0, 101, 24))
    session = llama.Session(llama.compile_model(CONFIG, weights, "cpu", quantize, 24), tw.cpu(), CONFIG, 24)
    expected = np.float32(expected_logits(weights, tokens))
    for end in (13, 14, 15, 23, 24):
        assert relative_error(session.feed(tokens[session.length : end])[0], expected[end - 1]) < bound
    with pytest.raises(ValueError, match="room"):
        session.feed([1])

    session.length = 0
    answer = list(session.generate(tokens[:20]))
    assert len(answer) == 5
    assert quantize or answer == expected_logits(weights, tokens[:20] + answer).argmax(1)[19:-1].tolist()


def test_the_program_streams_an_answer_to_a_chat_from_a_folder(tmp_path):
    weights = {name: np.float32(array) for name, array in random_weights().items()}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(101)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text("w1 {{ messages[0].content }} w2")
    sizes = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 64}
    rest = {"model_type": "qwen2", "rms_norm_eps": 1e-5, "rope_theta": 100, "max_position_embeddings": 64}
    (tmp_path / "config.json").write_text(json.dumps(sizes | rest))

    program = Path(llama.__file__).with_name("generate.py")
    command = [sys.executable, program, "w7 w8", "--model", tmp_path, "--tokens", "3", "--quantize", "none"]
    answer = [int(word[1:]) for word in subprocess.check_output(command, text=True).split()]
    assert answer == expected_logits(weights, [1, 7, 8, 2, *answer]).argmax(1)[3:6].tolist()


@pytest.mark.parametrize(
    ("key", "value"),
    [("num_hidden_layers", "2"), ("num_attention_heads", 0), ("hidden_size", 64.5), ("rope_theta", "1e4")],
)
def test_a_mistyped_number_in_the_config_is_named(tmp_path, key, value):
    given = {"model_type": "llama", "num_hidden_layers": 2, "num_attention_heads": 4, "hidden_size": 64}
    given |= {"rms_norm_eps": 1e-5, "max_position_embeddings": 64, "rope_theta": 100}
    (tmp_path / "config.json").write_text(json.dumps(given))
    assert llama.Config.read(tmp_path).frequencies().shape == (8,)
    (tmp_path / "config.json").write_text(json.dumps(given | {key: value}))
    with pytest.raises(ValueError, match=f"{key} in the model's config.json must be a positive"):
        llama.Config.read(tmp_path).frequencies()
