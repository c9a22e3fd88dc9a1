"""NVIDIA's driver and run-time compiler, through the `cuda` extra. No toolkit is needed."""
