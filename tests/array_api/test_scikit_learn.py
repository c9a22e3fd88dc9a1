"""scikit-learn's estimators, dispatched to tensors, against their results on NumPy arrays."""

import importlib

import numpy as np
import pytest

import brazier as bz

#: The estimator's module, its name and options, and the method whose results are compared.
ESTIMATORS = [
    ("discriminant_analysis", "LinearDiscriminantAnalysis", {}, "predict_proba"),
    ("decomposition", "PCA", {"n_components": 3, "svd_solver": "full"}, "transform"),
    ("decomposition", "PCA", {"n_components": 0.9, "svd_solver": "covariance_eigh", "whiten": True}, "score_samples"),
    ("linear_model", "Ridge", {"solver": "svd"}, "predict"),
    ("linear_model", "RidgeCV", {}, "predict"),
    ("linear_model", "LogisticRegression", {}, "predict_proba"),
    ("naive_bayes", "GaussianNB", {}, "predict_proba"),
    ("mixture", "GaussianMixture", {"n_components": 2, "init_params": "random", "random_state": 0}, "score_samples"),
    ("preprocessing", "StandardScaler", {}, "transform"),
    ("preprocessing", "MinMaxScaler", {}, "transform"),
]


@pytest.fixture
def sklearn(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, scikit-learn refuses to dispatch.
    return pytest.importorskip("sklearn", reason="scikit-learn is not installed")


def check(sklearn, rng, device, module, name, options, method):
    labels = np.arange(60) % 3
    samples = rng.standard_normal((60, 5)) + labels[:, None] * np.arange(5) / 3
    estimator = getattr(importlib.import_module(f"sklearn.{module}"), name)
    expected = getattr(estimator(**options).fit(samples, labels), method)(samples)
    x, y = bz.tensor(samples, device=device), bz.tensor(labels, device=device)
    with sklearn.config_context(array_api_dispatch=True):
        actual = getattr(estimator(**options).fit(x, y), method)(x)
    assert actual.device == x.device
    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-7, atol=1e-9, strict=True)


@pytest.mark.parametrize("case", ESTIMATORS, ids=lambda case: case[1])
def test_reference(sklearn, rng, case):
    check(sklearn, rng, "numpy", *case)


@pytest.mark.thorough
@pytest.mark.parametrize("case", ESTIMATORS, ids=lambda case: case[1])
def test_compiled(sklearn, rng, jit_device, case):
    check(sklearn, rng, jit_device, *case)
