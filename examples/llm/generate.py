"""Streams text from a Llama-style model, compiled for any target.

pip install 'tilewright[llm]'
python examples/llm/generate.py "Why is the sky blue?" --target cuda
"""

import argparse
import contextlib
import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import llama

import tilewright as tw


def as_chat(folder: Path, prompt: str) -> str | None:
    """The prompt as a user's turn, if the model has a template for chats."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    settings_file, template_file = folder / "tokenizer_config.json", folder / "chat_template.jinja"
    settings = json.loads(settings_file.read_text("utf-8-sig")) if settings_file.exists() else {}
    template = template_file.read_text("utf-8") if template_file.exists() else settings.get("chat_template")
    if not isinstance(template, str):
        return None
    tokens = {
        key: value["content"] if isinstance(value, dict) else value
        for key, value in settings.items()
        if key.endswith("_token")
    }
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    messages = [{"role": "user", "content": prompt}]
    return str(
        environment.from_string(template).render(messages=messages, add_generation_prompt=True, **tokens)
    )


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def generate(options: argparse.Namespace, stack: contextlib.ExitStack) -> None:
    from tokenizers import Tokenizer

    target = tw.target.Target(options.target)
    folder = llama.find_folder(options.model)
    config = llama.Config.read(folder)
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text("utf-8"))
    chat = None if options.plain else as_chat(folder, options.prompt)
    prompt = tokenizer.encode(chat or options.prompt, add_special_tokens=chat is None).ids
    capacity = len(prompt) + options.tokens
    if not prompt or options.tokens < 1 or options.temperature < 0:
        raise ValueError("it takes a prompt, at least one token, and a temperature that is not negative")

    start = time.perf_counter()
    scheme = options.quantize or ("int4" if target.triple.startswith("hexagon") else "int4-mixed")
    quantize = None if scheme == "none" else scheme
    library = llama.compile_model(config, llama.read_weights(folder), options.target, quantize, capacity)
    note(f"Compiled in {time.perf_counter() - start:.1f} s")
    remote: Any = None
    if options.device is None and not target.is_gpu and target.triple != tw.target.Target("cpu").triple:
        options.device = "simulator"
    if options.device == "simulator":
        remote = stack.enter_context(tw.rpc.simulate(options.target))
    device = (
        remote.device
        if remote
        else tw.runtime.device(options.device or (target.kind.name if target.is_gpu else "cpu"))
    )
    if hasattr(device, "session"):
        library = device.session.load_module(library)
    session = llama.Session(library, device, config, capacity)

    def clock() -> float:
        return float(remote.counters()["packets"]) if counts_packets else time.perf_counter()

    counts_packets = remote is not None and target.is_hexagon
    answer: list[int] = []
    times, shown = [clock()], 0
    for token in itertools.islice(
        session.generate(prompt, options.temperature, options.seed), options.tokens
    ):
        times.append(clock())
        answer.append(token)
        # A character may take several tokens.
        text = tokenizer.decode(answer).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[shown:], end="", flush=True)
        shown = len(text)
    print()
    for name, count, span in (("Prefill", len(prompt), times[:2]), ("Decode", len(answer) - 1, times[1:])):
        if len(span) > 1:
            each = (span[-1] - span[0]) / count
            rate = f"{each:,.0f} packets a token" if counts_packets else f"{1 / each:.3g} tokens a second"
            note(f"{name}: {count} tokens, {rate}{', in a simulator' if remote else ''}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt", nargs="?", default="Why is the sky blue?")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder, or a name on the Hub"
    )
    parser.add_argument("--target", default="cpu", help="such as cpu, cuda, opencl, vulkan or hexagon-v73")
    parser.add_argument(
        "--device", help="as for `tilewright run` (default: a local one, or else a simulator)"
    )
    parser.add_argument(
        "--quantize",
        type=str.lower,
        choices=("int4", "int4-mixed", "int8", "none"),
        help="(default: int4-mixed, or int4 on Hexagon)",
    )
    parser.add_argument("--tokens", type=int, default=128, help="the most to generate (default: 128)")
    parser.add_argument(
        "--temperature", type=float, default=0, help="0, the default, takes the likeliest token"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plain", action="store_true", help="continue the prompt, with no chat template")
    try:
        with contextlib.ExitStack() as stack:
            generate(parser.parse_args(), stack)
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}; pip install 'tilewright[llm]'")
    except KeyError as error:
        sys.exit(f"error: the model's config.json lacks {error}")
    except (tw.Error, ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
