"""Averaged models follow PyTorch's."""

import copy
import pickle

import pytest

import brazier as bz
from tests.nn.twins import assert_same_state, normal, twin_modules


@pytest.mark.parametrize(
    "options",
    [
        lambda swa: {},
        lambda swa: {"avg_fn": swa.get_swa_avg_fn()},
        lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.7), "use_buffers": True},
        lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
        lambda swa: {"multi_avg_fn": swa.get_ema_multi_avg_fn(0.7)},
    ],
)
def test_an_average_matches_pytorch(torch, options):
    found = []
    models = twin_modules(torch, lambda nn: nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)))
    for t, model in zip((bz, torch), models, strict=True):
        swa, batches = t.optim.swa_utils, [t.tensor(normal(6, 3, seed=seed)) for seed in range(3)]
        average = swa.AveragedModel(model, **options(swa))
        for batch in batches:
            model(batch)
            for parameter in model.parameters():
                parameter.data *= 1.5
            average.update_parameters(model)
        before = pickle.loads(pickle.dumps(average)) if t is bz else copy.deepcopy(average)
        swa.update_bn([(batch, None) for batch in batches], average.eval())
        assert (average.training, average.module[1].momentum) == (False, 0.1)
        found.append((before, average))
    for ours, theirs in zip(*found, strict=True):
        assert_same_state(ours, theirs)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("args", [(4, "cos"), (3, "linear"), (0, "cos")])
def test_swalr_matches_pytorch(torch, args):
    ours, theirs = (t.optim.swa_utils.SWALR(t.optim.SGD([t.ones(1)], lr=0.5), 0.05, *args) for t in (bz, torch))
    for _ in range(6):
        assert ours.get_last_lr() == pytest.approx(theirs.get_last_lr())
        ours.step()
        theirs.step()
    assert ours.state_dict().keys() == theirs.state_dict().keys()
