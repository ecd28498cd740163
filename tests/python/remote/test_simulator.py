"""The AArch64 server under QEMU."""

import subprocess
import sys

import numpy as np
import pytest
from native import output_of
from remote_programs import check_network, crash, eventually, network, scale, status_of, worker_of

import tilewright as tw
from tilewright import rpc

ARM = "llvm -mtriple=aarch64-linux-gnu"


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ("-mcpu=cortex-a53", "+neon"),
        ("-mattr=+v8.4a", "+neon,+fullfp16,+dotprod"),
        ("-mattr=+i8mm", "+neon,+fullfp16,+dotprod,+i8mm"),
    ],
)
def test_a_model_runs_on_a_cpu_like_the_target(options, features):
    with rpc.simulate(f"{ARM} {options}") as session:
        assert session.target == f"{ARM} -mattr={features}"
        check_network(tw.load(tw.compile(network(), f"{ARM} {options}"), session.device))
        worker = worker_of(session)
    eventually(lambda: status_of(worker) is None)


@pytest.mark.parametrize(
    ("cpu", "feature"), [("cortex-a53", "dotprod"), ("cortex-a53", "fullfp16"), ("cortex-a76", "i8mm")]
)
def test_code_for_a_better_cpu_is_refused_by_the_feature(cpu, feature):
    better = f"{ARM} -mattr=+{feature}"
    with rpc.simulate(f"{ARM} -mcpu={cpu}") as session:
        with pytest.raises(tw.Error, match=f"lacks: {feature};"):
            tw.load(tw.compile(network(), better), session.device)
        with pytest.raises(tw.Error, match=f"lacks: {feature};"):
            session.load_module(tw.build(scale, target=better))


def test_an_emulated_server_serves_a_tracker_and_outlives_a_crash(tracker):
    address, command = (tracker.host, tracker.port), rpc.simulator_command(ARM)
    with rpc.Server(port=0, tracker_addr=address, key="arm", command=command, silent=True):
        with pytest.raises(rpc.RPCWorkerError), rpc.connect_tracker(*address).request("arm") as session:
            session.load_module(tw.build(crash, target=ARM))()
        with rpc.connect_tracker(*address).request("arm") as session:
            check_network(tw.load(tw.compile(network(), ARM), session.device))


def test_the_command_line_simulates_the_target_of_an_artifact(tmp_path):
    tw.compile(network(), f"{ARM} -mcpu=cortex-a710").export_library(tmp_path / "network.so")
    np.save(tmp_path / "x.npy", np.float32([[1, -1]]))
    line = "-m tilewright run network.so --input x.npy --output out.npz --device simulator"
    subprocess.run([sys.executable, *line.split()], cwd=tmp_path, check=True, timeout=120)
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [[0, 6]]


def test_what_cannot_be_simulated_is_refused(monkeypatch, tmp_path):
    with pytest.raises(tw.Error, match="no simulator for 'interp'"):
        rpc.simulate("interp")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tw.Error, match="qemu-user"):
        rpc.simulate(ARM)


def test_a_forked_child_that_exits_leaves_its_parents_sessions_their_files():
    program = """if True:
        import os, sys, tilewright as tw
        sessions = tw.rpc.simulate("hexagon-v73"), tw.rpc.LocalSession()
        for session in sessions:
            session.upload(b"kept", "file")
        if os.fork() == 0:
            sys.exit()
        os.wait()
        print(*(session.download("file").decode() for session in sessions))
    """
    assert output_of(sys.executable, "-c", program) == "kept kept\n"
