"""Dividends and splits, in the books and as signals see them."""

import numpy as np
import pandas as pd
import pytest

from bot import backtest
from strategies import Decision, Signal
from tests.scenarios import FREE, bars, fills, random_walk, trade

BUY, SELL, HOLD = Decision.buy(), Decision.sell(), Decision.hold()


@pytest.mark.parametrize(
    ("decisions", "paid"),
    [((BUY,), 200), ((HOLD, BUY), 0), ((BUY, SELL), 200)],
    ids=["held", "bought", "sold"],
)
def test_a_dividend_goes_to_the_holder_at_the_previous_close(decisions, paid):
    run = trade(bars(100, 100, 98, dividend=[0, 0, 2]), *decisions)
    assert (run.measures["dividends"], run.measures["final_equity"]) == (paid, 10_000)


def test_a_round_trip_through_a_split_shows_its_true_profit():
    days = bars(188.65, 188.65, 47.57, 47.57, split=[1, 1, 4, 1])
    run = trade(days, BUY, HOLD, SELL, cash=188_650)
    assert fills(run) == [(1, "buy", 1000, 188.65), (3, "sell", 4000, 47.57)]
    assert run.trades["profit"].tolist() == [pytest.approx(1630)]


def test_a_fraction_of_a_share_is_paid_in_cash():
    run = trade(bars(100, 100, 300, split=[1, 1, 1 / 3]), BUY)
    assert run.positions == {"prices": 33}
    assert run.balances.iloc[-1].tolist() == pytest.approx([100, 9_900, 10_000])


def test_open_orders_follow_a_split():
    assert fills(trade(bars(100, 50, split=[1, 2]), BUY)) == [(1, "buy", 200, 50)]
    assert fills(trade(bars(100, 100, 50, split=[1, 1, 2]), BUY, SELL))[1] == (2, "sell", 200, 50)
    limited = trade(bars(100, (50, 50, 39, 45), split=[1, 2]), Decision.buy(limit=80))
    assert fills(limited) == [(1, "buy", 250, 40)]


def test_a_dividend_alone_does_not_reach_a_limit_buy():
    run = trade(bars(100, 95, dividend=[0, 5]), Decision.buy(limit=97))
    assert fills(run) == []


def test_a_limit_on_the_signals_scale_is_converted_to_traded_prices():
    run = trade(bars(100, 50, (50, 50, 44, 45), split=[1, 2, 1]), HOLD, Decision.buy(limit=90))
    assert fills(run) == [(2, "buy", 222, 45)]
    assert run.decisions["buy_limit"][1] == 45


def test_a_signal_sees_no_jump_and_no_rewritten_past():
    seen = []

    class Watcher(Signal):
        def decide(self, bars):
            seen.append((bars.close.tolist(), bars.volume.tolist()))
            return HOLD

    backtest(bars(100, 98, 49, dividend=[0, 2, 0], split=[1, 1, 2], volume=[10, 10, 20]), Watcher)
    assert seen == [([100], [10]), ([100, 100], [10, 10]), ([100, 100, 100], [10, 10, 10])]


def test_buy_and_hold_reinvests_its_dividends_and_a_plain_buy_does_not():
    days = bars(100, 100, 95, 95, dividend=[0, 0, 5, 0])
    assert fills(backtest(days, "buy-and-hold", **FREE).benchmark) == [
        (1, "buy", 100, 100),
        (3, "buy", 5, 95),
    ]
    assert fills(trade(days, BUY, BUY, BUY)) == [(1, "buy", 100, 100)]


def test_dividends_too_small_for_a_fixed_fee_wait_for_the_next():
    days = bars(100, 100, 98, 98, 96, 96, dividend=[0, 0, 2, 0, 2, 0])
    run = backtest(days, "buy-and-hold", market="russell-study", cash=10_015).benchmark
    assert fills(run) == [(1, "buy", 100, 100), (5, "buy", 4, 96)]


@pytest.mark.parametrize("level", [1, 0.37])
def test_adjusted_closes_give_the_same_books_as_the_events_behind_them_at_any_level(level):
    explicit = random_walk(60, dividends=[10, 40], splits=[25])
    factor = (explicit["split"] / (1 - explicit["dividend"] / explicit["close"].shift())).fillna(1).cumprod()
    implied = explicit.drop(columns=["dividend", "split"]).assign(
        adj_close=explicit["close"] * factor * level
    )
    runs = [backtest(table, "buy-and-hold", market="us").benchmark for table in (explicit, implied)]
    assert runs[0].measures["dividends"] > 0
    pd.testing.assert_frame_equal(runs[1].journal, runs[0].journal)


@pytest.mark.parametrize("decimals", [2, 6])
def test_rounding_in_adjusted_closes_pays_no_dividend(decimals):
    table = random_walk(200).drop(columns=["dividend", "split"])
    run = backtest(
        table.assign(adj_close=(table["close"] * 0.0731).round(decimals)), "buy-and-hold"
    ).benchmark
    assert set(run.journal["event"]) <= {"placed", "cut", "filled"}


def test_explicit_columns_win_over_adjusted_closes():
    run = trade(bars(100, 100, 98, dividend=[0, 0, 1], split=1, adj_close=[98, 98, 98]), BUY)
    assert run.measures["dividends"] == 100


def test_a_spin_off_is_no_loss(shared):
    table = pd.read_csv(shared / "us/MO.csv", index_col="date").loc["2008-03-03":"2008-04-30"]
    run = backtest(table, "buy-and-hold", **FREE, cash=1e6).benchmark
    assert table["close"].pct_change().min() < -0.69
    assert run.equity.pct_change().min() > -0.05


class TestTaiwanEtfIn2025:
    """Two dividends, two locked days, a halt and a split, as they happened."""

    @pytest.fixture
    def run_on(self, shared):
        def run(script, cash=1_000_000):
            class Dated(Signal):
                def decide(self, bars):
                    return script.get(str(bars.date[-1]), HOLD)

            path = shared / "events/0050_2025.csv"
            result = backtest(path, Dated, market="tw-etf", slippage=0, cash=cash).runs[0]
            return result, [
                (f"{f.date:%m-%d}", f.side, f.quantity, f.price) for f in result.fills.itertuples()
            ]

        return run

    def test_a_holder_gets_both_dividends_and_four_units_for_each(self, run_on):
        run, filled = run_on({"2025-01-02": BUY}, cash=196_279)
        assert filled == [("01-03", "buy", 1000, 196.0)]
        assert run.positions == {"0050_2025": 4000}
        assert run.measures["final_equity"] == pytest.approx(4000 * 51.55 + 1000 * 2.7 + 4000 * 0.36)
        assert np.abs(run.equity.pct_change()["2025-06-18"]) < 0.01

    def test_nothing_is_sold_while_locked_down_nor_bought_while_locked_up(self, run_on):
        _, filled = run_on({"2025-03-31": BUY, "2025-04-02": SELL, "2025-04-09": BUY})
        assert [(day, side, price) for day, side, _, price in filled[1:]] == [
            ("04-08", "sell", 151.2),
            ("04-11", "buy", 157.25),
        ]

    def test_the_other_side_of_a_locked_day_trades(self, run_on):
        _, filled = run_on({"2025-04-02": BUY, "2025-04-09": SELL})
        assert [(day, price) for day, _, _, price in filled] == [("04-07", 158.4), ("04-10", 160.8)]

    def test_an_order_waits_out_the_halt_and_follows_the_split(self, run_on):
        _, filled = run_on({"2025-06-05": BUY, "2025-06-10": SELL}, cash=182_159)
        assert filled == [("06-06", "buy", 1000, 181.9), ("06-18", "sell", 4000, 47.5)]
