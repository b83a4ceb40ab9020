"""Where backends differ from one another although each keeps its own dialect."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.findings.report import Hazard, Report
from poolcheck.runner.asking import Asker
from poolcheck.runner.executors import Jobs
from poolcheck.runner.judge import judge
from poolcheck.runner.triage.evidence import answers_in_brief, in_brief
from poolcheck.workers.backend import Backend
from poolcheck.workers.wire import Answer


class Probe(NamedTuple):
    """The sentence names no framework: the answers say who does what."""

    sentence: str
    rule: str  # Of the dialects, or "" if all leave the point open.
    case: Case


class Probed(NamedTuple):
    answer: str
    grave: bool


def _line(
    op: str, values: tuple[float, ...], kernel: int, stride: int = 1, **fields: object
) -> Case:
    case = Case(op, (1, 1, len(values)), input=values, kernel=(kernel,), stride=(stride,))
    return case.replace(**fields)


# Two backends that keep their dialects can differ only where those differ or are silent.
PROBES = (
    Probe(
        "A last ceil window that starts past the input is dropped, or kept with no cell in it.",
        "last_ceil_window",
        _line("max", (1, 2), 1, 2, ceil_mode=True),
    ),
    Probe(
        "In an average too, a last ceil window past the input is dropped, or kept with no cell.",
        "last_ceil_window",
        _line("avg", (1, 2), 1, 2, ceil_mode=True),
    ),
    Probe(
        "With pads counted, a ceil window's overhang may count in the divisor or not.",
        "overhang",
        _line("avg", (1, 2, 3), 2, 2, ceil_mode=True, count_include_pad=True),
    ),
    Probe(
        "A pad above half the kernel is accepted by some and refused by others.",
        "pad_above_half",
        _line("max", (1, 2, 3), 3, pads=(2, 2)),
    ),
    Probe(
        "Under VALID, ceil_mode may be ignored, may add a window, or may be refused.",
        "valid_with_ceil",
        _line("max", (1, 2, 3), 2, 2, auto_pad="VALID", ceil_mode=True),
    ),
    Probe(
        "Where the SAME formula gives a total pad below 0, they skip different cells.",
        "negative_same_total",
        _line("avg", (1, 2, 3, 4), 1, 4, auto_pad="SAME_UPPER"),
    ),
    Probe("NaN may win a maximum or not.", "max_over_nan", _line("max", (9, math.nan, 1), 3)),
    Probe(
        "The maximum of a window that holds only padding differs.",
        "empty_max",
        _line("max", (1, 2), 2, pads=(1, 1), dilation=(3,)),
    ),
    Probe(
        "The average of a window that holds only padding differs.",
        "empty_window",
        _line("avg", (1, 2), 1, pads=(1, 1)),
    ),
    Probe(
        "A pool in which no window fits is refused, or answered.",
        "no_window",
        _line("max", (1, 2), 3, 2),
    ),
    Probe(
        "An Lp pool may take the absolute value of its cells or not.",
        "lp_sign",
        _line("lp", (1, -3), 2, p=1),
    ),
    Probe(
        "Equal maxima may share their gradient, or any one of them may get it all.",
        "tied_gradient",
        _line("max", (1, 1), 2, gradient=True),
    ),
    Probe(
        "Any of equal maxima may give the index.", "", _line("max", (1, 1), 2, return_indices=True)
    ),
    Probe("A subnormal may be taken as zero.", "", _line("avg", (2.0**-140, 2.0**-140), 2)),
)


def probe(backend: Backend) -> dict[str, Probed]:
    """By sentence, the backend's answer to each probe on which it keeps its dialect."""
    asked = [each for each in PROBES if not backend.space.refusal(each.case)]
    with Asker(backend) as asker:
        answers = asker.answers([each.case for each in asked])
    return {
        sentence: Probed(in_brief(answer), is_grave(case, answer))
        for (sentence, _, case), answer in zip(asked, answers, strict=True)
        if judge(case, backend.dialect, answer).outcome in ("pass", "unspecified")
    }


def is_grave(case: Case, answer: Answer) -> bool:
    """Whether finite input gave NaN or the lowest float, which spoil all that follows them."""
    if not (result := answer.result) or not np.isfinite(case.compacted().values()).all():
        return False
    return not (result.values > inputs.RANGES[case.dtype].lowest).all()


def hazards(probed: Mapping[str, Mapping[str, Probed]]) -> list[Hazard]:
    """`probed` has what `probe` gave, by spec. The grave ones come first."""
    found = []
    for sentence, _, case in PROBES:
        given = {spec: own[sentence] for spec, own in probed.items() if sentence in own}
        answers = {spec: each.answer for spec, each in given.items()}
        if len(set(answers.values())) > 1:
            found.append(Hazard(sentence, case, answers, any(e.grave for e in given.values())))
    return sorted(found, key=lambda hazard: not hazard.grave)


def cross_check(report: Report, backends: list[Backend], jobs: Jobs) -> None:
    """Adds the hazards, and each backend's answer to the others' witnesses."""
    # A converter has the dialect of its source, so it can add no hazard of its own.
    quick = {backend.spec.text: backend for backend in backends if not backend.is_slow}
    if len(quick) < 2:
        return
    failing = [f for f in report.findings if f.outcome == "fail"]
    failing = [f for f in failing if f.case.cells < inputs.WRITTEN_OUT_CELLS]
    asked = {spec: [f for f in failing if f.backend != spec] for spec in quick}
    futures = {
        spec: jobs.submit(partial(_opinions, [f.case for f in asked[spec]]), quick[spec])
        for spec in quick
    }
    found = {spec: jobs.result(future) for spec, future in futures.items()}
    report.hazards = hazards({spec: found[spec][0] for spec in quick})
    for spec in quick:
        for finding, answer in zip(asked[spec], found[spec][1], strict=True):
            if answer:
                finding.others[spec] = answer


def _opinions(cases: list[Case], backend: Backend) -> tuple[dict[str, Probed], list[str]]:
    return probe(backend), answers_in_brief(backend, cases)
