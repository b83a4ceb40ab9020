"""The quantised kernels of torch and onnxruntime, as contenders for an int8 task.

Each is also given the same real numbers as uint8, for which some have faster code.
"""

import itertools

import numpy as np
import torch
from kernel_contenders import (
    SCALE,
    ZERO_POINT,
    as_logical,
    as_stored,
    onnx_attributes,
    sessions,
    torch_pool,
)
from onnx import helper, numpy_helper


def both_types(x):
    """The stored integers, and how far they lie above those of int8."""
    return [(x, 0), (x.view(np.uint8) ^ np.uint8(128), 128)]


def with_torch(task):
    pool, options = torch_pool(task.workload)
    if task.workload.op == "adaptive_max":
        return
    if task.workload.op == "global_max":
        pool, size = torch.nn.functional.max_pool2d, task.workload.shape[2:]
    else:
        size = task.workload.size
    engines = {"x86", "qnnpack"} & set(torch.backends.quantized.supported_engines)
    for (stored, shift), engine in itertools.product(both_types(task.x), sorted(engines)):
        x = torch._make_per_tensor_quantized_tensor(
            torch.from_numpy(stored), SCALE, ZERO_POINT + shift
        )
        torch.backends.quantized.engine = engine

        def call(x=x, number=torch._C._get_qengine()):  # noqa: B008
            torch._C._set_qengine(number)  # It is one setting for the whole process.
            return pool(x, size, **options)

        try:
            call()
        except RuntimeError:  # Not every engine has every pool in both types.
            continue
        yield call, lambda y, shift=shift: y.int_repr().numpy().astype(int) - shift


def with_onnxruntime(task):
    if task.workload.op.startswith("adaptive"):
        return
    for stored, shift in both_types(task.x):
        feed = {"x": as_stored(task, stored)}
        for session in sessions(_onnx_model(task, feed["x"], shift), task.threads):
            yield (
                lambda session=session, feed=feed: session.run(None, feed),
                lambda outputs, shift=shift: as_logical(task, outputs[0]).astype(int) - shift,
            )


def _onnx_model(task, x, shift):
    load, attributes = task.workload, onnx_attributes(task.workload)
    if load.is_max:
        kind, domain = ("NhwcMaxPool", "com.microsoft") if task.channels_last else ("MaxPool", "")
        inputs, constants, attributes = ["x"], {}, attributes or {"kernel_shape": load.shape[2:]}
    else:
        kind, domain = f"QLinear{'' if load.is_sliding else 'Global'}AveragePool", "com.microsoft"
        inputs = ["x", "scale", "zero", "scale", "zero"]
        constants = {"scale": np.float32(SCALE), "zero": x.dtype.type(ZERO_POINT + shift)}
        attributes["channels_last"] = int(task.channels_last)
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(kind, inputs, ["y"], domain=domain, **attributes)],
        "pool",
        [helper.make_tensor_value_info("x", element, x.shape)],
        [helper.make_tensor_value_info("y", element, None)],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


QUANTIZED_PEERS = {"torch": with_torch, "onnxruntime": with_onnxruntime}
