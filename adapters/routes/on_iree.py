"""IREE: its ONNX importer, compiled for any CPU of this architecture."""

from typing import Any

import onnx
from iree import compiler, runtime
from iree.compiler import ir
from iree.compiler.extras import onnx_importer

FLAGS = ["--iree-llvmcpu-target-cpu=generic", "--mlir-disable-threading"]
FLAGS += ["--iree-input-demote-f64-to-f32=false"]


def run(model: Any, inputs: list[Any]) -> list[Any]:
    # These are the steps of the command iree-import-onnx.
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    imported = info.create_module(context=ir.Context()).operation
    onnx_importer.NodeImporter.define_function(info.main_graph, imported).import_all()
    binary = compiler.compile_str(str(imported), target_backends=["llvm-cpu"], extra_args=FLAGS)
    outputs = runtime.load_vm_flatbuffer(binary, driver="local-sync")[model.graph.name](*inputs)
    arrays = [each.to_host() for each in (outputs if len(model.graph.output) > 1 else [outputs])]
    # IREE's integers have no sign, so it is the model that says which outputs are unsigned.
    types = [output.type.tensor_type.elem_type for output in model.graph.output]
    pairs = zip(arrays, types, strict=True)
    return [(a.view("uint8") if t == onnx.TensorProto.UINT8 else a).copy() for a, t in pairs]
