"""Modules, layers and their functions."""
