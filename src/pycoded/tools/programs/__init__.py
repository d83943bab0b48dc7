"""The `workspace.*` tools, which programs call."""

from pycoded.tools.programs import changes, reads, scans
from pycoded.tools.tool import Tool

_FILE_TOOLS = (
    scans.list_files,
    reads.read_file,
    reads.read_files,
    scans.find_files,
    scans.search_files,
    scans.grep,
    scans.symbols,
    changes.write_file,
    changes.append_file,
    changes.commit_file,
    changes.edit_file,
    changes.edit_file_batch,
    changes.rewrite_file,
    changes.move_file,
    changes.delete_file,
)


def program_tools(allow_shell: bool, *, allow_web: bool = False) -> tuple[Tool, ...]:
    tools: tuple[Tool, ...] = _FILE_TOOLS
    if allow_shell:
        from pycoded.tools.programs import commands

        tools += (commands.run_command,)
    if allow_web:
        from pycoded.tools.programs import web

        tools += (web.web_fetch,)
    return tools
