"""Numbers and tables as text. Names come from models, so control characters are shown and never obeyed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Lines of aligned columns. `align` has a `<` or `>` for each."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def shorten(text: str, width: int = 72) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if value < 999.5:
            return f"{value:.3g} {unit}"
        value /= step
    return f"{value:.3g} {units[-1]}" if value < 999.5 else f"{value:.0f} {units[-1]}"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e6, 1000, ["us", "ms", "s"])


def size(count: float) -> str:
    return _scaled(count, 1024, ["B", "KiB", "MiB", "GiB"])


def cost(value: float, unit: str) -> str:
    """`unit` is "seconds" or "packets"."""
    return duration(value) if unit == "seconds" else f"{value:,.0f}"


def prefixed(value: float, unit: str = "") -> str:
    return _scaled(value, 1000, [prefix + unit for prefix in ("", "k", "M", "G", "T")]).rstrip()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def specs_json(specs: Iterable[tuple[str, object, Sequence[object]]]) -> list[dict[str, Any]]:
    return [{"name": name, "dtype": str(dtype), "shape": list(shape)} for name, dtype, shape in specs]
