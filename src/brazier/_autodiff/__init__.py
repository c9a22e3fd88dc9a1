"""Reverse-mode autodiff over any backend: ops leave nodes on a tape, and a tape becomes the steps of one op.

`modes` says whether ops go on the `tape`, and `custom` has the nodes whose rule is a user's code. `passes` turns a
tape into steps, and `segments` cuts a pass for those who want some gradients early.
"""
