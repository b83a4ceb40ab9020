"""The `model` command."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument

from poolcheck.cli import options as o
from poolcheck.cli.console import note
from poolcheck.cli.outputs import Outputs, files_read
from poolcheck.dialects.dialect import dialect_of
from poolcheck.errors import UsageError
from poolcheck.findings.notation import printable
from poolcheck.models.checking import check_model, why_no_verdict
from poolcheck.models.readers.sizes import parse_dims, parse_shapes
from poolcheck.models.reading import Request, read_model
from poolcheck.models.routes import routed
from poolcheck.runner.plan import Plan

_FILE = "A .onnx, a .pt2, a .tflite, ncnn's .param, OpenVINO's .xml or Paddle's .json."
_DIM = "The size of a dimension, or the sizes to sweep: LOW..HIGH or LOW..HIGH:STEP. Repeatable."
_SHAPE = "The whole shape of one input, such as x=1,3,48,192. Repeatable."
_AGAINST = "Compare FILE with the model that it was made from, in any of those formats."
_INPUT = (
    "Real inputs to run the model on, saved by name with numpy.savez. Their shapes set the sizes. "
    "Repeatable. Without any, it is run on noise."
)
_TOLERANCE = (
    "The largest gap that counts as the same, as a share of an output's largest value. "
    "By default, what rounding explains."
)
_ALLOW = "Let a pool or a size that could not be checked pass. Otherwise it exits 2."


def model(
    file: Annotated[Path, Argument(metavar="FILE", help=_FILE)],
    *,
    backend: o.Backends = None,
    dim: Annotated[list[str] | None, o.option(None, _DIM, "NAME=SIZE")] = None,
    shape: Annotated[list[str] | None, o.option(None, _SHAPE, "INPUT=SIDES")] = None,
    against: Annotated[Path | None, o.option(None, _AGAINST, "SOURCE")] = None,
    inputs: Annotated[list[Path] | None, o.option(None, _INPUT, "FILE.npz", "--input")] = None,
    tolerance: Annotated[float | None, o.option(None, _TOLERANCE, "X")] = None,
    allow_skipped: Annotated[bool, o.option(None, _ALLOW, None, "--allow-skipped")] = False,
    outputs: Outputs,
    setting: o.Setting,
) -> None:
    """Check that each backend computes a real model's pools as the model defines them."""
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UsageError(f"--tolerance: expected a share such as 0.01, got {tolerance}")
    read = files_read([file, against or file, *(inputs or ())], backend, setting.dialect)
    baseline, plan = outputs.open(read), outputs.applied_to(Plan(of_a_model=True))
    dims, shapes, specs = parse_dims(dim or ()), parse_shapes(shape or ()), o.chosen_specs(backend)
    found = read_model(Request(file, against, dims, shapes, inputs or (), tolerance))
    for text in found.notes:
        note(printable(text))
    if not any(size.model.pools or (size.source and size.source.pools) for size in found.sizes):
        raise UsageError(f"{file}: the model has no pooling node")
    meaning = dialect_of(setting.dialect or found.file.dialect)
    typed = {routed(spec, found.file): spec.text for spec in specs}
    with setting.runner(list(typed)) as runner:
        names = {spec.text: typed[spec] for spec in typed}
        report = check_model(runner, found, meaning, names, plan, baseline)
    # A difference is a verdict, whatever else went unchecked.
    if (report.accepted() if outputs.update_baseline else report).status == 0:
        rows, named = (
            [*(report.nodes or ()), *(report.whole or ())],
            [*names.values()] if backend else [],
        )
        report.error = printable(why_no_verdict(rows, named, allow_skipped))
    outputs.finish(report, runner.revisions)
