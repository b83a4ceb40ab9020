"""Reports made in this process, which is many times as fast as the command line."""

import io
import json

import pytest
from rich.console import Console

from poolcheck import Case, __version__, oracles
from poolcheck.adapters.spec import parse_spec
from poolcheck.findings.report import BackendReport, Finding, Report
from poolcheck.findings.report_schema import parse_report, report_json
from poolcheck.reports.terminal import print_report
from poolcheck.runner.judge import judge
from poolcheck.runner.result import CaseResult
from poolcheck.runner.triage import evidence
from poolcheck.workers.calling import Caller, Item
from poolcheck.workers.wire import pack


@pytest.fixture(scope="session")
def judged():
    """The report of one case that the backend does not pass, as it is read back from JSON."""

    def judged(spec, data, **fields):
        parsed, case = parse_spec(spec), Case.from_dict(data)
        adapter = parsed.adapter()
        version, dialect = adapter.load(print), adapter.rules()
        arrays = {name: pack(array) for name, array in oracles.feed(case, dialect).items()}
        (answer,) = Caller(adapter).answers([Item(case, arrays, 2, 10**8, False)])
        failure = CaseResult(case, dialect, answer, judge(case, dialect, answer))
        kind, symptom, _, outcome, _ = failure.difference
        finding = Finding("fault", spec, outcome, kind, case, symptom=symptom, **fields)
        finding.stage = answer.stage
        evidence.show(finding, failure, adapter)
        backend = BackendReport(spec, version, dialect=dialect.name, target=parsed.target)
        backend.dialect_rules, backend.counts[outcome] = dialect.departures(), 1
        report = Report(poolcheck=__version__, backends=[backend], findings=[finding])
        return parse_report(json.loads(report_json(report)))

    return judged


@pytest.fixture(scope="session")
def made_up():
    """A report of 1,000 cases with a finding for each set of fields."""

    def made_up(*findings, **fields):
        case = Case("max", (1, 1, 2), input=(1, 2), kernel=(2,))
        usual = {"backend": "torch", "outcome": "fail", "kind": "value", "case": case}
        usual |= {"severity": "wrong", "cause": "it is wrong", "want": "[2]", "got": "[1]"}
        listed = [Finding(**usual | {"id": f"id-{n}"} | own) for n, own in enumerate(findings)]
        backend = BackendReport("torch", "2", dialect="torch", with_output=900)
        backend.counts["pass"] = 1000
        return Report(**{"backends": [backend], "findings": listed} | fields)

    return made_up


@pytest.fixture(scope="session")
def printed():
    def printed(report, **options):
        print_report(Console(file=(stream := io.StringIO()), width=80), report, **options)
        return stream.getvalue().splitlines()

    return printed
