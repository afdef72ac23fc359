"""Writing tables as CSV files that are safe to open in a spreadsheet."""

from pathlib import Path
from typing import Any

import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(value: Any) -> Any:
    return "'" + value if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that a spreadsheet would run as a formula gets an apostrophe."""
    safe = table.copy(deep=False)
    for column in table.select_dtypes(["object", "string"]):
        if risky := {
            text: _as_text(text) for text in table[column].dropna().unique() if _as_text(text) != text
        }:
            safe[column] = table[column].replace(risky)
    safe.rename(columns=_as_text).to_csv(path, index=False, encoding="utf-8")
