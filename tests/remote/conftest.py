import pytest

import brazier as bz


@pytest.fixture(scope="package")
def server():
    from tests.remote.servers import Server

    with Server("--max-memory", "0.25") as started:
        yield started
        bz.synchronize()  # Or the loss of this server would be reported to a later test.


@pytest.fixture(scope="package", autouse=True)
def token():
    from tests.remote.servers import TOKEN

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAZIER_TOKEN", TOKEN)
        yield


@pytest.fixture
def remote(server):
    return server.address
