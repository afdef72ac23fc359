import os
from pathlib import Path

import pytest

from bot import backtest
from tests.scenarios import random_walk

PLUGIN = """
from strategies import Decision, Signal

class Slow(Signal):
    cacheable = True
    size: float = 0.5

    def fit(self, bars):
        print("trained")
        self.note("a note")

    def decide(self, bars):
        return Decision.target(self.size, "why", limit=bars.close[-1], figures={"x": 0.1, "y": float("nan")})
"""
PRICES = random_walk(20)


@pytest.fixture
def trains(capsys):
    """Run the plug-in once, and return a function that runs it again and tells whether it trained."""
    Path("slow.py").write_text(PLUGIN)
    first = backtest(PRICES, "slow.py").runs[0]

    def again(data=PRICES, **settings):
        capsys.readouterr()
        run = backtest(data, "slow.py", **settings).runs[0]
        if data is PRICES and not settings:
            assert run.decisions.equals(first.decisions)
            assert run.to_plain() == first.to_plain()
        return "trained" in capsys.readouterr().out

    return again


def test_a_repeat_comes_from_the_cache_whatever_the_risk_rules(trains):
    assert not trains()
    assert not trains(risk={"stop_loss": 0.01})


@pytest.mark.parametrize(
    "change",
    [
        {"data": PRICES.assign(volume=1)},
        {"companion": PRICES},
        {"parameters": {"size": 0.6}},
        {"seed": 1},
        {"cash": 5},
        {"slippage": 0},
        {"market": "us"},
        {"refit": "never"},
        {"start": "2020-01-06"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_anything_that_decisions_depend_on_is_in_the_key(trains, change):
    assert trains(**change)


def test_so_is_the_code(trains):
    Path("slow.py").write_text(PLUGIN + "# edited\n")
    assert trains()


def test_a_damaged_entry_is_computed_again(trains):
    (entry,) = Path(os.environ["SWANWICK_HOME"]).glob("cache/decisions/*.json")
    entry.write_bytes(entry.read_bytes().replace(b"0.5", b"0.9"))
    assert trains()
    assert not trains()


def test_a_plug_in_is_not_cached_unless_it_says_so(trains):
    Path("slow.py").write_text(PLUGIN.replace("cacheable = True", ""))
    assert trains()
    assert trains()
