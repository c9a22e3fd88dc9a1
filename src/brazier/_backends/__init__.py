"""The devices. Each takes ops on values and gives values back; `registry` opens them by name.

| module | job |
|---|---|
| `eager`, `composed` | running each op at once, and the primitives that a library lacks |
| `reference`, `pytorch`, `candle` | the devices that do so: `numpy`, `torch` and `candle` |
| `recording`, `trace` | keeping ops in a trace, and when to cut it |
| `remote` | the device that sends its traces to a server |
| `stream`, `plans`, `timings` | running a trace as a plan, finding that plan, and reporting its times |
| `rivals` | tuning the launches of a plan that repeats |
| `cpu` | the device that runs plans on threads |
| `queued`, `driver` | what all GPUs share, and what NVIDIA's and AMD's share beyond that |
| `cuda`, `rocm`, `webgpu` | the GPUs |
"""
