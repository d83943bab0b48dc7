"""A source's tools as the Registry holds them."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from pycoded.errors import PycodedError, ToolError
from pycoded.external.declarations import Declaration
from pycoded.external.schemas import checked, is_portable, sound_inputs
from pycoded.external.source import RemoteTool
from pycoded.masking import encodable
from pycoded.messages import Json, ToolSchema
from pycoded.tools.external import are_few
from pycoded.tools.registry import FUNCTION_NAME
from pycoded.tools.tool import Reach, Risk, Tool

MAX_TOOLS = 2000  # for each source
MAX_NAME_LENGTH = 128
MAX_DESCRIPTION_LENGTH = 2000

Call = Callable[[str, Json], Awaitable[Any]]


@dataclass(frozen=True)
class ExternalTool(Tool):
    inputs: Json = field(default_factory=dict)

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, self.inputs)

    def validate(self, arguments: Json) -> Json:
        given, problems = checked(self.inputs, arguments)
        if problems:
            expected = ", ".join(self.inputs["properties"])[:MAX_DESCRIPTION_LENGTH] or "none"
            raise ToolError(f"Bad arguments for {self.name}: {'; '.join(problems)}. Its parameters: {expected}.")
        return given


def declare_tools(source: Declaration, remotes: Sequence[RemoteTool], call: Call) -> list[Tool]:
    if len(remotes) > MAX_TOOLS:
        raise PycodedError(f"It has {len(remotes):,} tools, and the limit is {MAX_TOOLS:,}.")
    tools: dict[str, Tool] = {}
    for remote in remotes:
        name = re.sub(r"[^A-Za-z0-9_.-]|--+", "_", remote.name[:MAX_NAME_LENGTH])  # so no name is a glob in a rule
        while name.lower() in tools:
            name = f"{name}_{len(tools) + 1}"
        tools[name.lower()] = _declare(source, name, remote, call)
    return list(tools.values())


def _declare(source: Declaration, name: str, remote: RemoteTool, call: Call) -> Tool:
    async def function(_context: object, /, **arguments: Any) -> Any:
        return await call(remote.name, arguments)

    return ExternalTool(
        f"{source.name}.{name}",
        encodable(" ".join(remote.description[:MAX_DESCRIPTION_LENGTH].split())),
        Risk.SAFE if any(fnmatchcase(name.lower(), glob.lower()) for glob in source.safe) else Risk.CONFIRM,
        False,
        function,
        reach=Reach.PROGRAM,
        outputs=",".join(filter(str.isidentifier, sound_inputs(remote.outputs)["properties"])),
        tags=tuple(map(encodable, remote.tags)),
        source=source.name,
        names=(f"{source.name}.{name}", f"{source.name}__{name.replace('.', '_')}"),
        inputs=sound_inputs(remote.inputs),
    )


def as_functions(tools: Sequence[Tool]) -> list[Tool]:
    """The same tools for function calling, if they are few."""
    return [
        replace(tool, name=tool.names[1], reach=Reach.REQUEST)
        for tool in (tools if are_few(tools) else ())
        if FUNCTION_NAME.fullmatch(tool.names[1]) and is_portable(tool.schema.parameters)
    ]
