"""What the native backends share: they describe themselves in JSON, and may be channels last."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from poolcheck.adapters import declared
from poolcheck.adapters.base import Adapter
from poolcheck.cases.space import Space
from poolcheck.errors import UsageError, choose
from poolcheck.result import Array
from poolcheck.storage.files import json_values, located


class Described(Adapter):
    guards_itself = True  # The kernel runs in another process, which Python's guards do not reach.

    def describe(self, text: str, folder: Path, flags: Sequence[str] = ()) -> str:
        """Take in its description, and return its version. `flags` are further keys."""
        flags = ["channels_last", *flags]
        with located("its description"):
            values = [value for _, value in json_values(text)]
            if len(values) != 1 or not isinstance(values[0], dict):
                raise UsageError(f"expected one JSON object, got {text!r:.80}")
            keys = [*declared.KEYS, *flags]
            said = {choose("key", key, keys): value for key, value in values[0].items()}
            version = declared.declare(self, said, folder)
            self.interface = {
                **{key: declared.flag(said, key) for key in flags},
                "alignment": self.alignment,
                "overread": self.overread,
                "rejects_by_abort": self.rejects_by_abort,
            }
        self.native_bfloat16 = "bfloat16" in self.supports.get("dtype", ["bfloat16"])
        return version

    @property
    def channels_last(self) -> bool:
        return bool(self.interface.get("channels_last"))

    def offer(self) -> Space:
        return super().offer() & Space.of({"unbatched": [False]})

    def stored(self, array: Array) -> Array:
        """A view of [N, C, *spatial] whose axes are in the order of its buffers."""
        return array.transpose(0, *range(2, array.ndim), 1) if self.channels_last else array

    def stored_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (shape[0], *shape[2:], shape[1]) if self.channels_last else tuple(shape)

    def channels_first(self, stored: Array) -> Array:
        last = stored.ndim - 1
        return stored.transpose(0, last, *range(1, last)) if self.channels_last else stored
