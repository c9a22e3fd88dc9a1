import re

import pytest
from click.testing import CliRunner

import brazier as bz
from brazier._cli import main
from brazier._cli.char_gpt import CharGPT, Config, fit, sample


@pytest.fixture
def run():
    yield lambda *args, **env: CliRunner().invoke(main, args, env=env, catch_exceptions=False)
    bz.set_default_device(None)


def test_info_lists_each_device_or_why_it_is_absent(run):
    bz.set_default_device("numpy")
    output = run("info", COLUMNS="400").output
    rows = {line.split()[0]: line for line in output.splitlines() if line.startswith(" ")}
    assert all(" all" in rows[str(device)] for device in bz.devices())
    assert "cuda:0" in rows or re.search("driver|pip install", rows["cuda"])
    assert "Default device: numpy" in output


def test_version(run):
    assert bz.__version__ in run("--version").output


def test_demo_writes_a_plain_log_when_output_is_no_terminal(run, device):
    result = run("demo", "--device", device, "--steps", "3", "--length", "5", FORCE_COLOR=None, TTY_COMPATIBLE=None)
    assert result.exit_code == 0
    losses = [float(loss) for loss in re.findall(r"(?m)^epoch \d/3  train 1/1  Loss (\S+) ", result.output)]
    assert len(losses) == 3
    assert losses[-1] < losses[0]
    assert re.search(r"Sample:\n.* the value of the (?s:.{5})\n\Z", result.output)
    assert "\x1b" not in result.output


def test_demo_follows_its_seed(run):
    def output(seed):
        text = run("demo", "--device", "numpy", "--steps", "1", "--length", "5", "--seed", seed).output
        return re.findall(r"Loss +(\S+)", text)[-1], text.split("Sample:")[1]

    assert output("1") == output("1") != output("2")


@pytest.mark.parametrize(
    ("args", "message"), [(("--device", "abacus"), 'no device called "abacus"'), (("--steps", "0"), "--steps")]
)
def test_demo_refuses_bad_options(run, args, message):
    result = run("demo", *args)
    assert result.exit_code == 2
    assert message in result.output


def test_the_model_learns_to_continue_a_cycle(device):
    config = Config(vocabulary=5, window=8, width=16, heads=2, layers=1, batch=4, peak_learning_rate=3e-2)
    model = CharGPT(config).to(device)
    losses = fit(model, bz.arange(200, device=device) % 5, steps=40).values(split="train")
    assert losses[10] < losses[1] / 10
    assert sample(model, [0, 1, 2, 3, 4, 0, 1, 2], length=6, temperature=0.1) == [3, 4, 0, 1, 2, 3]
