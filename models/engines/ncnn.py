"""A .param file on ncnn, with the .bin beside it."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.models.child import first_words
from poolcheck.models.engines.engine import Engine
from poolcheck.result import Array


class Ncnn(Engine):
    def __init__(self, path: Path, options: Mapping[str, str]) -> None:
        import ncnn

        self.path, self.options, weights = path, options, path.with_suffix(".bin")
        self.net = self._net()
        if weights.exists():
            if self.net.load_model(str(weights)):
                raise RuntimeError(f"{weights.name} does not fit it: {first_words()}")
            return
        # An empty file serves if no layer has weights.
        Path(empty := f"{tempfile.gettempdir()}/empty.bin").touch()
        if self.net.load_model(empty):
            self.net, self.has_weights = self._net(), False
            if self.net.load_model(ncnn.DataReaderFromEmpty()):
                raise RuntimeError("ncnn refuses one of its layers")

    def _net(self) -> Any:
        import ncnn

        net, storage = ncnn.Net(), self.options.get("storage")
        net.opt.num_threads = 1
        net.opt.use_packing_layout = self.options.get("packing") != "off"
        net.opt.use_fp16_packed = net.opt.use_fp16_storage = storage == "fp16"
        net.opt.use_fp16_arithmetic = storage == "fp16" and "fp16_arithmetic" not in self.options
        net.opt.use_bf16_storage = storage == "bf16"
        if net.load_param_mem(self.path.read_text(encoding="utf-8-sig")):
            raise RuntimeError(first_words() or "ncnn refuses the file")
        return net

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        return self.extracted({name: (x, {}) for name, x in feeds.items()}, {})

    def extracted(
        self, feeds: Mapping[str, tuple[Array, dict[str, int]]], layouts: Mapping[str, Any]
    ) -> dict[str, Array]:
        """Each input and output may have keywords that say which of its axes is the batch."""
        import ncnn

        found = {}
        with self.net.create_extractor() as extractor:
            for name, (x, layout) in feeds.items():
                array = self.cast(x, np.float32)
                extractor.input(name, ncnn.Mat(array, **layout).clone())
            for name in self.net.output_names():
                status, mat = extractor.extract(name)
                if status or mat.empty():
                    raise RuntimeError(f"it gives no {name!r}, and returns status {status}")
                found[name] = np.array(mat.numpy(**layouts.get(name, {})))
        return found
