"""For each option of each backend, what the library itself shows of it after one call."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np

from poolcheck import Case
from poolcheck.adapters.program import STAGES
from poolcheck.adapters.spec import parse_spec

MAX = {"op": "max", "input_shape": [1, 8, 4, 6], "kernel": 2}
AVG = MAX | {"op": "avg"}
INDICES = MAX | {"input_shape": [1, 1, 2, 2], "input": [1, 4, 2, 3], "return_indices": True}
QUANTIZED = AVG | {"dtype": "uint8", "quantization": {"scale": 1, "zero_point": 0}}
SURPLUS = {"op": "max", "input_shape": [1, 1, 2], "kernel": 1, "stride": 2, "ceil_mode": True}
# One cell above the rest by less than bfloat16 can hold.
FINE = {"op": "max", "input_shape": [1, 1, 1, 2], "input": [1, 1.001], "kernel": [1, 2]}

LARGE = MAX | {"input_shape": [1, 8, 32, 32]}

BACKEND = "onnx@run=onnxruntime:backend"
ORT_THREADS = "session.get_session_options().intra_op_num_threads"
THREAD_COUNT = "import psutil\nbefore = psutil.Process().num_threads()\ndel interpreter"
MORE_THREADS = "before - psutil.Process().num_threads() == 2"
ONEDNN = "exec,cpu,pooling"  # In oneDNN's log.
OPSET = "model.opset_import[0].version"
TRACED = "torch._dynamo.utils.counters['stats']['unique_graphs']"
ROOT_MODULE = "[type(each).__name__ for each in module.children()]"
OPTIMIZED = """
options.optimized_model_filepath = 'optimized.onnx'
onnxruntime.InferenceSession(model.SerializeToString(), options)
[node.op_type for node in onnx.load('optimized.onnx').graph.node]"""
STORED = """
extractor = net.create_extractor()
extractor.input('x', ncnn.Mat(x[0].astype('f4')).clone())
mat = extractor.extract('y', 1)[1]
(mat.elemsize // mat.elempack, mat.elempack > 1)"""
# Only this engine refuses an input without a batch axis, and it names itself.
QNNPACK = """
try:
    F.max_pool2d(t[0], 2)
except RuntimeError as error:
    print(error)
''"""


class Effect(NamedTuple):
    spec: str
    case: dict
    evidence: str  # Source, whose last line is an expression that is printed.
    shown: str  # What must be in the output, or after "not ", must not.


EFFECTS = [
    Effect("onnxruntime@opset=13", MAX, OPSET, "13"),
    Effect("onnxruntime@storage_order=1", INDICES, "indices.item()", "2"),
    Effect("onnxruntime@optimization=none", QUANTIZED, OPTIMIZED, "'AveragePool'"),
    Effect("onnxruntime", QUANTIZED, OPTIMIZED, "'QLinearAveragePool'"),
    Effect("onnxruntime@quantized=qlinear,optimization=none", QUANTIZED, OPTIMIZED, "['QLinear"),
    Effect("onnxruntime@provider=CPUExecutionProvider", MAX, "session.get_providers()", "['CPU"),
    Effect("onnx-reference@opset=13", MAX, "evaluator.opsets", "13"),
    Effect("onnx-reference@storage_order=1", INDICES | {"stride": 2}, "indices.item()", "2"),
    Effect(f"{BACKEND},opset=13", MAX, f"{OPSET}, prepare(model).run([x])[0].shape", "13, (1, 8"),
    Effect(f"{BACKEND},storage_order=1", INDICES, "indices.item()", "2"),
    Effect("onnxruntime@threads=2", MAX, ORT_THREADS, "2"),
    Effect("onnxruntime", LARGE, ORT_THREADS, "3"),
    Effect("ncnn@threads=2", MAX, "net.opt.num_threads", "2"),
    Effect("torch@threads=2", MAX, "torch.get_num_threads()", "2"),
    Effect("ncnn", MAX, STORED, "(4, True)"),
    Effect("ncnn@packing=off", MAX, STORED, "(4, False)"),
    Effect("ncnn@storage=bf16", MAX, STORED, "(2, True)"),
    Effect("ncnn@storage=bf16", FINE, "y.item() == 1", "True"),
    Effect("torch@tensor=mkldnn", MAX, "''", ONEDNN),
    Effect("paddle@onednn=on", MAX, "''", ONEDNN),
]
SLOW_EFFECTS = [
    Effect("torch", MAX, "''", f"not {ONEDNN}"),
    Effect("torch", LARGE, "torch.get_num_threads()", "3"),
    Effect("kernels@threads=2", MAX, "kernels.threads.thread_count", "2"),
    Effect("paddle@threads=2,onednn=on", MAX, "''", "nthr:2"),
    Effect("torch@api=module", MAX, "type(pool)", "MaxPool2d"),
    Effect("torch@mode=compile", MAX, f"{TRACED} > 1", "True"),
    Effect(
        "torch@mode=compile,shapes=dynamic",
        MAX,
        f"before = {TRACED}\ncompiled(torch.ones(1, 8, 9, 11))\n{TRACED} == before > 1",
        "True",
    ),
    Effect("torch@engine=qnnpack", QUANTIZED, QNNPACK, "qnnpack_maxpool2d"),
    Effect("torch@ops=torch.ao.nn.quantized.functional", QUANTIZED, "F.__name__", "quantized"),
    Effect("paddle", MAX, "''", f"not {ONEDNN}"),
    Effect("paddle@api=layer", MAX, "type(pool)", "MaxPool2D"),
    Effect("paddle@api=compat", AVG, "type(pool)", "paddle.compat"),
    Effect("paddle@mode=static", MAX, "program", "pd_op.pool2d"),
    Effect("pnnx@source=onnx", MAX, "path", "m.onnx"),
    Effect("pnnx@target=python", MAX, "converted.forward.__code__.co_filename", "m_pnnx.py"),
    Effect("pnnx@api=module,target=python", MAX, "converted", "MaxPool2d"),
    Effect("torch-onnx@opset=13", MAX, OPSET, "13"),
    Effect("torch-onnx@api=module", MAX, ROOT_MODULE, "MaxPool2d"),
    Effect("torch-onnx@exporter=torchscript", MAX, "model.graph.node[0].name", "/MaxPool"),
    Effect("torch-onnx@shapes=dynamic", MAX, "model.graph.input[0]", "dim_param"),
]
PADDLE2ONNX_EFFECTS = [Effect("paddle2onnx@opset=13", MAX, OPSET, "13")]
DELEGATED = "[op['op_name'] for op in interpreter._get_ops_details()]"
STORAGE_ORDER = "[each.i for each in nodes[0].attribute if each.name == 'storage_order']"
LIBRARY_EFFECTS = [
    Effect("openvino@source=onnx,opset=13", MAX, "graph.name, opsets[0].version", "('pool', 13)"),
    # OpenVINO ignores the attribute, which is a fault, so the evidence is the model that it reads.
    Effect("openvino@source=onnx,storage_order=1", INDICES, STORAGE_ORDER, "[1]"),
    Effect("openvino@rounding=ceil", SURPLUS, "y.shape", "(1, 1, 2)"),
    Effect("openvino@shapes=dynamic", MAX, "compiled.input().partial_shape", "[1,8,?,?]"),
    Effect("openvino@source=onnx,shapes=dynamic", MAX, "model.is_dynamic()", "True"),
    Effect("openvino@indices=i32", INDICES, "indices.dtype", "int32"),
    Effect("openvino@device=cpu", MAX, "compiled.get_property('EXECUTION_DEVICES')", "CPU"),
    Effect("tensorflow@onednn=on", MAX, "''", ONEDNN),
    Effect("tensorflow@device=cpu", MAX, "out.device", "CPU"),
    Effect("tensorflow", MAX, "''", f"not {ONEDNN}"),
    Effect("litert@device=cpu", MAX, DELEGATED, "DELEGATE"),
    Effect("litert@xnnpack=off", MAX, DELEGATED, "not DELEGATE"),
    Effect("litert@threads=3", MAX, f"{THREAD_COUNT}\n{MORE_THREADS}", "True"),
    Effect("openvino@threads=2", MAX, "compiled.get_property('INFERENCE_NUM_THREADS')", "2"),
    Effect(
        "tensorflow@threads=2", MAX, "tf.config.threading.get_intra_op_parallelism_threads()", "2"
    ),
    Effect("jax@api=flax", MAX, "nn.max_pool.__module__, t.shape", "pooling', (1, 4, 6, 8)"),
    Effect("jax@x64=on", MAX, "jnp.zeros(1).dtype", "float64"),
    Effect("jax@device=cpu", MAX, "out.device.platform, jnp.zeros(1).dtype.name", "cpu', 'float32"),
]


def assert_in_effect(effect, folder):
    """In a process of its own, as options change a library for good."""
    command = [sys.executable, __file__, effect.spec, json.dumps(effect.case), effect.evidence]
    environment = os.environ | {"ONEDNN_VERBOSE": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    is_absent, shown = effect.shown.startswith("not "), effect.shown.removeprefix("not ")
    # oneDNN's log is full of numbers, so only a test for that log reads it.
    rows = [
        row
        for row in done.stdout.splitlines()
        if shown in (ONEDNN, "nthr:2") or "_verbose," not in row
    ]
    assert (shown in "\n".join(rows)) != is_absent, done.stdout


def _show(spec, fields, evidence):
    adapter, case = parse_spec(spec).adapter(), Case.from_dict(json.loads(fields))
    adapter.load(print)
    program, names = adapter.program(case), {**adapter.names, "x": np.array(case.values())}
    program.bind(names)
    adapter.set_threads(adapter.threads_for(case))
    for stage in STAGES:
        program.run(stage, names)
    statements, _, expression = evidence.rpartition("\n")
    exec(statements, names)
    print(eval(expression, names))


if __name__ == "__main__":
    _show(*sys.argv[1:])
