"""The record of what has been tried on which prices, so that the best of many tries is not taken for one."""

import hashlib
import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np

from bot.job import Job
from brokers.folders import data_folder
from brokers.prices import Prices
from brokers.rules.risk import Limits
from strategies.catalogue import BUILT_IN, Recipe

FORMAT = 1
APPLICATION = 0x5377544C  # "SwTL"
FEWEST_MONTHS = 4  # Nothing can be concluded from less, so there is nothing to guard.
PATIENCE = 10.0  # Seconds to wait for another run's write.

_TABLES = (
    "CREATE TABLE samples (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, months INTEGER NOT NULL)",
    "CREATE TABLE months (mark INTEGER, sample INTEGER, PRIMARY KEY (mark, sample)) WITHOUT ROWID",
    "CREATE TABLE trials (sample INTEGER, trial TEXT, sharpe REAL, PRIMARY KEY (sample, trial))"
    " WITHOUT ROWID",
)
_ON_THE_SAME_DATA = """
    SELECT max(sharpe) FROM trials WHERE sample IN (
        SELECT sample FROM months JOIN samples ON sample = id
        WHERE mark IN (SELECT value FROM json_each(:marks))
        GROUP BY sample HAVING 2 * count(*) >= min(samples.months, :count)
    ) GROUP BY trial ORDER BY trial
"""


@dataclass(frozen=True)
class Tried:
    """The Sharpe ratio of each distinct trial on some data, and why the log failed, if it did."""

    sharpes: Sequence[float]
    problem: str = ""

    @property
    def count(self) -> int:
        return len(self.sharpes)


def log_file() -> Path:
    return data_folder() / "trials.sqlite"


def circumstances(job: Job) -> str:
    """Return a digest of what makes a trial distinct, apart from its strategies and its risk rules."""
    settings, companion = job.settings, job.universe.companion
    contexts = [seat.context for seat in job.benchmark.seats]
    parts = [
        [job.universe.symbols, companion and companion.symbol, settings.refit, settings.start, settings.end],
        # Defaults are left out, so that a setting added by a later version makes no old trial new.
        [(c.market.model_dump_json(exclude_defaults=True), c.cash, c.seed) for c in contexts],
    ]
    return _digest(repr(parts))


def trial_key(circumstances: str, recipes: Sequence[Recipe], limits: Limits) -> str:
    """Return a name that is the same whenever the same trial is repeated, by hand or in a sweep."""
    signals = [(code_of(recipe), recipe.parameters) for recipe in recipes]
    return _digest(f"{circumstances}{signals}{_rules(limits)}")


def code_of(recipe: Recipe) -> str:
    """Return what tells a strategy from others. An upgrade does not make a built-in one new."""
    return recipe.address if recipe.address in BUILT_IN else _code(cast(type, recipe.kind))


def month_marks(universe: Sequence[Prices], after: int) -> list[int]:
    """Return a number for each symbol's month after a day: the month, and the dates on which it rose.

    New bars, another file name or prices rescaled for a dividend leave most of the marks as they were.
    """
    marks: set[int] = set()
    for prices in universe:
        later = prices.date[1:].astype(np.int64) > after
        dates, rose = prices.date[1:][later], (np.diff(prices.close) > 0)[later].astype(np.int64)
        months = dates.astype("datetime64[M]")
        distinct, begins = np.unique(months.astype(np.int64), return_index=True)
        rises = np.add.reduceat(rose << (dates - months).astype(np.int64), begins)
        marks.update(((distinct << 31) + rises).tolist())
    return sorted(marks)


def record(job: Job, sharpes: Mapping[str, float]) -> Tried:
    """Add trials, and return all those on the same data: any that share half the months of the shorter.

    A log that cannot be used is left as it is, and only these trials are counted.
    """
    marks, file = month_marks(job.universe.prices, job.benchmark.day_before), log_file()
    if len({mark >> 31 for mark in marks}) < FEWEST_MONTHS:
        return Tried(list(sharpes.values()))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=PATIENCE, isolation_level=None)) as log:
            log.execute("BEGIN IMMEDIATE")
            _prepare(log)
            sample = _sample(log, marks)
            log.executemany(
                "INSERT OR IGNORE INTO trials VALUES (?, ?, ?)", [(sample, *row) for row in sharpes.items()]
            )
            found = log.execute(_ON_THE_SAME_DATA, {"marks": json.dumps(marks), "count": len(marks)})
            known = [math.nan if sharpe is None else sharpe for (sharpe,) in found]
            log.execute("COMMIT")
        return Tried(known)
    except (OSError, sqlite3.Error) as error:
        problem = (
            f"Earlier trials on this data are not counted, as {file} cannot be used: {error}. "
            "Make it writable, or move it aside to start a new count."
        )
        return Tried(list(sharpes.values()), problem)


def _prepare(log: sqlite3.Connection) -> None:
    if not log.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        for statement in (
            *_TABLES,
            f"PRAGMA application_id = {APPLICATION}",
            f"PRAGMA user_version = {FORMAT}",
        ):
            log.execute(statement)
    if log.execute("PRAGMA application_id").fetchone()[0] != APPLICATION:
        raise sqlite3.DatabaseError("it is no trial log")
    if log.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
        raise sqlite3.DatabaseError("a newer Swanwick wrote it")


def _sample(log: sqlite3.Connection, marks: Sequence[int]) -> int:
    digest = _digest(json.dumps(marks))
    if found := log.execute("SELECT id FROM samples WHERE digest = ?", [digest]).fetchone():
        return int(found[0])
    (sample,) = log.execute("SELECT coalesce(max(id), 0) + 1 FROM samples").fetchone()
    log.execute("INSERT INTO samples VALUES (?, ?, ?)", [sample, digest, len(marks)])
    log.executemany("INSERT INTO months VALUES (?, ?)", [(mark, sample) for mark in marks])
    return int(sample)


@lru_cache(maxsize=64)
def _rules(limits: Limits) -> str:
    usual = asdict(Limits.of())
    return repr({name: float(value) for name, value in asdict(limits).items() if value != usual[name]})


@lru_cache(maxsize=64)
def _code(kind: type) -> str:
    # A class typed into a notebook has no file, so only its methods show that it was edited.
    methods = [each.__code__ for each in vars(kind).values() if hasattr(each, "__code__")]
    steps = [(m.co_code, m.co_names, [c for c in m.co_consts if isinstance(c, int | float)]) for m in methods]
    return _digest(kind.__name__ + (Recipe("", "", kind).source or repr(steps)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
