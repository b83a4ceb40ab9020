"""The formulas in which a .pt2 gives sizes. torch evaluates them as code, and so must not."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from poolcheck.errors import UsageError

_LARGEST = 2**63
_SIDE = re.compile(r"L((?:\[[\w']+\]|\.\w+)+)\.size\(\)\[(\d{1,2})\]")
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _power(base: float, exponent: float) -> float:
    return base**exponent if 0 <= exponent < 64 else math.pow(base, exponent)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "CeilDiv": lambda a, b: -(-a // b),
    "ModularIndexing": lambda a, b, c: a // b % c,
    "Max": max,
    "Min": min,
    "Abs": abs,
    "RoundToInt": round,
    **dict.fromkeys(("OpaqueUnaryFn_sqrt", "sqrt"), math.sqrt),
    **dict.fromkeys(("Integer", "TruncToInt", "int", "trunc"), int),
    **dict.fromkeys(("Float", "ToFloat", "float"), float),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("Rational", "IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt", "ceil"), math.ceil),
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), _power),
    "TruncToFloat": math.trunc,
}
_FUNCTIONS |= {"max": max, "min": min, "abs": abs, "round": round}  # As a guard writes them.


class Unbound(UsageError):
    """A formula has a symbol that no input gives."""


@lru_cache(maxsize=4096)
def _parsed(formula: str) -> ast.expr:
    try:
        return ast.parse(formula, mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise UsageError(f"{formula!r:.60} is no formula") from None


def symbols_in(formula: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_symbol, ast.walk(_parsed(formula))))))


def _symbol(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            return name
    return ""


def evaluate(formula: str, symbols: Mapping[str, int]) -> float:
    try:
        return _value(_parsed(formula), symbols)
    except UsageError:
        raise
    except (ArithmeticError, TypeError, ValueError, RecursionError):
        raise UsageError(f"the size {formula!r:.60} has no value here") from None


def holds(guard: str, shapes: Mapping[str, Sequence[int]]) -> bool:
    """Whether inputs of these shapes pass a check that the export has left.

    Raises `UsageError` if that cannot be told.
    """
    # The first only keep tensors contiguous. The others are not about sizes.
    if guard.endswith("!= 1") or ".size()" not in guard:
        return True

    def side(match: re.Match[str]) -> str:
        # A guard has the argument's own name, and the graph one in lower case that hides no other.
        name = re.sub(r"[^a-z0-9]", "_", "_".join(re.findall(r"\w+", match[1])).lower())
        return str((shapes.get(name) or shapes[f"{name}_1"])[int(match[2])])

    try:
        return bool(evaluate(_SIDE.sub(side, guard).replace("math.", ""), {}))
    except (LookupError, UsageError):
        raise UsageError(f"poolcheck cannot tell whether this size has {guard:.80}") from None


def _value(node: ast.expr, symbols: Mapping[str, int]) -> float:
    if name := _symbol(node):
        if name not in symbols:
            raise Unbound("one of its sizes depends on the data")
        return symbols[name]
    match node:
        case ast.Constant(int(number) | float(number) | str(number)):
            value = float(number) if isinstance(number, str) else number
        case ast.UnaryOp(ast.USub(), operand):
            value = -_value(operand, symbols)
        case ast.UnaryOp(ast.Not(), operand):
            value = not _value(operand, symbols)
        case ast.BoolOp(op, operands):
            value = (all if isinstance(op, ast.And) else any)(_value(n, symbols) for n in operands)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            value = _OPERATORS[type(op)](_value(left, symbols), _value(right, symbols))
        case ast.Call(ast.Name(function), arguments) if function in _FUNCTIONS:
            value = _FUNCTIONS[function](*(_value(each, symbols) for each in arguments))
        case _:
            raise UsageError(f"poolcheck cannot work out the size {ast.unparse(node)!r:.60}")
    if abs(value) >= _LARGEST:
        raise OverflowError
    return value
