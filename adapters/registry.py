"""The backends that have a name, and whether each is installed."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from importlib import import_module, metadata, util

from poolcheck import __version__
from poolcheck.adapters.base import Adapter
from poolcheck.errors import UsageError

BUILT_IN = {
    "torch": "poolcheck.adapters.torch:Torch",
    "paddle": "poolcheck.adapters.paddle:Paddle",
    "onnxruntime": "poolcheck.adapters.onnxruntime:OnnxRuntime",
    "onnx-reference": "poolcheck.adapters.onnx_reference:OnnxReference",
    "ncnn": "poolcheck.adapters.ncnn:Ncnn",
    "kernels": "poolcheck.adapters.kernels:Kernels",
    "pnnx": "poolcheck.adapters.pnnx:Pnnx",
    "torch-onnx": "poolcheck.adapters.torch_onnx:TorchOnnx",
    "paddle2onnx": "poolcheck.adapters.paddle2onnx:Paddle2Onnx",
    "openvino": "poolcheck.adapters.openvino:OpenVino",
    "tensorflow": "poolcheck.adapters.tensorflow:TensorFlow",
    "litert": "poolcheck.adapters.litert:LiteRt",
    "jax": "poolcheck.adapters.jax:Jax",
}
FRAMEWORKS = ("torch", "paddle", "onnxruntime", "onnx-reference", "ncnn", "kernels")


def _entry_points(group: str) -> dict[str, str]:
    return {p.name: f"{p.module}:{p.attr or ''}" for p in metadata.entry_points(group=group)}


def adapters() -> dict[str, str]:
    """By name, where each `Adapter` class lives: ours, and those of plug-ins."""
    return BUILT_IN | _entry_points("poolcheck.backends") | BUILT_IN


def plugged_in() -> dict[str, str]:
    """Users' backends that have a short name. Only a worker ever imports these."""
    return _entry_points("poolcheck.adapters")


@cache
def adapter_class(home: str) -> type[Adapter]:
    module, _, name = home.partition(":")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"{home} cannot be imported: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Adapter)):
        raise UsageError(f"{home} is not a subclass of Adapter")
    return found


def is_installed(name: str) -> bool:
    modules = adapter_class(adapters()[name]).modules
    # A folder of that name in the working directory has no origin, and is no library.
    return all((spec := util.find_spec(module)) and spec.origin for module in modules)


def installed_version(name: str) -> str:
    """From the metadata alone, as importing a library takes seconds."""
    if not is_installed(name):
        return ""
    if name == "kernels":
        return __version__
    module = adapter_class(adapters()[name]).modules[0]
    for distribution in module, f"{module}paddle", f"{module}-cpu":
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(distribution)
    return "yes"


def install_hint(name: str) -> str:
    adapter = adapter_class(adapters()[name])
    if name not in BUILT_IN:
        return f"install {', '.join(adapter.modules)}"
    return f"in a poolcheck checkout, pip install '.[{adapter.extras}]'"
