"""The commands that give a new backend its start: `init` and `header`."""

import shlex
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument

from poolcheck.adapters.native.abi import HEADER
from poolcheck.cli import options as o
from poolcheck.cli.console import output
from poolcheck.errors import UsageError, choose
from poolcheck.reports.terminal import line
from poolcheck.storage.files import make_folder, write_atomically

_STARTERS = Path(__file__).with_name("starters")
_WORKFLOW = ".github/workflows/poolcheck.yml"


class _Kind(NamedTuple):
    backend: str
    files: dict[str, Path]  # By the name that each gets. The first is the one to edit.
    what: str = "kernel"
    libraries: str = ""  # What the CI job must install for it.


_KINDS = {
    "c": _Kind("kernel.c@sanitize=on", {"kernel.c": _STARTERS / "kernel.c", HEADER.name: HEADER}),
    "python": _Kind("kernel.py:pool", {"kernel.py": _STARTERS / "kernel.py.txt"}),
    "onnx": _Kind(
        "onnx@run=run_onnx.py:run",
        {"run_onnx.py": _STARTERS / "run_onnx.py.txt"},
        "runtime",
        "onnx onnxruntime",
    ),
    "torch": _Kind(
        "torch@through=through_torch.py:through",
        {"through_torch.py": _STARTERS / "through_torch.py.txt"},
        "compiler",
        "torch",
    ),
    "exec": _Kind(
        "exec:python3 kernel_exec.py", {"kernel_exec.py": _STARTERS / "kernel_exec.py.txt"}
    ),
}
_KINDS_HELP = (
    "c or python for a kernel, exec for one in any language, onnx for a runtime, "
    "or torch for a compiler."
)


def init(
    kind: Annotated[str, Argument(metavar="KIND", help=_KINDS_HELP)],
    out: Annotated[Path, o.option(None, "The root of your repository.", "DIR")] = Path(),
) -> None:
    """Write a working backend to edit, and a CI job for it. No file is overwritten."""
    backend, files, what, libraries = _KINDS[choose("kind", kind, _KINDS)]
    texts = {out / name: source.read_text() for name, source in files.items()}
    workflow = (_STARTERS / "workflow.yml.txt").read_text()
    if libraries:
        workflow = workflow.replace('/poolcheck}"\n', f'/poolcheck}}" {libraries}\n')
    texts[out / _WORKFLOW] = workflow.replace("BACKEND", shlex.quote(backend))
    for path, text in texts.items():
        is_same = path.is_file() and path.read_bytes() == text.encode()
        if (path.exists() or path.is_symlink()) and not is_same:
            raise UsageError(f"{path} is there already, so nothing was written. See --out")
    for path in texts:
        make_folder(path.parent)
    for path, text in texts.items():
        write_atomically(path, text)
        output().print(line(f"Wrote {path}"))
    where = "" if out == Path() else f", in {out}"
    output().print(line(f"Put your {what} in {next(iter(files))}. Then{where}:"))
    output().print(line(f"  poolcheck run -b {shlex.quote(backend)}"))
    output().print(line(f"The CI job needs a source for poolcheck: see the top of {_WORKFLOW}"))


def header() -> None:
    """Print poolcheck.h, which a kernel in C or a shared library implements."""
    print(HEADER.read_text(), end="")
