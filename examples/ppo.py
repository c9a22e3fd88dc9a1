"""Balances CartPole's pole with proximal policy optimisation. It takes continuous actions too.

    pip install "brazier-ml[rl]"
    python examples/ppo.py
    python examples/ppo.py --steps 512 --episodes 5  # A brief run.
    python examples/ppo.py --environment Pendulum-v1

The settings are those that RL Baselines3 Zoo tuned for CartPole-v1. Other environments do better with their own.
"""

import math
from typing import Any

import click

import brazier as bz
from brazier import nn, rl

WIDTH = 64
ENVIRONMENTS = 8
ROLLOUT_STEPS = 32


def make_network(inputs: int, outputs: int, last_gain: float) -> nn.Module:
    layers = [nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, outputs)]
    for layer, gain in zip(layers, [math.sqrt(2), math.sqrt(2), last_gain], strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


def make_learner(inputs: int, actions: Any, steps: int) -> rl.PPO:
    # With a small last layer, the first policy has no favourite action.
    if actions.shape:
        policy = rl.GaussianPolicy(make_network(inputs, actions.shape[0], 0.01), actions.shape[0])
    else:
        policy = rl.CategoricalPolicy(make_network(inputs, int(actions.n), 0.01))
    critic, rollout = make_network(inputs, 1, 1.0), ENVIRONMENTS * ROLLOUT_STEPS
    optimizer = bz.optim.Adam([*policy.parameters(), *critic.parameters()], lr=1e-3, eps=1e-5)
    return rl.PPO(
        policy,
        critic,
        optimizer,
        gamma=0.98,
        gae_lambda=0.8,
        clip_range=rl.LinearSchedule(0.2, 0.0, steps),
        passes=20,
        batch_size=rollout,
        scheduler=bz.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, math.ceil(steps / rollout)),
    )


@click.command(context_settings={"show_default": True})
@click.option("--environment", "name", default="CartPole-v1", help="A Gymnasium id, with vectors as observations.")
@click.option("--steps", type=click.IntRange(min=1), default=100_000, help="The most environment steps.")
@click.option("--target", type=float, help="Stop at this mean return.  [default: the environment's threshold]")
@click.option("--episodes", type=click.IntRange(min=1), default=100, help="The episodes of the final test.")
@click.option("--seed", default=0)
@click.option("--folder", type=click.Path(file_okay=False), help="Where logs and checkpoints go.")
@click.option("--resume", is_flag=True, help="Go on with the run in the folder.")
@click.option("--device", help="One of `brazier info`.  [default: BRAZIER_DEVICE, or cpu]")
def main(
    name: str,
    steps: int,
    target: float | None,
    episodes: int,
    seed: int,
    folder: str | None,
    resume: bool,
    device: str | None,
) -> None:
    """Train a PPO agent, and test it on new episodes."""
    if resume and folder is None:
        raise click.UsageError("--resume needs --folder.")
    try:
        bz.set_default_device(device)
    except bz.DeviceError as error:
        raise click.BadParameter(str(error), param_hint="--device") from None
    try:
        environment = rl.GymnasiumEnvironment(name)
    except Exception as error:  # Gymnasium has its own errors, and may not be installed.
        raise click.ClickException(f"Cannot make {name}: {error}") from None
    environment.close()
    observations, actions = environment.observation_space, environment.action_space
    if len(observations.shape) != 1 or type(actions).__name__ not in ("Discrete", "Box"):
        raise click.ClickException(
            f"This example needs vectors, and Discrete or Box actions, not {observations} and {actions}."
        )
    target = environment.wrapped.spec.reward_threshold if target is None else target

    bz.manual_seed(seed)
    learner = make_learner(observations.shape[0], actions, steps)
    trainer = rl.Trainer(name, learner, rl.OnPolicyStrategy(ROLLOUT_STEPS), environments=ENVIRONMENTS, folder=folder)
    try:
        summary = trainer.fit(steps, evaluate_every=4096, target_return=target, resume=resume)
    except FileExistsError:
        raise click.ClickException(f"{folder} holds a run. Pass --resume, or use another folder.") from None
    click.echo(summary)
    # The run's own evaluations chose when to stop, so they flatter the policy. These episodes are new.
    click.echo(f"Mean return over {episodes} new episodes: {trainer.evaluate(episodes)['CumulativeReward']:.1f}")


if __name__ == "__main__":
    main()
