"""server, tracker and devices."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

import click

from ..rpc import connect_tracker
from ..rpc._options import TRACKER_PORT, split_address
from ..rpc._process import PROGRAM, arguments
from ._display import examples, say, say_json

_host = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
_key_file = click.option("--key-file", help="The shared key.  [default: ~/.config/tilewright/rpc.key]")
_PORT = click.IntRange(0, 65535)


def _become(mode: str, options: dict[str, object]) -> NoReturn:
    sys.stdout.flush()
    os.execv(PROGRAM, [str(PROGRAM), *arguments(mode, options)])


@click.command(epilog=examples("server --port 9091", "server --host 0.0.0.0 --tracker lab:9190 --key boards"))
@_host
@click.option("--port", type=_PORT, default=9091, show_default=True, help="0 takes any free one.")
@click.option("--port-end", type=_PORT, help="Try the ports below this one too.")
@click.option("--key", help="The name by which clients ask the tracker for this device.")
@click.option("--tracker", metavar="HOST:PORT", help="The tracker to register with.")
@click.option("--custom-addr", help="The address that the tracker gives clients.")
@_key_file
def server(tracker: str | None, custom_addr: str | None, **options: object) -> None:
    """Run compiled code for remote clients that have the key."""
    if tracker is not None:
        if not options["key"]:
            raise click.UsageError("--tracker needs --key")
        options["tracker_host"], options["tracker_port"] = split_address(tracker, TRACKER_PORT)
    _become(
        "server",
        {name.replace("_", "-"): value for name, value in options.items()} | {"public-host": custom_addr},
    )


@click.command(epilog=examples("tracker --host 0.0.0.0 --port 9190"))
@_host
@click.option("--port", type=_PORT, default=TRACKER_PORT, show_default=True, help="0 takes any free one.")
@click.option("--port-end", type=_PORT, help="Try the ports below this one too.")
@_key_file
def tracker(**options: object) -> None:
    """Share out servers among clients."""
    _become("tracker", {name.replace("_", "-"): value for name, value in options.items()})


@click.command(epilog=examples("devices --tracker lab:9190"))
@click.option(
    "--tracker", metavar="HOST:PORT", help="[default: TILEWRIGHT_TRACKER_HOST and _PORT, or 127.0.0.1:9190]"
)
@_key_file
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def devices(tracker: str | None, key_file: str | None, as_json: bool) -> None:
    """List a tracker's servers and queues."""
    host, port = (None, None) if tracker is None else split_address(tracker.removeprefix("tracker://"), 0)
    session = connect_tracker(host, port, key_file=key_file)
    if as_json:
        say_json(session.summary())
    else:
        say(*session.text_summary().splitlines())
