"""Choosing the model, and how hard it thinks."""

from concurrent.futures import Future
from functools import partial

from pycoded.app.commands.context import CommandContext, command, until
from pycoded.app.questions import Choice, Dialog
from pycoded.bridges.factory import ModelListing
from pycoded.errors import LoginError, PycodedError
from pycoded.extensions.commands import UsageError
from pycoded.models.model import LOCAL, Model, current_models
from pycoded.models.providers import PROVIDERS

MOST_SUGGESTIONS = 5


@command("/model [ID|--all]", "Choose the model; the conversation is kept")
async def model(context: CommandContext, arguments: str) -> None:
    if arguments.lower() in ("", "--all"):
        await _select(context, await _listing(context), shows_all=bool(arguments))
    elif len(arguments.split()) > 1 or arguments.startswith("-") or arguments.endswith("/"):
        raise UsageError
    elif "/" in arguments and context.auth.has_login((named := Model.parse(arguments)).provider):
        await until(_switch(context, named))
    else:
        await until(_switch(context, _find(context, await _listing(context), arguments)))


async def _listing(context: CommandContext) -> ModelListing:
    listing = await context.wait_for("Listing models", "Loading…", lambda _: context.factory.all_models())
    for problem in listing.problems:
        context.state.notify(context.auth.gate.mask(problem), "warning")
    return listing


async def _select(context: CommandContext, listing: ModelListing, *, shows_all: bool) -> None:
    current = context.state.status.model
    if not listing.infos:
        context.state.notify(f"No models are listed. The current one is {current}.")
        return
    shown = {info.model for info in (listing.infos if shows_all else current_models(listing.infos))}
    if context.auth.has_login(current.provider):
        shown.add(current)
    providers = context.auth.providers()
    models = sorted(shown, key=lambda each: (providers.index(each.provider) if each.provider in providers else 0, each))
    choices = [
        Choice(
            f"{each.id} ({each.provider}){' *' if each == current else ''}",
            partial(_switch, context, each),
            keywords=(each.id, each.provider),
        )
        for each in models
    ]
    title = "All Models ({count})" if shows_all else "Models ({count})"
    selected = models.index(current) if current in shown else 0
    switching = await context.ask(Dialog(title, choices=choices, field="filter", selected=selected))
    await until(switching)


def _find(context: CommandContext, listing: ModelListing, text: str) -> Model:
    named, wanted = Model.parse(text), text.lower()
    exact = [info.model for info in listing.infos if info.model.id.lower() == wanted]
    if exact := [each for each in exact if each.provider == named.provider] or exact:
        if len(exact) == 1:
            return exact[0]
        raise PycodedError(f"{text} could be any of: {', '.join(map(str, exact))}.")
    advice = "Write an unlisted one as provider/id."
    if named.provider != LOCAL and named.provider in PROVIDERS:
        try:
            context.auth.login(named.provider)
            advice = f"To use it though it is not listed: /model {named.provider}/{named.id}"
        except LoginError as error:
            advice = str(error)
    ranked = dict.fromkeys(info.model for info in (*current_models(listing.infos), *listing.infos))
    similar = [str(each) for each in ranked if wanted in str(each).lower()][:MOST_SUGGESTIONS]
    suggestions = f" Did you mean: {', '.join(similar)}?" if similar else ""
    raise PycodedError(f"Model {text} was not found.{suggestions}\n{advice}")


def _switch(context: CommandContext, model: Model) -> Future[None]:
    """The login is checked and the choice is stored first, so that a failure of either leaves the model as it was."""
    context.auth.login(model.provider)
    context.auth.config.set_model(str(model))
    context.state.notify(f"Now using {model}.")
    return context.session.switch_model(model)


@command("/effort [LEVEL|default]", "Set how hard the model thinks, where it has levels")
async def effort(context: CommandContext, arguments: str) -> None:
    connection, level = context.agent.connection, arguments.lower()
    current, info = connection.model, connection.infos.get(connection.model)
    levels = info.efforts if info else ()
    offer = f"{current} takes {', '.join(levels)} or default." if levels else f"{current} has no known effort levels."
    if not level:
        context.state.notify(f"Reasoning effort: {connection.effort or 'default'}. {offer}")
    elif level == "default" or level in levels:
        await until(context.session.set_effort(None if level == "default" else level))
        context.state.notify(f"Reasoning effort is now {level}.")
    else:
        raise PycodedError(offer)
