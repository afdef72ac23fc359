"""The ETF50 report, in the order of the paper's tables."""

from bot.report.wording import costs_in_words
from bot.reproduce.document import SPREAD, Document
from bot.reproduce.etf50 import forecast_report, paper, trading_report
from bot.reproduce.etf50.sample import MARKET
from bot.reproduce.etf50.study import Results


def document(results: Results) -> Document:
    conditions = [
        f"The paper is “{paper.TITLE}”. The figures marked Paper are its authors'.",
        f"{paper.ETF} with TSMC as companion: {results.training_windows:,} training windows (the paper has "
        f"{paper.TRAINING_WINDOWS:,}), then {len(results.dates)} test days (it has {paper.TEST_DAYS}) from "
        f"{results.dates[0]} to {results.dates[-1]}. Nothing was chosen on the test days.",
        f"Cash {MARKET.cash:,.0f}; {costs_in_words(MARKET)}; no dividends, as in the paper.",
        f"{len(results.trading)} seeds. {SPREAD}",
        *results.notes,
    ]
    sections = [
        forecast_report.table_8(results),
        forecast_report.rivals(results),
        trading_report.table_9(results),
        trading_report.table_10(results),
        trading_report.table_11(results),
        forecast_report.targets(results),
    ]
    findings = [*forecast_report.findings(results), *trading_report.findings(results)]
    return Document("LSTM, STBC and a genetic fuzzy system on ETF50", conditions, findings, sections)
