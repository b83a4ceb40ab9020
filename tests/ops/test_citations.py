"""A finding cites a source or a report only if that is about the same thing."""

import pytest
from driving import line

from poolcheck import Case
from poolcheck.dialects.dialect import dialect_of
from poolcheck.features.region import Clause
from poolcheck.findings.report import Finding
from poolcheck.reports import citation
from poolcheck.reports.upstream import entries, upstream_links

OVERHANG = line("avg", [1, 2, 3], 2, stride=2, ceil_mode=True, count_include_pad=True)
ADAPTIVE = {"op": "adaptive_avg", "input_shape": [1, 1, 5], "output_size": 2}
NO_KERNEL = {"op": "fractional_max", "input_shape": [1, 1, 4, 4], "kernel": 0}
NO_KERNEL |= {"output_size": 2, "random_u": 0.5}
DILATED = line("max_unpool", [1, 2, 3, 4], 2, dilation=2)


def finding(kind, case, backend="torch", **fields):
    return Finding("id", backend, "fail", kind, Case.from_dict(case), **fields)


@pytest.mark.parametrize(
    ("found", "keys"),
    [
        (finding("value", OVERHANG), ["avg"]),
        (finding("value", OVERHANG, triggers=["overhang", "pads counted"]), ["overhang", "avg"]),
        (
            finding("value", OVERHANG, triggers=["overhang", "pads counted"], confirmed=False),
            ["avg"],
        ),
        (finding("value", OVERHANG, rule="counts-overhang"), ["overhang", "avg"]),
        (finding("shape", OVERHANG, triggers=["dropped window", "huge argument"]), ["size"]),
        (finding("value", ADAPTIVE), ["adaptive_avg"]),
        (finding("shape", ADAPTIVE), ["adaptive_avg"]),
        (finding("accepts-invalid", NO_KERNEL), ["fractional_max size_below_one"]),
        (finding("gradient", OVERHANG), []),
        (finding("rejects-valid", OVERHANG, triggers=["float16"]), []),
        (finding("crash", line("max", [1, 2], 2, stride=0, pads=2)), ["size_below_one"]),
    ],
)
def test_a_source_is_about_what_the_finding_needs(found, keys):
    torch = dialect_of("torch")
    assert citation.sources(found, torch) == [torch.sources[key] for key in keys]


@pytest.mark.parametrize(
    ("found", "numbers"),
    [
        (finding("rejects-valid", DILATED), ["68420"]),
        (finding("rejects-valid", DILATED, "torch@api=module"), ["68420"]),
        (finding("rejects-valid", DILATED, "torch@ops=mine.py"), []),
        (finding("rejects-valid", DILATED, "paddle"), []),
        (finding("rejects-valid", DILATED, confirmed=False), []),
        (finding("rejects-valid", DILATED, rule="ignores-dilation"), []),
        (finding("accepts-invalid", NO_KERNEL), ["190272", "188218"]),
        (finding("gradient", DILATED), []),
        (finding("gradient", DILATED, rule="unpool-gradient-to-all"), ["80827"]),
    ],
)
def test_a_report_is_linked_only_from_its_own_fault(found, numbers):
    assert [link.rpartition("/")[2] for link in upstream_links(found)] == numbers


def test_every_entry_names_features_that_exist():
    assert all(Clause.parse(entry["witness"]).terms for entry in entries())
