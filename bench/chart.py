"""Draws the chart of docs/performance.md from the benchmark's results.

    make bench ARGS='--save results.jsonl' && .venv/bin/python bench/chart.py results.jsonl

Of a race that was run several times, the last counts.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

#: The parts of the benchmark, in the chart's order.
HEADINGS = {"speed": "float32", "shapes": "Random shapes", "int8": "int8", "int4": "int4", "llm": "SmolLM2"}
LABELS = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenetv2": "MobileNetV2",
    "minilm": "MiniLM",
    "vit": "ViT-base",
    "conv": "Convolutions, geometric mean",
    "matmul": "Products, geometric mean",
    "resnet50-qdq": "ResNet-50, from ONNX Runtime's quantiser",
    "minilm-dynamic": "MiniLM, from ONNX Runtime's quantiser",
    "resnet50-calibrated": "ResNet-50, calibrated",
    "minilm-calibrated": "MiniLM, calibrated",
    "prefill": "Prefill",
    "decode": "Decode",
}
PEERS = ("ONNX Runtime", "OpenVINO", "llama.cpp")
COLOURS = ("#9ecae1", "#2171b5", "#08306b", "#fdae6b", "#d94801")
ROW_INCHES = 0.3

Speeds = dict[str, dict[int, list[float]]]
"""For each row of a panel and number of threads, Tilewright's speeds as multiples of the fastest peer's."""


def label_of(part: str, case: str) -> str:
    kind, _, sizes = case.partition("-")
    if kind in ("gemm", "int4"):
        return ("GEMM " if kind == "gemm" else "gemv ") + sizes.replace("x", "\N{MULTIPLICATION SIGN}")
    return LABELS.get(kind if part == "shapes" else case, case)


def read_panels(path: Path) -> dict[str, Speeds]:
    """By their titles."""
    races = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    last = {(race["part"], race["case"], race["threads"]): race["seconds"] for race in races}
    panels = {}
    for part, heading in HEADINGS.items():
        speeds: Speeds = defaultdict(lambda: defaultdict(list))
        peers: set[str] = set()
        for (own_part, case, threads), seconds in last.items():
            if own_part == part:
                ours = seconds.pop("Tilewright")
                speeds[label_of(part, case)][threads].append(min(seconds.values()) / ours)
                peers.update(seconds)
        if names := [peer for peer in PEERS if peer in peers]:
            panels[f"{heading}, against {'the faster of ' * (len(names) > 1)}{' and '.join(names)}"] = speeds
    return panels


def draw(panels: dict[str, Speeds]) -> Figure:
    rows = [len(speeds) for speeds in panels.values()]
    counts = sorted({threads for speeds in panels.values() for row in speeds.values() for threads in row})
    figure = Figure(figsize=(8, ROW_INCHES * sum(rows) + 0.45 * len(rows) + 0.8), layout="constrained")
    all_axes = figure.subplots(len(rows), sharex=True, squeeze=False, height_ratios=rows)[:, 0]
    thickness, legend = 0.8 / len(counts), {}
    for axes, (title, speeds) in zip(all_axes, panels.items(), strict=True):
        for n, threads in enumerate(counts):
            means = {
                place - 0.4 + (n + 0.5) * thickness: statistics.geometric_mean(row[threads])
                for place, row in enumerate(speeds.values())
                if threads in row
            }
            bars = axes.barh(list(means), list(means.values()), thickness, color=COLOURS[n % len(COLOURS)])
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7, bbox={"color": "white", "pad": 0})
            if means:
                legend[f"{threads} thread{'s' * (threads > 1)}"] = bars
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(title, loc="left", fontsize=9, fontweight="bold")
        axes.set_yticks(range(len(speeds)), list(speeds))
        axes.set_ylim(len(speeds) - 0.5, -0.5)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    all_axes[-1].set_xlabel("Tilewright's speed, as a multiple of its peer's")
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=len(legend), frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path, help="a file from the benchmark's --save")
    usual = Path(__file__).resolve().parents[1] / "docs/performance.svg"
    parser.add_argument("-o", "--output", type=Path, default=usual, help="(default: docs/performance.svg)")
    options = parser.parse_args()
    try:
        panels = read_panels(options.results)
    except (OSError, ValueError, LookupError, TypeError) as error:
        sys.exit(f"error: {options.results} is not a file from the benchmark's --save: {error!r}")
    if not panels:
        sys.exit(f"error: {options.results} has no race")
    # With no date and no random names, the same results give the same file.
    matplotlib.rcParams.update({"font.size": 9, "svg.hashsalt": "tilewright"})
    draw(panels).savefig(options.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
