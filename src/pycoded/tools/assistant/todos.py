"""The model's to-do list. It lives in the results of its calls, so it follows the conversation wherever that goes."""

import re
from collections.abc import Sequence

from pycoded.errors import ToolError
from pycoded.messages import Json, Recap, Todo, TodoStatus
from pycoded.patterns import regex
from pycoded.tools.tool import Effect, Risk, Tool, ToolContext

MAX_TODOS = 100
_TEXT_NAMES = ("content", "step", "description", "title", "text", "task")
_STATUSES: dict[TodoStatus, tuple[str, ...]] = {
    "pending": ("", "pending", "todo", "open", "notstarted", "blocked"),
    "in_progress": ("inprogress", "active", "doing", "started", "-", "~", ">"),
    "completed": ("completed", "complete", "done", "finished", "x"),
}
_DROPPED = ("cancelled", "canceled", "skipped")
_CHECKLIST_LINE = regex(r"\s*(?:(?:[-*+]|\d+[.)])\s+)?(?:\[([ xX~>-]?)\]\s)?(.*)")
_JSON_START = regex(r'\s*(?:\[\s*)?\{\s*"')
_FORM = 'Send the whole list: {"todos": [{"content": "…", "status": "pending, in_progress or completed"}]}.'


def _keep(context: ToolContext, todos: tuple[Todo, ...]) -> str:
    done = sum(each.status == "completed" for each in todos)
    progress = f"{done} of {len(todos)} done" if todos else "empty"
    context.recap(Recap(detail=progress, todos=todos))
    return f"The list is saved: {progress}."


class _TodoTool(Tool, frozen=True):
    def validate(self, arguments: Json) -> Json:
        """Models send the items of other assistants' lists. Their ids and priorities change nothing here."""
        if not isinstance(given := arguments.get("todos"), list) or arguments.get("merge"):
            raise ToolError(_FORM)
        if len(items := [item for each in given for item in _items_in(each)]) > MAX_TODOS:
            raise ToolError(f"The list takes at most {MAX_TODOS} items. Join some of them.")
        return {"todos": tuple(filter(None, map(_todo_from, items)))}


def _items_in(value: object) -> Sequence[object]:
    """A text is a checklist, with an item on each line."""
    if not isinstance(value, str):
        return [value]
    if _JSON_START.match(value):
        raise ToolError(f"That is not valid JSON. {_FORM}")
    return [line for line in value.splitlines() if line.strip()]


def _todo_from(item: object) -> Todo | None:
    """None for one that the model has dropped."""
    text, said = None, ""
    if isinstance(item, str) and (line := _CHECKLIST_LINE.match(item)):
        text, said = line[2], line[1] or ""
    elif isinstance(item, dict):
        text = next((item[name] for name in _TEXT_NAMES if item.get(name)), None)
        said = str(item.get("status") or ("done" if item.get("done") is True or item.get("completed") is True else ""))
    if (word := re.sub(r"[\s_]|(?<=\w)-", "", said.lower())) in _DROPPED:
        return None
    status = next((status for status, words in _STATUSES.items() if word in words), None)
    if not (status and isinstance(text, str) and text.strip()):
        raise ToolError(f"Each item needs a text and a known status. {_FORM}")
    return Todo(" ".join(text.split()), status)


todo: Tool = _TodoTool(
    "todo",
    "Show the user your list for a task of many steps. Send it whole as it changes, beside other calls.",
    Risk.SAFE,
    is_staged=True,  # so that it does not split the review of the edits around it
    function=_keep,
    effects=Effect.CONVERSATION,
    row="Update/Updated the to-do list",
)
