"""The commands that give a new backend its start: `init` and `header`."""

import shlex
from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument

from poolcheck.adapters.native.abi import HEADER
from poolcheck.cli import options as o
from poolcheck.cli.console import output
from poolcheck.errors import UsageError, choose
from poolcheck.files import make_folder, write_atomically
from poolcheck.reports.terminal import line

_STARTERS = Path(__file__).with_name("starters")
_WORKFLOW = ".github/workflows/poolcheck.yml"


class _Kind(NamedTuple):
    backend: str
    files: dict[str, Path]  # By the name that each gets. The first is the one to edit.


_KINDS = {
    "c": _Kind("kernel.c@sanitize=on", {"kernel.c": _STARTERS / "kernel.c", HEADER.name: HEADER}),
    "python": _Kind("kernel.py:pool", {"kernel.py": _STARTERS / "kernel.py.txt"}),
    "exec": _Kind(
        "exec:python3 kernel_exec.py", {"kernel_exec.py": _STARTERS / "kernel_exec.py.txt"}
    ),
}


def init(
    kind: Annotated[str, Argument(metavar="KIND", help="c, python, or exec for any language.")],
    out: Annotated[Path, o.option(None, "The root of your repository.", "DIR")] = Path(),
) -> None:
    """Write a working backend to edit, and a CI job for it. No file is overwritten."""
    backend, files = _KINDS[choose("kind", kind, _KINDS)]
    texts = {out / name: source.read_text() for name, source in files.items()}
    workflow = (_STARTERS / "workflow.yml.txt").read_text()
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
    output().print(line(f"Put your kernel in {next(iter(files))}. Then{where}:"))
    output().print(line(f"  poolcheck run -b {shlex.quote(backend)}"))
    output().print(line(f"The CI job needs a source for poolcheck: see the top of {_WORKFLOW}"))


def header() -> None:
    """Print poolcheck.h, which a kernel in C or a shared library implements."""
    print(HEADER.read_text(), end="")
