"""Holds examples/llm to transformers' logits, and measures it in int4 beside llama.cpp's Q4_0.

Exits with 1 if the logits are wrong.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import llama_peer
import models
import tilewright as tw
from harness import ROOT, TOLERANCE, row, save_race, time_in_turns, verdict
from tilewright._measure import relative_error

sys.path.append(str(ROOT / "examples/llm"))
import llama

PARTS = ("logits", "perplexity", "speed")
CAPACITY = 512
PROMPT = 128
ANSWER = 16

REFERENCE = """
import sys, numpy, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
numpy.save(sys.argv[2], model(torch.tensor(numpy.load(sys.argv[2]))[None]).logits[0].detach().numpy())
"""


def perplexity(session: Any, passages: list[list[int]]) -> float:
    losses = []
    for tokens in passages:
        session.length = 0
        logits = session.feed(tokens)[:-1]
        logits -= logits.max(1, keepdims=True)
        losses.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), tokens[1:]])
    return float(np.exp(np.mean(losses)))


def feed_from(session: Any, start: int, pieces: list[list[int]]) -> None:
    session.length = start
    for piece in pieces:
        session.feed(piece)


def race(
    artifact: Path,
    peer: Path,
    config: llama.Config,
    tokens: list[int],
    threads: int,
    options: argparse.Namespace,
) -> None:
    """In a process of its own, since the executors take their threads from the environment, once."""
    os.environ["TILEWRIGHT_NUM_THREADS"] = str(threads)
    sessions = [
        llama.Session(tw.runtime.load_module(artifact), tw.cpu(), config, CAPACITY),
        *(llama_peer.Session(peer, threads, CAPACITY, flash) for flash in (False, True)),
    ]
    for name, start, pieces, floor in (
        ("prefill", 0, [tokens[:PROMPT]], 0.9),
        ("decode", PROMPT, [[token] for token in tokens[PROMPT : PROMPT + ANSWER]], 1.0),
    ):
        times = time_in_turns(
            [functools.partial(feed_from, each, start, pieces) for each in sessions], options.seconds, 2
        )
        names = ("Tilewright", "llama.cpp", "llama.cpp with flash attention")
        save_race(options.save, "llm", name, threads, dict(zip(names, times, strict=True)))
        rates = [sum(map(len, pieces)) / time for time in times]
        speed = rates[0] / max(rates[1:])
        row(
            name,
            str(threads),
            *(f"{rate:.1f}" for rate in rates),
            f"{speed:.2f}x",
            verdict(speed >= floor, speed >= 1.3),
        )


class Benchmark:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.source = llama.find_folder(options.model)
        self.config, self.weights = llama.Config.read(self.source), llama.read_weights(self.source)
        text = (
            options.text.read_text("utf-8")
            if options.text
            else "\n".join(map(topics.__getitem__, sorted(topics)))
        )
        self.tokens = Tokenizer.from_file(str(self.source / "tokenizer.json")).encode(text).ids
        if len(self.tokens) < CAPACITY:
            sys.exit(f"error: the text has {len(self.tokens)} tokens, and needs {CAPACITY}")

    def compiled(self, quantize: str | None, scores_all: bool) -> Any:
        return llama.compile_model(
            self.config, self.weights, self.options.target, quantize, CAPACITY, scores_all
        )

    def session(self, quantize: str | None) -> llama.Session:
        return llama.Session(self.compiled(quantize, True), tw.cpu(), self.config, CAPACITY)

    def peer_file(self) -> Path:
        path = models.CACHE / "models" / f"{self.source.resolve().name}-q4_0.gguf"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            llama_peer.write_q4_0(self.config, self.weights, path)
        return path

    def logits(self) -> None:
        tokens, file = self.tokens[:48], self.folder / "logits.npy"
        np.save(file, tokens)
        subprocess.run([models.torch_python(), "-P", "-c", REFERENCE, self.source, file], check=True)
        session = self.session(None)
        ours = np.concatenate([session.feed(tokens[:40]), *(session.feed([token]) for token in tokens[40:])])
        error = relative_error(ours, np.load(file))
        print(
            f"\nFloat32 logits, of 40 tokens at once and 8 one by one: within {error:.1e} of transformers'."
        )
        if error > TOLERANCE:
            sys.exit(f"error: that is over {TOLERANCE} of the largest")

    def perplexity(self) -> None:
        starts = np.linspace(0, len(self.tokens) - CAPACITY, self.options.passages, dtype=int)
        passages = [self.tokens[start : start + CAPACITY] for start in starts]
        print(f"\nPerplexity on {len(passages)} passages of {CAPACITY} tokens. Floor: Q4_0's + 3%.")
        theirs = perplexity(
            llama_peer.Session(self.peer_file(), len(os.sched_getaffinity(0)), CAPACITY, True, True), passages
        )
        ours = perplexity(self.session("int4-mixed"), passages)
        row("", "Tilewright", "llama.cpp", "difference", "meets")
        row(
            "int4-mixed",
            f"{ours:.2f}",
            f"{theirs:.2f}",
            f"{ours / theirs - 1:+.1%}",
            verdict(ours <= 1.03 * theirs, False),
        )

    def speed(self) -> None:
        self.compiled("int4-mixed", False).export_library(artifact := self.folder / "model.so")
        print(
            f"\nTokens a second: {PROMPT} at once, then {ANSWER} one by one. Floors 0.9x and 1.0x, aim 1.3x."
        )
        row("", "threads", "Tilewright", "llama.cpp", "with flash", "speed", "meets")
        for threads in self.options.threads:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                tokens = self.tokens[: PROMPT + ANSWER]
                pool.apply(race, (artifact, self.peer_file(), self.config, tokens, threads, self.options))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to measure")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name")
    parser.add_argument("--target", default="cpu", help="what to compile for (default: cpu)")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="for speed (default: 1 2)")
    parser.add_argument("--seconds", type=float, default=4, help="of timing for each figure (default: 4)")
    parser.add_argument("--text", type=Path, help="for perplexity (default: the topics of Python's help)")
    parser.add_argument("--passages", type=int, default=8, help="spread evenly over the text (default: 8)")
    parser.add_argument("--save", type=Path, metavar="FILE", help="add the races to this file, for chart.py")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(options, Path(folder))
        for part in options.only:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
