"""Gets the benchmark's models into a cache outside the repository, and prints their paths.

    python bench/models.py [NAME ...]

It needs only Python and pip. torch is large, so it goes into an environment of its own in the cache, which
may be deleted once the models are there.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tilewright"

NAMES = ("resnet18", "resnet50", "mobilenetv2", "minilm", "vit")

#: Those that ONNX Runtime's quantiser has put in bytes, with its defaults.
QUANTISED = ("resnet50-qdq", "minilm-dynamic")

#: Those that check.py holds to ONNX Runtime.
CHECKED = (
    "vit",
    "distilgpt2",
    "whisper-encoder",
    "resnet18-qdq",
    "resnet18-qoperator",
    "minilm-dynamic",
    "minilm-int4",
)

_EXPORT_PACKAGES = "torch torchvision timm transformers onnx onnxscript onnxruntime huggingface_hub"


def torch_python() -> Path:
    environment = CACHE / "export-env"
    python = environment / "bin" / "python"
    ready = environment / "ready"
    if not ready.exists() or ready.read_text() != _EXPORT_PACKAGES:
        print(f"Installing torch into {environment} (several GB, once)", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        packages = _EXPORT_PACKAGES.split()
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *packages], check=True)
        ready.write_text(_EXPORT_PACKAGES)
    return python


def fetch(name: str) -> Path:
    """The path of a model's ONNX file, which is downloaded or exported if the cache lacks it."""
    path = CACHE / "models" / f"{name}.onnx"
    if not path.exists():
        python = torch_python()
        print(f"Getting {name}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        source, _, scheme = name.partition("-")
        command: list[str | Path] = [Path(__file__).with_name("export_model.py"), name]
        if source in NAMES and scheme:
            command = [Path(__file__).with_name("quantize_model.py"), scheme, fetch(source)]
        # With -P, kernels.py in this folder does not hide the package that transformers looks for.
        subprocess.run([python, "-P", *command, partial], check=True, stdout=sys.stderr)
        partial.replace(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Gets the benchmark's models, and prints their paths.")
    known = tuple(dict.fromkeys((*NAMES, *QUANTISED, *CHECKED)))
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(known)} (default: the first 5)"
    )
    names = parser.parse_args().names or NAMES
    for name in names:
        if name not in known:
            parser.error(f"unknown model '{name}'; choose from {', '.join(known)}")
    try:
        for name in names:
            print(fetch(name))
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
