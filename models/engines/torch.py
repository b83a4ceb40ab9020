"""A .pt2 on torch, rebuilt as a module from the archive's JSON and raw weights."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from poolcheck.models.engines.engine import CannotTell, Engine, tensors
from poolcheck.models.engines.pt2_archive import DTYPES, plain_weights, read_program, user_inputs
from poolcheck.models.engines.pt2_graph import dtype_of, run_graph
from poolcheck.result import Array


class Program(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        super().__init__()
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
        found = zip(run_graph(self.graph, *inputs), self.returned, strict=True)
        return tuple(y for y, is_returned in found if is_returned and isinstance(y, torch.Tensor))


def _tensor(meta: Any, data: bytes) -> Any:
    sizes, strides = ([side["as_int"] for side in meta[key]] for key in ("sizes", "strides"))
    if not data:
        return torch.zeros(sizes, dtype=dtype_of(meta["dtype"]))
    flat = torch.frombuffer(bytearray(data), dtype=dtype_of(meta["dtype"]))
    return flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])


class Torch(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        self.module = Program(path).eval()

    def examples(self, feeds: Mapping[str, Array]) -> tuple[Any, ...]:
        """With the types, and the order of axes in memory, that the program was exported for."""
        found = []
        for name in self.module.input_names:
            meta = self.module.graph["tensor_values"][name]
            dtype = dtype_of(meta["dtype"])
            plain = "float64" if dtype.is_floating_point else DTYPES[meta["dtype"]]
            x = torch.from_numpy(self.cast(feeds[name], plain)).to(dtype)
            strides = [
                (s.get("as_expr", {}).get("hint") or s).get("as_int", 0) for s in meta["strides"]
            ]
            order = sorted(range(x.ndim), key=lambda axis: -strides[axis])
            found.append(torch.empty_permuted(x.shape, order, dtype=dtype).copy_(x))
        return tuple(found)

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        found: dict[str, Array] = {}
        for number, y in enumerate(self.module(*self.examples(feeds))):
            found |= tensors(
                f"output {number}", (y.float() if y.dtype == torch.bfloat16 else y).numpy()
            )
        return found
