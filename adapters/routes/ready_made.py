"""TVM, IREE, OpenCV and ExecuTorch. Each is one short function, in a file beside this one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from poolcheck.adapters import torch_call
from poolcheck.adapters.base import Option
from poolcheck.adapters.onnx_graph import OnnxAdapter
from poolcheck.adapters.routes.onnx_run import OnnxRun
from poolcheck.adapters.routes.torch_through import TorchThrough

_HERE = Path(__file__).parent


class Tvm(OnnxRun):
    modules, extras, ready_made = ("tvm", "onnx"), "tvm", f"{_HERE / 'on_tvm.py'}:run"
    options = OnnxAdapter.options
    milliseconds, batch = 120, 16


class Iree(OnnxRun):
    modules = ("iree.compiler", "iree.runtime", "onnx")
    extras, ready_made = "iree", f"{_HERE / 'on_iree.py'}:run"
    options = OnnxAdapter.options
    milliseconds, batch = 150, 32


class OpenCv(OnnxRun):
    modules, extras, ready_made = ("cv2", "onnx"), "opencv", f"{_HERE / 'on_opencv.py'}:run"
    options = OnnxAdapter.options
    milliseconds = 1


class ExecuTorch(TorchThrough):
    modules = ("executorch.runtime", "torch")
    extras, ready_made = "executorch", f"{_HERE / 'on_executorch.py'}:through"
    options: ClassVar[Mapping[str, Option]] = {"api": torch_call.API}
    lacks: Mapping[str, Sequence[str]] = {
        **TorchThrough.lacks,
        "ExecuTorch has no 3D pools": ["3D", "not global_avg"],
        "ExecuTorch has no adaptive maximum": ["adaptive_max or global_max"],
    }
    no_kernel = r"is not in Core ATen opset|Failed to load method \w+, error: 0x:?14\b"
    milliseconds, batch = 150, 64
