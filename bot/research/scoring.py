"""One trial of a sweep, boiled down to the few numbers that choosing and judging need."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bot.research.bench import Bench, Variant
from brokers import codes, performance
from brokers.folders import cache_folder
from brokers.trading import Trading
from models.sharpe_gap import Floats
from strategies import fast
from strategies.sharing import sharing


class Score(NamedTuple):
    """A trial's figures, and its daily returns and their squares summed over each stretch of days."""

    key: str
    total_return: float
    sharpe: float
    max_drawdown: float
    fills: int
    sums: Floats


def sweep_folder(sweep: str) -> Path:
    """Return where this machine keeps an unfinished sweep's results and shared work."""
    return cache_folder() / "sweeps" / sweep


def clear_folder(sweep: str) -> None:
    shutil.rmtree(sweep_folder(sweep), ignore_errors=True)


def score(sweep: str, begins: NDArray[np.intp], bench: Bench, variant: Variant) -> Score:
    """Trade a variant. `begins` are the rows of daily returns at which the stretches begin."""
    setup = bench.setup(variant)
    with sharing(lambda: sweep_folder(sweep) / "shared"):
        trading = bench.trade(setup)
    return score_of(setup.key, trading, begins, bench.universe.days_per_year)


def score_of(key: str, trading: Trading, begins: NDArray[np.intp], days_per_year: int) -> Score:
    equity = np.ascontiguousarray(trading.balances["equity"])
    returns = performance.daily_returns(equity)
    return Score(
        key,
        performance.total_return(equity),
        performance.sharpe(returns, days_per_year),
        float(performance.drawdowns(equity).max()),
        int(np.count_nonzero(trading.journal["event"] == codes.FILLED)),
        np.array([np.add.reduceat(returns, begins), np.add.reduceat(returns * returns, begins)]),
    )


def intents_of(sweep: str, bench: Bench, variant: Variant) -> NDArray[Any]:
    """Return a chosen variant's decisions. A leak would have helped it win, so it gets the larger check."""
    setup = bench.setup(variant)
    with sharing(lambda: sweep_folder(sweep) / "shared"):
        return fast.intents(setup.plan, setup.stage.tape)
