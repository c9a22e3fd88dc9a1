"""Each page runs in a process and a folder of its own, as samples write files and change settings."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("sybil", reason="the samples need the dev extra")

from tests.docs import page as runner

pytestmark = pytest.mark.wide

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run(page, folder):
    command = [sys.executable, runner.__file__, page]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.stem)
def test_the_samples_run(page, tmp_path):
    result = run(page, tmp_path)
    assert result.returncode == 0, result.stderr
    if skipped := [line for line in result.stdout.splitlines() if line.startswith(runner.SKIPPED)]:
        pytest.skip(f"{page.name}: its other samples ran. {' '.join(skipped)}")


@pytest.mark.parametrize(
    ("sample", "complaint"), [("missing_name", "NameError"), ("print(1 + 1)  # 3", "a comment promises '3'")]
)
def test_a_wrong_sample_fails(sample, complaint, tmp_path):
    (tmp_path / "page.md").write_text(f"```python\n{sample}\n```\n")
    result = run("page.md", tmp_path)
    assert result.returncode == 1
    assert complaint in result.stderr
