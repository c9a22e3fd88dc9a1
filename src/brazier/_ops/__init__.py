"""What an op is. Each is defined once, here, and every other layer reads that definition.

An op has a shape rule, a gradient rule, and a meaning: either a NumPy reference (a primitive, which backends
implement) or a decomposition into other ops. Rules are written against `Operand`, so the same rule runs on tensors,
on the planner's nodes and on NumPy arrays.
"""
