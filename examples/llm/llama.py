# mypy: ignore-errors
"""A Llama-style language model from a Hugging Face folder, built with Relax."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewright as tw
from tilewright import relax, tir
from tilewright.script import tir as T

Weights = Mapping[str, NDArray[Any]]
op = relax.op


def _positive(settings: Mapping[str, Any], key: str, kind: type = int) -> Any:
    value = settings[key]
    if type(value) not in (int, kind) or not value > 0:
        wanted = "whole number" if kind is int else "number"
        raise ValueError(f"{key} in the model's config.json must be a positive {wanted}, got {value!r}")
    return value


@dataclass
class Config:
    layers: int
    heads: int
    key_heads: int
    head_width: int
    epsilon: float
    rope: Mapping[str, Any]
    context: int
    """The most tokens that the model can attend to in full."""
    stop_tokens: list[int] = field(default_factory=list)

    @staticmethod
    def read(folder: Path) -> "Config":
        given = json.loads((folder / "config.json").read_text(encoding="utf-8-sig"))
        if not isinstance(given, dict):
            raise ValueError("the model's config.json holds no object")
        kind, activation = given.get("model_type"), given.get("hidden_act", "silu")
        if kind not in ("llama", "mistral", "qwen2") or activation != "silu":
            raise ValueError(
                f"the model is a {kind} with {activation}; this takes llama, mistral or qwen2 with silu"
            )
        scaling = given.get("rope_parameters") or given.get("rope_scaling") or {}
        if not isinstance(scaling, dict):
            raise ValueError(f"the model's rotary parameters must be an object, got {scaling!r}")
        has_window = given.get("sliding_window") and given.get("use_sliding_window", True)
        heads, stop = _positive(given, "num_attention_heads"), given.get("eos_token_id")
        return Config(
            layers=_positive(given, "num_hidden_layers"),
            heads=heads,
            key_heads=_positive(given, "num_key_value_heads") if given.get("num_key_value_heads") else heads,
            head_width=(
                _positive(given, "head_dim")
                if given.get("head_dim")
                else _positive(given, "hidden_size") // heads
            ),
            epsilon=_positive(given, "rms_norm_eps", float),
            rope={"rope_theta": given.get("rope_theta", 1e4), **scaling},
            context=_positive(given, "sliding_window" if has_window else "max_position_embeddings"),
            stop_tokens=stop if isinstance(stop, list) else [stop],
        )

    def frequencies(self) -> NDArray[Any]:
        """How fast each pair of channels turns with the position."""
        rope, kind = self.rope, self.rope.get("rope_type", self.rope.get("type", "default"))
        plain: NDArray[Any] = _positive(rope, "rope_theta", float) ** -(
            np.arange(0, self.head_width, 2) / self.head_width
        )
        if kind == "default":
            return plain
        if kind != "llama3":
            raise ValueError(f"the model's rotary embedding is {kind!r}; this takes default or llama3")
        turns = _positive(rope, "original_max_position_embeddings", float) * plain / (2 * np.pi)
        bounds = [_positive(rope, f"{end}_freq_factor", float) for end in ("low", "high")]
        return np.asarray(plain * np.interp(turns, bounds, [1 / _positive(rope, "factor", float), 1]))


def find_folder(name: str) -> Path:
    """A folder as it is, or the download of a name on the Hugging Face Hub."""
    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            name, allow_patterns=["model*.safetensors", "config.json", "tokenizer*.json", "*.jinja"]
        )
    )


def read_weights(folder: Path) -> Weights:
    from safetensors.numpy import load_file

    if not (files := sorted(folder.glob("*.safetensors"))):
        raise ValueError(f"'{folder}' has no .safetensors file")
    return {name: array for file in files for name, array in load_file(file).items()}


@T.prim_func
def append(cache_handle: T.handle, rows_handle: T.handle, first_row: T.int64, first_column: T.int64):
    capacity, width, count, all_columns = T.int64(), T.int64(), T.int64(), T.int64()
    cache = T.match_buffer(cache_handle, (capacity, width), "float32")
    rows = T.match_buffer(rows_handle, (count, all_columns), "float32")
    for i, j in T.grid(count, width):
        cache[first_row + i, j] = rows[i, first_column + j]


class _Network:
    """Emits the functions of a module. They share their constants, and so the artifact has each once."""

    def __init__(self, config: Config, weights: Weights, capacity: int, table_type: str) -> None:
        self.config, self.weights, self.capacity, self.table_type = config, weights, capacity, table_type
        self.builder = relax.BlockBuilder()
        self.append = self.builder.add_func(append, "append")
        self.constants: dict[object, Any] = {}
        angles = np.arange(capacity).reshape(-1, 1, 1, 1) * config.frequencies()
        self.cosines = relax.const(np.cos(angles), "float32")
        self.sines = relax.const(np.sin(angles) * [[-1], [1]], "float32")

    def constant(self, *names: str, dtype: str = "float32") -> Any:
        """The weights of those names, end to end."""
        if (key := (names, dtype)) not in self.constants:
            if missing := [name for name in names if name not in self.weights]:
                raise ValueError(f"the model lacks the weights {missing[0]}")
            self.constants[key] = relax.const(np.concatenate([self.weights[name] for name in names]), dtype)
        return self.constants[key]

    def linear(self, x: Any, *layers: str) -> Any:
        has_bias = f"{layers[0]}.bias" in self.weights
        bias = self.constant(*(f"{name}.bias" for name in layers)) if has_bias else None
        return self.builder.emit(op.linear(x, self.constant(*(f"{name}.weight" for name in layers)), bias))

    def norm(self, x: Any, layer: str) -> Any:
        return self.builder.emit(op.nn.rms_norm(x, self.constant(f"{layer}.weight"), -1, self.config.epsilon))

    def attend(self, x: Any, layer: str, caches: Sequence[Any], turns: Sequence[Any], start: Any) -> Any:
        emit, count = self.builder.emit, x.struct_info.shape[0]
        heads, key_heads, width = self.config.heads, self.config.key_heads, self.config.head_width

        def first(rows: Any, axis: int, size: Any, *shape: Any) -> Any:
            return op.reshape(op.strided_slice(rows, [axis], [0], [size], assume_inbound=True), shape)

        def stored(cache: Any, rows: Any, first_head: int) -> Any:
            arguments = (cache, rows, relax.PrimValue(start), first_head * width)
            longer = emit(op.call_tir_inplace(self.append, arguments, 0, cache.struct_info))
            return first(longer, 0, start + count, 1, start + count, key_heads, width)

        projected = self.linear(x, *(f"{layer}.{part}_proj" for part in "qkv"))
        halves = emit(
            first(projected, 1, (heads + key_heads) * width, count, heads + key_heads, 2, width // 2)
        )
        turned = emit(
            op.reshape(
                halves * turns[0] + op.flip(halves, 2) * turns[1], (count, (heads + key_heads) * width)
            )
        )
        queries = first(turned, 1, heads * width, 1, count, heads, width)
        keys, values = stored(caches[0], turned, heads), stored(caches[1], projected, heads + key_heads)
        mixed = op.nn.attention(queries, keys, values, causal_mask="BottomRight")
        return self.linear(op.reshape(mixed, (count, heads * width)), f"{layer}.o_proj")

    def add_function(self, name: str, count: Any, scores_all: bool = False) -> None:
        """`name(tokens, [start], *caches)` stores the keys and values of the tokens, which follow `start`
        others, and gives the logits of what follows the last, or each."""
        emit, config, start = self.builder.emit, self.config, tir.SizeVar("start", "int64")
        tokens = relax.Var("tokens", relax.TensorStructInfo((count,), "int32"))
        position = relax.Var("position", relax.ShapeStructInfo((start,)))
        cache_type = relax.TensorStructInfo((self.capacity, config.key_heads * config.head_width), "float32")
        caches = [relax.Var(f"cache{n}", cache_type) for n in range(2 * config.layers)]
        with self.builder.function(name, [tokens, position, *caches]):
            turns = [
                emit(op.strided_slice(table, [0], [start], [start + count], assume_inbound=True))
                for table in (self.cosines, self.sines)
            ]
            table = self.constant("model.embed_tokens.weight", dtype=self.table_type)
            x = emit(op.astype(op.take(table, tokens, 0), "float32"))
            for n in range(config.layers):
                layer = f"model.layers.{n}"
                normal = self.norm(x, f"{layer}.input_layernorm")
                x = emit(
                    x + self.attend(normal, f"{layer}.self_attn", caches[2 * n : 2 * n + 2], turns, start)
                )
                normal = self.norm(x, f"{layer}.post_attention_layernorm")
                gate = op.nn.silu(self.linear(normal, f"{layer}.mlp.gate_proj"))
                x = emit(
                    x
                    + self.linear(
                        gate * self.linear(normal, f"{layer}.mlp.up_proj"), f"{layer}.mlp.down_proj"
                    )
                )
            if not scores_all:
                x = op.strided_slice(x, [0], [count - 1], [count], assume_inbound=True)
            head = "lm_head" if "lm_head.weight" in self.weights else "model.embed_tokens"
            self.builder.emit_func_output(self.linear(self.norm(x, "model.norm"), head))


def compile_model(
    config: Config,
    weights: Weights,
    target: str,
    quantize: str | None,
    capacity: int,
    scores_all: bool = False,
) -> Any:
    """`capacity` is the length of the cache. With `scores_all`, prefill gives logits after every token."""
    if not 0 < capacity <= config.context:
        raise ValueError(f"the context must be from 1 to {config.context} tokens, got {capacity}")
    network = _Network(config, weights, capacity, "float16" if quantize else "float32")
    network.add_function("prefill", tir.SizeVar("count", "int64"), scores_all)
    network.add_function("decode", 1)
    return tw.compile(network.builder.get(), target, quantize=quantize)


class Session:
    """One text. Its keys and values stay on the device."""

    def __init__(self, library: Any, device: Any, config: Config, capacity: int) -> None:
        self._machine, self._device = relax.VirtualMachine(library, device), device
        shape = (capacity, config.key_heads * config.head_width)
        self._caches = [tw.nd.empty(shape, "float32", device) for _ in range(2 * config.layers)]
        self._stop_tokens, self.capacity = config.stop_tokens, capacity
        self.length = 0
        """The tokens so far. Lower it to go back."""

    def feed(self, tokens: Sequence[int]) -> NDArray[Any]:
        """Appends the tokens, and gives rows of logits, of which the last is for the next token."""
        if not 0 < len(tokens) <= self.capacity - self.length:
            raise ValueError(
                f"there is room for 1 to {self.capacity - self.length} tokens, got {len(tokens)}"
            )
        function = self._machine["decode" if len(tokens) == 1 else "prefill"]
        logits = function(
            tw.nd.array(np.asarray(tokens, "int32"), self._device), [self.length], *self._caches
        )
        self.length += len(tokens)
        return np.asarray(logits.numpy())

    def generate(self, prompt: Sequence[int], temperature: float = 0, seed: int = 0) -> Iterator[int]:
        """Gives tokens as they are asked for, until the model stops or the cache is full."""
        random = np.random.default_rng(seed)
        while True:
            logits = self.feed(prompt)[-1]
            token = int(
                np.argmax(logits / temperature + random.gumbel(size=logits.size) if temperature else logits)
            )
            if token in self._stop_tokens:
                return
            yield token
            if self.length == self.capacity:
                return
            prompt = [token]
