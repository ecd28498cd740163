"""What the option `quantize=` asks for."""

from __future__ import annotations

from .errors import ArgumentError
from .target.target import Target

_BITS = {"int4": (4, 4), "int4-mixed": (4, 8), "int8": (8, 8)}


def weight_bits(quantize: object) -> tuple[int, int]:
    """Of most products, and of those that give the outputs. 0 leaves the weights as they are."""
    if quantize is None:
        return 0, 0
    if not isinstance(quantize, str) or quantize.strip().lower() not in _BITS:
        raise ArgumentError(f"quantize is 'int4', 'int4-mixed', 'int8' or None, got {quantize!r}")
    return _BITS[quantize.strip().lower()]


def calibrated_bits(quantize: object, target: Target) -> int:
    """Of the weights that calibration makes."""
    if weight_bits(quantize) != (8, 8):
        raise ArgumentError(f"calibration goes with quantize='int8', got {quantize!r}")
    return target._compiled().fastest_weight_bits
