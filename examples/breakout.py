from strategies import Bars, Decision, Signal


class Breakout(Signal):
    """Buy at a new high of recent closes, and sell at a new low."""

    entry: int = 20
    exit: int = 10

    def decide(self, bars: Bars) -> Decision:
        today = bars.close[-1]
        if today == bars.close[-self.entry :].max():
            return Decision.buy(f"highest close in {self.entry} days")
        if today == bars.close[-self.exit :].min():
            return Decision.sell(f"lowest close in {self.exit} days")
        return Decision.hold()
