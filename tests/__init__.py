"""Brazier's tests. Helpers are imported from this package, as in `tests.conformance.compare`."""
