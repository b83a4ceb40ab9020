"""A .param file on ncnn, with the .bin beside it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from poolcheck.models.engines.engine import CannotTell, Engine
from poolcheck.result import Array


class Ncnn(Engine):
    def load(self) -> None:
        import ncnn

        # Its errors are only numbers, and it prints the reasons.
        self._log = Path(tempfile.mkdtemp(), "log")
        with self._log.open("w") as log:
            os.dup2(log.fileno(), 2)
        weights = self.job.path.with_suffix(".bin")
        self.net = self._net()
        if weights.exists():
            if self.net.load_model(str(weights)):
                raise RuntimeError(f"{weights.name} does not fit it: {self._first_words()}")
            return
        # An empty file serves if no layer has weights.
        Path(empty := f"{tempfile.gettempdir()}/empty.bin").touch()
        if self.net.load_model(empty):
            self.net, self.has_weights = self._net(), False
            if self.net.load_model(ncnn.DataReaderFromEmpty()):
                raise RuntimeError("ncnn refuses one of its layers")

    def _first_words(self) -> str:
        return self._log.read_text(errors="replace").partition("\n")[0][:200]

    def _net(self) -> Any:
        net = self.executed(self.adapter.net(loads=False))["net"]
        if net.load_param_mem(self.job.path.read_text(encoding="utf-8-sig")):
            raise RuntimeError(self._first_words() or "ncnn refuses the file")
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
            extractor.set_light_mode(not self.job.taps)  # That frees each blob once it is read.
            for name, (x, layout) in feeds.items():
                if x.dtype.kind != "f":
                    raise CannotTell("poolcheck gives ncnn no input of integers")
                array = np.array(x, np.float32)
                extractor.input(name, ncnn.Mat(array, **layout).clone())
            for name in *self.net.output_names(), *self.job.taps:
                status, mat = extractor.extract(name)
                if status or mat.empty():
                    raise RuntimeError(f"it gives no {name!r}, and returns status {status}")
                found[name] = np.array(mat.numpy(**layouts.get(name, {})))
        self.tapped = {name: found[name] for name in self.job.taps}
        return {name: found[name] for name in self.net.output_names()}
