"""The further backends of `--all-options`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.errors import UsageError


def under_each_option(specs: Sequence[Spec]) -> list[Spec]:
    """Each with each of its adapter's `option_sets`. What the user has chosen stays."""
    found: dict[str, Spec] = {}
    for spec in specs:
        for options in spec.adapter().option_sets:
            with suppress(UsageError):  # It repeats an option of the user's, or cannot go with one.
                other = parse_spec(f"{spec.text}{',' if spec.options else '@'}{options}")
                found[other.identity] = other
    given = {spec.identity for spec in specs}
    return [spec for identity, spec in found.items() if identity not in given]
