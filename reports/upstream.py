"""Reports in the frameworks' own trackers of faults that we find."""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from poolcheck.features import features
from poolcheck.region import Clause
from poolcheck.report import Finding


@cache
def entries() -> list[dict[str, Any]]:
    text = Path(__file__).with_name("upstream.toml").read_text(encoding="utf-8")
    return list(tomllib.loads(text)["report"])


def upstream_link(finding: Finding) -> str:
    """The baseline's own link, or else one that we know for this backend, kind and witness."""
    if finding.link or finding.outcome != "fail":
        return finding.link
    name, _, options = finding.backend.lower().partition("@")
    present = features(finding.case)
    for entry in entries():
        backend, _, option = entry["backend"].partition("@")
        is_its = backend == name and (not option or option in options.split(","))
        fits = finding.kind in entry["kinds"] and entry.get("rule", finding.rule) == finding.rule
        if is_its and fits and Clause.parse(entry["witness"]).holds(present):
            return str(entry["link"])
    return ""
