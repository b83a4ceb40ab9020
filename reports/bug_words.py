"""A finding in a maintainer's terms: its title, the rule that it breaks, and that rule's source."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import PurePath

from poolcheck.adapters.native.described import Described
from poolcheck.adapters.spec import parse_spec
from poolcheck.adapters.user import User
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import PORTABLE
from poolcheck.errors import Unsupported, UsageError
from poolcheck.features.in_words import in_plain_words
from poolcheck.findings import notation
from poolcheck.findings.report import Finding
from poolcheck.oracles.differences import DECLARED
from poolcheck.reports import citation
from poolcheck.reports.witness import Witness

_EFFECTS = {
    "value": "returns wrong values",
    "shape": "returns the wrong shape",
    "dtype": "returns the wrong type",
    "index": "returns wrong indices",
    "gradient": "gives a wrong gradient",
    "rejects-valid": "raises an error on a valid input",
    "accepts-invalid": "accepts invalid arguments",
    "crash": "crashes the process",
    "timeout": "hangs",
    "nondeterministic": "gives different answers to the same call",
    "input-modified": "overwrites its input",
    "unsupported": "no longer supports a case",
}
_FUNCTION = re.compile(
    r"(?<![\w'])\w*pool\w*(?=\()|\b\w+_pool\b|reduce_window|"
    r"\w*Pool\w+|\w+(?:Pool|Unpool)\b|\w+_POOL\w*"
)
_PLUMBING = re.compile("^pool$|Options")


def title(witness: Witness) -> str:
    finding = witness.finding
    text = f"{framework(witness)}: {_function(witness)} {_effect(finding)}"
    if finding.outcome != "fail":
        return text
    if finding.kind == "accepts-invalid":
        return f"{text} ({finding.symptom})"
    if invalid := invalidity(finding.case, witness.dialect):
        return f"{text} on invalid arguments ({invalid})"
    needs = [word for word in notation.conditions(finding) if word not in ("gradient", "indices")]
    if needs:
        text += f" with {notation.listed(list(map(in_plain_words, needs[:3])))}"
    return f"{text} after earlier calls" if finding.earlier else text


def framework(witness: Witness) -> str:
    return without_folders(witness.finding.backend)


def without_folders(spec: str) -> str:
    """A spec for others to read, to whom the paths of this machine mean nothing."""
    if spec.startswith("exec:"):
        return parse_spec(spec, must_exist=False).name
    name, at, options = re.sub(r"python=[^,]*,?", "", spec).rstrip("@,").partition("@")
    options = re.sub(r"(?<==)[^,=]*/", "", options)
    return PurePath(name).name + at + PurePath(options).name


def _function(witness: Witness) -> str:
    """As the backend's own program spells it."""
    case = witness.case
    with suppress(Unsupported, UsageError):
        if not isinstance(witness.adapter, User | Described):
            source = "\n".join(witness.adapter.program(case).printed()).replace("\\n", " ")
            if names := [name for name in _FUNCTION.findall(source) if not _PLUMBING.search(name)]:
                return f"quantized {names[0]}" if case.quantization else str(names[0])
    return notation.op_and_rank(case)


def _effect(finding: Finding) -> str:
    if finding.symptom == DECLARED:
        return "declares one shape and returns another"
    if finding.outcome != "fail":
        return f"differs where the rules are open ({notation.open_point(finding)})"
    if finding.kind == "rejects-valid" and (error := re.search(r"\w+(?=: )", finding.detail)):
        place = "in the backward pass" if finding.stage == "backward" else "on a valid input"
        return f"raises {error[0]} {place}"
    signal = re.search(r"\bSIG[A-Z]+", finding.detail) if finding.kind == "crash" else None
    text = _EFFECTS[finding.kind] + (f" ({signal[0]})" if signal else "")
    if finding.kind == "crash" and (stray := re.search(r"it (reads|writes)\b", finding.detail)):
        text = f"{stray[1]} out of bounds"
    return f"{text} in the backward pass" if finding.stage == "backward" else text


def source(witness: Witness) -> str:
    """Where the framework promises what it breaks, as far as its dialect records that."""
    dialect, is_open = witness.dialect, witness.finding.outcome != "fail"
    cited = citation.sources(witness.finding, dialect)
    if cited or is_open:
        return ". ".join(cited)
    whose = "portable" if dialect == PORTABLE else dialect.name
    return f"The {without_folders(whose)} dialect, in poolcheck's docs/dialects.md"
