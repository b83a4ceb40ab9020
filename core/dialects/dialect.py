"""What a library promises, as data.

Libraries differ on purpose, and a backend is judged by what its own makers intend. ncnn keeps a
last ceil window that torch drops, and neither is a fault. Each such point is one of `RULES`, and a
`Dialect` gives each rule a value. The value "open" allows any of a short list of answers.

A dialect is a TOML file that lists only where it departs from `portable`, with a source for each
departure. docs/dialects.md gives the rules in words.
"""

from __future__ import annotations

import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, Union

from poolcheck.errors import UsageError, choose, unknown
from poolcheck.storage.files import located, read_toml

_FOLDER = Path(__file__).parent
_VALID, _INVALID = ("valid", "refused", "open"), ("refused", "open")


class Choice(NamedTuple):
    about: str
    choices: tuple[str, ...]  # The first is the `portable` dialect's.


RULES = {
    "last_ceil_window": Choice("A last ceil window past the input", ("dropped", "kept", "open")),
    "lp_last_ceil_window": Choice("The same, in an Lp pool", ("alike", "open")),
    "overhang": Choice(
        "Overhang in the divisor, with pads counted", ("ignored", "counted", "open")
    ),
    "valid_ceil_size": Choice("The size under VALID in ceil mode", ("floor", "open")),
    "same_ceil_size": Choice("The size under SAME in ceil mode", ("same", "open")),
    "negative_same_total": Choice("The cells that a negative SAME total skips", ("last", "open")),
    "max_over_nan": Choice("The maximum of a window with NaN", ("open", "nan")),
    "max_padding": Choice("Padding beside -inf, as the lowest float", ("ignored", "open")),
    "empty_max": Choice("The maximum of an empty window", ("open", "lowest")),
    "empty_window_index": Choice("The index of an empty window", ("negative", "open")),
    "tied_gradient": Choice("The gradient of equal maxima", ("split", "one", "shared")),
    "nan_gradient": Choice("The gradient of a maximum that must be NaN", ("alike", "open")),
    "lp_sign": Choice("The cells of an Lp pool", ("absolute", "signed")),
    "lp_infinity": Choice("The cells of an Lp pool with infinite p", ("absolute", "signed")),
    "lp_zero_gradient": Choice("The gradient of an Lp window of zeros", ("zero", "open")),
    "quantized_ties": Choice(
        "A stored value halfway between two, at equal scales and zero points",
        ("open", "even", "away", "up"),
    ),
    "last_fractional_window": Choice(
        "The last window of a fractional pool", ("open", "at_end", "by_formula")
    ),
    "fractional_3d_no_spare": Choice(
        "A 3D fractional pool with a window at every place of an axis", ("valid", "open")
    ),
    "pad_above_half": Choice("A pad above half the kernel", _VALID),
    "pad_of_whole_kernel": Choice("A pad as wide as the kernel", _VALID),
    "uncounted_wide_pad": Choice(
        "The same, in an average that does not count it", ("alike", "open")
    ),
    "kernel_above_input": Choice("A kernel longer than the padded input, in ceil mode", _VALID),
    "avg_3d_kernel_above_input": Choice(
        "A kernel longer than the unpadded input, in a 3D average or Lp pool", ("alike", "open")
    ),
    "empty_window": Choice("A window that holds no input cell", _VALID),
    "valid_with_ceil": Choice("VALID with ceil mode", _VALID),
    "same_with_ceil": Choice("SAME with ceil mode", _VALID),
    "empty_batch": Choice("A batch of 0", _VALID),
    "empty_batch_indices": Choice("The same, with indices", ("alike", "open")),
    "unbatched_quantized": Choice("A quantised input without a batch axis", ("valid", "open")),
    "unbatched_quantized_3d": Choice("The same, in a 3D sliding pool", ("alike", "open")),
    "zero_output_size": Choice("An adaptive output size of 0", ("refused", "valid", "open")),
    "no_window": Choice("No window fits", _INVALID),
    "size_below_one": Choice("A kernel, stride or dilation below 1", _INVALID),
    "negative_pad": Choice("A negative pad", _INVALID),
    "pads_with_auto_pad": Choice("Pads together with auto_pad", _INVALID),
    "zero_divisor": Choice("A divisor of 0", _INVALID),
    "zero_p": Choice("An Lp pool with p = 0", _INVALID),
    "negative_p": Choice("An Lp pool with a negative p", ("open", "refused")),
}
_STEPS = "quantized_steps"
_PORTABLE_RULES = {**{key: rule.choices[0] for key, rule in RULES.items()}, _STEPS: 0}
BUILT_IN = ("portable", *sorted(path.stem for path in _FOLDER.glob("*.toml")))

DialectLike: TypeAlias = Union["Dialect", str, os.PathLike[str]]


class Dialect:
    """`Dialect(extends="torch", overhang="counted")`: the keys are those of a dialect file.

    Each rule is an attribute.
    """

    def __init__(
        self,
        name: str = "custom",
        *,
        extends: DialectLike | None = None,
        sources: dict[str, str] | None = None,
        **rules: str | int,
    ) -> None:
        base = None if extends is None else dialect_of(extends)
        own = dict(_checked(key, value) for key, value in rules.items())
        self.name = name
        self.rules: dict[str, Any] = {**(base.rules if base else _PORTABLE_RULES), **own}
        self.sources: dict[str, str] = {**(base.sources if base else {}), **(sources or {})}
        vars(self).update(self.rules)

    def __getattr__(self, key: str) -> Any:
        raise AttributeError(key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dialect) and (self.name, self.rules) == (other.name, other.rules)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        rules = "".join(f", {key}={value!r}" for key, value in self.departures().items())
        return f"Dialect({self.name!r}{rules})"

    def departures(self, base: Dialect | None = None) -> dict[str, Any]:
        """The rules in which it differs from `base`, or from `portable`."""
        others = base.rules if base else _PORTABLE_RULES
        return {key: value for key, value in self.rules.items() if value != others[key]}

    def changed(self, **rules: str | int) -> Dialect:
        return Dialect(self.name, extends=self, sources=None, **rules)


def _checked(key: str, value: object) -> tuple[str, str | int]:
    key = choose("rule", key, [*RULES, _STEPS])
    if key != _STEPS:
        return key, choose(f"value for {key}", value, RULES[key].choices)
    if type(value) is not int or not 0 <= value < 256:
        raise UsageError(f"{key}: expected a whole number from 0 to 255, got {value!r:.40}")
    return key, value


PORTABLE = Dialect("portable")


def dialect_of(given: DialectLike) -> Dialect:
    """From a name, the path of a TOML file, or the object itself."""
    if isinstance(given, Dialect):
        return given
    text = str(given).strip()
    if text.lower().endswith(".toml"):
        return _from_file(Path(text).expanduser(), text, ())
    if text.lower() not in BUILT_IN:
        raise UsageError(f"{unknown('dialect', text, BUILT_IN)}, or the path of a .toml file")
    return _built_in(text.lower())


@cache
def _built_in(name: str) -> Dialect:
    return PORTABLE if name == "portable" else _from_file(_FOLDER / f"{name}.toml", name, ())


def _from_file(path: Path, name: str, within: tuple[Path, ...]) -> Dialect:
    with located(path):
        if path.resolve() in within:
            raise UsageError("it extends itself")
        fields = {key.strip().lower(): value for key, value in read_toml(path).items()}
        base, sources = str(fields.pop("extends", "portable")), fields.pop("sources", {})
        if not isinstance(sources, dict):
            raise UsageError("sources: expected a table, with a text for each rule")
        extends: DialectLike = base
        if base.lower().endswith(".toml"):
            extends = _from_file(path.parent / base, base, (*within, path.resolve()))
        return Dialect(str(fields.pop("name", name)), extends=extends, sources=sources, **fields)
