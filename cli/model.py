"""The `model` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from poolcheck.cli import options as o
from poolcheck.cli.console import note
from poolcheck.cli.outputs import Outputs
from poolcheck.errors import UsageError
from poolcheck.suites.onnx_model import pooling_cases


def model(
    file: Annotated[Path, Argument(metavar="FILE.onnx")],
    *,
    backend: o.Backends = None,
    dim: Annotated[
        list[str] | None,
        o.option(None, "The size of a symbolic dimension. Repeat for more.", "NAME=SIZE"),
    ] = None,
    outputs: Outputs,
    setting: o.Setting,
) -> None:
    """Whether the backends compute the pooling nodes of a real model right, and alike."""
    baseline = outputs.open([file])
    cases = pooling_cases(file, dict(map(_dimension, dim or ())), note)
    specs = o.chosen_specs(backend)
    with setting.runner(specs) as runner:
        report = runner.replay(
            {spec.text: cases for spec in specs}, baseline, outputs.update_baseline
        )
        report.command = "model"
    outputs.finish(report, runner.revisions)


def _dimension(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.strip().isdecimal() or not 0 < int(size[:20]) < 2**31:
        raise UsageError(
            f"--dim: expected NAME=SIZE with a size from 1 to the limit of 2^31 - 1, got {text!r}"
        )
    return name.strip(), int(size)
