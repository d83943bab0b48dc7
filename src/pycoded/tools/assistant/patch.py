"""The one tool with which GPT models change files, and the other ways in which they try to call it."""

import shlex
from contextlib import suppress

from msgspec.structs import replace

from pycoded.messages import TEXT_ARGUMENT, Json, Recap
from pycoded.parsing import patches
from pycoded.patterns import regex
from pycoded.tools.tool import Effect, Risk, Tool, ToolContext, tool
from pycoded.wording import PATCHED

_PATHS = f"{TEXT_ARGUMENT}.{PATCHED}"
_WORK = {
    "add": "write_file rewrite_file",
    "update": "edit_file edit_file_batch",
    "delete": "delete_path delete_file",
    "move": "move_file write_file delete_path delete_file",
}
_IN_A_SHELL = regex(r"\s*(?:cd .*\n)?(?:[^\n'\"]*(?:&&|;|\|) *)?apply_?patch\b")
_QUOTED = regex(r"""\s*apply_?patch +['"]""")


@tool(Risk.CONFIRM, Effect.EDIT | Effect.DELETE, paths=_PATHS, staged=True, row=f"Edit/Edited {{{_PATHS}}}")
def apply_patch(context: ToolContext, input: str) -> str:
    """Create, edit, move and delete files. All of the patch applies, or none. Each hunk must fit one place: give
    about 3 lines of context."""
    from pycoded.workspace.edit.patching import stage_patch

    workspace, sections = context.workspace, patches.parse(input)
    done = stage_patch(workspace.files, workspace.staging, sections)
    last_actions = {section.path: section.action for section in sections}
    if deleted := [*last_actions.values()].count("delete"):  # the row's verb says only "Edited"
        context.recap(Recap(detail=f"{deleted:,} deleted"))
    return "\n".join(done)


def _work_in(arguments: Json) -> set[str]:
    return {name for verb, _ in patches.headers_in(arguments[TEXT_ARGUMENT]) for name in _WORK[verb].split()}


_EXAMPLE = """
*** Begin Patch
*** Add File: PATH
+line
*** Update File: PATH
*** Move to: PATH (optional)
@@ enclosing def or class (optional)
 context
-old
+new
*** Delete File: PATH
*** End Patch"""
APPLY_PATCH = replace(
    apply_patch,
    description=apply_patch.description + _EXAMPLE,
    grammar=patches.GRAMMAR,
    work_in=_work_in,
    replaces=("edit_file", "write_file"),
)


def patch_meant_by(called: Tool, written: str, arguments: Json) -> str | None:
    """A patch that was sent to the shell, bare where JSON was due, or under another argument's name."""
    if patches.BEGIN not in written:
        return None
    if called is APPLY_PATCH:
        values = list(arguments.values()) or ([] if written.lstrip().startswith("{") else [written])
        return values[0] if len(values) == 1 and isinstance(values[0], str) else None
    if not (called.shell_argument and _IN_A_SHELL.match(command := called.command_in(arguments) or "")):
        return None
    if _QUOTED.match(command):
        with suppress(ValueError):
            _, command = shlex.split(command)
    return command
