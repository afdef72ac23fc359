"""Joining a service's reply to stored bars, so that nothing handed out changes and no jump is invented."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brokers.corporate_actions import SMALLEST_SPLIT
from brokers.feeds.services.feed import FeedError, share_ratio
from brokers.feeds.store import Series
from brokers.prices import COLUMNS

PRICES = ["open", "high", "low", "close"]
WAIT_FOR_PRICES = pd.Timedelta(days=5)
REPLACEABLE = dt.timedelta(days=30)
FURTHEST_MOVE = pd.Timedelta(days=14)  # An equal dividend stored this recently is the same one, redated.
SMALLEST_RESCALING = 0.002
NOTABLE_REVISION = 0.005


@dataclass(frozen=True, eq=False)
class Reply:
    """A download's finished bars, and what is unusual about any of their days."""

    service: str
    bars: pd.DataFrame
    notes: dict[dt.date, str]


def finished_bars(service: str, table: pd.DataFrame, first: dt.date, finished: dt.date) -> Reply:
    """Return the rows of a feed's table that are fit to store.

    A recent day that traded but has no prices yet holds back the days after it too, since a bar cannot be
    put in later behind ones that have been traded on.
    """
    dates = pd.DatetimeIndex(table.index).tz_localize(None).normalize().as_unit("s").rename("date")
    rows = table[PRICES].set_axis(dates).astype(float)
    for name, blank in (("volume", np.nan), ("dividend", 0.0), ("split", 1.0)):
        rows[name] = table[name].astype(float).fillna(blank).to_numpy() if name in table else blank
    rows["split"] = rows["split"].replace(0, 1)
    rows = rows[~rows.reset_index().duplicated().to_numpy()].sort_index(kind="stable")
    rows = rows.loc[pd.Timestamp(first) : pd.Timestamp(finished)]
    if rows.index.has_duplicates:
        raise FeedError(f"{service} sent two different bars for {rows.index[rows.index.duplicated()][0]:%F}")

    priced = np.isfinite(rows[PRICES]).all(axis=1)
    late = rows.index[~priced & (rows["volume"] > 0)]
    if len(awaited := late[late > pd.Timestamp(finished) - WAIT_FOR_PRICES]):
        priced &= rows.index < awaited[0]
    bars = rows[priced].copy()
    for date, row in rows[~priced & ((rows["dividend"] != 0) | (rows["split"] != 1))][::-1].iterrows():
        if (place := bars.index.searchsorted(date)) < len(bars):
            day = bars.index[place]
            bars.loc[day, "dividend"] = row["dividend"] + bars.loc[day, "dividend"] * row["split"]
            bars.loc[day, "split"] *= row["split"]
    notes = {day.date(): f"{service} had volume but no prices for the day, so it has no bar." for day in late}
    return Reply(service, bars[list(COLUMNS)], notes)


def fixed_part(series: Series) -> pd.DataFrame:
    """Return the bars that stay whatever a service says next.

    Recent bars that were never handed out are not among them, so a bar that the checks refused is replaced
    once the service corrects it.
    """
    cut = max(series.used_until or series.first, series.last - REPLACEABLE)
    return series.between(series.first, cut)


def append(series: Series, reply: Reply) -> Series:
    """Return a series with a reply's later bars added. What changed in the past is booked on the first."""
    kept, fresh = fixed_part(series), reply.bars
    shared, last = kept.index.intersection(fresh.index), kept.index[-1]
    new = fresh[fresh.index > last].copy()
    if len(shared) == 0 and not fresh.empty and fresh.index[-1] < kept.index[0]:
        return series
    if len(shared) == 0:
        raise _no_join(reply, last)
    if new.empty:
        return series

    before, now = (_in_last_shares(bars.loc[shared[0] : last]) for bars in (kept, fresh))
    ratio = _rescaling(before.loc[shared[-2:]], now.loc[shared[-2:]])
    day, booked = new.index[0], []
    if ratio != 1:
        new.loc[day, ["dividend", "split"]] *= ratio
        booked.append(
            f"{reply.service} rescaled its past without reporting a split. A split of {ratio:.6g} for 1 is "
            "booked on this day, the first after the stored bars; the real ex-date may be later."
        )
    late = _late_split(kept.loc[shared[0] : last], fresh.loc[shared[0] : last], ratio)
    owed = now["dividend"].sum() * ratio * late - before["dividend"].sum()
    just_before = kept.loc[kept.index >= shared[0] - FURTHEST_MOVE, "dividend"].loc[: shared[0]].iloc[:-1]
    if owed > 1e-4 * kept["close"].iloc[-1] and not np.isclose(just_before, owed, rtol=0.01, atol=0).any():
        new.loc[day, "dividend"] += owed
        booked.append(f"{reply.service} reported a dividend of {owed:.6g} late, so it is paid on this day.")
    elif owed < 0 and len(moved := new.index[np.isclose(new["dividend"], -owed, rtol=0.01, atol=0)]):
        new.loc[moved[0], "dividend"] = 0
        booked.append(f"{reply.service} moved a dividend to {moved[0]:%F}. It was paid, and is not again.")

    if late != 1:
        # The checks would take a large split on a day without a jump for one already allowed for.
        small = max(late, 1 / late) < SMALLEST_SPLIT
        new.loc[day, ["dividend", "split"]] *= late if small else 1
        outcome = "so it is booked on this day" if small else "which `swanwick data fetch --afresh` takes in"
        booked.append(f"{reply.service} reported a split of {late:.6g} for 1 late, {outcome}.")

    # A split that is booked on another day than the service's changes one of these, and a revision both.
    changes = now["close"] * ratio / before["close"], fresh["close"] * ratio / kept.loc[shared, "close"]
    revised = ((changes[0] - 1).abs() > NOTABLE_REVISION) & ((changes[1] - 1).abs() > NOTABLE_REVISION)
    revision = f"{reply.service} has since changed this day's close. The stored bar is kept."
    notes = {date.date(): revision for date in revised.index[revised]}
    addition = f"{reply.service} has since added a bar for this day, too late for it to be stored."
    notes |= {date.date(): addition for date in now.index.difference(before.index)}
    notes |= {date: note for date, note in series.notes.items() if date <= last.date()}
    notes |= {date: note for date, note in reply.notes.items() if date > last.date()}
    if booked:
        notes[day.date()] = " ".join(booked)
    return replace(series, bars=pd.concat([kept, new]), notes=notes)


def prepend(series: Series, reply: Reply, asked_from: dt.date) -> Series:
    """Return a series with a reply's earlier bars added, on the scale of the stored ones."""
    first, fresh = series.bars.index[0], reply.bars
    earlier = fresh[fresh.index < first].copy()
    if fresh.empty or (len(earlier) and first not in fresh.index):
        raise _no_join(reply, first)
    bars = series.bars.copy()
    if len(earlier):
        ratio = _rescaling(bars.loc[[first]], fresh.loc[[first]])
        earlier[[*PRICES, "dividend"]] *= ratio
        earlier["volume"] /= ratio
        # An event during a halt just before the first stored bar was out of sight until now.
        if bars.loc[first, "dividend"] == 0 and bars.loc[first, "split"] == 1:
            bars.loc[first, ["dividend", "split"]] = fresh.loc[first, ["dividend", "split"]] * [ratio, 1]
        bars = pd.concat([earlier, bars])
    notes = {date: note for date, note in reply.notes.items() if date < series.first} | dict(series.notes)
    return replace(series, bars=bars, asked_from=min(asked_from, series.asked_from), notes=notes)


def _no_join(reply: Reply, day: pd.Timestamp) -> FeedError:
    if reply.bars.empty:
        return FeedError(f"{reply.service} sent no bars, not even those that are stored")
    return FeedError(
        f"{reply.service} sent nothing that joins on to the stored bar of {day:%F} "
        "(if that lasts, `swanwick data fetch --afresh` starts over)"
    )


def _in_last_shares(bars: pd.DataFrame) -> pd.DataFrame:
    """Return prices and dividends per share as shares stand on the last of these days."""
    from_here = bars["split"][::-1].cumprod()[::-1]
    return bars[PRICES].div(from_here / bars["split"], axis=0).assign(dividend=bars["dividend"] / from_here)


def _late_split(kept: pd.DataFrame, fresh: pd.DataFrame, ratio: float) -> float:
    """Return the split that a service now reports on a stored day, and that no later bar makes up for."""
    late = float(fresh["split"].iloc[1:].drop(kept.index[kept["split"] != 1], errors="ignore").prod())
    measured = _rescaling(_in_last_shares(kept).head(1), _in_last_shares(fresh).head(1)) / ratio
    return late if abs(measured - late) < abs(late - 1) / 4 else 1


def _rescaling(stored: pd.DataFrame, fresh: pd.DataFrame) -> float:
    """Return what a service has divided the same bars by. Prices that moved unalike were merely revised."""
    with np.errstate(divide="ignore", invalid="ignore"):
        moves = np.log(stored[PRICES].to_numpy() / fresh[PRICES].to_numpy())
    move = float(np.median(moves))
    if not (abs(move) > SMALLEST_RESCALING and np.ptp(moves) < abs(move) / 4):
        return 1
    return share_ratio(float(np.exp(move)))
