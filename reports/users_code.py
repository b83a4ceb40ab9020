"""A user's function, copied into a script, so that the script needs only that library.

A maintainer who gets the script has neither poolcheck nor the user's file. So the file's text goes
in, comments and all, less what only poolcheck reads (`run.supports = ...`) and less the functions
that the named one does not use.
"""

from __future__ import annotations

import ast
import symtable
import tokenize
from collections.abc import Iterator
from pathlib import Path

from poolcheck.adapters.routes.route import ATTRIBUTES, NO_TELEMETRY, Route

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_OWN_UNSUPPORTED = "Unsupported = NotImplementedError\n"
_REPORTS_ITS_USE = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "openvino": "OPENVINO_TELEMETRY_OPTOUT"}


def users_code(route: Route, rest_of_script: str) -> list[str]:
    """Lines that define `route.entry`. No name of theirs is one that the rest assigns to."""
    place, _, name = route.target.rpartition(":")
    root = (name or route.entry).partition(".")[0]
    binding = [f"{route.entry} = {route.binding()}"] if route.binding() != route.entry else []
    file = Path(place)
    if not place.endswith(".py") or not file.is_file():
        module = file.stem if place.endswith(".py") else place
        return [*_telemetry_off(module), f"from {module} import {root}", *binding]
    with tokenize.open(file) as stream:
        source = _needed_part(stream.read(), root)
    lines = source.splitlines()
    overwritten = _bound(rest_of_script, with_imports=False) | ({route.entry} if binding else set())
    if _bound(source) & overwritten or _bound(source, False) & _bound(rest_of_script):
        # Inside a function, its names are safe from those of the script.
        lines = ["def load():", *_indented(source), "", f"    return {route.binding()}", "", ""]
        binding = [f"{route.entry} = load()"]
    return [*_telemetry_off(source), *_surroundings(file, source), *lines, *binding]


def _indented(source: str) -> list[str]:
    """The later lines of a long string stay as they are, and globals become the function's."""
    nodes = list(ast.walk(ast.parse(source)))
    strings = [node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr)]
    inside = {row for node in strings for row in range(node.lineno, node.end_lineno or 0)}
    rows = source.splitlines()
    for node in nodes:
        if isinstance(node, ast.Global):
            rows[node.lineno - 1] = rows[node.lineno - 1].replace("global", "nonlocal", 1)
    return [text if row in inside or not text else f"    {text}" for row, text in enumerate(rows)]


def _needed_part(source: str, root: str) -> str:
    tree, rows = ast.parse(source), source.split("\n")
    dropped = list(_for_poolcheck_only(tree))
    kept = [statement for statement in tree.body if statement not in dropped]
    # Whatever is no definition stays, as an import or a setting may matter without being named.
    needed = [s for s in kept if not isinstance(s, _DEFINITIONS) and not _imports_poolcheck(s)]
    needed += [s for s in kept if s not in needed and root in _bound(ast.unparse(s))]
    for statement in needed:  # The list grows as its statements name further ones.
        names = _names_read(statement, dropped)
        needed += [s for s in kept if s not in needed and names & _bound(ast.unparse(s))]
    dropped += [statement for statement in kept if statement not in needed]
    for statement in sorted(dropped, key=lambda each: -each.lineno):
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        while first > 1 and rows[first - 2].lstrip().startswith("#"):
            first -= 1
        rows[first - 1 : statement.end_lineno] = []
    text = "\n".join(rows).replace("from poolcheck import Unsupported\n", _OWN_UNSUPPORTED)
    while "\n\n\n\n" in text:
        text = text.replace("\n\n\n\n", "\n\n\n")
    return text.strip("\n")


def _for_poolcheck_only(tree: ast.Module) -> Iterator[ast.stmt]:
    """Also what cannot stand in the middle of a script, or would run only there."""
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef):
            attributes = [each for each in statement.body if _sets_attribute(each, ast.Name)]
            yield from attributes if len(attributes) < len(statement.body) else ()
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        is_main = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        is_docstring = statement is tree.body[0] and ast.get_docstring(tree) is not None
        if is_future or is_main or is_docstring or _sets_attribute(statement, ast.Attribute):
            yield statement


def _sets_attribute(statement: ast.stmt, form: type[ast.expr]) -> bool:
    if not isinstance(statement, ast.Assign):
        return False
    targets = [each for target in statement.targets for each in getattr(target, "elts", [target])]
    return all(isinstance(t, form) and ast.unparse(t).split(".")[-1] in ATTRIBUTES for t in targets)


def _modules(statement: ast.AST) -> list[str]:
    """The top-level modules that a statement imports."""
    if isinstance(statement, ast.Import):
        return [alias.name.partition(".")[0] for alias in statement.names]
    is_from = isinstance(statement, ast.ImportFrom)
    return [(statement.module or "").partition(".")[0]] if is_from else []  # type: ignore[attr-defined]


def _imports_poolcheck(statement: ast.stmt) -> bool:
    return set(_modules(statement)) == {"poolcheck"}


def _names_read(node: ast.AST, dropped: list[ast.stmt]) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id}
    children = [child for child in ast.iter_child_nodes(node) if child not in dropped]
    return set().union(*(_names_read(child, dropped) for child in children))


def _bound(source: str, with_imports: bool = True) -> set[str]:
    """The global names that the source gives a value."""
    symbols = symtable.symtable(source, "script", "exec").get_symbols()
    return {s.get_name() for s in symbols if s.is_assigned() or (with_imports and s.is_imported())}


def _telemetry_off(source: str) -> list[str]:
    switches = [name for word, name in _REPORTS_ITS_USE.items() if word in source]
    settings = [f"os.environ[{name!r}] = {NO_TELEMETRY[name]!r}" for name in switches]
    return ["import os", *settings] if settings else []


def _surroundings(file: Path, source: str) -> list[str]:
    """A file that uses others beside it can work only where those are."""
    imported = [module for node in ast.walk(ast.parse(source)) for module in _modules(node)]
    beside = [file.parent / name for m in imported for name in (f"{m}.py", f"{m}/__init__.py")]
    lines = [f"__file__ = {str(file)!r}"] if "__file__" in source else []
    if any(path.is_file() and path != file for path in beside):
        lines += ["import sys", f"sys.path.insert(0, {str(file.parent)!r})"]
    return lines
