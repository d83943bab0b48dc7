"""The rules of an unattended exchange: its prompt, and the two forms of a reply."""

import uuid
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from pycoded.agent.events import Listener, Notice
from pycoded.agent.requests.budget import Budget
from pycoded.agent.requests.requester import ReplyProtocol
from pycoded.bridges.bridge import Request
from pycoded.codemode.prompt import RULES, interfaces_text
from pycoded.codemode.tool import EXECUTE_CODE
from pycoded.errors import PycodedError
from pycoded.headless.replies import BadReplyError, as_call, parse_reply, programs_of, write_reply
from pycoded.messages import AssistantMessage, Completed, Message, ToolResult, Usage, UserMessage
from pycoded.tools.tool import Tool

SNAPSHOT_HEADING = "The files at the start, which count as read. Later tool results outrank them. The task follows."
_ROLE = "You are pycoded, an unattended coding agent. You act through Python programs."
_EDITING = """\
For a question, edit nothing, and start the report with ANSWER:. \
Any other task, however terse, means: read, edit on disk, verify."""
_ANSWERING = "Edit files only if the task calls for it."
_METHOD = """\
Inspect and refactor with grep and symbols. Batch reads, and do much in each program, but check results before \
dependent work. For a long rewrite, write_file a draft, append_file sections, review it, then commit_file. \
Honour the task's constraints; invent no bugs or needless edits. Say if no change is justified or tests were not run."""
MAX_BAD_REPLIES = 3
ADVISED_CHARACTERS_PER_TOKEN = 1.5  # well under the usual 3 or 4, since thinking counts against the limit too


def system_prompt(instruction: str, tools: Sequence[Tool], budget: Budget, *, requires_changes: bool) -> str:
    goal = _EDITING if requires_changes else _ANSWERING
    return f"{_ROLE} {instruction}\n{goal} {_METHOD} {budget.statement}\n{RULES}\n{interfaces_text(tools)}"


class FunctionCalls:
    """Programs arrive as calls, which is how the Conversation holds them in either form."""

    instruction = f"Call {EXECUTE_CODE} to run a program. A reply without a call is your final report."

    def present(self, request: Request) -> Request:
        return request

    def read(self, reply: AssistantMessage) -> AssistantMessage:
        if not reply.calls and not reply.text.strip():
            raise BadReplyError("it is empty")
        return reply


class Fences:
    """Programs arrive as plain text, so the model needs no function calling and escapes nothing."""

    instruction = "Reply with either one ```python fence, which is run, or FINAL: and your report."

    def __init__(self) -> None:
        self._source: Sequence[Message] = ()
        self._written: list[Message] = []

    def present(self, request: Request) -> Request:
        if request.messages is not self._source:  # the same list only ever grows
            self._source, self._written = request.messages, []
        self._written += map(_as_plain_text, request.messages[len(self._written) :])
        return replace(request, messages=self._written, tools=())

    def read(self, reply: AssistantMessage) -> AssistantMessage:
        if reply.calls:
            raise BadReplyError("it calls a function, and there are none")
        text, code = parse_reply(reply.text)
        calls = () if code is None else (as_call(f"call_{uuid.uuid4().hex[:16]}", code),)
        return replace(reply, text=text, calls=calls)


def _as_plain_text(message: Message) -> Message:
    if isinstance(message, ToolResult):
        return UserMessage(f"Program output:\n{message.text}", is_note=True, media=message.media)
    if isinstance(message, AssistantMessage):
        try:
            text = write_reply(message.text, programs_of(message.calls))
        except BadReplyError:  # made in the assistant, which has other tools
            calls = (f"(Called {call.name} {call.arguments})" for call in message.calls)
            text = "\n".join([message.text, *calls]).strip()
        return replace(message, text=text, calls=())
    return message


class CappedReplies(ReplyProtocol):
    """Nobody is there to stop a reply that runs away, or to clear the conversation."""

    output_ceiling = 32_000
    when_too_long = "Send less"


class UnattendedProtocol(CappedReplies):
    def __init__(
        self,
        form: Fences | FunctionCalls,
        check_program: Callable[[str], Awaitable[str | None]],
        emit: Listener,
        budget: Budget,
        max_tokens: int | None,
        request_seconds: float | None = None,
    ) -> None:
        self.form = form
        self.check_program = check_program
        self.emit = emit
        self.budget = budget
        self.max_tokens = max_tokens
        self.request_seconds = request_seconds
        self._feedback: UserMessage | None = None
        self._bad_replies: list[str] = []  # why each was dropped, since the last good one

    def present(self, request: Request) -> Request:
        return self.form.present(request)

    def prepare(self, request: Request) -> Request:
        request = self.present(request)
        messages = [*request.messages, self._feedback] if self._feedback else request.messages
        return replace(request, messages=messages, max_tokens=self.max_tokens)

    async def accept(self, completed: Completed) -> Completed | None:
        if completed.stop == "refusal":
            raise PycodedError(
                f"The provider stopped the reply under its content policy. {completed.explanation}".rstrip()
            )
        try:
            reply = await self._validate(completed)
        except BadReplyError as error:
            self._reject(str(error).rstrip("."), completed)
            return None
        self._feedback, self._bad_replies = None, []
        return Completed(reply)

    async def _validate(self, completed: Completed) -> AssistantMessage:
        if completed.stop == "length":
            option = f" (--max-tokens {self.max_tokens})" if self.max_tokens else ""
            raise BadReplyError(f"it was cut off at the output limit{option}")
        reply = self.form.read(completed.message)
        for code in programs_of(reply.calls):
            if problem := await self.check_program(code) if code.strip() else "its program is empty":
                raise BadReplyError(problem)
        return reply

    def _reject(self, why: str, completed: Completed) -> None:
        self._bad_replies.append(why)
        if len(self._bad_replies) == MAX_BAD_REPLIES:
            raise PycodedError(f"{MAX_BAD_REPLIES} replies in a row were unusable. The last: {why}.")
        self.emit(Notice(f"Dropped the reply: {why}.", "warning"))
        if over := self.budget.why_over:
            raise PycodedError(f"{over}\nThe last reply was dropped: {why}.")
        feedback = f"Your last reply was dropped, and none of it ran: {why}.\n{self.form.instruction}"
        usage = completed.message.usage or Usage()
        if completed.stop == "length" and (tokens := self.max_tokens or usage.output_tokens + usage.thinking_tokens):
            feedback += f" Keep the whole reply under about {tokens * ADVISED_CHARACTERS_PER_TOKEN:,.0f} characters."
        self._feedback = UserMessage(feedback, is_note=True)
