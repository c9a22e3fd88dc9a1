import pytest


@pytest.fixture(scope="package")
def server():
    from tests.remote.servers import Server

    with Server("--max-memory", "0.25") as started:
        yield started


@pytest.fixture(scope="package", autouse=True)
def token():
    from tests.remote.servers import TOKEN

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAZIER_TOKEN", TOKEN)
        yield


@pytest.fixture
def remote(server):
    return server.address
