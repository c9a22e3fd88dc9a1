"""The dashboard in a pseudo-terminal, read through a terminal emulator."""

import os
import signal
import sys
import time

import pytest

from brazier import train

pytest.importorskip("textual_plotext", reason="the `train` extra is not installed")
pexpect = pytest.importorskip("pexpect", reason="pexpect is not installed")
pyte = pytest.importorskip("pyte", reason="pyte is not installed")

PROGRAM = """
import sys, time
from brazier.train import metrics
from tests.train.jobs import At, learner, loader
job = learner(folder=sys.argv[1], metrics=[metrics.LearningRate(name="[rate]")])
job.model.register_forward_hook(lambda *_: time.sleep(0.05))
print(job.fit(loader(), loader(12), epochs=999, loggers=[At(2, lambda: print("held back"))]))
"""
LEAVES_FULL_SCREEN = "\x1b[?1049l"


class Terminal:
    def __init__(self, arguments, rows=24, columns=100):
        self.screen, self.raw = pyte.Screen(columns, rows), ""
        self.stream = pyte.Stream(self.screen)
        env = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "COLUMNS": "80", "LINES": "24"}
        self.child = pexpect.spawn(arguments[0], arguments[1:], env=env, dimensions=(rows, columns), encoding="utf-8")

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def until(self, holds, seconds=30):
        deadline = time.monotonic() + seconds
        while not holds(text := "\n".join(self.screen.display)):
            assert time.monotonic() < deadline, text
            try:
                self.raw += (chunk := self.child.read_nonblocking(1 << 16, 0.1))
                self.stream.feed(chunk)
            except pexpect.TIMEOUT:
                pass
        return text


@pytest.fixture
def start():
    started = []
    yield lambda *arguments: started.append(Terminal(list(map(str, arguments)))) or started[-1]
    for terminal in started:
        terminal.child.close(force=True)


def test_it_plots_switches_resizes_and_stops(start, tmp_path):
    terminal = start(sys.executable, "-c", PROGRAM, tmp_path)
    text = terminal.until(lambda text: all(part in text for part in ("Loss by step", "●", "left", "CPU", "valid")))
    assert any("⠁" <= character <= "⣿" for character in text)
    assert "held back" not in terminal.raw
    terminal.child.send("\x1b[C")
    terminal.until(lambda text: "[rate] by step, all" in text)
    terminal.child.send("r")
    terminal.until(lambda text: "[rate] by step, recent" in text)
    terminal.resize(14, 50)
    terminal.until(lambda text: "CPU" not in text and text.splitlines()[2].endswith("╮") and "stop" in text[-50:])
    terminal.resize(40, 140)
    terminal.until(lambda text: "CPU" in text and text.splitlines()[2].endswith("╮") and "stop" in text[-140:])
    terminal.child.send("q")
    terminal.child.expect(pexpect.EOF, timeout=60)
    after = terminal.child.before.split(LEAVES_FULL_SCREEN)[1]
    assert "held back" in after
    assert "Stopped: asked for in the dashboard." in after
    assert terminal.child.wait() == 0
    assert train.Checkpointer(tmp_path / "checkpoints").latest() is not None


def test_the_terminal_is_restored_when_training_is_killed(start, tmp_path):
    program = f"import os; open({str(tmp_path / 'id')!r}, 'w').write(str(os.getpid()))\n{PROGRAM}"
    terminal = start("sh", "-c", '"$@"; read line', "sh", sys.executable, "-c", program, tmp_path)
    terminal.until(lambda text: "left" in text)
    os.kill(int((tmp_path / "id").read_text()), signal.SIGKILL)
    terminal.until(lambda _: LEAVES_FULL_SCREEN in terminal.raw and terminal.child.getecho())
    assert terminal.child.isalive()
