"""Serves a GraphQL schema with one query, `hello`. Introspection stands in for a manual."""

from aiohttp import web
from common import port_or, serve
from graphql import build_schema, graphql

SCHEMA = build_schema('type Query { "Greet someone." hello(name: String!): String! }')
RESOLVERS = {"hello": lambda info, name: f"Hello, {name}!"}


async def execute(request):
    try:
        body = await request.json()
        query, variables = body["query"], body.get("variables")
    except (ValueError, LookupError, TypeError):
        raise web.HTTPBadRequest(text="Expected a JSON object with a query.") from None
    result = await graphql(SCHEMA, query, RESOLVERS, variable_values=variables)
    return web.json_response(result.formatted)


serve([web.post("/graphql", execute)], port_or(8085))
