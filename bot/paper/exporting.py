"""An account's tables as CSV files, in the form that a backtest writes them."""

from pathlib import Path

import pandas as pd

from bot.paper.ledger import AccountPath
from bot.paper.statement import status
from bot.report.folder import TABLES, check_folder, writing_to
from bot.report.spreadsheet import write_csv
from bot.results import Run


def export(account: AccountPath, folder: AccountPath) -> list[Path]:
    """Write the decisions, orders, fills, equity, trades and journal into a folder, and return the paths."""
    statement, place = status(account), Path(folder)
    check_folder(place)
    with writing_to(place):
        for name in TABLES:
            runs = statement.runs if name == "decisions" else statement.compared
            table = pd.concat({run.strategy: _table(run, name) for run in runs}, names=["strategy"])
            write_csv(table.reset_index("strategy"), place / f"{name}.csv")
    return [place / f"{name}.csv" for name in TABLES]


def _table(run: Run, name: str) -> pd.DataFrame:
    return run.balances.reset_index() if name == "equity" else getattr(run, name)
