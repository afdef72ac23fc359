"""The technical indicators of the LSTM paper, by Taiwanese custom. Each value uses no later day."""

from typing import NamedTuple

import numpy as np
import talib
from numpy.typing import NDArray

Floats = NDArray[np.float64]

KD_DAYS = 9
RSI_DAYS = 6
VOLATILITY_DAYS = 30
INPUTS = 14
LOOKBACK = 33  # Days before all 14 inputs exist: MACD smooths a 26-day average over 9 more.


class Series(NamedTuple):
    """One symbol's history, oldest first."""

    high: Floats
    low: Floats
    close: Floats
    volume: Floats


def smooth(values: Floats, days: int, start: float) -> Floats:
    """Move from `start` toward each value by one part in `days`."""
    span = 2 * days - 1  # TA-Lib seeds its average with the mean of the first span.
    return talib.EMA(np.concatenate([np.full(span, start), values]), span)[span:]


def _highest(values: Floats, days: int) -> Floats:
    return talib.MAX(np.concatenate([np.full(days - 1, values[0]), values]), days)[days - 1 :]


def _percent(part: Floats, whole: Floats) -> Floats:
    """Return a part in percent, or the neutral 50 where prices did not move at all."""
    return np.asarray(np.divide(100 * part, whole, out=np.full(len(part), 50.0), where=whole > 0))


def place_in_range(series: Series, days: int) -> Floats:
    """Return where the close lies between the recent low (0) and high (100): the RSV."""
    lowest = -_highest(-series.low, days)
    return _percent(series.close - lowest, _highest(series.high, days) - lowest)


def stochastic(series: Series) -> tuple[Floats, Floats]:
    """Return K and D, which smooth the 9-day RSV by thirds from 50."""
    k = smooth(place_in_range(series, KD_DAYS), 3, 50)
    return k, smooth(k, 3, 50)


def _gains_and_moves(close: Floats) -> tuple[Floats, Floats]:
    change = np.diff(close, prepend=close[0])
    return smooth(np.maximum(change, 0), RSI_DAYS, 0), smooth(np.abs(change), RSI_DAYS, 0)


def rsi(close: Floats) -> Floats:
    """Return Wilder's 6-day relative strength index."""
    return _percent(*_gains_and_moves(close))


def oscillators(series: Series) -> Floats:
    """Return each day's K, D and RSI as columns."""
    return np.column_stack([*stochastic(series), rsi(series.close)])


def oscillators_ahead(series: Series, forecasts: Floats) -> Floats:
    """Return the K, D and RSI that the last days would be followed by if their forecasts came true.

    `forecasts` has a row of tomorrow's high, low and close for each of the last days.
    """
    last = slice(len(series.close) - len(forecasts), None)
    high, low, close = forecasts.T
    highest = np.maximum(_highest(series.high, KD_DAYS - 1)[last], high)
    lowest = np.minimum(-_highest(-series.low, KD_DAYS - 1)[last], low)
    k, d = (line[last] for line in stochastic(series))
    k = k + (_percent(close - lowest, highest - lowest) - k) / 3
    gains, moves = (line[last] * (RSI_DAYS - 1) for line in _gains_and_moves(series.close))
    change = close - series.close[last]
    return np.column_stack(
        [k, d + (k - d) / 3, _percent(gains + np.maximum(change, 0), moves + np.abs(change))]
    )


def daily_volatility(close: Floats) -> Floats:
    """Return a 30-day exponential average of the size of log returns, floored so that it can divide."""
    squares = np.diff(np.log(close), prepend=np.log(close[0])) ** 2
    return np.maximum(np.sqrt(talib.EMA(squares, VOLATILITY_DAYS)), 1e-4)


def level_inputs(series: Series, price: Floats) -> Floats:
    """Return the 14 inputs of Table 1 as columns. The first is the price to be forecast."""
    close = series.close
    ma3, ma6, ma12 = (talib.SMA(close, days) for days in (3, 6, 12))
    bias3, bias6 = close / ma3 - 1, close / ma6 - 1
    momentum = talib.MOM(close, 6)
    dif, macd, _ = talib.MACD(close, 12, 26, 9)
    williams = place_in_range(series, 12) - 100
    market = [price, np.nan_to_num(series.volume), *stochastic(series), ma6, ma12, bias6, bias3 - bias6]
    return np.column_stack([*market, rsi(close), williams, momentum, talib.SMA(momentum, 6), macd, dif])


def relative_inputs(series: Series) -> Floats:
    """Return the same 14 inputs free of the price's level and of the day's volatility.

    A network that has learned from these is still within its experience when prices reach a new high.
    """
    close = series.close[:, None]
    inputs = level_inputs(series, series.close)
    inputs[:, 0] = np.diff(np.log(series.close), prepend=np.nan)
    usual = talib.SMA(inputs[:, 1].copy(), 20)
    traded = (inputs[:, 1] > 0) & (usual > 0)
    inputs[:, 1] = np.log(np.divide(inputs[:, 1], usual, out=np.ones(len(usual)), where=traded))
    inputs[:, 4:6] = inputs[:, 4:6] / close - 1
    inputs[:, 10:] /= close
    inputs[:, [0, 4, 5, 6, 7, 10, 11, 12, 13]] /= daily_volatility(series.close)[:, None]
    return inputs
