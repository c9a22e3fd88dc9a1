"""Schedulers give PyTorch's rates and momenta, keep its state, and resume."""

import copy
import pickle

import numpy as np
import pytest

import brazier as bz
from brazier.optim import lr_scheduler
from tests.jit.tools import counting

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SINGLE = """
LambdaLR(o, Halving())
LambdaLR(o, [Halving(), Halving(0.9)])
MultiplicativeLR(o, Halving())
StepLR(o, 3, 0.5)
MultiStepLR(o, [2, 5, 5, 9], 0.5)
ConstantLR(o)
LinearLR(o, 0.1, 0.8, 7)
ExponentialLR(o, 0.9)
PolynomialLR(o, 8, 2.0)
CosineAnnealingLR(o, 5, 0.001)
CosineAnnealingWarmRestarts(o, 3)
CosineAnnealingWarmRestarts(o, 4, 2, 0.001)
CyclicLR(o, 0.01, [0.1, 0.2], 2, 3, "triangular2")
CyclicLR(o, 0.01, 0.1, 2, mode="exp_range", gamma=0.9, cycle_momentum=False)
CyclicLR(o, 0.01, 0.1, 3, scale_fn=Halving(), scale_mode="iterations")
OneCycleLR(o, [0.5, 0.1], 14)
OneCycleLR(o, 0.5, epochs=2, steps_per_epoch=8, anneal_strategy="linear", three_phase=True)
""".strip().splitlines()
COMBINED = """
SequentialLR(o, [LinearLR(o, 0.1, 1, 3), CosineAnnealingLR(o, 6), ExponentialLR(o, 0.5)], [3, 8])
SequentialLR(o, [ConstantLR(o), CosineAnnealingWarmRestarts(o, 3)], [4])
ChainedScheduler([ConstantLR(o, 0.5, 4), ExponentialLR(o, 0.9)])
""".strip().splitlines()
OWN = ["NoamLR(o, 4, 16)", "ComposedLR([StepLR(o, 2), LinearLR(o)], 'mean')"]


class Halving:
    def __init__(self, base=0.5):
        self.base = base

    def __call__(self, epoch):
        return self.base**epoch


def optimizer_of(t, name="SGD", lr=0.1):
    first, second = (t.ones(2, requires_grad=True) for _ in range(2))
    return getattr(t.optim, name)([{"params": [first]}, {"params": [second], "lr": 0.3}], lr=lr)


def build(t, code, optimizer=None):
    return eval(code, vars(t.optim.lr_scheduler) | {"o": optimizer or optimizer_of(t), "Halving": Halving})


def history(scheduler, steps):
    rows = []
    for _ in range(steps):
        groups = scheduler.optimizer.param_groups
        momenta = [group.get("betas", [group.get("momentum")])[0] for group in groups]
        rows.append([*map(float, scheduler.get_last_lr()), *[float(group["lr"]) for group in groups], *momenta])
        scheduler.step()
    return np.array(rows)


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-15)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
@pytest.mark.parametrize("code", SINGLE + COMBINED)
def test_rates_and_state_match_pytorch(torch, code, name):
    ours, theirs = (build(t, code, optimizer_of(t, name)) for t in (bz, torch))
    assert_same(history(ours, 14), history(theirs, 14))
    assert ours.state_dict().keys() == theirs.state_dict().keys()
    assert ours.optimizer.param_groups[0].keys() == theirs.optimizer.param_groups[0].keys()


@pytest.mark.parametrize("code", SINGLE)
def test_jumping_and_resuming_by_last_epoch_match_pytorch(torch, code):
    found = []
    for t in (bz, torch):
        scheduler = build(t, code)
        scheduler.step(5)
        found.append([history(scheduler, 1), history(build(t, f"{code[:-1]}, last_epoch=2)", scheduler.optimizer), 1)])
    assert_same(*found)


@pytest.mark.parametrize("code", SINGLE + COMBINED + OWN)
def test_a_duplicate_goes_on_as_the_original_does(code, tmp_path):
    original, loaded = build(bz, code), build(bz, code)
    history(original, 5)
    bz.save([original.optimizer.state_dict(), original.state_dict()], tmp_path / "state")
    for target, state in zip((loaded.optimizer, loaded), bz.load(tmp_path / "state"), strict=True):
        target.load_state_dict(state)
    twins = [loaded, copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    expected = history(original, 6)
    for twin in twins:
        assert_same(history(twin, 6), expected)


@pytest.mark.parametrize(
    "options", ["", "'max', threshold_mode='abs', threshold=0.5, ", "cooldown=2, min_lr=[0.02, 0], "]
)
def test_a_plateau_matches_pytorch(torch, options):
    ours, theirs = (build(t, f"ReduceLROnPlateau(o, {options}patience=1)") for t in (bz, torch))
    for metric in [3, 2, 2, 2, 2.4, 1, 1, 4, 1, 1, 1, 1, 1, 1]:
        ours.step(bz.tensor(metric, dtype=bz.float64))
        theirs.step(metric)
        assert ours.state_dict() == theirs.state_dict()


def test_noam_rises_and_then_falls():
    assert_same(history(build(bz, OWN[0]), 9)[[0, 1, 3, 8], 0], np.array([1 / 8, 2 / 8, 1 / 2, 1 / 3]) * 0.1 / 4)


@pytest.mark.parametrize("reduction", ["sum", "mean", "prod"])
def test_a_composition_reduces_what_each_gives_alone(reduction):
    parts = ["LinearLR(o)", "CosineAnnealingLR(o, 5)", COMBINED[0]]
    expected = getattr(np, reduction)([history(build(bz, part), 10) for part in parts], axis=0)
    assert_same(history(build(bz, f"ComposedLR([{', '.join(parts)}], {reduction!r})"), 10), expected)


def test_a_combination_can_follow_a_warm_up():
    rates = history(build(bz, f"SequentialLR(o, [LinearLR(o), {COMBINED[2]}], [3])"), 10)
    assert_same(rates[3:], history(build(bz, COMBINED[2]), 7))


def test_a_subclass_drives_a_rate_that_is_a_tensor():
    class Inverse(lr_scheduler.LRScheduler):
        def get_lr(self):
            return [base / (1 + self.last_epoch) for base in self.base_lrs]

    rate = bz.tensor(1.0)
    assert history(Inverse(optimizer_of(bz, lr=rate)), 3)[:, 0] == pytest.approx([1, 1 / 2, 1 / 3])
    assert rate.item() == 0.25


def test_a_changing_rate_plans_nothing(jit_device):
    x = bz.ones(3, device=jit_device, requires_grad=True)
    scheduler = lr_scheduler.OneCycleLR(bz.optim.AdamW([x]), 0.1, 12)
    for _ in range(2):
        with counting() as growth:
            for _ in range(6):
                x.grad = x.detach() * 2
                scheduler.optimizer.step()
                scheduler.step()
    assert growth["planned"] == 0


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("StepLR([], 1)", TypeError, "expected an optimizer"),
        ("StepLR(o, 1, last_epoch=3)", KeyError, "initial_lr"),
        ("LambdaLR(o, [abs])", ValueError, "each of the 2 groups"),
        ("LinearLR(o, 0)", ValueError, "start_factor"),
        ("OneCycleLR(o, 0.1)", ValueError, "total_steps"),
        ("OneCycleLR(o, 0.1, 5).step(7)", ValueError, "step 7 of a cycle of 5"),
        ("SequentialLR(o, [StepLR(o, 1)], [2])", ValueError, "0 milestones"),
        ("ChainedScheduler([ReduceLROnPlateau(o)])", ValueError, "needs a metric"),
        ("ComposedLR([StepLR(o, 1)], 'max')", ValueError, "'sum'"),
    ],
)
def test_a_mistake_is_named(code, error, message):
    with pytest.raises(error, match=message):
        build(bz, code)
