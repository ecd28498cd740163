"""From the graphs of any front end to an artifact."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from .. import _compiler
from ..executable import Executable
from ..target.target import Target, TargetLike
from ..tuning.guide import Guide, RecordsLike

Progress = Callable[[str, int, int], object]


def compile_graphs(
    functions: Mapping[str, _compiler.Graph],
    target: TargetLike = "cpu",
    *,
    winograd: bool = True,
    weight_bits: tuple[int, int] = (0, 0),
    precision: str = "fp32",
    records: RecordsLike = None,
    interface: str = "",
    ahead_of_time: _compiler.AheadOfTime | None = None,
    progress: Progress = lambda *_: None,
) -> Executable:
    """The first function is the one that a loaded model runs. src/driver/compile.h explains the options.

    It empties the graphs, so that each weight is freed as soon as it has been folded or packed.
    """
    chosen = Target(target)
    machine = chosen._compiled()
    guide, options = Guide.of(records, machine), _compiler.CompileOptions()
    options.winograd = bool(winograd)
    options.weight_bits = weight_bits
    options.set_precision(str(precision))
    options.guide = guide.native
    options.interface = interface
    options.ahead_of_time = ahead_of_time
    return Executable(guide.checked(_compiler.compile(dict(functions), machine, options, progress)), chosen)
