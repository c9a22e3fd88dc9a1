import importlib
import signal

import pytest
from click.testing import CliRunner

import brazier as bz
from brazier import rl, train
from brazier.train import metrics
from tests.rl.worlds import Corridor, Lottery, small_dqn


def make_trainer(environment=Corridor, device="numpy", **options):
    learner = small_dqn(device, gamma=0.0, exploration=rl.LinearSchedule(1.0, 0.5, 32))
    strategy = rl.OffPolicyStrategy(capacity=40, batch_size=32, steps=4, updates=4, warmup=8)
    return rl.Trainer(environment, learner, strategy, environments=2, **options)


def fit(trainer, steps=48, **options):
    return trainer.fit(steps, **{"evaluate_every": 16, "episodes": 2, "renderer": train.Renderer()} | options)


def test_a_run_learns_logs_and_restores(device, tmp_path):
    trainer = make_trainer(device=device, folder=tmp_path, metrics=[metrics.LearningRate()])
    summary = fit(trainer)
    assert summary.values("CumulativeReward")[3] == 3 and summary.values("EpisodeLength", "train")[1] == 3
    assert summary.values("ExplorationRate") == {1: 0.875, 2: 0.625, 3: 0.5}
    assert summary.values("LearningRate")[3] == 0.05 and summary.records[-1].step == 48
    assert train.LearnerSummary.from_folder(tmp_path).records == summary.records
    trainer.restore(2)
    assert trainer.learner.updates == 16 and trainer.evaluate(3)["EpisodeLength"] == 3
    with pytest.raises(FileExistsError, match="resume=True"):
        fit(trainer)


def test_resuming_does_not_undo_a_restore(tmp_path):
    fit(trainer := make_trainer(folder=tmp_path), 32)
    trainer.restore(1)
    with pytest.raises(ValueError, match=r"undo `restore\(1\)`.*a trainer with another folder"):
        fit(trainer, resume=True)
    assert trainer.learner.updates == 8
    trainer.restore(2)
    assert fit(trainer, resume=True).records[-1].step == 48


def test_keep_must_be_a_strategy(tmp_path):
    with pytest.raises(TypeError, match=r"such as `KeepLastN\(3\)`, not 3"):
        fit(make_trainer(folder=tmp_path), keep=3)


def test_one_seed_repeats_a_run():
    def run(seed):
        bz.manual_seed(seed)
        return fit(make_trainer(Lottery), 16).records

    assert run(1) == run(1) != run(2)


def test_evaluation_has_its_own_environments_and_the_same_seeds_each_time():
    made = []
    fit(make_trainer(lambda: made.append(Corridor()) or made[-1]))
    assert len({each.seeds[0] for each in made}) == 4 and all(each.is_closed for each in made)
    assert [each.seeds for each in made[2:]] == [[each.seeds[0]] * 3 for each in made[2:]]


def test_the_target_ends_a_run_and_its_resumption(tmp_path):
    for _ in range(2):
        summary = fit(make_trainer(folder=tmp_path), target_return=0, resume=True)
        assert "after 16 steps" in summary.stopped and len(summary.records) == 2


@pytest.mark.parametrize(("split", "step"), [("train", 24), ("valid", 32)])
def test_ctrl_c_leaves_a_checkpoint_that_resumes(tmp_path, split, step):
    class CtrlC(train.ProgressLogger):
        def on_batch(self, progress):
            if (progress.split, progress.step) == (split, step):
                signal.raise_signal(signal.SIGINT)

    first, second = make_trainer(folder=tmp_path), make_trainer(folder=tmp_path)
    assert fit(first, loggers=[CtrlC()]).stopped == "Ctrl-C"
    assert first.checkpointer.latest().name == f"epoch-2-step-{step}.safetensors"
    second.restore()
    bz.testing.assert_close(second.learner.target.weight, first.learner.target.weight)
    bz.testing.assert_close(second.learner.policy.state_dict(), first.learner.policy.state_dict())
    summary = fit(second, 40, resume=True)
    assert [(each.epoch, each.step) for each in summary.records[::2]] == [(1, 16), (2, 32), (3, 40)]
    assert summary.stopped is None and second.learner.updates == 20 and len(second.strategy.buffer) == 40


def test_rounds_may_be_longer_than_epochs():
    summary = fit(make_trainer(), 16, evaluate_every=3)
    assert [(each.epoch, each.step) for each in summary.records[::2]] == [(1, 8), (2, 16)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rl.Trainer(Corridor, small_dqn(), rl.OnPolicyStrategy()), "needs a strategy such as `OffPolicy"),
        (lambda: rl.OffPolicyStrategy(capacity=10), "never holds a warmup"),
        (lambda: small_dqn(gamma=2), "gamma must be a number from 0 to 1"),
        (lambda: fit(make_trainer(), 1e5), "steps must be a whole number"),
        (lambda: fit(make_trainer(), resume=True), "Give the trainer a `folder`"),
        (lambda: fit(make_trainer(), early_stopping=train.EarlyStopping("Rewad")), 'no metric "Rewad"'),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


@pytest.mark.parametrize(("name", "steps"), [("dqn", 1000), ("ppo", 256)])
def test_the_examples_run(name, steps):
    pytest.importorskip("gymnasium", reason="Gymnasium, from the `rl` extra, is not installed")
    main, before = importlib.import_module(f"examples.{name}").main, bz.get_default_device()
    try:
        result = CliRunner().invoke(main, f"--steps {steps} --episodes 2 --device cpu", catch_exceptions=False)
    finally:
        bz.set_default_device(before)
    assert result.exit_code == 0 and "Mean return over 2 new episodes" in result.output
