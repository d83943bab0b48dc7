"""The sources that the tools files declare: their consent and their connections."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pycoded.extensions.plugin import PluginContext, Ui, Wanted
from pycoded.external.connection import Audience, SourceConnection
from pycoded.external.consent import consent_text, consent_to
from pycoded.external.declarations import Declaration, Declarations, Input
from pycoded.external.inputs import open_inputs, save_answers, with_all_answers, with_saved_answers
from pycoded.external.left_logins import delete_logins
from pycoded.external.logins import source_named
from pycoded.external.source import Offer
from pycoded.external.variables import credentials_of
from pycoded.plugins.external_offers import Offers
from pycoded.plugins.external_report import problems_in, report, shortened
from pycoded.settings.consent import Consent, keep_answer


class ExternalSources:
    def __init__(self, context: PluginContext, ui: Ui) -> None:
        self._context = context
        self._ui = ui
        self._audience = Audience(ui.ask_form, takes_only_tools=False)
        self._offers = Offers(context, ui)
        self._declared = Declarations()
        self._connections: dict[str, SourceConnection] = {}
        self._allowed: set[str] = set()  # those that start once the answer is saved
        self._asking: asyncio.Task[None] | None = None
        self._is_reload = False  # a reload reports failures together at its end, and asks again about refused sources

    async def open(self, own_files: Sequence[Path], project_files: Sequence[Path], *, is_reload: bool) -> None:
        """Returns before anything has connected."""
        self._is_reload = is_reload
        consents = await asyncio.to_thread(self._read, own_files, project_files)
        if self._declared.problems and not is_reload:
            self._context.notify("\n".join(problems_in(self._declared, self._context.root)), "warning")
        questions: list[tuple[Declaration, Consent | None]] = []
        for source in self._declared.sources:
            if source.is_disabled:
                continue
            if not (source.origin.is_trusted or (consent := consents[source.name]).answer):
                if is_reload or consent.answer is None:
                    questions.append((source, consent))
            elif await self._may_run(source):
                if open_inputs(source):
                    questions.append((source, None))
                else:
                    self._start(source)
        self._asking = asyncio.create_task(self._ask(questions))

    async def settled(self) -> None:
        if self._asking:
            await asyncio.wait([self._asking])
        for connection in list(self._connections.values()):
            await connection.settled()
        self._is_reload = False

    async def close(self) -> None:
        if self._asking:
            self._asking.cancel()
        self._offers.publish(())
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    def report(self) -> str:
        return report(self._declared, self._connections, self._allowed, self._context.root)

    def named(self, name: str) -> Declaration:
        source = source_named(name, self._declared.sources, "/tools reload reads the files again.")
        return with_saved_answers(self._ui.auth.config, replace(source, answers={}))

    async def permitted(self, source: Declaration) -> Declaration | None:
        """With the user's consent and inputs, which are asked for if need be."""
        if self._asking and source.name not in self._connections:
            await asyncio.wait([self._asking])
            source = self.named(source.name)
        if not (source.origin.is_trusted or source.name in self._connections):
            consent = consent_to(self._ui.auth.config, self._context.root, source)
            if not (consent.answer or await self._is_allowed(source, consent)):
                return None
        return await self._completed(source)

    async def stop(self, source: Declaration) -> None:
        if connection := self._connections.get(source.name):
            await connection.close()
            connection.tools, connection.offer, connection.error = [], Offer(), ""
            self._offers.publish(self._connections.values())

    async def restart(self, source: Declaration) -> SourceConnection:
        await self.stop(source)
        self._start(source)
        await (connection := self._connections[source.name]).settled()
        return connection

    def _read(self, own_files: Sequence[Path], project_files: Sequence[Path]) -> dict[str, Consent]:
        root, declared = self._context.root, self._declared
        for path in own_files:
            declared.read(path, root)
        declared.add_from_editor(self._ui.servers, root)
        for path in project_files:
            declared.read(path, root, is_trusted=False)
        declared.sources = [with_saved_answers(self._ui.auth.config, source) for source in declared.sources]
        untrusted = (source for source in declared.sources if not source.origin.is_trusted)
        consents = {source.name: consent_to(self._ui.auth.config, root, source) for source in untrusted}
        allowed = [source for source in declared.sources if source.origin.is_trusted or consents[source.name].answer]
        for source in allowed:
            self._ui.auth.gate.learn(credentials_of(source))
        delete_logins(allowed, keeps_current=True)
        return consents

    async def _ask(self, questions: Sequence[tuple[Declaration, Consent | None]]) -> None:
        for source, consent in questions:
            if (not consent or await self._is_allowed(source, consent)) and (whole := await self._completed(source)):
                self._start(whole)
            else:
                self._context.notify(f"{source.name} was not started. /tools reload asks again.", "info")

    async def _is_allowed(self, source: Declaration, consent: Consent) -> bool:
        answer = await self._ui.ask_consent(f"Allow the project's tool source {source.name}?", consent_text(source))
        if answer:
            self._allowed.add(source.name)
        if answer is not None:
            await keep_answer(partial(consent.save, answer), self._context.notify)
            self._allowed.discard(source.name)
        return bool(answer)

    async def _completed(self, source: Declaration) -> Declaration | None:
        async def ask(wanted: Input) -> str | None:
            shown = "the file's default" if wanted.password else wanted.default
            on_enter = f"Enter alone gives {shown}." if wanted.default else "Enter alone leaves it empty."
            choices = sorted(wanted.choices, key=lambda each: each != wanted.default)
            text = "\n".join(filter(None, (wanted.description, "" if choices else on_enter)))
            title = f"The tool source {source.name} needs {wanted.id}."
            return await self._ui.ask_value(Wanted(title, text, choices, wanted.password))

        if (whole := await with_all_answers(source, ask)) and whole != source:
            await keep_answer(partial(save_answers, self._ui.auth.config, whole), self._context.notify)
        return whole

    async def _may_run(self, source: Declaration) -> bool:
        return not source.runs_in_project or await self._ui.session.agent.policy.may_run_unreviewed(source.name)

    def _start(self, source: Declaration) -> None:
        self._ui.auth.gate.learn(credentials_of(source))
        connection = self._connections[source.name] = SourceConnection(
            source, self._publish, partial(self._may_run, source), self._audience, hide=self._ui.auth.gate.hide
        )
        connection.start()
        self._offers.publish(self._connections.values())  # a message that names its resources waits for it

    def _publish(self, changed: SourceConnection) -> None:
        if changed.state == "ready":
            self._offers.publish(self._connections.values())
        elif changed.state == "failed" and not self._is_reload:
            self._context.notify(shortened(changed.problem, self._context.root), "warning")
