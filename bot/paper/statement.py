"""An account as it stands, read in one go. Reading never runs a strategy, and never waits for a step."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bot import tables
from bot.paper import enrolment, health, interventions, records, tickets
from bot.paper.charter import Charter
from bot.paper.ledger import AccountPath, Ledger, connect, in_use, utc_now
from bot.paper.records import ONE_DAY
from bot.research.expectation import Expectation, expectation
from bot.results import Run
from bot.universe import Universe
from brokers import codes
from brokers.account import Books
from brokers.tape import Tape
from brokers.trading import BALANCE


@dataclass(frozen=True)
class Health:
    """How an account is running. It is well when there are no `problems`."""

    last_bar: str | None
    last_fit: str | None
    next_run: str | None
    running: bool
    late_days: int
    problems: Sequence[str]


@dataclass(frozen=True, eq=False)
class Statement:
    """Each run and the benchmark, as a backtest gives them. `books` are the runs' at the next open."""

    path: Path
    charter: Charter
    universe: Universe
    runs: Sequence[Run]
    benchmark: Run
    books: Sequence[Books]
    health: Health
    notes: Sequence[str]
    priors: Sequence[Any]

    @property
    def expectations(self) -> list[Expectation]:
        """Whether each run is within the range that its backtest predicts."""
        return [expectation(run, prior) for run, prior in zip_longest(self.runs, self.priors)]

    @property
    def compared(self) -> list[Run]:
        """The runs and then the benchmark, each under a name of its own."""
        taken = any(run.strategy == self.benchmark.strategy for run in self.runs)
        return [*self.runs, replace(self.benchmark, strategy="benchmark") if taken else self.benchmark]

    @property
    def paused(self) -> bool:
        return self.books[0].account.paused

    def to_plain(self) -> dict[str, Any]:
        """Return what `status --json` prints."""
        unstarted = {} if self.health.last_bar else {"end": None}
        runs = zip(self.runs, self.books, strict=True)
        return {
            "runs": [run.to_plain() | unstarted | {"orders": open_orders(books)} for run, books in runs],
            "benchmark": self.benchmark.to_plain() | unstarted,
            "markets": {series.symbol: series.market.name for series in self.charter.traded},
            "expectations": [each.to_plain() for each in self.expectations],
            "exchange": self.charter.exchange.model_dump() if self.charter.exchange.name else None,
            "paused": self.paused,
            "health": {"ok": not self.health.problems, **vars(self.health)},
            "notes": list(self.notes),
        }


def open_orders(books: Books) -> list[dict[str, Any]]:
    """Return the orders that stand for the next open."""
    return [
        {
            "symbol": symbol,
            "side": codes.SIDES[position.order_side],
            "quantity": position.order_quantity,
            "limit": position.order_limit or None,
            "reason": codes.REASONS[position.order_reason],
        }
        for symbol, position in zip(books.symbols, books.positions, strict=True)
        if position.order
    ]


def status(account: AccountPath, now: dt.datetime | None = None) -> Statement:
    """Return an account's results, holdings, orders and health."""
    with connect(account) as ledger, ledger.transaction(writing=False):
        return read_statement(ledger, now or utc_now())


def read_statement(ledger: Ledger, now: dt.datetime) -> Statement:
    charter = records.read_eras(ledger)[-1].charter
    universe = records.read_universe(ledger, charter)
    *runs, benchmark = (_run(ledger, charter, universe, run) for run in range(len(charter.runs)))

    due = ledger.health("due")
    next_open = dt.date.fromisoformat(due["date"]) if due else dt.date.max
    kinds = [kind for _, kind, _ in interventions.pending(ledger, next_open)]
    books = [interventions.carry_out(kinds, charter, n, run.trading.books)[0] for n, run in enumerate(runs)]
    notes = [
        *(ledger.health("in_sample") or ()),
        *enrolment.differences(charter),
        *(f"Order {ticket} {tickets.LIVE[ticket.state]}." for ticket in tickets.live(ledger)),
        *(f"A {kind} takes effect from {date}." for _, kind, date in interventions.pending(ledger)),
        *_departures(ledger),
        *health.remarks_in_brief(ledger.rows("SELECT * FROM remarks ORDER BY rowid")),
        *health.waiting(ledger),
        *charter.edits(),
    ]
    priors = ledger.health("priors") or []
    return Statement(
        ledger.path, charter, universe, runs, benchmark, books, _health(ledger, now), notes, priors
    )


def _run(ledger: Ledger, charter: Charter, universe: Universe, run: int) -> Run:
    trading = records.read_trading(ledger, run)
    if not len(trading.balances):
        opening = records.day_number(charter.start), charter.cash, charter.cash
        trading = replace(trading, balances=np.array([opening], BALANCE))
    decided = records.read_decisions(ledger, run, charter.symbols)
    markets = [series.market for series in charter.traded]
    if charter.exchange.name and run == tickets.RUN:
        trading, markets = tickets.up_to_now(trading), tickets.with_steps(ledger, charter)
    return Run(charter.runs[run].name, markets, trading, partial(_decisions, charter, universe, decided))


def _decisions(charter: Charter, universe: Universe, decided: records.Decided) -> pd.DataFrame:
    tape = Tape.of(universe.prices, after=records.day_number(charter.start - ONE_DAY))
    return tables.decision_table(tape, [decided.get(place) for place in records.places_of(tape)])


def _departures(ledger: Ledger) -> list[str]:
    """Say where the results are not those of one strategy left alone."""
    counts = {
        "interventions by hand": ledger.value("SELECT count(applied) FROM interventions"),
        "adopted changes": ledger.value("SELECT count(*) FROM charters WHERE changes != '[]'"),
        "mismatches with the exchange accepted": ledger.value(
            "SELECT count(*) FROM journal WHERE reason = ? AND order_number = 0", codes.RECONCILED
        ),
    }
    listed = ", ".join(f"{what}: {count}" for what, count in counts.items() if count)
    return [f"These results include {listed}."] if listed else []


def _health(ledger: Ledger, now: dt.datetime) -> Health:
    running = in_use(ledger.path)
    return Health(
        last_bar=ledger.value("SELECT max(date) FROM days"),
        last_fit=ledger.value("SELECT max(date) FROM decisions WHERE fitted"),
        next_run=ledger.health("next_run") if running else None,
        running=running,
        late_days=ledger.value("SELECT count(*) FROM days WHERE late"),
        problems=health.problems(ledger, now),
    )
