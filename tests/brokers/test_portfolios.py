"""Many symbols in one account."""

import numpy as np
import pytest

from bot import InputError, backtest
from strategies import Decision
from tests.scenarios import FREE, bars, fills, random_walk, scripted, trade

BUY, SELL, HOLD = Decision.buy(), Decision.sell(), Decision.hold()
ALL = Decision.weight(1)
FREE_MARKET = FREE["markets"]["generic"]
STOCK_AND_COIN = {
    "markets": {"russell-study": {"fee_fixed": 0}, "crypto": FREE_MARKET},
    "symbols": {"STOCK": {"market": "russell-study"}, "COIN": {"market": "crypto"}},
}


def filled(run):
    return [(f"{fill.date:%d}", fill.symbol, fill.side, fill.quantity) for fill in run.fills.itertuples()]


def test_symbols_get_equal_shares():
    assert trade({"A": bars(100, 100), "B": bars(50, 50)}, BUY).positions == {"A": 50, "B": 100}


def test_fixed_weights_leave_the_rest_to_the_others():
    data = {name: bars(100, 100) for name in "ABC"}
    assert trade(data, BUY, symbols={"B": {"weight": 0.6}}).positions == {"A": 20, "B": 60, "C": 20}


def test_inverse_volatility_gives_the_calmer_symbol_more():
    data = {name: bars(*[100, 100 * np.exp(move)] * 15) for name, move in (("CALM", 0.01), ("WILD", 0.03))}
    settings = {"portfolio": {"weights": "inverse-volatility"}, "cash": 1_000_040}
    run = backtest(data, "buy-and-hold", **FREE, **settings).runs[0]
    assert run.orders["quantity"].tolist() == [7500, 2500]


def test_sells_pay_for_buys_at_the_same_open_whatever_the_alphabet_says():
    signal = scripted(A=[HOLD, ALL], Z=[ALL, SELL])
    run = backtest({"A": bars(100, 100, 100), "Z": bars(100, 100, 100)}, signal, **FREE).runs[0]
    assert filled(run) == [("02", "Z", "buy", 100), ("03", "Z", "sell", 100), ("03", "A", "buy", 100)]


def test_a_limit_buy_cannot_spend_what_a_limit_sell_brings_later_that_day():
    days = bars(100, 100, (100, 110, 90, 100))
    signal = scripted(B=[HOLD, Decision.weight(1, limit=95)], A=[ALL, Decision.sell(limit=105)])
    run = backtest({"A": days, "B": days}, signal, **FREE).runs[0]
    assert run.positions == {"A": 0, "B": 0}
    assert run.orders["events"].iloc[-1] == "cancelled: not enough cash"


def test_a_late_listing_keeps_its_share_in_cash_until_it_trades():
    data = {"OLD": bars(*[100] * 5), "NEW": bars(10, 10, start="2024-01-04")}
    assert filled(trade(data, BUY)) == [("02", "OLD", "buy", 50), ("05", "NEW", "buy", 500)]


def test_nothing_fills_on_a_stale_bar():
    days = bars((100, 110, 90, 100), 100, 100, 94)
    data = {"OPEN": bars(*[10] * 4), "SHUT": days.iloc[[0, 3]]}
    run = backtest(data, scripted(SHUT=[Decision.buy(limit=95)]), **FREE).runs[0]
    assert fills(run) == [(3, "buy", 52, 94)]


def test_a_symbol_that_ends_early_stays_valued_at_its_last_close_and_the_output_says_so():
    data = {"GONE": bars(100, 100, 80), "HERE": bars(*[100] * 30)}
    result = backtest(data, scripted(BUY, HOLD, SELL), **FREE)
    assert result.runs[0].positions == {"GONE": 50, "HERE": 0}
    assert result.runs[0].measures["final_equity"] == 9_000
    assert any("GONE ends on 2024-01-03" in note for note in result.job.notes)


def test_a_coin_cannot_spend_at_midnight_what_a_stock_sells_for_that_afternoon():
    data = {"STOCK": bars(*[100] * 4), "COIN": bars(*[100] * 4, freq="D")}
    run = backtest(data, scripted(STOCK=[ALL, SELL], COIN=[HOLD, ALL, ALL]), **STOCK_AND_COIN).runs[0]
    assert filled(run)[1:] == [("03", "STOCK", "sell", 100), ("04", "COIN", "buy", 100)]
    assert run.days_per_year == 365


def test_a_stock_can_spend_what_a_coin_sold_for_that_morning():
    data = {"STOCK": bars(*[100] * 3), "COIN": bars(*[100] * 3, freq="D")}
    run = backtest(data, scripted(COIN=[ALL, SELL], STOCK=[HOLD, ALL]), **STOCK_AND_COIN).runs[0]
    assert filled(run)[1:] == [("03", "COIN", "sell", 100), ("03", "STOCK", "buy", 100)]


def test_mixed_currencies_are_refused():
    markets = {"A": {"market": "us"}, "B": {"market": "tw-etf"}}
    with pytest.raises(InputError, match="A in USD and B in TWD"):
        backtest({"A": bars(1, 1), "B": bars(1, 1)}, "buy-and-hold", symbols=markets)


def test_each_symbol_can_have_its_own_strategy():
    data = {"A": random_walk(80, 1), "B": random_walk(80, 2)}
    run = backtest(data, "macd", symbols={"B": {"strategy": "buy-and-hold"}}).runs[0]
    reasons = run.decisions.groupby("symbol")["reason"].agg(set)
    assert reasons["B"] == {"buy and hold"}
    assert all("MACD" in reason for reason in reasons["A"])


def test_the_order_of_the_symbols_changes_nothing():
    data = {name: random_walk(120, seed) for seed, name in enumerate("ABC")}
    forward, backward = (backtest(dict(items), "macd") for items in (data.items(), reversed(data.items())))
    assert forward.to_plain() == backward.to_plain()
