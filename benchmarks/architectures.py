"""Real architectures with random weights, exported both ways and given to `poolcheck model`.

    python benchmarks/architectures.py export FOLDER [NAME]...
    python benchmarks/architectures.py check FOLDER [OPTION]...

`export` needs torchvision, timm and onnxscript.
`check` holds each report against the file itself: every pooling node must be listed, with the
shape that onnxruntime gives it when it runs the whole network.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# By name, the side of the input.
TORCHVISION = {
    "squeezenet1_0": 96,
    "squeezenet1_1": 96,
    "googlenet": 96,
    "inception_v3": 107,
    "alexnet": 224,
    "vgg11": 224,
    "resnet18": 64,
    "shufflenet_v2_x0_5": 64,
    "mobilenet_v3_small": 64,
    "mnasnet0_5": 64,
    "regnet_y_400mf": 64,
    "densenet121": 64,
}
TIMM = {
    **dict.fromkeys(("resnet10t", "resnet18d", "seresnet18", "legacy_seresnet18"), 72),
    **dict.fromkeys(("resnest14d", "skresnet18", "resnetblur18", "ecaresnet26t", "dla34"), 64),
    **dict.fromkeys(("ese_vovnet19b_dw", "selecsls42", "hgnetv2_b0", "lcnet_035"), 64),
    **dict.fromkeys(("poolformer_s12", "convnext_atto", "tf_mobilenetv3_small_minimal_100"), 64),
    **dict.fromkeys(
        ("legacy_xception", "test_nfnet", "test_byobnet", "repvgg_a0", "mobilenetv3_small_050"), 72
    ),
    **dict.fromkeys(("resnetv2_50x1_bit", "pnasnet5large", "nasnetalarge"), 75),
}
OTHERS = {"yolo_spp": (3, 64, 64), "psp_head": (3, 60, 60), "m5": (1, 8000), "c3d": (3, 8, 28, 28)}


def network(name: str) -> tuple[Any, tuple[int, ...]]:
    import timm
    import torchvision

    if name in TORCHVISION:
        inception = name in ("googlenet", "inception_v3")
        options = {"init_weights": False, "aux_logits": False} if inception else {}
        return torchvision.models.get_model(name, **options), (3, *[TORCHVISION[name]] * 2)
    if name in TIMM:
        return timm.create_model(name), (3, TIMM[name], TIMM[name])
    return _other(name), OTHERS[name]


def _other(name: str) -> Any:
    import torch
    from torch import nn

    class Pyramid(nn.Module):
        def __init__(self, *branches: Any) -> None:
            super().__init__()
            self.branches = nn.ModuleList(branches)

        def forward(self, x: Any) -> Any:
            found = [branch(x) for branch in self.branches]
            if name == "psp_head":
                found = [nn.functional.interpolate(y, x.shape[2:], mode="bilinear") for y in found]
            return torch.cat([x, *found], 1)

    if name == "yolo_spp":
        pools = [nn.MaxPool2d(k, 1, k // 2) for k in (5, 9, 13)]
        return nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.SiLU(), Pyramid(*pools))
    if name == "psp_head":
        bins = [nn.Sequential(nn.AdaptiveAvgPool2d(n), nn.Conv2d(32, 8, 1)) for n in (1, 2, 3, 6)]
        return nn.Sequential(nn.Conv2d(3, 32, 3, 2, 1), nn.ReLU(), Pyramid(*bins))
    if name == "m5":
        blocks = [(nn.Conv1d(32, 32, 3), nn.ReLU(), nn.MaxPool1d(4)) for _ in range(3)]
        layers = [layer for block in blocks for layer in block]
        return nn.Sequential(nn.Conv1d(1, 32, 80, 16), *layers, nn.AdaptiveAvgPool1d(1))
    return nn.Sequential(
        *(nn.Conv3d(3, 16, 3, padding=1), nn.ReLU(), nn.MaxPool3d((1, 2, 2))),
        *(nn.Conv3d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2)),
        *(nn.Conv3d(32, 32, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2, padding=(0, 1, 1))),
        nn.AdaptiveAvgPool3d(1),
    )


def export(folder: Path, names: list[str]) -> None:
    """The TorchScript export has a symbolic height, where that exporter can give it one."""
    import torch

    torch.set_num_threads(1)
    for name in names or (*OTHERS, *TORCHVISION, *TIMM):
        if (folder / f"{name}.dynamo.onnx").exists():
            continue
        model, shape = network(name)
        model, x = model.eval(), torch.randn(1, *shape)
        script = {"f": folder / f"{name}.script.onnx", "input_names": ["x"], "dynamo": False}
        try:
            axes = {"x": {0: "batch", 2: "height"}}
            torch.onnx.export(model, (x,), **script, opset_version=17, dynamic_axes=axes)
        except torch.onnx.errors.SymbolicValueError:
            torch.onnx.export(model, (x,), **script, opset_version=17)
        program = torch.export.export(model, (x,))
        torch.export.save(program, folder / f"{name}.pt2")
        torch.onnx.export(program, f=folder / f"{name}.dynamo.onnx", verbose=False)
        print(name, flush=True)


def real_shapes(path: Path, shape: tuple[int, ...]) -> dict[str, list[int]]:
    """By node, the input of each pool and mean, from a run of the whole network."""
    import numpy as np
    import onnx
    import onnxruntime

    model = onnx.load(path, load_external_data=False)
    pools = [n for n in model.graph.node if "Pool" in n.op_type or "Reduce" in n.op_type]
    read = list(dict.fromkeys(node.input[0] for node in pools))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in read)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    folder_key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(folder_key, str(path.parent))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    found = session.run(read, {session.get_inputs()[0].name: np.zeros(shape, np.float32)})
    shapes = {name: list(array.shape) for name, array in zip(read, found, strict=True)}
    # A reduction is a pool if it leaves one cell a plane.
    axes = {t.name: t for t in model.graph.initializer if t.data_type == onnx.TensorProto.INT64}

    def is_pool(node: Any) -> bool:
        listed = [a.ints for a in node.attribute if a.name == "axes"]
        listed += [onnx.numpy_helper.to_array(axes[n]) for n in node.input[1:] if n in axes]
        rank = len(shapes[node.input[0]])
        whole = any({int(a) % rank for a in each} == {*range(2, rank)} for each in listed)
        return "Pool" in node.op_type or (whole and node.op_type in ("ReduceMean", "ReduceMax"))

    return {node.name: shapes[node.input[0]] for node in pools if is_pool(node)}


def check(folder: Path, options: list[str]) -> int:
    import onnx

    totals: Counter[str] = Counter()
    sides = {name: (3, side, side) for name, side in (TORCHVISION | TIMM).items()}
    for path in sorted(folder.glob("*.onnx")):
        name = path.name.partition(".")[0]
        shape = (1, *(OTHERS | sides)[name])
        height = onnx.load(path, load_external_data=False).graph.input[0].type.tensor_type.shape
        flags = ["--dim", f"height={shape[2]}"] if height.dim[2].dim_param else []
        flags += ["--against", str(folder / f"{name}.pt2"), *options]
        with tempfile.TemporaryDirectory() as scratch:
            saved, start = Path(scratch, "report.json"), time.monotonic()
            command = [sys.executable, "-m", "poolcheck", "model", str(path), "--json", str(saved)]
            done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
            seconds = time.monotonic() - start
            nodes = json.loads(saved.read_text())["nodes"] if saved.exists() else []
        listed = {node["name"]: node["input_shape"] for node in nodes}
        missed = [key for key, real in real_shapes(path, shape).items() if listed.get(key) != real]
        totals.update(node["status"] for node in nodes)
        totals.update(f"{spec} {o}" for node in nodes for spec, o in node["outcomes"].items())
        totals.update(files=1, errors=int(done.returncode > 1), missed=len(missed))
        totals.update(changed=sum(bool(node["changed"]) for node in nodes))
        last = (done.stdout if done.returncode < 2 else done.stderr).strip().rpartition("\n")[2]
        print(
            f"{path.name:46} exit {done.returncode} {seconds:5.1f} s  {last}", *missed, flush=True
        )
    print(dict(sorted(totals.items())))
    return int(bool(totals["errors"] or totals["missed"]))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", place, *rest]:
            export(Path(place), rest)
        case ["check", place, *rest]:
            sys.exit(check(Path(place), rest))
        case _:
            sys.exit(__doc__)
