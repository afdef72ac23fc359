"""Running a study's independent pieces on several cores."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from joblib import Parallel, delayed

from strategies.progress import listening, report_progress, report_steps

Key = TypeVar("Key", bound=tuple[Any, ...])
Result = TypeVar("Result")


def _quietly(piece: Callable[[], Result]) -> Result:
    with listening(lambda progress: None):
        return piece()


def run_all(study: str, pieces: Mapping[Key, Callable[[], Result]], jobs: int) -> dict[Key, Result]:
    """Return each piece's result under its key, whose first item is shown as progress."""
    results: dict[Key, Result] = {}
    finished = Parallel(jobs, return_as="generator")(delayed(_quietly)(piece) for piece in pieces.values())
    for key in pieces:
        report_steps(study, len(results), len(pieces))
        report_progress(key[0])
        results[key] = next(finished)
    finished.close()
    return results
