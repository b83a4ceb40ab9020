"""What a user's backend says about itself, as attributes in Python or as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from poolcheck.adapters.base import Adapter
from poolcheck.cases.space import Space
from poolcheck.dialects.dialect import Dialect, dialect_of
from poolcheck.errors import UsageError
from poolcheck.storage.files import located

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
        adapter.limit = whole("limit", said["limit"], 1, 2**63 - 1)
    adapter.overread = whole("overread", said.get("overread", 0), 0, _MOST_OVERREAD)
    if "alignment" in said:
        adapter.alignment = whole("alignment", said["alignment"], 1, _PAGE)
        if adapter.alignment.bit_count() > 1:
            raise UsageError(f"alignment: expected a power of two, got {adapter.alignment}")
    adapter.rejects_by_abort = flag(said, "rejects_by_abort")
    milliseconds = said.get("milliseconds", adapter.milliseconds)
    if not isinstance(milliseconds, Real) or not float(milliseconds) > 0:
        raise UsageError(f"milliseconds: expected a number above 0, got {milliseconds!r:.40}")
    adapter.milliseconds = float(milliseconds)
    adapter.dialect = _dialect(said.get("dialect", "portable"), folder)
    return str(said.get("version", ""))


def flag(said: Mapping[str, Any], key: str) -> bool:
    if (value := said.get(key, False)) not in (True, False):
        raise UsageError(f"{key}: expected true or false, got {value!r:.40}")
    return bool(value)


def whole(key: str, value: object, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise UsageError(
            f"{key}: expected a whole number from {least} to {most:,}, got {value!r:.40}"
        )
    return int(value)


def _dialect(given: Any, folder: Path) -> Dialect:
    """A relative path starts at the backend's folder, so the rules are the same from anywhere."""
    if not str(given).strip().lower().endswith(".toml"):
        return dialect_of(given)
    path = folder / Path(str(given).strip()).expanduser()
    rules = dialect_of(path)
    # A file that gives itself no name goes by its path, which should not depend on the checkout.
    return Dialect(str(given), extends=rules) if rules.name == str(path) else rules
