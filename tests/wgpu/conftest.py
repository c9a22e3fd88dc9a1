import pytest

import brazier as bz


@pytest.fixture(scope="package")
def wgpu():
    if not bz.devices("wgpu"):
        pytest.skip("needs the wgpu extra, and a Vulkan or Metal driver")
    return bz.device("wgpu:0")
