import pytest

from brazier._backends.stream import StreamBackend


@pytest.fixture(autouse=True)
def planning_never_fails(monkeypatch):
    """A trace that cannot be planned runs an op at a time, with right results, which would hide a planner's fault."""
    salvage, errors = StreamBackend._salvage, []

    def noting(self, trace, error):
        if not isinstance(error, MemoryError) and trace not in getattr(self, "_spoiled", ()):  # By a bad index.
            errors.append(error)
        return salvage(self, trace, error)

    monkeypatch.setattr(StreamBackend, "_salvage", noting)
    yield
    if errors:
        raise errors[0]
