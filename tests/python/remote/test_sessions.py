"""What a session offers."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from remote_programs import (
    check_network,
    check_session,
    compiled_network,
    eventually,
    kernels,
    status_of,
    worker_of,
)

import tilewright as tw
from tilewright import rpc


@pytest.fixture(params=["remote", "local"])
def either(request):
    with request.getfixturevalue("session") if request.param == "remote" else rpc.LocalSession() as session:
        yield session


def test_kernels_and_models_run(either):
    check_session(either)
    model = tw.load(compiled_network(), either.device, threads=1)
    check_network(model)
    assert isinstance(model, tw.Model) and model.threads == 1 and str(model.inputs[0]) == "x: float32[n, 2]"
    assert either.device == either.cpu(0) == either.device("cpu") and not either.cuda().exist


def test_a_module_loads_by_each_of_its_names(either, tmp_path):
    for name in ("k.so", "k.o", "k.tar"):
        (kernels().save if name == "k.o" else kernels().export_library)(tmp_path / name)
        either.upload(tmp_path / name)
        for source in (name, tmp_path / name):
            assert either.load_module(source).implements_function("spin")
    with pytest.raises(tw.FileError, match=r"missing\.so"):
        either.load_module("missing.so")
    either.upload(b"text", "bad.so")
    with pytest.raises(tw.ArtifactError, match=r"bad\.so"):
        either.load_module("bad.so")


@pytest.mark.parametrize("size", [0, 5, 4 << 20, (9 << 20) + 1])
def test_files_go_there_and_back(either, size):
    data = np.random.default_rng(size).bytes(size)
    either.upload(data, "é data.bin")
    assert either.download("é data.bin") == data
    either.remove("é data.bin")
    with pytest.raises(tw.FileError):
        either.download("é data.bin")


@pytest.mark.parametrize("name", ["../escape", "..", "a/../../escape", "", "{folder}/escape"])
def test_a_file_stays_in_its_folder(either, folder, name):
    for use in (lambda name: either.upload(b"x", name), either.download, either.remove):
        with pytest.raises(tw.ArgumentError, match="no name for a file"):
            use(name.format(folder=folder))
    assert not any("escape" in files for _, _, files in os.walk(folder.parent))
    check_session(either)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (700, 1001)])
def test_arrays_go_there_and_back(session, dtype, shape):
    data = np.asarray(np.random.default_rng(0).integers(0, 3, shape), dtype).T
    array = tw.nd.array(data, session.cpu(), mem_scope="global.vtcm")
    assert isinstance(array, tw.nd.NDArray) and (array.device, array.dtype) == (session.cpu(), dtype)
    np.testing.assert_array_equal(array.copyto(tw.cpu()).numpy(), data, strict=True)


def test_arrays_larger_than_the_workers_pipe_go_there_and_back(session):
    for size in (2**20 - 77, 3 * 2**20 + 1, 2**20):
        data = np.random.default_rng(size).integers(0, 256, size, "uint8")
        assert (tw.nd.array(data, session.device).numpy() == data).all()


def test_views_share_remote_memory(session):
    array = tw.nd.array(np.arange(6, dtype="int32"), session.device)
    array._create_view((2,), relative_byte_offset=8).copyfrom([-1, -2])
    assert array.numpy().tolist() == [0, 1, -1, -2, 4, 5]


def test_time_is_taken_on_the_device(session):
    result = session.load_module(kernels()).time_evaluator("rest", session.cpu(), number=2, repeat=3)(2000)
    assert len(result.results) == 3 and result.min >= 0.002


def test_mistakes_are_named_and_the_session_goes_on(session, server):
    scale = session.load_module(kernels())["scale"]
    a = tw.nd.empty((3,), "float32", session.cpu())
    with pytest.raises(tw.InputError, match="argument 'B'"):
        scale(a, 1.0, tw.nd.empty((4,), "float32", session.cpu()))
    with rpc.connect(server.host, server.port) as other:
        for foreign in (tw.nd.empty((3,)), tw.nd.empty((3,), "float32", other.cpu()), "text"):
            with pytest.raises(tw.InputError, match="argument 2 must be on a device of this session"):
                scale(a, 1.0, foreign)
    with pytest.raises(tw.InputError, match="argument 'A'"):
        kernels()["scale"](a, 1.0, tw.nd.empty((3,)))
    with pytest.raises(tw.InputError, match="'x' has dtype int64"):
        tw.load(compiled_network(), session.device).run({"x": np.zeros((1, 2), "int64")})
    with pytest.raises(tw.UnsupportedError, match="no such device"):
        tw.nd.empty((1,), "float32", session.vulkan(60))
    with pytest.raises(tw.ExecutionError, match="cannot allocate"):
        tw.nd.empty((2**60,), "int8", session.cpu())
    check_session(session)


def test_a_run_of_a_model_is_one_round_trip(session, monkeypatch):
    model, client, calls = tw.load(compiled_network(), session.device), session._client, []

    class Counting:
        drop, close = client.drop, client.close

        def call(self, *request):
            calls.append(request[0])
            return client.call(*request)

    monkeypatch.setattr(session, "_client", Counting())
    check_network(model)
    assert calls == ["run"]


def test_dropped_arrays_are_freed(session):
    data, worker = np.ones(8 << 20, "int8"), worker_of(session)
    for _ in range(40):
        tw.nd.array(data, session.cpu())
    assert int(status_of(worker)[21]) * os.sysconf("SC_PAGESIZE") < 100 << 20


def test_threads_share_a_session(session):
    def round_trip(value):
        return tw.nd.array(np.full(5000, value), session.cpu()).numpy()[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(round_trip, range(100))) == list(range(100))


@pytest.mark.parametrize("close", [lambda s: s.get_function("CloseRPCConnection")(), lambda s: s.close()])
def test_closing_ends_the_worker_the_folder_and_the_arrays(session, folder, close):
    array, worker = tw.nd.empty((1,), "int8", session.cpu()), worker_of(session)
    assert [stat.S_IMODE(own.stat().st_mode) for own in folder.iterdir()] == [0o700]
    close(session)
    with pytest.raises(rpc.SessionClosedError, match="closed"):
        array.numpy()
    eventually(lambda: status_of(worker) is None and not list(folder.iterdir()))


def test_a_session_that_nothing_refers_to_ends(server, folder):
    array = tw.nd.array([1, 2], tw.device(f"rpc://{server.host}:{server.port}"))
    assert array.numpy().tolist() == [1, 2]
    del array
    eventually(lambda: not list(folder.iterdir()))


def test_a_server_is_safe_by_default(server):
    assert server.host == "127.0.0.1" and stat.S_IMODE(rpc.key_file().stat().st_mode) == 0o600


@pytest.mark.parametrize("respell", [str.upper, lambda key: f"\ufeff {key}\r\n\r\n"])
def test_a_key_file_may_be_saved_by_any_editor(server, tmp_path, respell):
    path = tmp_path / "key"
    path.write_text(respell(rpc.key_file().read_text().strip()))
    with pytest.raises(tw.FileError, match="chmod 600"):
        path.chmod(0o644)
        rpc.connect(server.host, server.port, key_file=path)
    path.chmod(0o600)
    check_session(rpc.connect(server.host, server.port, key_file=path))
    path.write_text("password")
    with pytest.raises(tw.FileError, match="64 hexadecimal digits"):
        rpc.connect(server.host, server.port, key_file=path)


def test_a_server_takes_the_next_free_port_or_says_why_not(server):
    with pytest.raises(rpc.RPCConnectionError, match="in use"):
        rpc.Server(port=server.port, port_end=server.port + 1)
    with rpc.Server(port=server.port, port_end=server.port + 50, key="phone") as second:
        assert second.port > server.port
        with pytest.raises(rpc.RPCConnectionError, match="its key is 'phone', not 'tablet'"):
            rpc.connect(second.host, second.port, key="tablet")
