"""Take the real daemon through years of made-up days and many kills, and compare it with a backtest.

    python -m benchmarks.soak [DAYS] [KILLS]

Bars are appended to three files, one to five days at a time. In the first half, SIGKILL goes to the daemon,
which is started again. In the second, one daemon lives throughout and SIGKILL goes to its children.
"""

import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, suppress
from pathlib import Path

import psutil

from bot import paper
from tests.bot.paper.accounts import (
    ACCOUNT,
    Daemon,
    assert_equals_backtest,
    eventually,
    feed,
    open_on,
    plugin,
    sql,
)

HISTORY = 250
TIMED_STEPS = 15
TIMED_PROCESSES = 3
JOURNAL = Path(f"{ACCOUNT}-journal")


def handled():
    return sql("SELECT count(*) FROM days")[0][0]


def children(daemon):
    return psutil.Process(daemon.process.pid).children()


def strike(daemon, feeds, rows, chance, at_daemon, step_seconds):
    """Deliver bars and kill: half of the time as a transaction is being written, else at a random moment."""
    for each in feeds:
        each.grow(rows)
    child = eventually(lambda: children(daemon), pause=0.005)[0]
    aimed = chance.random() < 0.5
    deadline = time.monotonic() + (60 if aimed else chance.uniform(0, step_seconds))
    while time.monotonic() < deadline and child.is_running() and not (aimed and JOURNAL.exists()):
        time.sleep(0.0002 if aimed else 0.01)
    if at_daemon:
        daemon.process.kill()
        daemon.process.wait()
        return "daemon"
    try:
        child.kill()
    except psutil.NoSuchProcess:
        return "too late"
    with suppress(psutil.NoSuchProcess):
        eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, pause=0.001)
    return "child in a transaction" if JOURNAL.exists() else "child"


def soak(feeds, days, kills):
    """Return the kills by kind, the last daemon's memory at rest by day, and copies of the account by age."""
    chance, struck, memory, copies = random.Random(0), Counter(), {}, {}
    daemon, step_seconds = Daemon(ACCOUNT), 1.0
    try:
        while (age := feeds[0].shown - HISTORY + 1) <= days:
            eventually(lambda age=age, daemon=daemon: handled() == age and not children(daemon), 600)
            if age > days / 2:
                memory[age] = psutil.Process(daemon.process.pid).memory_info().rss / 1e6
            if age >= days * len(copies) / 2:
                copies[age] = shutil.copy(ACCOUNT, f"at-{age}.db")
            if age == days:
                break
            rows, began = min(chance.randint(1, 5), days - age), time.monotonic()
            if struck.total() - struck["too late"] < kills * min(1, 1.02 * age / days):
                at_daemon = age + rows < days / 2
                struck[strike(daemon, feeds, rows, chance, at_daemon, step_seconds)] += 1
                if at_daemon:
                    daemon = Daemon(ACCOUNT)
                os.utime(feeds[0])  # Spares the ten seconds before a retry.
            else:
                for each in feeds:
                    each.grow(rows)
                eventually(lambda goal=age + rows: handled() == goal, 600)
                step_seconds = time.monotonic() - began
    finally:
        daemon.stop()
    return struck, memory, copies


def step_cost(feeds, account, age):
    """Return the median CPU seconds of one day's step, in this process and in a new one."""

    def children_time():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def cost(clock, step):
        for each in feeds:
            each.grow()
        began = clock()
        step()
        return clock() - began

    for each in feeds:
        each.show(HISTORY + age)
    paper.step(account)
    command = [sys.executable, "-P", "-m", "bot", "paper", "step", account]
    warm = [cost(time.process_time, lambda: paper.step(account)) for _ in range(TIMED_STEPS)]
    fresh = [
        cost(children_time, lambda: subprocess.run(command, check=True, capture_output=True))
        for _ in range(TIMED_PROCESSES)
    ]
    return statistics.median(warm), statistics.median(fresh)


def main(days=1000, kills=200):
    length = HISTORY + days + TIMED_STEPS + TIMED_PROCESSES + 1
    feeds = [
        feed(name, length, HISTORY, seed=seed, dividends=range(7 + seed, length, 63), splits=[length // seed])
        for seed, name in enumerate("ABC", 2)
    ]
    options = open_on(
        *feeds[:2],
        companion=str(feeds[2]),
        strategy=[plugin(), "ma-cross"],
        market="us",
        refit="quarterly",
        risk={"trailing_stop": 0.1},
    )
    struck, memory, copies = soak(feeds, days, kills)
    assert_equals_backtest(options)
    assert paper.verify(ACCOUNT).difference is None
    fills = sum(len(run.fills) for run in paper.status(ACCOUNT).runs)
    print(f"{handled()} days and {fills} fills equal the backtest. Kills: {dict(struck)}")
    (first, *_, last), sizes = memory, list(memory.values())
    print(f"Daemon at rest: {sizes[0]:.1f} MB on day {first}, {sizes[-1]:.1f} MB on day {last}", end="")
    print(f", {max(sizes):.1f} MB at most. Ledger: {ACCOUNT.stat().st_size / 1e6:.1f} MB")
    for age, account in copies.items():
        warm, fresh = step_cost(feeds, account, age)
        print(f"A step at {age} days old: {fresh:.2f} s of CPU, {warm * 1000:.0f} ms without start-up")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["SWANWICK_HOME"] = folder
        os.environ.pop("SWANWICK_NOTIFY", None)
        main(*map(int, sys.argv[1:]))
