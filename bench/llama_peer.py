"""llama.cpp with its own Q4_0 of a Llama, through llama-cpp-python, which builds it for this machine."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gguf
import llama_cpp as cpp
import numpy as np
from numpy.typing import NDArray

cpp._logger.set_verbose(False)


def write_q4_0(config: Any, weights: Any, path: Path) -> None:
    """Takes the `Config` and the weights of examples/llm. The file has no tokenizer."""
    floats, partial = (path.with_suffix(f".{os.getpid()}.{suffix}") for suffix in ("floats", "partial"))
    writer = gguf.GGUFWriter(floats, "llama")
    vocabulary, width = weights["model.embed_tokens.weight"].shape
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(vocabulary)
    writer.add_context_length(config.context)
    writer.add_embedding_length(width)
    writer.add_block_count(config.layers)
    writer.add_feed_forward_length(len(weights["model.layers.0.mlp.up_proj.weight"]))
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.key_heads)
    writer.add_rope_dimension_count(config.head_width)
    writer.add_rope_freq_base(config.rope["rope_theta"])
    writer.add_layer_norm_rms_eps(config.epsilon)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.layers)
    for name, array in weights.items():
        if "q_proj" in name or "k_proj" in name:  # It turns neighbouring channels, not the halves of a head.
            array = array.reshape(-1, 2, config.head_width // 2, width).swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(str(names.get_name(name, (".weight",))), array.astype("float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    settings = cpp.llama_model_quantize_default_params()
    settings.ftype = cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    failed = cpp.llama_model_quantize(bytes(floats), bytes(partial), ctypes.byref(settings))
    floats.unlink()
    if failed:
        raise RuntimeError("llama.cpp cannot quantise the model")
    partial.replace(path)


class Session:
    """Like that of examples/llm."""

    def __init__(
        self, path: Path, threads: int, capacity: int, flash: bool, scores_all: bool = False
    ) -> None:
        cpp.llama_backend_init()
        model = cpp.llama_model_load_from_file(bytes(path), cpp.llama_model_default_params())
        if not model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        settings = cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = capacity
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash)
        self._context = cpp.llama_init_from_model(model, settings)
        self._vocabulary = cpp.llama_vocab_n_tokens(cpp.llama_model_get_vocab(model))
        self._batch = cpp.llama_batch_init(capacity, 0, 1)
        self._scores_all = scores_all
        self.length = 0

    def feed(self, tokens: Sequence[int]) -> NDArray[Any]:
        cpp.llama_memory_seq_rm(cpp.llama_get_memory(self._context), 0, self.length, -1)
        batch = self._batch
        batch.n_tokens = len(tokens)
        for n, token in enumerate(tokens):
            batch.token[n], batch.pos[n], batch.n_seq_id[n], batch.seq_id[n][0] = token, self.length + n, 1, 0
            batch.logits[n] = self._scores_all or n == len(tokens) - 1
        if cpp.llama_decode(self._context, batch):
            raise RuntimeError("llama.cpp cannot decode")
        self.length += len(tokens)
        shape = (len(tokens) if self._scores_all else 1, self._vocabulary)
        return np.ctypeslib.as_array(cpp.llama_get_logits(self._context), shape).copy()
