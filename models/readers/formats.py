"""Which reader a file needs, or what else the file is."""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path

from poolcheck.errors import UsageError
from poolcheck.models.readers.pools import Reader

# By suffix: the module, the reader, and the extra that installs what it needs.
_READERS = {
    ".onnx": ("onnx_reader", "OnnxReader", "onnx"),
    ".pt2": ("pt2_reader", "Pt2Reader", "torch"),
    ".param": ("ncnn_reader", "NcnnReader", "ncnn"),
    ".tflite": ("tflite_reader", "TfliteReader", "litert"),
    ".xml": ("openvino_reader", "OpenVinoReader", "openvino"),
    ".json": ("paddle_reader", "PaddleReader", "paddle"),
    ".pdmodel": ("paddle_reader", "PaddleReader", "paddle"),
}
_TO_PT2 = "Save the network as .pt2, with torch.export.export and .save"
_TO_TFLITE = "Convert it to .tflite or .onnx"
_SOURCE = "Give the model that it was made from"
_OTHERS = {
    ".pt .pth .ckpt .ptl .torchscript": f"a torch checkpoint or TorchScript module. {_TO_PT2}",
    ".pte": f"an ExecuTorch program. {_SOURCE}",
    ".safetensors .gguf .npz .npy": "weights, with no graph that poolcheck reads",
    ".h5 .hdf5 .keras": f"a Keras model. {_TO_TFLITE}",
    ".pb .pbtxt": f"a TensorFlow graph. {_TO_TFLITE}",
    ".task": "a MediaPipe bundle. Unzip it, and give a .tflite from it",
    ".ort": "in onnxruntime's own format. Give the .onnx that it was made from",
    ".mlmodel .mlpackage .mlmodelc": f"a Core ML model. {_SOURCE}",
    ".engine .plan .trt": f"a TensorRT engine. {_SOURCE}",
    ".mnn": f"an MNN model. {_SOURCE}",
    ".rknn": f"an RKNN model. {_SOURCE}",
    ".dlc": f"a Qualcomm DLC model. {_SOURCE}",
    ".nb": f"a Paddle Lite model. {_SOURCE}",
    ".caffemodel .prototxt": "a Caffe model. Convert it to .onnx",
    ".weights .cfg": "a Darknet model. Convert it to .onnx",
    ".bin": "weights. Give the .param or the .xml that goes with it",
    ".data .onnx_data": "weights. Give the .onnx that goes with it",
    ".pdiparams .pdparams": "Paddle's weights. Give the .json of the inference model",
}
_OTHER_SUFFIXES = {
    suffix: what for suffixes, what in _OTHERS.items() for suffix in suffixes.split()
}
# By what a file starts with, whatever it is called.
_STARTS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model. `git lfs pull` fetches that",
    rb"(?i)\s*<(!doctype html|html)": "a web page, not the model. Download the raw file",
    rb"\x89HDF": _OTHER_SUFFIXES[".h5"],
    rb"GGUF": _OTHER_SUFFIXES[".gguf"],
    rb"(?s).{4}ORTM": _OTHER_SUFFIXES[".ort"],
    rb"\x1f\x8b": "compressed with gzip. Unpack it",
}
_OURS = {rb"(?s).{4}TFL3": ".tflite", rb"7767517\s": ".param", rb"PK\x03\x04": ".pt2"}
_HEAD = 4096


def reader_for(path: Path) -> Reader:
    suffix = _suffix(path)
    module, name, extra = _READERS[suffix]
    try:
        return getattr(import_module(f"{__package__}.{module}"), name)(path)  # type: ignore[no-any-return]
    except ImportError as error:
        hint = f"in a poolcheck checkout, pip install '.[{extra}]'"
        raise UsageError(f"reading a {suffix} model needs {error.name}: {hint}") from None


def _suffix(path: Path) -> str:
    """A file that is nothing else is tried as ONNX, which has no signature."""
    suffix = path.suffix.lower()
    if path.is_dir():
        if (path / "saved_model.pb").exists():
            raise UsageError(f"it is a TensorFlow SavedModel. {_TO_TFLITE}")
        raise UsageError(f"it is {_OTHER_SUFFIXES.get(suffix, 'a folder, not a file')}")
    if path.exists() and not path.is_file():
        raise UsageError("it is not a file")
    with path.open("rb") as file:
        head = file.read(_HEAD)
    for pattern, what in _STARTS.items():
        if re.match(pattern, head):
            raise UsageError(f"it is {what}")
    # ONNX's own test data is called .pb too. A model's first field is its IR version.
    if suffix in _OTHER_SUFFIXES and not (
        suffix == ".pb" and re.match(rb"\x08[\x03-\x1f]\x12", head)
    ):
        raise UsageError(f"it is {_OTHER_SUFFIXES[suffix]}")
    for pattern, own in _OURS.items():
        if re.match(pattern, head) and own != suffix:
            what = "a zip archive, perhaps a" if own == ".pt2" else "a"
            raise UsageError(f"it is {what} {own} model under another name. Rename it")
    if suffix == ".json" and b'"pir"' not in head:
        raise UsageError(
            "not a Paddle inference model, which is the one .json that poolcheck reads"
        )
    return suffix if suffix in _READERS else ".onnx"
