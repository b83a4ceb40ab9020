"""The backends that have a name, and whether each is installed."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata, util

from poolcheck import __version__
from poolcheck.adapters.base import Adapter
from poolcheck.adapters.user import load_object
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
    "tvm": "poolcheck.adapters.routes.ready_made:Tvm",
    "iree": "poolcheck.adapters.routes.ready_made:Iree",
    "executorch": "poolcheck.adapters.routes.ready_made:ExecuTorch",
    "opencv": "poolcheck.adapters.routes.ready_made:OpenCv",
    "onnx": "poolcheck.adapters.routes.onnx_run:OnnxRun",
}
# By backend and option, the adapter that takes a user's function from that option.
ROUTES = {
    "onnx": {
        "run": BUILT_IN["onnx"],
        "optimize": "poolcheck.adapters.routes.onnx_optimize:OnnxOptimize",
    },
    "torch": {"through": "poolcheck.adapters.routes.torch_through:TorchThrough"},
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
    try:
        found = load_object(home)
    except Exception as error:  # A plug-in's file is a user's code, and may raise anything.
        raise UsageError(f"{home} cannot be imported: {type(error).__name__}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Adapter)):
        raise UsageError(f"{home} is not a subclass of Adapter")
    if missing := sorted(found.__abstractmethods__):
        raise UsageError(f"{found.__name__} must define {', '.join(missing)}")
    return found


def is_installed(name: str) -> bool:
    return all(map(_is_there, adapter_class(adapters()[name]).modules))


def _is_there(module: str) -> bool:
    try:
        spec = util.find_spec(module)
    except ModuleNotFoundError:  # The package that would hold it is missing.
        return False
    # A folder of that name in the working directory has no origin, and is no library.
    return bool(spec and spec.origin)


def installed_version(name: str) -> str:
    if not is_installed(name):
        return ""
    modules = adapter_class(adapters()[name]).modules
    return __version__ if name == "kernels" else module_version(modules[0]) if modules else "yes"


def module_version(module: str) -> str:
    """From the metadata alone, as importing a library takes seconds."""
    top = module.partition(".")[0]
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(top)
    return next((metadata.version(name) for name in _distributions().get(top, ())), "yes")


@cache
def _distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


def install_hint(name: str) -> str:
    adapter = adapter_class(adapters()[name])
    if name not in BUILT_IN:
        return f"install {', '.join(adapter.modules)}"
    return f"in a poolcheck checkout, pip install '.[{adapter.extras}]'"
