"""The fast engine: a plan's decisions go to the compiled driver all at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from brokers import codes
from brokers.account import Books
from brokers.compiled import CompiledBroker
from brokers.rules.risk import Limits
from brokers.tape import Tape
from brokers.trading import INTENT
from strategies.loop import Stretch, all_advice
from strategies.walk import Advice, Plan
from strategies.whole_array import THOROUGH_SAMPLE, advice_of, whole_array_intents

_HOLD = (codes.HOLD, 0.0, 0.0, 0.0)


def run(plan: Plan, limits: Limits, books: Books) -> Stretch:
    """Do what `loop.run` does. Decisions that come from a whole-array form have no reasons or figures."""
    tape = Tape.of(plan.universe, after=plan.day_before)
    records = whole_array_intents(plan, tape, THOROUGH_SAMPLE)
    advice = all_advice(plan, tape) if records is None else advice_of(plan, tape, records)
    trading = CompiledBroker(tape, books, limits).trade(_intents_of(advice) if records is None else records)
    return Stretch(tape, advice, trading)


def intents(plan: Plan, tape: Tape, sample: int = THOROUGH_SAMPLE) -> NDArray[Any]:
    """Return an `INTENT` record for each bar of a tape of all the plan's days, by the quickest safe way."""
    records = whole_array_intents(plan, tape, sample)
    return _intents_of(all_advice(plan, tape)) if records is None else records


def _intents_of(advice: Sequence[Advice | None]) -> NDArray[Any]:
    return np.array([each.decision[:4] if each else _HOLD for each in advice], INTENT)
