"""The agent on a thread of its own, behind the one surface that a screen, commands and plugins use."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pycoded.agent.agent import CANCELLED, Agent
from pycoded.agent.events import (
    ApprovalClosed,
    ApprovalRequested,
    Listener,
    Notice,
    Outcome,
    QueueEmptied,
    TurnFinished,
    TurnStarted,
    WorkStarted,
)
from pycoded.agent.input.mentions import Typed, joined
from pycoded.agent.input.user_command import run_user_command
from pycoded.agent.permissions.approval import Approval, Decision, RuntimeMode
from pycoded.crash_log import explain
from pycoded.models.model import Model

T = TypeVar("T")
TurnWork = Callable[[], Coroutine[Any, Any, Outcome]]
CLOSE_SECONDS = 3
_PUT_OFF = Notice("What commands changed is still on disk. Its review comes before your next message.", "warning")
EXIT_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)  # a front end closes its session on these


class LoopThread(threading.Thread):
    """Work may be handed in from any thread, even before `start`."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._is_closed = False
        super().__init__(target=self._loop.run_forever, name=name, daemon=True)

    def call_soon(self, function: Callable[..., object], *arguments: object) -> None:
        self._loop.call_soon_threadsafe(function, *arguments)

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def close(self, clean_up: Callable[[], Awaitable[object]]) -> None:
        """Cancel every task, then clean up. Waits for both, up to a limit."""
        if self.ident is None:
            self.start()  # work that was queued must end in the usual way
        if self.is_alive() and not self._is_closed:  # the thread outlives a first call by a moment
            self._is_closed = True
            with suppress(TimeoutError):
                self.submit(_shut_down(clean_up)).result(CLOSE_SECONDS)
            self.call_soon(self._loop.stop)


async def _shut_down(clean_up: Callable[[], Awaitable[object]]) -> None:
    await _end_other_tasks()
    await clean_up()
    await asyncio.get_running_loop().shutdown_asyncgens()  # a cancel leaves some of a library's streams open
    await _end_other_tasks()


async def _end_other_tasks() -> None:
    await asyncio.sleep(0)  # lets work that is already queued become a task
    while others := asyncio.all_tasks() - {asyncio.current_task()}:  # a task may start another as it ends
        await asyncio.sleep(0)  # one that is cancelled before its first step leaves Python's "never awaited" warning
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


class UserReviewer:
    """Puts approvals to the user, one at a time and in order, and waits without a limit. Lives on the agent's loop."""

    def __init__(self, emit: Listener) -> None:
        self._emit = emit
        self._answers: dict[Approval, asyncio.Future[Decision]] = {}
        self._one_at_a_time = asyncio.Lock()  # a command or a job may ask while another question is open

    async def __call__(self, approval: Approval) -> Decision:
        async with self._one_at_a_time:
            return await self._ask(approval)

    async def _ask(self, approval: Approval) -> Decision:
        answer: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._answers[approval] = answer
        self._emit(ApprovalRequested(approval))
        decision = None
        try:
            decision = await answer
            return decision
        finally:
            del self._answers[approval]
            self._emit(ApprovalClosed(approval, decision))

    def decide(self, approval: Approval, decision: Decision) -> bool:
        """Return whether it counts. A late or second answer is dropped, so it can never approve the next question."""
        if not (answer := self._answers.get(approval)) or answer.done():
            return False
        answer.set_result(decision)
        return True


class Session:
    """Every method may be called from any thread, and returns at once. `agent` is for reading, between turns."""

    def __init__(
        self, agent: Agent, reviewer: UserReviewer, emit: Listener, close_tools: Callable[[], Awaitable[None]]
    ) -> None:
        self.agent = agent
        self.finished_turns = 0  # work done through `perform` counts too
        self._close_tools = close_tools
        self._reviewer = reviewer
        self._emit = emit
        self._thread = LoopThread("agent")
        self._is_busy = False
        self._handover = threading.RLock()  # so that a turn's last event comes before the next turn's first
        self._turn: asyncio.Task[Outcome] | None = None
        self._offering: Future[None] | None = None

    def start(self) -> Future[None]:
        """The future is done once the model's window and prices have been looked up."""
        self._thread.start()
        self.spawn(self._begin_hooks())
        if self.agent.policy.has_reviewer:  # or else it waits for a run that has one
            self._offering = self.spawn(self._offer_what_was_left())
        return self.spawn(self._look_up_model())

    async def offered(self) -> None:
        """Wait until the review that an earlier run left, if there is one, has begun."""
        if self._offering:
            await asyncio.wait([asyncio.wrap_future(self._offering)])

    def warm(self) -> None:
        """A message is on its way, so open the connection to the provider, and ask git for its state."""
        self._thread.call_soon(self.agent.look_ahead)
        self.spawn(self.agent.connection.warm())

    @property
    def has_started(self) -> bool:
        return self._thread.ident is not None

    @property
    def mode(self) -> RuntimeMode:
        return self.agent.mode

    @property
    def has_unsaved_plan(self) -> bool:
        return self.agent.plan is not None and self.agent.plan.needs_saving

    def set_mode(self, mode: RuntimeMode) -> None:
        self.agent.set_mode(mode)
        self._change(self.agent.policy.reset_counters)

    def cycle_mode(self) -> None:
        with self._handover:
            self.agent.cycle_mode(self._is_busy)
        self._change(self.agent.policy.reset_counters)

    def switch_model(self, model: Model) -> Future[None]:
        """Keep the history and the mode. Call it again for the same model after its login has changed."""

        async def switch() -> None:
            await self.agent.connection.switch(model)
            self._emit(self.agent.status)
            await self._look_up_model()

        return self.spawn(switch())

    def set_effort(self, effort: str | None) -> Future[None]:
        return self._change(lambda: self.agent.connection.set_effort(effort))

    def spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Do network work on the agent's loop. A failure becomes a notice; cancel the future to stop it."""

        def report_failure(done: Future[T]) -> None:
            if not done.cancelled() and (error := done.exception()):
                self.report(error)

        future = self._thread.submit(work)
        future.add_done_callback(report_failure)
        return future

    async def caught_up(self) -> None:
        """Wait, on another loop, until the agent's loop has got past all that is queued there now."""
        await asyncio.wrap_future(self.spawn(asyncio.sleep(0)))

    def send_async(self, text: str) -> Future[Outcome] | None:
        """Start a turn and return its outcome to come, or None if one is running."""
        with self._handover:
            if not self._is_busy:
                self.agent.settle_mode()
            return self._occupy(TurnStarted(text), lambda: self.agent.run_turn(text))

    def send_or_queue(self, message: Typed) -> None:
        with self._handover:
            if not self.send_async(message):
                self.agent.settle_mode()
                self.agent.inbox.queue(message)

    def run_command(self, command: str) -> Future[Outcome] | None:
        """Run the user's own shell command, unless a turn is running."""
        return self.perform("running your command", lambda: run_user_command(self.agent, self._emit, command))

    def perform(self, activity: str, work: Callable[[], Awaitable[object]]) -> Future[Outcome] | None:
        """Do work in a turn's place, unless one is running: it shows as `activity`, and `cancel` stops it."""

        async def run() -> Outcome:
            await work()
            return Outcome.DONE

        return self._occupy(WorkStarted(activity), run)

    def cancel(self, *, puts_review_off: bool = False) -> None:
        """A turn does not end until what its commands changed is reviewed, unless that is put off."""
        self._thread.call_soon(self._cancel_turn, puts_review_off)

    def review_put_off(self) -> Future[Outcome] | None:
        awaiting = self.agent.awaiting
        return self.perform("reviewing", self.agent.review_jobs) if awaiting.is_put_off and awaiting.watched else None

    async def ask(self, approval: Approval) -> Decision:
        """Put a review to the user, from work that `perform` runs."""
        return await self._reviewer(approval)

    def decide(self, approval: Approval, decision: Decision) -> None:
        def answer() -> None:
            if self._reviewer.decide(approval, decision) and decision.starts_auto:
                self.set_mode(RuntimeMode.AUTO)
                self._emit(Notice(self.agent.status.about_auto))

        self._thread.call_soon(answer)

    def reset_chat(self) -> Future[None]:
        return self._change(self.agent.clear)

    def close(self) -> None:
        """Stop the turn and all that it started. This one waits."""
        was_running = self._thread.is_alive() and not self.agent.awaiting.is_closed
        self.agent.awaiting.is_closed = True
        if was_running and self.agent.hooks.want("on_session_end"):  # while the plugins are still open
            with suppress(TimeoutError):
                self._thread.submit(self._close_hooks()).result(CLOSE_SECONDS)
        self._thread.close(lambda: asyncio.gather(self.agent.connection.close(), self._close_tools()))
        self.agent.workspace.project.close()
        self.agent.awaiting.abandon()

    def _change(self, change: Callable[[], None]) -> Future[None]:
        """Make the change on the agent's loop, then announce the new status."""
        made: Future[None] = Future()
        for step in (change, lambda: self._emit(self.agent.status), lambda: made.set_result(None)):
            self._thread.call_soon(step)
        return made

    def _occupy(self, start: TurnStarted | WorkStarted, run: TurnWork) -> Future[Outcome] | None:
        with self._handover:
            if self._is_busy:
                return None
            self._is_busy = True
            self._emit(start)
        ended: Future[Outcome] = Future()
        ended.set_running_or_notify_cancel()  # only `cancel` stops a turn
        self._thread.call_soon(self._start_turn, run, ended)
        return ended

    def _start_turn(self, run: TurnWork, ended: Future[Outcome]) -> None:
        self.agent.awaiting.is_put_off = False
        self._turn = asyncio.create_task(run())
        self._turn.add_done_callback(partial(self._finish_turn, ended))

    def _cancel_turn(self, puts_review_off: bool = False) -> None:
        self.agent.awaiting.is_put_off |= puts_review_off
        # Wait a step: a task that is cancelled before it has started never runs, and its message would be lost.
        if turn := self._turn:
            self._thread.call_soon(lambda: turn.cancelling() or turn.cancel())

    def _finish_turn(self, ended: Future[Outcome], turn: asyncio.Task[Outcome]) -> None:
        if turn.cancelled():
            outcome = Outcome.CANCELLED
            self._emit(CANCELLED)
            if self.agent.awaiting.is_put_off and any(each.mark.is_held for each in self.agent.awaiting.watched):
                self._emit(_PUT_OFF)
        elif error := turn.exception():
            outcome = Outcome.FAILED
            self.report(error)
        else:
            outcome = turn.result()
        self._emit(self.agent.status)
        with self._handover:
            self.finished_turns += 1
            self._is_busy = False
            ended.set_result(outcome)  # first, so that a command's next dialog is open before the prompt is free
            if self._is_busy:  # the command went straight on to more work, whose end will see to the queue
                return
            queued = self.agent.inbox.drain()
            if queued and outcome is Outcome.DONE:
                self._is_busy = True
                self._emit(QueueEmptied())
                self._emit(TurnStarted(message := joined(queued)))
                self._start_turn(lambda: self.agent.run_turn(message), Future())
                return
            if queued:
                self._emit(QueueEmptied(queued))
            self._emit(TurnFinished(outcome))

    def report(self, error: BaseException) -> None:
        auth = self.agent.auth
        self._emit(Notice(explain(error, auth.gate, auth.how_to_log_in), "error"))

    async def _begin_hooks(self) -> None:
        """As a task, so that it comes after the loading of plugins."""
        self.agent.hooks.begin()

    async def _close_hooks(self) -> None:
        if self._turn:
            self._cancel_turn()
            await asyncio.wait([self._turn])
        await self.agent.hooks.close()

    async def _offer_what_was_left(self) -> None:
        """If a turn has begun meanwhile, its end sees to that."""
        if await self.agent.awaiting.adopt(self.agent.workspace):
            self.perform("reviewing", self.agent.review_jobs)

    async def _look_up_model(self) -> None:
        def on_unlisted(model: Model) -> None:
            unknown = "prices" if self.agent.connection.window else "context window and prices"
            self._emit(Notice(f"{model} is in no catalog, so its {unknown} are unknown."))

        connection = self.agent.connection
        await connection.look_up(on_unlisted)
        if (info := connection.infos.get(connection.model)) and info.ignores_tools:
            problem = f"The chat template of {info.model} has no tools, so it cannot read or edit files."
            self._emit(Notice(f"{problem} Load another model or template.", "warning"))
        await self.price_earlier_models()

    async def price_earlier_models(self) -> None:
        await self.agent.accounting.price_earlier_models(self.agent.connection.model)
        self._emit(self.agent.status)
