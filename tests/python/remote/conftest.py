import os

import pytest

from tilewright import rpc


@pytest.fixture(scope="session", autouse=True)
def configuration(tmp_path_factory):
    """The tests have a key of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("configuration")))
        patch.delenv("TILEWRIGHT_RPC_KEY_FILE", raising=False)
        if server := os.environ.get("TW_TEST_SERVER"):  # One that is built with sanitizers.
            patch.setattr(rpc._process, "PROGRAM", server)
        yield


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sessions").mkdir()
    return tmp_path / "sessions"


@pytest.fixture
def server(folder):
    with rpc.Server(port=0, folder=folder, timeout=1) as running:
        yield running


@pytest.fixture
def session(server):
    with rpc.connect(server.host, server.port) as opened:
        yield opened


@pytest.fixture
def tracker():
    with rpc.tracker.Tracker("127.0.0.1", 0, timeout=1.5) as running:
        yield running
