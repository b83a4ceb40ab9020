"""ExecuTorch: XNNPACK for the ops that it takes, and the portable kernels for the rest."""

from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


def through(module: Any, example_inputs: tuple[Any, ...]) -> Any:
    exported = torch.export.export(module, example_inputs)
    lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])
    program = Runtime.get().load_program(lowered.to_executorch().buffer)
    return lambda *inputs: program.load_method("forward").execute(inputs)
