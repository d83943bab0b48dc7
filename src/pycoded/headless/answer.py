"""`pycoded -p`: the assistant itself takes one message, with nobody to ask, and its answer is printed."""

import asyncio
import gc
import sys
from argparse import Namespace
from pathlib import Path

from pycoded.agent import events
from pycoded.agent.input.mentions import from_command_line
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.plans import find_clarification
from pycoded.agent.requests.budget import Budget
from pycoded.app.assistant import Assistant, Unattended, assemble
from pycoded.app.build import SandboxFlags
from pycoded.app.model_choice import unattended_model
from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import server_from_option
from pycoded.daemon_threads import in_daemon_thread
from pycoded.errors import PycodedError
from pycoded.headless import records
from pycoded.headless.calls import CallRecorder
from pycoded.headless.continuing import go_on
from pycoded.headless.output import AnswerPrinter
from pycoded.headless.pipe import is_piped, read_pipe
from pycoded.headless.protocols import CappedReplies
from pycoded.headless.supervisor import PRICE_WAIT, Supervisor
from pycoded.messages import UserMessage
from pycoded.settings.config import UserConfig
from pycoded.streams import Stream, reserved_stdout
from pycoded.text.masking import encodable
from pycoded.unattended_options import DEFAULT_TURNS

_PIPED = "standard input"


def answer(root: Path, options: Namespace) -> int:
    auth = AuthManager(UserConfig(), server_from_option(options.base_url))
    with reserved_stdout() as stdout:
        printer = AnswerPrinter(stdout, Stream(sys.stderr), as_json=options.json)
        return asyncio.run(Exchange(options, root, auth, printer).perform())


class Transcriber:
    """Listens to the assistant: keeps its answer, passes on its warnings, and makes a record of each call."""

    def __init__(self, printer: AnswerPrinter, recorder: records.RunRecorder) -> None:
        self.answer: str | None = None
        self.outcome: events.Outcome | None = None
        self.problem = ""  # the latest error, which is held back since it may be why the turn ends
        self._printer = printer
        self._recorder = recorder
        self._calls = CallRecorder(printer.show)

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.CallStarted() | events.CallFinished() | events.SubagentStarted() | events.InSubagent():
                self._calls(event)
            case events.CallOutput() | events.StepFinished():
                pass  # a call's one record has its result
            case events.Notice(text, "error"):
                self.tell_problem()
                self.problem = text
            case events.TurnFinished(outcome):
                self.outcome = outcome
            case _:
                if isinstance(event, events.ReplyFinished):
                    self.answer = None if event.message.calls else _in_plain_words(event.message.text)
                self._recorder(event)

    def tell_problem(self) -> None:
        if self.problem:
            self._printer.show(records.Notice("warning", self.problem))
            self.problem = ""


def _in_plain_words(reply: str) -> str:
    """A conversation from the screen has taught the model to put a question in tags."""
    if not (asked := find_clarification(reply)):
        return reply.strip()
    options = (f"{number}. {option}" for number, option in enumerate(asked.options, 1))
    return "\n".join([asked.prose, "", asked.question, *options]).strip()


class Exchange:
    def __init__(self, options: Namespace, root: Path, auth: AuthManager, printer: AnswerPrinter) -> None:
        self._options = options
        self._root = root
        self._auth = auth
        self._printer = printer
        self._budget = Budget(options.max_turns or DEFAULT_TURNS, options.max_cost)
        self._recorder = records.RunRecorder(printer.show, options.max_turns or DEFAULT_TURNS)
        self._heard = Transcriber(printer, self._recorder)
        self._assistant: Assistant | None = None

    async def perform(self) -> int:
        """Return the exit status."""
        supervisor = Supervisor(self._printer, self._recorder, self._auth.gate)
        await supervisor.watch(self._work())
        if not self._assistant:
            return supervisor.finish(None, None, 0, None)
        self._assistant.session.close()
        agent = self._assistant.agent
        return supervisor.finish(agent.workspace, self._heard.answer, self._budget.used, agent.status)

    async def _work(self) -> None:
        options, heard = self._options, self._heard
        assistant = await self._open()
        assistant.agent.look_ahead()
        prices = assistant.session.start()
        message = await self._message(assistant)
        await asyncio.wrap_future(assistant.session.spawn(assistant.plugins.ready()))
        gc.freeze()
        gc.enable()
        await asyncio.wrap_future(assistant.send_unattended(message))
        await assistant.session.caught_up()  # the turn's last event follows its end
        if heard.outcome is not events.Outcome.DONE:
            raise PycodedError(heard.problem or ("The answer is not whole." if heard.outcome else "Nothing was sent."))
        heard.tell_problem()
        if why := self._budget.why_unfinished(heard.answer or ""):
            raise PycodedError(why)
        if not heard.answer:
            raise PycodedError("The model gave no answer." if self._budget.used else "Nothing was sent.")
        if options.json:
            await asyncio.wait([asyncio.wrap_future(prices)], timeout=PRICE_WAIT)

    async def _open(self) -> Assistant:
        options, auth = self._options, self._auth
        model = await unattended_model(auth, None, options.model, has_server=bool(options.base_url), is_run=False)
        self._printer.show(records.Start(model.provider, model.id, str(self._root)))
        assistant = self._assistant = assemble(
            self._root,
            auth,
            model,
            SandboxFlags.of(options),
            added=options.add_dir,
            unattended=Unattended(self._heard, self._budget, CappedReplies()),
        )
        agent, mode = assistant.agent, RuntimeMode(options.mode or RuntimeMode.AGENT)
        agent.set_mode(RuntimeMode.READ_ONLY if mode is RuntimeMode.AGENT else mode)
        agent.working_mode = RuntimeMode.READ_ONLY  # or a go-ahead for a saved plan would allow changes
        if options.continues or options.resume:
            go_on(agent, assistant.saved, options.resume)
        return assistant

    async def _message(self, assistant: Assistant) -> str:
        """What is piped goes with the message, or else is the message."""
        message, piped = encodable(self._options.message.strip()), ""
        is_argument = message not in ("", "-")
        if message == "-" or is_piped():
            warn = None if message == "-" or self._options.wait_for_input else self._printer.warn
            piped = await in_daemon_thread(lambda: read_pipe(warn))
        if not is_argument:
            message = piped.strip()
        elif piped.strip():
            self._auth.gate.learn(assistant.agent.workspace.project.credentials.nearby())
            note = UserMessage(f"[Piped in by the user, whose message follows]\n{piped}", is_note=True, attached=_PIPED)
            assistant.agent.conversation.add_user(note)
        if not message:
            raise PycodedError('The task is blank. Give it in quotes: pycoded -p "TASK".')
        return from_command_line(message) if is_argument else message
