import html

from bot.dashboard.server import Dashboard
from tests.bot.exchange.stand_in import KEY, SECRET
from tests.bot.paper.accounts import ACCOUNT


def test_the_dashboard_says_where_orders_go_and_needs_neither_the_exchange_nor_its_keys(trader, exchange):
    trader.open("target(0.5), buy('cheap', limit=50)")
    trader.step()
    trader.day()
    exchange.shutdown()
    shown = html.unescape(Dashboard([ACCOUNT], lambda: trader.now).html())
    for words in ("Account on binance's sandbox", "Open orders", "limit 50", "cheap", "<td>500.00</td>"):
        assert words in shown
    assert KEY not in shown
    assert SECRET not in shown
