"""The gate between a table of bars and anything that trades on it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from brokers.corporate_actions import Floats, implied_actions
from brokers.errors import InputError
from brokers.markets import Market
from brokers.prices import Prices

PRICES = ("open", "high", "low", "close")


def checked_prices(table: pd.DataFrame, symbol: str, market: Market, notes: tuple[str, ...] = ()) -> Prices:
    """Return a table's bars as `Prices`, or refuse them and name the first bad date.

    The table is indexed by date and holds numbers: `open`, `high`, `low` and `close`, and any of `volume`,
    `dividend`, `split` and `adj_close`.
    """
    if table.empty:
        raise InputError(f"{symbol} has no bars. Supply a file with one row for each day.")
    table = table.sort_index(kind="stable")
    date = table.index.to_numpy().astype("datetime64[D]")

    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            raise InputError(f"{symbol} on {date[bad.argmax()]}: {problem}. Correct or remove that row.")

    def column(name: str, blank: float = np.nan) -> Floats | None:
        return table[name].fillna(blank).to_numpy(dtype=float, copy=True) if name in table else None

    refuse(table.index.duplicated(), "the date appears twice")
    for name in table.columns.intersection([*PRICES, "adj_close"]):
        refuse(~np.isfinite(table[name].to_numpy(dtype=float)), f"{name} is missing or not a number")
        refuse(table[name].to_numpy() <= 0, f"{name} is not positive")
    open_, high, low, close = (table[name].to_numpy(dtype=float, copy=True) for name in PRICES)
    refuse((high < np.maximum(open_, close)) | (low > np.minimum(open_, close)), "the bar is impossible")

    volume, dividend, split = column("volume"), column("dividend", 0), column("split", 1)
    if volume is not None:
        refuse(volume < 0, "volume is negative")
    if dividend is not None:
        refuse((dividend < 0) | (dividend >= np.append(np.inf, close[:-1])), "the dividend is impossible")
    if split is not None:
        split[split == 0] = 1
        refuse((split < 0) | np.isinf(split), "the split is impossible")
    if (adj_close := column("adj_close")) is not None:
        dividend, split = implied_actions(close, adj_close, dividend, split)
    return Prices(
        symbol,
        market,
        date,
        open_,
        high,
        low,
        close,
        np.full(len(date), np.nan) if volume is None else volume,
        np.zeros(len(date)) if dividend is None else dividend,
        np.ones(len(date)) if split is None else split,
        notes,
    )
