"""From a report to files, the terminal and an exit status."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from poolcheck.adapters.spec import dialect_files, parse_spec
from poolcheck.cli.console import note, output
from poolcheck.cli.options import option
from poolcheck.errors import UsageError
from poolcheck.findings.notation import counted, printable
from poolcheck.findings.report import Report
from poolcheck.findings.report_schema import report_json
from poolcheck.reports.junit import junit_xml
from poolcheck.reports.ownership import check_replaceable
from poolcheck.reports.pages import html_page, markdown_summary
from poolcheck.reports.short_names import short_names
from poolcheck.reports.terminal import print_report
from poolcheck.runner.gate.baseline import Baseline, lock_path, read_baseline
from poolcheck.runner.gate.update import Revision, check_updatable, update_baseline
from poolcheck.runner.plan import Plan
from poolcheck.storage.files import check_not_read, is_same_file, is_stream, write_atomically
from poolcheck.suites.files import case_files

_OUTPUT = "Output"


def files_read(
    paths: Sequence[Path], backends: Sequence[str] | None = None, dialect: str | None = None
) -> list[Path]:
    """Every file behind a command's arguments."""
    files = [file for path in paths for file in (case_files(path) if path.is_dir() else [path])]
    files += [file for text in backends or () for file in parse_spec(text, must_exist=False).files]
    return files + dialect_files(Path((dialect or "").strip()).expanduser())


@dataclass
class Outputs:
    baseline: Annotated[
        Path | None,
        option(None, "A file of known faults. Only a new fault then fails the run.", "FILE.toml"),
    ] = None
    update_baseline: Annotated[
        bool,
        option(
            None,
            "Record this run in the baseline: add the new faults, and drop the fixed ones.",
            None,
            "--update-baseline",
        ),
    ] = False
    keep_answers: Annotated[
        bool,
        option(
            None,
            "With --update-baseline on a second kind of CPU: accept the recorded answers as well "
            "as this machine's, and drop no known fault.",
            None,
            "--keep-answers",
        ),
    ] = False
    strict: Annotated[
        bool, option(None, "Exit 1 also if a known fault now passes.", None, "--strict")
    ] = False
    no_shrink: Annotated[
        bool,
        option(
            None,
            "Faster: do not reduce failing cases or look for their causes. The exit status is "
            "the same. It has no effect with --update-baseline.",
            None,
            "--no-shrink",
        ),
    ] = False
    json: Annotated[
        Path | None,
        option(_OUTPUT, "The whole report, which replay and repro read.", "FILE", "--json"),
    ] = None
    junit: Annotated[Path | None, option(_OUTPUT, "JUnit XML.", "FILE")] = None
    html: Annotated[Path | None, option(_OUTPUT, "One self-contained page.", "FILE")] = None
    markdown: Annotated[Path | None, option(_OUTPUT, "A summary for a CI job page.", "FILE")] = None
    verbose: Annotated[
        bool, option(_OUTPUT, "Print everything in full, known faults too.", None, "--verbose")
    ] = False

    @property
    def shrinks(self) -> bool:
        return self.update_baseline or not self.no_shrink

    def applied_to(self, plan: Plan) -> Plan:
        plan = replace(plan, keeps_answers=self.keep_answers)
        return replace(
            plan, is_update=self.update_baseline, shrinks=self.shrinks, strict=self.strict
        )

    def open(self, inputs: Sequence[Path] = ()) -> Baseline | None:
        """Check every path, so that no run is lost to a slip in one, and read the baseline."""
        if self.update_baseline and not self.baseline:
            raise UsageError("--update-baseline needs --baseline FILE.toml")
        if self.keep_answers and not self.update_baseline:
            raise UsageError("--keep-answers needs --update-baseline")
        gate = [self.baseline, lock_path(self.baseline)] if self.baseline else []
        paths = list(self._writers().values())
        for number, path in enumerate(paths):
            check_not_read(path, [*inputs, *gate])
            check_replaceable(path)
            if not is_stream(path) and any(is_same_file(path, other) for other in paths[:number]):
                raise UsageError(f"cannot write {path}: two outputs name that file")
        if self.baseline and self.update_baseline:
            for path in gate:
                check_not_read(path, inputs)
            check_updatable(self.baseline)
        self._read = read_baseline(self.baseline, self.update_baseline) if self.baseline else None
        return self._read

    def _writers(self) -> dict[Callable[[Report], str | bytes], Path]:
        paths: dict[Callable[[Report], str | bytes], Path | None] = {
            report_json: self.json,
            junit_xml: self.junit,
            html_page: self.html,
            markdown_summary: self.markdown,
        }
        return {write: path for write, path in paths.items() if path}

    def finish(self, report: Report, revisions: Sequence[Revision]) -> NoReturn:
        updated = self._update(report, revisions) if self.update_baseline else []
        for write, path in self._writers().items():
            try:
                check_replaceable(path)  # Someone may have saved a file there during the run.
                write_atomically(path, write(report))
            except UsageError as error:  # The other outputs are still worth having.
                report.error = report.error or str(error)
        print_report(output(), report, str(self.json) if self.json else None, self.verbose)
        for text in updated:
            note(text)
        if report.trouble:
            raise UsageError(report.trouble)
        raise typer.Exit(report.status)

    def _update(self, report: Report, revisions: Sequence[Revision]) -> list[str]:
        """What it writes is known from then on, so `report` is changed to say that."""
        assert self._read
        accepted = report.accepted()
        if accepted.status == 2:
            report.error = accepted.trouble
            return [f"{self.baseline} is left as it was, since the run gave no verdict."]
        if self.keep_answers:
            revisions = [revision.beside(self._read) for revision in revisions]
        try:
            update_baseline(self._read, revisions)
        except UsageError as error:
            report.error = str(error)
            return []
        vars(report).update(vars(accepted))
        return list(_in_words(self._read, revisions))


def _in_words(baseline: Baseline, revisions: Sequence[Revision]) -> Iterator[str]:
    added, fixed = (sum(len(getattr(r, name)) for r in revisions) for name in ("added", "fixed"))
    yield f"Updated {baseline.path}: {added} added, {fixed} removed as fixed."
    yield f"  Commit it together with {lock_path(baseline.path)}, which has the recorded answers."
    names = short_names(revision.spec.text for revision in revisions)
    for revision in revisions:
        spec = revision.spec.text
        lines = [
            *(f"added {fault.id}: {fault.cause}" for fault in revision.added),
            *(f"widened {id_} by {counted(n, 'case')}" for id_, n in revision.widened.items()),
            *(f"{id_} is now part of {other}" for id_, other in revision.merged.items()),
            *(f"removed {id_}, which is fixed" for id_ in revision.fixed),
            *(f"on {names.get(spec, spec)}, {remark}" for remark in revision.remarks),
        ]
        yield from (f"  {printable(text)}" for text in lines)
