"""A loopback server that answers as Binance's spot API does, keeps balances, and misbehaves on request."""

import hashlib
import hmac
import json
import threading
import time
from collections import defaultdict
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

KEY, SECRET = "the-api-key-0123456789", "the-api-secret-9876543210"
OPEN = ("NEW", "PARTIALLY_FILLED")
DROP = "drop"


def error(code, message, status=400):
    return status, {"code": code, "msg": message}


NOT_FOUND = error(-2013, "Order does not exist.")
THROTTLED = error(-1003, "Too many requests.", 429)


def exact(number):
    return Decimal(str(number))


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        text = url.query or self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        with self.server.lock:
            reply = self.server.meet(
                f"{self.command} {url.path.removeprefix('/api/v3/')}", text, self.headers
            )
        if reply != DROP:
            status, body = reply if isinstance(reply, tuple) else (200, reply)
            content = json.dumps(body, default=str).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_DELETE = respond  # noqa: N815

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """Like Binance, it takes a client's id again once the first order with it has ended."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.lock = f"http://127.0.0.1:{self.server_port}", threading.RLock()
        self.prices = {"BTC": 100, "ETH": 10, "BNB": 50}
        self.balances = defaultdict(Decimal, USDT=Decimal(5000))
        self.step, self.min_value, self.halted = "0.001", 5, False
        self.fee_rate, self.fee_coin = 0, None  # By default the fee is in whatever is received.
        self.depth = None  # The most that an order fills on arrival.
        self.hidden = 0  # How many lookups deny knowing any order.
        self.now = None
        self.orders, self.requests, self.troubles = [], [], defaultdict(list)

    def handle_error(self, request, address):
        """A client that was killed cannot be answered."""

    def upset(self, request, *troubles):
        """Meet the next such requests with these. Each is a reply, or a function given the usual handler."""
        self.troubles[request] += troubles

    def count(self, request):
        return self.requests.count(request)

    def held(self, coin):
        return float(self.balances[coin])

    def move(self, coin, price):
        """Set a price, and fill the resting orders that it reaches."""
        self.prices[coin] = price
        for order in self.orders:
            if order["status"] in OPEN and order["symbol"] == f"{coin}USDT" and self._reaches(order):
                self.fill(order)

    def fill(self, order, quantity=None, price=None):
        coin, buying = order["symbol"].removesuffix("USDT"), order["side"] == "BUY"
        left = order["origQty"] - order["executedQty"]
        quantity, price = min(left, exact(left if quantity is None else quantity)), price or order["price"]
        cost, sign = quantity * price, 1 if buying else -1
        paid_in = self.fee_coin or (coin if buying else "USDT")
        fee = cost * exact(self.fee_rate) / {"USDT": 1, coin: price}.get(paid_in, self.prices.get(paid_in, 1))
        self.balances[coin] += sign * quantity
        self.balances["USDT"] -= sign * cost
        self.balances[paid_in] -= fee
        order["executedQty"] += quantity
        order["cummulativeQuoteQty"] += cost
        order["status"] = "FILLED" if quantity == left else "PARTIALLY_FILLED"
        order["updateTime"] = self._stamp()
        order["fills"].append(
            {
                "price": price,
                "qty": quantity,
                "commission": fee,
                "commissionAsset": paid_in,
                "time": self._stamp(),
            }
        )

    def meet(self, request, text, headers):
        self.requests.append(request)
        query = dict(parse_qsl(text))
        if request not in ("GET exchangeInfo", "GET ticker/24hr"):
            signed = hmac.new(SECRET.encode(), text.partition("&signature=")[0].encode(), hashlib.sha256)
            if (key := headers.get("X-MBX-APIKEY"), query.get("signature")) != (KEY, signed.hexdigest()):
                return error(-2014, f"API-key format invalid: {key}", 401)

        def usual():
            return getattr(self, request.lower().replace(" ", "_").replace("/", "_"))(query)

        trouble = self.troubles[request].pop(0) if self.troubles[request] else None
        return trouble(usual) if callable(trouble) else trouble or usual()

    def get_exchangeinfo(self, _):
        filters = [
            {"filterType": "PRICE_FILTER", "tickSize": "0.01"},
            {"filterType": "LOT_SIZE", "stepSize": self.step, "minQty": self.step, "maxQty": "90000"},
            {"filterType": "NOTIONAL", "minNotional": str(self.min_value)},
        ]
        common = {"status": "HALT" if self.halted else "TRADING", "isSpotTradingAllowed": True}
        common |= {"quoteAsset": "USDT", "filters": filters, "orderTypes": ["LIMIT", "MARKET"]}
        return {"symbols": [{"symbol": f"{coin}USDT", "baseAsset": coin} | common for coin in self.prices]}

    def get_ticker_24hr(self, query):
        price = str(self.prices[query["symbol"].removesuffix("USDT")])
        return {"symbol": query["symbol"], "bidPrice": price, "askPrice": price, "lastPrice": price}

    def get_account(self, _):
        locked = self._locked()
        rows = [(coin, total - locked[coin], locked[coin]) for coin, total in self.balances.items()]
        return {"balances": [dict(zip(("asset", "free", "locked"), row, strict=True)) for row in rows]}

    def post_order(self, query):
        coin, quantity = query["symbol"].removesuffix("USDT"), exact(query["quantity"])
        limit, best = exact(query.get("price", 0)), exact(self.prices[coin])
        if quantity % exact(self.step) or limit % exact(0.01) or quantity * (limit or best) < self.min_value:
            return error(-1013, "Filter failure: NOTIONAL")
        spent, needed = ("USDT", quantity * (limit or best)) if query["side"] == "BUY" else (coin, quantity)
        if needed > self.balances[spent] - self._locked()[spent]:
            return error(-2010, "Account has insufficient balance for requested action.")
        order = {name: query.get(name, "GTC") for name in ("symbol", "side", "type", "timeInForce")}
        order |= {"orderId": len(self.orders) + 1, "clientOrderId": query["newClientOrderId"], "price": limit}
        order |= {"origQty": quantity, "executedQty": Decimal(0), "cummulativeQuoteQty": Decimal(0)}
        order |= {"status": "NEW", "time": self._stamp(), "updateTime": self._stamp(), "fills": []}
        self.orders.append(order)
        if (not limit or self._reaches(order)) and self.depth != 0:
            self.fill(order, self.depth, best)
        if order["status"] in OPEN and (not limit or order["timeInForce"] == "IOC"):
            order["status"] = "EXPIRED"
        return order

    def get_order(self, query):
        self.hidden -= 1
        order = self._named(query)
        return _bare(order) if order and self.hidden < 0 else NOT_FOUND

    def delete_order(self, query):
        order = self._named(query)
        if not order or order["status"] not in OPEN:
            return error(-2011, "Unknown order sent.")
        order["status"] = "CANCELED"
        return _bare(order)

    def get_allorders(self, query):
        return [_bare(o) for o in self.orders if o["symbol"] == query["symbol"] and self.hidden < 0]

    def get_openorders(self, query):
        orders = [o for o in self.orders if o["symbol"] == query["symbol"] and o["status"] in OPEN]
        return list(map(_bare, orders)) if self.hidden <= 0 else []

    def get_mytrades(self, query):
        order = self._named(query)
        common = {"symbol": order["symbol"], "orderId": order["orderId"], "isBuyer": order["side"] == "BUY"}
        return [
            fill | common | {"id": number, "quoteQty": fill["qty"] * fill["price"]}
            for number, fill in enumerate(order["fills"])
        ]

    def _named(self, query):
        names = query.get("orderId"), query.get("origClientOrderId")
        return next(
            (o for o in self.orders[::-1] if {str(o["orderId"]), o["clientOrderId"]} & {*names}), None
        )

    def _reaches(self, order):
        gap = order["price"] - exact(self.prices[order["symbol"].removesuffix("USDT")])
        return gap >= 0 if order["side"] == "BUY" else gap <= 0

    def _locked(self):
        locked = defaultdict(Decimal)
        for order in self.orders:
            left = (order["origQty"] - order["executedQty"]) * (order["status"] in OPEN)
            if order["side"] == "BUY":
                locked["USDT"] += left * order["price"]
            else:
                locked[order["symbol"].removesuffix("USDT")] += left
        return locked

    def _stamp(self):
        return int(1000 * (self.now.timestamp() if self.now else time.time()))


def _bare(order):
    """Only the reply to a new order lists its fills and their fees."""
    return {name: value for name, value in order.items() if name != "fills"}


def then(reply):
    """A trouble in which the exchange does as it was asked, and answers otherwise."""

    def trouble(usual):
        usual()
        return reply

    return trouble
