"""Rewrites any JSON Schema as one that Gemini takes. One that it refused would fail every request."""

from typing import Any
from urllib.parse import unquote

from pycoded.messages import Json

MOST_NODES = 2000  # references can multiply a schema's size
DEEPEST = 24
_PLAIN_KEYWORDS = {
    *("type", "title", "description", "default", "format", "nullable", "pattern", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"),
}
_OUTLINE = ("type", "description")


def repaired(schema: Json) -> Json:
    """It may allow more than the original, against which a call's arguments are checked anyway."""
    return {"properties": {}} | _Repair(schema).node(schema, (id(schema),), 0) | {"type": "object"}


class _Repair:
    """Writes references out, since Gemini refuses those with siblings, in required loops, or to most places."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0

    def node(self, schema: Any, inside: tuple[int, ...], depth: int) -> Json:
        """`inside` identifies the targets of the references that led here."""
        schema, inside = self._flattened(schema, inside, depth)
        kept = {key: value for key, value in schema.items() if key in _PLAIN_KEYWORDS} | _choices(schema)
        if depth < DEEPEST:
            kept |= self._children(schema, inside, depth + 1)
        if "type" not in kept and (implied := _implied_type(kept)):
            kept["type"] = implied
        if "array" in (kept["type"] if isinstance(kept.get("type"), list) else [kept.get("type")]):
            kept.setdefault("items", {})
        return kept

    def _children(self, schema: Json, inside: tuple[int, ...], depth: int) -> Json:
        children: Json = {}
        if isinstance(properties := schema.get("properties"), dict):
            children["properties"] = {name: self.node(each, inside, depth) for name, each in properties.items()}
            required = set(_required(schema))
            if defined := [name for name in properties if name in required]:
                children["required"] = defined
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                children[key] = self.node(schema[key], inside, depth)
        for key, other_spelling in (("anyOf", "oneOf"), ("prefixItems", "items")):
            if listed := _listed(schema.get(key)) or _listed(schema.get(other_spelling)):
                children[key] = [self.node(each, inside, depth) for each in listed]
        if schema.get("additionalProperties") is False and "patternProperties" not in schema:
            children["additionalProperties"] = False
        return children

    def _flattened(self, schema: Any, inside: tuple[int, ...], depth: int) -> tuple[Json, tuple[int, ...]]:
        """The schema, joined with what its `$ref` and `allOf` stand for."""
        if not isinstance(schema, dict):
            return {}, inside
        self._nodes += 1
        members = _listed(schema.get("allOf")).copy()
        if target := self._target(schema.get("$ref")):
            if id(target) in inside or self._nodes > MOST_NODES:
                target = {key: target[key] for key in _OUTLINE if key in target}
            else:
                inside += (id(target),)
            members.append(target)
        joined: Json = {}
        for member in members if depth < DEEPEST else ():
            flat, inside = self._flattened(member, inside, depth + 1)
            joined = _joined(joined, flat)
        return _joined(joined, schema), inside

    def _target(self, reference: Any) -> Json:
        """What a pointer into this schema names, if anything."""
        if not isinstance(reference, str) or reference.partition("/")[0] != "#":
            return {}
        found: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(found, list):
                found = {str(index): each for index, each in enumerate(found)}
            found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}


def _joined(first: Json, second: Json) -> Json:
    joined = first | second | {"required": _required(first) + _required(second)}
    if isinstance(first.get("properties"), dict) and isinstance(second.get("properties"), dict):
        joined["properties"] = first["properties"] | second["properties"]
    return joined


def _choices(schema: Json) -> Json:
    """Gemini has no `const`, and its `enum` holds only strings and numbers."""
    values = [schema["const"]] if "const" in schema else _listed(schema.get("enum"))
    values = [value for value in values if value is not None]
    return {"enum": values} if values and all(type(value) in (str, int, float) for value in values) else {}


def _implied_type(schema: Json) -> str | None:
    if kinds := set(map(type, schema.get("enum", ()))):
        return "string" if kinds == {str} else None if str in kinds else "number"
    return "object" if "properties" in schema else "array" if schema.keys() & {"items", "prefixItems"} else None


def _required(schema: Json) -> list[str]:
    return [name for name in _listed(schema.get("required")) if isinstance(name, str)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
