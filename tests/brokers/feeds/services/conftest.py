"""Stand-ins for the price services: loopback servers, and a stub where yfinance is called."""

import datetime as dt
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
import pytest

from brokers.feeds import DataSettings, Network, load, sources
from brokers.feeds.services import yahoo as yahoo_feed
from brokers.markets import MARKETS


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        server.requests.append((url.path, query))
        server.headers = self.headers
        reply = server.trouble(url.path, query)
        if reply is None:
            reply = server.answer(url.path, query)
        if reply == "hang":
            server.finished.wait()
        if reply in ("drop", "hang"):
            return
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Replies with `answer(path, query)`, unless `trouble` has something worse.

    A reply is a body, a tuple of status, body and headers, "drop" or "hang".
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.finished = threading.Event()
        self.answer = lambda path, query: (404, "", {})
        self.trouble = lambda path, query: None

    def fail(self, *replies, when=""):
        """Give these replies, once each, to the next requests whose path or query holds `when`."""
        left = list(replies)
        self.trouble = lambda path, query: left.pop(0) if left and when in f"{path}{query}" else None

    def go_down(self, reply="drop", when=""):
        self.trouble = lambda path, query: reply if when in f"{path}{query}" else None


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A loopback server that stands where every service would."""
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("TWSE", "FINMIND", "BINANCE", "KRAKEN"):
            monkeypatch.setenv(f"SWANWICK_{name}_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("FINMIND_TOKEN", raising=False)
        monkeypatch.delenv("SWANWICK_OFFLINE", raising=False)
        yield server
        server.finished.set()
        server.shutdown()


class YahooStub:
    def __init__(self):
        self.starts = []
        self.errors = []
        self.table = pd.DataFrame()

    def show(self, closes, start="2024-03-04", dividends=(), splits=(), zone="America/New_York"):
        """Serve these closes on consecutive weekdays, in the shape of yfinance's `history`."""
        close = pd.Series(closes, pd.bdate_range(start, periods=len(closes), tz=zone), dtype=float)
        prices = {
            "Open": close,
            "High": close * 1.01,
            "Low": close * 0.99,
            "Close": close,
            "Adj Close": close,
        }
        self.table = pd.DataFrame(prices).astype("float32").astype(float)
        self.table = self.table.assign(**{"Volume": 1000, "Dividends": 0.0, "Stock Splits": 0.0})
        for column, events in (("Dividends", dividends), ("Stock Splits", splits)):
            for date, amount in dict(events).items():
                self.table.loc[date, column] = amount

    def __call__(self, symbol, start, timeout):
        self.starts.append(start)
        if self.errors:
            raise self.errors.pop(0)
        return self.table if self.table.empty else self.table[self.table.index.date >= start]


@pytest.fixture(autouse=True)
def yahoo(monkeypatch):
    stub = YahooStub()
    stub.real_download = yahoo_feed.download
    monkeypatch.setattr(yahoo_feed, "download", stub)
    return stub


@pytest.fixture
def pauses():
    """The seconds that the product would have slept."""
    return []


@pytest.fixture
def network(pauses):
    def at(now, timeout=5):
        instant = dt.datetime.fromisoformat(now).replace(tzinfo=dt.UTC)
        return Network(now=lambda: instant, sleep=pauses.append, timeout=timeout)

    return at


@pytest.fixture
def get(network):
    """Load DATA at a moment in UTC, as a backtest or the daemon does."""

    def get(data, now, until=None, timeout=5, **settings):
        (source,) = sources(data)
        market = MARKETS[source.implied_market or "generic"]
        last = until and dt.date.fromisoformat(until)
        return load(source, market, DataSettings(**settings), last, network=network(now, timeout))

    return get
