"""The norm of a complex vector is real, and comes from its magnitudes."""

import pytest

import brazier as bz
from brazier import nn
from brazier.nn import functional as F
from brazier.testing import assert_close

pytestmark = pytest.mark.usefixtures("on_numpy")


def test_distances():
    z = bz.tensor([[3 + 4j, 12j], [0, 0]])
    assert_close(nn.utils.get_total_norm([z]), bz.tensor(13.0))
    assert_close(F.pairwise_distance(z[0], z[1], eps=0), bz.tensor(13.0))
    assert_close(F.normalize(z), z / 13)
    with pytest.raises(bz.DTypeError):
        F.cosine_similarity(z, z)
    with pytest.raises(bz.DTypeError):
        F.pdist(z)


def test_clipping():
    z = nn.Parameter(bz.zeros(2, dtype=bz.cfloat))
    z.grad = bz.tensor([3 + 4j, 12j])
    assert_close(nn.utils.clip_grad_norm_(z, 1.3), bz.tensor(13.0))
    assert_close(z.grad, bz.tensor([0.3 + 0.4j, 1.2j]))


def test_normalised_weights():
    layer = nn.Linear(2, 1, dtype=bz.cfloat)
    layer.weight.data = weight = bz.tensor([[3 + 4j, 12j]])
    assert_close(nn.utils.weight_norm(layer).weight_g.detach(), bz.tensor([[13.0]]))
    nn.utils.parametrizations.spectral_norm(nn.utils.remove_weight_norm(layer))
    assert_close(layer.weight.detach(), weight / 13)
