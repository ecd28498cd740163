"""Measures calls and transfers to a server on loopback, beside a bare TCP connection."""

from __future__ import annotations

import os
import socket
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tilewright as tw
from tilewright import rpc, tir
from tilewright._measure import time_calls

BYTES = 64 << 20


@contextmanager
def echo(size: int) -> Iterator[socket.socket]:
    """A connection to a process that answers each `size` bytes with one."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as near,
    ):
        if (child := os.fork()) == 0:
            near.close()
            far, room = listener.accept()[0], bytearray(size)
            while far.recv_into(room, size, socket.MSG_WAITALL):
                far.send(b"x")
            os._exit(0)
        yield near
    os.waitpid(child, 0)


def ask(connection: socket.socket, data: bytes | memoryview) -> None:
    connection.sendall(data)
    connection.recv(1)


def median(call: Callable[[], object]) -> float:
    return statistics.median(time_calls(call, 1))


def measure() -> dict[str, float]:
    """Seconds for "bare" and "call", and bytes a second for "stream", "upload" and "download"."""
    data = np.random.default_rng(0).integers(0, 256, BYTES, "uint8")
    with echo(1) as bare:
        figures = {"bare": median(lambda: ask(bare, b"x"))}
    with echo(BYTES) as bare:
        figures["stream"] = BYTES / median(lambda: ask(bare, data.data))
    with (
        tempfile.TemporaryDirectory() as folder,
        rpc.Server(port=0, key_file=Path(folder, "key")) as server,
        rpc.connect(server.host, server.port, key_file=Path(folder, "key")) as session,
    ):
        figures["call"] = median(session.load_module(tw.build(tir.PrimFunc([], None))).entry_func)
        array = tw.nd.empty(data.shape, data.dtype, session.cpu())
        figures["upload"] = BYTES / median(lambda: array.copyfrom(data))
        figures["download"] = BYTES / median(array.numpy)
        np.testing.assert_array_equal(array.numpy(), data)
    return figures
