"""Runs compiled code: memory pools, caches on disk, autotune, and each device's compiler and launcher."""
