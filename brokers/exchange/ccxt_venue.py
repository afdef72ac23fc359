"""Spot orders on an exchange that ccxt knows."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import ccxt

from brokers import codes
from brokers.errors import InputError
from brokers.exchange.settings import ExchangeSettings
from brokers.exchange.venue import Order, Pair, RefusedError, Report, Venue, VenueError
from brokers.feeds.services import BusyError, Network
from brokers.feeds.services.exchanges import moved
from brokers.feeds.services.feed import retry_after

NEEDED = ("spot", "createOrder", "cancelOrder", "fetchBalance", "fetchOpenOrders", "fetchTicker")
ENDED = ("closed", "canceled", "expired", "rejected")
REFUSALS = (ccxt.InvalidOrder, ccxt.InsufficientFunds, ccxt.BadRequest, ccxt.AuthenticationError)
NO_SUCH_LOOKUP = (ccxt.OrderNotFound, ccxt.NotSupported, ccxt.ArgumentsRequired, ccxt.BadRequest)
CLOCK_SLACK = 3600  # Searches begin this many seconds early, since the two clocks may differ.
LONGEST_QUOTE = 200


class CcxtVenue(Venue):
    def __init__(self, settings: ExchangeSettings, network: Network) -> None:
        super().__init__(settings, network)
        # ccxt's own retries would send an order again.
        options = {"defaultType": "spot", "fetchMargins": False, "maxRetriesOnFailure": 0}
        timeout, proxies = int(network.timeout * 1000), not settings.stand_in
        client = getattr(ccxt, self.name)({"timeout": timeout, "trust_env": proxies, "options": options})
        if not all(map(client.has.get, NEEDED)) or client.precisionMode != ccxt.TICK_SIZE:
            raise InputError(f"{self.name} lacks what spot orders need. Use another, such as binance.")
        client.throttle = lambda cost=None: network.sleep(client.rateLimit * (cost or 1) / 1000)
        client.has["fetchCurrencies"] = False
        if isinstance(kinds := client.options.get("fetchMarkets"), dict) and "spot" in kinds.get("types", ()):
            kinds["types"] = ["spot"]
        # Judged on the exchange's own addresses, so that a stand-in cannot pass for a sandbox.
        self.in_sandbox = not settings.real_money and _enter_sandbox(client)
        if settings.stand_in:
            client.urls["api"] = moved(client.urls["api"], settings.stand_in)
        self._status = 0
        client.session.hooks["response"].append(self._note_status)
        self._unsigned = client
        self._keys: list[str] = []

    def pair(self, symbol: str) -> Pair:
        name = re.sub(r"[-_]", "/", symbol.upper())
        market = self._read(self._client.load_markets).get(name)
        if not market or not market["spot"]:
            raise InputError(
                f"{self.name} has no spot pair {name}. Name the data as in {self.name}:BTC/USDT, "
                "or its file as in BTC-USDT.csv."
            )
        precision, amounts = market["precision"], market["limits"]["amount"]
        return Pair(
            name,
            market["base"],
            market["quote"],
            step=precision["amount"] or 1e-8,
            tick=precision["price"] or 1e-8,
            min_quantity=amounts["min"] or 0.0,
            max_quantity=amounts["max"] or 0.0,
            min_value=market["limits"]["cost"]["min"] or 0.0,
            fee_rate=market["taker"] or 0.0,
            active=market["active"] is not False,
        )

    def balances(self) -> Mapping[str, float]:
        totals = self._read(self._client.fetch_balance).get("total") or {}
        return {coin: total or 0.0 for coin, total in totals.items()}

    def price(self, pair: Pair, side: int) -> float:
        ticker = self._read(lambda: self._client.fetch_ticker(pair.symbol))
        if not (price := ticker["ask" if side == codes.BUYING else "bid"] or ticker["last"]):
            raise VenueError(f"{self.name} quotes no price for {pair.symbol}. Try again later.")
        return float(price)

    def send(self, pair: Pair, order: Order) -> Report:
        client, kind, side = self._client, "limit" if order.price else "market", codes.SIDES[order.side]
        terms = {"clientOrderId": order.id}
        if order.price and not order.resting:
            terms["timeInForce"] = "IOC"
        self._status = 0
        try:
            reply = client.create_order(pair.symbol, kind, side, order.quantity, order.price or None, terms)
        except Exception as error:
            # After a server's error the order may have been executed, whatever the reply's text says.
            refused = isinstance(error, REFUSALS) and self._status < 500
            raise (RefusedError if refused else VenueError)(self._quoted(error)) from None
        if not reply["id"]:
            raise VenueError("the reply named no order")
        return _report(reply, reply["trades"] or []) or Report(reply["id"], ended=False)

    def find(self, pair: Pair, order: Order, exchange_id: str) -> Report | None:
        client, since = self._client, int(order.sent_at - CLOCK_SLACK) * 1000

        def look() -> Report | None:
            if (found := self._search(pair, order, exchange_id, since)) is None:
                return None
            if report := _report(found, []):
                return report
            # Binance gives an order's fees only with its trades, which may lag behind it.
            if client.has.get("fetchOrderTrades"):
                trades = client.fetch_order_trades(found["id"], pair.symbol)
            else:
                trades = client.fetch_my_trades(pair.symbol, since)
            if report := _report(found, [trade for trade in trades if trade["order"] == found["id"]]):
                return report
            raise BusyError(f"{self.name} has not yet listed all the trades of order {order.id}")

        report: Report | None = self._read(look)
        return report

    def cancel(self, pair: Pair, exchange_id: str) -> None:
        def request() -> None:
            with suppress(ccxt.InvalidOrder):  # It has ended already.
                self._client.cancel_order(exchange_id, pair.symbol)

        self._read(request)

    def open_ids(self, pair: Pair) -> Sequence[str]:
        orders = self._read(lambda: self._client.fetch_open_orders(pair.symbol))
        return [order["clientOrderId"] or "" for order in orders]

    def _search(self, pair: Pair, order: Order, exchange_id: str, since: int) -> Any:
        """Ask for the order, and then go through the lists: not every exchange looks up a sender's id."""
        client = self._client

        def is_it(found: Any) -> bool:
            return bool(found["id"] == exchange_id if exchange_id else found["clientOrderId"] == order.id)

        with suppress(*NO_SUCH_LOOKUP):
            if exchange_id:
                found = client.fetch_order(exchange_id, pair.symbol)
            else:
                found = client.fetch_order_with_client_order_id(order.id, pair.symbol)
            if is_it(found):
                return found
        listed = client.fetch_open_orders(pair.symbol)
        if client.has.get("fetchOrders"):
            listed += client.fetch_orders(pair.symbol, since)
        else:
            listed += client.fetch_closed_orders(pair.symbol, since)
            if client.has.get("fetchCanceledOrders"):
                listed += client.fetch_canceled_orders(pair.symbol, since)
        if matches := list(filter(is_it, listed)):
            return matches[-1]
        twin = None, codes.SIDES[order.side], order.quantity
        if any(
            (o["clientOrderId"] or None, o["side"], o["amount"]) == twin for o in listed if not o["filled"]
        ):
            raise VenueError(
                f"{self.name} lists an order like {order.id} without an id. Cancel it there, and step again."
            )
        return None

    def _read(self, request: Callable[[], Any]) -> Any:
        """Make a request that is safe to repeat, with bounded retries."""

        def attempt() -> Any:
            try:
                return request()
            except ccxt.AuthenticationError as error:
                remedy = "Check the keys, their permissions and this machine's clock."
                raise VenueError(f"{self.name} refused the keys ({self._quoted(error)}). {remedy}") from None
            except (ccxt.RateLimitExceeded, ccxt.DDoSProtection):
                asked = retry_after((self._client.last_response_headers or {}).get("Retry-After"))
                wait = math.inf if self._status == 418 else asked  # Asking during a ban lengthens it.
                raise BusyError(f"{self.name} is turning requests away", wait) from None
            except ccxt.BaseError as error:
                raise BusyError(f"A request to {self.name} failed ({self._quoted(error)})") from None

        try:
            return self.network.retry(attempt)
        except BusyError as error:
            raise VenueError(f"{error}. Try again later.") from None

    def _quoted(self, error: Exception) -> str:
        """Return an error's text without keys or addresses, whose queries hold signatures."""
        text = re.sub(r"\w+://\S+", "", str(error))
        for key in sorted(self._keys, key=len, reverse=True):
            text = text.replace(key, "[secret]")
        return f"{type(error).__name__}: {' '.join(text.split())[:LONGEST_QUOTE]}"

    def _note_status(self, response: Any, **_: Any) -> None:
        self._status = response.status_code

    @cached_property
    def _client(self) -> Any:
        """The client with its keys, which are asked for only once the exchange has been accepted."""
        client = self._unsigned
        for kind in [kind for kind, needed in client.requiredCredentials.items() if needed]:
            self._keys.append(self.credential(re.sub("(?=[A-Z])", "_", kind)))
            setattr(client, kind, self._keys[-1])
        return client


def _enter_sandbox(client: Any) -> bool:
    """Switch to the sandbox, and tell whether that left all of the real exchange's hosts behind.

    Some exchanges raise a bare TypeError here. Others, such as bitget, only set a flag.
    """
    real = _hosts(client, client.urls["api"])
    try:
        client.set_sandbox_mode(True)
    except (TypeError, ccxt.BaseError):
        return False
    hosts = _hosts(client, client.urls["api"])
    return bool(hosts) and not hosts & real


def _hosts(client: Any, urls: Any) -> set[str]:
    if isinstance(urls, dict):
        return {host for url in urls.values() for host in _hosts(client, url)}
    return {urlsplit(client.implode_hostname(urls)).netloc} if isinstance(urls, str) else set()


def _report(order: Any, trades: Sequence[Any]) -> Report | None:
    """Return the report on one of ccxt's orders, or None if it has ended and its figures are incomplete."""
    if order["status"] not in ENDED:
        return Report(order["id"], ended=False)
    filled, cost, charges = order["filled"], order["cost"], order["fees"] or []
    if filled == 0:
        return Report(order["id"], ended=True)
    if filled and math.isclose(sum(trade["amount"] for trade in trades), filled):
        cost = cost or sum(trade["cost"] for trade in trades)
        charges = [charge for trade in trades for charge in trade["fees"] or []]
    elif trades or not filled or not cost or not any(each["cost"] and each["currency"] for each in charges):
        return None
    fees: Counter[str] = Counter()
    for charge in charges:
        if charge["cost"] and charge["currency"]:
            fees[charge["currency"]] += charge["cost"]
    stamps = [trade["timestamp"] for trade in trades] or [order["lastTradeTimestamp"]]
    return Report(order["id"], True, filled, cost, dict(fees), max(s or 0 for s in stamps) / 1000 or None)
