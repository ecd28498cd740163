"""Hands tuning records to a compilation, and says which of them it could not use."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from .. import _compiler
from ..errors import Error, RecordWarning

if TYPE_CHECKING:
    from ..tir import PrimFunc
    from .records import Decisions, Record

RecordsLike: TypeAlias = "str | os.PathLike[str] | Guide | None"


def _warn(message: str) -> None:
    warnings.warn(message, RecordWarning, stacklevel=2)


@dataclass(frozen=True)
class Guide:
    """`example` and `wants_trials` are for the profiler and the tuner; src/driver/compile.h explains them."""

    records: Mapping[str, Record] = field(default_factory=dict)
    example: dict[str, tuple[int, ...]] | None = None
    wants_trials: bool = False

    @staticmethod
    def of(records: RecordsLike, machine: _compiler.Target) -> Guide:
        if records is None or isinstance(records, Guide):
            return records or Guide()
        from .records import RecordFile

        file, target = RecordFile(records), _compiler.target_text(machine)
        if (others := file.targets()) and target not in others:
            _warn(
                f"the records in '{records}' are not for {target!r}, but for {', '.join(map(repr, others))}"
            )
        return Guide(file.records(target))

    @property
    def decisions(self) -> dict[str, Decisions]:
        return {kernel: record.decisions for kernel, record in self.records.items() if record.steps is None}

    @property
    def native(self) -> _compiler.Guide:
        return _compiler.Guide(self.decisions, self.example, self.wants_trials)

    def replayed(self, func: PrimFunc, machine: _compiler.Target) -> PrimFunc:
        """`func` after the steps of its record, if a user's own schedule made that."""
        record = self.records.get(_compiler.KernelJob(func, machine).key) if self.records else None
        if record is None or record.steps is None:
            return func
        from ..tir.schedule import Schedule, Trace

        schedule = Schedule(func)
        try:
            Trace(record.steps).apply_to_schedule(schedule)
        except Error as error:
            _warn(f"{func.name}: {_compiler.SKIPPED_RECORD}{str(error).splitlines()[0]}")
        scheduled: PrimFunc = schedule.mod["main"]
        return scheduled

    def warn_of_skipped(self, notes: Iterable[str]) -> None:
        for note in notes:
            if _compiler.SKIPPED_RECORD in note:
                _warn(note)

    def checked(self, executable: _compiler.Executable) -> _compiler.Executable:
        if self.records and not self.wants_trials:
            kernels = json.loads(executable.report)["kernels"]
            self.warn_of_skipped(
                f"{kernel['name']}: {note}" for kernel in kernels for note in kernel["notes"]
            )
            if not any(kernel["key"] in self.records for kernel in kernels):
                _warn(
                    "no tuning record is for a kernel of this model; tune it with the same shapes and options"
                )
        return executable
