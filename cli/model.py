"""The `model` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from poolcheck.cli import options as o
from poolcheck.cli.console import note
from poolcheck.cli.outputs import Outputs
from poolcheck.errors import UsageError
from poolcheck.models.checking import ModelCheck, why_no_verdict
from poolcheck.models.readers import read_model
from poolcheck.models.readers.sizes import parse_dims
from poolcheck.notation import printable

_DIM = "The size of a symbolic dimension, or the sizes to sweep: LOW..HIGH. Repeat for more."
_AGAINST = "Compare each pool with the program that FILE was exported from."


def model(
    file: Annotated[Path, Argument(metavar="FILE", help="A .onnx, a .pt2, or ncnn's .param.")],
    *,
    backend: o.Backends = None,
    dim: Annotated[list[str] | None, o.option(None, _DIM, "NAME=SIZE")] = None,
    against: Annotated[Path | None, o.option(None, _AGAINST, "SOURCE")] = None,
    outputs: Outputs,
    setting: o.Setting,
) -> None:
    """Whether the backends compute the pooling nodes of a real model right, and alike."""
    baseline = outputs.open([file, *filter(None, [against])])
    dims, specs = parse_dims(dim or ()), o.chosen_specs(backend)
    found = read_model(file, dims, against)
    for text in found.notes:
        note(printable(text))
    if not any(size.model.pools or (size.source and size.source.pools) for size in found.sizes):
        raise UsageError(f"{file}: the model has no pooling node")
    # What a torch program means is settled, whereas ONNX and ncnn leave points to the runtime.
    with setting.runner(specs, "torch" if found.dialect == "torch" else None) as runner:
        report = ModelCheck(runner, found).report(baseline, outputs.update_baseline)
    if report.complete:
        report.error = printable(
            why_no_verdict(report, outputs.strict, all_are_targets=bool(backend))
        )
    outputs.finish(report, runner.revisions)
