"""Every small slip in a C file.

A slip is another operator, constant or type, a dropped term, statement or part of a condition, or
one name in place of its sibling, such as `stride_x` for `stride_y` or `vi3` for `vi4`.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SWAPS = {
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "+=": "-= =", "-=": "+=", "/=": "*=",
    "<": "<= >", "<=": "<", ">": ">= <", ">=": ">", "==": "!=", "!=": "==",
    "&&": "||", "||": "&&", "<<": ">>", ">>": "<<", "++": "--", "--": "++",
    "MAX": "MIN", "MIN": "MAX", "max": "min", "min": "max",
    "int": "short char", "int32_t": "int16_t int8_t", "int64_t": "int32_t", "float": "int",
    "int16_t": "int8_t", "uint16_t": "uint8_t", "uint32_t": "uint16_t", "size_t": "uint16_t",
}  # fmt: skip
_OFF_BY_ONE = ("<<=", "<=<", ">>=", ">=>")  # A comparison, and then what takes its place.
_NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|^[ \t]*#(?:\\\n|[^\n])*', re.S | re.M)
_TOKEN = re.compile(r"\w+(?:\.\d*)?|->|<<|>>|\+\+|--|&&|\|\||[-+*/<>=!]=|[-+*/%<>]")
# An operator and a plain operand, up to what binds no tighter.
_TERM = re.compile(r"(?<=[\w)\]]) *[-+*/] *\w+(?:(?:\.|->)\w+)*(?= *(?:[-+*/](?![->])|[;,)\]]))")
_CONDITION = re.compile(r"\s*&&\s*\w+ *[=!<>]=? *\w+(?=\s*(?:&&|\)))")
_STATEMENT = re.compile(r"(?<=[;{}]\n) *[\w*\[\].]+(?: [-+]?= |\(|\+\+|--)[^;{}\n]*;")
_SIBLINGS = (("x", "y"), ("width", "height"), ("min", "max"), ("lo", "hi"), ("low", "high"))


class Mutant(NamedTuple):
    file: Path
    line: int
    start: int
    stop: int
    text: str

    def source(self) -> str:
        original = self.file.read_text()
        return original[: self.start] + self.text + original[self.stop :]

    def __str__(self) -> str:
        old = " ".join(self.file.read_text()[self.start : self.stop].split())
        line = self.source().splitlines()[self.line - 1].strip()
        return f"{self.file.name}:{self.line}: {old} -> {self.text or 'nothing'}:  {line}"


def mutants_of(file: Path, subtle: bool = False) -> Iterator[Mutant]:
    """With `subtle`, it leaves out other arithmetic, reversed tests and dropped terms."""
    code = _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), file.read_text())

    def at(found: re.Match[str], text: str) -> Mutant:
        return Mutant(file, code.count("\n", 0, found.start()) + 1, *found.span(), text)

    names = set(_TOKEN.findall(code))
    for token in _TOKEN.finditer(code):
        others = _SWAPS.get(token[0], "").split()
        if subtle and not token[0].isidentifier():
            others = [each for each in others if (token[0] + each) in _OFF_BY_ONE]
        others += sorted(names & _siblings(token[0]))
        if token[0].isdecimal():
            others = [str(int(token[0]) + 1), *([str(int(token[0]) - 1)] if int(token[0]) else [])]
        yield from (at(token, other) for other in others)
    for pattern in (_CONDITION, _STATEMENT) if subtle else (_CONDITION, _STATEMENT, _TERM):
        yield from (at(found, "") for found in pattern.finditer(code))


def _siblings(name: str) -> set[str]:
    """With one word exchanged, with its last digit one less, or without its first word."""
    words = name.split("_")
    exchanged = {a: b for pair in _SIBLINGS for a, b in (pair, pair[::-1])}
    found = {
        "_".join([*words[:at], exchanged[word], *words[at + 1 :]])
        for at, word in enumerate(words)
        if word in exchanged
    }
    if name[-1] in "123456789":
        found.add(name[:-1] + str(int(name[-1]) - 1))
    return found | {"_".join(words[1:])}
