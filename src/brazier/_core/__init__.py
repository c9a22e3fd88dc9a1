"""The vocabulary that every layer shares: dtypes, devices, shapes, errors, settings and counters."""
