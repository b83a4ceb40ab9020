"""The options that several commands share, in groups. Each is declared here and nowhere else."""

import inspect
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from poolcheck.adapters.registry import FRAMEWORKS, install_hint, is_installed
from poolcheck.adapters.spec import Spec, parse_spec
from poolcheck.cases.space import Space
from poolcheck.cli.console import note
from poolcheck.cli.progress import progress_display
from poolcheck.dialects.dialect import DialectLike
from poolcheck.errors import UsageError, choose
from poolcheck.runner.plan import Plan
from poolcheck.runner.runner import DEFAULT_TIMEOUT, Runner
from poolcheck.suites.blocks import DEFAULT_SUITES
from poolcheck.suites.profiles import PROFILES

_MOST_DEFAULT_JOBS = 4


def option(
    panel: str | None, text: str, metavar: str | None = None, *names: str, **more: Any
) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel, **more)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for an option for each of that one's fields."""
    own = inspect.signature(command).parameters
    types: dict[str, Any] = {name: each.annotation for name, each in own.items()}
    groups = {name: types[name] for name in own if is_dataclass(own[name].annotation)}
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def flat(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    parameters = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for each in (fields[name].values() if name in groups else [own[name]])
    ]
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    del flat.__wrapped__
    return flat


_RUN, _WHERE = "What to run", "Where to run"
Backends = Annotated[
    list[str] | None,
    option(
        None,
        "What to test: file.py:function, kernel.c, libkernel.so, exec:COMMAND, or a name that "
        "`poolcheck backends` lists. Options follow as @name=value,... Repeat for more.",
        "SPEC",
        "--backend",
        "-b",
    ),
]
AllOptions = Annotated[
    bool,
    option(
        None, "Each backend also under each option that reaches other code.", None, "--all-options"
    ),
]
Dialect = Annotated[
    str | None,
    option(
        None,
        "Whose rules hold where frameworks disagree: a name such as torch, or a .toml file. "
        "By default, each backend's own.",
        "NAME",
    ),
]
Profile = Annotated[str, option(_RUN, "How many cases: quick, default or thorough.", "NAME")]
GateProfile = Annotated[
    str | None,
    option(
        _RUN,
        "How many cases: quick, default or thorough. With a baseline, by default the one "
        "that it recorded.",
        "NAME",
    ),
]
Minutes = Annotated[
    float | None, option(_RUN, "Run for this long, with ever new random cases.", "N")
]
Timeout = Annotated[
    float, option(_WHERE, "How long one small case may take before it counts as a hang.", "SECONDS")
]
Out = Annotated[Path, option(None, "The folder to write to.", "DIR", show_default=False)]


@dataclass
class Selection:
    suite: Annotated[
        list[str] | None,
        option(
            _RUN,
            "Which cases: search (random), grid (systematic), invalid (bad arguments), guided "
            "(by a C kernel's branches) and regressions (past bugs) are the default. Also upstream "
            "(from other projects' tests), large, or a case file or folder. Repeat for more.",
            "NAME",
        ),
    ] = None
    seed: Annotated[
        int | None,
        option(_RUN, "The seed of the random cases. By default the baseline's, or else 0.", "N"),
    ] = None
    op: Annotated[
        list[str] | None, option(_RUN, "Only this op, such as max or avg. Repeat for more.", "NAME")
    ] = None
    rank: Annotated[list[int] | None, option(_RUN, "Only this many spatial axes.", "N")] = None
    dtype: Annotated[
        list[str] | None, option(_RUN, "Only this element type, such as float16.", "NAME")
    ] = None
    quantized: Annotated[bool, option(_RUN, "Only quantised cases.", None, "--quantized")] = False

    @property
    def files(self) -> list[Path]:
        return list(map(Path, self.suite or ()))

    def plan(self, profile: str | None, minutes: float | None = None) -> Plan:
        if minutes is not None:
            _check_positive("--minutes", minutes)
        asked = Space.asked(
            self.op or None, self.rank or None, self.dtype or None, self.quantized or None
        )
        profile = "" if profile is None else choose("profile", profile, PROFILES)
        suites = self.suite or DEFAULT_SUITES
        plan = Plan(suites, profile, self.seed, minutes, asked, runs_every_pin=not self.suite)
        plan.check()
        return plan


@dataclass
class Setting:
    dialect: Dialect = None
    jobs: Annotated[
        int | None,
        option(
            _WHERE,
            "Processes. By default one a core, up to 4.",
            "N",
            "--jobs",
            "-j",
            min=1,
            max=1024,
        ),
    ] = None
    scheduler: Annotated[str | None, option(_WHERE, "Run on this Dask cluster.", "ADDRESS")] = None
    timeout: Timeout = DEFAULT_TIMEOUT

    @contextmanager
    def runner(
        self,
        specs: Sequence[Spec],
        dialect: DialectLike | None = None,
        further: Sequence[Spec] = (),
    ) -> Iterator[Runner]:
        """`dialect` holds unless --dialect is given."""
        _check_positive("--timeout", self.timeout)
        if self.jobs and self.scheduler:
            raise UsageError(
                "give either --jobs or --scheduler: a cluster has its own number of workers"
            )
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        with (
            progress_display() as watcher,
            Runner(
                specs,
                dialect=self.dialect or dialect,
                jobs=self.jobs or min(cores or 1, _MOST_DEFAULT_JOBS),
                scheduler=self.scheduler,
                timeout=self.timeout,
                watcher=watcher,
                further=further,
            ) as runner,
        ):
            yield runner


def chosen_specs(given: Sequence[str] | None) -> list[Spec]:
    """With none given, every installed framework."""
    if given:
        return list(map(parse_spec, given))
    for name in FRAMEWORKS:
        if not is_installed(name):
            note(f"{name} is not installed, so it is left out. To add it: {install_hint(name)}")
    return [parse_spec(name) for name in FRAMEWORKS if is_installed(name)]


def _check_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise UsageError(f"{name} must be a number above 0, got {value}")
