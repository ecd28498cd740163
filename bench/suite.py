"""What the parts of run.py share: the options, and whatever is built once."""

from __future__ import annotations

import argparse
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import tilewright as tw
from cases import Case
from harness import ROOT, number_printed_by


class Suite:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.all_correct = True

    def build(self, source: Path, *flags: str) -> Path:
        program = self.folder / source.stem
        subprocess.run([os.environ.get("CC", "cc"), "-O2", source, *flags, "-o", program], check=True)
        return program

    def artifact(self, case: Case) -> Path:
        path = self.folder / f"{case.name}.so"
        if not path.exists():
            tw.compile(case.path, self.options.target, shapes=case.shapes).export_library(path)
        return path

    def peaks(self, unit: str = "flops") -> dict[int, float]:
        """Floating-point operations a second, or bytes from memory, for each number of threads."""
        program = self.build(ROOT / "bench/peak.c", "-march=native", "-ffp-contract=fast", "-pthread")
        return {threads: number_printed_by(program, unit, str(threads)) for threads in self.options.threads}

    def cases(self, known: Sequence[str]) -> list[str]:
        return [name for name in known if name in self.options.cases]
