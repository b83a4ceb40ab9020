"""The `model` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from poolcheck.cli import options as o
from poolcheck.cli.console import note
from poolcheck.cli.outputs import Outputs, files_read
from poolcheck.dialect import dialect_of
from poolcheck.errors import UsageError
from poolcheck.models.checking import ModelCheck, why_no_verdict
from poolcheck.models.readers import read_model
from poolcheck.models.readers.sizes import parse_dims, parse_shapes
from poolcheck.models.routes import routed
from poolcheck.notation import printable

_FILE = "A .onnx, a .pt2, a .tflite, ncnn's .param, OpenVINO's .xml or Paddle's .json."
_DIM = "The size of a dimension, or the sizes to sweep: LOW..HIGH or LOW..HIGH:STEP. Repeatable."
_SHAPE = "The whole shape of one input, such as x=1,3,48,192. Repeatable."
_AGAINST = "Compare FILE with the model that it was made from, in any of those formats."
_ALLOW = "Let a pool or a size that could not be checked pass. Otherwise it exits 2."


def model(
    file: Annotated[Path, Argument(metavar="FILE", help=_FILE)],
    *,
    backend: o.Backends = None,
    dim: Annotated[list[str] | None, o.option(None, _DIM, "NAME=SIZE")] = None,
    shape: Annotated[list[str] | None, o.option(None, _SHAPE, "INPUT=SIDES")] = None,
    against: Annotated[Path | None, o.option(None, _AGAINST, "SOURCE")] = None,
    allow_skipped: Annotated[bool, o.option(None, _ALLOW, None, "--allow-skipped")] = False,
    outputs: Outputs,
    setting: o.Setting,
) -> None:
    """Check that each backend computes a real model's pools as the model defines them."""
    baseline = outputs.open(files_read([file, against or file], backend, setting.dialect))
    dims, shapes, specs = parse_dims(dim or ()), parse_shapes(shape or ()), o.chosen_specs(backend)
    found = read_model(file, dims, against, shapes)
    for text in found.notes:
        note(printable(text))
    if not any(size.model.pools or (size.source and size.source.pools) for size in found.sizes):
        raise UsageError(f"{file}: the model has no pooling node")
    meaning = dialect_of(setting.dialect or found.file.dialect)
    typed = {routed(spec, found.file): spec.text for spec in specs}
    with setting.runner(list(typed)) as runner:
        check = ModelCheck(runner, found, meaning, {spec.text: typed[spec] for spec in typed})
        report = check.report(baseline, outputs.update_baseline, outputs.shrinks, outputs.strict)
    # A difference is a verdict, whatever else went unchecked.
    if (report.accepted() if outputs.update_baseline else report).status == 0:
        report.error = printable(why_no_verdict(report, allow_skipped, bool(backend)))
    outputs.finish(report, runner.revisions)
