"""A sweep's output folder."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bot.report import page
from bot.report.folder import writing_to
from bot.report.spreadsheet import write_csv
from bot.report.sweep_page import sweep_page
from bot.research.chosen_config import MARK, chosen_config
from brokers.errors import InputError

if TYPE_CHECKING:
    from bot.research.sweeping import Sweep

CONFIG, TRIALS, CURVE, REPORT = "chosen.toml", "trials.csv", "walk_forward.csv", "sweep.html"
_MARKS = {
    CONFIG: MARK,
    TRIALS: "total_return,sharpe,max_drawdown",
    CURVE: "date,walk-forward,",
    REPORT: page.MARK,
}


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written, or that has files of the user's own under the same names."""
    with writing_to(folder):
        tempfile.TemporaryFile(dir=folder).close()
        for name, mark in _MARKS.items():
            if (path := folder / name).exists() and path.stat().st_size:
                with path.open("rb") as file:
                    if mark.encode() not in file.read(10_000):
                        raise InputError(
                            f"{path} is no earlier result, and would be lost. Choose another --out."
                        )


def write_sweep(sweep: "Sweep", folder: Path) -> Path:
    """Write the trials, the walk-forward's equity, the report and the chosen config. Return its path."""
    check_folder(folder)
    curve = pd.DataFrame(columns=["date", "walk-forward", "buy-and-hold"])
    if joined := sweep.walk_forward:
        curve = pd.concat([joined.run.equity, joined.benchmark.equity], axis=1).reset_index()
    with writing_to(folder):
        write_csv(sweep.trials.map(_cell), folder / TRIALS)
        write_csv(curve, folder / CURVE)
        page.write(sweep_page(sweep), folder / REPORT)
        (folder / CONFIG).write_text(chosen_config(sweep), encoding="utf-8")
    return folder / CONFIG


def _cell(value: Any) -> Any:
    """A parameter may be a list or a table, and a cell holds only a number or text."""
    return str(value) if isinstance(value, list | dict) else value
