import numpy as np
from sklearn.ensemble import RandomForestClassifier

from strategies import Bars, Decision, Signal

SPANS = np.array([5, 20, 60])


def past_returns(close: np.ndarray, days: np.ndarray) -> np.ndarray:
    return close[days, None] / close[days[:, None] - SPANS] - 1


class Forest(Signal):
    """Let a random forest judge from past returns whether the coming weeks will rise."""

    horizon: int = 20
    trees: int = 20
    margin: float = 0.1

    @property
    def warmup(self) -> int:
        return 250 + self.horizon

    def fit(self, bars: Bars) -> None:
        # The bars end today, so the last days have no outcome yet and cannot be learned from.
        days = np.arange(SPANS.max(), len(bars) - self.horizon)
        rose = bars.close[days + self.horizon] > bars.close[days]
        self.forest = RandomForestClassifier(self.trees, max_depth=3, random_state=self.context.seed)
        self.forest.fit(past_returns(bars.close, days), rose)

    def decide(self, bars: Bars) -> Decision:
        today = past_returns(bars.close, np.array([len(bars) - 1]))
        chance = self.forest.predict_proba(today)[0] @ self.forest.classes_
        figures = {"chance_of_rise": chance}
        if chance > 0.5 + self.margin:
            return Decision.buy(f"{chance:.0%} chance of a rise", figures=figures)
        if chance < 0.5 - self.margin:
            return Decision.sell(f"{chance:.0%} chance of a rise", figures=figures)
        return Decision.hold(figures=figures)
