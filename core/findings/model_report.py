"""What `poolcheck model` adds to a report. `models/verdict.py` makes each record, once."""

from __future__ import annotations

from dataclasses import dataclass, field

WHOLE_MODEL = "the whole model"
# What a size comes to on a target, the worst first. "pools agree" is all that can be said of a
# target that cannot run the file, or of a size that a source with fixed shapes cannot take.
UNSAFE, UNCHECKED, POOLS_AGREE, SAFE = VERDICTS = ("unsafe", "unchecked", "pools agree", "safe")


@dataclass(frozen=True)
class Node:
    """One pooling node of a model, or the whole model, at one size of the model's input."""

    name: str
    op_type: str
    input_shape: list[int]  # Empty if it cannot be told.
    status: str = "checked"  # Or "skipped".
    reason: str = ""  # Why it was skipped, or a note on its check.
    sizes: dict[str, int] = field(default_factory=dict)  # Of the model's symbolic dimensions.
    # By spec: an outcome, or "differs" where the backend keeps its dialect but not the model's.
    # A target that was never given this node has no entry.
    outcomes: dict[str, str] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)  # By spec: why it has that outcome.
    changed: str = ""  # How it departs from the model that it was exported from.
    advice: list[str] = field(default_factory=list)  # What to change in the model.
    shown: list[str] = field(default_factory=list)  # This node and the source's, side by side.
    fails: bool = False  # It differs in a way that no finding stands for.
    compared: list[str] = field(default_factory=list)  # What was compared with what.


@dataclass(frozen=True)
class SizeVerdict:
    """Whether the model can be used on one target at one size."""

    target: str
    sizes: dict[str, int]
    verdict: str  # One of VERDICTS.
    why: str = ""  # Unless it is safe.


@dataclass(frozen=True)
class Dimension:
    """A dimension that `--dim` has set."""

    key: str  # What `sizes` calls it.
    name: str  # As it was typed.
    place: str  # Such as "axis 2 of 'x'".


@dataclass(frozen=True)
class ModelAnswer:
    """The files, and for each target the sizes that are safe and those that are not."""

    file: str
    source: str = ""
    inputs: list[str] = field(default_factory=list)  # Of `--input`. Without any, noise was used.
    tolerance: float | None = None
    dimensions: list[Dimension] = field(default_factory=list)
    verdicts: list[SizeVerdict] = field(default_factory=list)
    finding_nodes: dict[str, list[str]] = field(default_factory=dict)  # By a finding's id.
