"""Reading an account's sources, and joining their new bars to the stored ones, which never change."""

import datetime as dt
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bot.paper.charter import Charter, Series
from bot.paper.timetable import WRITING_SECONDS
from brokers.corporate_actions import implied_actions
from brokers.errors import InputError
from brokers.feeds import load
from brokers.prices import COLUMNS, Prices
from brokers.quality import PRICES, UnfinishedBarError

OUTAGE = " was not updated: "  # The note with which a failed service's stored bars come.
RESCALING_BARS = 3
TEXT_FILES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True, eq=False)
class Supply:
    """A source's finished bars. `trouble` says why there may be more than it shows."""

    prices: Prices
    trouble: str = ""


def read_supply(charter: Charter, series: Series, now: dt.datetime, until: dt.date | None = None) -> Supply:
    """Read a source past `until` if possible, since a later bar shows that a missing one will not come."""

    def read(last: dt.date | None) -> Supply:
        try:
            prices = load(series.source, series.market, charter.reading, last, now)
            return Supply(prices, next((note for note in prices.notes if OUTAGE in note), ""))
        except UnfinishedBarError as error:
            if error.until is None:
                raise
            return Supply(load(series.source, series.market, charter.reading, error.until, now), str(error))

    if series.file and not series.file.is_file():
        raise InputError(
            f"{series.file} has gone. Put it back, or give its new place to `swanwick paper adopt`."
        )
    # Looked at before and after, since a writer may start or finish a line while the file is read.
    cut = _being_written(series, now)
    try:
        supply = read(None)
    except InputError as error:
        if until is not None:
            return read(until)
        if "config.toml" in str(error):
            raise InputError(f"{error} After editing the config, run `swanwick paper adopt`.") from error
        raise
    if (cut or _being_written(series, now)) and not supply.trouble:
        trouble = (
            f"The last line of {series.file} has no line end, so it may be half written. "
            "End the line, or step again once the file has rested for a minute."
        )
        return Supply(supply.prices.head(len(supply.prices) - 1), trouble)
    return supply


def ends_line(file: Path) -> bool:
    """Tell whether a file is text whose last line has a line end."""
    if file.suffix.lower() not in TEXT_FILES or file.stat().st_size < 2:
        return False
    with file.open("rb") as stream:
        stream.seek(-2, os.SEEK_END)
        return stream.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _being_written(series: Series, now: dt.datetime) -> bool:
    """A line cut inside its last number reads as a bar, and only the missing line end gives it away."""
    if series.file is None or not series.line_ended or ends_line(series.file):
        return False
    return now.timestamp() - series.file.stat().st_mtime < WRITING_SECONDS


def joined(series: Series, stored: Prices, supply: Supply, closed: NDArray[np.bool_]) -> tuple[Prices, str]:
    """Return the stored bars and the source's later ones, with a remark if they had to be fitted together.

    `closed` marks the source's bars whose day has been handled. Those that were not there in time stay out,
    but their dividends and splits move to the next bar, so that they cause no false loss.
    """
    fresh = supply.prices
    after = int(np.searchsorted(fresh.date, stored.date[-1], side="right")) if len(stored) else 0
    if len(stored) and not (after and fresh.date[after - 1] == stored.date[-1]):
        if supply.trouble and np.array_equal(
            fresh.date[-1:], stored.date[-2:-1]
        ):  # That row is being rewritten.
            return stored, ""
        raise InputError(
            f"{series.address} no longer has the bar of {stored.date[-1]}, which the account has used, "
            "so it may have been cut short. Restore its rows up to that date. The books are intact."
        )
    first = max(after, int(closed.sum()))
    if first == len(fresh):
        return stored, ""
    new = {name: getattr(fresh, name)[first:].copy() for name in ("date", *COLUMNS)}
    events = [(fresh.dividend[row], fresh.split[row]) for row in range(after, first + 1)]
    remarks = []
    if any(event != (0, 1) for event in events[:-1]):
        remarks.append("The dividend or split of a bar that came too late is applied on this day.")
    dividend, split = _rescaling(stored, fresh, float(fresh.split[after:].prod()))
    if split != 1 or (dividend and not fresh.dividend[after:].any()):
        events.insert(0, (dividend, split))
        event = f"a split of {split:g}" if split != 1 else f"a dividend of {dividend:.6g}"
        remarks.append(f"The source rescaled its earlier prices, which is taken as {event}.")
    if remarks:
        paid, ratios = np.array(events).T
        new["dividend"][0], new["split"][0] = paid @ np.cumprod(np.append(1, ratios[:-1])), ratios.prod()
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(stored, name), values]) for name, values in new.items()
    }
    return replace(stored, **columns), " ".join(remarks)


def _rescaling(stored: Prices, fresh: Prices, stated: float) -> tuple[float, float]:
    """Return the dividend or split for which a source has adjusted its history, if it has.

    A correction changes a price or two. An adjustment changes all of the last bars by one ratio.
    A split that its new bars state, `stated`, is booked with them and so is not returned.
    """
    _, ours, theirs = np.intersect1d(stored.date[-RESCALING_BARS:], fresh.date, return_indices=True)
    ours += max(0, len(stored) - RESCALING_BARS)
    events = np.flatnonzero((stored.dividend > 0) | (stored.split != 1))
    since_event = ours >= events.max(initial=0)
    if not since_event.any():
        return 0.0, 1.0
    ours, theirs = ours[since_event], theirs[since_event]
    logs = np.log([getattr(stored, name)[ours] / getattr(fresh, name)[theirs] for name in PRICES])
    change = np.median(logs)
    if np.ptp(logs) >= min(0.02, abs(change) / 2) or abs(change - np.log(stated)) < abs(np.log(stated)) / 2:
        return 0.0, 1.0
    then, now = stored.close[ours[-1]], fresh.close[theirs[-1]]
    dividends, splits = implied_actions(np.array([then, now]), np.array([now, now]), None, None)
    return float(dividends[1]), float(splits[1])


def revisions(stored: Prices, fresh: Prices, closed: NDArray[np.bool_]) -> list[tuple[dt.date, str]]:
    """Return each date on which a source now differs from what the account saw, and how."""
    if not len(fresh):
        return []
    _, ours, theirs = np.intersect1d(stored.date, fresh.date, return_indices=True)
    found: dict[dt.date, list[str]] = {}
    for name in COLUMNS:
        seen, now = getattr(stored, name)[ours], getattr(fresh, name)[theirs]
        differs = ~np.isclose(seen, now, rtol=1e-9, atol=0, equal_nan=True)
        if name in ("dividend", "split"):
            differs &= theirs > 0  # A source that keeps a window cannot imply its first row's events.
        for row in np.flatnonzero(differs):
            change = f"{name} {seen[row]:.10g} is now {now[row]:.10g}"
            found.setdefault(stored.date[ours[row]].item(), []).append(change)
    for date in np.setdiff1d(stored.date[stored.date >= fresh.date[0]], fresh.date).tolist():
        found[date] = ["the source no longer has this bar"]
    for date in np.setdiff1d(fresh.date[closed], stored.date).tolist():
        found[date] = ["this bar turned up after its day was handled, and was not used"]
    return [(date, ", ".join(changes)) for date, changes in sorted(found.items())]
