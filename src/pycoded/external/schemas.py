"""The JSON schemas that servers send, which may be malformed."""

import re
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from pycoded.codemode.values import BadValueError, as_json
from pycoded.messages import Json

MAX_PROBLEMS = 3
MAX_PROBLEM_LENGTH = 300
_SHAPES: dict[str, Any] = {
    **dict.fromkeys(("properties", "$defs", "definitions", "items"), dict),
    **dict.fromkeys(("required", "enum", "anyOf", "oneOf", "allOf"), list),
    **dict.fromkeys(("description", "title"), str),
    "type": str | list,
}
_PORTABLE_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Patterns are left to the server, since a bad one could hang this process.
_UNCHECKED = dict.fromkeys(("pattern", "patternProperties"), lambda *_: ())
_Validator = validators.extend(Draft202012Validator, _UNCHECKED)  # type: ignore[no-untyped-call]


def sound_inputs(schema: object) -> Json:
    """An object's schema, less whatever has the wrong shape."""
    try:
        sound = _sound(as_json(schema))
    except BadValueError:
        sound = {}
    return {"properties": {}} | sound | {"type": "object"}


def _sound(schema: object) -> Json:
    if not isinstance(schema, dict):
        return {}
    kept = {
        key: each for key, each in schema.items() if each is not None and isinstance(each, _SHAPES.get(key, object))
    }
    kept.pop("$schema", None)
    if kept.pop("patternProperties", None):
        kept.pop("additionalProperties", None)
    for key in kept.keys() & {"properties", "$defs", "definitions"}:
        kept[key] = {name: _sound(each) for name, each in kept[key].items()}
    for key in kept.keys() & {"anyOf", "oneOf", "allOf"}:
        kept[key] = [_sound(each) for each in kept[key]]
    if "items" in kept or kept.get("type") == "array":  # some providers refuse an array without it
        kept["items"] = _sound(kept.get("items"))
    return kept


def is_portable(schema: Json) -> bool:
    """Whether providers take it for a function. One that they refuse would fail every request."""
    return (
        schema.keys().isdisjoint(("anyOf", "oneOf", "allOf", "enum", "not", "$ref"))
        and all(map(_PORTABLE_PARAMETER.fullmatch, schema["properties"]))
        and Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema)
    )


def checked(schema: Json, arguments: Json) -> tuple[Json, list[str]]:
    """The arguments, less each null that can only mean "not given", and what is wrong with them."""
    refused = {error.path[0] for error in _errors(schema, arguments) if error.instance is None and len(error.path) == 1}
    given = {name: value for name, value in arguments.items() if name not in refused}
    return given, [_wording(error) for error in _errors(schema, given)[:MAX_PROBLEMS]]


def _errors(schema: Json, arguments: Json) -> list[ValidationError]:
    try:
        validator = _Validator(schema, registry=Registry())  # an empty registry fetches no reference
        return list(islice(validator.iter_errors(arguments), len(arguments) + MAX_PROBLEMS))
    except Exception:
        return []  # the schema is at fault, so the server has the last word


def _wording(error: ValidationError) -> str:
    place = ".".join(map(str, error.path))
    return f"{place}: {error.message}".removeprefix(": ")[:MAX_PROBLEM_LENGTH]
