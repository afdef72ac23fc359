"""The life of an order. Every step is written to the journal, so none ends without a reason."""

from typing import NamedTuple

from brokers.account import Account, Position
from brokers.codes import CANCELLED, PLACED


class Entry(NamedTuple):
    """One line of the journal. `event`, `side` and `reason` are codes."""

    day: int
    symbol: int
    event: int
    order: int
    side: int
    quantity: float
    price: float
    fee: float
    tax: float
    reason: int


Journal = list[Entry]


def note(
    journal: Journal, day: int, symbol: int, event: int, side: int, quantity: float, price: float, reason: int
) -> None:
    """Record something that belongs to no order."""
    journal.append(Entry(day, symbol, event, 0, side, quantity, price, 0.0, 0.0, reason))


def note_order(journal: Journal, day: int, symbol: int, event: int, position: Position, reason: int) -> None:
    """Record an event of the open order, with its quantity and limit as they now stand."""
    quantity, limit = position.order_quantity, position.order_limit
    journal.append(
        Entry(day, symbol, event, position.order, position.order_side, quantity, limit, 0.0, 0.0, reason)
    )


def place(
    journal: Journal,
    account: Account,
    position: Position,
    symbol: int,
    side: int,
    quantity: float,
    limit: float,
    reason: int,
) -> None:
    account.orders += 1
    position.order = account.orders
    position.order_side = side
    position.order_quantity = quantity
    position.order_limit = limit
    position.order_reason = reason
    note_order(journal, account.day, symbol, PLACED, position, reason)


def cancel(journal: Journal, day: int, symbol: int, position: Position, reason: int) -> None:
    """End the open order unfilled, if there is one."""
    if position.order:
        note_order(journal, day, symbol, CANCELLED, position, reason)
        forget_order(position)


def forget_order(position: Position) -> None:
    """Clear the open order. Its limit stays, for any remainder of the same goal."""
    position.order = 0
    position.order_side = 0
    position.order_quantity = 0.0
    position.order_missed = False
    position.reserved = 0.0
