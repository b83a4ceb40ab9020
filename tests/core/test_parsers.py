"""Whatever is done to a stored file or a spec, it is read or refused: nothing else escapes."""

import copy
import json
import tomllib
from contextlib import suppress

import pytest
import tomlkit
from driving import DATA
from hypothesis import given, settings
from hypothesis import strategies as st

from poolcheck import Case, InvalidPool, UsageError, expected
from poolcheck.adapters.registry import BUILT_IN
from poolcheck.adapters.spec import parse_spec
from poolcheck.findings.report_schema import parse_report, read_report, report_json
from poolcheck.reports.repro import write_reproductions
from poolcheck.runner.gate.baseline import read_baseline
from poolcheck.suites.files import read_cases
from poolcheck.suites.strategies import cases

FORMATS = DATA / "formats"
SCALARS = st.one_of(
    st.booleans(),
    st.sampled_from([-1, 0, 1, 2, 7, 2**31, 10**30, "max", "nan", "3", "", "torch@", "SAME"]),
    st.floats(),
    st.text(max_size=4),
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner)
)


def places(document):
    keys = list(document) if isinstance(document, dict) else range(len(document))[:3]
    for key in keys:
        yield document, key
        if isinstance(document[key], dict | list) and key not in ("matrix", "coverage"):
            yield from places(document[key])


def damaged(data, document):
    document = copy.deepcopy(document)
    holder, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.integers(0, 4)):
        holder[key] = data.draw(VALUES)
    else:
        del holder[key]
    return document


@settings(max_examples=300)
@given(
    cases(ops=["max", "avg", "adaptive_max", "lp", "max_unpool"]) | cases(quantized=True), st.data()
)
def test_a_damaged_case(case, data):
    with suppress(UsageError):
        parsed = Case.from_dict(damaged(data, case.to_dict()))
        assert Case.from_dict(parsed.to_dict()).to_dict() == parsed.to_dict()
        with suppress(InvalidPool):
            expected(parsed)


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_report(tmp_path, data):
    document = json.loads((FORMATS / "report-1.json").read_text())
    with suppress(UsageError):
        report = parse_report(damaged(data, document))
        assert len(write_reproductions(report, tmp_path)) == len(report.findings)


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_baseline(tmp_path, data):
    document = tomllib.loads((FORMATS / "baseline-1.toml").read_text())
    (path := tmp_path / "known.toml").write_text(tomlkit.dumps(damaged(data, document)))
    try:
        assert all(
            fault.kinds for part in read_baseline(path).records.values() for fault in part.faults
        )
    except UsageError as error:
        assert "known.toml" in str(error)


@given(st.binary(max_size=60) | st.text('[]{}":,1 \n', max_size=30).map(str.encode))
def test_any_bytes(tmp_path, data):
    (path := tmp_path / "junk").write_bytes(data)
    for read in read_cases, read_report:
        with pytest.raises(UsageError, match="junk"):
            read(path)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*BUILT_IN, *"@=,: /~", "opset", "api", "19", ".py", "\0", "²"])))
def test_any_spec(parts):
    text = "".join(parts)
    try:
        spec = parse_spec(text)
    except UsageError as error:
        assert repr(text) in str(error)
    else:
        assert spec.text == text
        assert parse_spec(spec.identity, must_exist=False).identity == spec.identity


def within(new, old):
    """`new`, less the keys that `old` does not have."""
    if isinstance(old, dict):
        return {key: within(new[key], old[key]) for key in old}
    return [within(*pair) for pair in zip(new, old, strict=True)] if isinstance(old, list) else new


def test_a_version_1_report_opens_whole():
    stored = json.loads((FORMATS / "report-1.json").read_text())
    again = json.loads(report_json(read_report(FORMATS / "report-1.json")))
    assert within(again, stored) == stored


def test_a_version_1_baseline_opens_whole():
    stored = tomllib.loads((FORMATS / "baseline-1.toml").read_text())["known"]
    (record,) = read_baseline(FORMATS / "baseline-1.toml").records.values()
    assert len(record.faults) == len(stored) > 1
    for fault, entry in zip(record.faults, stored, strict=True):
        assert (fault.witness, fault.kinds[0]) == (Case.from_dict(entry["witness"]), entry["kind"])
        assert all(getattr(fault, key) == entry[key] for key in ("id", "cause"))
        # An exact rule tells its cases apart by itself, so such an entry gets no region.
        assert fault.rule == entry.get("rule", "")
        assert fault.rule or fault.region[0].terms[0].split(" or ") == entry["ops"]


@pytest.mark.parametrize("name", ["cases-1.jsonl", "vectors-1.jsonl"])
def test_version_1_cases_open_whole(name):
    lines = list(map(json.loads, (FORMATS / name).read_text().splitlines()))
    assert [case.to_dict() for case in read_cases(FORMATS / name)] == [
        line.get("case", line) for line in lines
    ]


@pytest.mark.parametrize(
    ("read", "text"),
    [(read_report, '{"format": 99, "findings": []}'), (read_baseline, "format = 99\nnovel = 1")],
)
def test_a_newer_format_says_to_upgrade(tmp_path, read, text):
    (path := tmp_path / "future").write_text(text)
    with pytest.raises(UsageError, match=r"version 99 is newer.*Upgrade"):
        read(path)
