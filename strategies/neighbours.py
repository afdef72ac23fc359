"""The files beside a plug-in that it imports."""

import ast
import sys
from collections.abc import Collection
from pathlib import Path

OWN_PACKAGES = ("bot", "brokers", "models", "strategies")

_folders: set[str] = set()  # Those that plug-ins have been loaded from.
_texts: dict[Path, bytes] = {}  # What each neighbour held then.


def imported_files(folder: Path, source: str | bytes) -> list[Path]:
    """Return the modules and packages of a folder that some code imports, and those that they import."""
    found: dict[Path, None] = {}
    unread = [source]
    while unread:
        for name in sorted(_imported_names(unread.pop()) - set(OWN_PACKAGES)):
            for file in [folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))]:
                if file.is_file() and file not in found:
                    found[file] = None
                    unread.append(file.read_bytes())
    return list(found)


def loaded_from(files: Collection[Path | str]) -> list[str]:
    """Return the names under which this process has imported some files."""
    wanted = set(map(str, files))
    modules = list(sys.modules.items()) if wanted else []
    return [name for name, each in modules if getattr(each, "__dict__", {}).get("__file__") in wanted]


def forget(files: Collection[Path | str]) -> None:
    """Make the next import of some files run them afresh, as in a new process."""
    for name in loaded_from(files):
        if name != "__main__" and not name.startswith("swanwick_plugin_"):
            del sys.modules[name]


def make_importable(folder: Path, source: str) -> None:
    """Let a plug-in import its own neighbours, even where another plug-in's have the same names.

    Its folder goes behind everything installed, so that it hides nothing, but before other plug-ins'.
    """
    files = {file: file.read_bytes() for file in imported_files(folder, source)}
    if any(_texts.get(file, text) != text for file, text in files.items()):
        forget(files)  # A notebook outlives edits.
    _texts.update(files)
    others = _folders - {str(folder)}
    names = {file.relative_to(folder).parts[0].removesuffix(".py") for file in files}
    namesakes = [Path(other, name) for other in others for name in names]
    forget([file for each in namesakes for file in (Path(f"{each}.py"), *each.rglob("*.py"))])
    if str(folder) in _folders or str(folder) not in sys.path:
        _folders.add(str(folder))
        installed = [entry for entry in sys.path if entry not in _folders]
        sys.path[:] = [*installed, str(folder), *(entry for entry in sys.path if entry in others)]


def _imported_names(source: str | bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return {name.partition(".")[0] for name in names}
