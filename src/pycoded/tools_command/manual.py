"""The UTCP manual that tells a client how to call each tool through `pycoded tools call`."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from pycoded import __version__
from pycoded.codemode.interfaces import descriptor
from pycoded.messages import Json
from pycoded.tools.programs.commands import run_command
from pycoded.tools.programs.common import PREFIX
from pycoded.tools.tool import Tool

UTCP_VERSION = "1.0.1"


def utcp_manual(tools: Sequence[Tool], root: Path) -> Json:
    descriptors = [
        {
            **descriptor(tool),
            "name": tool.name.removeprefix(PREFIX),  # a client puts its own name for the manual in front
            "tool_call_template": {"call_template_type": "cli", "commands": [{"command": _command_line(tool, root)}]},
        }
        for tool in tools
    ]
    return {"utcp_version": UTCP_VERSION, "manual_version": __version__, "tools": descriptors}


def _command_line(tool: Tool, root: Path) -> str:
    words = [os.path.abspath(sys.argv[0]), "tools", "call", tool.name, "--workspace", str(root)]
    words += ["--allow-shell"] * (tool is run_command)
    for name in tool.schema.parameters["properties"]:
        words += ["--arg", f"{name}=UTCP_ARG_{name}_UTCP_END"]
    return shlex.join(words).replace("$", "$''")  # a client would take $NAME for one of its variables
