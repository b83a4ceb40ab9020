"""A .pt2 on torch, rebuilt as a module from the archive's JSON and raw weights."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from poolcheck.models.engines.engine import CannotTell, Engine, first_line
from poolcheck.models.engines.pt2_archive import plain_weights, read_program, user_inputs
from poolcheck.models.engines.pt2_graph import Watch, dtype_of, run_graph
from poolcheck.result import Array


class Rebuilt(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, path: Path, watch: Watch) -> None:
        super().__init__()
        self.watch = watch
        program = read_program(path)
        self.graph, signature = (program["graph_module"][key] for key in ("graph", "signature"))
        self.input_names = user_inputs(program)
        self.returned = ["user_output" in spec for spec in signature["output_specs"]]
        stored = {name: _tensor(meta, data) for name, meta, data in plain_weights(path)}
        self.places: list[str] = []  # Of each of the graph's inputs.
        for number, spec in enumerate(signature["input_specs"]):
            [(kind, content)] = spec.items()
            if kind == "user_input" and "as_tensor" in content["arg"]:
                self.places.append("user")
            elif kind == "constant_input" or "as_none" in content.get("arg", ()):
                self.places.append("")
            elif (name := content.get(f"{kind}_name")) in stored:
                self.places.append(f"weight{number}")
                self.register_buffer(self.places[-1], stored[name])
            else:
                raise CannotTell("its weights or inputs are pickles, which poolcheck does not open")

    def forward(self, *given: Any) -> tuple[Any, ...]:
        users = iter(given)
        inputs = [next(users) if at == "user" else at and getattr(self, at) for at in self.places]
        found = zip(run_graph(self.graph, self.watch, "", *inputs), self.returned, strict=True)
        return tuple(y for y, is_returned in found if is_returned and isinstance(y, torch.Tensor))


def _tensor(meta: Any, data: bytes) -> Any:
    sizes, strides = ([side["as_int"] for side in meta[key]] for key in ("sizes", "strides"))
    if not data:
        return torch.zeros(sizes, dtype=dtype_of(meta["dtype"]))
    flat = torch.frombuffer(bytearray(data), dtype=dtype_of(meta["dtype"]))
    return flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])


class Torch(Engine):
    def load(self) -> None:
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        self.module = Rebuilt(self.job.path, self._watch).eval()

    def _watch(self, name: str, value: Any) -> None:
        if name in self.job.taps:  # It is copied, since a later op may work in place.
            self.tapped[name] = _array(value).copy()

    def examples(self, feeds: Mapping[str, Array]) -> tuple[Any, ...]:
        """With the types, and the order of axes in memory, that the program was exported for."""
        found = []
        for name in self.module.input_names:
            meta = self.module.graph["tensor_values"][name]
            dtype = dtype_of(meta["dtype"])
            x = torch.tensor(feeds[name]).to(dtype)
            strides = [
                (s.get("as_expr", {}).get("hint") or s).get("as_int", 0) for s in meta["strides"]
            ]
            order = sorted(range(x.ndim), key=lambda axis: -strides[axis])
            found.append(torch.empty_permuted(x.shape, order, dtype=dtype).copy_(x))
        return tuple(found)

    def traced(self, feeds: Mapping[str, Array]) -> Any:
        """A plain graph of ATen's ops, so that a compiler need not see through our interpreter."""
        from torch.fx.experimental.proxy_tensor import make_fx

        try:
            return make_fx(self.module, pre_dispatch=True)(*self.examples(feeds)).eval()
        except RuntimeError as error:  # A branch that the data decides, for one.
            raise CannotTell(f"poolcheck cannot trace it: {first_line(error)}") from None

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        self.tapped = {}
        return {f"output {n}": _array(y) for n, y in enumerate(self.module(*self.examples(feeds)))}


def _array(y: Any) -> Array:
    return np.asarray((y.float() if y.dtype == torch.bfloat16 else y).numpy())
