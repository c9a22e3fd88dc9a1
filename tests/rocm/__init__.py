"""The `rocm` device, as far as it can be tested without an AMD GPU."""
