"""A whole model through a converter at one size, and then on the converter's runtime."""

from __future__ import annotations

import copy
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poolcheck.adapters.spec import parse_spec
from poolcheck.models.engines.engine import CannotTell, Engine, Job, tensors
from poolcheck.models.engines.ncnn import Ncnn
from poolcheck.result import Array


class _Converter(Engine):
    """It has `source`, the engine of a .pt2, or else `model`, an ONNX model with its weights."""

    source: Any = None

    def load(self) -> None:
        self._converted: tuple[object, Any] = (), None
        if self.job.path.suffix.lower() == ".pt2":
            from poolcheck.models.engines.torch import Torch

            self.source = Torch(Job(parse_spec("torch"), self.job.path))
        else:
            from poolcheck.models.engines.onnx_files import with_weights

            self.model = with_weights(self.job.path)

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
            (folder / "m.onnx").write_bytes(self.model.SerializeToString())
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
        return Ncnn(Job(parse_spec("ncnn"), folder / "m.ncnn.param")), layouts

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        net, layouts = self.converted(feeds)
        given = {f"in{n}": (x, layouts.get(f"in{n}", {})) for n, x in enumerate(feeds.values())}
        found = net.extracted(given, layouts)
        return {name: found[name] for name in sorted(found, key=lambda name: (len(name), name))}


class TorchOnnx(_Converter):
    def convert(self, feeds: Mapping[str, Array], folder: Path) -> Any:
        import torch

        from poolcheck.models.engines.onnx import OnnxRuntime

        torch.onnx.export(
            self.source.module,
            self.source.examples(feeds),
            str(folder / "m.onnx"),
            input_names=list(feeds),
            opset_version=int(self.adapter.chosen["opset"]),
            dynamo=self.adapter.chosen["exporter"] == "dynamo",
        )
        return OnnxRuntime(Job(parse_spec("onnxruntime"), folder / "m.onnx"))

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        return dict(self.converted(feeds).run(feeds))


class Route(_Converter):
    """A backend whose adapter takes a whole model itself, such as `onnx@run=` or `tvm`."""

    def load(self) -> None:
        super().load()
        if self.job.spec.runs_users_code:
            sys.path.insert(0, str(Path.cwd()))
        self.adapter.load(lambda _: None)

    def _arrays(self, feeds: Mapping[str, Array]) -> list[Array]:
        if self.source:
            return [x.numpy() for x in self.source.examples(feeds)]
        from poolcheck.models.engines.onnx import typed

        return list(typed(self.model, feeds).values())

    def convert(self, feeds: Mapping[str, Array], folder: Path) -> Any:
        # An optimiser may change the model in place, so it gets a copy.
        model = self.source.traced(feeds) if self.source else copy.deepcopy(self.model)
        return self.adapter.whole(model, self._arrays(feeds))

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        try:
            return tensors("output", list(self.converted(feeds)(self._arrays(feeds))))
        except NotImplementedError as error:  # That is how a user's backend declines.
            raise CannotTell(f"it declines the model: {error}") from None
