"""The gate between a table of bars and anything that trades on it.

Each bar is judged by itself and the bars before it, so later data never changes an earlier bar.
"""

import datetime as dt
import json
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from brokers.corporate_actions import (
    SMALLEST_REVERSE_SPLIT,
    SMALLEST_SPLIT,
    Declared,
    Floats,
    implied_actions,
    looks_like_split,
    unmoved_by,
)
from brokers.errors import InputError
from brokers.markets import Market
from brokers.prices import Prices

PRICES = ("open", "high", "low", "close")
# Vendors adjust each price separately in single precision, which can leave a close just above the high.
ADJUSTMENT_ERROR = 1e-6
LONGEST_HOLIDAY = 14
SPACING_BARS = 20

Mask = NDArray[np.bool_]


class BadBarError(InputError):
    """One day's bar cannot be right."""

    def __init__(self, message: str, date: dt.date | None = None) -> None:
        super().__init__(message)
        self.date = date


class UnfinishedBarError(InputError):
    """The newest bar is still being written, and reading again later may succeed.

    `date` is that bar's, if known. Loading up to `until` avoids it; that is None if nothing comes before.
    """

    def __init__(self, message: str, date: dt.date | None = None, until: dt.date | None = None) -> None:
        super().__init__(message)
        self.date = date
        self.until = date - dt.timedelta(days=1) if date and not until else until


@dataclass(frozen=True)
class _Rows:
    """Columns in date order, and where they came from."""

    origin: str
    date: NDArray[np.datetime64]
    line: NDArray[np.int64] | None
    columns: dict[str, Floats]

    def only(self, keep: Mask) -> Self:
        columns = {name: values[keep] for name, values in self.columns.items()}
        line = None if self.line is None else self.line[keep]
        return replace(self, date=self.date[keep], line=line, columns=columns)

    def place(self, row: int) -> str:
        return f"{self.origin} on {self.date[row]}" + (
            "" if self.line is None else f" (line {self.line[row]})"
        )

    def refuse(self, bad: Mask, problem: str, remedy: str = "Correct or remove that row.") -> None:
        """Raise for the first bad row. `problem` may name its values, as in `{close}`."""
        if bad.any():
            row = int(bad.argmax())
            values = {name: f"{column[row]:.10g}" for name, column in self.columns.items()}
            raise BadBarError(
                f"{self.place(row)}: {problem.format(**values)}. {remedy}", self.date[row].item()
            )


def checked_prices(
    table: pd.DataFrame,
    symbol: str,
    market: Market,
    notes: tuple[str, ...] = (),
    declared: Declared | None = None,
    origin: str = "",
) -> Prices:
    """Return a table's bars as `Prices`, or refuse them and name the bad date.

    The table is indexed by local date and holds numbers: `open`, `high`, `low` and `close`, and any of
    `volume`, `dividend`, `split`, `adj_close` and `line`. Four prices of 0 mark a day without trades, and
    so do four NaN without volume. Messages name `origin`, or else the symbol.
    """
    declared = declared or Declared()
    date = table.index.to_numpy().astype("datetime64[D]")
    order = np.argsort(date, kind="stable")
    names = [*PRICES, *(name for name in ("volume", "dividend", "split", "adj_close") if name in table)]
    columns = {name: table[name].to_numpy(dtype=float, na_value=np.nan)[order] for name in names}
    columns.setdefault("volume", np.full(len(date), np.nan))
    line = table["line"].to_numpy()[order] if "line" in table else None
    rows = _Rows(origin or symbol, date[order], line, columns)

    found: list[str] = []
    _fill_events(rows)
    rows = _without_placeholders(_without_repeats(rows, found), found)
    if not len(rows.date):
        raise InputError(" ".join([f"{rows.origin} has no bars.", *notes, "Supply one row for each day."]))
    _check_bars(rows)
    _check_spacing(rows, market, found)
    dividend, split = _events(rows, declared, found)
    _check_jumps(rows, dividend, split, symbol, declared)

    open_, high, low, close, volume = (rows.columns[name] for name in (*PRICES, "volume"))
    high, low = np.maximum.reduce([high, open_, close]), np.minimum.reduce([low, open_, close])
    notes = (*notes, *(f"{symbol}: {note}" for note in found))
    return Prices(symbol, market, rows.date, open_, high, low, close, volume, dividend, split, notes)


def some(items: NDArray[np.generic]) -> str:
    """Return the first few dates or line numbers, for a note."""
    return ", ".join(map(str, items[:3])) + (f" and {len(items) - 3} more" if len(items) > 3 else "")


def _fill_events(rows: _Rows) -> None:
    if (dividend := rows.columns.get("dividend")) is not None:
        dividend[np.isnan(dividend)] = 0
        rows.refuse((dividend < 0) | np.isinf(dividend), "a dividend of {dividend} is impossible")
    if (split := rows.columns.get("split")) is not None:
        split[np.isnan(split) | (split == 0)] = 1
        rows.refuse((split < 0) | np.isinf(split), "a split of {split} is impossible")


def _without_repeats(rows: _Rows, notes: list[str]) -> _Rows:
    """Drop exact copies, and join a row without prices to the one that has them for its date."""
    if (rows.date[1:] != rows.date[:-1]).all():
        return rows
    blank = np.isnan([rows.columns[name] for name in PRICES]).all(axis=0)
    copy = pd.DataFrame({"date": rows.date, **rows.columns}).duplicated().to_numpy()
    spare = copy | (blank & np.isin(rows.date, rows.date[~blank]))
    for name, nothing in (("dividend", 0), ("split", 1)):
        events = rows.columns.get(name, np.full(len(spare), nothing))
        for row in np.flatnonzero(spare & ~copy & (events != nothing)):
            priced = (rows.date == rows.date[row]) & ~blank
            rows.refuse(
                priced & (events != nothing) & (events != events[row]),
                f"the date appears twice, with {name} {{{name}}} and {events[row]:.10g}",
                "Remove the wrong one, or put their total in one row.",
            )
            events[priced] = events[row]
    kept = rows.only(~spare)
    for row in np.flatnonzero(kept.date[1:] == kept.date[:-1])[:1]:
        name, values = next((n, v) for n, v in kept.columns.items() if len(np.unique(v[row : row + 2])) > 1)
        raise InputError(
            f"{kept.place(row + 1)}: the date appears twice, with {name} {values[row]:.10g} and "
            f"{values[row + 1]:.10g}. Remove the wrong row."
        )
    notes.append(f"repeated rows were read once ({some(np.unique(rows.date[spare]))}).")
    return kept


def _without_placeholders(rows: _Rows, notes: list[str]) -> _Rows:
    """Drop the days on which nothing traded, moving any event of theirs to the next bar."""
    prices = np.array([rows.columns[name] for name in PRICES])
    blank = np.isnan(prices).all(axis=0)
    lost = blank & (rows.columns["volume"] > 0)
    if lost.any() and lost.argmax() == len(lost) - 1:
        raise UnfinishedBarError(
            f"{rows.place(-1)}: the last row has volume but no prices yet. Fill them in or remove the row.",
            rows.date[-1].item(),
        )
    rows.refuse(lost, "the prices are missing though the volume is {volume}")
    empty = blank | (prices == 0).all(axis=0)
    if not empty.any():
        return rows
    for row in np.flatnonzero(empty[:-1]):
        if (dividend := rows.columns.get("dividend")) is not None:
            shares = rows.columns["split"][row] if "split" in rows.columns else 1
            dividend[row + 1] = dividend[row] + dividend[row + 1] * shares
        if (split := rows.columns.get("split")) is not None:
            split[row + 1] *= split[row]
    notes.append(f"rows without prices were left out as days without trading ({some(rows.date[empty])}).")
    return rows.only(~empty)


def _check_bars(rows: _Rows) -> None:
    for name in (*PRICES, "adj_close"):
        if (values := rows.columns.get(name)) is not None:
            rows.refuse(np.isnan(values), f"{name} is missing (empty or NaN)")
            rows.refuse((values <= 0) | np.isinf(values), f"{name} is {{{name}}}, not a positive price")
    open_, high, low, close, volume = (rows.columns[name] for name in (*PRICES, "volume"))
    slack = 1 + ADJUSTMENT_ERROR
    rows.refuse(
        (high * slack < np.maximum(open_, close)) | (low > np.minimum(open_, close) * slack),
        "the bar is impossible, since low {low} and high {high} do not enclose open {open} and close {close}",
    )
    rows.refuse((volume < 0) | np.isinf(volume), "a volume of {volume} is impossible")


def _check_spacing(rows: _Rows, market: Market, notes: list[str]) -> None:
    days = np.diff(rows.date).astype(int)
    daily_market = market.days_per_year > 100
    if daily_market and len(days) >= SPACING_BARS and days[:SPACING_BARS].min() >= 4:
        raise InputError(
            f"{rows.origin} has bars about {np.median(days[:SPACING_BARS]):.0f} days apart from "
            f"{rows.date[0]} on, which would make every annual figure wrong. Supply daily bars."
        )
    if daily_market and (holes := days > LONGEST_HOLIDAY).any():
        notes.append(
            f"there are no bars for over {LONGEST_HOLIDAY} days after {some(rows.date[:-1][holes])}."
        )


def _gap(rows: _Rows) -> Floats:
    return np.append(1.0, rows.columns["open"][1:] / rows.columns["close"][:-1])


def _events(rows: _Rows, declared: Declared, notes: list[str]) -> tuple[Floats, Floats]:
    """Return each day's dividend and split, from the settings, the columns and `adj_close`, in that order."""
    close, gap = rows.columns["close"], _gap(rows)
    previous = np.append(np.inf, close[:-1])
    dividend, split = rows.columns.get("dividend"), rows.columns.get("split")
    doubted = ~np.isin(rows.date, np.array(declared.real_moves, dtype="datetime64[D]"))
    if dividend is not None:
        rows.refuse(dividend >= previous, "a dividend of {dividend} is no less than the share's price")

    stated = np.ones(len(close)) if split is None else split.copy()
    days = np.searchsorted(rows.date, np.array(list(declared.splits), dtype="datetime64[D]"))
    for row, ratio in zip(days, declared.splits.values(), strict=True):
        if 0 < row < len(close):
            stated[row] = ratio
    counted = unmoved_by(stated, gap, SMALLEST_SPLIT) & doubted
    counted[0] = False
    if counted.any():
        notes.append(
            f"the prices already allow for the split on {some(rows.date[counted])}, so it is not applied."
        )
        stated[counted] = 1

    if (adj_close := rows.columns.get("adj_close")) is None:
        return np.zeros(len(close)) if dividend is None else dividend, stated
    paid, implied = implied_actions(close, adj_close, dividend, None if split is None else stated)
    overruled = (stated != 1) & (stated != implied)
    if dividend is None:
        paid[overruled] = 0
    implied[overruled] = stated[overruled]
    from_adj_close = implied / stated / (1 - (paid if dividend is None else 0) / previous)
    # Only a reverse split lowers the ratio of the two closes, so a fall is held to a stricter test.
    smallest = np.where(from_adj_close < 1, SMALLEST_REVERSE_SPLIT, SMALLEST_SPLIT)
    rows.refuse(
        unmoved_by(from_adj_close, gap, smallest) & doubted,
        "adj_close jumps to {adj_close} as if for a split or payout that the prices do not show",
        "Correct it, or remove that column.",
    )
    if (slips := (from_adj_close < 1) & (from_adj_close > 1 / SMALLEST_REVERSE_SPLIT)).any():
        notes.append(f"adj_close falls against close on {some(rows.date[slips])}, which counts as a loss.")
    if dividend is not None:
        change = np.append(1.0, (adj_close / close)[1:] / (adj_close / close)[:-1])
        left = change / np.maximum(implied, 1) * (1 - paid / previous)
        if (unused := left > SMALLEST_REVERSE_SPLIT).any():
            notes.append(
                f"adj_close shows an event on {some(rows.date[unused])} that the other columns lack, so it "
                "is not applied."
            )
    return paid, implied


def _check_jumps(rows: _Rows, dividend: Floats, split: Floats, symbol: str, declared: Declared) -> None:
    open_, high, low, close, volume = (rows.columns[name] for name in (*PRICES, "volume"))
    gap = _gap(rows)
    gap[1:] *= split[1:] / (1 - dividend[1:] / close[:-1])
    for row in np.flatnonzero(np.abs(np.log(gap)) > np.log(1.4)):
        date = rows.date[row]
        if date.item() in declared.real_moves:
            continue
        if looks_like_split(gap[row], high[row] / low[row], volume[: row + 1]):
            ratio = close[row - 1] / open_[row]
            if dividend[row] and abs(np.log(ratio / split[row])) < np.log(1.4):
                raise InputError(
                    f"{rows.place(int(row))}: a dividend of {dividend[row]:.10g} does not fit prices of "
                    f"{close[row - 1]:.10g} and {open_[row]:.10g}. Give it per share, in the prices' unit."
                )
            guess = round(ratio) if ratio > 1.6 else 1.5 if ratio > 1 else 1 / round(1 / ratio)
            key = json.dumps(symbol, ensure_ascii=False)
            explained = (
                "no split is recorded" if split[row] == 1 else f"a split of {split[row]:g} does not fit"
            )
            raise InputError(
                f"{rows.place(int(row))}: the price jumps from {close[row - 1]:.10g} to {open_[row]:.10g}, "
                f"and {explained}. For a split, give the new shares for each old one in a `split` column, or "
                f"under [reading] in config.toml as splits.{key}.{date} = {guess:.10g}; for a real move, put "
                f"real_moves.{key} = [{date}] there."
            )
