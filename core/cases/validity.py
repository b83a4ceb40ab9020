"""Whether a dialect has an answer to a case, must refuse it, or may do either.

Libraries disagree on which arguments are valid. A pad of 2 with a kernel of 3 is an ordinary pool
in ONNX, while torch must refuse it. Each such point is a feature of the case, and the tables below
name the dialect's rule that speaks of it. The result has two parts, which give four outcomes:

    neither part      the backend must give the oracle's answer
    `open` alone      it may give that answer, or refuse
    `invalid` alone   it must refuse
    both parts        it may refuse, or give one of the answers in oracles/undefined.py
"""

from __future__ import annotations

from typing import NamedTuple

from poolcheck.cases import geometry
from poolcheck.cases.fields import Config
from poolcheck.dialects.dialect import PORTABLE, Dialect
from poolcheck.features.names import WRONG_TENSORS
from poolcheck.features.of_case import Features, features

NO_WINDOW = "no window fits"
_WIDE_PAD = "explicit pad of a whole kernel"
# By feature, the rule that speaks of it. The first lot has no answer, even where it is open.
_UNANSWERABLE = {
    **dict.fromkeys(WRONG_TENSORS, ""),
    **{f"{name} below 1": "size_below_one" for name in ("kernel", "stride", "dilation")},
    "negative pad": "negative_pad",
    "divisor 0": "zero_divisor",
    "pads together with auto_pad": "pads_with_auto_pad",
    "negative output size": "",
    "too many windows": "",
    "output size 0": "zero_output_size",
    "p 0": "zero_p",
    "negative p": "negative_p",
    NO_WINDOW: "no_window",
}
_RESTRICTED = {
    "VALID with ceil mode": "valid_with_ceil",
    "SAME with ceil mode": "same_with_ceil",
    "explicit pad above half the kernel": "pad_above_half",
    _WIDE_PAD: "pad_of_whole_kernel",
    "kernel longer than padded input": "kernel_above_input",
    "empty window": "empty_window",
    "empty batch": "empty_batch",
}
RULE_OF = _UNANSWERABLE | _RESTRICTED
_LONG_IN_3D = "a 3D kernel longer than the input", "avg_3d_kernel_above_input"
_UNBATCHED_3D = "a quantised 3D input without a batch axis", "unbatched_quantized_3d"
# By the features that it needs: a refusal that some library makes on purpose, and its rule.
_REFUSALS = {
    (_WIDE_PAD, "pads not counted"): (_WIDE_PAD, "uncounted_wide_pad"),
    ("avg", "3D", "kernel longer than input"): _LONG_IN_3D,
    ("lp", "3D", "kernel longer than input"): _LONG_IN_3D,
    ("3D", "no spare cell"): ("a 3D fractional pool with no spare cell", "fractional_3d_no_spare"),
    ("empty batch", "indices"): ("empty batch", "empty_batch_indices"),
    ("quantized", "unbatched"): ("a quantised input without a batch axis", "unbatched_quantized"),
    ("quantized", "unbatched", "3D", "max"): _UNBATCHED_3D,
    ("quantized", "unbatched", "3D", "avg"): _UNBATCHED_3D,
}
_SPOKEN_OF = frozenset((*RULE_OF, "kernel longer than input", "unbatched", "no spare cell"))


class Validity(NamedTuple):
    invalid: str = ""  # Why it has no answer.
    open: str = ""  # Why it may be answered although it is invalid, or refused although it is not.


_PLAINLY_VALID = Validity()


def validity(
    case: Config, dialect: Dialect = PORTABLE, present: Features | None = None
) -> Validity:
    present = present or features(case)
    if present.isdisjoint(_SPOKEN_OF):
        return _PLAINLY_VALID
    said = {
        word: dialect.rules.get(RULE_OF[word], "refused") for word in RULE_OF if word in present
    }
    for needed, (word, rule) in _REFUSALS.items():
        if dialect.rules[rule] == "open" and present.issuperset(needed):
            said[word] = "open"
    if NO_WINDOW in said:
        said.pop("kernel longer than padded input", None)
        keeps = dialect.last_ceil_window == "kept"
        if keeps and all(axis.size > 0 for axis in geometry.axes(case, dialect)):
            del said[NO_WINDOW]
    if said.get("output size 0") == "valid" and case.gradient:
        return Validity("", "the gradient of an empty output")
    opened = [word for word, value in said.items() if value == "open"]
    # Where one argument has no defined meaning, nothing is promised of those that follow from it.
    for word, value in said.items():
        if word in _UNANSWERABLE and value != "valid":
            refused = word == NO_WINDOW and "refused" in said.values()
            return Validity(word, word if value == "open" and not refused else "")
        if value == "refused":
            return Validity(word)
    return Validity("", opened[0] if opened else "")


def invalidity(case: Config, dialect: Dialect = PORTABLE) -> str:
    """Why the pool has no answer in this dialect, or "" if it has one."""
    return validity(case, dialect).invalid


def has_output(case: Config, dialect: Dialect, present: Features | None = None) -> bool:
    """Whether the answer in this dialect has at least one element."""
    present = present or features(case)
    is_empty = not present.isdisjoint(("empty batch", "empty axis", "output size 0"))
    return not is_empty and not validity(case, dialect, present).invalid
