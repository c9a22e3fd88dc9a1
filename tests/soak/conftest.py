from tests.jit.conftest import planning_never_fails

__all__ = ["planning_never_fails"]
