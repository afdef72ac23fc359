"""`swanwick backtest`."""

from typing import TYPE_CHECKING

from bot.commands.options import End, Engine, Json, Out, with_run_options

if TYPE_CHECKING:
    from bot.settings import Settings


@with_run_options
def backtest(
    settings: "Settings", end: End = None, out: Out = None, engine: Engine = None, as_json: Json = False
) -> None:
    """Backtest strategies beside buy-and-hold."""
    from bot.backtesting import run_job
    from bot.job import prepare
    from bot.report import wording
    from bot.report.folder import check_folder
    from bot.terminal import print_json, print_table, say, working

    with working():
        job = prepare(settings)
        check_folder(settings.out)
        result = run_job(job)
        report = result.save(settings.out)
    if as_json:
        print_json(result.to_plain())
        return
    say(wording.heading(result), style="bold")
    say(*wording.conditions(result))
    print_table(["", *(run.strategy for run in result.compared)], wording.measure_rows(result.compared))
    say(*wording.remarks(result), f"The report is {report}, with the CSVs beside it.")
