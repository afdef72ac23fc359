"""The errors that a user is shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Something the user supplied is wrong. The message names the cause and the remedy. Exit status 2."""


class RunError(Exception):
    """The input was acceptable, but the work failed. Exit status 1."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or else all of them."""
    names = sorted(known)
    nearest = get_close_matches(word.lower(), names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
