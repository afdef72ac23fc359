"""The fast engine: a plan's decisions go to the compiled driver all at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brokers import codes
from brokers.account import Books
from brokers.compiled import INTENT, CompiledBroker
from brokers.rules.risk import Limits
from brokers.tape import Tape
from strategies.decision import Decision
from strategies.loop import Stretch, all_advice
from strategies.walk import Advice, Plan
from strategies.whole_array import THOROUGH_SAMPLE, plan_bars, spot_checked

_HOLD = (codes.HOLD, 0.0, 0.0, 0.0)


def run(plan: Plan, limits: Limits, books: Books) -> Stretch:
    """Do what `loop.run` does. Decisions that come from a whole-array form have no reasons or figures."""
    tape = Tape.of(plan.universe, after=plan.day_before)
    records = _whole_array_intents(plan, tape, THOROUGH_SAMPLE)
    advice = all_advice(plan, tape) if records is None else _advice_of(plan, tape, records)
    trading = CompiledBroker(tape, books, limits).trade(_intents_of(advice) if records is None else records)
    return Stretch(tape, advice, trading)


def intents(plan: Plan, tape: Tape, sample: int = THOROUGH_SAMPLE) -> NDArray[Any]:
    """Return an `INTENT` record for each bar of a tape of all the plan's days, by the quickest safe way."""
    records = _whole_array_intents(plan, tape, sample)
    return _intents_of(all_advice(plan, tape)) if records is None else records


def _whole_array_intents(plan: Plan, tape: Tape, sample: int) -> NDArray[Any] | None:
    records = np.zeros(len(tape.bars), INTENT)
    for symbol, seat in enumerate(plan.seats):
        days = len(plan.universe[symbol]) - seat.first_row
        if days <= 0:
            continue
        if not seat.recipe.has_whole_array_form or not (
            whole := spot_checked(seat, plan_bars(plan)[symbol], sample)
        ):
            return None
        places = tape.places[symbol][-days:] if len(plan.seats) > 1 else slice(-days, None)
        records["action"][places], records["fraction"][places] = whole.action[-days:], whole.fraction[-days:]
    return records


def _intents_of(advice: Sequence[Advice | None]) -> NDArray[Any]:
    return np.array([each.decision[:4] if each else _HOLD for each in advice], INTENT)


def _advice_of(plan: Plan, tape: Tape, records: NDArray[Any]) -> list[Advice | None]:
    begun = tape.bars["row"] >= np.array([seat.first_row for seat in plan.seats])[tape.bars["symbol"]]
    asked = list(zip(records["action"].tolist(), records["fraction"].tolist(), strict=True))
    kinds = {each: Advice(Decision(*each, 0.0, 0.0, "", None)) for each in set(asked)}
    return [kinds[each] if started else None for each, started in zip(asked, begun.tolist(), strict=True)]
