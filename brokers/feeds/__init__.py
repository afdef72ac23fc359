"""Where prices come from. The rest of the product uses only what is named here."""

from brokers.feeds.settings import DataSettings
from brokers.feeds.sources import Source, frame_source, load, sources

__all__ = ["DataSettings", "Source", "frame_source", "load", "sources"]
