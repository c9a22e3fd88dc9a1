"""What an op is. Each is defined once, here, and every other layer reads that definition.

An op has a shape rule, a gradient rule, and a meaning: either a NumPy reference (a primitive, which backends
implement) or a decomposition into other ops. Rules are written against `Operand`, so the same rule runs on tensors,
on the planner's nodes and on NumPy arrays.
"""

# Rules find some ops by name, so all of them are defined as soon as any is.
from brazier._ops import attention, backward, convolution, layers, losses, sorting, updates  # noqa: F401
