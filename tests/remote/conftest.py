import pytest


@pytest.fixture(scope="package")
def server():
    from tests.remote.servers import Server

    with Server("--max-memory", "0.25") as started:
        yield started


@pytest.fixture(autouse=True)
def token(monkeypatch):
    from tests.remote.servers import TOKEN

    monkeypatch.setenv("BRAZIER_TOKEN", TOKEN)


@pytest.fixture
def remote(server):
    return server.address
