from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real prices beside the checkout, which may not be redistributed."""
    if not SHARED.is_dir():
        pytest.skip("the real prices in ../shared/data are absent")
    return SHARED


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, tmp_path, monkeypatch):
    """Keep every test away from the user's own cache, stored data and config.toml."""
    monkeypatch.setenv("SWANWICK_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.chdir(tmp_path)
