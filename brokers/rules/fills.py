"""What a bar does to an account: dividends and splits, then the open, then the rest of the day."""

from collections.abc import Sequence

from brokers.account import Account, Position
from brokers.codes import (
    ADJUSTED,
    BUYING,
    CASH_IN_LIEU,
    CUT,
    DECISION,
    DIVIDEND,
    EX_DATE,
    FILLED,
    HALTED,
    LOCKED,
    NO_CASH,
    NO_REASON,
    REMAINDER,
    RETRY,
    SELLING,
    SPLIT,
    TAKE_PROFIT,
    VOLATILITY_TARGET,
    WAITING,
)
from brokers.rules.costs import Terms, affordable, fee, outlay, round_down, round_to_tick, sellable, tax
from brokers.rules.orders import Entry, Journal, cancel, forget_order, note, note_order
from brokers.rules.risk import Limits, profit_price, stop_price, volatility_scale
from brokers.rules.sizing import asks_for_all, order_exit
from brokers.tape import Bar


def go_ex(journal: Journal, account: Account, position: Position, terms: Terms, bar: Bar) -> None:
    """Pay the dividend, split the holding, and move the stops and the open order with the price."""
    if position.mark == 0:
        return
    selling_all = position.order_side == SELLING and position.order_quantity >= position.quantity
    scale = (1 - bar.dividend / position.mark) / bar.split
    position.mark *= scale
    position.entry_price *= scale
    position.highest *= scale
    if position.volume > 0:
        position.volume *= bar.split
    if position.quantity > 0 and bar.dividend > 0:
        account.cash += position.quantity * bar.dividend
        position.spare += position.quantity * bar.dividend
        note(journal, bar.day, bar.symbol, DIVIDEND, 0, position.quantity, bar.dividend, NO_REASON)
    if position.quantity > 0 and bar.split != 1:
        split_holding(journal, account, position, terms, bar)

    if position.order_limit > 0:
        position.order_limit *= scale
    if position.order and (position.order_limit > 0 or bar.split != 1):
        if position.order_limit > 0:
            position.order_limit = round_to_tick(terms, position.order_limit, position.order_side)
        position.order_quantity = round_down(position.order_quantity * bar.split, terms.quantity_step)
        if selling_all or (position.order_side == SELLING and position.order_quantity > position.quantity):
            position.order_quantity = sellable(terms, position.quantity)
        if position.order_quantity > 0:
            note_order(journal, bar.day, bar.symbol, ADJUSTED, position, EX_DATE)
        else:
            cancel(journal, bar.day, bar.symbol, position, EX_DATE)


def split_holding(journal: Journal, account: Account, position: Position, terms: Terms, bar: Bar) -> None:
    """Multiply the holding. Where shares are whole, a leftover fraction is paid in cash at no cost."""
    exact = position.quantity * bar.split
    position.quantity = round_down(exact, 1.0) if terms.quantity_step >= 1 else exact
    fraction = exact - position.quantity
    if fraction < 1e-6:
        exact, fraction = position.quantity, 0.0
    note(journal, bar.day, bar.symbol, SPLIT, 0, exact, bar.split, NO_REASON)
    if fraction > 0:
        account.cash += fraction * position.mark
        note(journal, bar.day, bar.symbol, FILLED, SELLING, fraction, position.mark, CASH_IN_LIEU)
    if position.quantity == 0:
        position.bought = False


def free_cash(account: Account, positions: Sequence[Position]) -> float:
    """Return the cash that no resting limit order has a claim on."""
    cash = account.cash
    for position in positions:
        cash -= position.reserved
    return max(0.0, cash)


def slipped(terms: Terms, bar: Bar, side: int, price: float) -> float:
    return min(bar.high, max(bar.low, price * (1 + side * terms.slippage)))


def fit_to_cash(
    journal: Journal, position: Position, terms: Terms, bar: Bar, price: float, cash: float
) -> bool:
    """Cut the open buy to what the cash pays for, and tell whether any of it is left."""
    if outlay(terms, position.order_quantity, price) > cash:
        quantity = affordable(terms, cash, price)
        position.unfinished = False
        if quantity == 0:
            cancel(journal, bar.day, bar.symbol, position, NO_CASH)
            return False
        position.order_quantity = quantity
        note_order(journal, bar.day, bar.symbol, CUT, position, NO_CASH)
    return True


def fill(
    journal: Journal,
    account: Account,
    position: Position,
    terms: Terms,
    limits: Limits,
    bar: Bar,
    price: float,
    cash: float,
) -> None:
    """Book the open order at a price, spending no more than `cash`."""
    side = position.order_side
    if side == BUYING and not fit_to_cash(journal, position, terms, bar, price, cash):
        return
    quantity = position.order_quantity
    fees, taxes = fee(terms, side, quantity, price), tax(terms, side, quantity, price)
    if side == BUYING:
        spent = outlay(terms, quantity, price)
        if terms.fee_in_asset:
            fees = min(fees, spent)
            quantity -= fees / price
        account.cash -= spent
        position.spare = max(0.0, position.spare - spent)
        add_to_holding(position, terms, limits, quantity, price)
    else:
        proceeds = quantity * price - fees - taxes
        if proceeds + cash < 0:
            cancel(journal, bar.day, bar.symbol, position, NO_CASH)
            return
        account.cash += proceeds
        take_from_holding(position, terms, limits, quantity)
    reason = position.order_reason
    journal.append(
        Entry(bar.day, bar.symbol, FILLED, position.order, side, quantity, price, fees, taxes, reason)
    )
    forget_order(position)


def track_scale(position: Position, limits: Limits, change: float) -> None:
    """Keep how far the volatility target has scaled the holding, so that only a change in that is traded."""
    if position.order_reason == VOLATILITY_TARGET and position.quantity > max(0.0, -change):
        position.scale *= (position.quantity + change) / position.quantity
    elif position.order_reason in (DECISION, RETRY, REMAINDER):
        position.scale = volatility_scale(limits, position)


def add_to_holding(position: Position, terms: Terms, limits: Limits, quantity: float, price: float) -> None:
    if sellable(terms, position.quantity) == 0:
        position.entry_price, position.highest = price, price
    else:
        paid = position.entry_price * position.quantity + price * quantity
        position.entry_price = paid / (position.quantity + quantity)
    track_scale(position, limits, quantity)
    position.quantity += quantity
    if position.order_reason != VOLATILITY_TARGET:
        position.bought = asks_for_all(position)


def take_from_holding(position: Position, terms: Terms, limits: Limits, quantity: float) -> None:
    track_scale(position, limits, -quantity)
    position.quantity -= quantity
    position.bought = position.bought and asks_for_all(position)
    if sellable(terms, position.quantity) == 0:
        position.bought, position.exit_reason, position.spare = False, NO_REASON, 0.0
        position.entry_price, position.highest = 0.0, 0.0
        position.cooldown = limits.cooldown + 1  # Today's close counts one off before the decision.


def protective_exit(limits: Limits, position: Position, low: float, high: float) -> tuple[float, int]:
    """Return the level and the rule that a range of prices sets off. If it reaches both, the stop."""
    if position.quantity > 0 and not position.exit_reason:
        stop, reason = stop_price(limits, position)
        if low <= stop:
            return stop, reason
        profit = profit_price(limits, position)
        if 0 < profit <= high:
            return profit, TAKE_PROFIT
    return 0.0, NO_REASON


def trade_at_open(
    journal: Journal,
    account: Account,
    positions: Sequence[Position],
    terms: Terms,
    limits: Limits,
    bar: Bar,
) -> None:
    """Fill the symbol's order at the open if it can be, and else leave it resting or waiting."""
    position = positions[bar.symbol]
    side, limit = position.order_side, position.order_limit
    if bar.halted:
        note_order(journal, bar.day, bar.symbol, WAITING, position, HALTED)
        return
    if bar.locked == side:
        note_order(journal, bar.day, bar.symbol, WAITING, position, LOCKED)
        position.order_missed = limit > 0
        return
    cash = free_cash(account, positions)
    if limit == 0:
        fill(journal, account, position, terms, limits, bar, slipped(terms, bar, side, bar.open), cash)
    elif side * (limit - bar.open) >= 0:
        fill(journal, account, position, terms, limits, bar, limit if terms.fill_at_limit else bar.open, cash)
    elif side == BUYING and fit_to_cash(journal, position, terms, bar, limit, cash):
        # It may fill at any time of the day, so only cash that is here at the open can pay for it.
        position.reserved = outlay(terms, position.order_quantity, limit)


def trade_after_open(
    journal: Journal,
    account: Account,
    positions: Sequence[Position],
    terms: Terms,
    limits: Limits,
    bar: Bar,
) -> None:
    """Fill resting limits and stops. The order of the day's high and low is unknown, so assume the worse."""
    position = positions[bar.symbol]
    high = bar.high
    # A falling price meets a stop above the limit first, and the exit cancels the buy.
    stopped_first = position.quantity > 0 and stop_price(limits, position)[0] >= position.order_limit
    if position.reserved > 0 and bar.low <= position.order_limit and not stopped_first:
        high = max(position.order_limit, bar.close)  # The day's high may have come before the fill.
        fill(journal, account, position, terms, limits, bar, position.order_limit, account.cash)
    position.reserved = 0.0

    level, reason = protective_exit(limits, position, bar.low, high)
    limit = position.order_limit
    reached = position.order_side == SELLING and 0 < limit <= bar.high and bar.locked != SELLING
    if reached and (not reason or (reason == TAKE_PROFIT and limit <= level)):
        fill(journal, account, position, terms, limits, bar, limit, free_cash(account, positions))
        level, reason = protective_exit(limits, position, bar.low, high)
    if reason:
        order_exit(journal, account, position, terms, limits, bar.symbol, reason)
        if position.order and bar.locked != SELLING:
            price = (
                max(level, bar.low)
                if reason == TAKE_PROFIT
                else slipped(terms, bar, SELLING, min(level, bar.open))
            )
            fill(journal, account, position, terms, limits, bar, price, free_cash(account, positions))
    if position.order and position.order_limit > 0:
        position.order_missed = True
    if position.quantity > 0:
        position.highest = max(position.highest, high)
