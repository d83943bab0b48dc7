"""The user's answers to a source's inputs. They are kept in the config, for that entry as it is."""

import os
from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import replace

from pycoded.auth.tool_secrets import SavedInputs
from pycoded.external.declarations import Declaration, Input
from pycoded.external.variables import inputs_of
from pycoded.settings.config import UserConfig
from pycoded.settings.consent import fingerprint
from pycoded.text.masking import names_a_credential
from pycoded.text.secret_shapes import is_distinctive


def with_saved_answers(config: UserConfig, source: Declaration) -> Declaration:
    try:
        saved = msgspec.convert(config.tool_inputs(source.origin.folder, source.name), SavedInputs)
    except msgspec.ValidationError:
        return source
    return replace(source, answers=saved.answers) if saved.entry == fingerprint(source.settings) else source


def open_inputs(source: Declaration) -> list[Input]:
    return [each for each in inputs_of(source) if each.id not in source.answers]


async def with_all_answers(source: Declaration, ask: Callable[[Input], Awaitable[str | None]]) -> Declaration | None:
    """None if the user backs out."""
    answers = dict(source.answers)
    for each in open_inputs(source):
        if (answer := await ask(each)) is None:
            return None
        answers[each.id] = answer or each.default
    return replace(source, answers=answers)


def save_answers(config: UserConfig, source: Declaration) -> None:
    secret = [each.id for each in inputs_of(source) if _is_secret(each, source.answers[each.id])]
    saved = SavedInputs(fingerprint(source.settings), dict(source.answers), secret)
    config.set_tool_inputs(source.origin.folder, source.name, msgspec.to_builtins(saved))


def forget_answers(config: UserConfig, source: Declaration) -> bool:
    """Whether there were any. An entry of the user's own has answers in each project where it ran."""
    projects = [
        project
        for project, name, record in config.all_tool_inputs()
        if name == source.name
        and (project == source.origin.folder or (source.origin.is_trusted and _is_for(source, record)))
    ]
    for project in projects:
        config.set_tool_inputs(project, source.name, None)
    return bool(projects)


def _is_for(source: Declaration, record: object) -> bool:
    return isinstance(record, dict) and record.get("entry") == fingerprint(source.settings)


def _is_secret(wanted: Input, answer: str) -> bool:
    """A path is none, and nor is what the file itself offers."""
    is_own = answer not in (wanted.default, *wanted.choices) and not os.path.exists(answer)
    return is_own and (
        wanted.password or names_a_credential(wanted.id) or (is_distinctive(answer) and "/" not in answer)
    )
