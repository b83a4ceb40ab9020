"""What a saved finding lets us work out again: its dialect, its adapter and the oracle's answer."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from poolcheck.adapters.base import Adapter
from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.arrays import inputs
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import BUILT_IN, Dialect, dialect_of
from poolcheck.errors import UsageError
from poolcheck.findings.notation import is_inside
from poolcheck.findings.report import Finding, Report
from poolcheck.oracles.reading import Reading, open_readings, reading_of
from poolcheck.oracles.reference import Reference
from poolcheck.result import Array


class Witness:
    def __init__(self, report: Report, finding: Finding) -> None:
        self.finding, self.case = finding, finding.case
        self.backend = report.backend(finding.backend)

    @cached_property
    def dialect(self) -> Dialect:
        name, rules = self.backend.dialect, self.backend.dialect_rules
        if name in BUILT_IN and not rules:  # Release 0.1.0 wrote only the name.
            return dialect_of(name)
        sources = dialect_of(name).sources if name in BUILT_IN else None
        return Dialect(name, extends=None, sources=sources, **rules)

    @cached_property
    def spec(self) -> Spec:
        return parse_spec(self.finding.backend, must_exist=False)

    @cached_property
    def adapter(self) -> Adapter:
        # A path as it was typed still holds in a checkout elsewhere than the one that ran.
        is_here = self.spec.file is not None and self.spec.file.exists()
        spec = self.spec
        if self.backend.target and not is_here:
            spec = replace(spec, target=self.backend.target)
        adapter = spec.adapter()
        adapter.adopt(self.dialect)
        adapter.interface = self.backend.interface or {}
        return adapter

    @cached_property
    def reading(self) -> Reading | None:
        """The one by which it was judged, of those that the dialect allows. None if invalid."""
        if invalidity(self.case, self.dialect):
            return None
        plain = reading_of(self.case, self.dialect)
        others = [reading for _, reading in open_readings(plain)]
        return next(filter(self._fits, [plain, *others]), plain) if others else plain

    @cached_property
    def reference(self) -> Reference | None:
        return self.reading.reference() if self.reading else None

    @cached_property
    def element(self) -> tuple[int, ...] | None:
        """The first wrong one, unless the rules have changed under an old report."""
        if not (element := self.finding.element) or not self.reference:
            return None
        at_input = self.finding.kind == "gradient"
        shape = self.reference.gradient_shape if at_input else self.reference.shape
        if not is_inside(element, shape):
            raise UsageError(
                f"{self.finding.id}: element: {element} is outside the shape {list(shape)}"
            )
        return tuple(element)

    @cached_property
    def arrays(self) -> tuple[Array, Array] | None:
        """What was due and what came, if the report has them."""
        if not (picture := self.finding.picture):
            return None
        dtype = "int64" if self.finding.kind == "index" else self.case.dtype
        try:
            want, got = _array(picture.want, dtype), _array(picture.got, dtype)
            return want.reshape(picture.want_shape), got.reshape(picture.got_shape)
        except (ValueError, OverflowError):
            raise UsageError(f"{self.finding.id}: picture: the numbers do not fit") from None

    def _fits(self, reading: Reading) -> bool:
        reference, kind = reading.reference(), self.finding.kind
        if not self.arrays:
            element = self.finding.element
            return not element or kind == "gradient" or is_inside(element, reference.shape)
        want = self.arrays[0]
        if kind == "index":
            return want.shape == reference.shape
        due = reference.backward.gradient if kind == "gradient" else reference.values
        due = inputs.widened(inputs.cast(due, self.case.dtype))
        return bool(np.array_equal(due, inputs.widened(want), equal_nan=True))


def _array(flat: list[float | str], dtype: str) -> Array:
    """In the case's type, for its shorter digits, unless the backend returned a wider one."""
    numbers = [float(value) if isinstance(value, str) else value for value in flat]
    wide = np.array(numbers, float)
    if dtype in inputs.INTEGER_DTYPES and not (np.abs(wide) <= 2.0**63).all():
        return wide
    narrow = inputs.cast(numbers, dtype)
    return narrow if np.array_equal(narrow.astype(float), wide, equal_nan=True) else wide
