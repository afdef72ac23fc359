"""The whole-array form of a signal. It sees every bar at once, so it is never trusted unchecked."""

from collections.abc import Sequence

import numpy as np

from brokers import codes
from brokers.bars import Bars, whole_bars
from brokers.tape import Tape
from strategies.decision import Decision, Decisions
from strategies.errors import described
from strategies.signal import overrides
from strategies.walk import Advice, Plan, Seat, fail

FRACTION_TOLERANCE = 1e-6


def all_decisions(seat: Seat, bars: Bars) -> Decisions | None:
    """Return a new signal's whole-array decisions for some bars, if it has that form."""
    signal = seat.new_signal()
    try:
        decisions = signal.decide_all(bars)
    except (Exception, SystemExit) as error:
        fail(signal, bars, "decide_all", described(error), error)
    if decisions is not None and (
        not isinstance(decisions, Decisions) or decisions.action.shape != (len(bars),)
    ):
        problem = "decide_all must return Decisions.where() or Decisions.targets(), with a value for each bar"
        fail(signal, bars, "decide_all", problem)
    return decisions


def require_agreement(seat: Seat, bars: Bars, row: int, whole: Decision, daily: Decision) -> None:
    """Stop unless the two forms of a signal decide the same on one of the bars."""
    limited = daily.action != codes.HOLD and (daily.buy_limit or daily.sell_limit)
    if whole.action != daily.action or abs(whole.fraction - daily.fraction) > FRACTION_TOLERANCE or limited:
        problem = (
            f"decide_all says {whole} where decide says {daily}, so the whole-array form looks ahead or is "
            "another rule. Correct it or remove it"
        )
        fail(seat.new_signal(), bars.head(row + 1), "decide_all", problem)


def compare_forms(plan: Plan, tape: Tape, advice: Sequence[Advice | None]) -> None:
    """Stop at the first day on which a whole-array form differs from the decisions made day by day."""
    for symbol, seat in enumerate(plan.seats):
        if not overrides(seat.recipe.kind, "decide_all") or seat.first_row >= len(plan.universe[symbol]):
            continue
        bars = whole_bars(plan.universe, plan.companion, symbol)
        if (whole := all_decisions(seat, bars)) is None:
            continue
        places = np.flatnonzero(tape.bars["symbol"] == symbol)
        actions, fractions = whole.action.tolist(), whole.fraction.tolist()
        for place, row in zip(places.tolist(), tape.bars["row"][places].tolist(), strict=True):
            daily = advice[place]
            if daily and daily.decision[:4] != (actions[row], fractions[row], 0.0, 0.0):
                require_agreement(seat, bars, row, whole.at(row), daily.decision)
