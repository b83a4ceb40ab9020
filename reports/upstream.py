"""Reports in the frameworks' own trackers of faults that we find."""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from poolcheck.features.of_case import features
from poolcheck.features.region import Clause
from poolcheck.findings.report import Finding

# With one of these, a user's code computes the pool, so a framework's report is not about it.
_OPTIONS_OF_OTHER_CODE = ("ops", "setup", "through", "run", "optimize")


@cache
def entries() -> list[dict[str, Any]]:
    text = Path(__file__).with_name("upstream.toml").read_text(encoding="utf-8")
    return list(tomllib.loads(text)["report"])


def upstream_link(finding: Finding) -> str:
    return next(iter(upstream_links(finding)), "")


def upstream_links(finding: Finding) -> list[str]:
    """The baseline's own link, and then those that we know for this backend, kind and witness."""
    known = [entry["link"] for entry in entries() if _describes(entry, finding)]
    return list(dict.fromkeys(filter(None, [finding.link, *known])))


def _describes(entry: dict[str, Any], finding: Finding) -> bool:
    # A case that was not shrunk has most of its features by chance.
    if finding.outcome != "fail" or not (finding.confirmed or finding.rule):
        return False
    name, _, listed = finding.backend.lower().partition("@")
    options = listed.split(",")
    if any(option.partition("=")[0] in _OPTIONS_OF_OTHER_CODE for option in options):
        return False
    backend, _, option = entry["backend"].partition("@")
    return (
        backend == name
        and (not option or option in options)
        and finding.kind in entry["kinds"]
        and entry.get("rule", "") == finding.rule
        and Clause.parse(entry["witness"]).holds(features(finding.case))
    )
