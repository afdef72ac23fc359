"""Keeps a user's own `models`, `strategies` or `brokers` from being imported in place of Swanwick's.

Python looks in a script's folder first, and those are names that a trader's project is likely to have.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

NAMES = ("brokers", "models", "strategies")
ROOT = Path(__file__).parents[1]


class _OwnPackages:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(ROOT)]) if name in NAMES else None


def claim_names() -> None:
    for name in NAMES:
        module = sys.modules.get(name)
        if module and Path(module.__file__ or "").resolve() != (ROOT / name / "__init__.py").resolve():
            raise ImportError(
                f"Your own '{name}' is already imported, and Swanwick needs that name. Rename it."
            )
    sys.meta_path.insert(0, _OwnPackages)
