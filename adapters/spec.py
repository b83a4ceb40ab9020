"""A backend as the user names it: `NAME` or `NAME@option=value,option=value`."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from poolcheck.adapters import registry
from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.native.command import Command
from poolcheck.adapters.native.library import Library
from poolcheck.adapters.native.toolchain import LIBRARIES, SOURCES
from poolcheck.adapters.places import names_an_adapter, source_of
from poolcheck.adapters.user import User
from poolcheck.dialects.dialect import dialect_of
from poolcheck.errors import UsageError, choose, unknown
from poolcheck.storage.files import read_toml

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
    # `exec:COMMAND`. For a route such as `onnx@run=`, it is the function that the option names.
    target: str = ""
    pickled: bytes | None = None  # Or the object itself.
    home: str = ""  # For an adapter: its class, as `module:Class`.
    # What is built for a spec is built once, and never taken for that of an earlier run.
    run: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False, repr=False)

    def option(self, name: str) -> str:
        return dict(self.options).get(name, "")

    @property
    def runs_users_code(self) -> bool:
        """Whether a worker runs code that is neither poolcheck's nor that of a known library."""
        is_ours = self.name in registry.BUILT_IN and not self.target
        return not is_ours or bool(self.option("ops") or self.option("setup"))

    @property
    def identity(self) -> str:
        """What ids go by: the same however it is typed, and wherever it runs."""
        options = [(k, _short(self.target) if k == self.route else v) for k, v in self.options]
        return replace(self, options=tuple(options)).with_options(self.name)

    @property
    def route(self) -> str:
        """The option that names a user's function, as `run` does in `onnx@run=`, or ""."""
        return next((key for key in registry.ROUTES.get(self.name, ()) if self.option(key)), "")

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
        found += [file for place in places if place and (file := source_of(place))]
        if (dialect := self.option("dialect")).lower().endswith(".toml"):
            found += dialect_files(Path(dialect).expanduser())
        return found

    def adapter(self) -> Adapter:
        if self.home:
            function = {self.route: self.target} if self.route else {}
            return registry.adapter_class(self.home)(dict(self.options) | function)
        if self.command:
            return Command(self.command)
        if _is_native(self.target):
            return Library(Path(self.target), dict(self.options), self.run)
        if not self.pickled and names_an_adapter(self.target):  # A report has said where it is.
            return registry.adapter_class(self.target)(dict(self.options))
        return User(self.target, self.pickled)


def _is_native(name: str) -> bool:
    return bool(_NATIVE_FILE.fullmatch(Path(name).name)) and not name.startswith(_EXEC)


def _own_options(target: str, home: str) -> Mapping[str, Option]:
    if home:
        return registry.adapter_class(home).options
    return Library.options if _is_native(target) else {}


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
        route = _route(name, parts["options"] or "")
        home = registry.ROUTES[name][route] if route else home
        declared = {**_own_options(target, home), **_EVERY_BACKEND}
        options = _options(parts["options"], declared)
        if route:
            target = _function(options[route], must_exist, folder or Path())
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
    target = _object(place, attribute, must_exist, folder)
    return _short(target), target, target if names_an_adapter(target) else ""


def _object(place: str, attribute: str, must_exist: bool, folder: Path) -> str:
    """The target of a Python object."""
    return f"{_file(place, must_exist, folder) if place.endswith('.py') else place}:{attribute}"


def _short(target: str) -> str:
    """Such as `pools:forward`, for both `src/pools.py:forward` and `mine.pools:forward`."""
    place, _, attribute = target.rpartition(":")
    module = Path(place).stem if place.endswith(".py") else place.rpartition(".")[2]
    return f"{module}:{attribute}"


def _route(name: str, options: str) -> str:
    """Which of the options that name a user's function is given, if any."""
    keys = [key.lower() for key in re.findall(r"(?:^|,)\s*([\w-]+)\s*=", options)]
    given = [key for key in registry.ROUTES.get(name, ()) if key in keys]
    if len(given) > 1:
        raise UsageError(f"give {' or '.join(f'{key}=' for key in given)}, and not both")
    if name == "onnx" and not given:
        raise UsageError(
            "name your function, as in onnx@run=FILE.py:NAME or onnx@optimize=FILE.py:NAME. "
            "The built-in runtimes are onnxruntime and onnx-reference"
        )
    return given[0] if given else ""


def _function(given: str, must_exist: bool, folder: Path) -> str:
    """A module that has ONNX's `prepare` may be named by itself, without an object in it."""
    is_module = given.endswith(".py") or ":" not in given
    place, _, attribute = (given, "", "") if is_module else given.rpartition(":")
    if not place.endswith(".py") and not all(part.isidentifier() for part in place.split(".")):
        raise UsageError("name your function as path/to/file.py:name or package.module:name")
    return _object(place, attribute, must_exist, folder)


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
    for item in _items(text, declared) if text is not None else ():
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


def _items(text: str, declared: dict[str, Option]) -> list[str]:
    """A runner's command keeps its own commas, as in `runner=qemu-aarch64 -cpu max,sve=off`."""
    items: list[str] = []
    for item in re.split(r",(?=\s*[\w-]+\s*=)", text.rstrip(", ")):
        is_in_command = bool(items) and re.match(r"(?i)\s*runner\s*=.*\s-", items[-1])
        if is_in_command and item.partition("=")[0].strip().lower() not in declared:
            items[-1] += f",{item}"
        else:
            items.append(item)
    return items


def _interpreter(given: str) -> str:
    found = shutil.which(Path(given).expanduser() if given.startswith("~/") else given)
    if not found:
        raise UsageError(f"python: there is no interpreter at {given}")
    return str(Path(found).absolute())  # Not resolved: a link is what makes it a virtual env.
