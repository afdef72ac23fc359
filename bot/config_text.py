"""The commented `config.toml`, written from the settings model so that the two cannot drift apart."""

import datetime as dt
import json
import textwrap
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from bot.settings import Settings, SymbolSettings
from brokers.markets import MARKETS

_HEAD = """\
# Swanwick's settings. Command-line options override this file, which overrides the defaults.
# Remove the # before a setting to change it. Relative paths start from this file's folder.
"""

_PARAMETERS = """\
# Strategies' parameters, which `swanwick strategies` lists. A bare key is for every strategy that has it.
[parameters]
# ma-cross.fast = 50
# lstm-fuzzy.fitness = "return"
"""

# What to show for the settings whose default is to be unset.
_EXAMPLES = {
    "data": ["sample:MSFT"],
    "strategy": ["lstm-fuzzy", "w2v"],
    "companion": "sample:IBM",
    "market": "us",
    "start": dt.date(2008, 1, 1),
    "end": dt.date(2012, 12, 31),
    "cash": 10_000,
    "slippage": 0.0005,
}


def config_text() -> str:
    """Return a config in which every setting is explained and commented out."""
    values = dict(Settings()) | _EXAMPLES
    tables = {name: value for name, value in values.items() if isinstance(value, BaseModel)}
    plain = {name: value for name, value in values.items() if not isinstance(value, BaseModel | dict)}
    market = {name: value for name, value in MARKETS["us"] if name != "name"}
    symbol = {"market": "us", "strategy": "macd", "weight": 0.5}
    sections = [
        _HEAD,
        _settings(Settings, plain),
        _PARAMETERS,
        *(f"[{name}]\n{_settings(type(table), dict(table))}" for name, table in tables.items()),
        f"# Changes to a market: {', '.join(MARKETS)}.\n"
        '# A table with a new name makes a new market, which starts from the one named by like = "us".\n'
        f"[markets.us]\n{_settings(type(MARKETS['us']), market)}",
        "# What is particular to one symbol. Remove the # before the table's name too.\n"
        f"# [symbols.MSFT]\n{_settings(SymbolSettings, symbol)}",
    ]
    return "\n".join(sections)


def _settings(model: type[BaseModel], values: dict[str, Any]) -> str:
    entries = []
    for name, value in values.items():
        field = model.model_fields[name]
        words = field.description or ""
        if get_origin(field.annotation) is Literal:
            words += f" One of {', '.join(map(_toml, get_args(field.annotation)))}."
        lines = [
            *textwrap.wrap(words, 106, break_on_hyphens=False),
            f"{name} = {_toml('' if value is None else value)}",
        ]
        entries.append("".join(f"# {line}\n" for line in lines))
    return "\n".join(entries)


def _toml(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, dt.date | dt.time):
        return value.isoformat()
    return json.dumps(value, default=str)
