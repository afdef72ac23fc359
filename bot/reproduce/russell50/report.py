"""The Russell Top 50 report: Tables 4.1 and 4.2, the vocabulary and every stock."""

from collections.abc import Sequence
from statistics import fmean

from bot.report.blocks import Table
from bot.report.wording import costs_in_words
from bot.reproduce.document import SPREAD, Document, Section, placed, spread
from bot.reproduce.russell50 import charts, paper
from bot.reproduce.russell50.charts import PHASE_NAMES
from bot.reproduce.russell50.sample import MARKET
from bot.reproduce.russell50.stock import PHASES, chosen
from bot.reproduce.russell50.study import BASELINES, BASIC, MEDIAN, W2V, Results, SignedRanks, yields_of

HOLD = "buy-and-hold"
DOLLARS = "{:,.0f}"
SIGNIFICANCE = 0.05
SHARES = {"lost": "Lost money", "first": "Beat all three baselines", "second": "Came second"}


def document(results: Results) -> Document:
    days = spread([stock.days for stock in results.stocks], "{:,.0f}")
    conditions = [
        f"The paper is “{paper.TITLE}” by {paper.AUTHORS}. The figures marked Paper are theirs.",
        f"{len(results.stocks)} stocks (the paper has {paper.STOCKS}) with {days} days each (it has "
        f"{paper.DAYS:,}). Models are trained up to {paper.TRAINED_TO}. Each stock's parameters are chosen "
        f"on the test phase, to {paper.CHOSEN_TO}, so its figures are in-sample. The validation phase, to "
        f"{paper.END}, is untouched.",
        f"Each stock starts each phase with {MARKET.cash:,.0f} dollars; {costs_in_words(MARKET)}; orders "
        "fill at the next open; dividends are paid where the data has them.",
        f"{len(results.stocks[0].languages)} seeds. {SPREAD}",
        *results.notes,
    ]
    sections = [_table_4_1(results), _table_4_2(results), _vocabulary(results), _stocks(results)]
    return Document("Word2Vec candlesticks on large US stocks", conditions, _findings(results), sections)


def _findings(results: Results) -> list[str]:
    test, validation = (results.phases[phase].mean_yields for phase in PHASES)
    return [
        f"On the days that chose its parameters, W2V makes {spread(test[W2V], DOLLARS)} dollars a stock, "
        f"in-sample, and buy-and-hold {test[HOLD][0]:,.0f}. The median setting makes "
        f"{spread(test[MEDIAN], DOLLARS)}.",
        f"On untouched days W2V makes {spread(validation[W2V], DOLLARS)}, and buy-and-hold "
        f"{validation[HOLD][0]:,.0f}. By the Wilcoxon test, W2V is "
        f"{_verdict(results.phases['validation'].wilcoxon[HOLD])}.",
    ]


def _table_4_1(results: Results) -> Section:
    header = ["Model", "Test, paper", "Test, ours (in-sample)", "Validation, paper", "Validation, ours"]
    yields = [[model] for model in (*BASELINES, BASIC, W2V, MEDIAN)]
    shares = [[label] for label in SHARES.values()]
    for name, phase in results.phases.items():
        for row in yields:
            row += [
                _published(paper.TABLE_4_1[name].get(row[0]), DOLLARS),
                spread(phase.mean_yields[row[0]], DOLLARS),
            ]
        for row, what in zip(shares, SHARES, strict=True):
            row += [_published(paper.SHARES[name].get(what), "{:.0%}"), spread(phase.shares[what], "{:.0%}")]
    tables = [
        Table("Mean yield in dollars. The basic classifier sees one candle, without words.", header, yields),
        Table("The share of stocks on which W2V:", ["", *header[1:]], shares),
    ]
    return Section(
        "Mean yields (Table 4.1)", tables, _yield_reasons(results), [charts.against_holding(results)]
    )


def _published(value: float | None, form: str) -> str:
    return "not given" if value is None else form.format(value)


def _yield_reasons(results: Results) -> list[str]:
    test, validation = (
        {m: fmean(v) for m, v in results.phases[phase].mean_yields.items()} for phase in PHASES
    )
    theirs = paper.TABLE_4_1
    grid = "; ".join(f"{name} {', '.join(map(str, values))}" for name, values in results.grid.items())
    settings = len(results.stocks[0].languages[0].trials)
    places = [placed(theirs[phase][W2V], results.phases[phase].mean_yields[W2V]) for phase in PHASES]
    return [
        "The three baselines learn nothing, so their differences come from the data and the trading rules. "
        "The paper lists no stocks, and does not mention dividends. Its text does not give the lengths of "
        "its phases, so ours are a guess and may cover other days: its buy-and-hold makes "
        f"{theirs['validation'][HOLD]:,.0f} in validation, and ours {validation[HOLD]:,.0f}. A list of "
        "stocks drawn up afterwards holds survivors only, which flatters every column.",
        f"Test phase: the paper's W2V is {places[0]}. It does not say how many settings it tried, and the "
        f"best of more is higher. We take each stock's best of {settings} ({grid}). Choosing with hindsight "
        f"adds {test[W2V] - test[MEDIAN]:,.0f} to the median setting there. On the untouched days the same "
        f"choices make {_more_or_less(validation[W2V] - validation[MEDIAN])} than the median setting.",
        f"Validation phase: the paper's W2V is {places[1]}. Compare each with its own buy-and-hold: the "
        f"paper's makes {_more_or_less(theirs['validation'][W2V] - theirs['validation'][HOLD])}, and ours "
        f"{_more_or_less(validation[W2V] - validation[HOLD])}.",
        "The paper dismisses the basic classifier without a figure. On the untouched days ours makes "
        f"{_more_or_less(validation[BASIC] - validation[W2V])} than W2V. Only its look-ahead is chosen, so "
        "it had fewer tries in the test phase.",
    ]


def _more_or_less(gap: float) -> str:
    return f"{abs(gap):,.0f} {'less' if gap < 0 else 'more'}"


def _verdict(tests: Sequence[SignedRanks]) -> str:
    ahead = [test.ahead for test in tests if test.p_value < SIGNIFICANCE]
    counts = {"better": sum(ahead), "worse": len(ahead) - sum(ahead)}
    found = " and ".join(f"{word} in {count}" for word, count in counts.items() if count)
    return f"{found} of {len(tests)} seeds" if found else "not told apart"


def _p_values(tests: Sequence[SignedRanks]) -> str:
    values = sorted(test.p_value for test in tests)
    ends = ["< 0.0001" if value < 0.0001 else f"{value:.4f}" for value in (values[0], values[-1])]
    return " to ".join(dict.fromkeys(ends))


def _table_4_2(results: Results) -> Section:
    tables, agreed = [], []
    for name, phase in results.phases.items():
        rows = []
        for rival, tests in phase.wilcoxon.items():
            published = paper.TABLE_4_2[name].get(rival)
            theirs = [str(published[0]), f"< {published[1]}"] if published else ["not given"] * 2
            ours = spread([test.statistic for test in tests], "{:.0f}")
            rows.append([rival, _verdict(tests), theirs[0], ours, theirs[1], _p_values(tests)])
            if published:
                agreed.append(all(test.ahead and test.p_value < SIGNIFICANCE for test in tests))
        header = [
            "Against",
            f"At {SIGNIFICANCE:.0%}, our W2V is",
            "W, paper",
            "W, ours",
            "p, paper",
            "p, ours",
        ]
        tables.append(Table(f"{PHASE_NAMES[name]}.", header, rows, 2))
    reasons = [
        f"The paper finds W2V significantly better in the {len(agreed)} comparisons that it prints, and all "
        f"our seeds agree in {sum(agreed)}. Our tests are two-sided at {SIGNIFICANCE:.0%}, on the yields "
        "behind the table above, so they differ for the same reasons. W is the smaller rank sum, whichever "
        "side has it.",
        "A test on the days that chose the parameters cannot show skill: the best of many useless settings "
        "can pass it too.",
        "The test treats stocks as independent, though they share one market and one period, so every p here "
        "and in the paper overstates the evidence.",
    ]
    return Section("Wilcoxon signed-rank tests (Table 4.2)", tables, reasons)


def _vocabulary(results: Results) -> Section:
    stock = charts.pictured(results)
    languages = [language for each in results.stocks for language in each.languages]
    sizes = spread([len(language.words) for language in languages], "{:.0f}")
    silhouettes = spread([language.silhouette_in_sample for language in languages], "{:.2f}")
    reasons = [
        f"The paper draws {paper.PICTURED_WORDS} words for {paper.PICTURED}. Silhouette chooses the number "
        f"for each stock and seed: over all of ours it is {sizes}, with a silhouette of {silhouettes}, "
        "in-sample."
    ]
    return Section("The candle vocabulary (Figure 3.4)", (), reasons, [charts.vocabulary(stock)])


def _stocks(results: Results) -> Section:
    tables = []
    for phase in reversed(PHASES):
        yields = yields_of(results.stocks, phase)
        models = (*BASELINES, BASIC, W2V)
        header = ["Stock", *models]
        rows = [
            [stock.symbol, *(spread(yields[model][:, index].tolist(), DOLLARS) for model in models)]
            for index, stock in enumerate(results.stocks)
        ]
        if phase == "test":
            header.append("Chosen by each seed: " + " / ".join(results.grid))
            for row, stock in zip(rows, results.stocks, strict=True):
                settings = [chosen(language.trials).setting.values() for language in stock.languages]
                row.append(", ".join("/".join(map(str, values)) for values in settings))
        tables.append(
            Table(f"{PHASE_NAMES[phase]}: the yields of all {len(rows)} stocks, in dollars.", header, rows)
        )
    return Section("Every stock", tables, page_only=True)
