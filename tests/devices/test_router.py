"""Models that are split over several backends."""

import copy
import pickle

import pytest

import brazier as bz
from brazier import nn
from tests.devices.tools import assert_same_training, mlp, opened, trained


@pytest.mark.parametrize(
    "types",
    [("numpy", "torch", "candle"), pytest.param(("cpu", "wgpu", "cpu"), marks=pytest.mark.wide)],
    ids="-".join,
)
def test_a_split_model_trains_to_the_result_of_one_device(types):
    router, model = bz.Router(map(opened, types)), mlp()
    for index, layer in enumerate(model[::2]):
        router.place(layer, index)
    assert_same_training(trained(model, router[0]), trained(mlp().to(router[0]), router[0]))
    assert [layer.weight.grad.device for layer in model[::2]] == list(router)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", bz.tensor([2.0]))

    def forward(self, pair, *, shift):
        return self.scale * (pair[0] + pair[1]) + shift


def test_a_placed_module_fetches_nested_and_named_arguments():
    router = bz.Router(["cpu", "numpy"])
    x = bz.tensor([1.0], device=router[0])
    module = router.place(Scaled(), 1)
    for each in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        result = each([x, x], shift=x)
        assert (result.device, result.tolist()) == (router[1], [5])


def test_a_placed_module_can_move_again():
    router = bz.Router(["cpu", "numpy"])
    x = bz.tensor([1.0], device=router[0])
    module = router.place(router.place(Scaled(), 0), -1)
    assert module([x, x], shift=1).device is router[1]
    assert module.to(router[0])([x, x.to(router[1])], shift=1).device is router[0]


def test_mistakes_in_placing_are_named():
    router = bz.Router(["numpy"])
    for index in (1, "numpy"):
        with pytest.raises(bz.DeviceError, match=r"Router\(\['numpy'\]\) has no device"):
            router.place(Scaled(), index)
    with pytest.raises(ValueError, match="ReLU has no parameters or buffers"):
        router.place(nn.ReLU(), 0)
