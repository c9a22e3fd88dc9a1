"""The learner does what a loop written by hand does."""

import numpy as np
import pytest

import brazier as bz
from brazier import nn, train
from brazier.nn import functional as F
from brazier.train import metrics
from tests.train.jobs import learner, loader, weights

QUIET = {"renderer": train.Renderer()}


def test_it_gives_the_weights_and_losses_of_a_loop_by_hand(device):
    ours = learner(device)
    summary = ours.fit(loader(shuffle=True), epochs=2, clip_norm=0.5, clip_value=0.2, **QUIET)
    theirs, losses = learner(device), []
    for _ in range(2):
        losses.append(0)
        for x, y in loader(shuffle=True, device=device):
            loss = F.cross_entropy(theirs.model(x), y)
            theirs.optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_value_(theirs.model.parameters(), 0.2)
            nn.utils.clip_grad_norm_(theirs.model.parameters(), 0.5)
            theirs.optimizer.step()
            theirs.scheduler.step()
            losses[-1] += loss.item() * len(x) / 44
    # Before a batch norm, a bias has a gradient of rounding errors, which Adam magnifies.
    for ours_x, theirs_x in zip(ours.model[4].parameters(), theirs.model[4].parameters(), strict=True):
        np.testing.assert_allclose(ours_x.detach().numpy(), theirs_x.detach().numpy(), atol=1e-5)
    np.testing.assert_allclose(list(summary.values().values()), losses, rtol=1e-5)


def test_accumulated_batches_equal_large_ones_and_leftovers_count():
    small, large = learner(plain=True), learner(plain=True)
    small.fit(loader(batch_size=8), accumulate=4, **QUIET)
    large.fit(loader(batch_size=32), **QUIET)
    np.testing.assert_allclose(weights(small), weights(large), atol=1e-6)
    assert small.scheduler.last_epoch == 2


@pytest.mark.parametrize("precision", [bz.bfloat16, bz.float16], ids=str)
def test_mixed_precision_keeps_float32_weights(precision):
    job, seen = learner(plain=True, precision=precision), set()
    job.model[0].register_forward_hook(lambda _, inputs, out: seen.add(out.dtype))
    losses = job.fit(loader(), loader(12), epochs=4, clip_norm=1.0, **QUIET).values(split="train")
    assert (seen, job.model[0].weight.dtype) == ({precision}, bz.float32)
    assert losses[4] < 0.7 * losses[1]
    assert job.scaler.is_enabled() == (precision is bz.float16)


def test_schedulers_by_epoch_and_on_a_plateau():
    job = learner(scheduler_interval="epoch", metrics=[metrics.LearningRate()])
    summary = job.fit(loader(), loader(12), epochs=3, **QUIET)
    assert summary.values("LearningRate") == pytest.approx({1: 0.02, 2: 0.02 * 0.97, 3: 0.02 * 0.97**2})
    plateau = bz.optim.lr_scheduler.ReduceLROnPlateau(job.optimizer)
    summary = train.Learner(job.model, job.optimizer, F.cross_entropy, scheduler=plateau).fit(
        loader(), loader(12), **QUIET
    )
    assert plateau.best == summary.values("Loss", "valid")[1]


def test_validation_is_in_eval_mode_and_a_frozen_layer_stays_frozen():
    job = learner()
    job.model[1].eval()
    summary = job.fit(loader(), loader(12), epochs=2, **QUIET)
    assert [module.training for module in job.model] == [True, False, True, True, True]
    assert job.model[1].num_batches_tracked == 0
    x, y = next(iter(loader(12, batch_size=12, device="numpy")))
    expected = F.cross_entropy(job.model.eval()(x), y).item()
    assert summary.values()[2] == pytest.approx(expected)
    assert job.evaluate(loader(12)) == pytest.approx({"Loss": expected})
    assert list(job.evaluate({"near": loader(12), "far": loader(20)})) == ["near", "far"]


def summary_of(losses):
    records = [train.Record("valid", n, n, {"Loss": loss}, True) for n, loss in enumerate(losses, 1)]
    return train.LearnerSummary({"Loss": train.MetricInfo("", False)}, records)


@pytest.mark.parametrize(
    ("losses", "options", "stops"),
    [
        ([3, 2, 2.5], {}, False),
        ([3, 2, 2.5, 2], {}, True),
        ([3, 2, 1.99, 1.98], {}, False),
        ([3, 2, 1.99, 1.98], {"min_delta": 0.1}, True),
        ([1, 2, 3, 4], {"warmup": 3}, False),
        ([1, float("nan"), float("nan")], {}, True),
        ([1, 2, 3], {"higher_is_better": True}, False),
    ],
)
def test_early_stopping(losses, options, stops):
    assert train.EarlyStopping(patience=2, **options).should_stop(summary_of(losses)) == stops


def test_a_stalled_run_ends_and_its_best_epoch_can_be_restored(tmp_path):
    job, stopping = learner(folder=tmp_path), train.EarlyStopping(patience=2, higher_is_better=True)
    keep = train.KeepBest(higher_is_better=True)
    summary = job.fit(loader(), loader(12), epochs=9, early_stopping=stopping, keep=keep, **QUIET)
    assert "did not improve after epoch 1" in str(summary)
    assert job.checkpointer.epochs() == [1, 3]
    job.restore(1)
    assert job.evaluate(loader(12))["Loss"] == pytest.approx(summary.values()[1])
    with pytest.raises(FileNotFoundError, match=r"only of \[1, 3\]"):
        job.restore(2)


def test_the_summary_names_best_and_worst():
    summary = summary_of([3, float("nan"), 1, 2])
    assert (summary.best(), summary.worst()) == ((3, 1), (1, 3))
    assert str(summary).splitlines()[1].split() == ["valid", "Loss", "2", "1", "(epoch", "3)", "3", "(epoch", "1)"]


def test_a_users_loop_gets_logs_and_its_own_state_in_checkpoints(tmp_path):
    class Counting(train.SingleDeviceStrategy):
        items = 0

        def update(self, run, batches):
            super().update(run, batches)
            self.items += len(batches[0][0])

        def state_dict(self):
            return {"items": self.items}

        def load_state_dict(self, state):
            self.items = state["items"]

    learner(folder=tmp_path).fit(loader(), strategy=Counting(), **QUIET)
    summary = learner(folder=tmp_path).fit(loader(), epochs=2, strategy=(later := Counting()), resume=True, **QUIET)
    assert (later.items, list(summary.values())) == (88, [1, 2])


@pytest.mark.parametrize(
    "strategy",
    [
        train.MultiDeviceStrategy,
        lambda devices: train.MultiDeviceStrategy(devices, sharded=True),
        train.DDPStrategy,
    ],
)
def test_several_devices_train_as_one_does_across_a_resume(strategy, jit_device, tmp_path):
    alone, devices = learner(plain=True), ["numpy", jit_device, "numpy"]
    expected = alone.fit(loader(42), epochs=2, clip_norm=0.3, **QUIET)
    for epochs in (1, 2):
        shared = learner(plain=True, folder=tmp_path)
        summary = shared.fit(loader(42), epochs=epochs, clip_norm=0.3, resume=True, strategy=strategy(devices), **QUIET)
    np.testing.assert_allclose(weights(shared), weights(alone), atol=2e-5)
    assert summary.values() == pytest.approx(expected.values(), rel=1e-5)


def test_a_steady_step_reads_nothing_back(jit_device, monkeypatch):
    job, reads = learner(jit_device), []
    backend = type(bz.device(jit_device)._backend)
    read = backend.read
    monkeypatch.setattr(backend, "read", lambda *args: reads.append(0) or read(*args))
    monkeypatch.setattr("brazier.train._tracker.Tracker.ask", lambda _: None)
    job.fit([(bz.randn(8, 6, device=jit_device), bz.randint(3, (8,), device=jit_device))] * 20, **QUIET)
    assert len(reads) == 1


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: learner().fit(iter(list(loader())), epochs=2, **QUIET), ValueError, "epoch 2 had no batches"),
        (lambda: learner().fit(loader(), [], **QUIET), ValueError, '"valid" has no batches'),
        (lambda: learner().fit(loader(), resume=True), ValueError, "folder"),
        (lambda: learner().fit(loader(), epochs=0), ValueError, "epochs"),
        (lambda: learner().fit(loader(), early_stopping=train.EarlyStopping("loss")), ValueError, r"\['Loss'\]"),
        (lambda: learner().fit([{"x": 1}], **QUIET), TypeError, "inputs, targets"),
        (lambda: learner(metrics=[metrics.Loss]), TypeError, "instances"),
        (lambda: learner(metrics=[metrics.Loss(), metrics.Loss()]), ValueError, "two metrics"),
        (lambda: learner(step=print), TypeError, "either"),
        (lambda: learner(precision=bz.int8), ValueError, "precision"),
        (lambda: train.Evaluator(nn.ReLU(), step=lambda m, x: m(x)).evaluate([bz.ones(3)]), ValueError, "mean"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
