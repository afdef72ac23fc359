"""Lets slow work say how it is getting on, without knowing who is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Progress(NamedTuple):
    """How far a task has got, in days or other steps, and what it is doing at the moment."""

    task: str
    done: int
    total: int
    doing: str = ""


Listener = Callable[[Progress], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_latest: ContextVar[Progress | None] = ContextVar("latest", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of the enclosed work to a listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def has_listener() -> bool:
    return _listener.get() is not None


def report_steps(task: str, done: int, total: int) -> None:
    """Say how far a task has got."""
    if listener := _listener.get():
        _latest.set(progress := Progress(task, done, total))
        listener(progress)


def report_progress(doing: str) -> None:
    """Say what a slow `fit` is doing. It is shown beside the progress bar."""
    if (listener := _listener.get()) and (latest := _latest.get()):
        listener(latest._replace(doing=doing))
