"""What `verify` finds."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format import counted, printable
from .._measure import relative_error


@dataclass(frozen=True)
class Difference:
    tensor: str
    error: float
    """The largest, as a share of the largest expected value. Infinite for another shape, or a stray NaN."""
    tolerance: float
    detail: str


def compare(
    tensor: str, found: NDArray[Any], expected: NDArray[Any], tolerance: float, steps: int = 0
) -> Difference | None:
    """Integers may be off by `steps`."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        types = (f"{array.dtype}{list(array.shape)}" for array in (found, expected))
        return Difference(tensor, math.inf, tolerance, "it is {}, and should be {}".format(*types))
    ours, theirs = found.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs))
    gaps = np.nan_to_num(gaps, nan=np.inf, posinf=np.inf)
    if found.dtype.kind in "iu":
        gaps = np.maximum(gaps, found != expected)  # A float64 drops the low bits of a large one.
    wrong = gaps > max(steps, tolerance * (np.abs(theirs[np.isfinite(theirs)]).max(initial=0) or 1))
    if not wrong.any():
        return None
    at = np.unravel_index(np.argmax(gaps), gaps.shape)
    worst = f"at {list(map(int, at))} it has {found[at]!s}, and should have {expected[at]!s}"
    detail = f"{wrong.sum()} of {counted(wrong.size, 'element')} differ; {worst}"
    return Difference(tensor, relative_error(found, expected), tolerance, detail)


@dataclass(frozen=True)
class Verification:
    """True if nothing differs. It prints as a few lines."""

    reference: str
    checked: int
    """How many tensors were compared."""
    output_errors: dict[str, float]
    """From end to end, as shares of each output's largest value."""
    difference: Difference | None = None
    node: str | None = None
    """Of a model: the first that computes something else from the same inputs."""
    kernel: str | None = None
    kernel_nodes: list[str] = field(default_factory=list)
    step: int | None = None
    """Of a schedule: the first line of its trace that changes the result, from 1; or 0 for none."""
    step_text: str | None = None
    note: str | None = None

    def __bool__(self) -> bool:
        return self.difference is None

    def as_json(self) -> dict[str, Any]:
        """JSON has no infinity, so such an error is null."""

        def finite(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: finite(item) for key, item in value.items()}
            return None if isinstance(value, float) and not math.isfinite(value) else value

        return {"agrees": bool(self), **finite(asdict(self))}

    def __str__(self) -> str:
        lines = [f"No difference from {self.reference} in {counted(self.checked, 'tensor')}"]
        if found := self.difference:
            culprit = f"Step {self.step}, {self.step_text}," if self.step else "The kernel with no schedule"
            culprit = culprit if self.node is None else f"Node {self.node!r}"
            lines = [
                f"{culprit} is the first to differ from {self.reference}",
                f"  {found.tensor!r} is off by {found.error:.3g} of its largest value; "
                f"the tolerance is {found.tolerance:.3g}",
                f"  {found.detail}",
            ]
        if self.kernel:
            lines.append(
                f"  its kernel is {self.kernel}, which computes {', '.join(map(repr, self.kernel_nodes))}"
            )
        lines += [f"  {self.note}"] * bool(self.note)
        lines += [
            f"Output {name!r} is off by {error:.3g} of its largest value"
            for name, error in self.output_errors.items()
        ]
        return "\n".join(map(printable, lines))
