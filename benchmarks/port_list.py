"""The ports that benchmarks/ports.py checks."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import port_files as files
import torch
from architectures import OTHERS, TIMM, TORCHVISION, network
from port_files import record, torch_port, truth, with_height
from tflite_files import Chain
from torch import nn

HEIGHTS = range(12, 15)
# Pools that a converter or a runtime may get wrong, by the target that each goes to.
TRAPS = {
    "dropped_window": ("ncnn openvino onnxruntime", nn.MaxPool2d(2, 2, 1, ceil_mode=True)),
    "overhang": ("ncnn openvino onnxruntime", nn.AvgPool2d(3, 2, 1, ceil_mode=True)),
    "divisor": ("onnxruntime", nn.AvgPool2d(2, divisor_override=3)),
    "infinite_pad": (
        "ncnn openvino",
        nn.Sequential(nn.ConstantPad2d(1, -math.inf), nn.MaxPool2d(3, 2)),
    ),
    "zero_pad": ("onnxruntime openvino", nn.Sequential(nn.ZeroPad2d(1), nn.MaxPool2d(3, 2))),
}
# An architecture's right ONNX file, with one attribute of its first such pool set by hand.
EDITS = {
    "resnet18": ("MaxPool", "ceil_mode", 1),
    "squeezenet1_1": ("MaxPool", "ceil_mode", 0),
    "inception_v3": ("AveragePool", "count_include_pad", 0),
    "densenet121": ("AveragePool", "ceil_mode", 1),
}


def architectures(folder: Path) -> None:
    """The 40 take turns at three targets."""
    for number, name in enumerate((*OTHERS, *TORCHVISION, *TIMM)):
        if (folder / f"{name}.port.json").exists():
            continue
        torch.manual_seed(0)
        module, shape = network(name)
        x = torch.randn(1, *shape)
        _bring_to_life(module, shape)
        target = ("ncnn", "onnxruntime", "openvino")[number % 3]
        if len(shape) == 2:  # Neither ONNX exporter gives that one a free length.
            target = "ncnn"
        torch_port(folder, name, module, x, target, range(shape[1], shape[1] + 11, 5))


def _bring_to_life(module: Any, shape: tuple[int, ...]) -> None:
    """With its first weights and statistics, a deep network gives 0 whatever its pools do."""
    for layer in module.eval().modules():
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
            torch.nn.init.ones_(layer.weight)
            layer.train().momentum = 1.0
    with torch.no_grad():
        module(torch.randn(4, *shape) * torch.arange(1.0, 5).reshape(4, *[1] * len(shape)) / 2)
    module.eval().requires_grad_(False)


def _after_a_convolution(layer: Any) -> tuple[Any, Any]:
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(3, 8, 1), layer).eval().requires_grad_(False)
    return module, torch.randn(1, 3, HEIGHTS[0], HEIGHTS[0])


def traps(folder: Path) -> None:
    for name, (targets, layer) in TRAPS.items():
        for target in targets.split():
            torch_port(folder, f"{name}_{target}", *_after_a_convolution(layer), target, HEIGHTS)


def edited(folder: Path) -> None:
    for number, (name, (operator, attribute, value)) in enumerate(EDITS.items()):
        torch.manual_seed(0)
        module, shape = network(name)
        x, path = torch.randn(1, *shape), folder / f"{name}_edited.onnx"
        _bring_to_life(module, shape)
        files.save_onnx(module, x, path)
        model = onnx.load(path)
        pool = next(node for node in model.graph.node if node.op_type == operator)
        next(each for each in pool.attribute if each.name == attribute).i = value
        onnx.save(model, path)
        target, engine = ("onnxruntime", files.on_onnxruntime(path))
        if number % 2:  # As an IR.
            import openvino

            openvino.save_model(openvino.Core().read_model(path), path.with_suffix(".xml"), False)
            path = path.with_suffix(".xml")
            target, engine = "openvino", files.on_openvino(path)
        sizes = range(shape[1], shape[1] + 11, 5)
        truths = [truth(files.on_torch(module), engine, with_height(x.shape, n)) for n in sizes]
        arguments = [path.name, "--against", f"{name}.pt2", "-b", target, "height"]
        record(folder, path.stem, arguments, sizes, truths)


def by_hand_for_litert(folder: Path) -> None:
    """It has only SAME and VALID, so a torch pool's padding must be written in another way."""
    maximum, average = nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(3, 1, 1)
    ways = {
        "max_as_same": (maximum, lambda c: c.pool("MAX", 3, 2, "SAME")),
        "max_after_zeros": (maximum, lambda c: c.pad(1).pool("MAX", 3, 2)),
        "max_after_lowest": (maximum, lambda c: c.pad(1, -3.4e38).pool("MAX", 3, 2)),
        "average_as_same": (average, lambda c: c.pool("AVERAGE", 3, 1, "SAME")),
        "average_after_zeros": (average, lambda c: c.pad(1).pool("AVERAGE", 3, 1)),
        "ceil_as_valid": (nn.MaxPool2d(2, ceil_mode=True), lambda c: c.pool("MAX", 2, 2)),
        "global_as_window": (nn.AdaptiveAvgPool2d(1), lambda c: c.pool("AVERAGE", 13, 13)),
    }
    for name, (layer, write) in ways.items():
        module, _ = _after_a_convolution(layer)
        x, source = torch.randn(1, 3, 13, 13), folder / f"{name}.pt2"
        files.save_program(module, x, source)
        chain = Chain(1, 13, 13, 3).conv(module[0].weight.numpy(), module[0].bias.numpy())
        path = write(chain).save(folder / f"{name}.tflite")

        def port(x: Any, path: Path = path) -> list[Any]:
            [y] = files.on_litert(path)(np.moveaxis(x, 1, -1).copy())
            return [np.moveaxis(y, -1, 1)]

        truths = [truth(files.on_torch(module), port, with_height(x.shape, n)) for n in HEIGHTS]
        record(
            folder,
            name,
            [path.name, "--against", source.name, "-b", "litert", "height"],
            HEIGHTS,
            truths,
        )


def from_the_makers(folder: Path, real: Path) -> None:
    """`real` has the unpacked wheels. The source is the file on its own library, unoptimised."""
    for name, side, targets in [
        ("face_detection_short_range", 128, "litert openvino"),
        ("palm_detection_lite", 192, "litert"),
        ("selfie_segmentation", 256, "litert"),
        ("hand_landmark_lite", 224, "litert openvino"),
    ]:
        path, sizes = next(real.rglob(f"{name}.tflite")), range(side, side + 33, 16)
        for target in targets.split():
            port = files.on_litert(path) if target == "litert" else files.on_openvino(path)
            # Only XNNPACK has one of that model's ops.
            source = files.on_litert(path, own_kernels=name != "selfie_segmentation")
            truths = [truth(source, port, [1, n, side, 3]) for n in sizes]
            record(folder, f"{name}_{target}", [path, "-b", target, "height"], sizes, truths)
    for name, height, sizes in [
        ("ch_PP-OCRv4_det_infer", 96, range(96, 129, 16)),
        ("ch_PP-OCRv4_rec_infer", 48, range(160, 193, 16)),
        ("ch_ppocr_mobile_v2.0_cls_infer", 48, range(160, 193, 16)),
    ]:
        path = next(real.rglob(f"{name}.onnx"))
        original = next(real.rglob(f"{name.replace('v2.0', 'v2')}/inference.pdmodel"))
        for target, engine in (
            ("onnxruntime", files.on_onnxruntime),
            ("openvino", files.on_openvino),
        ):
            truths = [
                truth(files.on_paddle(original), engine(path), [1, 3, height, n]) for n in sizes
            ]
            given = ["--shape", f"x=1,3,{height},{sizes[0]}", "--against", original, "-b", target]
            record(folder, f"{name}_{target}", [path, *given, "width"], sizes, truths)
