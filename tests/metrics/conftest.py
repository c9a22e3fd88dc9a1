import pytest


@pytest.fixture(scope="session")
def torchmetrics(torch):
    return pytest.importorskip("torchmetrics", reason="torchmetrics, the oracle of this test, is not installed")


@pytest.fixture(scope="session")
def sklearn():
    return pytest.importorskip("sklearn.metrics", reason="scikit-learn, the oracle of this test, is not installed")
