"""From launch to the open chat: config, trust, credentials and the model."""

import shlex
import sys
from argparse import Namespace
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from pycoded.app.model_choice import default_model, stand_in_notice, stored_model
from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import server_from_option
from pycoded.errors import LOGIN_ON_SCREEN, PycodedError
from pycoded.models.model import LOCAL, Model
from pycoded.models.providers import SERVER_KEY_VARIABLE
from pycoded.settings.config import UserConfig
from pycoded.text.terminal_text import visible
from pycoded.tui.early_prompt import EarlyPrompt
from pycoded.workspace.identity import recognise
from pycoded.workspace.paths.bounds import added_folders


def start_assistant(options: Namespace, early: EarlyPrompt | None) -> int:
    """`early` is the prompt, if it has been drawn already."""
    with closing(early or EarlyPrompt()) as prompt:
        return _start_assistant(options, prompt)


def _start_assistant(options: Namespace, early: EarlyPrompt) -> int:
    if not _has_terminal():
        advice = " With -p, it prints its answer instead." if options.message else ""
        raise PycodedError(f"the assistant needs a terminal, and its input or output is not one.{advice}")
    root = _launch_directory()
    added = added_folders(root, options.add_dir)
    notices = recognise(root)  # first, as it decides whose trust this is
    for line in notices:  # here too, as a question may come before the screen
        early.close()
        print(visible(line), flush=True)
    config = UserConfig()
    auth = AuthManager(config, server_from_option(options.base_url), LOGIN_ON_SCREEN)
    if not config.is_trusted(root):
        early.close()
        from pycoded.cli.questions import ask_trust

        if not ask_trust(root):
            return 0
        config.trust(root)
    model, notice = _choose_model(options, auth, early)
    early.add_typed(_typed_ahead().encode(errors="replace"))
    if options.resume != "":  # or else the keys are for the list of conversations
        early.open()

    from pycoded.app.build import SandboxFlags
    from pycoded.tui.launch import Opening, run_assistant

    message = options.message.strip()
    opening = Opening(notices, notice, options.continues, options.resume, options.mode, message)
    farewell = partial(_say_how_to_resume, options, config)
    return run_assistant(root, auth, model, SandboxFlags.of(options), added, opening, early, farewell)


def log_in_for_editor(options: Namespace) -> int:
    """It asks even if there is a login, since an editor runs it when that one has been rejected."""
    if not _has_terminal():
        raise PycodedError("logging in needs a terminal, and its input or output is not one.")
    if options.base_url:
        raise PycodedError(f"the key for --base-url comes from ${SERVER_KEY_VARIABLE}, so there is no login to make.")
    from pycoded.cli.questions import log_in

    name = (options.model or "").strip()
    log_in(AuthManager(UserConfig()), Model.parse(name).provider if name else None)
    print("You are logged in. Go back to your editor.")
    return 0


def _say_how_to_resume(options: Namespace, config: UserConfig, short_id: str, model: Model, mode: str) -> None:
    """With the flags that held for this run only, except those that would waive a question."""
    words = ["pycoded", "--resume", short_id]
    if model.provider == LOCAL and (server := server_from_option(options.base_url)):
        may_hold_secret = any(mark in server.base_url for mark in "@?")
        words += ["--base-url", "URL" if may_hold_secret else server.base_url, "--model", model.id]
    elif options.model or options.base_url:
        words += ["--model", str(model)]
    words += ["--mode", mode] if mode not in (config.mode, "auto") else []
    words += (word for folder in options.add_dir for word in ("--add-dir", folder))
    words += (word for name in options.pass_env for word in ("--pass-env", name))
    with suppress(OSError):  # the terminal may have closed
        print(visible(f"To resume: {shlex.join(words)}"), flush=True)


def _has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _launch_directory() -> Path:
    try:
        return Path.cwd().resolve()
    except OSError as error:
        raise PycodedError(f"cannot open the current directory: {error.strerror}.") from None


def _choose_model(options: Namespace, auth: AuthManager, early: EarlyPrompt) -> tuple[Model, str | None]:
    """Return the model, and a notice if it is not the stored one."""
    name = (options.model or "").strip()
    if options.base_url:
        return Model(LOCAL, name) if name else _ask_for_model(auth, LOCAL, early), None
    if name:
        model = Model.parse(name)
        if not auth.has_login(model.provider):
            _log_in(auth, model.provider, early)
        return model, None

    if not auth.providers():
        _log_in(auth, None, early)
    stored = stored_model(auth)
    if stored and auth.has_login(stored.provider):
        return stored, None
    provider = auth.providers()[0]
    model = default_model(provider) or _ask_for_model(auth, provider, early)
    return model, stand_in_notice(auth, model)


def _log_in(auth: AuthManager, provider: str | None, early: EarlyPrompt) -> None:
    early.close()
    from pycoded.cli.questions import log_in

    log_in(auth, provider)


def _ask_for_model(auth: AuthManager, provider: str, early: EarlyPrompt) -> Model:
    early.close()
    from pycoded.cli.questions import choose_model

    return choose_model(auth, provider)


def _typed_ahead() -> str:
    questions = sys.modules.get("pycoded.cli.questions")  # slow to import, and loaded only if something was asked
    return questions.typed_ahead() if questions else ""
