"""The HTML report: one file that opens offline."""

import html
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bot.report import wording
from brokers.performance import drawdowns

if TYPE_CHECKING:
    from bot.backtesting import Backtest

COLOURS = ("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#0891b2", "#ca8a04")
BENCHMARK_COLOUR = "#6b7280"


def backtest_page(backtest: "Backtest") -> str:
    from plotly.offline import get_plotlyjs

    templates = Environment(loader=PackageLoader("bot.report"), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("backtest.html").render(
        heading=wording.heading(backtest),
        conditions=wording.conditions(backtest),
        names=[run.strategy for run in backtest.compared],
        rows=wording.measure_rows(backtest.compared),
        remarks=wording.remarks(backtest),
        verdicts=wording.verdicts(backtest),
        traces=_traces(backtest),
        plotly=get_plotlyjs(),
    )


def _traces(backtest: "Backtest") -> list[dict[str, Any]]:
    colours = [COLOURS[index % len(COLOURS)] for index in range(len(backtest.runs))] + [BENCHMARK_COLOUR]
    traces = []
    for run, colour in zip(backtest.compared, colours, strict=True):
        name = html.escape(run.strategy, quote=False)  # Plotly reads some tags in names.
        days = run.equity.index.strftime("%Y-%m-%d").tolist()
        line = {
            "x": days,
            "name": name,
            "legendgroup": name,
            "mode": "lines",
            "line": {"color": colour, "width": 1.5},
        }
        falls = (-drawdowns(run.equity.to_numpy())).round(4).tolist()
        traces += [
            line | {"y": run.equity.round(2).tolist()},
            line | {"y": falls, "yaxis": "y2", "showlegend": False},
        ]
    return traces
