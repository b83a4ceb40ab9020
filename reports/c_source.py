"""Numbers, arrays and text as C source."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from poolcheck.arrays import inputs
from poolcheck.findings.notation import printable
from poolcheck.reports.expectation import Allowed
from poolcheck.result import Array

LONGEST_TEXT = 200
_FLOAT_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "uint16_t",
    "bfloat16": "uint16_t",
}


def render(template: str, **values: object) -> str:
    """Nothing is escaped: a user's text must come through `string` or `comment`."""
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    return Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )


def type_of(dtype: str) -> str:
    return _FLOAT_TYPES.get(dtype, f"{dtype}_t")


def definition(name: str, array: Array, width: int = 100) -> str:
    """C has no empty array, so that has one element."""
    kind = type_of(array.dtype.name)
    stored = array.ravel().view("u2") if kind == "uint16_t" else array.ravel()
    items = ", ".join(map(literal, stored)) or "0"
    return wrapped(f"static const {kind} {name}[] = {{{items}}};", "", "    ", width)


def comment(text: str) -> str:
    """One line that ends no comment."""
    return printable(text).replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?")


@np.errstate(all="ignore")
def ends(dtype: str, exact: Array, output: Allowed) -> tuple[Array, Array]:
    """The least and the greatest right value that the type has. They cross where any is right."""
    low = high = inputs.cast(exact, dtype)
    if output.bounds.any():
        least, most = output.values - output.bounds, output.values + output.bounds
        low, high = inputs.cast(least, dtype), inputs.cast(most, dtype)
        if dtype in inputs.FLOAT_DTYPES:
            top = inputs.cast([np.inf], dtype)
            low = np.where(inputs.widened(low) < least, np.nextafter(low, top), low)
            high = np.where(inputs.widened(high) > most, np.nextafter(high, -top), high)
    one, zero = inputs.cast([1, 0], dtype)
    return np.where(output.open, one, low), np.where(output.open, zero, high)


def literal(number: Any) -> str:
    if number.dtype.kind != "f":
        return "INT64_MIN" if int(number) == -(2**63) else str(number)
    if not np.isfinite(number):
        return str(number).upper().replace("INF", "INFINITY")
    return str(number) + ("f" if number.dtype == np.float32 else "")


def wrapped(text: str, indent: str, further: str, width: int = 100) -> str:
    return textwrap.fill(
        text, width, initial_indent=indent, subsequent_indent=further, break_on_hyphens=False
    )


def string(text: str) -> str:
    """In octal, all that could end the literal, or start a trigraph or a comment."""
    data: Sequence[int] = text.encode(errors="backslashreplace")[:LONGEST_TEXT]
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?*' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'
