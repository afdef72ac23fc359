"""A reproduction's report, as the terminal and the page share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

PAPER_COLOUR, PRICE_COLOUR = "#111827", "#6b7280"
SPREAD = "A figure followed by brackets is the mean over seeds, with the lowest and the highest."
QUICK = "QUICK FORM: tiny models that only show the command working. Do not judge the paper by these figures."


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


@dataclass(frozen=True)
class Chart:
    """Plotly's traces and layout. Plotly reads some tags in text, so escape what a user wrote."""

    caption: str
    traces: Sequence[Mapping[str, Any]]
    layout: Mapping[str, Any]
    height: int = 380


@dataclass(frozen=True)
class Section:
    title: str
    tables: Sequence[Table] = ()
    reasons: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    page_only: bool = False


@dataclass(frozen=True)
class Document:
    title: str
    conditions: Sequence[str]
    findings: Sequence[str]
    sections: Sequence[Section]


def spread(values: Sequence[float], form: str) -> str:
    """Return the mean, with the lowest and highest where they would read differently."""
    mean, low, high = (form.format(value) for value in (fmean(values), min(values), max(values)))
    return mean if low == high else f"{mean} ({low} to {high})"


def counted(flags: Sequence[bool], things: str = "seeds") -> str:
    return f"{sum(flags)} of {len(flags)} {things}"


def placed(published: float, values: Sequence[float]) -> str:
    """Say where a paper's figure lies among our seeds."""
    if published < min(values):
        return "below all our seeds"
    return "above all our seeds" if published > max(values) else "within the range of our seeds"


def page(document: Document) -> str:
    """Return one HTML file that opens offline."""
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from plotly.offline import get_plotlyjs

    templates = Environment(loader=PackageLoader("bot.reproduce"), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("reproduction.html").render(document=document, plotly=get_plotlyjs())
