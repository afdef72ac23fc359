import pytest


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Without --data a study fetches, which no test may do by accident."""
    monkeypatch.setenv("SWANWICK_OFFLINE", "1")
