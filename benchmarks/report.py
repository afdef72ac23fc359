"""The report's size, its cost to build, and how soon it can be used: `python -m benchmarks.report [DIR]`.

The portfolio is a folder of prices, or else 51 made-up symbols over 16 years. The strategy is a hard case: it
attaches 20 figures and a reason of its own to every decision, shows a chart at each fit, and trades often.
Loading is set beside a page that holds nothing but Plotly, so that a busy machine slows both.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bot import backtest
from bot.report import page
from bot.report.backtest_page import backtest_page
from strategies import Decision, Signal
from tests.bot.pages.browsing import built, launched, visiting
from tests.scenarios import random_walk

NAMES = [f"noise{number}" for number in range(18)]
BARE = "<div id=p></div><script>{}</script><script>Plotly.newPlot('p', [{{y: [1, 2]}}])</script>"


class Talkative(Signal):
    def fit(self, bars):
        self.random = np.random.default_rng([len(bars), *bars.symbol.encode()])
        self.show_lines("Noise", {"noise": (range(500), self.random.random(500))})

    def decide(self, bars):
        noise = self.random.random(len(NAMES)).tolist()
        figures = dict(zip(NAMES, noise, strict=True))
        figures |= {"forecast_close": bars.close[-1] * (0.99 + noise[1] / 50), "raw_close": bars.close[-1]}
        reason = f"the first figures are {noise[0]}, {noise[1]} and {noise[2]}"
        return (Decision.buy if noise[0] < 0.5 else Decision.sell)(reason, figures=figures)


def seconds_until(browser, file, ready):
    """Return the time on the clock, and the CPU time of the page's own thread."""
    watches = []

    def watch(opened):
        session = opened.context.new_cdp_session(opened)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        watches.append((session, time.perf_counter()))

    with visiting(browser, file.as_uri(), watch) as opened:
        ready(opened)
        ((session, begun),) = watches
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        return time.perf_counter() - begun, metrics["ThreadTime"]


def main():
    made_up = {f"S{seed}": random_walk(4200, seed, start="2005-01-03") for seed in range(51)}
    result = backtest(sys.argv[1] if len(sys.argv) > 1 else made_up, Talkative, cash=1e8, slippage=0)
    (run,) = result.runs
    # The CSVs and the terminal need these anyway.
    _ = result.verdicts, run.decisions, run.orders, result.summary
    print(f"{len(run.markets)} symbols, {len(run.decisions):,} decisions, {len(run.fills):,} fills")
    with tempfile.TemporaryDirectory() as folder, launched() as browser:
        report, bare = Path(folder, "report.html"), Path(folder, "bare.html")
        begun = time.process_time()
        page.write(backtest_page(result), report)
        print(f"{report.stat().st_size / 1e6:.1f} MB, built in {time.process_time() - begun:.1f} s of CPU")
        bare.write_text(BARE.format(page.asset("plotly.js")), encoding="utf-8")
        cases = {
            "Plotly alone": (bare, lambda opened: opened.wait_for_selector(".scatterlayer path")),
            "verdict and equity drawn": (report, lambda opened: built(opened, "#verdict")),
            "then candles and figures": (report, lambda opened: built(opened, "#candles")),
        }
        rounds = [[seconds_until(browser, *case) for case in cases.values()] for _ in range(3)]
        leasts = np.min(rounds, axis=0)
        for name, (clock, cpu) in zip(cases, leasts, strict=True):
            print(f"{name}: {clock:.1f} s, {clock / leasts[0, 0]:.1f} times Plotly alone; {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
