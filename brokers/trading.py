"""What a stretch of trading leaves behind, whichever driver ran it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from brokers.account import Books
from brokers.rules.orders import Entry


class Balance(NamedTuple):
    """The account at the end of a day."""

    day: int
    cash: float
    equity: float


INTENT = np.dtype([("action", int), ("fraction", float), ("buy_limit", float), ("sell_limit", float)])
ENTRY = np.dtype(list(Entry.__annotations__.items()))
BALANCE = np.dtype(list(Balance.__annotations__.items()))


@dataclass(frozen=True, eq=False)
class Trading:
    """The books afterwards, with record arrays of the journal's `Entry` lines and each day's `Balance`."""

    books: Books
    journal: NDArray[Any]
    balances: NDArray[Any]


def last_of_each_day(balances: NDArray[Any]) -> NDArray[Any]:
    """Keep the balance after each day's last session."""
    superseded = balances["day"][1:] == balances["day"][:-1]
    return np.compress(np.append(~superseded, True), balances) if superseded.any() else balances
