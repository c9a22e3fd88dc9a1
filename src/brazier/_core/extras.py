"""Libraries that only some features need, which are imported on first use."""

import importlib
from importlib.util import find_spec
from typing import Any


def require_extra(extra: str, package: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f'This needs `{package}`, from the `{extra}` extra. Run `pip install "brazier-ml[{extra}]"`.')


def from_extra(extra: str, module: str) -> Any:
    """Imports a module that an extra installs. If it is missing, the error names the extra."""
    require_extra(extra, module.partition(".")[0])
    return importlib.import_module(module)
