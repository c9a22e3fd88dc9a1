"""Users' own kernels: a Python function and its arguments in, a recorded op out.

`kernel` checks a launch, `specialisation` turns the function into IR, and `op` puts that IR in a plan. `arrays`,
`grid` and `functions` hold what the function's body may use. `wgsl` launches shaders that are written by hand.
"""
