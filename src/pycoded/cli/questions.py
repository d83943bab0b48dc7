"""What start-up asks before the full screen opens. Ctrl+C leaves by KeyboardInterrupt."""

import asyncio
import sys
import termios
from pathlib import Path
from typing import TypeVar

import questionary
from prompt_toolkit.application import get_app_session
from prompt_toolkit.input.typeahead import get_typeahead

from pycoded.app.model_choice import candidates
from pycoded.app.words.trust import TRUST_QUESTION, about_trusting
from pycoded.auth.logins import Login, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.auth.methods import LoginMethod, SignIn, TypedLogin, login_methods
from pycoded.auth.sign_in import SignInProgress, open_in_browser
from pycoded.errors import LoginError, ProviderError
from pycoded.models.model import Model
from pycoded.models.providers import OFFERED

T = TypeVar("T")


def ask_trust(root: Path) -> bool:
    _drop_typed_ahead()
    text, is_advisable = about_trusting(root)
    print(f"{text}\n")
    return bool(questionary.confirm(TRUST_QUESTION, default=is_advisable, auto_enter=False).unsafe_ask())


def log_in(auth: AuthManager, name: str | None) -> None:
    """Ask until there is a login; for the provider `name` if one is given."""
    if name and name not in OFFERED:
        auth.login(name)  # raises, naming the variable to set
    _drop_typed_ahead()
    while True:
        provider = OFFERED[name] if name else _select("Log in to", {p.title: p for p in OFFERED.values()})
        method = _select("Log in with", {method.title: method for method in login_methods(provider)})
        try:
            login = _obtain(method)
            if isinstance(login, ServerLogin):
                auth.config.set_model(str(choose_model(AuthManager(auth.config, login), provider.name)))
        except (LoginError, ProviderError) as error:
            print(error, file=sys.stderr)
            continue
        auth.save(provider.name, login)
        if not (name or provider.default_model or isinstance(login, ServerLogin)):
            auth.config.set_model(str(choose_model(auth, provider.name)))  # or every start would ask
        return


def choose_model(auth: AuthManager, provider: str) -> Model:
    models = asyncio.run(candidates(auth, provider))
    if len(models) > 1:
        _drop_typed_ahead()
    return _select("Model", {ascii(model.id)[1:-1]: model for model in models})


def typed_ahead() -> str:
    """The text that the last question read beyond its answer."""
    return "".join(press.data for press in get_typeahead(get_app_session().input) if press.data.isprintable())


def _drop_typed_ahead() -> None:
    """An Enter typed before a question is no answer to it."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _select(question: str, choices: dict[str, T]) -> T:
    if len(choices) == 1:
        return next(iter(choices.values()))
    return choices[questionary.select(question, list(choices)).unsafe_ask()]


def _obtain(method: LoginMethod) -> Login:
    def show(progress: SignInProgress) -> None:
        print(progress.text + (f"\n\n{progress.link}\n" if progress.link else ""))

    return asyncio.run(method.run(show)) if isinstance(method, SignIn) else _ask_login(method)


def _ask_login(method: TypedLogin) -> Login:
    def check(text: str) -> bool | str:
        try:
            method.parse(text)
        except LoginError as error:
            return str(error)
        return True

    print(method.hint)
    if method.page:
        open_in_browser(method.page)
    ask = questionary.password if method.is_secret else questionary.text
    return method.parse(ask(f"{method.question}:", validate=check, validate_while_typing=False).unsafe_ask())
