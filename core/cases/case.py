"""One pooling configuration with its input."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from poolcheck.arrays import inputs, sparse
from poolcheck.cases import geometry, neighbours
from poolcheck.cases.fields import Config
from poolcheck.cases.validity import invalidity
from poolcheck.dialects.dialect import PORTABLE, Dialect, DialectLike, dialect_of
from poolcheck.errors import InvalidPool
from poolcheck.result import Array


class Case(Config):
    """A pool and its input. `from_dict` validates; docs/formats.md describes the fields."""

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> Case:
        """Raises `UsageError`, naming the field, if `data` is malformed or past a limit."""
        from poolcheck.cases.schema import parse_fields  # Workers have no validation library.

        if isinstance(data, Mapping) and isinstance(graph := data.get("graph"), str):
            rest = {key: value for key, value in data.items() if key != "graph"}
            return GraphCase(**parse_fields(rest), graph=graph)
        return Case(**parse_fields(data))

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data with every field of this op, as full-length lists."""
        return {"name": self.name, **self._content()}

    def _content(self) -> dict[str, Any]:
        names = ["op", "input_shape", "dtype", *self.definition.fields]
        names += ["layout", "unbatched", "gradient"]
        if self.spelling:
            names.append("spelling")
        if self.input is None and self.fill != "distinct":
            names.append("fill")
        content = {
            name: list(value) if isinstance(value, tuple) else value
            for name in names
            if (value := getattr(self, name)) is not None
        }
        if self.p is not None:
            content["p"] = inputs.json_number(self.p)
        if self.quantization:
            content["quantization"] = self.quantization._asdict()
        if self.clamp:
            content["clamp"] = [inputs.json_number(end) for end in self.clamp]
        if self.gradient and self.gradient_layout != "contiguous":
            content["gradient_layout"] = self.gradient_layout
        if self.mismatch:
            content["mismatch"] = self.mismatch._asdict()
        if self.stray_index is not None:
            content["stray_index"] = self.stray_index
        if self.neighbours:
            content["neighbours"] = neighbours.as_data(self.neighbours)
        if self.input is not None:
            is_derived = self.layout == "expanded" or self.neighbours
            given = inputs.numbers(self.values()) if is_derived else self.input
            content["input"] = [inputs.json_number(value) for value in given]
        return content

    @property
    def digest(self) -> str:
        """Of its content, and not its label."""
        return hashlib.sha256(json.dumps(self._content()).encode()).hexdigest()

    @property
    def name(self) -> str:
        return self.label or f"{self.op}{self.rank}d-{self.digest[:8]}"

    def under(self, dialect: DialectLike) -> Case:
        """The same case, whose `output_shape` and `resolved_pads` follow that dialect."""
        bound = copy(self)
        vars(bound)["dialect"] = dialect_of(dialect)
        return bound

    @property
    def output_shape(self) -> tuple[int, ...]:
        """[N, C, *spatial]. Raises `InvalidPool` if the pool has no answer."""
        dialect = self._accepting_dialect()
        if self.definition.inverts:
            return self.input_shape
        return neighbours.final_shape(self, geometry.output_shape(self, dialect))

    @property
    def resolved_pads(self) -> tuple[int, ...]:
        """All begins, then all ends, with `auto_pad` worked out. It may raise `InvalidPool`."""
        dialect = self._accepting_dialect()
        if not (axes := geometry.axes(self, dialect)):
            return self.pads
        return (*[axis.begin for axis in axes], *[axis.end for axis in axes])

    def _accepting_dialect(self) -> Dialect:
        dialect = self.dialect or PORTABLE
        if reason := invalidity(self, dialect):
            raise InvalidPool(f"it is invalid in the {dialect.name} dialect: {reason}")
        return dialect

    @property
    def lazy_input(self) -> sparse.LazyInput | None:
        """None unless the input is too large to copy or to show."""
        return sparse.lazy_input(self)

    def array(self) -> Array:
        """A new, writable input array whose strides follow `layout`."""
        lazy = self.lazy_input
        return lazy.array() if lazy else inputs.laid_out(self.values(), self.layout)

    def values(self) -> Array:
        """The input, row-major. It may be shared, so it must not be written to."""
        if lazy := self.lazy_input:
            return lazy.array()
        if self.input is None:
            planes = self.input_shape[0] * self.input_shape[1]
            flat = inputs.generate(self.fill, self.cells, self.dtype, planes)
        else:
            flat = inputs.cast(self.input, self.dtype)
        values = inputs.fitted(flat.reshape(self.input_shape), self.layout)
        return neighbours.with_border(self, values) if self.neighbours else values

    def upstream(self, shape: tuple[int, ...]) -> Array:
        """The upstream gradient of an output of that shape, row-major."""
        return inputs.upstream_gradient(shape, self.gradient_layout)

    def replace(self, **changes: Any) -> Case:
        """An unnamed copy with other field values, unchecked."""
        # Several times as fast as dataclasses.replace, which a run would call millions of times.
        other = object.__new__(Case)
        vars(other).update(vars(self), label="")
        vars(other).update(changes)
        return other

    def compacted(self) -> Case:
        """A case with the same answer. Of a lazy input, only what its windows hold is left."""
        if not (lazy := self.lazy_input):
            return self
        held = lazy.held_cells()
        values = inputs.numbers(held)
        return self.replace(
            input_shape=held.shape, input=values, fill="distinct", stride=self.kernel
        )

    def written_out(self) -> Case:
        """The same case with its generated input as explicit values, unless it is large."""
        if self.input is not None or self.cells > inputs.WRITTEN_OUT_CELLS:
            return self
        return self.replace(input=inputs.numbers(self.values()), fill="distinct", label=self.label)


@dataclass(frozen=True)
class GraphCase(Case):
    """A case with the model that computes it, in ONNX's text form: a node among its neighbours.

    The model takes `x` and gives `y`, as the case's own would. A backend that reads no ONNX sees
    a plain case, and a change of a field gives one, since the model fits only these.
    """

    graph: str = ""

    @staticmethod
    def of(case: Case, graph: str) -> GraphCase:
        return GraphCase(**{**vars(case), "graph": graph})

    def _content(self) -> dict[str, Any]:
        return {**super()._content(), "graph": self.graph}

    def replace(self, **changes: Any) -> Case:
        plain = super().replace(**changes)
        return plain if changes.keys() - {"label"} else GraphCase.of(plain, self.graph)

    def written_out(self) -> Case:
        return GraphCase.of(super().written_out(), self.graph)
