"""Whole programs, written for PyTorch. Each has a `main` that returns its results, and takes all chance from NumPy."""
