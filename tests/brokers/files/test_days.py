"""Which day a time stamp belongs to, and intraday bars gathered into days."""

import pandas as pd
import pytest

from brokers.errors import InputError

HEAD = "time,open,high,low,close,volume\n"


def bars(times):
    """Bar n opens at 100 + n and closes one higher."""
    return HEAD + "".join(
        f"{time},{100 + n},{102 + n},{99 + n},{101 + n},10\n" for n, time in enumerate(times)
    )


def hours(start, count, zone=None):
    return list(pd.date_range(start, periods=count, freq="h", tz=zone))


def dates(prices):
    return prices.date.astype(str).tolist()


@pytest.mark.parametrize(
    ("stamp", "market"),
    [
        ("2024-01-15T16:00:00Z", "tw-etf"),
        ("2024-01-16T00:00:00+08:00", "generic"),
        ("2024-01-16T00:00:00Z", "us"),
        ("2024-01-17T05:00:00+08:00", "us"),
        ("2024-01-15T19:00:00-05:00", "crypto"),
        ("2024-01-15T19:00:00-05:00", "generic"),
    ],
)
def test_a_daily_stamp_gives_the_exchanges_date(read, stamp, market):
    assert dates(read(bars([stamp]), market)) == ["2024-01-16"]


@pytest.mark.parametrize("market", ["crypto", "generic"])
def test_a_day_that_starts_at_four_in_the_afternoon_is_not_relabelled(read, market):
    with pytest.raises(InputError, match=r"1667491200000.*either of two days"):
        read(bars([1667491200000]), market)


def test_hours_become_whole_days_only(read):
    prices = read(bars(hours("2024-01-15 22:00", 2 + 24 + 23, "UTC")), "crypto")
    assert dates(prices) == ["2024-01-16"]
    assert prices.to_frame().iloc[0].tolist() == [102, 127, 101, 126, 240, 0, 1]
    assert "gathered into days" in prices.notes[0]
    assert "2024-01-15, 2024-01-17" in prices.notes[1]


def test_a_day_is_finished_by_its_last_hour(read):
    text = bars(hours("2024-01-15", 48))
    assert dates(read(text, "crypto")) == ["2024-01-15", "2024-01-16"]
    assert dates(read(text, "crypto", until="2024-01-15")) == ["2024-01-15"]


def test_extended_hours_are_left_out_in_the_exchanges_zone(read):
    prices = read(bars(hours("2024-01-16 13:00", 12, "UTC")), "us")  # 08:00 to 19:00 in New York
    assert dates(prices) == ["2024-01-16"]
    assert (prices.open[0], prices.close[0], prices.volume[0]) == (101, 108, 70)


def test_times_in_an_unnamed_foreign_zone_need_the_setting(read):
    text = bars(hours("2024-01-16 14:30", 7))
    with pytest.raises(InputError, match="timezone"):
        read(text, "us")
    assert read(text, "us", timezone="UTC").close.tolist() == [107]


def test_a_short_day_counts_once_another_follows(read):
    text = bars(hours("2024-07-03 09:30", 4) + hours("2024-07-05 09:30", 1))
    assert dates(read(text, "us")) == dates(read(text, "us", until="2024-07-03")) == ["2024-07-03"]


def test_gathering_neither_doubles_a_copy_nor_hides_a_fault(read):
    text = bars(hours("2024-01-15", 24))
    assert read(text + "2024-01-15 05:00,105,107,104,106,10\n", "crypto").volume.tolist() == [240]
    with pytest.raises(InputError, match=r"line 26.*twice"):
        read(text + "2024-01-15 05:00,105,107,104,105,10\n", "crypto")
    with pytest.raises(InputError, match=r"line 7.*close nan"):
        read(text.replace(",107,104,106,", ",107,104,,"), "crypto")


def test_gathering_does_not_drop_an_event_with_an_empty_bar(read):
    text = bars(hours("2024-01-15", 24)).replace("volume", "volume,dividend")
    with pytest.raises(InputError, match="line 26"):
        read(text + "2024-01-15 00:30,,,,,,0.5\n", "crypto")
