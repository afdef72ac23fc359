"""Turning a DATA argument into symbols, and a symbol into checked prices."""

import datetime as dt
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ConfigDict

from brokers.errors import InputError, suggest
from brokers.markets import Market
from brokers.prices import Prices
from brokers.quality import PRICES, checked_prices

SAMPLES = ("AAPL", "IBM", "MSFT")


class DataSettings(BaseModel):
    """How data is read: the `[reading]` table of `config.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid")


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
    return [
        Source(file.stem, str(file)) for file in (sorted(path.glob("*.csv")) if path.is_dir() else [path])
    ]


def frame_source(symbol: str, frame: pd.DataFrame) -> Source:
    """Return a source for a table that the caller already holds."""
    return Source(symbol, "DataFrame", frame=frame)


def load(source: Source, market: Market, settings: DataSettings, until: dt.date | None = None) -> Prices:
    """Return a source's finished bars up to a date, checked. Later rows are not looked at."""
    if source.frame is not None:
        table = source.frame if "date" in source.frame else source.frame.rename_axis("date").reset_index()
    elif source.address.startswith("sample:"):
        from bokeh_sampledata import stocks

        table = pd.DataFrame(getattr(stocks, source.symbol))
    else:
        table = pd.read_csv(source.address, float_precision="round_trip")
    table = table.rename(columns=str.lower)
    for name in ("date", *PRICES):
        if name not in table:
            raise InputError(
                f"{source.address} has no '{name}' column. Add it, or rename the one that holds it."
            )
    table = table.set_index(pd.to_datetime(table["date"]))
    return checked_prices(table if until is None else table[table.index.date <= until], source.symbol, market)
