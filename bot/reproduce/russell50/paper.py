"""The figures that the paper publishes, and our reading of its dates."""

from datetime import date
from typing import Any

TITLE = "What language do stocks speak?"
AUTHORS = "Marko Poženel and Dejan Lavbič, 2018"

# Its 4,000 trading days, split by us into 2,000, 1,000 and 1,000.
FIRST_BAR, TRAINED_TO = date(2000, 5, 1), date(2008, 4, 15)
CHOSEN_TO, END = date(2012, 4, 2), date(2016, 3, 24)
DAYS = 4000
STOCKS = 50
PICTURED, PICTURED_WORDS = "KO", 20  # Figure 3.4.

TABLE_4_1 = {
    "test": {"buy-and-hold": 2818.98, "MA(50,100)": 1073.06, "MACD": -482.04, "W2V": 11725.25},
    "validation": {"buy-and-hold": 16590.83, "MA(50,100)": 6238.43, "MACD": 395.10, "W2V": 10324.24},
}
# W, and what p is below. The validation row has two pairs, which the text gives to MA and MACD.
TABLE_4_2 = {
    "test": {"buy-and-hold": (2, 0.0001), "MA(50,100)": (1, 0.0001), "MACD": (1, 0.0001)},
    "validation": {"MA(50,100)": (427, 0.021), "MACD": (155, 0.0001)},
}
# The share of stocks on which W2V lost money, came first and came second (Section 4).
SHARES = {"test": {"lost": 0.0, "first": 0.96}, "validation": {"lost": 0.14, "first": 0.16, "second": 0.30}}


def published() -> dict[str, Any]:
    """Return the figures as plain data."""
    return {"table_4_1": TABLE_4_1, "table_4_2": TABLE_4_2, "shares": SHARES}
