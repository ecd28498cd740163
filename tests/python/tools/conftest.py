import pytest


@pytest.fixture(scope="module", autouse=True)
def own_key(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_RPC_KEY_FILE", str(tmp_path_factory.mktemp("key") / "rpc.key"))
        yield
