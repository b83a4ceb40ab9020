"""A user's function `(case, x)`, or object with `forward`, and perhaps `backward` and `unpool`."""

from __future__ import annotations

import inspect
import pickle
import sys
from collections.abc import Callable, Sequence
from importlib import import_module, util
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from poolcheck.adapters import declared
from poolcheck.adapters.base import Adapter, WrongType
from poolcheck.adapters.program import Program, lines
from poolcheck.cases.case import Case
from poolcheck.cases.fields import DEFAULT_SPELLINGS
from poolcheck.cases.mismatched_tensors import handed_shape
from poolcheck.errors import Unsupported, UsageError, unknown
from poolcheck.result import Array

_NAMES_OF_ARRAYS = ("x", "input", "inputs", "array", "arr", "data", "tensor")


def load_module(place: str) -> ModuleType:
    """`place` is `package.module` or `path/to/file.py`."""
    if not place.endswith(".py"):
        return import_module(place)
    path = Path(place).expanduser().absolute()
    if not path.is_file():
        raise UsageError(f"there is no file {place}")
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_backend"
    spec = util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_object(target: str) -> Any:
    """`target` is `package.module:object` or `path/to/file.py:object`."""
    place, _, name = target.rpartition(":")
    module = load_module(place)
    try:
        return attrgetter(name)(module) if name else module
    except AttributeError:
        own = [key for key in vars(module) if not key.startswith("_")]
        raise UsageError(unknown("object", name, own)) from None


def folder_of(target: str, function: object) -> Path:
    """The folder of a loaded backend's file, at which the paths in its description start."""
    place = target.rpartition(":")[0]
    if place.endswith(".py"):
        return Path(place).expanduser().absolute().parent
    if place:
        return Path(import_module(place).__file__ or "").parent
    # A script that passes its own function names no module. A notebook has no file at all.
    file = Path(getattr(getattr(function, "__code__", None), "co_filename", ""))
    return file.parent if file.is_file() else Path()


def entry_points(backend: Any) -> tuple[Any, Callable[..., Any], Callable[..., Any] | None]:
    """The backend (an instance, if a class was named), its forward and its backward."""
    if isinstance(backend, type) and issubclass(backend, Adapter):
        raise UsageError("an Adapter must be defined by a class statement at the top of its file")
    backend = backend() if isinstance(backend, type) else backend
    forward = getattr(backend, "forward", backend)
    if not callable(forward):
        raise UsageError("it is neither a function (case, x) nor an object with forward(case, x)")
    return backend, forward, getattr(backend, "backward", None)


def check_signature(
    function: Callable[..., Any], name: str, positional: Sequence[str], named: Sequence[str] = ()
) -> None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # Written in C.
        return
    first = next(iter(signature.parameters), "")
    try:
        signature.bind(*positional, **dict.fromkeys(named))
        fits = positional[0] != "case" or first not in _NAMES_OF_ARRAYS
    except TypeError:
        fits = False
    if not fits:
        due = ", ".join([*positional, *named])
        raise UsageError(f"it has {name}{signature}, where {name}({due}) is expected")


def checked(answer: object, what: str, count: int = 0) -> Any:
    """The answer as an array, or as a pair of them."""
    if count:
        if not isinstance(answer, tuple | list) or len(answer) != count:
            raise WrongType(f"(values, indices) is expected, got {type(answer).__name__}")
        return checked(answer[0], "the values"), checked(answer[1], "the indices")
    try:
        array: Array | None = np.asarray(answer) if hasattr(answer, "__array__") else None
    except Exception as error:
        raise WrongType(f"{what} cannot be read as a numpy array: {error}") from None
    if array is None or array.dtype.kind in "OUSMm" or array.dtype.names:
        raise WrongType(f"{what} must be a numpy array, got {type(answer).__name__}")
    return array


class User(Adapter):
    has_backward = has_layouts = native_bfloat16 = True
    spellings = DEFAULT_SPELLINGS

    def __init__(self, target: str, pickled: bytes | None = None) -> None:
        super().__init__({})
        self.target, self.pickled = target, pickled
        self.setup = lines(
            "from poolcheck import Case, Dialect",
            "from poolcheck.adapters.user import checked, entry_points, load_object",
            f"backend, forward, backward = entry_points(load_object({target!r}))",
        )

    def load(self, say: Callable[[str], None]) -> str:
        loaded = pickle.loads(self.pickled) if self.pickled else load_object(self.target)
        backend, forward, backward = entry_points(loaded)
        self.names.update(backend=backend, forward=forward, backward=backward, checked=checked)
        check_signature(forward, getattr(forward, "__name__", "forward"), ["case", "x"])
        if backward:
            check_signature(backward, "backward", ["case", "x", "grad_output"])
        if unpool := getattr(backend, "unpool", None):
            check_signature(unpool, "unpool", ["case", "values", "indices"])
        if of_unpool := getattr(backend, "unpool_backward", None):
            check_signature(
                of_unpool, "unpool_backward", ["case", "values", "indices", "grad_output"]
            )
        self.has_backward = bool(backward or of_unpool)
        said = {key: getattr(backend, key) for key in declared.KEYS if hasattr(backend, key)}
        return declared.declare(self, said, folder_of(self.target, forward))

    def program(self, case: Case) -> Program:
        call = "forward(case, x)"
        if case.op == "max_unpool":
            if "backend" in self.names and not hasattr(self.names["backend"], "unpool"):
                raise Unsupported("it has no unpool(case, values, indices)")
            call = "backend.unpool(case, x, where)"
        if case.return_indices:
            call = f"y, indices = checked({call}, 'the answer', 2)"
        else:
            call = f"y = checked({call}, 'the values')"
        upstream = "upstream(y.shape).astype(x.dtype, copy=False)"
        backward = f"backward(case, x, {upstream})"
        if case.unpool_gradient:
            if "backend" in self.names and not hasattr(self.names["backend"], "unpool_backward"):
                raise Unsupported("it has no unpool_backward(case, values, indices, grad_output)")
            backward = f"backend.unpool_backward(case, x, where, {upstream})"
        elif case.gradient and "backend" in self.names and not self.names["backward"]:
            raise Unsupported("it has no backward(case, x, grad_output)")
        if case.mismatch:
            if case.mismatch.tensor == "indices":
                raise Unsupported("backward(case, x, grad_output) takes no indices")
            handed = f"upstream({handed_shape(case, 'gradient')}).astype(x.dtype)"
            call = f"y = indices = gradient = checked(backward(case, x, {handed}), 'the gradient')"
        differentiates = case.gradient and not case.mismatch
        # A case's geometry follows the dialect that it is handed under.
        is_bound = bool(self.judged_by.departures())
        return Program(
            describe="case = $case.under($dialect)" if is_bound else "case = $case",
            call=call,
            backward=f"gradient = checked({backward}, 'the gradient')" if differentiates else "",
            values={"case": case, "dialect": self.judged_by},
        )
