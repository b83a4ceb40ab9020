"""How benchmarks/ports.py makes a port, and finds the truth by really running both sides.

Nothing here imports poolcheck. The source is the torch module itself, not its saved program.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

Run = Callable[[Any], list[Any]]
AGREE = 1e-3  # Of the largest output. Right float32 ports are within 1e-4.


def on_onnxruntime(path: Path) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})


def on_openvino(path: Path) -> Run:
    import openvino

    def run(x: Any) -> list[Any]:
        core = openvino.Core()
        model = core.read_model(path)
        # A dynamic model is compiled as it is. It then runs at some sizes that `reshape` refuses.
        if not model.input().partial_shape.compatible(openvino.PartialShape(list(x.shape))):
            model.reshape(list(x.shape))
        config = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_NUM_THREADS": 1}
        return list(core.compile_model(model, "CPU", config)(x).values())

    return run


def on_ncnn(path: Path) -> Run:
    import ncnn

    def run(x: Any) -> list[Any]:
        net, sample = ncnn.Net(), x[0].copy()
        net.opt.num_threads = 1
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = net.opt.use_bf16_storage = False
        if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
            raise RuntimeError("ncnn does not load it")
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(sample).clone())
            status, mat = extractor.extract("out0")
            if status:
                raise RuntimeError("ncnn does not run it")
            return [np.array(mat)]

    return run


def on_litert(path: Path, own_kernels: bool = False) -> Run:
    from ai_edge_litert import interpreter as litert

    kinds = litert.OpResolverType
    resolver = kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES if own_kernels else kinds.AUTO

    def run(x: Any) -> list[Any]:
        model = litert.Interpreter(str(path), experimental_op_resolver_type=resolver)
        index = model.get_input_details()[0]["index"]
        model.resize_tensor_input(index, x.shape)
        model.allocate_tensors()
        model.set_tensor(index, x)
        model.invoke()
        return [model.get_tensor(each["index"]) for each in model.get_output_details()]

    return run


def on_paddle(path: Path) -> Run:
    from paddle import inference

    config = inference.Config(str(path), str(path.with_suffix(".pdiparams")))
    config.disable_glog_info()
    config.switch_ir_optim(False)
    predictor = inference.create_predictor(config)

    def run(x: Any) -> list[Any]:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
        predictor.run()
        return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]

    return run


def on_torch(module: Any) -> Run:
    import torch

    return lambda x: [module(torch.from_numpy(x)).detach().numpy()]


def truth(source: Run, port: Run, shape: list[int]) -> str:
    """Same, differs, or neither runs."""
    x, sides = np.random.default_rng(1).standard_normal(shape).astype("f4"), []
    for run in source, port:
        try:
            sides.append([np.squeeze(y) for y in run(x)])
        except Exception:
            sides.append(None)
    want, got = sides
    if want is None or got is None:
        return "neither runs" if want is got else "differs"
    for right in want:
        bound = AGREE * np.abs(right).max() + 1e-6
        if not any(y.shape == right.shape and np.abs(y - right).max() <= bound for y in got):
            return "differs"
    return "same"


def record(
    folder: Path, name: str, arguments: list[object], sizes: range, truths: list[str]
) -> None:
    """`arguments` end with the name of the dimension that takes `sizes`."""
    *words, dimension = map(str, arguments)
    words += ["--dim", f"{dimension}={sizes[0]}..{sizes[-1]}:{sizes.step}"]
    port = {"arguments": words, "truth": dict(zip(sizes, truths, strict=True))}
    (folder / f"{name}.port.json").write_text(json.dumps(port))
    print(name, *truths, sep=", ", flush=True)


def with_height(shape: tuple[int, ...], height: int) -> list[int]:
    return [*shape[:2], height, *shape[3:]]


def save_program(module: Any, x: Any, path: Path) -> None:
    """With a free height, where torch can give it one."""
    import torch

    free = ({2: torch.export.Dim.AUTO},)
    try:
        torch.export.save(torch.export.export(module, (x.clone(),), dynamic_shapes=free), path)
    except Exception:  # It cannot solve, or cannot save, some formulas.
        torch.export.save(torch.export.export(module, (x,)), path)


def save_onnx(module: Any, x: Any, path: Path) -> None:
    import torch

    try:
        axes = {"x": {2: "height"}}
        torch.onnx.export(
            module, (x,), path, input_names=["x"], dynamo=False, opset_version=17, dynamic_axes=axes
        )
    except torch.onnx.errors.SymbolicValueError:  # It has no adaptive pool on a free axis.
        free = [{2: "height"}]
        torch.onnx.export(module, (x,), path, input_names=["x"], dynamic_shapes=free, verbose=False)


def save_ncnn(module: Any, x: Any, path: Path, other_height: int) -> None:
    """`path` ends in .ncnn.param. Two shapes tell pnnx that the height is free."""
    import pnnx
    import torch

    traced = path.with_name(path.name.replace(".ncnn.param", ".pt"))
    torch.jit.trace(module, x, check_trace=False).save(traced)
    shapes = [list(x.shape), with_height(x.shape, other_height)]
    flags = [f"inputshape{n}={shape}" for n, shape in zip(("", "2"), shapes, strict=True)]
    command = [pnnx.EXEC_PATH, traced.name, "fp16=0", *(flag.replace(" ", "") for flag in flags)]
    if subprocess.run(command, cwd=path.parent, capture_output=True, check=False).returncode:
        subprocess.run(command[:-1], cwd=path.parent, capture_output=True, check=True)
    for leftover in traced, traced.with_suffix(".pnnx.bin"):
        leftover.unlink()


def torch_port(folder: Path, name: str, module: Any, x: Any, target: str, sizes: range) -> None:
    """By the route that a user would take to `target`."""
    source, path = folder / f"{name}.pt2", folder / f"{name}.onnx"
    save_program(module, x, source)
    if target == "ncnn":
        path = folder / f"{name}.ncnn.param"
        save_ncnn(module, x, path, sizes[-1])
    else:
        save_onnx(module, x, path)
    engine = {"onnxruntime": on_onnxruntime, "ncnn": on_ncnn, "openvino": on_openvino}[target]
    shapes = [with_height(x.shape, height) for height in sizes]
    truths = [truth(on_torch(module), lambda x: engine(path)(x), shape) for shape in shapes]
    axis = {3: "length", 4: "height", 5: "depth"}[x.ndim] if target == "ncnn" else "height"
    record(folder, name, [path.name, "--against", source.name, "-b", target, axis], sizes, truths)
