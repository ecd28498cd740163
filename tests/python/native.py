"""Builds and runs programs beside the checkout's runtime."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
LIBRARY = Path(os.environ.get("TW_BUILD_DIR", ROOT / "build")) / "lib" / "libtilewright_runtime.so"


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build_with_runtime(compiler, source, folder):
    output_of(
        *compiler,
        f"-I{ROOT}/include",
        source,
        LIBRARY,
        f"-Wl,-rpath,{LIBRARY.parent}",
        "-o",
        folder / source.stem,
    )
    return folder / source.stem
