"""The file in which tuning keeps its results, and every measurement that led to them."""

from __future__ import annotations

import json
import os
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ArgumentError, FileError, RecordWarning
from ..runtime.module import checked_path

Decisions = dict[str, int]

_APPLICATION = int.from_bytes(b"TWRC")
_VERSION = 1
_PATIENCE_SECONDS = 60
_TABLES = (
    """CREATE TABLE records (target TEXT, kernel TEXT, name TEXT, decisions TEXT, steps TEXT, speedup REAL,
                             PRIMARY KEY (target, kernel))""",
    """CREATE TABLE trials (target TEXT, kernel TEXT, setting TEXT, decisions TEXT, choices TEXT, ratio REAL,
                            failure TEXT, device TEXT, PRIMARY KEY (target, setting, kernel, decisions))""",
)


class Record(NamedTuple):
    """How to schedule one kernel: by the rules with these `decisions`, or if there are `steps`, by those."""

    name: str
    decisions: Decisions
    steps: list[str] | None = None
    speedup: float = 1
    """Over the rules' own schedule, when it was kept."""


class Choice(NamedTuple):
    name: str
    options: list[int]
    usual: int
    taken: int
    saves_waiting: bool = False


def decisions_of(choices: list[Choice]) -> Decisions:
    return {choice.name: choice.taken for choice in choices if choice.taken != choice.usual}


def spelled(decisions: Decisions) -> str:
    return json.dumps(decisions, sort_keys=True)


class Trial(NamedTuple):
    """One candidate for a kernel. `ratio` is its cost over that of the rules' own, unless it failed."""

    kernel: str
    decisions: Decisions
    choices: list[Choice]
    ratio: float | None = None
    failure: str | None = None
    device: str | None = None


def _read_record(name: object, decisions: str, steps: str | None, speedup: float) -> Record:
    record = Record(str(name), json.loads(decisions), json.loads(steps or "null"), float(speedup))
    if not all(type(value) is int and abs(value) < 2**63 for value in record.decisions.values()):
        raise ValueError
    if record.steps is not None and not all(isinstance(step, str) for step in record.steps):
        raise ValueError
    return record


class RecordFile:
    """An SQLite database. Each change is a transaction, so runs may share it, and be killed at any time."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(os.path.abspath(checked_path(path).expanduser()))
        if self.path.exists() and not self.path.is_file():
            raise FileError(f"the tuning records '{path}' are not a regular file")
        if not create and not self.path.exists():
            raise FileError(f"there are no tuning records at '{path}'; `tilewright tune` writes them")
        with self._open("rwc" if create else "rw") as database:
            if create:
                database.execute("BEGIN IMMEDIATE")
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if create and not (application or tables):
                stamps = f"PRAGMA application_id = {_APPLICATION}", f"PRAGMA user_version = {_VERSION}"
                for statement in (*_TABLES, *stamps):
                    database.execute(statement)
            elif application != _APPLICATION:
                raise ArgumentError(f"'{path}' holds no tuning records")
            elif version != _VERSION:
                raise ArgumentError(
                    f"the records in '{path}' have format {version}; this release reads {_VERSION}"
                )

    @contextmanager
    def _open(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, _PATIENCE_SECONDS, uri=True)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise FileError(f"cannot use '{self.path}' for tuning records: {error}") from error

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._open() as database:
            return database.execute(statement, values).fetchall()

    def targets(self) -> list[str]:
        return [target for (target,) in self._query("SELECT DISTINCT target FROM records ORDER BY target")]

    def records(self, target: str) -> dict[str, Record]:
        """By the keys of their kernels."""
        found = {}
        statement = "SELECT kernel, name, decisions, steps, speedup FROM records WHERE target = ?"
        for kernel, *fields in self._query(statement, target):
            try:
                found[str(kernel)] = _read_record(*fields)
            except (ValueError, TypeError, AttributeError):
                warnings.warn(
                    f"{fields[0]}: its tuning record is skipped, since it is damaged", RecordWarning, 2
                )
        return found

    def keep(self, target: str, kernel: str, record: Record | None) -> None:
        """None leaves the kernel to the rules."""
        if record is None:
            self._query("DELETE FROM records WHERE target = ? AND kernel = ?", target, kernel)
            return
        steps = None if record.steps is None else json.dumps(record.steps)
        row = target, kernel, record.name, spelled(record.decisions), steps, record.speedup
        self._query("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)", *row)

    def trials(self, target: str, setting: str, after: int = 0) -> tuple[list[Trial], int]:
        """Those that were added since an earlier call gave `after`, and the `after` for the next call."""
        rows = self._query(
            "SELECT rowid, kernel, decisions, choices, ratio, failure, device FROM trials "
            "WHERE target = ? AND setting = ? AND rowid > ? ORDER BY rowid",
            *(target, setting, after),
        )
        try:
            trials = [
                Trial(kernel, json.loads(decisions), [Choice(*each) for each in json.loads(choices)], *rest)
                for _, kernel, decisions, choices, *rest in rows
            ]
        except (ValueError, TypeError) as error:
            raise FileError(f"the table 'trials' of '{self.path}' is damaged; delete its rows") from error
        return trials, rows[-1][0] if rows else after

    def add(self, target: str, setting: str, trial: Trial) -> None:
        row = target, trial.kernel, setting, spelled(trial.decisions), json.dumps(trial.choices), *trial[3:]
        self._query("INSERT OR IGNORE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)
