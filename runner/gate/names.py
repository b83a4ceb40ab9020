"""The name under which a baseline keeps a backend's record.

It is the spec, with each path written from the baseline's folder and tidied as text. So
`./src/../k.py:pool` and `k.py:pool` have one record, from whichever folder they are run. No link is
followed, because `libk.so` must keep its record when it points to the next version. No move is
guessed, because `neon/libk.so` is another backend than `avx2/libk.so`, even where that is missing.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from poolcheck.adapters.spec import Spec, parse_spec

# An option's value that names a file, as in `dialect=rules.toml` or `run=bridge.py:run`.
_PATH_OPTION = re.compile(r"(?i)(.+\.(?:toml|py))(:[\w.]+)?")


def name_of(spec: Spec, folder: Path) -> str:
    return _name(spec, lambda path: _relative(path, folder))


def is_name_of(name: str, spec: Spec, folder: Path, is_old: bool) -> bool:
    """`is_old` says that a release before 0.4 wrote the name, by rules of its own."""
    stored = parse_spec(name, must_exist=False, folder=folder)
    if stored.home != spec.home:
        return False
    # The paths in a stored name start at the baseline's folder.
    if _name(stored, lambda path: _relative(folder / path, folder)) == name_of(spec, folder):
        return True
    return _is_same_module(stored, spec, is_old) or (is_old and _is_old_name(stored, spec))


def _name(spec: Spec, written: Callable[[Path], str]) -> str:
    options = []
    for key, value in spec.options:
        if key != "runner" and (found := _PATH_OPTION.fullmatch(value)):
            value = written(Path(found[1]).expanduser()) + (found[2] or "")
        options.append((key, value))
    return replace(spec, options=tuple(options)).with_options(_head(spec, written))


def _head(spec: Spec, written: Callable[[Path], str]) -> str:
    """The name, less its options."""
    if spec.command:  # Which of its words are paths is not known, so they stay nearly as typed.
        program, *arguments = spec.command
        return "exec:" + shlex.join([program, *(word.removeprefix("./") for word in arguments)])
    if spec.file and spec.target == str(spec.file):
        return written(spec.file)
    if spec.file and ":" in spec.name:
        return f"{written(spec.file)}:{spec.target.rpartition(':')[2]}"
    return spec.target if ":" in spec.name and spec.target else spec.name


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # It is on another drive.
        return Path(os.path.normpath(path.absolute())).as_posix()


def _is_same_module(stored: Spec, spec: Spec, is_old: bool) -> bool:
    """A function may be named by its module once, and by that module's file another time."""
    if stored.identity != spec.identity or spec.command or (stored.file and spec.file):
        return False
    if not spec.target:  # A function of the script that is running has only its name.
        return bool(spec.pickled)
    if is_old:  # Release 0.1 stored only the last part of a module's name.
        shorter, longer = sorted((_module_parts(stored), _module_parts(spec)), key=len)
        return longer[-len(shorter) :] == shorter
    files = [{os.path.realpath(file) for file in each.files} for each in (stored, spec)]
    return bool(files[0]) and files[0] == files[1]


def _module_parts(spec: Spec) -> tuple[str, ...]:
    if spec.file:
        return spec.file.with_suffix("").parts
    return tuple(spec.target.rpartition(":")[0].split("."))


def _is_old_name(stored: Spec, spec: Spec) -> bool:
    """Release 0.3 followed links, and kept the paths in options as they were typed."""
    return _name(stored, os.path.realpath) == _name(spec, os.path.realpath)
