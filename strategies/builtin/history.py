"""A signal's bars, as the models take them."""

from models.indicators import Series
from strategies import Bars


def series_of(bars: Bars) -> Series:
    return Series(bars.high, bars.low, bars.close, bars.volume)
