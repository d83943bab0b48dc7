"""Wires an unattended agent together, runs one task, and reports however that ends."""

import asyncio
import gc
import signal
import sys
from argparse import Namespace
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from pycoded.agent.active_model import ActiveModel
from pycoded.agent.agent import Agent
from pycoded.agent.events import Notice
from pycoded.agent.instructions import read_instructions
from pycoded.agent.permissions.policy import ExecutionPolicy
from pycoded.agent.permissions.rules import Rules
from pycoded.agent.prompts import PromptBuilder
from pycoded.app.direct import open_project
from pycoded.app.model_choice import unattended_model
from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import parse_server
from pycoded.bridges.factory import BridgeFactory
from pycoded.codemode.interpreter import Interpreter
from pycoded.codemode.tool import execute_code_tool
from pycoded.config import UserConfig
from pycoded.crash_log import report_crash
from pycoded.daemon_threads import in_daemon_thread, loading_done
from pycoded.errors import INTERRUPTED, PycodedError
from pycoded.headless.output import Printer, Stream
from pycoded.headless.prompt import SNAPSHOT_HEADING, system_prompt
from pycoded.headless.protocols import Fences, FunctionCalls, UnattendedProtocol
from pycoded.headless.records import Change, Result, RunRecorder, Start, counts
from pycoded.messages import Usage
from pycoded.models.model import Model
from pycoded.store.conversations import Conversations
from pycoded.tools.programs import program_tools
from pycoded.tools.registry import Registry, are_few
from pycoded.tools.tool import Tool
from pycoded.workspace.process.shell import allowed_environment
from pycoded.workspace.workspace import Workspace

HEAD_START = 0.05  # seconds for the first request to leave, before anything else takes the processor
PRICE_WAIT = 3.0  # seconds


def run_task(task: str, root: Path, options: Namespace) -> int:
    auth = AuthManager(UserConfig(), parse_server(options.base_url) if options.base_url else None)
    printer = Printer(Stream(sys.stdout), Stream(sys.stderr), as_json=options.json, is_quiet=options.quiet)
    project, rules = open_project(root, auth, allowed_environment(options.pass_env), lambda event: None)
    for notice in project.notices:
        printer.warn(notice)
    return asyncio.run(Run(options, auth, Workspace(project), rules, printer).perform(task))


class Run:
    def __init__(
        self, options: Namespace, auth: AuthManager, workspace: Workspace, rules: Rules, printer: Printer
    ) -> None:
        self._options = options
        self._auth = auth
        self._workspace = workspace
        self._rules = rules
        self._printer = printer
        self._recorder = RunRecorder(printer.show, options.max_turns)
        self._interpreter = Interpreter()
        self._agent: Agent | None = None
        self._is_interrupted = False
        self._protocol = UnattendedProtocol(
            Fences() if options.response_mode == "code" else FunctionCalls(),
            self._interpreter.check,
            workspace.record.completion_problem if options.require_changes else lambda: None,
            self._recorder,
            auth.clean,
            options.max_turns,
            options.max_tokens,
            options.request_timeout,
        )

    async def perform(self, task: str) -> int:
        """Return the exit status."""
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self._interpreter.close)
            error = await self._supervise(asyncio.create_task(self._work(task, resources)))
            self._recorder.stop_waiting()
            self._workspace.project.close()  # first, so that no command changes a file after the report
            self._printer.finish(result := self._result(error))
        if result.status == "interrupted":
            return INTERRUPTED
        return 1 if error or any(stream.is_broken for stream in self._printer.streams) else 0

    async def _supervise(self, work: asyncio.Task[None]) -> str | None:
        """Return why the work failed, if it did. A signal or a closed pipe cancels it, and nothing after it."""

        def interrupt() -> None:
            self._is_interrupted |= work.cancel()

        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, interrupt)
        for stream in self._printer.streams:
            stream.on_broken = lambda: loop.call_soon_threadsafe(work.cancel)
        try:
            await work
        except asyncio.CancelledError:
            return "Interrupted." if self._is_interrupted else "Stopped, because the output was closed."
        except PycodedError as error:
            return self._auth.clean(str(error))
        except Exception as error:
            return report_crash(error, self._auth.clean)
        return self._recorder.error

    async def _work(self, task: str, resources: AsyncExitStack) -> None:
        options = self._options
        model = await unattended_model(self._auth, options.provider, options.model, has_server=bool(options.base_url))
        self._printer.show(Start(model.provider, model.id, str(self._workspace.root)))
        agent = self._agent = self._assemble(model, await self._external_tools(resources))
        resources.push_async_callback(agent.connection.close)
        await agent.connection.bridge()
        gc.freeze()
        gc.enable()
        if options.context == "repository":
            agent.conversation.add_note(await self._snapshot())
        resources.callback(asyncio.create_task(self._warm_up()).cancel)
        prices = asyncio.create_task(agent.connection.look_up(lambda unlisted: None)) if options.json else None
        await agent.run_turn(task)
        self._recorder.stop_waiting()
        if prices and agent.accounting.total.total:
            await asyncio.wait([prices], timeout=PRICE_WAIT)

    async def _external_tools(self, resources: AsyncExitStack) -> list[Tool]:
        if not self._options.tools:
            return []
        from pycoded.external.unattended import connected, read_files, refuse

        declared = read_files(self._options.tools, self._workspace.root)
        refuse(declared.problems)
        return await resources.enter_async_context(connected(declared, self._auth.hide, self._warn_of_sources))

    def _warn_of_sources(self, problems: list[str]) -> None:
        for problem in problems:
            self._recorder(Notice(self._auth.clean(problem), "warning"))

    def _assemble(self, model: Model, external: list[Tool]) -> Agent:
        options, workspace, emit = self._options, self._workspace, self._recorder
        tools = program_tools(options.allow_shell)
        registry = Registry([*tools, *external, execute_code_tool(self._interpreter, "Run a Python program.")])
        described = [*tools, *external] if are_few(external) else tools
        prompt = system_prompt(self._protocol.form.instruction, described, requires_changes=options.require_changes)
        connection, policy = (
            ActiveModel(BridgeFactory(self._auth), model),
            ExecutionPolicy(registry, None, emit, self._rules),
        )
        saved = Conversations(workspace.root, self._auth.clean, lambda text: emit(Notice(text, "warning")))
        for problem in read_instructions(workspace.root).problems:
            emit(Notice(self._auth.clean(problem), "warning"))
        prompts = PromptBuilder(workspace.root, self._auth.clean, base=prompt)
        agent = Agent(connection, self._auth, workspace, policy, prompts, emit, saved.new)
        if options.continues:
            if not (latest := saved.latest()):
                raise PycodedError(f"There is no saved conversation to continue in {workspace.root}.")
            agent.open(latest)
            agent.accounting.restart()  # the result gives this run's own usage
        agent.protocol = self._protocol
        return agent

    async def _snapshot(self) -> str:
        from pycoded.headless.snapshot import take_snapshot

        size, excluded = self._options.max_context_bytes, self._options.exclude_context
        snapshot = await in_daemon_thread(lambda: take_snapshot(self._workspace, size, excluded))
        self._auth.learn(self._workspace.project.credentials.nearby())
        text = self._auth.clean(snapshot.text)
        self._recorder(Notice(f"Snapshot: {snapshot.file_count:,} files, {len(text.encode()):,} bytes"))
        for path, reason in snapshot.skipped:
            self._recorder(Notice(f"Left out of the snapshot: {path} ({reason})"))
        return f"{SNAPSHOT_HEADING}\n{text}"

    async def _warm_up(self) -> None:
        await loading_done()
        await asyncio.sleep(HEAD_START)
        with suppress(PycodedError):  # the first program will report it
            await self._interpreter.warm_up()

    def _result(self, error: str | None) -> Result:
        tracked, status = self._workspace.record.report(), self._agent and self._agent.status
        return Result(
            "completed" if not error else "interrupted" if self._is_interrupted else "failed",
            self._protocol.report,
            error,
            [Change(change.path, change.status) for change in tracked.changes],
            list(tracked.limits),
            self._protocol.turns,
            counts(status.usage if status else Usage()),
            status.cost if status else None,
        )
