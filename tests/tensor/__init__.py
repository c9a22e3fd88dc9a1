"""The public tensor API, as a user calls it."""
