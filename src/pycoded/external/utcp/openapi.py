"""An OpenAPI document as a UTCP manual, by the converter in utcp-http."""

import logging
from collections.abc import Iterator
from typing import Any

from yarl import URL

from pycoded.errors import ToolError
from pycoded.messages import Json

# Importing utcp sends all logging to stderr, over the screen, unless the root logger has a handler.
_root, _placeholder = logging.getLogger(), logging.NullHandler()
_root.addHandler(_placeholder)
from utcp.data.utcp_manual import UtcpManualSerializer  # type: ignore[import-untyped]  # noqa: E402
from utcp.plugins.plugin_loader import ensure_plugins_initialized  # type: ignore[import-untyped]  # noqa: E402
from utcp_http.openapi_converter import OpenApiConverter  # type: ignore[import-untyped]  # noqa: E402

ensure_plugins_initialized()
_root.removeHandler(_placeholder)

MAX_INLINED = 16  # references spelled out per tool; schemas may refer to each other without end
_METHODS = ("get", "post", "put", "delete", "patch")


def manual_from(document: Json, found_at: str, base_url: str | None) -> Json:
    try:
        paths = {path: _operations(path, item) for path, item in document.get("paths", {}).items()}
        base = base_url or _base_url(document, found_at)
        manual = OpenApiConverter({**document, "paths": paths}, base_url=base).convert()
        tools = UtcpManualSerializer().to_dict(manual)["tools"]
        return {"tools": [_inline(tool, document, iter(range(MAX_INLINED))) for tool in tools]}
    except Exception as error:  # the converter trusts the document's shape, so any kind can come
        raise ToolError(f"The OpenAPI document cannot be used: {error}") from None


def _operations(path: str, item: Json) -> Json:
    """The converter skips operations with no id and parameters shared by a path, and prints about other methods."""
    return {
        method: {
            "operationId": "_".join([method, *(part.strip("{}") for part in path.split("/") if part)]),
            **item[method],
            "parameters": [*item.get("parameters", []), *item[method].get("parameters", [])],
        }
        for method in _METHODS
        if method in item
    }


def _inline(node: Any, document: Json, allowance: Iterator[int], within: tuple[str, ...] = ()) -> Any:
    """The converter leaves nested references, which mean nothing once a schema is apart from its document."""
    if isinstance(node, list):
        return [_inline(item, document, allowance, within) for item in node]
    if not isinstance(node, dict):
        return node
    reference = node.get("$ref")
    if not isinstance(reference, str):
        return {key: _inline(value, document, allowance, within) for key, value in node.items()}
    if not reference.startswith("#/") or reference in within or next(allowance, None) is None:
        return {}
    target: Any = document
    for part in reference[2:].split("/"):
        target = target.get(part, {}) if isinstance(target, dict) else {}
    return _inline(target, document, allowance, (*within, reference))


def _base_url(document: Json, found_at: str) -> str:
    if servers := document.get("servers"):
        address = servers[0]["url"]
        for name, variable in servers[0].get("variables", {}).items():
            address = address.replace(f"{{{name}}}", str(variable["default"]))
    elif "host" in document:
        schemes = document.get("schemes") or [URL(found_at).scheme or "https"]
        address = f"{'https' if 'https' in schemes else schemes[0]}://{document['host']}{document.get('basePath', '')}"
    else:
        address = document.get("basePath", "/")
    base = URL(found_at).join(URL(address))
    if not base.absolute:
        raise ToolError("it names no server, so set base_url.")
    return str(base)
