import json
import sys
from pathlib import Path

import pytest

from bot.cli import main


@pytest.fixture
def swanwick(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["swanwick", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capsys.readouterr()

    return run


def test_fetch_list_show_and_then_backtest_offline(swanwick, yahoo, monkeypatch):
    assert "Nothing is stored" in swanwick("data", "list")[1]
    yahoo.show([100, 100, 100, 110], splits={"2024-03-06": 2}, dividends={"2024-03-07": 1})
    code, out, _ = swanwick("data", "fetch", "yahoo:X")
    assert code == 0
    assert "X: 4 bars from 2024-03-04 to 2024-03-07, 1 dividend and 1 split, on the us market." in out
    listed = json.loads(swanwick("data", "list", "--json")[1])["series"]
    assert listed == [{"data": "yahoo:X", "first": "2024-03-04", "last": "2024-03-07", "bars": 4}]

    monkeypatch.setenv("SWANWICK_OFFLINE", "1")
    code, out, err = swanwick("data", "show", "yahoo:X", "--csv", "--events")
    assert (code, out.splitlines()[3]) == (0, "2024-03-06,100,101,99,100,1000,0,2")
    assert "Using the stored bars" in err

    Path("X.csv").write_text(out)
    options = ("--strategy", "buy-and-hold", "--market", "russell-study", "--json")
    served, saved = (json.loads(swanwick("backtest", data, *options)[1]) for data in ("yahoo:X", "X.csv"))
    assert served["runs"] == saved["runs"]
    # 49 shares at 200 and a fee of 15 leave 185. They become 98, each paying 1 and ending at 110.
    assert served["runs"][0]["final_equity"] == 185 + 98 + 98 * 110


def test_show_prints_a_file_unadjusted_with_every_digit(swanwick):
    Path("config.toml").write_text("end = 2020-01-01")
    Path("a.csv").write_text(
        "Date,Open,High,Low,Close\n2024-03-05,1,2,1,1.2345678901234567\n2024-03-04,1,2,1,1\n"
    )
    assert swanwick("data", "show", "a.csv", "--csv") == (
        0,
        "date,open,high,low,close,volume\n2024-03-04,1,2,1,1,\n2024-03-05,1,2,1,1.2345678901234567,\n",
        "",
    )
    assert "a: 2 bars from 2024-03-04 to 2024-03-05" in swanwick("data", "show", "a.csv")[1]


def test_check_reports_every_file_and_fails_if_one_is_refused(swanwick):
    Path("bad.csv").write_text("date,open,high,low,close\n2024-03-04,10,9,8,10\n")
    Path("good.csv").write_text("date,open,high,low,close\n2024-03-04,10,11,9,10\n")
    code, out, err = swanwick("data", "check", ".")
    assert code == 1
    assert "good: 1 bar" in out
    assert "bad.csv on 2024-03-04" in err
    assert swanwick("data", "check", "good.csv")[0] == 0
    assert swanwick("data", "check", "absent.csv")[0] == 2
    assert swanwick("data", "show", ".")[0] == 2
    assert swanwick("data", "fetch", "good.csv")[0] == 2


def test_fetch_alone_updates_what_is_stored_and_fails_when_it_cannot(swanwick, yahoo):
    assert swanwick("data", "fetch")[0] == 2
    yahoo.show([100, 101])
    swanwick("data", "fetch", "yahoo:X", "yahoo:Y@2024-03-05")
    yahoo.show([100, 101, 102])
    code, out, _ = swanwick("data", "fetch")
    assert code == 0
    assert "X@2024-03-04: 3 bars" in out and "Y@2024-03-05: 2 bars" in out
    assert swanwick("data", "fetch", "--afresh")[0] == 2

    yahoo.show([])
    code, _, err = swanwick("data", "fetch", "yahoo:X")
    assert code == 1
    assert "The store has 2024-03-04 to 2024-03-06" in err
    assert swanwick("data", "check")[0] == 0
