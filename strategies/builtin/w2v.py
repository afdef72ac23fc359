"""Word2Vec over candlesticks, as a signal."""

from typing import Annotated

import numpy as np
from pydantic import Field

from brokers.rules.costs import Terms, round_trip_cost, round_up
from models import future_teller
from models.candle_words import Vocabulary, contexts, sentences, shapes, word_vectors
from models.future_teller import Labelling, Softmax
from strategies import Bars, Decision, Signal, report_progress


class W2v(Signal):
    """Read recent candles as words, and classify their summed Word2Vec vectors as buy, sell or hold."""

    cacheable = True

    min_words: Annotated[
        int, Field(ge=2, description="The smallest vocabulary that silhouette may choose.")
    ] = 16
    max_words: Annotated[
        int, Field(ge=2, description="The largest vocabulary that silhouette may choose.")
    ] = 24
    sentence_length: Annotated[int, Field(ge=2, description="Days in a sentence.")] = 5
    word_window: Annotated[
        int, Field(ge=1, description="Neighbours on each side that skip-gram predicts.")
    ] = 2
    vector_size: Annotated[int, Field(ge=1, description="Numbers in a word's vector.")] = 10
    context_days: Annotated[
        int, Field(ge=0, description="Earlier days whose vectors are added to today's.")
    ] = 5
    look_ahead: Annotated[int, Field(ge=1, description="Days that a training label looks ahead.")] = 10
    labelling: Annotated[
        Labelling, Field(description="Label by the last close, or the first beyond the cost.")
    ] = "end"
    regularisation: Annotated[float, Field(gt=0, description="Strength of the softmax's penalty.")] = 1.0
    min_history: Annotated[int, Field(ge=100, description="Bars needed before the first fit.")] = 500
    daily_update: Annotated[bool, Field(description="Refit the softmax daily as labels mature.")] = True

    def __init__(self) -> None:
        if self.min_words > self.max_words:
            raise ValueError("min_words must not be above max_words")

    @property
    def warmup(self) -> int:
        return max(
            self.min_history, self.context_days + self.look_ahead + self.sentence_length + 2 * self.max_words
        )

    def fit(self, bars: Bars) -> None:
        seed, candles = self.context.seed, shapes(bars.open, bars.high, bars.low, bars.close)
        report_progress("clustering candles")
        self._vocabulary = Vocabulary.fit(candles, range(self.min_words, self.max_words + 1), seed)
        self._words = self._vocabulary.words(candles)
        size = len(self._vocabulary.centres)
        report_progress("training word vectors")
        vectors = word_vectors(
            sentences(self._words, self.sentence_length), size, self.vector_size, self.word_window, seed
        )
        # Standardised, so that the penalty means the same whatever length the vectors grew to.
        spoken = vectors[self._words]
        self._vectors = (vectors - spoken.mean(axis=0)) / np.maximum(spoken.std(axis=0), 1e-9)
        self._costs = np.array([self._cost(price) for price in (bars.close / bars.adjustment).tolist()])
        self._softmax = Softmax(self.regularisation)
        self._learn(bars)
        self.note(f"{size} words, silhouette {self._vocabulary.silhouette:.2f} (in-sample)")
        moves = 100 * (np.insert(self._vocabulary.centres, 0, 1, axis=1) - 1)
        self.show_candles("The candle vocabulary: each word, in % from its open", moves[:500])

    def update(self, bars: Bars) -> None:
        today = shapes(bars.open[-1:], bars.high[-1:], bars.low[-1:], bars.close[-1:])
        self._words = np.append(self._words, self._vocabulary.words(today))
        self._costs = np.append(self._costs, self._cost(bars.close[-1] / bars.adjustment[-1]))
        if self.daily_update:
            self._learn(bars)

    def decide(self, bars: Bars) -> Decision:
        context = contexts(self._vectors[self._words[-self.context_days - 1 :]], self.context_days)
        chances = self._softmax.probabilities(context)[0]
        buy, sell, hold = chances
        figures = {
            "word": self._words[-1],
            "buy_probability": buy,
            "sell_probability": sell,
            "hold_probability": hold,
        }
        make = (Decision.buy, Decision.sell, Decision.hold)[chances.argmax()]
        return make(f"buy {buy:.0%}, sell {sell:.0%}, hold {hold:.0%}", figures=figures)

    def _learn(self, bars: Bars) -> None:
        actions = future_teller.labels(bars.close, self._costs, self.look_ahead, self.labelling)
        features = contexts(self._vectors[self._words[: len(actions)]], self.context_days)
        self._softmax.fit(features, actions[self.context_days :])

    def _cost(self, price: float) -> float:
        """Return a round trip's cost as a fraction, when all the starting cash is traded (Equation 3.11)."""
        step = self.context.market.quantity_step
        quantity = max(step, round_up(self.context.cash / price, step))
        return round_trip_cost(Terms.of(self.context.market), quantity, price) / (quantity * price)
