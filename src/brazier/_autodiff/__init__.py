"""Reverse-mode autodiff over any backend: ops leave nodes on a tape, and a tape becomes the steps of one op."""
