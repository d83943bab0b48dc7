"""Runs one task with nobody to ask, and reports however that ends."""

import asyncio
import gc
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from pycoded.agent.agent import Agent
from pycoded.agent.events import Level, Notice
from pycoded.agent.lifecycle import Hook
from pycoded.agent.requests.budget import Budget
from pycoded.agent.requests.prompts import Skills
from pycoded.app.build import SandboxFlags, build_agent, build_core
from pycoded.app.model_choice import unattended_model
from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import server_from_option
from pycoded.daemon_threads import in_daemon_thread, loading_done
from pycoded.errors import PycodedError
from pycoded.extensions.hook_loader import HookLoader
from pycoded.extensions.installed import are_turned_off, installed_plugins
from pycoded.headless.completion import CompletionCheck
from pycoded.headless.continuing import go_on
from pycoded.headless.output import Printer
from pycoded.headless.pipe import holds_input
from pycoded.headless.protocols import (
    SNAPSHOT_HEADING,
    Fences,
    FunctionCalls,
    UnattendedProtocol,
    system_prompt,
)
from pycoded.headless.records import RunRecorder, Start
from pycoded.headless.supervisor import PRICE_WAIT, Supervisor
from pycoded.models.model import Model
from pycoded.settings.config import UserConfig
from pycoded.settings.places import Kind, existing
from pycoded.streams import Stream, reserved_stdout
from pycoded.tools.programs import program_tools
from pycoded.tools.registry import are_few
from pycoded.tools.tool import Tool
from pycoded.workspace.process.shell import allowed_environment

HEAD_START = 0.05  # seconds for the first request to leave, before anything else takes the processor
_IGNORED_INPUT = (
    "Standard input was not read. `pycoded run -` takes the task from it, and `pycoded -p TASK` sends it along."
)


def run_task(task: str, root: Path, options: Namespace) -> int:
    auth = AuthManager(UserConfig(), server_from_option(options.base_url))
    with reserved_stdout() as stdout:
        printer = Printer(
            stdout, Stream(sys.stderr), as_json=options.json, is_quiet=options.quiet, is_verbose=options.verbose
        )
        return asyncio.run(Run(options, root, auth, printer).perform(task))


class Run:
    def __init__(self, options: Namespace, root: Path, auth: AuthManager, printer: Printer) -> None:
        self._options = options
        self._gate = auth.gate
        self._printer = printer
        self._recorder = RunRecorder(printer.show, options.max_turns)
        self._budget = Budget(options.max_turns, options.max_cost)
        self._check = CompletionCheck(self._recorder, self._budget, requires_changes=options.require_changes)
        self._tools = program_tools(options.allow_shell, allow_web=bool(SandboxFlags.of(options).allow_host))
        if options.allow_shell:
            from pycoded.tools.programs.commands import job

            self._tools += (job,)
        env = allowed_environment(options.pass_env)
        self._core = core = build_core(
            root,
            auth,
            env,
            self._tools,
            added=options.add_dir,
            flags=SandboxFlags.of(options),
            listener=self._recorder,
            approves_all=True,
            hooks=[self._check],
        )
        self._workspace, self._emit = core.calls.workspace, core.calls.emit
        self._hooks = HookLoader(core.project, auth, lambda text, level: self._emit(Notice(text, level)))
        self._protocol = UnattendedProtocol(
            Fences() if options.response_mode == "code" else FunctionCalls(),
            core.interpreter.check,
            self._emit,
            self._budget,
            options.max_tokens,
            options.request_timeout,
        )
        self._agent: Agent | None = None

    async def perform(self, task: str) -> int:
        """Return the exit status."""
        for notice in self._core.project.notices:
            self._printer.warn(notice)
        supervisor = Supervisor(self._printer, self._recorder, self._gate)
        async with AsyncExitStack() as resources:
            resources.push_async_callback(self._core.close_tools)
            await supervisor.watch(self._work(task, resources))
            if self._agent:
                await self._agent.hooks.close()
            self._workspace.project.close()
            if self._options.task != "-" and holds_input():  # only now, as the command before the pipe may be slow
                self._printer.warn(_IGNORED_INPUT)
            status = self._agent.status if self._agent else None
            return supervisor.finish(self._workspace, self._check.report, self._budget.used, status)

    async def _work(self, task: str, resources: AsyncExitStack) -> None:
        options, auth = self._options, self._core.auth
        model = await unattended_model(auth, options.provider, options.model, has_server=bool(options.base_url))
        self._printer.show(Start(model.provider, model.id, str(self._workspace.root)))
        agent = self._agent = self._build_agent(
            model, await self._external_tools(), await self._plugin_hooks(resources)
        )
        resources.push_async_callback(agent.connection.close)
        self._hooks.load()
        agent.hooks.begin()
        agent.look_ahead()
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

    async def _plugin_hooks(self, resources: AsyncExitStack) -> Callable[[], Sequence[Hook]]:
        # A program that starts pycoded itself may have registered one.
        if "pycoded.plugins" not in sys.modules and (are_turned_off() or not installed_plugins()):
            return tuple
        from pycoded.headless.turn_plugins import hooks_of_plugins

        def notify(text: str, level: Level) -> None:
            if level == "error":  # a guard may be missing, which even --quiet must say
                self._printer.warn(self._gate.mask(text))
            else:
                self._emit(Notice(text, level))

        return await resources.enter_async_context(hooks_of_plugins(self._workspace.root, notify))

    async def _external_tools(self) -> list[Tool]:
        if not self._options.tools:
            return []
        from pycoded.external.unattended import read_files, refuse

        declared = read_files(self._options.tools, self._workspace.root)
        refuse(declared.problems)
        return await self._core.connect(declared, self._warn)

    def _warn(self, problems: Sequence[str]) -> None:
        for problem in problems:
            self._emit(Notice(problem, "warning"))

    def _build_agent(self, model: Model, external: list[Tool], of_plugins: Callable[[], Sequence[Hook]]) -> Agent:
        options = self._options
        described = [*self._tools, *external] if are_few(external) else self._tools
        prompt = system_prompt(
            self._protocol.form.instruction, described, self._budget, requires_changes=options.require_changes
        )
        agent = build_agent(
            self._core,
            model,
            protocol=self._protocol,
            budget=self._budget,
            skills=self._skills(),
            system_prompt=prompt,
            changing_hooks=lambda: (*self._hooks.in_use(), *of_plugins()),
        )
        if options.continues:
            go_on(agent, self._core.conversations)
        return agent

    def _skills(self) -> Skills | None:
        if not existing(Kind.SKILLS, self._workspace.root):
            return None
        from pycoded.extensions.skills import SkillCatalog

        skills = SkillCatalog(self._workspace.root, self._core.project, self._core.calls.policy.rules)
        skills.reload()
        self._warn([f"Skipped as invalid: {each}" for each in skills.loaded.invalid])
        return skills

    async def _snapshot(self) -> str:
        from pycoded.headless.snapshot import take_snapshot

        size, excluded = self._options.max_context_bytes, self._options.exclude_context
        snapshot = await in_daemon_thread(lambda: take_snapshot(self._workspace, size, excluded))
        self._gate.learn(self._core.project.credentials.nearby())
        self._emit(Notice(f"Snapshot: {snapshot.file_count:,} files, {len(snapshot.text.encode()):,} bytes"))
        for path, reason in snapshot.skipped:
            self._emit(Notice(f"Left out of the snapshot: {path} ({reason})"))
        return f"{SNAPSHOT_HEADING}\n{snapshot.text}"

    async def _warm_up(self) -> None:
        await loading_done()
        await asyncio.sleep(HEAD_START)
        with suppress(PycodedError):  # the first program will report it
            await self._core.interpreter.warm_up()
