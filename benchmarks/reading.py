"""How the cost of reading a file grows with its rows. Run: python benchmarks/reading.py"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

from brokers.feeds import DataSettings, load, sources
from brokers.markets import MARKETS


def cost(folder: str, rows: int, spacing: str) -> tuple[float, int]:
    """Return the CPU seconds and peak bytes that one reading of a random walk takes."""
    close = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.002, rows)))
    columns = {"open": close, "high": close * 1.01, "low": close * 0.99, "close": close, "volume": 1000}
    path = Path(folder, "walk.csv")
    pd.DataFrame(columns, index=pd.date_range(end="2020-01-01", periods=rows, freq=spacing)).round(4).to_csv(
        path
    )

    def read() -> float:
        start = time.process_time()
        load(sources(str(path))[0], MARKETS["crypto"], DataSettings())
        return time.process_time() - start

    seconds = min(read() for _ in range(3))
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for label, spacing in (("daily", "D"), ("hourly", "h")):
            small, large = cost(folder, 4_000, spacing), cost(folder, 40_000, spacing)
            print(
                f"{label}: 4,000 rows take {small[0] * 1000:.0f} ms and {small[1] / 1e6:.1f} MB; "
                f"ten times the rows take {large[0] / small[0]:.1f} times the time "
                f"and {large[1] / small[1]:.1f} times the memory"
            )


if __name__ == "__main__":
    main()
