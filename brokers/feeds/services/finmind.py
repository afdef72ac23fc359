"""FinMind: Taiwan's listed and over-the-counter prices as traded, with their dividends and splits."""

import datetime as dt
import os
from typing import Any

import pandas as pd

from brokers.errors import InputError
from brokers.feeds.services.feed import BusyError, Feed, Listing, base_url
from brokers.feeds.services.taiwan import Reference, bars_with_events, is_etf, pays_only_cash, taiwan_listing
from brokers.feeds.services.web import check_status, get_json

HOST = "https://api.finmindtrade.com"
TOKEN = "FINMIND_TOKEN"


class FinMind(Feed):
    earliest = dt.date(1994, 10, 1)

    def listing(self, symbol: str) -> Listing:
        return taiwan_listing(symbol)

    def fetch(self, symbol: str, first: dt.date, last: dt.date) -> pd.DataFrame:
        def dataset(name: str) -> list[dict[str, Any]]:
            query = {"dataset": name, "data_id": symbol, "start_date": str(first), "end_date": str(last)}
            self.network.progress(f"finmind:{symbol} {name}")
            rows = self.network.retry(lambda: self._request(query))
            dated = [row | {"date": dt.date.fromisoformat(row["date"])} for row in rows]
            return [row for row in dated if row["stock_id"] == symbol and first <= row["date"] <= last]

        bars = [
            (row["date"], row["open"], row["max"], row["min"], row["close"], row["Trading_Volume"])
            for row in dataset("TaiwanStockPrice")
            if row["close"] != 0  # A day without a price, though odd lots may have given it volume.
        ]
        if not bars:
            return bars_with_events([], [])
        events = []
        for row in dataset("TaiwanStockDividendResult"):
            cash = row["stock_and_cache_dividend"] if pays_only_cash(row["stock_or_cache_dividend"]) else 0
            events.append(Reference(row["date"], row["before_price"], row["after_price"], cash))
        for row in dataset("TaiwanStockSplitPrice"):
            events.append(Reference(row["date"], row["before_price"], row["after_price"]))
        for row in [] if is_etf(symbol) else dataset("TaiwanStockCapitalReductionReferencePrice"):
            before, after = row["ClosingPriceonTheLastTradingDay"], row["PostReductionReferencePrice"]
            events.append(Reference(row["date"], before, after))
        return bars_with_events(bars, events)

    def _request(self, query: dict[str, str]) -> list[dict[str, Any]]:
        url = f"{base_url(self.name) or HOST}/api/v4/data"
        body = get_json("FinMind", url, query, self.network.timeout, _authorization())
        check_status("FinMind", int(body.get("status", 200)))
        if not isinstance(rows := body.get("data"), list):
            raise BusyError("FinMind sent a reply without data")
        return rows


def _authorization() -> dict[str, str]:
    token = os.environ.get(TOKEN, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN} holds characters that no token has. Copy it again, or unset it.")
    return {"Authorization": f"Bearer {token}"} if token else {}
