"""The manual's figures are the program's."""

import re
from fractions import Fraction
from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "MB": 10**6}
# For each row, the constant behind each of its figures.
CONSTANTS = {
    "A file to read": "",
    "An editor's unsaved text": ("workspace.disk.MAX_EDIT_BYTES workspace.edit.buffers.ANSWER_SECONDS"),
    "A hooks file": "agent.permissions.claude_settings.MAX_SETTINGS_BYTES extensions.hooks.declarations.MAX_HANDLERS",
    "A language server's answer": (
        "workspace.diagnostics.servers.table.ANSWER_SECONDS workspace.diagnostics.servers.client.LOADING_SECONDS"
    ),
    "A language server's message": "workspace.diagnostics.servers.frames.MAX_FRAME_BYTES,MAX_HEADER_BYTES",
    "A file for a language server": "workspace.diagnostics.servers.following.MAX_FILE_BYTES",
    "The files that a language server checks at once": (
        "workspace.diagnostics.servers.judging.MAX_JUDGED_FILES"
        " workspace.diagnostics.servers.following.MAX_USERS,SEARCH_SECONDS"
    ),
    "A hook's command": "extensions.hooks.declarations.MAX_COMMAND_CHARACTERS",
    "A hook's time": "extensions.hooks.declarations.DEFAULT_SECONDS,MAX_SECONDS agent.lifecycle.SESSION_END_SECONDS",
    "A hook's output": "extensions.hooks.launching.MAX_OUTPUT_BYTES agent.hook_program.MAX_PRINTED_CHARACTERS",
    "The reason or the context that a hook gives": "extensions.hooks.answers.MAX_TEXT_CHARACTERS",
    "Hooks that run at once": "extensions.hooks.dispatch.MAX_AT_ONCE",
    "The changes that count as an async hook's own": "workspace.history.recording.recorder.HOOKS_OWN_SECONDS",
    "The transcript for a hook": "extensions.hooks.transcript.MAX_MESSAGES",
    "A page of a file, and so one line": "tools.assistant.results.BODY_BYTES tools.programs.common.BODY_BYTES",
    "A file to change": "workspace.disk.MAX_EDIT_BYTES",
    "Looking for the other hard links of a file that is edited": "workspace.edit.writing.writer.MAX_SEARCHED_NAMES",
    "The errors reported for a refused patch": "workspace.edit.patching.MAX_REPORTED_FILES",
    "A patch's `@@` line": "workspace.edit.matching.hunks.MAX_ANCHOR_PLACES",
    "Edits": "tools.programs.changes.MAX_EDITS workspace.edit.text.MAX_REPLACEMENTS",
    "A line that an inexact edit may match": ("workspace.edit.matching.passages.MAX_LINE_CHARACTERS"),
    "Lines compared with such an edit": "workspace.edit.matching.lines.MAX_COMPARED_LINES",
    "The closest text that a refused edit quotes": (
        "workspace.edit.matching.nearest.MAX_NEAREST_LINES,MAX_NEAREST_CHARACTERS"
    ),
    "A folder for `move_file`": "workspace.edit.files.MAX_MOVED_PATHS,MAX_MOVED_BYTES",
    "A path": "workspace.paths.pipeline.MAX_PATH_LENGTH,MAX_NAME_BYTES,MAX_LINKS",
    "A search pattern": "workspace.search.patterns.MAX_PATTERN_BYTES",
    "A glob": "workspace.search.globs.MAX_GLOB_LENGTH,MAX_GLOB_ALTERNATIVES",
    "The git status in the system prompt": "agent.requests.situation.GIT_SECONDS,MAX_NAMED_CHANGES,MAX_NAME_CHARACTERS",
    "Subagents that run at once": "agent.calls.side_by_side.MAX_SIDE_BY_SIDE",
    "A subagent's work": "agent.subagents.definition.MAX_TURNS agent.permissions.policy.MAX_CALLS",
    "A result in a subagent's saved transcript": "agent.subagents.report.KEPT_RESULT_BYTES",
    "The model's to-do list": "tools.assistant.todos.MAX_TODOS agent.calls.results.TODO_CHARACTERS",
    "A notebook shown as cells": "workspace.edit.notebook.forms.MAX_NOTEBOOK_BYTES",
    "A cell's outputs in a read": "workspace.edit.notebook.cells.OUTPUT_LINES,OUTPUT_LINE_CHARACTERS",
    "A search or a listing of files": "workspace.search.scan.SCAN_SECONDS",
    "A line among search results": "workspace.search.grep.MAX_LINE_BYTES",
    "An ignore file": "workspace.disk.MAX_SMALL_FILE_BYTES",
    "A file for `symbols`": (
        "workspace.search.symbols.finder.MAX_SOURCE_BYTES workspace.search.symbols.worker.PARSE_SECONDS"
    ),
    "A shell command": "workspace.process.shell.MAX_TIMEOUT_SECONDS workspace.process.jobs.MAX_RUNNING",
    "A settings file of Claude Code's": (
        "agent.permissions.claude_settings.MAX_SETTINGS_BYTES agent.permissions.claude_denials.MAX_RULES"
        " agent.permissions.claude_syntax.MAX_RULE_LENGTH"
    ),
    "A command that permission rules can judge": (
        "workspace.syntax.script.MAX_COMMAND_LENGTH workspace.syntax.parsing.MAX_WRAPPING,MAX_COMMANDS,MAX_NESTING"
        " agent.permissions.git_rules.MAX_ALIAS_DEPTH"
    ),
    "A command whose checks are followed": (
        "workspace.syntax.script.MAX_COMMAND_LENGTH workspace.checks.line.MAX_PARTS workspace.checks.known.MAX_WRAPPERS"
    ),
    "Secret files whose values are masked": (
        "workspace.credentials.MAX_FILES workspace.secrets.HEAD_BYTES workspace.credentials.MAX_FOLDERS"
    ),
    "What is checked before a command runs unasked": (
        "agent.permissions.paths_reached.MAX_ENTRIES agent.permissions.git_rules.MAX_EXAMINED"
    ),
    "Images and PDFs in a result": "agent.calls.showing.MAX_MEDIA_IN_A_RESULT",
    "New errors after an edit": (
        "agent.calls.new_errors.WAIT_SECONDS,LISTED_FINDINGS,NOTICED_FINDINGS"
        " workspace.diagnostics.examination.MESSAGE_CHARACTERS"
    ),
    "A file for the syntax check": "workspace.diagnostics.syntax.check.MAX_FILE_BYTES,PARSE_SECONDS",
    "New errors in a review": (
        "workspace.diagnostics.examination.MAX_FINDINGS tui.render.diff.ERRORS_PER_LINE"
        " tui.panels.approval.MAX_ERROR_ROWS"
    ),
    "A tool's result": "agent.calls.results.MAX_RESULT_BYTES",
    "A copy of long output": "workspace.process.output_store.MAX_COPY_BYTES",
    "Copies of long output, in all projects": "workspace.process.output_store.MAX_STORE_BYTES,MAX_COPIES,KEPT_DAYS",
    "How far back a progress bar can redraw output": "text.terminal_lines.ROWS,MAX_CHARACTERS",
    "Tool calls in a turn": "agent.permissions.policy.MAX_CALLS",
    "A message that you type or paste": "tui.prompt.editor.MAX_MESSAGE",
    "`@` attachments": "agent.input.inbox.MAX_ATTACHMENTS agent.input.attachments.MAX_FILE_BYTES"
    " parsing.media.MAX_IMAGE_BYTES,LONGEST_SIDE,MAX_PDF_BYTES",
    "A project's saved prompts": "store.prompts.MAX_PROMPTS,MAX_FILE_BYTES,MAX_CHARACTERS",
    "A paste of dragged files' paths": "agent.input.dragged.MAX_CHARACTERS",
    "Images from the clipboard": "tui.prompt.clipboard.READ_SECONDS,KEPT_IMAGES",
    "An attached text": "agent.input.attachments.MAX_LINES,BODY_BYTES",
    "Images and PDFs in a request": "agent.requests.withholding.MAX_MEDIA,MAX_MEDIA_BYTES",
    "A wait before a retry": "bridges.failures.LONGEST_DELAY",
    "A request, by default": "agent.requests.compaction.USUAL_LIMIT",
    "Standard input, of `pycoded run -` or `pycoded -p`": "headless.pipe.MAX_PIPED_BYTES",
    "A reply": "bridges.bridge.LONGEST_REPLY,MOST_CALLS http_client.LARGEST_EVENT bridges.bridge.IDLE_TIMEOUT",
    "Web searches in one request to Anthropic": "bridges.anthropic.search.MOST_SEARCHES",
    "A Claude reply": "bridges.anthropic.models.UNKNOWN_MAX_OUTPUT bridges.anthropic.bridge.MOST_PAUSES",
    "Anthropic's list of models": "bridges.http.MOST_PAGES",
    "A Gemini reply": "bridges.gemini.bridge.MOST_CONTINUATIONS",
    "A tool's schema, for Gemini": "bridges.gemini.schemas.MOST_NODES,DEEPEST",
    "Gemini's list of models": "bridges.http.MOST_PAGES",
    "The start of a diff under a call's row": "agent.calls.diff_start.SHOWN_LINES,LINE_CHARACTERS,MAX_FILE_BYTES",
    "Nested lists and quotes in a reply": "tui.render.scanner.MAX_DEPTH",
    "A program": "codemode.limits.MAX_SOURCE_BYTES,DEFAULT_SECONDS,MAX_MEMORY_BYTES,MAX_HOST_CALLS,MAX_LOG_BYTES",
    "Arguments, or a result": "codemode.limits.MAX_VALUE_BYTES,MAX_VALUE_ITEMS,MAX_VALUE_DEPTH",
    "Failed calls that a program did not report itself": "codemode.tool.MAX_NAMED_FAILURES,MAX_FAILURE_CHARACTERS",
    "Programs in a reply": "headless.replies.MAX_PROGRAMS",
    "A result or a command's output in the trace of `pycoded run`": (
        "headless.brevity.HEAD_LINES,TAIL_LINES,LINE_CHARACTERS"
    ),
    "The project snapshot that `pycoded run` sends": "headless.snapshot.MAX_ENTRIES",
    "A file in that snapshot": "headless.snapshot.MAX_FILE_BYTES",
    "YAML: config, tools file, front matter": "parsing.yaml_text.MAX_BYTES,MAX_DEPTH,MAX_VALUES,MAX_EXPANDED_BYTES",
    "The file of a slash command, a skill or an agent": (
        "extensions.front_matter.MAX_FILE_BYTES,MAX_FILES workspace.markdown_walk.MAX_FOLDERS,MAX_FOLDER_DEPTH"
    ),
    "A description taken from a first line": "extensions.front_matter.MAX_FIRST_LINE",
    "A slash command from a file, once it is filled in": (
        "extensions.templates.MAX_INLINE_COMMANDS,MAX_FILLED_CHARACTERS"
    ),
    "A `SKILL.md` description": "extensions.skills.files.MAX_DESCRIPTION_CHARACTERS",
    "The list of skills in the system prompt": "extensions.skills.listing.MAX_LIST_CHARACTERS",
    "The list of deny rules in the system prompt": "agent.requests.situation.MAX_DENIED_CHARACTERS",
    "An agent's name": "extensions.agents.files.MAX_NAME_CHARACTERS",
    "An agent's description": "extensions.agents.files.MAX_SUMMARY_CHARACTERS",
    "The list of agents in the system prompt": "extensions.agents.listing.MAX_LIST_CHARACTERS",
    "Skills in your home folder that a sandboxed command can see": "workspace.paths.skill_folders.MAX_SHOWN_TOGETHER",
    "Files in one such skill": "workspace.sandbox.planning.skills.MAX_SKILL_ENTRIES",
    "An instruction file": ("agent.requests.instructions.reading.MAX_BYTES,MAX_IMPORT_DEPTH"),
    "Instruction files read at once: at the start, or for one subfolder": (
        "agent.requests.instructions.reading.MAX_FILES,MAX_LOOKUPS agent.requests.instructions.finding.MAX_GLOBS"
    ),
    "Instruction text: in the system prompt, or all that is added later": (
        "agent.requests.instructions.finding.MAX_TOTAL_BYTES"
    ),
    "External sources: MCP servers and UTCP manuals": (
        "external.declarations.MAX_SOURCES external.tools.MAX_TOOLS external.declarations.MAX_SECONDS"
    ),
    "The report of `pycoded doctor`": "cli.doctor.survey.MAX_LISTED cli.doctor.report.MAX_CHARACTERS",
    "Times in one turn that hooks can make the model go on": "agent.lifecycle.MAX_CONTINUATIONS",
    "A plugin's method that acts as a hook": "extensions.plugin.HOOK_SECONDS",
    "An MCP server's lists": "external.mcp.lists.MAX_PROMPTS external.mcp.lists.MAX_RESOURCES",
    "An MCP server's prompt": "plugins.external_prompts.MAX_PROMPT_CHARACTERS",
    "MCP servers' instructions": "tools.registry.MAX_SOURCE_INSTRUCTIONS tools.registry.MAX_ALL_INSTRUCTIONS",
    "A server's form": "forms.MAX_FIELDS forms.MAX_OPTIONS forms.MAX_FORM_CHARACTERS",
    "A reply from a source": "external.source.MAX_REPLY_BYTES",
    "Files and folders that are mounted for a command: shown, hidden or read-only": (
        "workspace.sandbox.linux.bubblewrap.MAX_ARGUMENTS"
    ),
    "Calls that run side by side": "agent.calls.side_by_side.MAX_SIDE_BY_SIDE",
    "The same call with the same result": "agent.calls.repeats.TOLD_AT agent.calls.repeats.STOPPED_AT",
    "Replies in a row that write out a tool call as text": "agent.calls.written_out.MAX_SENT_BACK",
    "From TERM to KILL, when a command ends or is stopped": "workspace.process.reaper.GRACE_SECONDS",
    "Folders watched in case you save a hidden or read-only file": "",
    "Files and folders searched for secret files": "workspace.sandbox.planning.survey.MAX_LISTED_ENTRIES",
    "Depth of that search": "",
    "Secret files that are hidden, and files that are read-only because undo cannot restore them": (
        "workspace.sandbox.planning.planner.MAX_MOUNTS"
    ),
    "Secret files and nested repositories hidden from a command that only reads, besides the files that it names": (
        "workspace.sandbox.planning.planner.MAX_UNNAMED"
    ),
    "Folders searched for secret files in a granted or `PYTHONPATH` folder": (
        "workspace.sandbox.planning.system.MAX_FOLDERS_BELOW workspace.credentials.MAX_FILES"
    ),
    "Entries searched for secrets in the system's settings": (
        "workspace.sandbox.planning.system.MAX_SYSTEM_ENTRIES,SETTINGS_DEPTH,OPT_DEPTH"
    ),
    "Links followed to their toolchains, in a folder on `PATH`": "workspace.sandbox.planning.system.MAX_PROGRAMS",
    "Files in git's user config, with its includes": (
        "workspace.sandbox.planning.surroundings.MAX_GIT_INCLUDES workspace.disk.MAX_SMALL_FILE_BYTES"
    ),
    "What a project's commands add to package caches, kept in `~/.ruby_coded/caches`": (
        "workspace.sandbox.planning.caches.MAX_STORE_BYTES,MAX_UNUSED_DAYS"
    ),
    "Paths that the sandbox explains when a command fails": (
        "workspace.sandbox.planning.explanations.MAX_EXPLAINED,MAX_PATHS"
    ),
    "Connections through the proxy and forwarded ports": "workspace.sandbox.network.connections.MAX_CONNECTIONS",
    "The head of a request or a plain response": "workspace.sandbox.network.messages.MAX_HEAD_BYTES,HEAD_SECONDS",
    "Connecting to an address": "workspace.sandbox.network.connections.CONNECT_SECONDS",
    "Silence on a connection through the proxy": "workspace.sandbox.network.proxy.IDLE_SECONDS",
    "A background job's ports that you can reach from outside": (
        "workspace.sandbox.network.job_ports.MAX_JOB_PORTS"
        " workspace.sandbox.network.ports.FIRST_RANDOM_PORT,RANDOM_PORT_SECONDS"
    ),
    "A URL to fetch": "workspace.web.download.MAX_URL_CHARACTERS",
    "A fetch": "workspace.web.download.FETCH_SECONDS,MAX_REDIRECTS",
    "A fetched page, as sent and again unpacked": "workspace.web.download.MAX_BODY_BYTES",
    "Converting HTML or a PDF": "workspace.web.conversion.CONVERT_SECONDS,CONVERT_BYTES",
    "Nested HTML elements": "workspace.web.conversion.MAX_DEPTH",
    "A fetched page's text": (
        "workspace.web.conversion.MAX_TEXT_CHARACTERS tools.assistant.web.PAGE_BYTES,ERROR_CHARACTERS"
    ),
    "Pages kept for reading on": "workspace.web.reader.KEPT_PAGES",
    "A file in a checkpoint": "workspace.disk.MAX_KEPT_FILE_BYTES",
    "A checkpoint's size": (
        "workspace.history.recording.capture.ROOM_FOR_DATA,ROOM_FOR_SOURCE,ROOM_FOR_TEXT,SPARE_DISK_BYTES"
    ),
    "The files and folders in a checkpoint": (
        "workspace.history.recording.walk.MAX_ENTRIES,MAX_DATA_ENTRIES,WALK_SECONDS,READ_SECONDS"
    ),
    "The diffs of one finished call, in an editor": ("acp.showing.tool_calls.MAX_DIFF_BYTES"),
    "A message from the editor": "acp.pipes.MAX_MESSAGE_BYTES",
    "Conversations in one answer to `session/list`": "acp.listing.PAGE_SESSIONS",
    "Wrong answers to one form": "acp.questions.asking.MAX_FORM_TRIES",
    "A slash command's description": "acp.commands.MAX_DESCRIPTION_CHARACTERS",
    "The diff that previews an undo": "workspace.history.undoing.preview.MAX_DRAWN_LINES,MAX_DRAWN_BYTES",
    "The review after a command": "agent.calls.settling.MAX_SHOWN_BYTES,MAX_WAIVED_BYTES",
    "What the model is told of changes that you reject in that review": (
        "agent.calls.results.DETAILED_FILES,LISTED_FILES"
    ),
    "A receipt": ("agent.reckoning.MAX_COUNTED_BYTES agent.receipts.MAX_SHOWN_CHECKS,MAX_COMMAND_CHARACTERS"),
    "Syntax colours in a diff": "tui.render.file_colours.MAX_FILE_BYTES,MAX_LINE_BYTES,SURROUNDING_LINES",
    "Changes found inside one long line": "workspace.edit.long_lines.MAX_EDITS,REACH",
    "A project's undo history": "workspace.history.journal.PRUNE_ABOVE_BYTES workspace.history.store.MAX_IDLE_DAYS",
    "The patterns of one ignore file, or the deny rules of one file": "workspace.search.globs.MAX_WILDCARDS",
    "Files in one `read_files` call of a program": "tools.programs.reads.MAX_FILES",
    "A wait for a background job's output": "workspace.process.jobs.MAX_WAIT_SECONDS",
    "`@` words looked up in one message": "agent.input.inbox.MAX_MENTIONS",
    "A wait for what is piped to `pycoded -p`": "headless.pipe.FIRST_SECONDS,SILENT_SECONDS",
    "Unusable replies in a row, in `pycoded run`": "headless.protocols.MAX_BAD_REPLIES",
    "A streamed UTCP reply": "external.utcp.replies.MAX_CHUNKS external.utcp.grpc.client.MAX_CHUNKS",
    "A request over WebRTC": "external.utcp.webrtc.MAX_MESSAGE_BYTES",
    "The arguments of `pycoded tools call`": "cli.tools.MAX_INPUT_BYTES",
    "An external tool's description": "external.tools.MAX_DESCRIPTION_LENGTH",
    "The URI of an MCP resource": "plugins.external_resources.MAX_URI_LENGTH",
    "Lines in a row from an MCP server that are not messages": "external.mcp.stdio.MAX_STRAY_LINES",
    "The undo history of a single turn": "workspace.history.store.MAX_STORE_BYTES",
}


def values(places):
    for place in places.split():
        module, _, names = place.rpartition(".")
        yield from (getattr(import_module(f"pycoded.{module}"), name) for name in names.split(","))


def figures(cell):
    found = re.findall(r"(\d+(?:[,.]\d+)*) ?([KMG]iB|MB|)", cell)
    return [Fraction(number.replace(",", "")) * UNITS[unit] for number, unit in found]


def test_each_figure_on_the_page_equals_its_constant():
    without_links = re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", PAGE.read_text())
    rows = re.findall(r"^\| (?!What \|)(.+?) \| (.+?) \|", without_links, re.MULTILINE)
    assert {what: list(map(float, figures(limit))) for what, limit in rows} == {
        what: list(values(places)) for what, places in CONSTANTS.items()
    }
