"""What a user's backend says about itself, as attributes in Python or as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from poolcheck.adapters.base import Adapter
from poolcheck.dialect import dialect_of
from poolcheck.errors import UsageError
from poolcheck.files import located
from poolcheck.space import Space

KEYS = (
    *("supports", "dialect", "version", "milliseconds"),
    *("requires", "limit", "alignment", "overread", "rejects_by_abort"),
)
_PAGE = 4096  # Buffers lie within pages, so none is aligned further.
_MOST_OVERREAD = 2**20


def declare(adapter: Adapter, said: Mapping[str, Any], folder: Path) -> str:
    """Check it, set it on the adapter, and return the version. `folder` is the backend's own."""
    with located("supports"):
        adapter.supports = Space.of(said.get("supports", {})).values
    with located("requires"):
        adapter.requires = Space.required_terms(said.get("requires", ()))
    if said.get("limit") is not None:
        adapter.limit = _whole("limit", said["limit"], 1, 2**63 - 1)
    adapter.overread = _whole("overread", said.get("overread", 0), 0, _MOST_OVERREAD)
    if "alignment" in said:
        adapter.alignment = _whole("alignment", said["alignment"], 1, _PAGE)
        if adapter.alignment.bit_count() > 1:
            raise UsageError(f"alignment: expected a power of two, got {adapter.alignment}")
    adapter.rejects_by_abort = flag(said, "rejects_by_abort")
    milliseconds = said.get("milliseconds", adapter.milliseconds)
    if not isinstance(milliseconds, Real) or not float(milliseconds) > 0:
        raise UsageError(f"milliseconds: expected a number above 0, got {milliseconds!r:.40}")
    adapter.milliseconds = float(milliseconds)
    adapter.dialect = dialect_of(_beside(said.get("dialect", "portable"), folder))
    return str(said.get("version", ""))


def flag(said: Mapping[str, Any], key: str) -> bool:
    if (value := said.get(key, False)) not in (True, False):
        raise UsageError(f"{key}: expected true or false, got {value!r:.40}")
    return bool(value)


def _whole(key: str, value: object, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise UsageError(
            f"{key}: expected a whole number from {least} to {most:,}, got {value!r:.40}"
        )
    return int(value)


def _beside(dialect: Any, folder: Path) -> Any:
    """A dialect file may be named from the backend's own folder."""
    near = folder / str(dialect)
    is_near = str(dialect).endswith(".toml") and not Path(dialect).exists() and near.exists()
    return near if is_near else dialect
