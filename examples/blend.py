from strategies import Bars, Decision, Signal
from strategies.builtin.baselines import Macd, MaCross


class Blend(Signal):
    """Hold the fraction of three trend signals that want to be in the market."""

    slow: int = 200

    def __init__(self) -> None:
        self.parts = [
            self.part(MaCross, fast=50, slow=self.slow),
            self.part(MaCross, fast=10, slow=50),
            self.part(Macd),
        ]
        self.wanted = [0.0] * len(self.parts)

    @property
    def warmup(self) -> int:
        return max(part.warmup for part in self.parts)

    # These three do not learn, but passing `fit` and `update` on lets you add a part that does.
    def fit(self, bars: Bars) -> None:
        for part in self.parts:
            part.fit(bars)

    def update(self, bars: Bars) -> None:
        for part in self.parts:
            part.update(bars)

    def decide(self, bars: Bars) -> Decision:
        pairs = zip(self.parts, self.wanted, strict=True)
        self.wanted = [part.decide(bars).wanted(before) for part, before in pairs]
        return Decision.target(sum(self.wanted) / len(self.wanted), f"{sum(self.wanted):g} of 3 agree")
