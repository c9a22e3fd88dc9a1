"""Adds a page for each public module, with the names of its `__all__`, under the nav's "API reference"."""

import functools
import importlib
import inspect
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

SOURCE = Path(__file__).parents[2] / "src"
SECTION = "API reference"


@functools.cache
def public_modules():
    """Each module that has no underscore before any part of its name, parents first."""
    paths = (path.relative_to(SOURCE).with_suffix("").parts for path in SOURCE.rglob("*.py"))
    names = sorted(parts[:-1] if parts[-1] == "__init__" else parts for parts in paths)
    return [importlib.import_module(".".join(parts)) for parts in names if not any(p[0] == "_" for p in parts)]


def _own_names(module):
    """Its `__all__`, less what another page has: submodules, and what its package gives under the same name."""
    package = importlib.import_module(module.__name__.rpartition(".")[0] or module.__name__)
    given = {name: getattr(module, name) for name in getattr(module, "__all__", ()) if name[0] != "_"}
    names = [name for name, thing in given.items() if not inspect.ismodule(thing)]
    if package is not module and all(getattr(package, name, None) is given[name] for name in names):
        return [] if package.__name__ != "brazier" else names
    return names


def _page(path, names):
    members = "".join(f'        - "{name}"\n' for name in sorted(names, key=str.casefold))
    return f"::: {path}\n    options:\n      members:\n{members}"


def _pages():
    for module in public_modules():
        names = _own_names(module)
        if module.__name__ == "brazier":
            # The longest class has a page to itself, which also lists what it inherits from private bases.
            yield "brazier", _page("brazier", [name for name in names if name != "Tensor"])
            yield "brazier.Tensor", "::: brazier.Tensor\n    options:\n      inherited_members: true\n"
        elif names:
            yield module.__name__, _page(module.__name__, names)


def on_files(files, config):
    (entries,) = [section[SECTION] for section in config.nav if SECTION in section]
    for name, text in _pages():
        files.append(File.generated(config, f"api/{name}.md", content=text))
        entries.append({name.removeprefix("brazier."): f"api/{name}.md"})


def on_page_content(html, page, **_):
    """A name that the source does not lead to would otherwise be left out in silence."""
    for module in public_modules():
        if page.file.src_uri == f"api/{module.__name__}.md":
            paths = [f"{module.__name__}.{name}" for name in _own_names(module)]
            if missing := [path for path in paths if f'id="{path}"' not in html and path != "brazier.Tensor"]:
                raise PluginError(f"The API reference lacks {', '.join(missing)}.")
