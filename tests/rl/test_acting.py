import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import brazier as bz
from brazier import nn, rl
from tests.rl.worlds import Corridor, Lottery, Ones


@pytest.fixture
def gymnasium():
    return pytest.importorskip("gymnasium", reason="Gymnasium, from the `rl` extra, is not installed")


@pytest.mark.parametrize("terminates", [False, True])
def test_an_episodes_last_step_has_its_true_next_state(terminates):
    runner = rl.EnvRunner(Corridor(2, terminates), Ones())
    steps = runner.run_steps(3).flatten()
    assert steps.state.tolist() == [[0], [1], [0]] and steps.next_state.tolist() == [[1], [2], [1]]
    assert steps.terminated.tolist() == [False, terminates, False]
    assert steps.truncated.tolist() == [False, not terminates, False]
    assert runner.run_steps(1).state.item() == 1
    assert runner.take_episodes() == [(2, 2), (2, 2)] and not runner.take_episodes()


def test_threads_change_nothing_and_each_step_is_one_inference():
    results = []
    for threads in (0, 3):
        with rl.ParallelEnvRunner(Lottery, policy := Ones(), 4, seed=5, threads=threads) as runner:
            results.append(runner.run_steps(9))
        assert policy.batches == [4] * 9 and all(each.is_closed for each in runner.environments)
    np.testing.assert_equal(*results)


def test_whole_episodes_do_not_depend_on_the_number_of_environments():
    lengths = [
        [len(each) for each in rl.ParallelEnvRunner(Lottery, Ones(), count, seed=1).run_episodes(7)] for count in (1, 3)
    ]
    assert lengths[0] == lengths[1] and len(set(lengths[0])) > 1
    (episode,) = rl.EnvRunner(Corridor(99), Ones(), max_episode_steps=4).run_episodes(1)
    assert episode.total_reward == 4 and episode.transitions.truncated[-1] and not episode.transitions.terminated.any()


@pytest.mark.parametrize("threads", [0, 2])
def test_an_environments_error_reaches_the_caller(threads):
    with rl.ParallelEnvRunner(Corridor(), Ones(), 2, threads=threads) as runner:
        runner.environments[1].step = lambda action: 1 / 0
        with pytest.raises(ZeroDivisionError, match="In environment 1 of 2"):
            runner.run_steps(1)


def test_bad_environments_are_refused():
    shared = Corridor()
    for source, message in [(3, "Gymnasium id"), (list, "must make one"), (lambda: shared, "same environment twice")]:
        with pytest.raises((TypeError, ValueError), match=message):
            rl.ParallelEnvRunner(source, Ones(), 2)


def test_gymnasium_ids_environments_and_functions_agree(gymnasium):
    sources = ["CartPole-v1", gymnasium.make("CartPole-v1"), lambda: gymnasium.make("CartPole-v1")]
    first, *others = [rl.ParallelEnvRunner(each, Ones(), 2, seed=3).run_steps(15) for each in sources]
    np.testing.assert_equal(others, [first, first])
    np.testing.assert_equal(first.state[0, 1], gymnasium.make("CartPole-v1").reset(seed=4)[0])
    assert first.terminated.any()


def test_gymnasium_time_limits_and_actions(gymnasium):
    pendulum = rl.GymnasiumEnvironment("Pendulum-v1", max_episode_steps=1)
    pendulum.reset(0)
    assert pendulum.step(np.array([9.0]))[2:] == (False, True) and pendulum.wrapped.unwrapped.last_u == 2
    with pytest.raises(ValueError, match="does not fit Box"):
        pendulum.step(1)
    assert rl.EnvRunner("Blackjack-v1", Ones()).run_steps(1).state.shape == (1, 1, 45)


def test_policies_sample_their_distributions(device):
    network, states = nn.Linear(1, 2, device=device), np.zeros((4000, 1))
    network.load_state_dict({"weight": bz.zeros(2, 1), "bias": bz.tensor([1.0, 3.0]).log()})
    for policy in rl.CategoricalPolicy(network), rl.EpsilonGreedyPolicy(network, 0.5):
        assert policy.act(states).mean() == pytest.approx(0.75, abs=0.03) and policy.act(states, True).all()
    actions = rl.GaussianPolicy(network, 2, log_std=np.log(0.5)).act(states)
    np.testing.assert_allclose([actions.mean(0), actions.std(0)], [[0, np.log(3)], [0.5, 0.5]], atol=0.03)


def test_scores_match_the_distributions():
    network, states = nn.Linear(2, 3, device="numpy"), bz.randn(4, 2, device="numpy")
    normal = bz.distributions.Independent(bz.distributions.Normal(network(states), network(states) * 0 + np.e), 1)
    categorical = bz.distributions.Categorical(logits=network(states))
    for policy, expected in (rl.GaussianPolicy(network, 3, 1.0), normal), (rl.CategoricalPolicy(network), categorical):
        actions = expected.sample()
        bz.testing.assert_close(policy.score(states, actions), (expected.log_prob(actions), expected.entropy()))


def test_requests_of_many_threads_share_a_batch(device):
    network = nn.Linear(1, 1, device=device)
    network.load_state_dict({"weight": bz.full((1, 1), 2.0), "bias": bz.zeros(1)})
    calls = []
    network.register_forward_pre_hook(lambda _, inputs: calls.append(len(inputs[0])))
    policy = rl.BatchedPolicy(rl.GaussianPolicy(network, 1), max_batch=4, max_wait=30)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda n: policy.act(np.full((1, 1), float(n)), True).item(), range(8)))
    assert answers == [2 * n for n in range(8)] and calls == [4, 4]


def test_a_batchs_error_reaches_each_caller_and_spoils_no_later_one():
    inner, together = Ones(), threading.Barrier(2)
    policy, inner.batches = rl.BatchedPolicy(inner, max_batch=2, max_wait=0.01), None

    def ask():
        together.wait()
        return policy.act(np.zeros((1, 1)))

    with ThreadPoolExecutor(2) as pool:
        assert all(isinstance(each.exception(), AttributeError) for each in [pool.submit(ask), pool.submit(ask)])
    inner.batches = []
    assert policy.act(np.zeros((1, 1))).tolist() == [1]
