"""Dividends and splits: reading them out of adjusted closes, and adjusting prices forward for them."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ROUNDING_NOISE = 1e-4
SMALLEST_SPLIT = 1.2
SMALLEST_REVERSE_SPLIT = 1.03

# No share opens this far from its last close, either way, without leaving signs of a panic.
SPLIT_SIZED = 1.8
BEYOND_BELIEF = 9
USUAL_DAYS = 20
PANIC_TURNOVER = 3
PANIC_RANGE = 1.08


@dataclass(frozen=True)
class Declared:
    """What the user says happened to one symbol: splits by ex-date, and days whose move was real."""

    splits: Mapping[dt.date, float] = field(default_factory=dict)
    real_moves: Sequence[dt.date] = ()


def implied_actions(
    close: Floats, adj_close: Floats, dividend: Floats | None, split: Floats | None
) -> tuple[Floats, Floats]:
    """Return each day's dividend and split, taking from `adj_close` whichever of them is not given.

    Only the day-to-day change in the ratio of the two closes is read, since its level depends on later
    events. A rise by a simple ratio is a split, and so is any fall. Any other rise is paid as cash, which
    keeps the holder's value whole through a spin-off too. Where the cash is given, a further rise of a
    split's size is a split, whatever its ratio.
    """
    ratio = adj_close / close
    change = np.concatenate([[1.0], ratio[1:] / ratio[:-1]])
    noise = _noise(adj_close)
    dividends = np.zeros(len(close)) if dividend is None else dividend
    splits = np.ones(len(close)) if split is None else split
    for day in np.flatnonzero(np.abs(change - 1) > noise):
        given = splits[day] / (1 - dividends[day] / close[day - 1])
        rest = change[day] / given
        simple = _simple_ratio(rest, 2 * noise[day])
        split_sized = rest * (1 + 2 * noise[day]) >= SMALLEST_SPLIT
        if split is None and simple:
            splits[day] = simple
        elif split is None and (change[day] < 1 or (dividend is not None and split_sized)):
            splits[day] = rest
        elif dividend is None and rest > 1 + noise[day]:
            dividends[day] = close[day - 1] * (1 - 1 / rest)
    return dividends, splits


def forward_adjustment(close: Floats, dividend: Floats, split: Floats) -> Floats:
    """Return the factors that make prices continuous. The first is 1, and no later event changes one."""
    change = np.ones(len(close))
    change[1:] = split[1:] / (1 - dividend[1:] / close[:-1])
    return np.cumprod(change, dtype=np.float64)


def unmoved_by(event: Floats, gap: Floats, smallest: Floats | float) -> NDArray[np.bool_]:
    """Return the days on which an event should have divided the price, and the open shows none of it.

    `gap` is the open over the previous close. An event under `smallest` is lost among ordinary gaps.
    """
    size = np.abs(np.log(event))
    return np.asarray((size >= np.log(smallest)) & (np.abs(np.log(gap)) < size / 3))


def looks_like_split(gap: float, day_range: float, volume: Floats) -> bool:
    """Tell a split from a crash or a takeover, by what was known at that day's close.

    `gap` is the open over the previous close, `day_range` the high over the low, and `volume` ends on the
    day. A split happens overnight, by a simple ratio, and an ordinary day follows. News brings several
    times the usual turnover, and bad news a wide range too.
    """
    size = max(gap, 1 / gap)
    before = volume[-USUAL_DAYS - 1 : -1]
    before = before[before > 0]
    turnover = volume[-1] * min(gap, 1) / np.median(before) if len(before) else np.nan
    wide = day_range >= PANIC_RANGE
    if size < SPLIT_SIZED:
        # Ordinary news moves a price as far as 3-for-2 does, so here the split needs the evidence.
        known_quiet = len(np.unique(before)) > USUAL_DAYS / 2 and turnover < PANIC_TURNOVER and not wide
        return bool(abs(gap * 1.5 - 1) < 0.02 and known_quiet)
    if size >= BEYOND_BELIEF:
        return True
    if np.isnan(turnover):
        return not (wide and abs(size / round(size) - 1) > 0.04 and size < 2.4)
    return not (turnover >= PANIC_TURNOVER and (wide or gap > 1))


def _noise(adj_close: Floats) -> Floats:
    """Return how much of each day's change could be rounding, going by the most decimals seen so far."""
    error = np.zeros(len(adj_close))
    for scale in (1e6, 1e5, 1e4, 1e3, 1e2):
        whole = np.abs(adj_close * scale - np.round(adj_close * scale)) < 1e-6
        error = np.where(np.logical_and.accumulate(whole), 0.5 / scale / adj_close, error)
    both_days = error + np.concatenate([error[:1], error[:-1]])
    return np.asarray(np.maximum(ROUNDING_NOISE, both_days))


def _simple_ratio(change: float, tolerance: float) -> float | None:
    """Return a ratio such as 3-for-2 or 1-for-10 that the change is within the tolerance of, if any."""
    size = max(change, 1 / change)
    nearest = float(Fraction(size).limit_denominator(4))
    if size < SMALLEST_SPLIT or abs(size / nearest - 1) > tolerance:
        return None
    return nearest if change > 1 else 1 / nearest
