"""An adapter's program as a person would leave it: nothing unused, and no long lines."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

WIDTH = 88
_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_TOKEN = re.compile(rf"{_STRING}|#.*|[][(){{}},]")


def names_in(source: str) -> set[str]:
    """Those that it reads."""
    nodes = ast.walk(ast.parse(source))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def without_unused(lines: list[str], needed: set[str]) -> list[str]:
    """Less the assignments that neither a later one nor `needed` rests on."""
    source = "\n".join(lines)
    kept, needed, rows = list[str](), set(needed), source.split("\n")
    end = len(rows)
    statements = ast.parse(source).body
    for statement, before in zip(statements[::-1], [*statements[-2::-1], None], strict=False):
        start = (before.end_lineno or 0) if before else 0
        text, end = rows[start:end], start
        if not isinstance(statement, ast.Assign) or needed & _assigned(statement):
            kept[:0] = text
            needed |= names_in(ast.unparse(statement))
    return kept


def _assigned(statement: ast.Assign) -> set[str]:
    nodes = [node for target in statement.targets for node in ast.walk(target)]
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def used_imports(setup: list[str], body: str) -> list[str]:
    """`setup`, without repeats or the imported names that nothing reads."""
    read = names_in("\n".join([*setup, body]))
    kept, seen = list[str](), set[tuple[str, str]]()
    for line in setup:
        if found := re.fullmatch(r"(from \S+ import |import )([\w., ]+)", line):
            names = [n for n in found[2].split(", ") if n.split()[-1].partition(".")[0] in read]
            names = [name for name in names if (found[1], name) not in seen]
            seen.update((found[1], name) for name in names)
            line = found[1] + ", ".join(names)
            if not names:
                continue
        kept.append(line)
    return kept


def with_calls_replaced(source: str, function: str, template: str) -> str:
    """`template` stands for each call, with `{}` for its first argument."""
    while found := re.search(rf"(?<![\w.]){function}\(", source):
        rest = source[found.end() - 1 :]
        start, commas, stop = next(_brackets(rest))
        first = rest[start + 1 : (commas or [stop])[0]]
        source = source[: found.start()] + template.format(first) + rest[stop + 1 :]
    return source


def wrapped(line: str) -> list[str]:
    """Broken inside its widest pair of brackets, or at the line breaks in its one string."""
    indent = " " * (len(line) - len(line.lstrip()))
    if len(line) <= WIDTH:
        return [line]
    if text := re.fullmatch(rf"( *\w+ = )({_STRING})", line):
        room = WIDTH - len(indent) - 12
        rows = ast.literal_eval(text[2]).splitlines(keepends=True)
        parts = [part for row in rows for part in re.findall(rf"(?s).{{1,{room}}}(?: |\Z)|.+", row)]
        return [f"{text[1]}(", *(f"{indent}    {part!r}" for part in parts), f"{indent})"]
    code, comment = _parted(line)
    if comment and code.strip():
        return [*wrapped(indent + comment), *wrapped(code)]
    if comment:
        return _filled(comment[1:].split(), f"{indent}# ")
    pairs = [pair for pair in _brackets(line) if pair[2] > pair[0] + 1]
    if not pairs:
        return [line]
    start, commas, stop = max(pairs, key=lambda pair: pair[2] - pair[0])
    cuts = [start, *commas, stop - 1]
    items = [line[a + 1 : b + 1].strip() for a, b in pairwise(cuts)]
    inner = [part for row in _filled(items, f"{indent}    ") for part in wrapped(row)]
    return [line[: start + 1], *inner, indent + line[stop:]]


def _parted(line: str) -> tuple[str, str]:
    comment = next((t for t in _TOKEN.finditer(line) if t[0].startswith("#")), None)
    return (line[: comment.start()].rstrip(), comment[0]) if comment else (line, "")


def _filled(items: list[str], prefix: str) -> list[str]:
    rows: list[str] = []
    for item in filter(None, items):
        if rows and len(rows[-1]) + 1 + len(item) <= WIDTH:
            rows[-1] += f" {item}"
        else:
            rows.append(prefix + item)
    return rows


def _brackets(line: str) -> Iterator[tuple[int, list[int], int]]:
    """Of each outermost pair: where it opens, its own commas, and where it closes."""
    depth, start, commas = 0, 0, list[int]()
    for token in _TOKEN.finditer(line):
        if token[0] in ("(", "[", "{"):
            depth += 1
            if depth == 1:
                start, commas = token.start(), []
        elif token[0] in (")", "]", "}") and depth:
            depth -= 1
            if not depth:
                yield start, commas, token.start()
        elif token[0] == "," and depth == 1:
            commas.append(token.start())
