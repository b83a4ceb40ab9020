"""Each library's call for a workload, set up so that only the call itself is timed.

A contender yields `(call, unpack)` for each way it has of doing the task, or nothing if it has
none. `unpack` turns what `call` returned into an array [N, C, *spatial], outside the timing.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from typing import NamedTuple

import ncnn
import numpy as np
import onnxruntime
import paddle
import torch
from kernel_workloads import Workload
from onnx import TensorProto, helper

from poolcheck import kernels

paddle.disable_signal_handler()

SCALE, ZERO_POINT = 0.05, -3


class Task(NamedTuple):
    """`goal` is "values", "indices" or "gradient"; `upstream` is there for the last.

    An int8 `x` is quantised by SCALE and ZERO_POINT, and so is the output.
    """

    workload: Workload
    goal: str
    channels_last: bool
    threads: int
    x: np.ndarray
    upstream: np.ndarray | None = None


def use_threads(count):
    kernels.set_num_threads(count)
    torch.set_num_threads(count)
    paddle.base.core.set_num_threads(count)


def with_kernels(task):
    load, x = task.workload, task.x
    fields = {"output_size": load.size} if load.op.startswith("adaptive") else {}
    if load.is_sliding:
        fields = {"kernel": load.size, "stride": load.stride, "pads": load.pad}
        fields |= {"dilation": load.dilation, "ceil_mode": load.ceil_mode}
    if load.p:
        fields["p"] = load.p
    if task.x.dtype == np.int8:
        fields["quantization"] = (SCALE, ZERO_POINT) * 2
    forward = getattr(kernels, f"{load.op}_pool")
    if task.goal == "values":
        yield lambda: forward(x, **fields), np.asarray
    elif task.goal == "indices":
        yield lambda: forward(x, return_indices=True, **fields), lambda pair: pair[1]
    else:
        if load.is_max:  # The frameworks keep theirs from the forward pass too.
            fields["indices"] = forward(x, return_indices=True, **fields)[1]
        backward = getattr(kernels, f"{load.op}_pool_backward")
        yield lambda: backward(x, task.upstream, **fields), np.asarray


def _function(functional, load):
    if load.p:
        pool = getattr(functional, f"lp_pool{load.rank}d")
        return lambda x, size, **options: pool(
            x, float(load.p), size if load.is_sliding else load.shape[2:], **options
        )
    name = load.op.replace("global", "adaptive")
    return getattr(functional, f"{name}_pool{load.rank}d")


def torch_pool(load):
    options = {"stride": load.stride, "ceil_mode": load.ceil_mode} if load.is_sliding else {}
    if load.op in ("max", "avg"):
        options["padding"] = load.pad
        options |= {"dilation": load.dilation} if load.is_max else {"count_include_pad": False}
    return _function(torch.nn.functional, load), options


def with_torch(task):
    load, x = task.workload, torch.from_numpy(task.x)
    pool, options = torch_pool(load)
    if task.goal == "indices":
        options["return_indices"] = True
    if task.goal == "gradient":
        y, upstream = (
            pool(x.requires_grad_(), load.size, **options),
            torch.from_numpy(task.upstream),
        )
        yield lambda: torch.autograd.grad(y, x, upstream, retain_graph=True)[0], np.asarray
    else:
        yield lambda: pool(x, load.size, **options), lambda y: np.asarray(_last(y))


def with_paddle(task):
    load = task.workload
    options = {"return_mask": True} if task.goal == "indices" else {}
    if load.is_sliding:
        options |= {"stride": load.stride, "padding": load.pad, "ceil_mode": load.ceil_mode}
    if task.channels_last:
        if load.rank == 1 or task.goal == "indices" or (load.is_max and not load.is_sliding):
            return
        options["data_format"] = "NHWC" if load.rank == 2 else "NDHWC"
    if load.dilation > 1 or (load.p and load.rank == 3):
        return
    x = paddle.to_tensor(as_stored(task, task.x), stop_gradient=task.goal != "gradient")
    pool = _function(paddle.nn.functional, load)

    def unpack(y):
        return as_logical(task, _last(y).numpy())

    if task.goal == "gradient":
        y, upstream = (
            pool(x, load.size, **options),
            paddle.to_tensor(as_stored(task, task.upstream)),
        )
        yield lambda: paddle.grad(y, x, upstream, retain_graph=True), unpack
    else:
        yield lambda: pool(x, load.size, **options), unpack


def with_onnxruntime(task):
    load, indices = task.workload, task.goal == "indices"
    if task.goal == "gradient" or load.op.startswith("adaptive"):
        return
    if indices and (task.channels_last or not load.is_sliding):
        return
    model, feed = _onnx_model(task).SerializeToString(), {"x": as_stored(task, task.x)}
    plane = np.prod(load.shape[2:])

    def unpack(outputs):
        return outputs[1] % plane if indices else as_logical(task, outputs[0])

    for session in sessions(model, task.threads):
        yield lambda session=session: session.run(None, feed), unpack


def sessions(model, threads):
    # The highest level moves to blocked channels, which is faster for some pools and not others.
    levels = onnxruntime.GraphOptimizationLevel
    for level in (levels.ORT_ENABLE_ALL, levels.ORT_ENABLE_BASIC):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.intra_op_num_threads = level, threads
        # Or its idle thread would take a core from the next contender.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        yield onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def onnx_attributes(load):
    attributes = {"p": load.p} if load.p else {}
    if load.is_sliding:
        attributes |= {
            "kernel_shape": [load.size] * load.rank,
            "strides": [load.stride] * load.rank,
            "pads": [load.pad] * 2 * load.rank,
            "ceil_mode": load.ceil_mode,
        }
        if load.dilation > 1:
            attributes["dilations"] = [load.dilation] * load.rank
    return attributes


def _onnx_model(task):
    load, axes = task.workload, range(2, len(task.workload.shape))
    kind = "LpPool" if load.p else "MaxPool" if load.is_max else "AveragePool"
    kind, attributes = kind if load.is_sliding else f"Global{kind}", onnx_attributes(load)
    types = {"y": TensorProto.FLOAT} | ({"i": TensorProto.INT64} if task.goal == "indices" else {})
    nodes = [helper.make_node(kind, ["x"], list(types), **attributes)]
    if task.channels_last:  # ONNX has only this way to say it; the optimiser fuses what it can.
        nodes = [
            helper.make_node(
                "Transpose", ["x"], ["a"], perm=[0, load.rank + 1, *(a - 1 for a in axes)]
            ),
            helper.make_node(kind, ["a"], ["b"], **attributes),
            helper.make_node("Transpose", ["b"], ["y"], perm=[0, *axes, 1]),
        ]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, as_stored(task, task.x).shape)
    outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()]
    graph = helper.make_graph(nodes, "pool", [x], outputs)
    # From opset 19 on, AveragePool takes a slower kernel.
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def with_ncnn(task):
    load = task.workload
    if task.goal != "values" or task.channels_last or load.dilation > 1 or load.p:
        return
    settings = "4=1" if load.op.startswith("global") else f"7=1 8={load.size}"
    if load.is_sliding:
        settings = f"1={load.size} 2={load.stride} 3={load.pad} 5={int(not load.ceil_mode)}"
    layer = ("Pooling1D", "Pooling", "Pooling3D")[load.rank - 1]
    graph = f"7767517\n2 2\nInput x 0 1 x\n{layer} y 1 1 x y 0={int(not load.is_max)} {settings}\n"
    # It has no batch axis, so images become channels. The clone aligns them as it expects.
    x = ncnn.Mat(task.x.reshape(-1, *load.shape[2:])).clone()
    for packing in (True, False):
        net = ncnn.Net()
        net.opt.num_threads, net.opt.use_packing_layout = task.threads, packing
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
        net.opt.use_bf16_storage = False
        net.load_param_mem(graph)
        net.load_model(ncnn.DataReaderFromEmpty())

        def call(net=net):
            with net.create_extractor() as extractor:
                extractor.input("x", x)
                return extractor.extract("y")[1]

        yield call, np.array


def _last(result):
    return result[-1] if isinstance(result, tuple | list) else result


def as_stored(task, array):
    return np.moveaxis(array, 1, -1) if task.channels_last else array


def as_logical(task, array):
    return np.moveaxis(array, -1, 1) if task.channels_last else array


PEERS = {
    "torch": with_torch,
    "Paddle": with_paddle,
    "onnxruntime": with_onnxruntime,
    "ncnn": with_ncnn,
}
