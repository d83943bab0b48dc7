"""The login wizard, and logging out. The mode and the history outlive both."""

from collections.abc import Callable, Sequence
from functools import partial

from pycoded.app.commands.context import CommandContext, command
from pycoded.app.model_choice import candidates, default_model
from pycoded.app.questions import Choice, Dialog
from pycoded.app.waiting import WaitingDialog
from pycoded.auth.logins import Login, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import PROVIDERS, LoginMethod, Provider, SignIn, key_variable
from pycoded.auth.sign_in import SignInProgress
from pycoded.errors import LoginError
from pycoded.extensions.commands import UsageError
from pycoded.models.model import Model


@command("/login [provider]", f"Log in to {', '.join(PROVIDERS)}")
def login(context: CommandContext, arguments: str) -> None:
    if provider := PROVIDERS.get(arguments.lower()):
        _choose_method(context, provider)
    elif arguments:
        raise LoginError(f"/login takes one of {', '.join(PROVIDERS)}. Other providers use their _API_KEY variable.")
    else:
        logged_in = dict.fromkeys(context.auth.providers(), "logged in")
        choices = [
            Choice(each.title, partial(_choose_method, context, each), logged_in.get(each.name, ""))
            for each in PROVIDERS.values()
        ]
        _ask(context, "Log in to", choices)


@command("/logout [provider]", "Remove a stored login; by default the current model's")
def logout(context: CommandContext, arguments: str) -> None:
    if len(arguments.split()) > 1:
        raise UsageError
    auth, current = context.auth, context.state.status.model
    name = arguments.lower() or current.provider
    auth.config.reload()
    if name in auth.config.providers:
        auth.remove(name)
        report = f"Removed the stored login for {name}."
    else:
        report = f"There is no stored login for {name}."
    if auth.has_login(name):
        source = "--base-url" if isinstance(auth.login(name), ServerLogin) else key_variable(name)
        report += f" {source} still provides one."
    context.state.notify(report)
    context.session.switch_model(current)  # closes the bridge that holds the old credentials
    if not auth.has_login(current.provider):
        _fall_back(context)


def _fall_back(context: CommandContext) -> None:
    def use(model: Model) -> None:
        context.session.switch_model(model)
        context.state.notify(f"Now using {model}.")

    if providers := context.auth.providers():
        _choose_model(context, context.auth, providers[0], use)
    else:
        context.state.notify("No login is left. Use /login to go on.", "warning")


def _choose_method(context: CommandContext, provider: Provider) -> None:
    choices = [Choice(each.title, partial(_ask_login, context, provider, each)) for each in provider.methods]
    _ask(context, f"Log in to {provider.title} with", choices)


def _ask_login(context: CommandContext, provider: Provider, method: LoginMethod) -> None:
    accept = partial(_accept, context, provider, method)
    if isinstance(method, SignIn):
        _sign_in(context, method, accept)
    else:
        context.state.ask(
            Dialog(
                method.question,
                method.hint,
                field="secret" if method.is_secret else "text",
                submit=lambda text: accept(method.parse(text)),
            )
        )


def _sign_in(context: CommandContext, method: SignIn, accept: Callable[[Login], None]) -> None:
    waiting = WaitingDialog(context.state, context.session, "ChatGPT sign-in")

    def show(progress: SignInProgress) -> None:
        if progress.link:
            # In the transcript it has no frame around it, and is never cut.
            context.state.notify(f"{progress.text}\n{progress.link}")
        waiting.show("Waiting for you to sign in, with the link above." if progress.link else progress.text)

    waiting.start("Starting…", partial(method.run, show), accept)


def _accept(context: CommandContext, provider: Provider, method: LoginMethod, new: Login) -> None:
    current = context.state.status.model

    def finish(model: Model) -> None:
        context.auth.save(provider.name, new)
        if model != current or isinstance(new, ServerLogin):
            context.auth.config.set_model(str(model))
        context.extensions.reload()
        context.session.switch_model(model)
        context.state.notify(f"Logged in to {provider.title}: {method.title}. Using {model}.")

    if isinstance(new, ServerLogin):  # stored only once it has answered
        _choose_model(context, AuthManager(context.auth.config, new), provider.name, finish)
    elif current.provider == provider.name:
        finish(current)
    else:
        _choose_model(context, context.auth, provider.name, finish)


def _choose_model(context: CommandContext, auth: AuthManager, provider: str, use: Callable[[Model], None]) -> None:
    def pick(models: list[Model]) -> None:
        if (current := context.state.status.model) in models:
            use(current)
        else:
            _ask(context, "Models ({count})", [Choice(each.id, partial(use, each)) for each in models], filtered=True)

    if default := default_model(provider):
        use(default)
    else:
        waiting = WaitingDialog(context.state, context.session, "Listing models")
        waiting.start("Waiting for the server…", partial(candidates, auth, provider), pick)


def _ask(context: CommandContext, title: str, choices: Sequence[Choice], *, filtered: bool = False) -> None:
    if len(choices) == 1:
        choices[0].choose()
    else:
        context.state.ask(Dialog(title, choices=choices, field="filter" if filtered else None))
