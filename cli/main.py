"""The `poolcheck` command."""

import getpass
import io
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from poolcheck import __version__
from poolcheck.cli import checking, export, model, showing, starting
from poolcheck.cli.console import note
from poolcheck.cli.options import with_groups
from poolcheck.errors import UsageError


def _in_our_words(command: Callable[..., None]) -> Callable[..., None]:
    """The command line library would give these a status of its own, and no message."""

    @wraps(command)
    def guarded(**given: Any) -> None:
        try:
            command(**given)
            sys.stdout.flush()
        except KeyboardInterrupt:
            raise UsageError("interrupted") from None
        except OSError as error:
            place = error.filename or "standard output"
            raise UsageError(f"{place}: {error.strerror or error}") from None
        except EOFError as error:
            raise RuntimeError("a file or a pipe ended too soon") from error

    return guarded


_EXAMPLES: dict[Callable[..., None], list[str]] = {
    checking.run: [
        "run -b my_pool.py:pool --profile quick",
        "run -b my_pool.py:pool --baseline known.toml --update-baseline",
        "run -b torch -b onnxruntime --op max --html report.html",
    ],
    checking.replay: ["replay report.json", "replay cases.jsonl -b torch"],
    checking.compare: ["compare onnxruntime@python=old/bin/python onnxruntime"],
    model.model: ["model net.onnx -b onnxruntime --dim height=200..260"],
    showing.explain: ["explain report.json -b my_pool.py:pool"],
    showing.repro: ["repro report.json --out bugs"],
    export.export: ["export --op avg --format c --out vectors"],
    showing.backends: ["backends"],
    starting.init: ["init c"],
    starting.header: ["header > poolcheck.h"],
}


def _epilog(examples: list[str]) -> str:
    """Only a blank line survives as a line break."""
    return "\n\n".join(f"Example: poolcheck {example}" for example in examples)


class _PlainFlags(TyperCommand):
    """Typer would show a flag as `--strict <bool>`, although it takes no value."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class _Commands(TyperGroup, _PlainFlags):
    pass


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    epilog=_epilog(["init python", "run -b kernel.py:pool"]),
)
for command, examples in _EXAMPLES.items():
    app.command(cls=_PlainFlags, epilog=_epilog(examples))(_in_our_words(with_groups(command)))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"poolcheck {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Conformance tests for pooling operators.

    A backend is what gets tested: a framework, a converter or your own kernel.

    Exit status: 0 no new failure, 1 a new failure, 2 the run could not be done as asked.
    """


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Hypothesis would otherwise leave a .hypothesis folder wherever the command is run.
    with suppress(OSError, KeyError):
        storage = f"{tempfile.gettempdir()}/poolcheck-hypothesis-{getpass.getuser()}"
        os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", storage)
    try:
        app(prog_name="poolcheck")
    except UsageError as error:
        note(f"error: {error}", "red")
    except MemoryError:
        note("error: a case needs more memory than this process's limit allows", "red")
    except Exception:  # Status 1 would blame a backend for it.
        traceback.print_exc()
        note("error: this is a fault in poolcheck itself, not in a backend", "red")
    # What is left in the buffer would fail again at exit, and change the status.
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(2)
