"""From a report to files, the terminal and an exit status."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from poolcheck.cli.console import note, output
from poolcheck.cli.options import option
from poolcheck.errors import UsageError
from poolcheck.files import check_writable, write_atomically
from poolcheck.report import Report
from poolcheck.report_schema import report_json
from poolcheck.reports.junit import junit_xml
from poolcheck.reports.pages import html_page, markdown_summary
from poolcheck.reports.terminal import print_report
from poolcheck.runner.baseline.read import Baseline, read_baseline
from poolcheck.runner.baseline.update import Revision, update_baseline

_OUTPUT = "Output"


@dataclass
class Outputs:
    baseline: Annotated[
        Path | None, option(None, "Known faults, which do not fail the run.", "FILE.toml")
    ] = None
    update_baseline: Annotated[
        bool,
        option(
            None,
            "Add the new faults to the baseline, and drop the fixed.",
            None,
            "--update-baseline",
        ),
    ] = False
    json: Annotated[Path | None, option(_OUTPUT, "The whole report.", "FILE", "--json")] = None
    junit: Annotated[Path | None, option(_OUTPUT, "JUnit XML.", "FILE")] = None
    html: Annotated[Path | None, option(_OUTPUT, "One self-contained page.", "FILE")] = None
    markdown: Annotated[Path | None, option(_OUTPUT, "A summary for a CI job page.", "FILE")] = None
    verbose: Annotated[bool, option(_OUTPUT, "Print every finding in full.", None, "--verbose")] = (
        False
    )

    def open(self, inputs: Sequence[Path] = ()) -> Baseline | None:
        """Check every path, so that no run is lost to a slip in one, and read the baseline."""
        if self.update_baseline and not self.baseline:
            raise UsageError("--update-baseline needs --baseline FILE.toml")
        paths = [path for path in (self.json, self.junit, self.html, self.markdown) if path]
        used = [path.resolve() for path in (*paths, *inputs, self.baseline) if path]
        for path in paths:
            check_writable(path)
            if used.count(path.resolve()) > 1:
                raise UsageError(f"cannot write {path}: this command uses that file twice")
        if self.baseline and self.update_baseline:
            check_writable(self.baseline)
        self._read = (
            read_baseline(self.baseline, not self.update_baseline) if self.baseline else None
        )
        return self._read

    def finish(self, report: Report, revisions: Sequence[Revision]) -> NoReturn:
        # A replay says of each case that it is unsupported, which is an answer in itself.
        if report.complete and report.results is None and not report.error:
            report.error = _why_in_vain(report, self.update_baseline)
        updated = self._update(report, revisions) if self.update_baseline else ""
        writers: dict[Callable[[Report], str | bytes], Path | None] = {
            report_json: self.json,
            junit_xml: self.junit,
            html_page: self.html,
            markdown_summary: self.markdown,
        }
        for write, path in writers.items():
            if path:
                write_atomically(path, write(report))
        print_report(output(), report, str(self.json) if self.json else None, self.verbose)
        if updated:
            note(updated)
        if report.error:
            raise UsageError(report.error)
        raise typer.Exit(2 if not report.complete else int(report.failed))

    def _update(self, report: Report, revisions: Sequence[Revision]) -> str:
        assert self._read
        if not report.complete or report.error:
            return f"{self.baseline} is left as it was, since the run is not whole."
        try:
            update_baseline(self._read, revisions)
        except UsageError as error:
            report.error = str(error)
            return ""
        for finding in report.findings:
            finding.known |= finding.outcome == "fail"
        counts = {
            name: sum(len(getattr(revision, name)) for revision in revisions)
            for name in ("added", "fixed", "widened", "upgraded")
        }
        more = "".join(
            f", {counts[name]} {name}" for name in ("widened", "upgraded") if counts[name]
        )
        usual = f"{counts['added']} added, {counts['fixed']} removed as fixed"
        return f"Updated {self.baseline}: {usual}{more}."


def _why_in_vain(report: Report, updating: bool) -> str:
    lost = {f.backend for f in report.findings if f.kind == "unsupported" and not updating}
    for backend in report.backends:
        if not backend.judged and backend.spec not in lost:
            why = "it offers no case that was asked for"
            if backend.unsupported:
                why = "every case is unsupported"
            elif backend.left_out:
                why = "the baseline does not cover what was asked for"
            return f"nothing was judged on {backend.spec}: {why}"
    return ""
