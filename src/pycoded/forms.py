"""What a tool source may ask of the user: a form, described by a flat JSON schema, or a visit to a link."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from pycoded.errors import PycodedError

MAX_FIELDS = 100
MAX_OPTIONS = 1000
MAX_FORM_CHARACTERS = 200_000

Value = str | int | float | bool | list[str]
Answer = dict[str, Value] | Literal["decline", "cancel"]
_TYPES: dict[str, Any] = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list}
_FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    "email": ("an email address", re.compile(r"[^@\s]+@[^@\s]+").fullmatch),
    "uri": ("a URL", re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:\S+").fullmatch),
    "date": ("a date such as 2030-12-31", lambda text: date.fromisoformat(text).isoformat() == text),
    "date-time": (
        "a time such as 2030-12-31T09:30:00Z",
        lambda text: "T" in text and datetime.fromisoformat(text).tzinfo,
    ),
}
_LIMITS = {"string": ("minLength", "maxLength"), "array": ("minItems", "maxItems")}


class Field(Struct, frozen=True):
    name: str
    label: str
    description: str = ""
    kind: str = "string"  # a JSON type; an array holds some of the options
    is_required: bool = False
    options: Mapping[Any, str] = field(default_factory=dict)  # each value, with its label
    format: str = ""
    least: float | None = None  # of a number, a text's length or an array's
    most: float | None = None
    default: Value | None = None

    @property
    def expected(self) -> str:
        """What it takes, as in "a whole number, at least 1"."""
        nouns = {"integer": "a whole number", "number": "a number", "array": "any of these"}
        noun = _FORMATS[self.format][0] if self.format else nouns.get(self.kind, "text")
        limits = (("at least", self.least), ("at most", self.most))
        bounds = " and ".join(f"{words} {limit:,}" for words, limit in limits if limit is not None)
        return f"{noun}, {bounds}{' characters' * (self.kind == 'string')}" if bounds else noun

    def read(self, typed: str) -> Value:
        value: Value = typed
        if self.kind != "string":
            with suppress(ValueError):
                value = float(typed)
                value = int(typed)
        return self.checked(value)

    def checked(self, value: Value) -> Value:
        if not self.takes(value):
            raise PycodedError(f"{self.label} takes {self.expected}.")
        return value

    def takes(self, value: Any) -> bool:
        if not isinstance(value, _TYPES[self.kind]) or isinstance(value, bool) != (self.kind == "boolean"):
            return False
        members = value if isinstance(value, list) else [value]
        if self.options and not all(_is_plain(each) and each in self.options for each in members):
            return False
        size = len(value) if self.kind in _LIMITS else value
        if (self.least is not None and size < self.least) or (self.most is not None and size > self.most):
            return False
        try:
            return math.isfinite(size) and (not self.format or bool(_FORMATS[self.format][1](value)))
        except (ValueError, OverflowError):
            return False

    def shown(self, value: Value) -> str:
        members = value if isinstance(value, list) else [value]
        return ", ".join(self.options.get(each, str(each)) for each in members) or "(empty)"


class Form(Struct, frozen=True):
    asker: str
    message: str
    fields: Sequence[Field] = ()
    link: str = ""  # in place of fields

    @property
    def unanswered(self) -> str:
        """What a run with nobody to ask says as it declines."""
        question = " ".join(f"{self.message} {self.link}".split())
        return f"Declined a question from the tool source {self.asker}, as nobody is here to answer: {question}"


def limit_keys(kind: str) -> tuple[str, str]:
    """What a schema calls the least and the most of this type."""
    return _LIMITS.get(kind, ("minimum", "maximum"))


def fields_of(schema: Mapping[str, Any]) -> list[Field]:
    """An optional field that no dialog can fill is left out."""
    properties, required = _part(schema, "properties", dict) or {}, _part(schema, "required", list) or []
    if len(properties) > MAX_FIELDS:
        raise PycodedError(f"The form has over {MAX_FIELDS} fields.")
    fields = []
    for name, about in properties.items():
        if isinstance(about, dict) and (made := _field(name, about, name in required)):
            fields.append(made)
        elif name in required:
            raise PycodedError(f"The form's field {name[:100]!r} is no text, number, boolean or choice.")
    return fields


def _field(name: str, about: dict[str, Any], is_required: bool) -> Field | None:
    variants = [each for each in _part(about, "anyOf", list) or () if each != {"type": "null"}]
    if len(variants) == 1 and isinstance(variants[0], dict) and "const" not in variants[0]:  # an optional value
        about = variants[0] | about
    kind = next((each for each in _part(about, "type", list) or () if each != "null"), about.get("type", "string"))
    if not (isinstance(kind, str) and kind in _TYPES):
        return None
    options = _options(_part(about, "items", dict) or {} if kind == "array" else about)
    if kind == "array" and not (options and all(isinstance(each, str) for each in options)):
        return None
    least, most = (_part(about, key, int | float) for key in limit_keys(kind))
    made = Field(
        name,
        _part(about, "title", str) or name,
        _part(about, "description", str) or "",
        kind,
        is_required,
        {True: "Yes", False: "No"} if kind == "boolean" else options,
        shape if kind == "string" and (shape := _part(about, "format", str)) in _FORMATS else "",
        least,
        most,
    )
    return replace(made, default=about["default"]) if made.takes(about.get("default")) else made


def _options(about: dict[str, Any]) -> dict[Any, str]:
    titled = [each for key in ("oneOf", "anyOf") for each in _part(about, key, list) or () if isinstance(each, dict)]
    values, names = _part(about, "enum", list) or [], _part(about, "enumNames", list) or []
    pairs = [(each.get("const"), each.get("title")) for each in titled]
    pairs += zip(values, names if len(names) == len(values) else values, strict=True)
    if len(pairs) > MAX_OPTIONS:
        raise PycodedError(f"A field of the form has over {MAX_OPTIONS:,} options.")
    return {value: str(title or value) for value, title in pairs if _is_plain(value)}


def _is_plain(value: object) -> bool:
    return isinstance(value, str | int | float)


def _part(schema: Mapping[str, Any], key: str, shape: Any) -> Any:
    return value if isinstance(value := schema.get(key), shape) else None
