import numpy as np
import pytest

import brazier as bz
from brazier import nn, optim, rl
from brazier._core.counters import COUNTERS
from tests.rl.worlds import Corridor, Ones, small_dqn


def numbered(start, count):
    n = np.arange(start, start + count)
    return rl.Transition(n[:, None] * 1.0, n, n * 1.0, n[:, None] + 1.0, n % 2 == 0, n % 3 == 0)


def test_the_ring_keeps_the_latest_steps_and_compiles_nothing_new(device):
    buffer, compiled = rl.ReplayBuffer(7, device), []
    for start in range(0, 60, 3):
        buffer.add(numbered(start, 3))
        batch = buffer.sample(200)
        assert set(batch.action.tolist()) == set(range(max(0, start - 4), start + 3))
        compiled.append(bz.stats()["compiled"])
    assert len(buffer) == 7 and len(set(compiled)) == 1 and batch.state.device == bz.device(device)
    assert batch.reward.tolist() == batch.action.tolist() == (batch.next_state.numpy()[:, 0] - 1).tolist()


def test_the_ring_is_written_in_place(jit_device):
    buffer = rl.ReplayBuffer(1_000_000, jit_device)
    buffer.add(numbered(0, 3))
    start = COUNTERS.peak_bytes = bz.stats()["bytes_in_use"]
    buffer.add(numbered(3, 3))
    assert bz.stats()["peak_bytes"] - start < 1_000_000


def test_the_ring_takes_single_steps_long_batches_and_its_own_state():
    buffer, copy = rl.ReplayBuffer(4, "numpy"), rl.ReplayBuffer(4, "numpy")
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
    buffer.add(rl.Transition([0.0], 0, 0, [1.0], False, False))
    buffer.add(numbered(1, 9))
    copy.load_state_dict(buffer.state_dict())
    copy.add(numbered(10, 1))
    assert set(copy.sample(99).action.tolist()) == {7, 8, 9, 10}
    with pytest.raises(bz.ShapeError, match="each state so far"):
        buffer.add(rl.Transition([0.0, 0.0], 0, 0, [1.0], False, False))


@pytest.mark.parametrize(("terminates", "last"), [(False, 1 + 0.5 * 20), (True, 1)])
def test_dqn_bootstraps_from_a_truncated_episodes_last_state(device, terminates, last):
    learner, buffer = small_dqn(device, gamma=0.5), rl.ReplayBuffer(2, device)
    # The network prefers action 0 and the target network action 1, so plain Q-learning would give other values.
    learner.policy.network.load_state_dict({"weight": bz.tensor([[2.0], [1.0]]), "bias": bz.zeros(2)})
    learner.target.load_state_dict({"weight": bz.tensor([[10.0], [30.0]]), "bias": bz.zeros(2)})
    buffer.add(rl.EnvRunner(Corridor(2, terminates), Ones()).run_steps(2))
    batch = buffer.sample(32)
    assert dict(zip(batch.state[:, 0].tolist(), learner.targets(batch).tolist(), strict=True)) == {0: 6, 1: last}


def test_dqn_copies_its_target_and_follows_its_schedule():
    learner = small_dqn(target_every=2, exploration=rl.LinearSchedule(1.0, 0.5, 10))
    batch = numbered(0, 2).to("numpy")
    for is_copied in (False, True, False):
        learner.update(batch)
        assert bz.equal(learner.target.weight, learner.policy.network.weight) == is_copied
    for steps, rate in (5, 0.75), (99, 0.5):
        learner.advance(steps)
        assert learner.policy.exploration_rate == rate


@pytest.mark.parametrize(("terminates", "expected"), [(False, [2.25, 1, 2]), (True, [1.5, -2, 2])])
def test_gae_bootstraps_from_a_truncated_episodes_last_state(device, terminates, expected):
    rollout = rl.EnvRunner(Corridor(2, terminates), Ones()).run_steps(3).to(device)
    # States 0, 1 and 2 are worth 0.5, 3 and 6. So the errors are 2, then 1 if truncated or -2 if terminated, then 2.
    values, next_values = ((3 * x[..., 0]).clamp(min=0.5) for x in (rollout.state, rollout.next_state))
    assert rl.generalized_advantages(rollout, values, next_values, 0.5, 0.5)[:, 0].tolist() == expected


def test_ppo_moves_towards_the_reward(device):
    check_ppo(device, is_discrete=True)


def test_ppo_takes_continuous_actions():
    check_ppo("numpy", is_discrete=False)


def check_ppo(device, is_discrete):
    network, critic = nn.Linear(1, 2, device=device), nn.Linear(1, 1, device=device)
    policy = rl.CategoricalPolicy(network) if is_discrete else rl.GaussianPolicy(network, 2)
    optimizer = optim.SGD([*policy.parameters(), *critic.parameters()], lr=0.2)
    learner = rl.PPO(policy, critic, optimizer, passes=2, batch_size=16, entropy_weight=0.01)
    runner, before = rl.ParallelEnvRunner(Corridor(1, True), policy, 32), network.bias.detach().numpy()
    for _ in range(3):
        learner.update(runner.run_steps(1).to(device))
    assert (np.sign(network.bias.detach().numpy() - before) == [-1 if is_discrete else 1, 1]).all()


def test_a_parameter_that_the_optimizer_lacks_is_named():
    network, critic = nn.Linear(1, 1), nn.Linear(1, 1)
    with pytest.raises(ValueError, match='lacks "log_std"'):
        rl.PPO(rl.GaussianPolicy(network, 1), critic, optim.SGD([*network.parameters(), *critic.parameters()], lr=1))
