"""One reader for tables of prices, whoever made them: CSV, Excel, Parquet and DataFrames."""

from brokers.feeds.files.grid import data_files
from brokers.feeds.files.reader import read_file, read_frame

__all__ = ["data_files", "read_file", "read_frame"]
