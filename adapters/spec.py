"""A backend as the user names it: `NAME` or `NAME@option=value,option=value`."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path

from poolcheck.adapters import registry
from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.native.building import LIBRARIES, SOURCES
from poolcheck.adapters.native.command import Command
from poolcheck.adapters.native.library import Library
from poolcheck.adapters.user import User
from poolcheck.dialect import dialect_of
from poolcheck.errors import UsageError, choose, unknown
from poolcheck.files import read_toml

_EVERY_BACKEND = {
    "python": Option(""),
    "dialect": Option(""),
    "workers": Option("", ("fork", "spawn")),
}
_NOT_IN_IDENTITY = ("python", "workers", "coverage")
_EXEC = "exec:"
# An @ may also be part of a path, so options start only at one that no object name follows.
_SPEC = re.compile(r"(?P<name>.*?)(?:@(?P<options>\s*[\w-]+\s*=.*|[^:@/]*))?", re.S)
# A command may have any @, as in `ssh pi@board`.
_EXEC_SPEC = re.compile(
    rf"(?P<name>{_EXEC}.*?)(?:@(?P<options>\s*(?:{'|'.join(_EVERY_BACKEND)})\s*=.*))?", re.S
)
_NATIVE_ENDINGS = "|".join(map(re.escape, [*SOURCES, *LIBRARIES]))
_NATIVE_FILE = re.compile(rf"[^:]+({_NATIVE_ENDINGS})(\.\d+)*")


@dataclass(frozen=True)
class Spec:
    text: str  # As it was typed.
    name: str
    options: tuple[tuple[str, str], ...] = ()
    # For a user's backend: `module:object`, an absolute `file.py:object` or `kernel.c`, or
    # `exec:COMMAND`.
    target: str = ""
    pickled: bytes | None = None  # Or the object itself.
    home: str = ""  # For an adapter: its class, as `module:Class`.
    # What is built for a spec is built once, and never taken for that of an earlier run.
    run: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)

    def option(self, name: str) -> str:
        return dict(self.options).get(name, "")

    @property
    def identity(self) -> str:
        """What ids go by: the same however it is typed, and wherever it runs."""
        return self.with_options(self.name)

    def with_options(self, name: str) -> str:
        declared = _own_options(self.target, self.home)
        options = [
            f"{key}={value}"
            for key, value in sorted(self.options)
            if key not in _NOT_IN_IDENTITY
            and (key not in declared or value != declared[key].default)
        ]
        return "@".join([name, ",".join(options)]).removesuffix("@")

    @property
    def file(self) -> Path | None:
        """The Python file, C file or library of a user's backend."""
        if _is_native(self.target):
            return Path(self.target)
        place = self.target.rpartition(":")[0]
        return Path(place) if place.endswith(".py") and not self.command else None

    @property
    def command(self) -> list[str]:
        """The words of an `exec:` backend."""
        return shlex.split(self.target[len(_EXEC) :]) if self.target.startswith(_EXEC) else []

    @property
    def files(self) -> list[Path]:
        """Every file that it names, and so that no output may overwrite."""
        found = [Path(word) for word in self.command if os.path.isfile(word)]  # noqa: PTH113
        places = [self.option("ops"), self.option("setup")]
        if self.file:
            found.append(self.file)
        elif not self.command:
            places.append(self.target)
        found += [file for place in places if place and (file := _source_of(place))]
        if (dialect := self.option("dialect")).lower().endswith(".toml"):
            found += dialect_files(Path(dialect).expanduser())
        return found

    def name_from(self, folder: Path) -> str:
        """What a baseline in `folder` calls it. Two files of one name are two backends."""
        if self.command:  # As it is typed: which of its words are paths is not known.
            return self.with_options(self.target)
        if _is_native(self.target):
            return self.with_options(_relative(Path(self.target), folder))
        if self.file:
            place = _relative(self.file, folder)
            return self.with_options(f"{place}:{self.target.rpartition(':')[2]}")
        return self.with_options(self.target if ":" in self.name and self.target else self.name)

    def adapter(self) -> Adapter:
        if self.home:
            return registry.adapter_class(self.home)(dict(self.options))
        if self.command:
            return Command(self.command)
        if _is_native(self.target):
            return Library(Path(self.target), dict(self.options), self.run)
        return User(self.target, self.pickled)


def _is_native(name: str) -> bool:
    return bool(_NATIVE_FILE.fullmatch(Path(name).name)) and not name.startswith(_EXEC)


def _own_options(target: str, home: str) -> Mapping[str, Option]:
    if home:
        return registry.adapter_class(home).options
    return Library.options if _is_native(target) else {}


def _relative(file: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # It is on another drive.
        return file.resolve().as_posix()


def _source_of(target: str) -> Path | None:
    """The file of `file.py[:object]` or `package.module[:object]`. Nothing is imported."""
    place = target if target.endswith(".py") else target.rpartition(":")[0] or target
    if place.endswith(".py"):
        return Path(place).expanduser()
    folders, origin = [str(Path.cwd()), *sys.path], None
    for name in place.split("."):
        if not (found := PathFinder.find_spec(name, folders)):
            return None
        folders, origin = list(found.submodule_search_locations or ()), found.origin
    return Path(origin) if origin else None


def dialect_files(path: Path) -> list[Path]:
    """It, and those that it extends."""
    files: list[Path] = []
    while path.suffix.lower() == ".toml" and path.resolve() not in files:
        files.append(path.resolve())
        with suppress(UsageError):
            fields = {key.strip().lower(): value for key, value in read_toml(path).items()}
            path = path.parent / str(fields.get("extends", ""))
    return files


def parse_spec(text: str, *, must_exist: bool = True, folder: Path | None = None) -> Spec:
    """Without `must_exist`, the files that it names may be gone, as in an old report.

    A backend's file is named from `folder`, or else from the working one.
    """
    parts = _EXEC_SPEC.fullmatch(text.strip()) or _SPEC.fullmatch(text.strip())
    assert parts
    try:
        name, target, home = _resolve(parts["name"].strip(), must_exist, folder or Path())
        declared = {**_own_options(target, home), **_EVERY_BACKEND}
        options = _options(parts["options"], declared)
        if "python" in options and must_exist:
            options["python"] = _interpreter(options["python"])
        if (dialect := options.get("dialect")) and (must_exist or "." not in dialect):
            options["dialect"] = dialect_of(dialect).name if "." not in dialect else dialect
        spec = Spec(text, name, tuple(options.items()), target, home=home)
        spec.adapter()  # It checks that the options go together.
    except UsageError as error:
        raise UsageError(f"backend {text!r}: {error}") from None
    return spec


def _resolve(name: str, must_exist: bool, folder: Path) -> tuple[str, str, str]:
    """The name, the target and the home."""
    if name.lower() in registry.BUILT_IN:
        return name.lower(), "", registry.BUILT_IN[name.lower()]
    if name.startswith(_EXEC):
        words = _words(name[len(_EXEC) :])
        short = [word.rpartition("/")[2] for word in words]
        return _EXEC + shlex.join(short), _EXEC + shlex.join(words), ""
    if _is_native(name):
        path = _file(name, must_exist, folder)
        return path.name, str(path), ""
    place, colon, attribute = name.rpartition(":")
    if name.endswith(".py") or (colon and not (place and attribute)):
        raise UsageError("name your own backend as path/to/file.py:object or package.module:object")
    if not colon:
        adapters, functions = registry.adapters(), registry.plugged_in()
        if name in adapters:
            return name, "", adapters[name]
        if must_exist and name not in functions:
            raise UsageError(unknown("backend", name, [*adapters, *functions]))
        return name, functions.get(name, f"{name}:"), ""
    if not place.endswith(".py"):
        return f"{place.rpartition('.')[2]}:{attribute}", name, ""
    path = _file(place, must_exist, folder)
    return f"{path.stem}:{attribute}", f"{path}:{attribute}", ""


def _file(place: str, must_exist: bool, folder: Path) -> Path:
    path = (folder / Path(place).expanduser()).absolute()
    if must_exist and not path.is_file():
        raise UsageError(f"there is no file {place}")
    return path


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"its command cannot be read: {error}") from None
    if not words:
        raise UsageError("name the command, as in 'exec:node pool.js'")
    return words


def _options(text: str | None, declared: dict[str, Option]) -> dict[str, str]:
    options: dict[str, str] = {}
    for item in re.split(r",(?=\s*[\w-]+\s*=)", text.rstrip(", ")) if text is not None else ():
        key, _, value = item.partition("=")
        if not key.strip():
            raise UsageError("write options as NAME@option=value,option=value")
        name = choose("option", key, declared)
        if not value.strip():
            raise UsageError(f"option {name} needs a value, as in {name}=VALUE")
        if name in options:
            raise UsageError(f"option {name} is given twice")
        options[name] = declared[name].checked(name, value.strip())
    return options


def _interpreter(given: str) -> str:
    found = shutil.which(Path(given).expanduser() if given.startswith("~/") else given)
    if not found:
        raise UsageError(f"python: there is no interpreter at {given}")
    return str(Path(found).absolute())  # Not resolved: a link is what makes it a virtual env.
