"""What the schemas of all stored formats share: lenient names, and errors that name the field."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError, model_validator

from poolcheck.errors import UsageError, choose

Parsed = TypeVar("Parsed")


def one_of(what: str, choices: Iterable[str]) -> BeforeValidator:
    return BeforeValidator(lambda given: choose(what, given, choices))


def as_list(given: object) -> object:
    return given if isinstance(given, list | tuple) else [given]


class Typed(BaseModel):
    """An object that people type: field names in any letter case, and null for a default."""

    @model_validator(mode="before")
    @classmethod
    def _name_fields(cls, given: object) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise UsageError(f"expected an object with fields, got {str(given)[:40]!r}")
        fields = {choose("field", key, cls.model_fields): value for key, value in given.items()}
        if len(fields) < len(given):
            raise UsageError("a field is given twice, in different letter case")
        return {name: value for name, value in fields.items() if value is not None}


def validated(schema: TypeAdapter[Parsed], given: object) -> Parsed:
    try:
        return schema.validate_python(given)
    except ValidationError as errors:
        first = errors.errors()[0]
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in first["loc"])
        if first["type"] == "value_error":
            message = str(first["ctx"]["error"])
        elif first["type"] == "missing":
            message = "this field is required"
        else:
            message = f"{first['msg'].replace('Input should', 'should')}, "
            message += f"got {first['input']!r:.40}"
        raise UsageError(f"{path.lstrip('.')}: {message}" if path else message) from None


def check_format(document: Mapping[str, Any], newest: int) -> None:
    version = next((v for k, v in document.items() if str(k).strip().lower() == "format"), newest)
    if type(version) is not int or version < 1:
        raise UsageError(f"format: expected a version number, got {version!r:.40}")
    if version > newest:
        raise UsageError(
            f"format: version {version} is newer than this poolcheck reads (up to {newest}). "
            "Upgrade poolcheck"
        )
