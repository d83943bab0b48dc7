"""The login wizard, and logging out. The mode and the history outlive both."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from pycoded.app.commands.context import CommandContext, command, until
from pycoded.app.model_choice import candidates, default_model
from pycoded.app.questions import Choice, Dialog
from pycoded.auth import registration
from pycoded.auth.logins import AmbientLogin, Login, RegisteredLogin, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.auth.methods import LoginMethod, SignIn, login_methods
from pycoded.auth.sign_in import SignInProgress
from pycoded.errors import LoginError, PycodedError
from pycoded.extensions.commands import UsageError
from pycoded.models.model import Model
from pycoded.models.providers import OFFERED, Provider, provider_named


@command("/login [provider]", "Log in to a provider, or add a local server", needs_screen=True)
async def login(context: CommandContext, arguments: str) -> None:
    if arguments and arguments.lower() not in OFFERED:
        cloud = provider_named(arguments.lower()).cloud
        advice = cloud.advice if cloud else "Other providers use their _API_KEY variable."
        raise LoginError(f"/login takes one of {', '.join(OFFERED)}. {advice}")
    provider = OFFERED[arguments.lower()] if arguments else await _choose_provider(context)
    methods = [Choice.of(each, each.title) for each in login_methods(provider)]
    method: LoginMethod = await _choose(context, Dialog(f"Log in to {provider.title} with", choices=methods))
    new = await _get_login(context, provider, method)

    auth, current = context.auth, context.state.status.model
    if isinstance(new, ServerLogin):
        model = await _choose_model(context, AuthManager(auth.config, new), provider.name)
        auth.save(provider.name, new)  # only now that the server has answered
    else:
        model = current if current.provider == provider.name else await _choose_model(context, auth, provider.name)
    if model != current or isinstance(new, ServerLogin):
        auth.config.set_model(str(model))
    context.extensions.reload()
    switching = context.session.switch_model(model)
    context.state.notify(f"Logged in to {provider.title}: {method.title}. Using {model}.")
    await until(switching)


@command("/logout [provider]", "Remove a stored login; by default the current model's", needs_screen=True)
async def logout(context: CommandContext, arguments: str) -> None:
    if len(arguments.split()) > 1:
        raise UsageError
    auth, current = context.auth, context.state.status.model
    name = arguments.lower() or current.provider
    auth.config.reload()
    old = auth.login(name) if auth.has_login(name) else None
    if name in auth.config.providers:
        auth.remove(name)
        report = f"Removed the stored login for {name}."
    else:
        report = f"There is no stored login for {name}."
    if auth.has_login(name):
        report += f" {_source(name, auth.login(name))} still provides one."
    context.state.notify(report)
    switching = context.session.switch_model(current)  # closes the bridge that holds the old credentials
    if isinstance(old, RegisteredLogin):
        with suppress(CancelledError):  # Esc skips only this step
            await _revoke(context, old)
    if not auth.has_login(current.provider):
        await _fall_back(context)
    await until(switching)


def _source(provider: str, login: Login) -> str | None:
    if isinstance(login, AmbientLogin):
        return "The environment"
    return "--base-url" if isinstance(login, ServerLogin) else provider_named(provider).key_variable_in_use


async def _revoke(context: CommandContext, login: RegisteredLogin) -> None:
    async def try_to(_: object) -> str:
        try:
            await registration.revoke(login)
        except PycodedError as error:
            return str(error)
        return ""

    if problem := await context.wait_for("Signing out at OpenAI", "Waiting for OpenAI…", try_to):
        advice = "The sign-in may still be valid there: disconnect pycoded in ChatGPT's settings."
        context.state.notify(f"{problem} {advice}", "warning")


async def _fall_back(context: CommandContext) -> None:
    if providers := context.auth.providers():
        model = await _choose_model(context, context.auth, providers[0])
        switching = context.session.switch_model(model)
        context.state.notify(f"Now using {model}.")
        await until(switching)
    else:
        context.state.notify("No login is left. Use /login to go on.", "warning")


async def _choose_provider(context: CommandContext) -> Provider:
    logged_in = context.auth.providers()
    choices = [Choice.of(each, each.title, "logged in" if each.name in logged_in else "") for each in OFFERED.values()]
    provider: Provider = await context.ask(Dialog("Log in to", choices=choices))
    return provider


async def _get_login(context: CommandContext, provider: Provider, method: LoginMethod) -> Login:
    """Ask for a login and store it, unless it is a server's, which has yet to answer."""

    def store(new: Login) -> Login:
        if not isinstance(new, ServerLogin):
            context.auth.save(provider.name, new)
        return new

    def report(show: Callable[[str], None], progress: SignInProgress) -> None:
        if progress.link:  # in the transcript, where it has no frame around it and is never cut
            context.state.notify(str(progress))
        show("Waiting for you to sign in, with the link above." if progress.link else progress.text)

    if isinstance(method, SignIn):
        signing_in = context.wait_for("ChatGPT sign-in", "Starting…", lambda show: method.run(partial(report, show)))
        return store(await signing_in)
    # Stored from within the dialog, so that an error leaves it open with what was typed.
    question = Dialog(
        method.question,
        method.hint,
        field="secret" if method.is_secret else "text",
        submit=lambda text: store(method.parse(text)),
    )
    typed: Login = await context.ask(question)
    return typed


async def _choose_model(context: CommandContext, auth: AuthManager, provider: str) -> Model:
    if default := default_model(provider):
        return default
    models = await context.wait_for("Listing models", "Waiting for the server…", lambda _: candidates(auth, provider))
    if (model := context.state.status.model) not in models:
        choices = [Choice.of(each, each.id) for each in models]
        model = await _choose(context, Dialog("Models ({count})", choices=choices, field="filter"))
    return model


async def _choose(context: CommandContext, dialog: Dialog) -> Any:
    """A single choice is taken without asking."""
    return dialog.choices[0].choose() if len(dialog.choices) == 1 else await context.ask(dialog)
