"""Models that PyTorch exports give PyTorch's outputs and gradients, at sizes other than the exported ones."""

import io
import warnings

import numpy as np
import pytest

import brazier as bz
from tests.onnx.graphs import floats, ops_of


def exported(torch, model, shape, opset):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        options = {"input_names": ["x"], "dynamic_axes": {"x": [0]}, "do_constant_folding": False}
        torch.onnx.export(model.eval(), torch.zeros(shape), file, opset_version=opset, dynamo=False, **options)
    file.seek(0)
    return file


def assert_same(torch, model, loaded, x):
    actual, expected = loaded(x), model(torch.tensor(x))
    np.testing.assert_allclose(actual.detach().numpy(), expected.detach().numpy(), atol=1e-5, strict=True)
    actual.sin().sum().backward()
    expected.sin().sum().backward()
    ours = dict(loaded.named_parameters())
    assert ours.keys() == dict(model.named_parameters()).keys()
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(ours[name].grad.numpy(), parameter.grad.numpy(), rtol=1e-4, atol=1e-4, err_msg=name)


def scrambled(torch, model):
    """The exporter stores equal weights only once."""
    torch.manual_seed(0)
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.add_(torch.rand_like(tensor) / 10)
    return model


@pytest.mark.parametrize("opset", [11, 20])
def test_a_convolutional_network(torch, rng, opset):
    nn = torch.nn
    layers = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.Upsample(scale_factor=2, mode="bilinear")
    head = nn.AvgPool2d(3, 2, 1), nn.ReflectionPad2d(1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)
    model = scrambled(torch, nn.Sequential(*layers, *head))
    loaded = bz.onnx.load(exported(torch, model, (2, 3, 9, 9), opset), device="numpy")
    assert_same(torch, model, loaded, floats(rng, 3, 3, 9, 9))


def test_a_transformer_block(torch, rng, device):
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.project = torch.nn.LayerNorm(8), torch.nn.Linear(8, 24)

        def forward(self, x):
            q, k, v = self.project(self.norm(x)).view(x.shape[0], -1, 6, 4).transpose(1, 2).chunk(3, 1)
            mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            return x + torch.nn.functional.gelu(mixed.transpose(1, 2).flatten(2))

    model = scrambled(torch, Block())
    loaded = bz.onnx.load(exported(torch, model, (2, 5, 8), 14), device=device)
    assert {"layer_norm", "attention", "gelu"} <= set(ops_of(loaded))
    assert_same(torch, model, loaded, floats(rng, 3, 5, 8))
