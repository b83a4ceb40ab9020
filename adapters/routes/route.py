"""What `onnx@run=`, `onnx@optimize=` and `torch@through=` have in common.

The user writes one function that takes a model. We build the model, load the function, read its
attributes, and put many pools into one model if a call is slow.
"""

from __future__ import annotations

import os
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module, util
from typing import Any, ClassVar

from poolcheck.adapters import declared
from poolcheck.adapters.base import Adapter, Runnable, let_idle_threads_sleep
from poolcheck.adapters.batching import Branch, in_groups, input_numbers, output_numbers
from poolcheck.adapters.onnxruntime import plain_sentence
from poolcheck.adapters.registry import module_version
from poolcheck.adapters.routes import trial
from poolcheck.adapters.scratch import confine_temporary_files
from poolcheck.adapters.user import folder_of, load_object
from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.errors import UsageError
from poolcheck.result import Array
from poolcheck.storage.files import located

# The libraries that a function may import, and that would otherwise report their use.
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}
_MOST_BATCH = 1024
ATTRIBUTES = (*declared.KEYS, "batch", "no_kernel")


class Route(Adapter):
    option: ClassVar[str]  # The option that names the function: "run", "optimize" or "through".
    # A ready-made backend has a function of ours, and states its attributes on its class.
    ready_made: ClassVar[str] = ""
    takes_batches: ClassVar[bool] = True
    script_remark: ClassVar[str] = ""  # A line for a script, to follow its call.

    @property
    def target(self) -> str:
        """The function, as `path/to/file.py:name` or `package.module:name`."""
        return self.ready_made or self.chosen[self.option]

    @property
    def entry(self) -> str:
        """The name by which the programs call the user's code."""
        return self.option

    def binding(self) -> str:
        """Source for what `entry` stands for, in terms of the names in the user's file."""
        name = self.target.rpartition(":")[2]
        return f"{name}()" if self.interface.get("is_class") else name

    def load(self, say: Callable[[str], None]) -> str:
        os.environ.update(NO_TELEMETRY)
        let_idle_threads_sleep()
        self._janitor = confine_temporary_files()
        found = _named_object(self.target)
        exec(self.setup, self.names)
        self.interface["is_class"] = isinstance(found, type)
        self.take(found := found() if isinstance(found, type) else found)
        if self.ready_made:
            version = module_version(self.modules[0])
            trial.calibrate(self, self.milliseconds, self.batch, say)
        else:
            version = self._declare(found, say)
        self.refusals.share_with_forks()
        return version

    def _declare(self, found: object, say: Callable[[str], None]) -> str:
        """Take in the function's attributes. What it does not say stays as the route has it."""
        said = {key: getattr(found, key) for key in ATTRIBUTES if hasattr(found, key)}
        with located("supports"):
            supports = {**self.supports, **Space.of(said.get("supports", {})).values}
        described = {"dialect": self.dialect, **said, "supports": supports}
        version = declared.declare(self, described, folder_of(self.target, found))
        if "no_kernel" in said:
            self.no_kernel = _pattern(said["no_kernel"])
        batch = declared.whole("batch", said["batch"], 1, _MOST_BATCH) if "batch" in said else None
        batch = batch if self.takes_batches else 1
        trial.calibrate(self, self.milliseconds if "milliseconds" in said else None, batch, say)
        return version

    @abstractmethod
    def take(self, found: Any) -> None:
        """Check the user's object, and give it to the programs. It may raise `UsageError`."""

    def sentence(self, error: str) -> str:
        """A compiler's first diagnostic, without the command line and the places around it."""
        first = re.search(r"\berror: (.*?)(?= <\w+>:\d| %\d| Invoked with:|$)", error)
        return first[1] if first and "Diagnostics:" in error else plain_sentence(error)

    def shortcuts(self, cases: Sequence[Case]) -> Mapping[Case, Branch]:
        ready = {}
        for group, (runnable, examples) in in_groups(self._compiled, self.branches(cases)):
            places = zip(group, input_numbers(group), output_numbers(group), strict=True)
            for branch, inputs, outputs in places:
                own = partial(_own_outputs, runnable, examples, inputs, outputs)
                branch.names.update(self.as_built(own))
                ready[branch.case] = branch
        return ready

    def _compiled(self, branches: Sequence[Branch]) -> tuple[Runnable, list[Array]]:
        model, examples = self.joint(branches)
        runnable = self.whole(model, [array.copy() for array in examples])
        # A pool that fails only when it runs would fail all the others too, so find that out now.
        given = [array.copy() for array in examples]
        if len(runnable(given)) != output_numbers(branches)[-1].stop:
            raise ValueError("it does not return all the outputs of the model")
        if any(a.tobytes() != b.tobytes() for a, b in zip(given, examples, strict=True)):
            raise ValueError("it changes an input, which its own call must show")
        return runnable, examples

    @abstractmethod
    def branches(self, cases: Sequence[Case]) -> list[Branch]:
        """Those of the cases that can share a model."""

    @abstractmethod
    def joint(self, branches: Sequence[Branch]) -> tuple[Any, list[Array]]:
        """One model of all their pools side by side, and its inputs."""

    @abstractmethod
    def as_built(self, runnable: Runnable) -> dict[str, Any]:
        """The names that a program's `build` stage would make, if that compiled this."""


def _own_outputs(
    joint: Runnable, examples: list[Array], inputs: range, outputs: range, given: Sequence[Array]
) -> Sequence[Array]:
    everything = joint([*examples[: inputs.start], *given, *examples[inputs.stop :]])
    return everything[outputs.start : outputs.stop]


def _named_object(target: str) -> Any:
    """`onnxruntime:backend` names a module that its package does not import by itself."""
    try:
        return load_object(target)
    except UsageError:
        place, _, name = target.rpartition(":")
        if place.endswith(".py") or not hasattr(import_module(place), "__path__"):
            raise
        if not util.find_spec(f"{place}.{name}"):
            raise
        return import_module(f"{place}.{name}")


def _pattern(given: object) -> str:
    try:
        return re.compile(given).pattern  # type: ignore[call-overload,no-any-return]
    except (TypeError, re.error) as error:
        raise UsageError(f"no_kernel: expected a regular expression: {error}") from None
