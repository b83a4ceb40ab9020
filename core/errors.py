"""The exceptions that users raise or catch, and the wording of a bad choice."""

from __future__ import annotations

import re
from collections.abc import Iterable
from difflib import get_close_matches

# What other libraries call the same thing, where the nearest spelling would mislead.
_MEANT = {
    "mean": "avg",
    "average": "avg",
    "maximum": "max",
    "l2": "lp",
    "norm": "lp",
    "float": "float32",
    "single": "float32",
    "double": "float64",
    "half": "float16",
    **{f"{short}{bits}": f"float{bits}" for short in ("f", "fp") for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "int": "int32",
    "long": "int64",
    "byte": "uint8",
    "char": "int8",
    "i8": "int8",
    "short": "int16",
    "i16": "int16",
    "u8": "uint8",
    "qint8": "int8",
    "quint8": "uint8",
    "same": "same_upper",
    "nhwc": "channels_last",
    "nchw": "contiguous",
    "padding": "pads",
    "ort": "onnxruntime",
}


class UsageError(ValueError):
    """The work cannot be done as asked: a malformed file, spec or option. Exit status 2."""


class InvalidPool(ValueError):
    """A well-formed case that has no answer, such as one with stride 0."""


class Unsupported(NotImplementedError):
    """Raised by a backend that does not offer a case."""


def unknown(what: str, given: object, choices: Iterable[str]) -> str:
    """Say that `given` is no `what`, suggest the nearest choice and list them all."""
    names = {choice.lower(): choice for choice in choices}
    typed = str(given)[:80]
    meant = re.sub(r"[a-z0-9]+", lambda word: _MEANT.get(word[0], word[0]), typed.lower())
    meant = re.sub(
        r"_?pool(ing)?(\dd)?$", "", meant.replace("average", "avg").replace("mean", "avg")
    )
    nearest = [meant] if meant in names else get_close_matches(typed.lower(), names, 1, 0.5)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return f"unknown {what} {typed!r}.{hint} Choose from: {', '.join(names.values())}"


def choose(what: str, given: object, choices: Iterable[str]) -> str:
    """The choice that `given` names, in any letter case."""
    names = {choice.lower(): choice for choice in choices}
    try:
        return names[str(given).strip().lower()]
    except KeyError:
        raise UsageError(unknown(what, given, names.values())) from None
