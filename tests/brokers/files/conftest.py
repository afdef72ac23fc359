import datetime as dt

import pytest

from brokers.feeds import DataSettings
from brokers.feeds.files import read_file
from brokers.markets import MARKETS

NOW = dt.datetime(2026, 6, 1, tzinfo=dt.UTC)


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as X.csv and read it. Other keywords are settings."""

    def read(content, market="generic", until=None, now=NOW, **settings):
        path = tmp_path / "X.csv"
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        last = until and dt.date.fromisoformat(until)
        return read_file(path, "X", MARKETS[market], DataSettings(**settings), now, last)

    return read
