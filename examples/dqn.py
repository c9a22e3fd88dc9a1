"""Balances CartPole's pole with double deep Q-learning.

    pip install "brazier-ml[rl]"
    python examples/dqn.py
    python examples/dqn.py --steps 1500 --episodes 5  # A brief run.

The settings start from those that RL Baselines3 Zoo tuned for CartPole-v1. For speed, the network is half as wide,
there are half as many updates on batches twice as large, and the target network follows sooner.
"""

import click

import brazier as bz
from brazier import nn, rl
from brazier.nn import functional as F

WIDTH = 128
ENVIRONMENTS = 8


def make_learner(inputs: int, actions: int) -> rl.DQN:
    network = nn.Sequential(
        nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, actions)
    )
    optimizer = bz.optim.Adam(network.parameters(), lr=2.3e-3)
    exploration = rl.LinearSchedule(1.0, 0.04, 8000)
    # The rare steps at which the pole falls have the largest errors, which the Huber loss would play down.
    return rl.DQN(network, optimizer, gamma=0.99, exploration=exploration, target_every=32, loss=F.mse_loss)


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
    """Train a DQN agent, and test it on new episodes."""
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
    if len(observations.shape) != 1 or not hasattr(actions, "n") or actions.shape:
        raise click.ClickException(
            f"This example needs vectors and discrete actions, not {observations} and {actions}."
        )
    target = environment.wrapped.spec.reward_threshold if target is None else target

    bz.manual_seed(seed)
    learner = make_learner(observations.shape[0], int(actions.n))
    # A round is 256 steps, and then 64 updates.
    strategy = rl.OffPolicyStrategy(
        capacity=100_000, batch_size=128, steps=256 // ENVIRONMENTS, updates=64, warmup=1000
    )
    trainer = rl.Trainer(name, learner, strategy, environments=ENVIRONMENTS, folder=folder)
    try:
        summary = trainer.fit(steps, evaluate_every=1024, target_return=target, resume=resume)
    except FileExistsError:
        raise click.ClickException(f"{folder} holds a run. Pass --resume, or use another folder.") from None
    click.echo(summary)
    # The run's own evaluations chose when to stop, so they flatter the policy. These episodes are new.
    click.echo(f"Mean return over {episodes} new episodes: {trainer.evaluate(episodes)['CumulativeReward']:.1f}")


if __name__ == "__main__":
    main()
