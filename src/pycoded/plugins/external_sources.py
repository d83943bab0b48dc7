"""One reading of the assistant's tools files: consent, connections, and what `/tools` says of them."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from pycoded.errors import ConfigError
from pycoded.extensions.plugin import PluginContext, Ui
from pycoded.external.connection import SourceConnection
from pycoded.external.consent import Consent, consent_text
from pycoded.external.declarations import Declaration, Declarations
from pycoded.external.tools import as_functions
from pycoded.external.variables import secret_values
from pycoded.tools.tool import Risk

LISTED_TOOLS = 30
LISTED_PROBLEMS = 20


class Sources:
    def __init__(self, context: PluginContext, ui: Ui) -> None:
        self._context = context
        self._ui = ui
        self._auth = ui.session.agent.auth
        self._declared = Declarations()
        self._links: dict[str, SourceConnection] = {}
        self._asking: asyncio.Task[None] | None = None
        self._is_reload = False  # it ends with a report, and asks again about what was refused

    async def open(self, own_files: Sequence[Path], project_files: Sequence[Path], *, is_reload: bool) -> None:
        """Returns before anything has connected."""
        self._is_reload = is_reload
        consents = await asyncio.to_thread(self._read, own_files, project_files)
        if self._declared.problems and not is_reload:
            self._context.notify("\n".join(self._problems()), "warning")
        questions = []
        for source in self._declared.sources:
            if source.is_disabled:
                continue
            if source.origin.is_trusted or (consent := consents[source.name]).answer:
                self._start(source)
            elif is_reload or consent.answer is None:
                questions.append((source, consent))
        self._asking = asyncio.create_task(self._ask(questions))

    async def settled(self) -> None:
        if self._asking:
            await asyncio.wait([self._asking])
        for link in list(self._links.values()):
            await link.settled()
        self._is_reload = False

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
        self._context.set_tools(())
        await asyncio.gather(*(link.close() for link in self._links.values()))

    def report(self) -> str:
        lines = [line for source in self._declared.sources for line in self._describe(source)] + self._problems()
        return "\n".join(["External tools", *lines]) if lines else ""

    def _read(self, own_files: Sequence[Path], project_files: Sequence[Path]) -> dict[str, Consent]:
        root, declared = self._context.root, self._declared
        for path in own_files:
            declared.read(path, root)
        for path in project_files:
            if os.path.realpath(path) not in map(os.path.realpath, own_files):  # as when the project is HOME
                declared.read(path, root, is_trusted=False)
        untrusted = (source for source in declared.sources if not source.origin.is_trusted)
        return {source.name: Consent(self._auth.config, root, source) for source in untrusted}

    async def _ask(self, questions: Sequence[tuple[Declaration, Consent]]) -> None:
        for source, consent in questions:
            answer = await self._ui.ask_consent(f"Allow the project's tool source {source.name}?", consent_text(source))
            if answer:
                self._start(source)
            else:
                self._context.notify(f"{source.name} was not started. /tools reload asks again.", "info")
            if answer is not None:
                try:
                    await asyncio.to_thread(consent.save, answer)
                except ConfigError as error:
                    self._context.notify(f"The answer holds for this run only. {error}", "warning")

    def _start(self, source: Declaration) -> None:
        self._auth.hide(secret_values(source))
        link = self._links[source.name] = SourceConnection(source, self._publish)
        link.start()

    def _publish(self, changed: SourceConnection) -> None:
        if changed.state == "ready":
            tools = [tool for _, link in sorted(self._links.items()) for tool in link.tools]
            self._context.set_tools([*tools, *as_functions(tools)])
        elif changed.state == "failed" and not self._is_reload:
            self._context.notify(self._shortened(changed.problem), "warning")

    def _describe(self, source: Declaration) -> list[str]:
        link = self._links.get(source.name)
        state: str = link.state if link else "disabled" if source.is_disabled else "not allowed (/tools reload asks)"
        details = []
        if link and link.state == "ready":
            names = [tool.name.partition(".")[2] + " (safe)" * (tool.risk is Risk.SAFE) for tool in link.tools]
            state += f", {len(names):,} tool{'s' * (len(names) != 1)}"
            details = [", ".join(_first(names, LISTED_TOOLS))] if names else []
        elif link and link.state != "connecting":
            state += ", reconnects on the next call" * bool(link.tools)
            details = link.error.splitlines()
        heading = f"  {source.name}: {state} · {source.kind} · {self._shortened(source.origin.label)}"
        return [heading, *(f"    {line}" for line in details)]

    def _problems(self) -> list[str]:
        return [self._shortened(problem) for problem in _first(self._declared.problems, LISTED_PROBLEMS)]

    def _shortened(self, text: str) -> str:
        """It starts with a file's path."""
        for folder, short in ((self._context.root, ""), (Path.home(), "~/")):
            if text.startswith(f"{folder}/"):
                return short + text.removeprefix(f"{folder}/")
        return text


def _first(items: list[str], count: int) -> list[str]:
    return items[:count] + [f"and {len(items) - count:,} more"] * (len(items) > count)
