"""Every op and many random programs: each device against `numpy`, and `numpy` against PyTorch."""
