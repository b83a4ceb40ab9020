"""Every change of one token in a C file: operators, constants, narrower types, dropped terms."""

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
_NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|^[ \t]*#(?:\\\n|[^\n])*', re.S | re.M)
_TOKEN = re.compile(r"\w+(?:\.\d*)?|->|<<|>>|\+\+|--|&&|\|\||[-+*/<>=!]=|[-+*/%<>]")
# An operator and a plain operand, up to what binds no tighter.
_TERM = re.compile(r"(?<=[\w)\]]) *[-+*/] *\w+(?:(?:\.|->)\w+)*(?= *(?:[-+*/](?![->])|[;,)\]]))")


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
        old = self.file.read_text()[self.start : self.stop].strip()
        line = self.source().splitlines()[self.line - 1].strip()
        return f"{self.file.name}:{self.line}: {old} -> {self.text or 'nothing'}:  {line}"


def mutants_of(file: Path) -> Iterator[Mutant]:
    code = _NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), file.read_text())

    def at(found: re.Match[str], text: str) -> Mutant:
        return Mutant(file, code.count("\n", 0, found.start()) + 1, *found.span(), text)

    for token in _TOKEN.finditer(code):
        others = _SWAPS.get(token[0], "").split()
        if token[0].isdecimal():
            others = [str(int(token[0]) + 1), *([str(int(token[0]) - 1)] if int(token[0]) else [])]
        yield from (at(token, other) for other in others)
    yield from (at(term, "") for term in _TERM.finditer(code))
