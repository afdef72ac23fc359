"""Turning a DATA argument into symbols, and a symbol into checked prices."""

import datetime as dt
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from brokers.errors import InputError, suggest
from brokers.feeds.downloads import fetch_series, served_prices, wanted
from brokers.feeds.files import data_files, read_file, read_frame
from brokers.feeds.services import Network
from brokers.feeds.settings import DataSettings
from brokers.feeds.store import Stored
from brokers.markets import Market
from brokers.prices import Prices

SAMPLES = ("AAPL", "IBM", "MSFT")
# A single letter before the colon is a Windows drive.
SERVICE = re.compile(r"(?!sample:)[a-z][\w-]+:", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One symbol's origin. `address` is a DATA argument that finds it again from any folder."""

    symbol: str
    address: str
    implied_market: str | None = None
    frame: pd.DataFrame | None = field(default=None, compare=False, repr=False)

    @property
    def served(self) -> bool:
        """Whether the bars come from a service, through the store."""
        return bool(SERVICE.match(self.address))


def sources(data: str) -> list[Source]:
    """Return the symbols that a file, a folder or `SOURCE:SYMBOL` stands for, without reading them."""
    if data.lower().startswith("sample:"):
        symbol = data.partition(":")[2].upper()
        if symbol not in SAMPLES:
            raise InputError(f"There is no sample '{symbol}'. {suggest(symbol, SAMPLES)}")
        return [Source(symbol, f"sample:{symbol}", "us")]
    # Path's own methods raise for a name such as ~old.csv, one too long, or one in a closed folder.
    path = Path(os.path.expanduser(data)).absolute()  # noqa: PTH111
    exists = bool(data) and os.path.exists(path)  # noqa: PTH110
    if "://" in data:
        raise InputError("Web addresses are not read. Download the file, or name a service as in yahoo:SPY.")
    if SERVICE.match(data) and not exists:
        want = wanted(data, Network())
        address = f"{want.address}@{want.since}" if want.since else want.address
        return [Source(want.listing.symbol, address, want.listing.market)]
    if not exists:
        raise InputError(f"There is no file {data}. Give a CSV file, a folder of them, or sample:MSFT.")
    return [Source(file.stem, str(file)) for file in data_files(path)]


def frame_source(symbol: str, frame: pd.DataFrame) -> Source:
    """Return a source for a table that the caller already holds."""
    return Source(symbol, "DataFrame", frame=frame)


def load(
    source: Source,
    market: Market,
    settings: DataSettings,
    until: dt.date | None = None,
    now: dt.datetime | None = None,
    *,
    since: dt.date | None = None,
    network: Network | None = None,
    download: bool = True,
) -> Prices:
    """Return a source's bars that have finished by `now`, up to a date, checked. Later faults are ignored.

    A service is asked only for what the store lacks from `since` on, and not at all without `download`. If
    it fails, the stored bars come with a note. A file is read from its first row whatever `since` is.
    """
    network = network or Network()
    if (moment := now) is not None:
        network = replace(network, now=lambda: moment)
    if source.served:
        want = wanted(source.address, network, since, until)
        return served_prices(want, market, settings.declared(source.symbol), download)
    now = network.now()
    if source.frame is not None:
        return read_frame(source.frame, source.symbol, market, settings, now, until)
    if source.address.startswith("sample:"):
        from bokeh_sampledata import stocks

        sample = pd.DataFrame(getattr(stocks, source.symbol))
        return read_frame(sample, source.symbol, market, settings, now, until)
    return read_file(Path(source.address), source.symbol, market, settings, now, until)


def fetch(source: Source, *, afresh: bool = False, network: Network | None = None) -> Stored:
    """Bring the store up to date for a service's symbol, or raise. `afresh` downloads all of it again."""
    if not source.served:
        raise InputError(f"{source.address} is read directly. Fetch a service's symbol, such as yahoo:SPY.")
    return fetch_series(wanted(source.address, network or Network()), afresh)
