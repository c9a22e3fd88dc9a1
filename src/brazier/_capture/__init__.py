"""Turns one call of a module into plain data. `recording` watches the call, and `program` is what comes of it.

`tracing` keeps the call's ops from running, and `state` refuses a model that carries tensors from call to call.
"""

from brazier._capture.program import ExportedProgram, ExportError, Node, Variable
from brazier._capture.recording import capture

__all__ = ["ExportError", "ExportedProgram", "Node", "Variable", "capture"]
