"""The plain strategies that the learned ones are measured against."""

from typing import Annotated, Any

import numpy as np
import talib
from pydantic import Field

from models.exposure import LEVEL, TREND_DAYS, trend_share, usual_volatility
from models.indicators import daily_volatility
from strategies import Bars, Decision, Decisions, Signal


class BuyAndHold(Signal):
    """Buy on the first day, and reinvest the dividends."""

    def decide(self, bars: Bars) -> Decision:
        return Decision.buy("buy and hold", reinvest=True)

    def decide_all(self, bars: Bars) -> Decisions:
        return Decisions.where(buy=np.ones(len(bars), dtype=bool), sell=False, reinvest=True)


class MaCross(Signal):
    """Hold while the fast moving average is above the slow one."""

    fast: Annotated[int, Field(ge=1, description="Days in the fast average.")] = 50
    slow: Annotated[int, Field(ge=1, description="Days in the slow average.")] = 100

    @property
    def warmup(self) -> int:
        return max(self.fast, self.slow)

    def decide(self, bars: Bars) -> Decision:
        close = bars.close
        lead = close[-self.fast :].sum() / self.fast - close[-self.slow :].sum() / self.slow
        return _follow(lead / close[-1], "fast average above slow", "fast average below slow")

    def decide_all(self, bars: Bars) -> Decisions:
        close = bars.close
        return _follow_all((talib.SMA(close, self.fast) - talib.SMA(close, self.slow)) / close)


class Macd(Signal):
    """Hold while the MACD line is above its signal line."""

    fast: Annotated[int, Field(ge=2, description="Days in the fast exponential average.")] = 12
    slow: Annotated[int, Field(ge=2, description="Days in the slow exponential average.")] = 26
    signal: Annotated[int, Field(ge=2, description="Days in the signal line's average.")] = 9

    @property
    def warmup(self) -> int:
        return max(self.fast, self.slow) + self.signal - 1

    def decide(self, bars: Bars) -> Decision:
        # Older bars have faded from the averages beyond the last bit, and would only make each day slower.
        close = bars.close[-20 * self.warmup :]
        return _follow(self._lead(close)[-1], "MACD above its signal line", "MACD below its signal line")

    def decide_all(self, bars: Bars) -> Decisions:
        return _follow_all(self._lead(bars.close))

    def _lead(self, close: np.ndarray) -> np.ndarray:
        lead = talib.MACD(close, self.fast, self.slow, self.signal)[2] / close
        return np.asarray(lead if self.fast <= self.slow else -lead)  # TA-Lib swaps them in silence.


class PlainRule(Signal):
    """Hold less when volatility is above its median, and half as much when the trend is down."""

    step: Annotated[float, Field(ge=0, le=1, description="How far the target must move before a trade.")] = (
        0.15
    )

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self._held: float | None = None

    @property
    def warmup(self) -> int:
        return max(TREND_DAYS)

    def decide(self, bars: Bars) -> Decision:
        volatility, trend = daily_volatility(bars.close), trend_share(bars.close)
        risk, usual = float(volatility[-1]), usual_volatility(volatility)
        aim = min(1.0, usual / risk) * (1 + trend) / 2
        reason = f"volatility {risk / usual:.2f} times the usual, trend {trend:.0%}"
        figures = {"aim": aim, "trend": trend, "risk": risk, "usual_risk": usual}
        if self._held is None or abs(aim - self._held) >= self.step:
            self._held = aim
        # Asked for again each day, so that the holding is restored after a stop or a long drift.
        return Decision.target(self._held, reason, figures=figures)


def _follow(lead: float, above: str, below: str) -> Decision:
    if lead > LEVEL:
        return Decision.buy(above)
    return Decision.sell(below) if lead < -LEVEL else Decision.hold()


def _follow_all(lead: np.ndarray) -> Decisions:
    return Decisions.where(buy=lead > LEVEL, sell=lead < -LEVEL)
