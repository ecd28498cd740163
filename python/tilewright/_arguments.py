"""Reads the arguments that several front ends take."""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

from .errors import ArgumentError, UnsupportedError


def listed(value: Any) -> list[Any]:
    """The items of a list or a tuple; any other value alone."""
    return list(value) if isinstance(value, list | tuple) else [value]


def integer(what: str, value: Any) -> int:
    """An int, or a constant that is one, of at most 64 bits."""
    if not hasattr(value, "__index__") or abs(operator.index(value)) >= 2**63:
        raise ArgumentError(f"{what} must be an integer of at most 64 bits, got {value!r}")
    return operator.index(value)


def index_names(function: Callable[..., object], count: int | None) -> list[str]:
    """Names for the `count` indices that `function` will be called with, from those of its parameters.

    With no count, it takes as many as it has parameters without a default.
    """
    if not callable(function):
        raise ArgumentError(f"expected a function of the indices, got {type(function).__name__}")
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), None)
    needed = sum(p.default is p.empty for p in named)
    if count is None and rest:
        raise ArgumentError(f"the function takes *{rest}, so the number of indices must be given")
    count = needed if count is None else count
    if count < needed or (count > len(named) and not rest):
        raise ArgumentError(f"there are {count} dimensions, but the function takes {needed} indices")
    return [p.name for p in named[:count]] + [f"i{n}" for n in range(len(named), count)]


def not_offered(name: str, advice: str) -> Callable[..., NoReturn]:
    """Stands for a function of TVM's that has no counterpart."""

    def refuse(*_args: object, **_kwargs: object) -> NoReturn:
        raise UnsupportedError(f"{name} is not offered; {advice}")

    return refuse


def duration(name: str, value: object) -> float:
    """Seconds, from a number or from text such as "90", "5m", "1.5 h" or "1h30m"."""
    seconds = float(value) if isinstance(value, Real) else -1.0
    part = r"(\d+\.?\d*|\.\d+)\s*(hour|hr|h|minute|min|m|second|sec|s|(?=$))(?:(?<=[a-z][a-z])s)?\s*"
    if isinstance(value, str) and re.fullmatch(f"(?:{part}){{1,3}}", text := value.strip().lower()):
        seconds = sum(
            float(number) * {"h": 3600, "m": 60}.get(unit[:1], 1) for number, unit in re.findall(part, text)
        )
    if not 0 <= seconds < 1e9:
        raise ArgumentError(f"{name} is a time such as 90s, 5m or 1h30m, got {value!r}")
    return seconds
