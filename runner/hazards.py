"""Where backends differ from one another although each keeps its own dialect."""

from __future__ import annotations

import math
from collections.abc import Mapping

from poolcheck.case import Case
from poolcheck.report import Hazard
from poolcheck.runner.evidence import in_brief
from poolcheck.runner.judge import judge
from poolcheck.runner.workers.backend import Backend
from poolcheck.runner.workers.session import Session


def _line(
    op: str, values: tuple[float, ...], kernel: int, stride: int = 1, **fields: object
) -> Case:
    case = Case(op, (1, 1, len(values)), input=values, kernel=(kernel,), stride=(stride,))
    return case.replace(**fields)


# Two backends that keep their dialects can differ only where those differ or are silent.
_PROBES = {
    "A last ceil window that starts past the input is dropped by torch and ONNX, and kept by "
    "Paddle and ncnn.": _line("max", (1, 2), 1, 2, ceil_mode=True),
    "With pads counted, ncnn counts a ceil window's overhang in the divisor; torch and Paddle do "
    "not, and ONNX leaves it open.": _line(
        "avg", (1, 2, 3), 2, 2, ceil_mode=True, count_include_pad=True
    ),
    "torch refuses a pad above half the kernel; the others take it.": _line(
        "max", (1, 2, 3), 3, pads=(2, 2)
    ),
    "Paddle refuses VALID together with ceil_mode; the others ignore ceil_mode there.": _line(
        "max", (1, 2, 3), 1, auto_pad="VALID", ceil_mode=True
    ),
    "ONNX leaves open which cells a negative SAME total skips.": _line(
        "avg", (1, 2, 3, 4), 1, 4, auto_pad="SAME_UPPER"
    ),
    "Only torch promises that NaN wins a maximum.": _line("max", (9, math.nan, 1), 3),
    "Only torch says what the maximum of an empty window is.": _line(
        "max", (1, 2), 2, pads=(1, 1), dilation=(3,)
    ),
    "No dialect says what the average of an empty window is.": _line("avg", (1, 2), 1, pads=(1, 1)),
    "When no window fits, torch refuses; ONNX, Paddle and ncnn leave it open.": _line(
        "max", (1, 2), 3, 2
    ),
    "Any of equal maxima may give the index.": _line("max", (1, 1), 2, return_indices=True),
    "A subnormal may be taken as zero.": _line("avg", (2.0**-140, 2.0**-140), 2),
}


def probe(backend: Backend) -> dict[str, str]:
    """The backend's answer to each probe on which it keeps its dialect."""
    asked = {rule: case for rule, case in _PROBES.items() if not backend.space.refusal(case)}
    with Session(backend) as session:
        answers = session.answers(list(asked.values()))
    return {
        rule: in_brief(answer)
        for (rule, case), answer in zip(asked.items(), answers, strict=True)
        if judge(case, backend.dialect, answer).outcome in ("pass", "unspecified")
    }


def hazards(answers: Mapping[str, Mapping[str, str]]) -> list[Hazard]:
    """`answers` has what `probe` gave, by spec."""
    found = [
        Hazard(rule, case, {spec: own[rule] for spec, own in answers.items() if rule in own})
        for rule, case in _PROBES.items()
    ]
    return [hazard for hazard in found if len(set(hazard.answers.values())) > 1]
