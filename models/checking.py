"""The course of `poolcheck model`: collect the evidence, decide once, and write the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from poolcheck.arrays.inputs import DTYPES
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import UsageError
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause, holds
from poolcheck.findings import notation
from poolcheck.findings.model_report import ModelAnswer, Node
from poolcheck.findings.report import OUTCOMES, BackendReport, Finding, Report, ResultRow
from poolcheck.models import routes
from poolcheck.models.against import Comparison, comparisons
from poolcheck.models.asking import Asking, obstacle
from poolcheck.models.opinion import Opinion
from poolcheck.models.readers.pools import PoolNode
from poolcheck.models.reading import Model, Size
from poolcheck.models.rulings import Evidence
from poolcheck.models.runs import Runs
from poolcheck.models.verdict import decide
from poolcheck.models.whole import RunEvidence, WholeRuns
from poolcheck.runner.gate.baseline import Baseline
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import Runner

_TIMEOUTS_A_MODEL = 30  # To load and run a network, in the time allowed for one small case.
_FEWER = "Some nodes were run on fewer samples and channels than they have, for speed"


class _Judged(NamedTuple):
    """One pool at one size on one backend."""

    spec: str
    name: str  # With the swept sizes.
    pool: PoolNode
    opinion: Opinion


def check_model(
    runner: Runner,
    model: Model,
    meaning: Dialect,
    typed: Mapping[str, str],
    plan: Plan,
    baseline: Baseline | None,
) -> Report:
    """`typed` has each spec as the user typed it, which is what a node's outcomes go by."""
    sizes = list(model.sizes)
    if model.source_size and not any(size is model.source_size for size in sizes):
        sizes.append(model.source_size)  # A source with fixed shapes is run at those in any case.
    written = [comparisons(model, size) for size in sizes]
    asking, runs = Asking(runner, model.sizes, meaning), list[RunEvidence]()
    try:
        asking.ask()
        for found in _run_whole(runner, model, typed, list(zip(sizes, written, strict=True))):
            runs.append(found)
        report = asking.gated(plan, baseline)
    except (KeyboardInterrupt, UsageError) as error:  # What was found is still worth a report.
        report = replace(asking.ungated(), complete=False, error=str(error))
    runs += [RunEvidence("the run ended before it")] * (len(sizes) - len(runs))

    evidence = [
        _evidence(model, asking, typed, *found) for found in zip(sizes, written, runs, strict=True)
    ]
    at_source_size = next((decide(e, ()) for e in evidence if e.size is model.source_size), None)
    targets, asked_for = list(typed.values()), evidence[: len(model.sizes)]
    decided = [decide(each, targets, at_source_size) for each in asked_for]
    whole = [each.whole for each in decided]
    if at_source_size and at_source_size.whole.changed and len(sizes) > len(model.sizes):
        whole.append(at_source_size.whole)

    judged, request = list(_judged(model, asking)), model.request
    answer = ModelAnswer(
        str(request.path),
        str(request.source or ""),
        list(map(str, request.inputs)),
        request.tolerance,
        model.dimensions,
        [verdict for each in decided for verdict in each.verdicts],
        {finding.id: _nodes_of(finding, judged) for finding in report.findings},
    )
    notes = {each.spec.text: routes.why_only_pools(each.spec, model) for each in runner.backends}
    return replace(
        report,
        command="model",
        model=answer,
        nodes=[node for each in decided for node in each.nodes],
        whole=whole,
        results=list(map(_result, judged)),
        backends=[
            _counted(each, judged, each.spec in asking.thinned, notes[each.spec])
            for each in report.backends
        ],
    )


def _run_whole(
    runner: Runner,
    model: Model,
    typed: Mapping[str, str],
    sizes: Sequence[tuple[Size, list[Comparison]]],
) -> Iterator[RunEvidence]:
    specs = {typed[each.spec.text]: each.spec for each in runner.backends}
    with Runs(model, _TIMEOUTS_A_MODEL * runner.timeout) as runs:
        whole = WholeRuns(model, specs, runs)
        for number, (size, written) in enumerate(sizes):
            yield whole.at(size, written, with_targets=number < len(model.sizes))
            runner.watcher.progress(number + 1, len(sizes))


def _evidence(
    model: Model,
    asking: Asking,
    typed: Mapping[str, str],
    size: Size,
    written: list[Comparison],
    runs: RunEvidence,
) -> Evidence:
    pools, files = size.model.pools, [model.file, *filter(None, [model.source])]
    return Evidence(
        size,
        {pool: obstacle(pool, asking.meaning) for pool in pools},
        {pool: {typed[spec]: each for spec, each in asking.heard(pool).items()} for pool in pools},
        written,
        runs,
        bits=min(file.bits for file in files),
    )


def _judged(model: Model, asking: Asking) -> Iterator[_Judged]:
    first = model.sizes[0].sizes
    swept = [name for name in first if any(s.sizes.get(name) != first[name] for s in model.sizes)]
    for size in model.sizes:
        for pool in size.model.pools:
            name = " ".join([pool.name, *(f"{each}={size.sizes.get(each)}" for each in swept)])
            yield from (
                _Judged(spec, name, pool, said) for spec, said in asking.heard(pool).items()
            )


def _result(judged: _Judged) -> ResultRow:
    outcome = judged.opinion.outcome.replace("differs", "fail")
    return ResultRow(
        judged.name, judged.spec, outcome, [*judged.opinion.kinds], judged.opinion.detail
    )


def _nodes_of(finding: Finding, judged: Sequence[_Judged]) -> list[str]:
    """The nodes whose witnesses lie in the finding's region, or else all that go wrong like it."""
    region, alike, inside = tuple(map(Clause.parse, finding.region)), [], []
    for each in judged:
        if each.spec == finding.backend and (witness := each.opinion.witness):
            is_open = each.opinion.outcome == finding.outcome == "unspecified"
            if is_open or set(each.opinion.kinds) & set(finding.kinds):
                alike.append(each.pool.name)
                if holds(region, features(witness)):
                    inside.append(each.pool.name)
    return list(dict.fromkeys(inside or alike))


def _counted(
    backend: BackendReport, judged: Sequence[_Judged], is_thinned: bool, only_pools: str
) -> BackendReport:
    """The gate has seen only the witnesses, so the counts come from the nodes."""
    own = [(each.pool.case, _result(each)) for each in judged if each.spec == backend.spec]
    cases = [(case, row) for case, row in own if case]
    matrix = {notation.op_and_rank(case): dict.fromkeys(OUTCOMES, 0) for case, _ in cases}
    for case, row in cases:
        matrix[notation.op_and_rank(case)][row.outcome] += 1
    types = Counter(case.dtype for case, row in cases if row.outcome != "unsupported")
    notes = [_FEWER] if is_thinned else []
    if only_pools:
        notes.append(f"It gets each pool, but not the whole model: {only_pools}")
    return replace(
        backend,
        counts={name: sum(counts[name] for counts in matrix.values()) for name in OUTCOMES},
        matrix=matrix,
        unsupported=dict(Counter(row.detail for _, row in cases if row.outcome == "unsupported")),
        coverage={},
        dtypes={name: types[name] for name in DTYPES},
        with_output=types.total(),
        notes=backend.notes + notes,
    )


def why_no_verdict(rows: Sequence[Node], named: Sequence[str], allow_skipped: bool) -> str:
    """Why a run that found no difference is no all-clear, or "" if it is one.

    `named` has the targets that the user asked for. Of the others, any one may judge a node.
    """
    gaps = []
    for node in rows:
        where = "".join(f" {name}={size}" for name, size in node.sizes.items())
        what = f"{node.name!r}{' at' if where else ''}{where}"
        lacking = [each for each, outcome in node.outcomes.items() if outcome == "unsupported"]
        if node.status == "skipped":
            gaps.append((node.name, f"{what}: {node.reason}"))
        else:
            gaps += [
                (node.name, f"{what} on {t}: {node.details[t]}") for t in lacking if t in named
            ]
    pools = [node for node in rows if node.op_type]
    judges = {
        t for node in pools for t, outcome in node.outcomes.items() if outcome != "unsupported"
    }
    if not judges and not any(node.compared for node in pools):
        return f"no pooling node could be checked. {gaps[0][1] if gaps else ''}"
    for target in named:
        if target not in judges and (asked := [n for n in pools if target in n.outcomes]):
            return f"nothing was judged on {target}: {asked[0].details[target]}"
    if not gaps or allow_skipped:
        return ""
    others = len({name for name, _ in gaps}) - 1
    more = f" The same goes for {others} more." if others else ""
    return f"could not check {gaps[0][1].rstrip('.')}.{more} --allow-skipped accepts that"
