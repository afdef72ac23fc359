"""A session's open and close, for all the symbols that trade in it."""

from collections.abc import Sequence

from brokers.account import Account, Position
from brokers.codes import BREAKER, BUYING, SELLING
from brokers.rules.costs import Terms
from brokers.rules.fills import go_ex, protective_exit, trade_after_open, trade_at_open
from brokers.rules.orders import Journal
from brokers.rules.risk import Limits, watch_drawdown, weigh_by_volatility
from brokers.rules.sizing import order_exit
from brokers.tape import Bar


def has_stops(limits: Limits) -> bool:
    return limits.stop_loss > 0 or limits.trailing_stop > 0 or limits.take_profit > 0


def open_session(
    journal: Journal,
    account: Account,
    positions: Sequence[Position],
    terms: Sequence[Terms],
    limits: Limits,
    bars: Sequence[Bar],
) -> None:
    """Apply dividends and splits, then sell, and only then buy, so that the sells can pay for the buys."""
    account.day = bars[0].day
    stops, buying = has_stops(limits), False
    for bar in bars:
        position = positions[bar.symbol]
        position.in_session = True
        if bar.dividend > 0 or bar.split != 1:
            go_ex(journal, account, position, terms[bar.symbol], bar)
        if not bar.halted:
            position.mark = bar.open
            reason = protective_exit(limits, position, bar.open, bar.open)[1] if stops else 0
            if reason:
                order_exit(journal, account, position, terms[bar.symbol], limits, bar.symbol, reason)
        if position.order_side == SELLING:
            trade_at_open(journal, account, positions, terms[bar.symbol], limits, bar)
        buying = buying or position.order_side == BUYING
    if buying:
        for bar in bars:
            if positions[bar.symbol].order_side == BUYING:
                trade_at_open(journal, account, positions, terms[bar.symbol], limits, bar)


def close_session(
    journal: Journal,
    account: Account,
    positions: Sequence[Position],
    terms: Sequence[Terms],
    limits: Limits,
    bars: Sequence[Bar],
) -> None:
    """Trade what the day's range reached, and value the account at the close."""
    stops = has_stops(limits)
    for bar in bars:
        position = positions[bar.symbol]
        if not bar.halted and (position.order or (stops and position.quantity > 0)):
            trade_after_open(journal, account, positions, terms[bar.symbol], limits, bar)
        mark_at_close(position, bar)
    close_account(journal, account, positions, terms, limits, 0.0)


def mark_at_close(position: Position, bar: Bar) -> None:
    position.mark = bar.close
    position.in_session = False
    if not bar.halted:
        position.volume = bar.volume
    position.volatility = bar.volatility
    if position.cooldown > 0:
        position.cooldown -= 1


def close_account(
    journal: Journal,
    account: Account,
    positions: Sequence[Position],
    terms: Sequence[Terms],
    limits: Limits,
    gained_since: float,
) -> None:
    """Value the account at its marks, and apply the rules that look at the whole of it.

    An exchange's fills may be booked ahead of the close. `gained_since` is what they added to that value.
    """
    equity = account.cash
    for position in positions:
        equity += position.quantity * position.mark
    account.equity = equity - gained_since
    if limits.max_drawdown > 0 and watch_drawdown(limits, account):
        # Markets that are shut act at their next open. One in mid-session acts at its own close.
        for symbol in range(len(positions)):
            position = positions[symbol]
            if not position.in_session and not position.exit_reason:
                order_exit(journal, account, position, terms[symbol], limits, symbol, BREAKER)
    if limits.inverse_volatility:
        weigh_by_volatility(positions)
