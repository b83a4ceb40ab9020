"""TensorFlow's eager pools and reductions."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from poolcheck.adapters.base import SEVERAL_THREADS, THREADS, Adapter, Option
from poolcheck.adapters.call import Call, sizes
from poolcheck.adapters.program import Program, keywords, lines
from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.mismatched_tensors import handed_shape
from poolcheck.errors import UsageError
from poolcheck.result import Array

_LACKS = {
    "TensorFlow has no ceil mode": ["ceil mode"],
    "TensorFlow has no SAME_LOWER": ["SAME_LOWER"],
    "TensorFlow has no divisor_override": ["divisor_override"],
    "TensorFlow has no unbatched input": ["unbatched"],
    "TensorFlow never counts padding": ["pads counted", "SAME"],
    "TensorFlow takes either pads or auto_pad": ["pads together with auto_pad"],
    "only a plain 1D or 2D maximum takes explicit pads": [
        "explicit pads",
        "avg or 3D or indices or dilation or quantized",
    ],
    "tf.nn.pool dilates only with VALID and a stride of 1": ["dilation", "SAME or stride above 1"],
    "only a plain 2D maximum has indices": [
        "indices",
        "global_max or 1D or 3D or dilation or quantized",
    ],
    "the quantised pools are 2D, and keep the input's range": [
        "quantized",
        "global_max or global_avg or 1D or 3D or dilation or requantized",
    ],
    "only the plain 2D and 3D pools have a backward op": [
        "mismatched gradient or mismatched indices",
        "global_max or global_avg or 1D or dilation",
    ],
    "only the backward op of a 2D maximum without explicit pads takes indices": [
        "mismatched indices",
        "3D or explicit pads",
    ],
}
_FORMATS = ("NWC", "NHWC", "NDHWC")


class TensorFlow(Adapter):
    modules = ("tensorflow",)
    extras = "tensorflow"
    options: ClassVar[Mapping[str, Option]] = {
        "device": Option("cpu"),
        "onednn": Option("off", ("off", "on")),
        "threads": THREADS,
    }
    option_sets = ("threads=1", "onednn=on")
    dialect = "tensorflow"
    supports: Mapping[str, Any] = {
        "op": ["max", "avg", "global_max", "global_avg"],
        "quantization": [False, True],
        "mismatch": [False, True],
    }
    lacks = _LACKS
    has_backward = native_bfloat16 = True
    spellings = ("scalars", "defaults_spelled")
    milliseconds = 1.5
    no_kernel = r"Could not (find device for node|satisfy device spec)|Value for attr 'T' of"
    spoiled = Adapter.spoiled + "|CUDA_ERROR_(ILLEGAL|MISALIGNED|ASSERT|LAUNCH_FAILED)"

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.device = self.chosen["device"].upper()
        self.forks = self.device == "CPU"
        if self.chosen["onednn"] == "on" and not self.device.startswith("CPU"):
            raise UsageError("onednn=on needs device=cpu")
        self.setup = lines(
            "import os",
            # Left alone, it would go by the CPU's model.
            f"os.environ['TF_ENABLE_ONEDNN_OPTS'] = '{int(self.chosen['onednn'] == 'on')}'",
            "import tensorflow as tf",
            # Or the CPU's answers would be taken for the device's.
            not self.forks and "tf.config.set_soft_device_placement(False)",
        )

    def load(self, say: Callable[[str], None]) -> str:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Workers share the device.
        exec(self.setup, self.names)
        tf = self.names["tf"]
        # It has one pool for good, and judges for itself which cases are worth splitting.
        threads = self.chosen["threads"].replace("auto", str(SEVERAL_THREADS))
        tf.config.threading.set_intra_op_parallelism_threads(int(threads))
        tf.config.threading.set_inter_op_parallelism_threads(1)
        kind, _, number = self.device.partition(":")
        if self.device != "CPU":
            count = len(tf.config.list_physical_devices(kind))
            if (number or "0") not in map(str, range(count)):
                raise UsageError(f"device {self.device} is not available to this TensorFlow")
        return str(tf.__version__)

    def numbering(self, case: Case) -> Array:
        """Channels last, and anew in each sample."""
        batch, channels, *sides = case.input_shape
        sample = np.arange(case.cells // max(batch, 1) if batch else 0)
        return np.moveaxis(np.resize(sample, (batch, *sides, channels)), -1, 1)

    def sentence(self, error: str) -> str:
        error = re.sub(r"\{\{\w+ \S+\}\} ?| \[Op:\w+\].*", "", error)
        return re.sub(r"^(Top|Bottom|Left|Right) padding", "Padding", error)

    def program(self, case: Case) -> Program:
        if case.mismatch:
            return self._mismatched_backward(case)
        call = _quantized_call(case) if case.quantization else _call(case)
        outputs, tensor = "out, chosen" if case.return_indices else "out", "np.moveaxis(x, 1, -1)"
        if case.quantization:
            outputs, tensor = "out, _, _", f"{tensor}, tf.q{case.dtype}"
        contexts = [f"tf.device({self.device!r})"]
        if case.gradient:
            contexts.append("tf.GradientTape() as tape")
        return Program(
            prepare=f"t = tf.constant({tensor})",
            call=lines(
                f"with {', '.join(contexts)}:",
                case.gradient and "    tape.watch(t)",
                f"    {outputs} = {call.on('input=t' if case.quantization else 't')}",
                "y = np.moveaxis(out.numpy(), -1, 1)",
            ),
            backward=lines(
                "g = np.moveaxis(upstream(y.shape), 1, -1).astype(x.dtype)",
                f"with {contexts[0]}:",
                "    grad = tape.gradient(out, t, tf.constant(g))",
            )
            if case.gradient
            else "",
            read=lines(
                case.return_indices and "indices = np.moveaxis(chosen.numpy(), -1, 1)",
                case.gradient and "gradient = np.moveaxis(grad.numpy(), -1, 1)",
            ),
            values=call.values,
        )

    def _mismatched_backward(self, case: Case) -> Program:
        """A tape would check the shapes itself, so the op is called directly."""
        assert case.mismatch

        def channels_last(shape: tuple[int, ...]) -> list[int]:
            return [shape[0], *shape[2:], shape[1]]

        padding = _padding(case)
        values: dict[str, Any] = {"ksize": [1, *case.kernel, 1], "strides": [1, *case.stride, 1]}
        values["padding"] = padding if isinstance(padding, str) else "EXPLICIT"
        if not isinstance(padding, str):
            values["explicit_paddings"] = [pad for pair in padding for pad in pair]
        stem = f"{case.op.title()}Pool{'3D' if case.rank == 3 else ''}Grad"
        if not case.is_max:
            op, tensors, made = stem, "orig_input_shape=t.shape, grad=g", ""
        elif case.mismatch.tensor == "indices":  # Index 0 lies in every sample.
            op, tensors = "MaxPoolGradWithArgmax", "input=t, grad=g, argmax=chosen"
            made = f"chosen = tf.zeros({channels_last(handed_shape(case, 'indices'))}, tf.int64)"
        else:
            op, tensors = stem, "orig_input=t, orig_output=out, grad=g"
            made = f"out = tf.zeros({channels_last(handed_shape(case, 'indices'))}, t.dtype)"
        return Program(
            prepare=lines(
                "t = tf.constant(np.moveaxis(x, 1, -1))",
                f"g = tf.ones({channels_last(handed_shape(case, 'gradient'))}, t.dtype)",
                made,
            ),
            call=lines(
                f"with tf.device({self.device!r}):",
                f"    grad = tf.raw_ops.{op}({', '.join([tensors, *keywords(values)])})",
            ),
            read="y = indices = gradient = np.moveaxis(grad.numpy(), -1, 1)",
            values=values,
        )


def _padding(case: Case) -> str | list[list[int]]:
    if any(case.pads):
        pairs = zip(case.pads, case.pads[case.rank :], strict=False)
        return [[0, 0], *map(list, pairs), [0, 0]]
    return "SAME" if case.auto_pad == "SAME_UPPER" else "VALID"


def _call(case: Case) -> Call:
    arguments: dict[str, Any]
    if not case.is_sliding:
        path = "tf.reduce_max" if case.is_max else "tf.reduce_mean"
        arguments = {"axis": list(range(1, case.rank + 1)), "keepdims": True}
    elif set(case.dilation) != {1}:
        path = "tf.nn.pool"
        arguments = {
            "window_shape": list(case.kernel),
            "pooling_type": case.op.upper(),
            "strides": list(case.stride),
            "dilations": list(case.dilation),
        }
    else:
        path = "tf.nn.max_pool_with_argmax" if case.return_indices else f"tf.nn.{case.op}_pool"
        arguments = {
            "ksize": sizes(case, case.kernel),
            "strides": sizes(case, case.stride),
            "padding": _padding(case),
        }
    if case.is_sliding and "defaults_spelled" in case.spelling:
        arguments["data_format"] = _FORMATS[case.rank - 1]
    return Call(path, False, keywords(arguments), arguments)


def _quantized_call(case: Case) -> Call:
    assert case.quantization
    scale, zero_point, *_ = case.quantization
    limits = inputs.RANGES[case.dtype]
    arguments = {
        "min_input": scale * (limits.lowest - zero_point),
        "max_input": scale * (limits.highest - zero_point),
        "ksize": [1, *case.kernel, 1],
        "strides": [1, *case.stride, 1],
        "padding": _padding(case),
    }
    return Call(f"tf.raw_ops.Quantized{case.op.title()}Pool", False, keywords(arguments), arguments)
