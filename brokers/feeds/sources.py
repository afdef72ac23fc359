"""Turning a DATA argument into symbols, and a symbol into checked prices."""

import datetime as dt
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from brokers.errors import InputError, suggest
from brokers.feeds.files import data_files, read_file, read_frame
from brokers.feeds.settings import DataSettings
from brokers.markets import Market
from brokers.prices import Prices

SAMPLES = ("AAPL", "IBM", "MSFT")


@dataclass(frozen=True)
class Source:
    """One symbol's origin. `address` is a DATA argument that finds it again from any folder."""

    symbol: str
    address: str
    implied_market: str | None = None
    frame: pd.DataFrame | None = field(default=None, compare=False, repr=False)


def sources(data: str) -> list[Source]:
    """Return the symbols that a file, a folder or `SOURCE:SYMBOL` stands for, without reading them."""
    if data.startswith("sample:"):
        symbol = data.removeprefix("sample:").upper()
        if symbol not in SAMPLES:
            raise InputError(f"There is no sample '{symbol}'. {suggest(symbol, SAMPLES)}")
        return [Source(symbol, f"sample:{symbol}", "us")]
    path = Path(data).expanduser().absolute()
    if not path.exists():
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
) -> Prices:
    """Return a source's bars that have finished by `now`, up to a date, checked. Later faults are ignored."""
    now = now or dt.datetime.now(dt.UTC)
    if source.frame is not None:
        return read_frame(source.frame, source.symbol, market, settings, now, until)
    if source.address.startswith("sample:"):
        from bokeh_sampledata import stocks

        sample = pd.DataFrame(getattr(stocks, source.symbol))
        return read_frame(sample, source.symbol, market, settings, now, until)
    return read_file(Path(source.address), source.symbol, market, settings, now, until)
