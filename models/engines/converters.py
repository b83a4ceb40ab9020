"""A whole model through a converter at one size, and then on the converter's runtime."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poolcheck.models.engines.engine import Engine
from poolcheck.models.engines.ncnn import Ncnn
from poolcheck.models.engines.onnx import OnnxRuntime
from poolcheck.result import Array


class _Converter(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        self.path, self.options = path, options
        self.source: Any = None
        if path.suffix.lower() == ".pt2":
            from poolcheck.models.engines.torch import Torch

            self.source = Torch(path, {})
        self._converted: tuple[object, Any] = (), None

    def converted(self, feeds: Mapping[str, Array]) -> Any:
        shapes = [x.shape for x in feeds.values()]
        if self._converted[0] != shapes:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                self._converted = shapes, self.convert(feeds, Path(folder))
        return self._converted[1]

    def convert(self, feeds: Mapping[str, Array], folder: Path) -> Any:
        raise NotImplementedError


class Pnnx(_Converter):
    def convert(self, feeds: Mapping[str, Array], folder: Path) -> Any:
        import pnnx

        # pnnx writes beside its input, so that is never the user's own file.
        if self.source:
            import torch

            examples = self.source.examples(feeds)
            torch.jit.trace(self.source.module, examples, check_trace=False).save(folder / "m.pt")
            command = ["m.pt"]
        else:
            shutil.copy(self.path, folder / "m.onnx")
            self._copy_weights(folder)
            shapes = ",".join(str(list(x.shape)).replace(" ", "") for x in feeds.values())
            command = ["m.onnx", f"inputshape={shapes}"]
        done = subprocess.run(
            [pnnx.EXEC_PATH, *command, "fp16=0"], cwd=folder, capture_output=True, errors="replace"
        )
        if done.returncode:
            last = done.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(f"pnnx ends with status {done.returncode}: {last}")
        usage = (folder / "m_ncnn.py").read_text(errors="replace")
        found = re.findall(r"(\w+)\.numpy\(.*?batch_index=(\d+)", usage)
        layouts = {blob: {"batch_index": int(axis)} for blob, axis in found}
        return Ncnn(folder / "m.ncnn.param", {}), layouts

    def _copy_weights(self, folder: Path) -> None:
        import onnx

        stored = onnx.load(self.path, format="protobuf", load_external_data=False).graph.initializer
        if any(tensor.external_data for tensor in stored):
            onnx.save(onnx.load(self.path, format="protobuf"), folder / "m.onnx")

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        net, layouts = self.converted(feeds)
        given = {f"in{n}": (x, layouts.get(f"in{n}", {})) for n, x in enumerate(feeds.values())}
        found = net.extracted(given, layouts)
        self.input_kinds = "f" * len(feeds)
        return {name: found[name] for name in sorted(found, key=lambda name: (len(name), name))}


class TorchOnnx(_Converter):
    def convert(self, feeds: Mapping[str, Array], folder: Path) -> Any:
        import torch

        torch.onnx.export(
            self.source.module,
            self.source.examples(feeds),
            str(folder / "m.onnx"),
            input_names=list(feeds),
            opset_version=int(self.options["opset"]),
            dynamo=self.options["exporter"] == "dynamo",
        )
        return OnnxRuntime(folder / "m.onnx", {})

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        session: OnnxRuntime = self.converted(feeds)
        session.input_kinds = ""
        found = session.run(feeds)
        self.input_kinds = session.input_kinds
        return found
