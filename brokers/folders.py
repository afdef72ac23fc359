"""Where Swanwick keeps things between runs. `SWANWICK_HOME` moves all of it to one folder."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Return the folder for what can be computed again, and so is safe to delete."""
    home = os.environ.get("SWANWICK_HOME")
    return Path(home) / "cache" if home else platformdirs.user_cache_path("swanwick")


def data_folder() -> Path:
    """Return the folder for what the user would miss."""
    home = os.environ.get("SWANWICK_HOME")
    return Path(home) / "data" if home else platformdirs.user_data_path("swanwick")
