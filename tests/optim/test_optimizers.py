"""Optimizers take PyTorch's steps, and keep their state as it does."""

import copy
import io
import pickle

import numpy as np
import pytest

import brazier as bz
from brazier import nn, optim
from tests.jit.tools import counting
from tests.nn.twins import assert_close, normal

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "eps": 0.01, "weight_decay": 0.1, "amsgrad": True, "maximize": True}),
    ("AdamW", {"weight_decay": 0.3}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ("Adadelta", {"rho": 0.5, "eps": 0.01, "weight_decay": 0.1}),
    ("Rprop", {"step_sizes": (0.03, 0.13)}),
    ("ASGD", {"lambd": 0.1, "t0": 1, "weight_decay": 0.1}),
    ("Adamax", {"betas": (0.5, 0.6), "weight_decay": 0.1}),
    ("NAdam", {"weight_decay": 0.1, "momentum_decay": 0.1}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "maximize": True}),
    ("RAdam", {"betas": (0.5, 0.9), "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("Adafactor", {"weight_decay": 0.1, "d": 1.2, "maximize": True}),
]
OTHERS = [("Muon", {}), ("Adan", {"weight_decay": 0.1}), ("AdamW", {"cautious_weight_decay": True})]
#: The last options of each optimizer.
EACH = list(dict(OPTIMIZERS + OTHERS).items())


@pytest.fixture(autouse=True)
def on_numpy():
    before = bz.get_default_device()
    bz.set_default_device("numpy")
    yield
    bz.set_default_device(before)


def build(t, name, convert=lambda x: x, **options):
    shapes = [(2, 5), (7, 5), (5, 5)] if name == "Muon" else [(2, 3, 5), (5,), (5,)]
    a, b, c = (convert(t.tensor(normal(*shape, seed=seed))).requires_grad_() for seed, shape in enumerate(shapes))
    return getattr(t.optim, name)([{"params": [a, b]}, {"params": c, "lr": 0.02}], lr=0.1, **options)


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def train(t, optimizer, steps):
    """The second parameter has a gradient in every other step only, and a learning rate changes."""
    for step in steps:
        optimizer.zero_grad()
        for number, parameter in enumerate(parameters_of(optimizer)):
            if number != 1 or step % 2:
                parameter.grad = parameter.detach() * t.tensor(normal(5, seed=step + 10)).to(parameter)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return optimizer


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_steps_and_state_match_pytorch(torch, name, options):
    ours, theirs = (train(t, build(t, name, **options), range(8)) for t in (bz, torch))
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


@pytest.mark.parametrize(("name", "options"), [row for row in dict(OPTIMIZERS).items() if row[0] != "Adafactor"])
def test_complex_parameters_match_pytorch(torch, name, options):
    runs = (train(t, build(t, name, lambda x: x + 1j * x.flip(0), **options), range(3)) for t in (bz, torch))
    for ours, theirs in zip(*map(parameters_of, runs), strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("options", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw", "ns_steps": 3}])
def test_muon_matches_pytorch(torch, options):
    ours, theirs = (train(t, build(t, "Muon", **options), range(4)) for t in (bz, torch))
    for mine, other in zip(parameters_of(ours), parameters_of(theirs), strict=True):
        np.testing.assert_allclose(mine.tolist(), other.tolist(), atol=0.02)  # It iterates in bfloat16.
    assert repr(ours) == repr(theirs)
    assert ours.state_dict()["state"][0].keys() == theirs.state_dict()["state"][0].keys()


@pytest.mark.parametrize("no_prox", [False, True])
def test_adan_follows_its_formulas(no_prox):
    weight, (b1, b2, b3) = normal(5), (0.9, 0.8, 0.7)
    x, grads = bz.tensor(weight, requires_grad=True), normal(4, 5)
    optimizer, m, v, n = optim.Adan([x], 0.1, (b1, b2, b3), weight_decay=0.5, no_prox=no_prox), 0, 0, 0
    for k, (g, last) in enumerate(zip(grads, [grads[0], *grads], strict=False), 1):
        x.grad = bz.tensor(g)
        optimizer.step()
        m, v, n = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * (g - last), b3 * n + (1 - b3) * (g + b2 * (g - last)) ** 2
        change = 0.1 * (m / (1 - b1**k) + b2 * v / (1 - b2**k)) / np.sqrt(n / (1 - b3**k))
        weight = weight * 0.95 - change if no_prox else (weight - change) / 1.05
    assert_close(x, bz.tensor(weight))


def test_cautious_decay_shrinks_only_what_the_step_shrinks():
    x = bz.tensor([2.0, 2.0, -2.0, -2.0], requires_grad=True)
    x.grad = bz.tensor([1.0, -1.0, 1.0, -1.0])
    optim.AdamW([x], lr=0.1, weight_decay=1, cautious_weight_decay=True).step()
    assert x.tolist() == pytest.approx([1.7, 2.1, -2.1, -1.7])


@pytest.mark.parametrize(("name", "options"), EACH, ids=str)
def test_half_parameters_keep_their_dtype(name, options):
    half, full = (train(bz, build(bz, name, to, **options), range(2)) for to in (bz.Tensor.bfloat16, bz.Tensor.float))
    for low, high in zip(parameters_of(half), parameters_of(full), strict=True):
        assert low.dtype is bz.bfloat16
        np.testing.assert_allclose(low.tolist(), high.tolist(), atol=0.05)


@pytest.mark.parametrize(
    ("name", "options"),
    [pytest.param(*row, marks=() if row[0] in ("RAdam", "Adafactor") else pytest.mark.thorough) for row in EACH],
    ids=str,
)
def test_later_steps_plan_nothing_and_agree_with_numpy(jit_device, name, options):
    optimizer = train(bz, build(bz, name, lambda x: x.to(jit_device), **options), range(4))
    with counting() as growth:
        train(bz, optimizer, range(4, 8))
    assert growth["planned"] == 0
    expected = train(bz, build(bz, name, **options), range(8))
    for ours, theirs in zip(parameters_of(optimizer), parameters_of(expected), strict=True):
        np.testing.assert_allclose(ours.tolist(), theirs.tolist(), atol=0.03 if name == "Muon" else 1e-4)


def saved_and_loaded(state):
    file = io.BytesIO()
    bz.save(state, file)
    return bz.load(io.BytesIO(file.getvalue()))


def reloaded(optimizer):
    twin = build(bz, type(optimizer).__name__)
    for new, old in zip(parameters_of(twin), parameters_of(optimizer), strict=True):
        new.data.copy_(old.data)
    twin.load_state_dict(saved_and_loaded(optimizer.state_dict()))
    return twin


@pytest.mark.parametrize("duplicate", [reloaded, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(("name", "options"), EACH, ids=str)
def test_a_duplicate_goes_on_as_the_original_does(name, options, duplicate):
    original = train(bz, build(bz, name, **options), range(2))
    ours, theirs = (parameters_of(train(bz, each, range(2, 4))) for each in (duplicate(original), original))
    for mine, other in zip(ours, theirs, strict=True):
        assert mine is not other
        assert_close(mine, other)


@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop", "Adamax", "Adagrad"])
def test_a_differentiable_step_matches_pytorch(torch, name):
    found = []
    for t in (bz, torch):
        start, grad = (t.tensor(normal(5, seed=seed), requires_grad=True) for seed in range(2))
        parameter = start.clone()
        parameter.grad = grad * 1
        options = {"weight_decay": 0.5} if name == "SGD" else {"eps": 0.5}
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


def test_a_step_is_one_op_and_a_flush(monkeypatch, interpreted):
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
    class Sign(optim.optimizer.Optimizer):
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
        (lambda x: optim.Muon([x]), ValueError, r"only matrices, not \(2,\)"),
        (lambda x: optim.Adan([x], betas=(0.9, 0.9)), ValueError, "3 numbers"),
        (lambda x: optim.LBFGS([x]).step(), TypeError, "closure"),
        (lambda x: optim.LBFGS([x], line_search_fn="exact"), ValueError, "strong_wolfe"),
        (lambda x: optim.Adam([x], betas=(0.9, 1)), ValueError, "betas"),
        (lambda x: optim.Adam([x]).add_param_group({"params": x}), ValueError, "more than one parameter group"),
        (lambda x: optim.Adam([x]).load_state_dict(build(bz, "Adam").state_dict()), ValueError, r"\[2, 1\]"),
    ],
)
def test_a_mistake_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(bz.ones(2, requires_grad=True))


def test_hooks_run_once_in_order_and_stay_with_the_original():
    class Child(optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    optimizer, events = Child([bz.ones(2, requires_grad=True)]), []
    for event in ("step", "state_dict", "load_state_dict"):
        for when in ("pre", "post"):
            getattr(optimizer, f"register_{event}_{when}_hook")(lambda *_, name=(event, when): events.append(name))
    with optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"closure": lambda: 7})):
        assert optimizer.step() == 7
    optimizer.register_state_dict_post_hook(lambda _, state: state | {"extra": 1}, prepend=True)
    state = optimizer.state_dict()
    assert state["extra"] == 1
    optimizer.load_state_dict(state)
    copy.deepcopy(optimizer).step()
    assert events == [(event, when) for event in ("step", "state_dict", "load_state_dict") for when in ("pre", "post")]


@pytest.mark.parametrize("tie", [lambda x: x, lambda x: x.t()], ids=["same", "transposed"])
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_parameters_that_share_memory_get_both_updates(torch, name, tie):
    def trained(t):
        first, second = (t.nn.Parameter(t.arange(4.0).view(2, 2)) for _ in range(2))
        second.data = tie(first.data)
        optimizer = getattr(t.optim, name)([first, second], lr=0.1, weight_decay=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            (first @ second).sum().backward()
            optimizer.step()
        return first.detach().numpy()

    np.testing.assert_allclose(trained(bz), trained(torch), rtol=1e-5, atol=1e-6)


def rosenbrock(t, steps, duplicate=lambda x: x, device=None, **options):
    start = [
        t.tensor(x, dtype=t.float64, device=device, requires_grad=True) for x in ([-1.2, 0.5], [[1.0], [2.0]], 0.0)
    ]
    optimizer, losses = t.optim.LBFGS(start, **options), []

    def closure():
        optimizer.zero_grad()
        x, y, _ = parameters_of(optimizer)
        loss = ((1 - x) ** 2 + 100 * (y.flatten() - x * x) ** 2).sum()
        loss.backward()
        losses.append(loss.item())
        return loss

    for _ in range(steps):
        optimizer.step(closure)
        optimizer = duplicate(optimizer)
    return losses, optimizer.state_dict()


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "max_iter": 5, "history_size": 3},
        {"line_search_fn": "strong_wolfe", "max_iter": 10},
        {"line_search_fn": "strong_wolfe", "lr": 30, "history_size": 2, "max_eval": 9},
        {"line_search_fn": "strong_wolfe", "lr": 0.001, "max_iter": 4, "max_eval": 50},
    ],
    ids=str,
)
def test_lbfgs_evaluates_where_pytorch_does(torch, options):
    (ours, state), (theirs, expected) = (rosenbrock(t, 3, **options) for t in (bz, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
    assert state["param_groups"] == expected["param_groups"]
    assert state["state"][0].keys() == expected["state"][0].keys()


def test_lbfgs_converges_through_a_checkpoint(device):
    def reloading(optimizer):
        optimizer.load_state_dict(saved_and_loaded(optimizer.state_dict()))
        return pickle.loads(pickle.dumps(optimizer))

    losses, _ = rosenbrock(bz, 8, reloading, device, line_search_fn="strong_wolfe")
    assert losses == rosenbrock(bz, 8, device=device, line_search_fn="strong_wolfe")[0]
    assert losses[-1] < 1e-8


def test_a_post_hook_sees_the_step_done():
    weight, seen = bz.nn.Parameter(bz.ones(())), []
    weight.grad = bz.ones(())
    optimizer = bz.optim.SGD([weight], lr=0.25)
    with optimizer.register_step_post_hook(lambda *_: seen.append(weight.item())):
        optimizer.step()
    optimizer.step()
    assert seen == [0.75]
