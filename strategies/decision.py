"""What a signal asks for at a day's close."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from brokers import codes

Figures = Mapping[str, float]


class Decision(NamedTuple):
    """Make one with `buy`, `sell`, `target`, `weight` or `hold`.

    Each takes a reason in words, and `figures`: named numbers that are recorded with the decision. A limit is
    a price on the scale of the signal's `Bars`; without one the order is a market order.
    """

    action: int
    fraction: float
    buy_limit: float
    sell_limit: float
    reason: str
    figures: Figures | None

    @classmethod
    def buy(
        cls,
        reason: str = "",
        *,
        limit: float | None = None,
        reinvest: bool = False,
        figures: Figures | None = None,
    ) -> "Decision":
        """Hold the symbol's full share of the account. With `reinvest`, its dividends buy more."""
        return _made(codes.BUY_AND_REINVEST if reinvest else codes.BUY, 1.0, limit, None, reason, figures)

    @classmethod
    def sell(
        cls, reason: str = "", *, limit: float | None = None, figures: Figures | None = None
    ) -> "Decision":
        """Hold none."""
        return _made(codes.SELL, 0.0, None, limit, reason, figures)

    @classmethod
    def target(
        cls, fraction: float, reason: str = "", *, limit: float | None = None, figures: Figures | None = None
    ) -> "Decision":
        """Hold a fraction of the symbol's share of the account."""
        return _made(codes.TARGET, _fraction(fraction), limit, limit, reason, figures)

    @classmethod
    def weight(
        cls, fraction: float, reason: str = "", *, limit: float | None = None, figures: Figures | None = None
    ) -> "Decision":
        """Hold a fraction of the whole account, whatever the symbol's share."""
        return _made(codes.WEIGHT, _fraction(fraction), limit, limit, reason, figures)

    @classmethod
    def hold(
        cls,
        reason: str = "",
        *,
        buy_limit: float | None = None,
        sell_limit: float | None = None,
        figures: Figures | None = None,
    ) -> "Decision":
        """Change nothing. The limits are for the second try of an order that was missed today."""
        return _made(codes.HOLD, 0.0, buy_limit, sell_limit, reason, figures)

    def wanted(self, before: float) -> float:
        """Return the fraction that this decision asks for. A hold keeps the one that was wanted before."""
        return before if self.action == codes.HOLD else self.fraction

    def __str__(self) -> str:
        words = codes.ACTIONS[self.action]
        if self.action in (codes.TARGET, codes.WEIGHT):
            words += f" {self.fraction:.6g}"
        limits = sorted({self.buy_limit, self.sell_limit} - {0.0})
        return words + (" at " + " or ".join(f"{limit:.8g}" for limit in limits) if limits else "")


def _made(
    action: int, fraction: float, buy: float | None, sell: float | None, reason: str, figures: Figures | None
) -> Decision:
    buy_limit, sell_limit = 0.0 if buy is None else _price(buy), 0.0 if sell is None else _price(sell)
    numbers = None if figures is None else {str(name): float(value) for name, value in figures.items()}
    return tuple.__new__(Decision, (action, fraction, buy_limit, sell_limit, str(reason), numbers))


def _price(limit: float) -> float:
    if not 0 < limit < math.inf:
        raise ValueError(f"a limit must be a positive price, not {limit}")
    return float(limit)


def _fraction(fraction: float) -> float:
    if not 0 <= fraction <= 1 + 1e-9:
        raise ValueError(f"a fraction must be from 0 to 1, not {fraction}: there is no shorting or leverage")
    return min(1.0, float(fraction))


@dataclass(frozen=True, eq=False)
class Decisions:
    """A decision for every bar at once, as `Signal.decide_all` returns them. They are market orders."""

    action: NDArray[np.int64]
    fraction: NDArray[np.float64]

    @classmethod
    def where(cls, buy: ArrayLike, sell: ArrayLike, *, reinvest: bool = False) -> Self:
        """Buy where `buy` is true, else sell where `sell` is, else hold."""
        buying, selling = np.asarray(buy, dtype=bool), np.asarray(sell, dtype=bool)
        action = (
            buying * (codes.BUY_AND_REINVEST if reinvest else codes.BUY) + (selling > buying) * codes.SELL
        )
        return cls(action, buying.astype(float))

    @classmethod
    def targets(cls, fractions: ArrayLike) -> Self:
        """Target each fraction of the symbol's share, and hold where it is NaN."""
        values = np.asarray(fractions, dtype=float)
        known = np.nan_to_num(values, posinf=np.inf, neginf=-np.inf)
        _fraction(known.min(initial=0)), _fraction(known.max(initial=0))
        return cls(np.where(np.isnan(values), codes.HOLD, codes.TARGET), np.minimum(known, 1.0))

    def at(self, row: int) -> Decision:
        return Decision(int(self.action[row]), float(self.fraction[row]), 0.0, 0.0, "", None)
