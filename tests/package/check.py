"""`make package`: installs Brazier as a user would, in a new environment each time, and uses it outside the checkout.

The checks are `wheel`, `git` and the name of each extra. They download what they install.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FEATURES = Path(__file__).with_name("features.py")
EXTRAS = list(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"])
#: On Linux, PyTorch's default build is a download of several gigabytes. So these run only if they are named.
HEAVY = ("torch", "bench")
UV = (sys.executable, "-m", "uv", "--quiet")


def run(*command: str | Path, folder: Path, path: str = "") -> str:
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"PATH": path + variables["PATH"], "PYTHONUTF8": "1"}
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=folder, env=variables, check=True, encoding="utf-8", **merged).stdout


class Environment:
    """An empty virtual environment, and a folder to work in."""

    def __init__(self, folder: Path, python: str) -> None:
        self.folder, self.scripts = folder, folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.scripts / ("python.exe" if os.name == "nt" else "python")
        run(*UV, "venv", "--python", python, "env", folder=folder)

    def run(self, program: str, *arguments: str | Path) -> str:
        return run(self.scripts / program, *arguments, folder=self.folder, path=f"{self.scripts}{os.pathsep}")

    def install(self, requirement: str) -> None:
        run(*UV, "pip", "install", "--python", self.python, requirement, folder=self.folder)


def check_alone(environment: Environment, *listing: str) -> None:
    """With no extra: each file that the git command lists is there, and the demo runs."""
    installed = Path(environment.run("python", "-c", "import brazier; print(brazier.__path__[0])").strip())
    assert installed.resolve().is_relative_to(environment.folder.resolve()), f"{installed} was imported"
    sources = run("git", *listing, folder=ROOT / "src" / "brazier").splitlines()
    assert "py.typed" in sources
    missing = [name for name in sources if not (installed / name).is_file()]
    assert not missing, f"not shipped: {missing}"
    assert "Sample:" in environment.run("brazier", "demo", "--steps", "10", "--length", "20")
    assert "Default device" in environment.run("python", "-m", "brazier", "info")


def check(name: str, environment: Environment, wheel: Path) -> None:
    if name == "wheel":
        environment.install(str(wheel))
        check_alone(environment, "ls-files")
        environment.run("python", FEATURES, "without_extras")
    elif name == "git":  # By pip, which builds the last commit in its own way.
        pip = (sys.executable, "-m", "pip", "--python", environment.python)
        run(*pip, "install", "--no-compile", f"git+{ROOT.as_uri()}", folder=environment.folder)
        check_alone(environment, "ls-tree", "-r", "--name-only", "HEAD")
    else:
        environment.install(f"{wheel}[{name}]")
        environment.run("python", FEATURES, name)


def main() -> int:
    known = ["wheel", "git", *EXTRAS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"by default all but {' and '.join(HEAVY)}")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(known):
        parser.error(f"there is no check {sorted(unknown)}. The checks are {', '.join(known)}.")
    names, failed = options.checks or [name for name in known if name not in HEAVY], 0
    with tempfile.TemporaryDirectory() as dist:
        # The wheel is built from the source archive, so that both are checked.
        subprocess.run([*UV, "build", "--out-dir", dist, ROOT], check=True)
        (wheel,) = Path(dist).glob("*.whl")
        for name in names:
            started, problem = time.monotonic(), None
            with tempfile.TemporaryDirectory() as folder:
                try:
                    check(name, Environment(Path(folder), options.python), wheel)
                except subprocess.CalledProcessError as error:
                    problem = f"{error}\n{error.output}"
                except AssertionError as error:
                    problem = repr(error)
            failed += problem is not None
            print(
                f"{name:12} {time.monotonic() - started:4.0f} s  {f'FAILED: {problem}' if problem else 'ok'}",
                flush=True,
            )
    print(f"{len(names) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
