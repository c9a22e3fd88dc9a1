from importlib import metadata
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def torchvision(torch):
    """PyPI's build cannot load its native ops into a CPU build of PyTorch. Its Python parts need only their names."""
    if find_spec("torchvision") is None:
        pytest.skip("torchvision, the oracle of this test, is not installed")
    if torch.__version__.endswith("+cpu") and not metadata.version("torchvision").endswith("+cpu"):
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    return pytest.importorskip("torchvision")
