"""Yahoo Finance through yfinance, with its rescaling for splits undone."""

import datetime as dt
import re

import numpy as np
import pandas as pd

from brokers.corporate_actions import Floats
from brokers.errors import InputError
from brokers.feeds.services.feed import BusyError, Feed, FeedError, Listing, coin_listing
from brokers.feeds.services.taiwan import market_of
from brokers.folders import cache_folder

PRICES = ["open", "high", "low", "close"]
DELAY = dt.timedelta(minutes=30)  # Quotes run late, and a closing auction takes time to show.
LEAD_IN = dt.timedelta(days=14)
THROTTLED_WAIT = 30
CLEAR_SPLIT = 1.5
US_INDICES = ("^GSPC", "^DJI", "^IXIC", "^NDX", "^RUT")
CURRENCIES = {
    **dict.fromkeys(("AS", "BR", "DE", "F", "HE", "IR", "LS", "MC", "MI", "PA", "VI"), "EUR"),
    "AX": "AUD",
    "BO": "INR",
    "HK": "HKD",
    "KQ": "KRW",
    "KS": "KRW",
    "L": "GBp",
    "NS": "INR",
    "SA": "BRL",
    "SS": "CNY",
    "ST": "SEK",
    "SW": "CHF",
    "SZ": "CNY",
    "T": "JPY",
    "TO": "CAD",
}
COIN_PAIR = re.compile(r"[A-Z0-9]+-(USDT?|USDC|EUR|GBP|JPY|CAD|AUD|CHF|CNY|INR|KRW|TWD|BRL|BTC|ETH)")


class Yahoo(Feed):
    def listing(self, symbol: str) -> Listing:
        # yfinance puts the symbol into a URL's path as it is.
        if not re.fullmatch(r"\^?[A-Z0-9][A-Z0-9.=&-]{0,29}", ticker := symbol.upper()):
            raise InputError(f"'{symbol}' is not a Yahoo symbol. Write it as in SPY, 0050.TW or BTC-USD.")
        code, dot, suffix = ticker.rpartition(".")
        if pair := COIN_PAIR.fullmatch(ticker):
            return coin_listing(ticker, pair[1], DELAY)
        if (dot and suffix in ("TW", "TWO")) or ticker == "^TWII":
            final = dt.timedelta(hours=14) + DELAY
            return Listing(ticker, market_of(code), timezone="Asia/Taipei", final_after=final, weekends=False)
        if ticker in US_INDICES or not set(ticker) & set(".=^"):
            final = dt.timedelta(hours=16) + DELAY
            return Listing(ticker, "us", timezone="America/New_York", final_after=final, weekends=False)
        note = f"Swanwick does not know the costs and hours of {ticker}'s market. Set them in config.toml."
        return Listing(ticker, currency=CURRENCIES.get(suffix, "") if dot else "", notes=(note,))

    def fetch(self, symbol: str, first: dt.date, last: dt.date) -> pd.DataFrame:
        """Ask for everything up to today, since undoing the rescaling takes every later split."""
        self.network.progress(f"yahoo:{symbol}")
        start = max(first - LEAD_IN, self.earliest)
        history = self.network.retry(lambda: download(symbol, start, self.network.timeout))
        if history.empty:
            raise FeedError(f"Yahoo sent no bars for {symbol}")
        return _as_traded(history).loc[pd.Timestamp(first) :]


def download(symbol: str, start: dt.date, timeout: float) -> pd.DataFrame:
    """Return yfinance's table of a symbol from a date on. This is the only code that calls yfinance."""
    import yfinance
    from yfinance.exceptions import YFRateLimitError, YFTickerMissingError

    yfinance.set_tz_cache_location(str(cache_folder() / "yfinance"))
    yfinance.config.debug.hide_exceptions = False  # Or else a failure comes back as an empty table.
    try:
        return yfinance.Ticker(symbol).history(start=str(start), auto_adjust=False, timeout=timeout)
    except YFRateLimitError:
        raise BusyError("Yahoo is turning requests away", THROTTLED_WAIT) from None
    except YFTickerMissingError:
        raise FeedError(f"Yahoo has no prices for {symbol}, which may be misspelled or delisted") from None
    except Exception as error:  # Whatever its HTTP library or its parsing raised.
        raise BusyError(f"Yahoo could not be reached ({type(error).__name__})") from None


def _as_traded(history: pd.DataFrame) -> pd.DataFrame:
    table = history.rename(columns=str.lower).set_axis(history.index.tz_localize(None).normalize())
    bars = table[[*PRICES, "volume"]].astype(float)
    # Yahoo fills halts and closures with the last close.
    filler = (bars["volume"] == 0) & bars[PRICES].eq(bars["close"].ffill().shift(), axis=0).all(axis=1)
    bars.loc[filler | (bars[PRICES] <= 0).any(axis=1), PRICES] = np.nan

    split = table["stock splits"].fillna(0).replace(0, 1).to_numpy(dtype=float)
    applied = np.where(_left_unscaled(bars, split), 1, split)
    later = np.cumprod(applied[::-1])[::-1] / applied
    bars[PRICES] = _without_noise(bars[PRICES].to_numpy() * later[:, None])
    bars["volume"] = (bars["volume"] / later).round()
    # A fund's capital gains are left out: Yahoo often counts them in the dividend as well.
    bars["dividend"] = _without_noise(table["dividends"].fillna(0).to_numpy(dtype=float) * later * split)
    bars["split"] = split
    return bars


def _left_unscaled(bars: pd.DataFrame, split: Floats) -> pd.Series:
    """Mark the splits that Yahoo has reported but not yet applied, which still show as a jump."""
    gap, size = np.log(bars["close"].ffill().shift() / bars["open"].bfill()), np.log(split)
    return (np.abs(size) >= np.log(CLEAR_SPLIT)) & (np.abs(gap - size) < np.abs(gap))


def _without_noise(values: Floats) -> Floats:
    """Keep the seven digits that Yahoo's 32-bit numbers hold, so that 47.56999969 is 47.57 again."""
    return np.array([float(f"{value:.7g}") for value in values.flat]).reshape(values.shape)
