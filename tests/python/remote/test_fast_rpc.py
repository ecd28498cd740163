"""The way to a phone's DSP: adb, the AArch64 server and FastRPC, with stand-ins for phone and library."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from phone import SERIAL, Phone
from remote_programs import check_network, eventually, network, scale

import tilewright as tw
from tilewright import rpc
from tilewright.contrib import cc, clang
from tilewright.contrib.hexagon import HexagonLauncher
from tilewright.rpc._hexagon import SKELETON, simulator_options
from tilewright.script import tir as T


@pytest.fixture
def phone(folder, tmp_path, monkeypatch):
    source = Path(__file__).with_name("fake_cdsprpc.c")
    *emulator, server = rpc.simulator_command("llvm -mtriple=aarch64-linux-gnu -mcpu=cortex-a76")
    compiler = clang.find_clang()[0]
    linker = Path(shutil.which(compiler)).resolve().with_name("ld.lld")
    flags = [
        "--target=aarch64-linux-gnu",
        f"--sysroot={Path(server).with_name('root')}",
        f"--ld-path={linker}",
    ]
    cc.create_shared(str(tmp_path / "libcdsprpc.so"), [str(source)], [*flags, "-D_GNU_SOURCE"], cc=compiler)
    dsp = "ulimit -c 0; exec '{qemu}' '{dsp-program}' 68 4096".format_map(simulator_options("hexagon-v68"))
    running = Phone(folder, ["env", f"FAKE_DSP={dsp}", *emulator, "-E", f"LD_LIBRARY_PATH={tmp_path}"])
    monkeypatch.setenv("TILEWRIGHT_ANDROID_SERVER", server)
    yield running
    for listener in [running, *running.forwards.values()]:
        listener.stop()


@T.prim_func
def stray(A: T.Buffer(1, "int32"), at: T.int32):
    A[at] = 1


def test_a_launcher_reaches_the_dsp_of_a_phone_and_leaves_nothing(phone):
    kernels = tw.build([scale, stray], target="hexagon-v68")
    launcher = HexagonLauncher(SERIAL, {"adb_server_socket": phone.address})
    with (
        launcher.create_session() as session,
        pytest.raises(tw.Error, match=r"crashed.*FastRPC error 0x8000040d"),
    ):
        session.load_module(kernels)["stray"](tw.nd.empty((1,), "int32", session.device), 1 << 28)
    with launcher.create_session() as session:
        assert session.target == "hexagon-v68 -vtcm-capacity=4096"
        x = tw.nd.array(np.float32([1, 2, 3]), session.device, "global.vtcm")
        y = tw.nd.empty((3,), "float32", session.device)
        session.load_module(kernels)["scale"](x, 2.0, y)
        assert y.numpy().tolist() == [2, 4, 6]
        check_network(tw.load(tw.compile(network(), session.target), session.device))
    launcher.close()
    assert not phone.forwards
    eventually(phone.is_clean)


def test_a_launcher_offers_its_phone_at_a_tracker(phone, tracker):
    info = {"rpc_tracker_host": "0.0.0.0", "rpc_tracker_port": tracker.port, "device_key": "dsp"}
    launcher = HexagonLauncher(SERIAL, {"adb_server_socket": phone.address, **info})
    launcher.start_server()
    hub = rpc.connect_tracker(tracker.host, tracker.port)
    for _ in range(2):
        with hub.request("dsp") as session:
            assert session.address[1] in phone.forwards
            assert tw.nd.array([1, 2], session.hexagon()).numpy().tolist() == [1, 2]
    launcher.close()
    assert not phone.forwards
    eventually(lambda: not hub.summary()["server_info"] and phone.is_clean())


def test_the_skeleton_has_the_two_segments_that_a_phone_loads():
    elf = SKELETON.read_bytes()
    (machine,), (first,), (count,) = (
        struct.unpack_from(*field[:1], elf, field[1]) for field in (("H", 18), ("I", 28), ("H", 44))
    )
    kinds = [struct.unpack_from("I", elf, first + 32 * n)[0] for n in range(count)]
    assert (machine, kinds.count(1)) == (164, 2)
