"""A tool source's form as dialogs: one that lists the fields and sends them, and one to fill in each."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from msgspec.structs import replace

from pycoded.app.questions import Choice, Dialog, Tick, WholeForm
from pycoded.app.state import State
from pycoded.auth.sign_in import open_in_browser
from pycoded.errors import PycodedError
from pycoded.forms import Answer, Field, Form, Value
from pycoded.text.masking import Mask
from pycoded.workspace.edit.changes import ChangeSet

FIELDS_IN_VIEW = 4  # on a small screen


class FormDialog:
    """Each callback opens the next dialog itself, so that no key can fall between two of them."""

    def __init__(self, state: State, mask: Mask, form: Form) -> None:
        self._state = state
        self._mask = mask
        self._form = form
        self._title = f"The tool source {form.asker} asks"
        self._values = {each.name: each.default for each in form.fields if each.default is not None}
        self._answer: Future[Answer] = Future()
        self._shown: Dialog | None = None

    async def answer(self) -> Answer:
        self._show(replace(self._link(0) if self._form.link else self._overview(0), is_unasked=True))
        try:
            return await asyncio.wrap_future(self._answer)
        finally:
            self._end("cancel")

    def _show(self, dialog: Dialog | None) -> None:
        with self._state.lock:
            if self._shown:
                self._state.withdraw(self._shown)
            if dialog and not self._answer.done():
                choices = [replace(each, label=self._mask(each.label)) for each in dialog.choices]
                self._shown = replace(
                    dialog, title=self._mask(dialog.title), text=self._mask(dialog.text), choices=choices
                )
                self._state.ask_when_free(self._shown)

    def _end(self, answer: Answer) -> None:
        with self._state.lock:
            self._show(None)
            with suppress(InvalidStateError):  # it was answered or given up meanwhile
                self._answer.set_result(answer)

    def _main(self, text: str, choices: list[Choice], selected: int) -> Dialog:
        cancel = partial(self._end, "cancel")
        whole = WholeForm(self._form, self._take_whole) if self._form.fields else None
        scrolling = ChangeSet()
        return Dialog(self._title, text, choices, dismiss=cancel, selected=selected, changes=scrolling, whole=whole)

    def _decline(self) -> Choice:
        return Choice("Decline", partial(self._end, "decline"), stance="no")

    def _take_whole(self, answer: Answer) -> None:
        if isinstance(answer, str):
            self._end(answer)
            return
        given = (each for each in self._form.fields if each.name in answer)
        self._values = {each.name: each.checked(answer[each.name]) for each in given}
        self._send()

    def _overview(self, selected: int) -> Dialog:
        fields, decline = self._form.fields, self._decline()
        if not fields:  # a stray Enter must not be a yes
            return self._main(self._form.message, [decline, Choice("Accept", self._send, stance="yes")], 0)
        rows = [self._row(index, each) for index, each in enumerate(fields)]
        below = f"\n(Send and Decline follow the {len(rows)} fields.)" if len(rows) > FIELDS_IN_VIEW else ""
        return self._main(self._form.message + below, [*rows, Choice("Send", self._send), decline], selected)

    def _row(self, index: int, field: Field) -> Choice:
        def edit() -> None:
            self._show(self._editor(index, field))

        if field.name in self._values:
            return Choice(f"{field.label}: {field.shown(self._values[field.name])}", edit)
        return Choice(f"{field.label}:", edit, "required" if field.is_required else "optional")

    def _send(self) -> None:
        if missing := [each.label for each in self._form.fields if each.is_required and each.name not in self._values]:
            raise PycodedError(self._mask(f"Still required: {', '.join(missing)}."))
        self._end(self._values)

    def _editor(self, index: int, field: Field) -> Dialog:
        def take(value: Value | None) -> None:
            if value is None:
                self._values.pop(field.name, None)
            else:
                self._values[field.name] = value
            self._show(self._overview(index + 1))

        current = self._values.get(field.name)
        dialog = Dialog(
            f"{self._title}: {field.label}", field.description, dismiss=lambda: self._show(self._overview(index))
        )
        empty = [] if field.is_required else [Choice("Leave empty", partial(take, None))]
        text = f"{field.description}\nIt takes {field.expected}.".lstrip()
        if field.kind == "array":
            return replace(dialog, text=text, choices=[*_ticks(field, current, take), *empty])
        if field.options:
            choices = [Choice(label, partial(take, value)) for value, label in field.options.items()]
            selected = 0 if current is None else list(field.options).index(current)
            return replace(dialog, choices=[*choices, *empty], selected=selected)
        keep = [] if current is None else [Choice(f"Keep {field.shown(current)}", partial(take, current))]
        return replace(
            dialog,
            text=text,
            choices=[*keep, *empty],
            field="text",
            submit=lambda typed: take(field.read(typed)),
            invitation="Or type a value",
        )

    def _link(self, selected: int) -> Dialog:
        link, opens = self._form.link, []

        def visit() -> None:
            open_in_browser(link)
            self._show(self._link(2))

        with suppress(ValueError):  # such a link is only shown, as is one that would start some other program
            if (parts := urlsplit(link)).scheme in ("http", "https") and parts.hostname and "\\" not in parts.netloc:
                opens = [Choice(f"Open {parts.hostname.encode('idna').decode()} in the browser", visit)]
        choices = [self._decline(), *opens, Choice("I have done it", self._send, stance="yes")]
        return self._main(f"{self._form.message}\n\n{link}", choices, selected)


def _ticks(field: Field, current: Value | None, take: Callable[[Value], None]) -> list[Choice]:
    ticks = {value: Tick("", isinstance(current, list) and value in current) for value in field.options}
    done = Choice("Done", lambda: take(field.checked([value for value, tick in ticks.items() if tick.is_on])))
    return [*(Choice(field.options[value], tick.toggle, tick=tick) for value, tick in ticks.items()), done]
