"""The record of what has been tried on which prices, so that the best of many tries is not taken for one."""

import hashlib
import json
import math
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from bot.job import Job
from brokers.folders import data_folder
from brokers.prices import Prices
from brokers.rules.risk import Limits
from strategies.catalogue import BUILT_IN, Recipe

FORMAT = 1
APPLICATION = 0x5377544C  # "SwTL"
FEWEST_MONTHS = 4  # Nothing can be concluded from less, so there is nothing to guard.
WALK_FORWARD = "walk-forward "  # Begins the keys of these, which share the table of trials.
PATIENCE = 10.0  # Seconds to wait for another run's write.

_TABLES = (
    "CREATE TABLE samples (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, months INTEGER NOT NULL)",
    "CREATE TABLE months (mark INTEGER, sample INTEGER, PRIMARY KEY (mark, sample)) WITHOUT ROWID",
    "CREATE TABLE trials (sample INTEGER, trial TEXT, sharpe REAL, PRIMARY KEY (sample, trial))"
    " WITHOUT ROWID",
)
_ON_THE_SAME_DATA = """
    SELECT trial, max(sharpe) FROM trials WHERE sample IN (
        SELECT sample FROM months JOIN samples ON sample = id
        WHERE mark IN (SELECT value FROM json_each(:marks))
        GROUP BY sample HAVING 2 * count(*) >= min(samples.months, :count)
    ) GROUP BY trial ORDER BY trial
"""


@dataclass(frozen=True)
class Tried:
    """The Sharpe ratio of each distinct trial on some data, and why the log failed, if it did.

    Walk-forwards are counted apart, since trying another grid or `--reselect` may need no new trial.
    """

    sharpes: Sequence[float]
    walk_forwards: int = 0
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


def trial_key(circumstances: str, codes: Sequence[str], recipes: Sequence[Recipe], limits: Limits) -> str:
    """Return a name that is the same whenever the same trial is repeated, by hand or in a sweep.

    `codes` comes from `codes_of`, in the process that read the strategies' files.
    """
    signals = [(code, recipe.parameters) for code, recipe in zip(codes, recipes, strict=True)]
    return _digest(f"{circumstances}{signals}{_rules(limits)}")


def walk_forward_key(trials: Iterable[str], reselect: str) -> str:
    return WALK_FORWARD + _digest(reselect + "".join(sorted(trials)))


def codes_of(recipes: Sequence[Recipe]) -> list[str]:
    """Return `code_of` each symbol's recipe, reading the files of each strategy once."""
    codes = {kind: code_of(recipe) for kind, recipe in {each.kind: each for each in recipes}.items()}
    return [codes[recipe.kind] for recipe in recipes]


def code_of(recipe: Recipe) -> str:
    """Return what tells a strategy from others. An upgrade does not make a built-in one new."""
    if recipe.address in BUILT_IN:
        return recipe.address
    # A class typed into a notebook has no file, so only its own body shows that it was edited.
    text = recipe.source or repr([_body(each) for each in vars(recipe.kind).values()])
    return _digest(repr([recipe.kind.__name__, text, [file.read_bytes() for file in recipe.neighbours]]))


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


def record(job: Job, sharpes: Mapping[str, float], walk_forward: str | None = None) -> Tried:
    """Add trials, and return all those on the same data: any that share half the months of the shorter.

    A log that cannot be used is left as it is, and only these trials are counted.
    """
    marks, file = month_marks(job.universe.prices, job.benchmark.day_before), log_file()
    new = {**sharpes, walk_forward: math.nan} if walk_forward else sharpes
    if len({mark >> 31 for mark in marks}) < FEWEST_MONTHS:
        return _tried(new)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=PATIENCE, isolation_level=None)) as log:
            log.execute("BEGIN IMMEDIATE")
            _prepare(log)
            sample = _sample(log, marks)
            log.executemany(
                "INSERT OR IGNORE INTO trials VALUES (?, ?, ?)", [(sample, *row) for row in new.items()]
            )
            found = log.execute(_ON_THE_SAME_DATA, {"marks": json.dumps(marks), "count": len(marks)})
            known = {key: math.nan if sharpe is None else sharpe for key, sharpe in found}
            log.execute("COMMIT")
        return _tried(known)
    except (OSError, sqlite3.Error) as error:
        problem = (
            f"Earlier trials on this data are not counted, as {file} cannot be used: {error}. "
            "Make it writable, or move it aside to start a new count."
        )
        return _tried(new, problem)


def _tried(entries: Mapping[str, float], problem: str = "") -> Tried:
    sharpes = [sharpe for key, sharpe in entries.items() if not key.startswith(WALK_FORWARD)]
    return Tried(sharpes, len(entries) - len(sharpes), problem)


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


def _body(member: Any) -> Any:
    """Return the steps and constants of a class's member, without what changes between processes."""
    member = getattr(member, "__code__", member)
    if isinstance(member, CodeType):
        return member.co_code, member.co_names, _body(member.co_consts)
    if isinstance(member, tuple | list):
        return [_body(each) for each in member]
    return member if isinstance(member, int | float | str) else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
