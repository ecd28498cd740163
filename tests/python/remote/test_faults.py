"""Each fault gives a typed error, and the next session works."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
from remote_programs import check_server, eventually, kernels, parent_of, status_of, worker_of

import tilewright as tw
from tilewright import rpc


@pytest.fixture(autouse=True)
def the_next_session_works(server, folder):
    yield
    if server.proc.poll() is None:
        check_server(server)
    eventually(lambda: not list(folder.iterdir()))


def spin(session):
    session.load_module(kernels())["spin"](tw.nd.array(np.int32([0]), session.cpu()))


def soon(action, *args):
    threading.Timer(0.3, action, args).start()


def test_a_kernel_that_crashes(session):
    with pytest.raises(rpc.RPCWorkerError, match=f"died of signal {signal.SIGABRT}"):
        session.load_module(kernels())["crash"]()
    with pytest.raises(rpc.SessionClosedError, match="died of signal"):
        session.cpu().sync()


@pytest.mark.parametrize("limit", ["session_timeout", "call_timeout"])
def test_a_kernel_that_never_ends(server, limit):
    kernels()
    session = rpc.connect(server.host, server.port, **{limit: 1.5}, timeout=1)
    worker = worker_of(session)
    with pytest.raises(rpc.RPCTimeoutError, match=f"{limit} of 1.5 s"):
        spin(session)
    eventually(lambda: status_of(worker) is None)


def test_an_idle_session_learns_that_its_time_was_up(server, folder):
    session = rpc.connect(server.host, server.port, session_timeout=0.2)
    eventually(lambda: not list(folder.iterdir()))
    with pytest.raises(tw.error.RPCSessionTimeoutError, match="session_timeout"):
        session.upload(bytes(20 << 20), "late")


def test_closing_from_another_thread_ends_a_call(session):
    kernels()
    soon(session.close)
    with pytest.raises(rpc.SessionClosedError):
        spin(session)


def test_an_interrupt_ends_a_call(session):
    kernels()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts deaf to it.
    soon(os.kill, os.getpid(), signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        spin(session)


@pytest.mark.parametrize(
    ("generation", "error", "message"),
    [
        (0, rpc.RPCWorkerError, "signal 9"),
        (1, rpc.RPCConnectionError, "closed"),
        (2, rpc.RPCConnectionError, "stopped"),
    ],
    ids=["worker", "supervisor", "server"],
)
def test_a_killed_process(session, server, generation, error, message):
    kernels()
    victim = worker = worker_of(session)
    for _ in range(generation):
        victim = parent_of(victim)
    soon(os.kill, victim, signal.SIGKILL)
    with pytest.raises(error, match=message):
        spin(session)
    eventually(lambda: status_of(worker) is None)
    if generation == 2:
        server.proc.wait()
        with pytest.raises(rpc.RPCConnectionError, match="cannot connect"):
            rpc.connect(server.host, server.port)
        with rpc.Server(port=server.port, port_end=0) as again:
            check_server(again)


def test_a_killed_client(server):
    program = f"""
import sys; sys.path.append({os.path.dirname(__file__)!r})
from test_faults import *
session = rpc.connect("127.0.0.1", {server.port})
flag, module = tw.nd.array(np.int32([0]), session.cpu()), session.load_module(kernels())
print(worker_of(session), flush=True)
module["spin"](flag)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as client:
        worker = int(client.stdout.readline())
        client.kill()
    eventually(lambda: status_of(worker) is None)


@contextlib.contextmanager
def relay(server, limit, then):
    """A port that passes `limit` bytes on to the server, and then is "cut" or "silent"."""
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as sockets:

        def copy(source, target, room):
            with contextlib.suppress(OSError):
                while room > 0 and (data := source.recv(min(room, 65536))):
                    target.sendall(data)
                    room -= len(data)
                if then == "cut":
                    target.shutdown(socket.SHUT_RDWR)
                    source.shutdown(socket.SHUT_RDWR)
                    source.close()

        def serve():
            near = sockets.enter_context(listener.accept()[0])
            far = sockets.enter_context(socket.create_connection((server.host, server.port)))
            threading.Thread(target=copy, args=(far, near, 2**60), daemon=True).start()
            copy(near, far, limit)

        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.mark.parametrize(
    ("then", "error"), [("cut", rpc.RPCConnectionError), ("silent", rpc.RPCTimeoutError)]
)
def test_a_link_that_fails_in_mid_upload(server, folder, then, error):
    with relay(server, 6 << 20, then) as port:
        session = rpc.connect("127.0.0.1", port, timeout=2)
        with pytest.raises(error):
            session.upload(bytes(16 << 20), "weights")
        # Unlike rglob, this bears with the session's folder going away meanwhile.
        assert not any("weights" in files for _, _, files in os.walk(folder))
        eventually(lambda: not list(folder.iterdir()))


def test_a_server_that_goes_silent(server):
    session = rpc.connect(server.host, server.port, timeout=0.5)
    supervisor = parent_of(worker_of(session))
    os.kill(supervisor, signal.SIGSTOP)
    try:
        with pytest.raises(rpc.RPCTimeoutError, match=r"silent for 0\.5 s"):
            session.cpu().sync()
    finally:
        os.kill(supervisor, signal.SIGCONT)


def test_a_peer_that_never_speaks(server):
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(rpc.RPCTimeoutError):
        rpc.connect(*mute.getsockname(), timeout=0.2)
    with socket.create_connection((server.host, server.port), timeout=20) as mute:
        check_server(server)
        assert mute.recv(1) == b""


def test_a_wrong_key(server, tracker, tmp_path):
    for connect, service in ((rpc.connect, server), (rpc.connect_tracker, tracker)):
        with pytest.raises(rpc.RPCAuthenticationError, match=r"does not have the key in .*other"):
            connect(service.host, service.port, key_file=tmp_path / "other")


def test_the_wrong_kind_of_peer(server, tracker):
    with pytest.raises(rpc.RPCProtocolError, match="is it a tracker"):
        rpc.connect(tracker.host, tracker.port)
    with pytest.raises(rpc.RPCProtocolError, match="is it a device server"):
        rpc.connect_tracker(server.host, server.port)


def test_a_forked_child_cannot_disturb_a_session(session):
    if (child := os.fork()) == 0:
        try:
            session.cpu().sync()
        except rpc.SessionClosedError:
            session.close()
            os._exit(0)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    session.cpu().sync()
