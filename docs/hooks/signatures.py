"""Griffe extensions, which correct what the API reference reads from the source."""

import importlib
import inspect
import re

import griffe

_DOCTEST = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


def _text(annotation):
    if annotation is inspect.Parameter.empty:
        return None
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def _function(name, function):
    signature = inspect.signature(function)
    parameters = [
        griffe.Parameter(
            each.name,
            annotation=_text(each.annotation),
            kind=griffe.ParameterKind(each.kind.description),
            default=None if each.default is each.empty else repr(each.default),
        )
        for each in signature.parameters.values()
    ]
    return griffe.Function(
        name,
        parameters=griffe.Parameters(*parameters),
        returns=_text(signature.return_annotation),
        docstring=griffe.Docstring(function.__doc__) if function.__doc__ else None,
    )


def _kind(parent, name):
    """What Griffe takes a member for, or None if it found no definition."""
    try:
        member = parent.members[name]
        return member.final_target.kind if member.is_alias else member.kind
    except (KeyError, griffe.AliasResolutionError):
        return None


def _mend(parent, name, value):
    kind = _kind(parent, name)
    if inspect.isfunction(value) and kind is not griffe.Kind.FUNCTION:
        member = _function(name, value)
    elif kind is None and not inspect.ismodule(value):
        member = griffe.Attribute(name, value=repr(value))
    else:
        return
    parent.members.pop(name, None)
    parent.set_member(name, member)


class RuntimeSignatures(griffe.Extension):
    """Shows `tan = unary(formulas.tan)` as the function that it makes, and `from math import pi` as a number."""

    def on_package(self, *, pkg, **_):
        self._visit(pkg)
        # Griffe looks for a name in the enclosing packages too, and would spell each annotation `bool` as `bool_`.
        for module in (pkg, pkg["array_api"]):
            del module.members["bool"]
            module.set_member("bool", griffe.Attribute("bool", value="brazier.bool"))
        for base in importlib.import_module("brazier").Tensor.__mro__[:-1]:
            documented = pkg.modules_collection[f"{base.__module__}.{base.__name__}"]
            for name, value in vars(base).items():
                if name[0] != "_" and inspect.isfunction(value):
                    _mend(documented, name, value)

    def _visit(self, documented):
        module = importlib.import_module(documented.path)
        for name in getattr(module, "__all__", ()):
            _mend(documented, name, getattr(module, name))
        for member in list(documented.members.values()):
            if not member.is_alias and member.is_module and member.name[0] != "_":
                self._visit(member)


class Tidy(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Markdown would read `>>>` as three quotations."""
        if obj.docstring:
            obj.docstring.value = _DOCTEST.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_class_members(self, *, cls, **_):
        """`self.eps = eps` says nothing that the signature does not."""
        for name, member in list(cls.members.items()):
            if not member.is_alias and member.labels == {"instance-attribute"} and not member.annotation:
                del cls.members[name]
