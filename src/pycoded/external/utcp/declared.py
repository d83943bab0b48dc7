"""Tools as a UTCP manual declares them, whichever transport brought it."""

from collections import Counter
from typing import Annotated, Any

from msgspec import Meta, Struct

from pycoded.errors import ToolError
from pycoded.external.source import RemoteTool
from pycoded.messages import Json


class DeclaredTool(Struct):
    name: Annotated[str, Meta(min_length=1)]
    description: str | None = None
    inputs: Json | None = None
    outputs: Json | None = None
    tags: tuple[str, ...] | None = None
    tool_call_template: Json | None = None

    def as_remote(self) -> RemoteTool:
        inputs = {"type": "object", **_without_nulls(self.inputs or {})}
        outputs = _without_nulls(self.outputs or {})
        return RemoteTool(self.name, self.description or "", inputs, outputs, self.tags or ())


class Manual(Struct):
    tools: list[DeclaredTool]

    def distinct_tools(self) -> list[DeclaredTool]:
        """A call finds its template by name, so a name that repeats would run another tool's."""
        for name, count in Counter(tool.name for tool in self.tools).items():
            if count > 1:
                raise ToolError(f"The manual has two tools named {name}.")
        return self.tools


def _without_nulls(schema: Any) -> Any:
    """The utcp library writes every unset keyword as null, which is not a valid JSON schema."""
    if isinstance(schema, dict):
        return {key: _without_nulls(value) for key, value in schema.items() if value is not None}
    return [_without_nulls(item) for item in schema] if isinstance(schema, list) else schema
