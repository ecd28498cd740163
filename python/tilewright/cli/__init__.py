"""The `tilewright` command."""

from __future__ import annotations

import sys
import warnings
from typing import NoReturn

import click
from click.shell_completion import get_completion_class

from .. import __version__
from ..errors import ArgumentError, Error, UnsupportedError
from . import _commands, _doctor, _remote, _tools
from ._display import examples, note

__all__ = ["main"]


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=examples(
        "run model.onnx",
        "compile model.onnx --target hexagon-v73 --shape input=1x3x224x224 -o model.so",
        "profile model.onnx --html profile.html",
        "tune --help",
    ),
)
@click.version_option(__version__, prog_name="tilewright")
def _tilewright() -> None:
    """Compiles ONNX models to native code, and runs them."""


@_tilewright.command(
    epilog=examples(
        "completion bash > ~/.local/share/bash-completion/completions/tilewright",
        "completion fish > ~/.config/fish/completions/tilewright.fish",
        "completion zsh >> ~/.zshrc",
    )
)
@click.argument("shell", type=click.Choice(["bash", "fish", "zsh"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print the script that lets a shell complete commands and options."""
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(_tilewright, {}, "tilewright", "_TILEWRIGHT_COMPLETE").source())


for _command in (
    *(_commands.compile_model, _commands.run, _commands.bench),
    *(_tools.inspect, _tools.profile, _tools.verify, _tools.tune),
    *(_remote.server, _remote.tracker, _remote.devices, _doctor.doctor),
):
    _tilewright.add_command(_command)


def _exit_code(error: BaseException) -> int:
    if isinstance(error, UnsupportedError):
        return 3
    return 2 if isinstance(error, ArgumentError) else 1


def main() -> NoReturn:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            _tilewright.main(prog_name="tilewright")
    except (Error, MemoryError, OSError) as error:
        note(*f"error: {str(error) or 'out of memory'}".split("\n"))
        sys.exit(_exit_code(error))
