"""What the command prints."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from .._format import printable

Progress = Callable[[str, int, int], None]


def say(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def note(*lines: str) -> None:
    """Says something on standard error."""
    for line in lines:
        click.echo(printable(line), err=True)


def examples(*commands: str) -> str:
    """The end of a command's help. Click wraps no paragraph that starts with a backspace."""
    return "\n".join(["\b", "Examples:", *(f"  tilewright {command}" for command in commands)])


def say_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


@contextmanager
def progress_bar(first_stage: str) -> Iterator[Progress | None]:
    """A callback that draws on standard error, or None if that is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return

    from rich import console, progress

    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(first_stage, total=None)
        shown = first_stage

        def update(stage: str, done: int, total: int) -> None:
            nonlocal shown
            if stage != shown:
                bar.reset(task, description=stage, total=max(total, 1), completed=done)
                shown = stage
            bar.update(task, completed=done, total=max(total, 1))

        yield update
