import subprocess
import sys
from pathlib import Path

import pytest

from brokers.errors import InputError
from brokers.feeds import sources

PLUG_IN = """
import pandas as pd
from brokers.feeds.services import Feed, Listing

class Steady(Feed):
    def listing(self, symbol):
        return Listing(symbol, market="us")

    def fetch(self, symbol, first, last):
        days = pd.bdate_range("2024-03-04", "2024-03-08")
        return pd.DataFrame({"open": 10, "high": 11, "low": 9, "close": 10}, days)
"""


@pytest.mark.parametrize(
    ("data", "address", "market"),
    [
        ("yahoo:spy", "yahoo:SPY", "us"),
        ("Yahoo:BRK-B", "yahoo:BRK-B", "us"),
        ("yahoo:0050.TW", "yahoo:0050.TW", "tw-etf"),
        ("yahoo:6488.TWO", "yahoo:6488.TWO", "tw-stock"),
        ("yahoo:BTC-USD", "yahoo:BTC-USD", "crypto"),
        ("yahoo:^GSPC", "yahoo:^GSPC", "us"),
        ("yahoo:^N225", "yahoo:^N225", None),
        ("yahoo:EURUSD=X", "yahoo:EURUSD=X", None),
        ("yahoo:WSU.DE", "yahoo:WSU.DE", None),
        ("twse:00631l", "twse:00631L", "tw-etf"),
        ("twse:2330.TW@2020", "twse:2330@2020-01-01", "tw-stock"),
        ("finmind:0050", "finmind:0050", "tw-etf"),
        ("binance:btc-usdt", "binance:BTC/USDT", "crypto"),
    ],
)
def test_a_symbol_implies_its_market_without_any_request(server, yahoo, data, address, market):
    (source,) = sources(data)
    assert (source.address, source.implied_market) == (address, market)
    assert sources(source.address) == [source]
    assert server.requests == yahoo.starts == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("yaho:SPY", "Did you mean 'yahoo'"),
        ("binanse:BTC/USDT", "Did you mean 'binance'"),
        ("http://127.0.0.1/prices.csv", "Download the file"),
        ("yahoo:", "not a Yahoo symbol"),
        ("yahoo:A/../B?x=1", "not a Yahoo symbol"),
        ("twse:50", "0050"),
        ("finmind:0050&dataset=x", "not a Taiwan security code"),
        ("binance:BTCUSDT", "BTC/USDT"),
        ("binance:BTC/USDT:USDT", "not a spot pair"),
        ("yahoo:SPY@yesterday", "not a date"),
        ("C:\\prices\\absent.csv", "no file"),
    ],
)
def test_a_mistyped_address_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        sources(data)


def test_a_market_that_swanwick_lacks_is_named_and_keeps_its_currency(yahoo, get):
    yahoo.show([34, 35], zone="Europe/Berlin")
    prices = get("yahoo:WSU.DE", "2024-03-06 12:00")
    assert (prices.market.name, prices.market.currency) == ("generic", "EUR")
    assert "does not know the costs" in prices.notes[0]


def test_dates_that_can_hold_no_bar_are_refused_without_a_request(server, get):
    with pytest.raises(InputError, match="begins on 2010-01-04"):
        get("twse:0050", "2024-03-06 12:00", until="2009-12-31")
    with pytest.raises(InputError, match="no finished bar"):
        get("twse:0050@2030", "2024-03-06 12:00")
    assert server.requests == []


def test_a_base_url_that_is_no_address_is_named(get, monkeypatch):
    monkeypatch.setenv("SWANWICK_FINMIND_URL", "127.0.0.1")
    with pytest.raises(InputError, match="SWANWICK_FINMIND_URL"):
        get("finmind:0050", "2024-03-06 12:00")


def test_an_installed_package_adds_a_feed(tmp_path, monkeypatch, get):
    (tmp_path / "steady_feed.py").write_text(PLUG_IN)
    (info := tmp_path / "steady-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: steady\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[swanwick.feeds]\nsteady = steady_feed:Steady\nbroken = absent:Feed\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    prices = get("steady:it's/../a;name", "2024-03-07 12:00")
    assert (prices.symbol, prices.market.name, prices.close.tolist()) == ("it's/../a;name", "us", [10] * 3)
    with pytest.raises(InputError, match=r"'broken' \(absent:Feed\) cannot be loaded"):
        sources("broken:X")


def test_reading_a_file_imports_no_client_library():
    Path("x.csv").write_text("date,open,high,low,close\n2024-03-04,10,11,9,10\n")
    script = """
import sys
from brokers.feeds import DataSettings, load, sources
from brokers.markets import GENERIC
assert len(load(sources("x.csv")[0], GENERIC, DataSettings())) == 1
print(*{"ccxt", "httpx", "yfinance"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
