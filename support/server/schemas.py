"""The tool schemas that providers refuse."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator

from support.server.protocol import require

NOT_AT_THE_TOP = {"allOf", "anyOf", "enum", "not", "oneOf"}
GEMINI_FIELDS = {
    *("type", "format", "title", "description", "nullable", "enum", "default", "example", "anyOf", "pattern"),
    *("items", "minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum"),
    *("properties", "required", "minProperties", "maxProperties", "propertyOrdering"),
}


def nested(schema):
    if isinstance(schema, dict):
        yield schema
        for inner in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")):
            yield from nested(inner)


def check_schemas(schemas):
    """What OpenAI and Anthropic ask, between them."""
    for schema in filter(None, schemas):
        _check(json.dumps(schema))


@cache
def _check(text):
    schema = json.loads(text)
    require(Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema), f"Invalid JSON schema: {text}")
    require(schema.get("type") == "object" and "properties" in schema, "A tool's schema must be an object's")
    require(not NOT_AT_THE_TOP & schema.keys(), f"A tool's schema cannot have {NOT_AT_THE_TOP} at the top level")
    for name in schema["properties"]:
        require(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name), f"Property key {name!r} does not match the pattern")
    for each in nested(schema):
        require(each.get("type") != "array" or "items" in each, "Array schema missing items")


def check_gemini_schema(schema):
    """`parameters` is a subset of OpenAPI's schema object."""
    for each in nested(schema):
        require(each.keys() <= GEMINI_FIELDS, f"Unknown name {each.keys() - GEMINI_FIELDS}: Cannot find field")
        require(isinstance(each.get("type", ""), str), "'type' cannot be a list")
        require(all(isinstance(value, str) for value in each.get("enum", ())), "enum: only strings are allowed")
        require(each.get("type", "").lower() != "array" or each.get("items"), "items: missing field")
        require(set(each.get("required", ())) <= each.get("properties", {}).keys(), "required: property is not defined")


def check_gemini_json_schema(root):
    """`parametersJsonSchema` takes more, but what follows is documented or reported as refused."""
    require(root.get("type") == "object", "parameters_json_schema must describe an object")
    defined = root.get("$defs", {})
    for each in [inner for schema in (root, *defined.values()) for inner in nested(schema)]:
        require(not each.keys() & {"const", "$schema"}, "Unknown name const or $schema: Cannot find field")
        require(all(type(value) in (str, int, float) for value in each.get("enum", ())), "enum: strings or numbers")
        require(each.get("type") != "array" or isinstance(each.get("items"), dict), "items: missing field")
        require(set(each.get("required", ())) <= each.get("properties", {}).keys(), "required: property is not defined")
        if "$ref" in each:
            require(each["$ref"].removeprefix("#/$defs/") in defined, "reference to undefined schema")
            require(each.keys() <= {"$ref", "description", "default"}, "$ref was set alongside unsupported fields")
    for name, schema in defined.items():
        required = [schema["properties"][each].get("$ref") for each in schema.get("required", ())]
        require(f"#/$defs/{name}" not in required, "ref loops are only supported in properties that are not required")


def refers(value):
    """In a function's response to Gemini, `$ref` names an attachment."""
    if isinstance(value, dict):
        return "$ref" in value or any(map(refers, value.values()))
    return isinstance(value, list) and any(map(refers, value))
