import socket
import threading

import pytest

from bot.paper import routing
from brokers.feeds import Network
from tests.bot.exchange.stand_in import KEY, SECRET, StandIn
from tests.bot.exchange.trader import Trader
from tests.bot.paper.conftest import inbox, no_notifications  # noqa: F401


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Fail any test whose client so much as looks another host up."""
    resolve, others = socket.getaddrinfo, []

    def guarded(host, *rest, **named):
        if host != "127.0.0.1":
            others.append(host)
            raise OSError(f"{host} is not this machine")
        return resolve(host, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not others


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that the product would have slept."""
    slept = []
    monkeypatch.setattr(routing, "Network", lambda: Network(sleep=slept.append, timeout=120))
    return slept


@pytest.fixture
def exchange(monkeypatch):
    monkeypatch.setenv("SWANWICK_BINANCE_SANDBOX_API_KEY", KEY)
    monkeypatch.setenv("SWANWICK_BINANCE_SANDBOX_SECRET", SECRET)
    for name in ("API_KEY", "SECRET"):
        monkeypatch.delenv(f"SWANWICK_BINANCE_{name}", raising=False)
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def trader(exchange):
    return Trader(exchange)
