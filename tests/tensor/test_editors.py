"""What an editor or a prompt offers after `bz.` and `Tensor.`. An editor reads the source, and runs none of it."""

import ast
from pathlib import Path

import pytest

import brazier as bz

PUBLIC = {*bz.__all__, *bz._LAZY}


def test_the_source_binds_every_public_name():
    nodes = list(ast.walk(ast.parse(Path(bz.__file__).read_text("utf-8"))))
    imported = {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    assert imported | assigned >= PUBLIC


def test_every_public_submodule_is_reachable():
    found = {path.stem for path in Path(bz.__file__).parent.iterdir() if path.suffix in ("", ".py")}
    assert {name for name in found if not name.startswith(("_", "."))} <= PUBLIC


def test_a_prompt_lists_the_public_names_and_no_others():
    assert {name for name in dir(bz) if not name.startswith("__")} == PUBLIC


@pytest.mark.wide
def test_jedi_completes_them():
    jedi = pytest.importorskip("jedi")

    def completed(expression):
        script = jedi.Script(f"import brazier as bz\n{expression}.", environment=jedi.InterpreterEnvironment())
        return {each.name for each in script.complete()}

    assert completed("bz") >= PUBLIC
    assert completed("bz.train") >= set(bz.train.__all__)
    methods = {name for name in dir(bz.Tensor) if not name.startswith("_")}
    for expression in ("bz.Tensor", "(bz.ones(2) + 1)", "bz.ones(2).norm()"):
        assert completed(expression) >= methods, expression
