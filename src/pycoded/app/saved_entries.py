"""The transcript of a conversation that was saved."""

import re
from collections.abc import Sequence

import msgspec

from pycoded.app.state import CallEntry, Entry, NoticeEntry, ReasoningEntry, ReplyEntry, UserEntry
from pycoded.messages import AssistantMessage, Json, Message, ToolCall, ToolResult, UserMessage

_ATTACHED = re.compile(r"\[Attached: (.*)\]\n")
_USER_RAN = re.compile(r"\[The user ran: (.*?)\]\n(.*)", re.DOTALL)


def entries_of(messages: Sequence[Message]) -> list[Entry]:
    entries: list[Entry] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        match message:
            case UserMessage(text, is_note=False):
                entries.append(UserEntry(text))
            case UserMessage(text) if attached := _ATTACHED.match(text):
                entries.append(NoticeEntry(f"Attached {attached[1]}."))
            case UserMessage(text) if ran := _USER_RAN.match(text):
                entries.append(_user_command(ran[1], ran[2]))
            case AssistantMessage(text, reasoning):
                if reasoning:
                    entries.append(ReasoningEntry([reasoning]))
                if text:
                    entries.append(ReplyEntry([text]))
                calls = {call.id: call for call in message.calls}
            case ToolResult(call_id):
                call = calls[call_id]
                entries.append(CallEntry(call.name, _object(call.arguments), message.outcome, output=_shown(message)))
    return entries


def _user_command(command: str, report: str) -> CallEntry:
    entry = CallEntry("you ran", {"command": command}, "done", output=report, is_users=True)
    if report.startswith("Exit code: "):
        entry.status = "failed"
    elif report.startswith("Stopped by the user."):
        entry.status = "cancelled"
    return entry


def _shown(result: ToolResult) -> str:
    """An error reaches the model as a JSON object of texts."""
    parts = _object(result.text) if result.is_error else {}
    return "\n".join(map(str, parts.values())) or result.text


def _object(text: str) -> Json:
    try:
        return msgspec.json.decode(text, type=Json)
    except (ValueError, RecursionError):
        return {}
