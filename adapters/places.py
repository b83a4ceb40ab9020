"""What can be learnt of a user's Python code without importing it, which only a worker may do."""

from __future__ import annotations

import ast
import sys
from importlib.machinery import PathFinder
from pathlib import Path

_MOST_STEPS = 10  # From a class to its base, or to the module that it is imported from.


def source_of(target: str, beside: Path | None = None) -> Path | None:
    """The file of `file.py[:object]` or `package.module[:object]`."""
    place = target if target.endswith(".py") else target.rpartition(":")[0] or target
    if place.endswith(".py"):
        return Path(place).expanduser()
    folders, origin = [str(beside or Path.cwd()), *sys.path], None
    for name in place.split("."):
        if not (found := PathFinder.find_spec(name, folders)):
            return None
        folders, origin = list(found.submodule_search_locations or ()), found.origin
    return Path(origin) if origin else None


def names_an_adapter(target: str) -> bool:
    """Whether `file.py:Class` is a class whose bases lead back to one of poolcheck's adapters."""
    return _is_adapter(source_of(target), target.rpartition(":")[2], _MOST_STEPS)


def _is_adapter(file: Path | None, name: str, steps: int) -> bool:
    try:
        statements = ast.parse(file.read_bytes()).body if file and steps else []
    except (OSError, SyntaxError, ValueError):  # Loading it will say what is wrong.
        return False
    first, dot, rest = name.partition(".")
    for statement in statements:
        if isinstance(statement, ast.ClassDef) and statement.name == name:
            return any(_is_adapter(file, ast.unparse(base), steps - 1) for base in statement.bases)
        for bound, meant in _imported(statement).items():
            if bound == first and file:
                module, _, attribute = (meant + dot + rest).rpartition(".")
                if module.startswith("poolcheck."):
                    return module.startswith("poolcheck.adapters")
                return _is_adapter(source_of(module.lstrip("."), file.parent), attribute, steps - 1)
    return False


def _imported(statement: ast.stmt) -> dict[str, str]:
    """By each name that the statement binds, the dotted path that it stands for."""
    if isinstance(statement, ast.ImportFrom):
        return {a.asname or a.name: f"{statement.module or ''}.{a.name}" for a in statement.names}
    if isinstance(statement, ast.Import):
        paths = {a.asname: a.name for a in statement.names if a.asname}
        tops = [a.name.partition(".")[0] for a in statement.names if not a.asname]
        return paths | {top: top for top in tops}
    return {}
