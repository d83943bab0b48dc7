"""GraphQL: each query and mutation that introspection shows is a tool."""

import json
from typing import Any

import graphql
from yarl import URL

from pycoded.errors import ToolError
from pycoded.external.utcp.templates import GraphQl
from pycoded.external.utcp.web import WebClient, take_headers
from pycoded.external.values import parse_json
from pycoded.messages import Json

DEPTH = 2  # how many levels of objects a result, or an argument's schema, spells out
_SCALARS = {"Int": "integer", "Float": "number", "Boolean": "boolean", "String": "string"}


async def introspect(web: WebClient, template: GraphQl) -> Any:
    return await _post(web, template, {}, {"query": graphql.get_introspection_query()})


async def call(web: WebClient, template: GraphQl, name: str, arguments: Json) -> Any:
    variables = dict(arguments)
    headers = take_headers(template, variables)
    if template.query:
        body = {"query": template.query, "operationName": template.operation_name}
    else:
        types = {key: (template.variable_types or {}).get(key, "String") for key in variables}
        body = {"query": _operation(template.operation_type, name, types, "")}
    return await _post(web, template, headers, {**body, "variables": variables})


def manual_from(introspection: Any, template: GraphQl) -> Json:
    try:
        schema = graphql.build_client_schema(introspection)
        roots = {"query": schema.query_type, "mutation": schema.mutation_type}
        fields = [(kind, name, field) for kind, root in roots.items() if root for name, field in root.fields.items()]
    except (graphql.GraphQLError, TypeError, LookupError, AttributeError) as error:
        raise ToolError(f"The server's GraphQL schema is invalid: {error}") from None
    tools: Json = {}
    for kind, name, field in fields:
        types = {key: str(argument.type) for key, argument in field.args.items()}
        for key, argument in field.args.items():
            if not graphql.is_required_argument(argument):
                types[key] = types[key].removesuffix("!")  # left out, it takes the schema's default
        query = _operation(kind, name, types, _selection(field.type, DEPTH))
        unique = f"{kind}_{name}" if name in tools else name
        tools[unique] = {
            "name": unique,
            "description": field.description,
            "inputs": _object_schema(field.args, DEPTH),
            "tags": [kind],
            "tool_call_template": {"call_template_type": "graphql", "url": template.url, "query": query},
        }
    return {"tools": list(tools.values())}


async def _post(web: WebClient, template: GraphQl, headers: dict[str, str], body: Json) -> Any:
    headers = {**headers, "Content-Type": "application/json"}
    reply = await web.request(template, "POST", URL(template.url), headers, json.dumps(body))
    match parse_json(reply.text):
        case {"errors": [_, *_] as errors}:
            raise ToolError(f"The GraphQL server reports: {json.dumps(errors)}")
        case {"data": data}:
            return data
    raise ToolError("The reply is not a GraphQL result.")


def _operation(kind: str, field: str, types: dict[str, str], selection: str) -> str:
    if not types:
        return f"{kind} {{ {field} {selection} }}"
    declared = ", ".join(f"${graphql.assert_name(name)}: {type_}" for name, type_ in types.items())
    passed = ", ".join(f"{name}: ${name}" for name in types)
    return f"{kind}({declared}) {{ {field}({passed}) {selection} }}"


def _selection(type_: Any, depth: int) -> str:
    named = graphql.get_named_type(type_)
    if graphql.is_leaf_type(named):
        return ""
    chosen = [
        f"{name} {_selection(field.type, depth - 1)}"
        for name, field in getattr(named, "fields", {}).items()
        if not any(map(graphql.is_required_argument, field.args.values()))
        and (depth > 1 or graphql.is_leaf_type(graphql.get_named_type(field.type)))
    ]
    return f"{{ {' '.join(chosen) or '__typename'} }}"


def _object_schema(fields: Json, depth: int) -> Json:
    properties = {name: _schema(field.type, depth) for name, field in fields.items()}
    for name, field in fields.items():
        if field.description:
            properties[name]["description"] = field.description
    required = [name for name, field in fields.items() if graphql.is_required_argument(field)]
    return {"type": "object", "properties": properties, "required": required}


def _schema(type_: Any, depth: int) -> Json:
    match type_:
        case graphql.GraphQLNonNull():
            return _schema(type_.of_type, depth)
        case graphql.GraphQLList():
            return {"type": "array", "items": _schema(type_.of_type, depth)}
        case graphql.GraphQLEnumType():
            return {"type": "string", "enum": list(type_.values)}
        case graphql.GraphQLInputObjectType():
            return _object_schema(type_.fields, depth - 1) if depth else {"type": "object"}
    return {"type": _SCALARS[type_.name]} if type_.name in _SCALARS else {}
