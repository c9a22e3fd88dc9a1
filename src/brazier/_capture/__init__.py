"""Turns one call of a module into plain data. `recording` watches the call, and `program` is what comes of it."""

from brazier._capture.program import ExportedProgram, ExportError, Node, Variable
from brazier._capture.recording import capture

__all__ = ["ExportError", "ExportedProgram", "Node", "Variable", "capture"]
