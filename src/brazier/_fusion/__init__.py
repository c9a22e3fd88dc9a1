"""The planner: recorded ops in, a list of launches and the memory for them out. It touches no device.

`graph` decomposes ops into primitives, simplifies them with `rewrites` and `sums`, and gives each a layout. `storing`
picks the nodes that get memory. `stages` writes each of those as an expression over loop axes, `groups` joins stages
into kernels, `programs` flattens each group to plain data, and `memory` places the buffers. `planner` runs
these in turn.
"""
