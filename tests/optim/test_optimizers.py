"""Optimizers take PyTorch's steps, and keep their state as it does."""

import copy
import pickle

import numpy as np
import pytest

import brazier as bz
from brazier import nn, optim
from tests.nn.twins import assert_close, normal

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "eps": 0.01, "weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    ("AdamW", {"weight_decay": 0.3}),
]


def build(t, name, **options):
    a, b, c = (t.tensor(normal(5, seed=seed), requires_grad=True) for seed in range(3))
    return getattr(t.optim, name)([{"params": [a, b]}, {"params": c, "lr": 0.02}], lr=0.1, **options)


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def train(t, optimizer, steps):
    """The second parameter has a gradient in every other step only, and a learning rate changes."""
    for step in steps:
        optimizer.zero_grad()
        for number, parameter in enumerate(parameters_of(optimizer)):
            if number != 1 or step % 2:
                (parameter * parameter * t.tensor(normal(5, seed=step + 10))).sum().backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return optimizer


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_steps_and_state_match_pytorch(torch, name, options):
    ours, theirs = (train(t, build(t, name, **options), range(5)) for t in (bz, torch))
    for mine, other in zip(parameters_of(ours), parameters_of(theirs), strict=True):
        assert_close(mine, other)
    assert repr(ours) == repr(theirs)
    ours, theirs = ours.state_dict(), theirs.state_dict()
    assert ours["param_groups"] == theirs["param_groups"]
    assert list(ours["state"]) == list(theirs["state"])
    for position, state in theirs["state"].items():
        assert list(ours["state"][position]) == list(state)
        for key, value in state.items():
            assert_close(ours["state"][position][key], value)


def reloaded(optimizer):
    twin = build(bz, type(optimizer).__name__)
    for new, old in zip(parameters_of(twin), parameters_of(optimizer), strict=True):
        new.data.copy_(old.data)
    twin.load_state_dict(optimizer.state_dict())
    return twin


@pytest.mark.parametrize("duplicate", [reloaded, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(("name", "options"), [OPTIMIZERS[1], OPTIMIZERS[-1]], ids=str)
def test_a_duplicate_goes_on_as_the_original_does(name, options, duplicate):
    original = train(bz, build(bz, name, **options), range(2))
    ours, theirs = (parameters_of(train(bz, each, range(2, 4))) for each in (duplicate(original), original))
    for mine, other in zip(ours, theirs, strict=True):
        assert mine is not other
        assert_close(mine, other)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_differentiable_step_matches_pytorch(torch, name):
    found = []
    for t in (bz, torch):
        start, grad = (t.tensor(normal(5, seed=seed), requires_grad=True) for seed in range(2))
        parameter = start.clone()
        parameter.grad = grad * 1
        options = {"eps": 0.5} if name == "Adam" else {"weight_decay": 0.5}
        getattr(t.optim, name)([parameter], lr=0.1, differentiable=True, **options).step()
        found.append(t.autograd.grad((parameter * parameter).sum(), [start, grad]))
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs)


def test_a_closure_trains_a_model():
    layer, x = nn.Linear(2, 1), bz.tensor(normal(8, 2))
    optimizer = optim.SGD(layer.named_parameters(), lr=bz.tensor(0.3))

    def closure():
        optimizer.zero_grad(set_to_none=False)
        loss = nn.functional.mse_loss(layer(x), x[:, :1] * 2 + 1)
        loss.backward()
        return loss

    with bz.no_grad():
        losses = [optimizer.step(closure) for _ in range(60)]
    assert losses[-1].item() < 1e-4 * losses[0].item()
    np.testing.assert_allclose(layer.weight.tolist(), [[2, 0]], atol=0.02)
    assert optimizer.param_groups[0]["param_names"] == ["weight", "bias"]


def test_a_step_is_one_op_and_a_flush(monkeypatch):
    optimizer = optim.AdamW([bz.ones(5, requires_grad=True) for _ in range(3)])
    train(bz, optimizer, [1])
    events = []
    monkeypatch.setattr(
        "brazier.optim._fused.overwrite", lambda targets, op, *_: events.append((op.name, len(targets)))
    )
    monkeypatch.setattr(type(bz.get_default_device()._backend), "flush", lambda self: events.append("flush"))
    optimizer.step()
    assert events == [("adam_update", 9), "flush"]


def test_a_subclass_has_defaults_state_and_a_flush(monkeypatch):
    class Sign(optim.Optimizer):
        @bz.no_grad()
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                self.state[parameter]["last"] = parameter.grad.sign()
                parameter -= self.param_groups[0]["lr"] * self.state[parameter]["last"]

    x, flushes = bz.tensor([2.0, -2.0], requires_grad=True), []
    optimizer = Sign([x], {"lr": 0.5})
    (x * x).sum().backward()
    with monkeypatch.context() as patch:
        patch.setattr(type(x.device._backend), "flush", lambda self: flushes.append(self))
        optimizer.step()
    assert flushes == [x.device._backend]
    assert x.tolist() == [1.5, -1.5]
    assert optimizer.state_dict()["state"][0]["last"].tolist() == [1, -1]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: optim.SGD([]), ValueError, "empty parameter list"),
        (lambda x: optim.SGD(x), TypeError, "in a list"),
        (lambda x: optim.SGD([x * 2]), ValueError, "non-leaf"),
        (lambda x: optim.SGD([x], lr=-1), ValueError, "lr cannot be negative"),
        (lambda x: optim.SGD([x], nesterov=True), ValueError, "momentum"),
        (lambda x: optim.Adam([x], betas=(0.9, 1)), ValueError, "betas"),
        (lambda x: optim.Adam([x]).add_param_group({"params": x}), ValueError, "more than one parameter group"),
        (lambda x: optim.Adam([x]).load_state_dict(build(bz, "Adam").state_dict()), ValueError, r"\[2, 1\]"),
    ],
)
def test_a_mistake_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(bz.ones(2, requires_grad=True))
