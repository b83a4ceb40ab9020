"""Apache TVM: Relax's ONNX front end, compiled for this CPU."""

from typing import Any

import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


def run(model: Any, inputs: list[Any]) -> list[Any]:
    machine = relax.VirtualMachine(tvm.compile(from_onnx(model), "llvm"), tvm.cpu())
    outputs = machine["main"](*map(tvm.runtime.tensor, inputs))
    return [each.numpy() for each in (outputs if len(model.graph.output) > 1 else [outputs])]
