from strategies import Bars, Decision, Signal


class Rotation(Signal):
    """At the start of each month, hold the few symbols that have risen most."""

    lookback: int = 126
    top: int = 3

    @property
    def warmup(self) -> int:
        return self.lookback + 1

    def decide(self, bars: Bars) -> Decision:
        yesterday, today = bars.date[-2:].astype("datetime64[M]")
        if today == yesterday:
            return Decision.hold()
        momentum = {
            symbol: other.close[-1] / other.close[-1 - self.lookback]
            for symbol, other in bars.universe.items()
            # Leave out symbols that are too new to rank, or that have stopped trading.
            if len(other) > self.lookback and other.date[-1] > bars.date[-1] - 10
        }
        rank = sorted(momentum, key=momentum.__getitem__, reverse=True).index(bars.symbol) + 1
        reason = f"ranked {rank} of {len(momentum)}"
        # `weight` is a part of the whole account, where `target` would be a part of this symbol's share.
        return Decision.weight(1 / self.top, reason) if rank <= self.top else Decision.sell(reason)
