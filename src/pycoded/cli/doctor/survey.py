"""What the assistant would find if it started here. Files are only read: nothing of a project's or a plugin's runs."""

import os
import platform
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pycoded import __version__
from pycoded.agent.permissions.rules import Rules
from pycoded.agent.requests.instructions.finding import ON_REQUEST, read_instructions
from pycoded.agent.requests.instructions.reading import Reach
from pycoded.app.commands import CORE_COMMANDS
from pycoded.auth.logins import AmbientLogin, ChatGptLogin, Login, RegisteredLogin, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.cli.doctor.report import Report, public_url
from pycoded.errors import LoginError, PycodedError
from pycoded.extensions.agents.catalog import AgentCatalog
from pycoded.extensions.front_matter import LoadedFiles
from pycoded.extensions.hooks.consent import consent_to as consent_to_hooks
from pycoded.extensions.hooks.declarations import read_hook_files
from pycoded.extensions.hooks.roster import problems_of, skipped_in, state_of
from pycoded.extensions.installed import OFF_VARIABLE, are_turned_off, installed_plugins
from pycoded.extensions.markdown_commands import read_commands
from pycoded.extensions.skills import SkillCatalog
from pycoded.external.consent import consent_to
from pycoded.external.declarations import Declarations
from pycoded.external.inputs import open_inputs
from pycoded.external.variables import PROXY_VARIABLES, credentials_of, filled_entry
from pycoded.models.model import Model
from pycoded.models.providers import CHATGPT_PLAN, CODEX, ISSUER, PROVIDERS, provider_named, variable
from pycoded.settings.config import UserConfig
from pycoded.settings.places import tools_files
from pycoded.wording import first_few
from pycoded.workspace.diagnostics.servers.roster import consent_to as consent_to_server
from pycoded.workspace.diagnostics.servers.table import find_programs, read_table
from pycoded.workspace.project import Project
from pycoded.workspace.sandbox.sandbox import CHOICE_VARIABLE, SandboxSettings, sandbox_choice
from pycoded.workspace.secrets import Secrets

MAX_LISTED = 20  # things of one kind
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_CONSENTS = {True: "allowed", False: "refused", None: "not asked about yet"}


def survey(report: Report, auth: AuthManager, root: Path, damage: str) -> None:
    """`damage` says why the config could not be read. A part that fails is a problem, and the others go on."""
    config = auth.config
    parts: dict[str, Callable[[], None]] = {
        "System": partial(_system, report),
        "Config": partial(_config, report, config, damage),
        "Logins": partial(_logins, report, auth),
        "Endpoints": partial(_endpoints, report, auth),
        "Project": partial(_project, report, config, root),
        "Extensions": partial(_extensions, report, config, root),
        "Tools files": partial(_tools, report, auth, root),
        "Diagnostics": partial(_language_servers, report, config, root),
    }
    report.line(f"pycoded {__version__}")
    for heading, part in parts.items():
        report.heading(heading)
        try:
            part()
        except Exception as error:
            report.problem(str(error) if isinstance(error, PycodedError) else repr(error))


def _system(report: Report) -> None:
    report.row("Python", f"{platform.python_version()} ({platform.python_implementation()})")
    report.row("OS", f"{platform.system()} {platform.mac_ver()[0] or platform.release()} on {platform.machine()}")
    report.row("terminal", " in ".join(filter(None, map(variable, ("TERM", "TERM_PROGRAM")))) or "unknown")
    report.row("libraries", ", ".join(f"{name} {version(name)}" for name in ("httpx", "litellm", "textual")))


def _config(report: Report, config: UserConfig, damage: str) -> None:
    if damage:
        report.problem(f"{damage} This report goes on without it.")
        return
    report.row("file", f"{config.path}{'' if config.path.exists() else ' (not there yet)'}")
    report.row("mode", config.mode)
    report.row("model", config.model or "none chosen")
    if config.model:
        model = Model.parse(config.model)
        for key, size in (("context_window", config.context_window(model)), ("compact_at", config.compact_at(model))):
            if size:
                report.row("", f"{key} is {size:,} tokens for it")


def _providers(auth: AuthManager) -> list[str]:
    """Also those whose login is there but cannot be used."""
    with_keys = (name for name, provider in PROVIDERS.items() if provider.key_variable_in_use)
    return list(dict.fromkeys([*auth.providers(), *auth.config.providers, *with_keys]))


def _logins(report: Report, auth: AuthManager) -> None:
    if not (names := _providers(auth)):
        report.row("none", "Start pycoded to log in, or set a key such as ANTHROPIC_API_KEY.")
    for name in names:
        try:
            report.row(name, _about_login(auth, name, auth.login(name)))
        except LoginError as error:
            report.problem(error.advising(auth.how_to_log_in))
    if auth.config.model and not auth.has_login(Model.parse(auth.config.model).provider):
        report.problem(f"There is no login for the config's model, {auth.config.model}.")


def _about_login(auth: AuthManager, name: str, login: Login) -> str:
    key_variable = provider_named(name).key_variable_in_use
    if isinstance(login, AmbientLogin):
        return "no key: LiteLLM looks for the provider's own credentials"
    if isinstance(login, ServerLogin):
        source = "the config" if auth.config.providers.get(name, {}).get("base_url") == login.base_url else "--base-url"
        return f"server {public_url(login.base_url)} {'with' if login.key else 'without'} a key, from {source}"
    if name not in auth.config.providers:
        return f"API key, from {key_variable}"
    kind = "API key"
    if isinstance(login, ChatGptLogin):
        kind = "ChatGPT sign-in" if isinstance(login, RegisteredLogin) else "ChatGPT through Codex's sign-in"
    return f"{kind}, from the config" + (f", which outranks {key_variable}" if key_variable else "")


def _endpoints(report: Report, auth: AuthManager) -> None:
    providers = {name: provider_named(name) for name in (*PROVIDERS, *_providers(auth))}
    movers = [(name, provider.address.variables) for name, provider in providers.items()]
    movers += [("ChatGPT", each.variables) for each in (CHATGPT_PLAN, CODEX, ISSUER)]
    in_use = [(label, name) for label, names in movers if (name := next(filter(variable, names), None))]
    in_use += [("proxy", name) for name in PROXY_VARIABLES if variable(name)]
    for label, name in in_use:
        report.row(label, f"{public_url(variable(name))}, from {name}")
    if not in_use:
        report.row("moved", "none")
    for name in filter(variable, _CERTIFICATES):
        report.row("certificates", f"{variable(name)}, from {name}")


def _project(report: Report, config: UserConfig, root: Path) -> None:
    report.row("folder", f"{root} ({'trusted' if config.is_trusted(root) else 'not trusted yet'})")
    held = Rules(config, root)
    entries = held.entries
    kinds = Counter((each.folder, f"{each.ruling} {each.rule.kind}") for each in entries if each.rule)
    rules = [  # only their kinds, as a rule may quote a command with a secret in it
        ", ".join(f"{count} {kind}" for (place, kind), count in kinds.items() if place == folder)
        + f" (in the config, for {'this folder' if folder == root else folder})"
        for folder in dict.fromkeys(folder for folder, _ in kinds)
    ]
    broken = [
        f"One {each.ruling} rule for {each.folder} is broken. {each.problem.rpartition(' is broken. ')[2]}"
        for each in entries
        if not each.rule
    ]
    if held.claude:
        files = Counter(each.file.label for each in held.claude.denials)
        rules += (f"{count} deny (in {label})" for label, count in files.items())
        broken += held.claude.problems
    _list(report, "rules", rules, broken)
    _sandbox(report, config, root)


def _sandbox(report: Report, config: UserConfig, root: Path) -> None:
    if (choice := sandbox_choice(is_wanted=config.wants_sandbox)) == "off":
        report.row("sandbox", f"turned off by {CHOICE_VARIABLE if config.wants_sandbox else 'the config'}")
        return
    settings = SandboxSettings(choice, on_missing=lambda reason: report.problem(f"There is no sandbox. {reason}"))
    with closing(Project(root, os.environ, is_worked_on=False, sandbox=settings)) as project:
        if project.sandbox.open():
            report.row("sandbox", f"{project.sandbox.rung}; `pycoded sandbox` shows what it allows")


def _extensions(report: Report, config: UserConfig, root: Path) -> None:
    _instructions(report, config, root)
    for kind in (_skills, _commands, _agents, _plugins):
        kind(report, root)
    _hooks(report, config, root)


def _instructions(report: Report, config: UserConfig, root: Path) -> None:
    found = read_instructions(reach := Reach(root, Secrets(root, denials=Rules(config, root).denials), config))
    taken = [each.label for each in found.sections if each.label != ON_REQUEST]
    taken += (f"{each.label} (for {', '.join(each.rule.globs)})" for each in found.rules)
    taken += (f"{label} (when the model chooses)" for label in found.on_request)
    taken += (f"{label} (not sent, as {first} comes first)" for label, first in found.passed_over.items())
    for answer, imports in ((None, list(found.remarks.unasked)), (False, found.remarks.declined)):
        taken += (f"{reach.label(each)} (outside the project, {_CONSENTS[answer]})" for each in imports)
    _list(report, "instructions", taken, [*found.remarks.problems, *found.remarks.refusals])


def _skills(report: Report, root: Path) -> None:
    skills = SkillCatalog(root)
    skills.reload()
    _list_files(report, "skills", skills.loaded)


def _commands(report: Report, root: Path) -> None:
    commands, templates = read_commands(root)
    _list_files(report, "commands", commands)
    for name in sorted(commands.documents.keys() & {each.usage.split()[0] for each in CORE_COMMANDS}):
        report.row("", f"{name} is one of pycoded's own commands, so run yours as {templates[name].second_name}.")


def _agents(report: Report, root: Path) -> None:
    agents = AgentCatalog(root)
    agents.reload()
    _list_files(report, "agents", agents.loaded)


def _plugins(report: Report, root: Path) -> None:
    state = f"off by {OFF_VARIABLE}" if are_turned_off() else "not started here"
    plugins = [
        f"{each.name} ({f'{each.dist.name} {each.dist.version}' if each.dist else each.value}; {state})"
        for each in installed_plugins()
    ]
    _list(report, "plugins", plugins, [])


def _hooks(report: Report, config: UserConfig, root: Path) -> None:
    """A hook's command is left out, as it may hold a secret."""
    lines, problems = [], []
    for file in read_hook_files(root):
        inside, without = (consent_to_hooks(config, root, file, has_sandbox=each).answer for each in (True, False))
        state = state_of(file, inside)
        if file.needs_consent and file.handlers and not file.disabled_by:
            state += f" in a sandbox, {state_of(file, without)} without one"
        counts = ", ".join(f"{count} {event}" for event, count in Counter(it.event for it in file.handlers).items())
        lines.append(f"{counts or 'none'} in {file.found.label} ({state}). {skipped_in(file)}".rstrip(". "))
        problems += problems_of(file)
    _list(report, "hooks", lines, problems)


def _tools(report: Report, auth: AuthManager, root: Path) -> None:
    own_files, project_files = tools_files(root)
    declared = Declarations()
    for path in (*own_files, *project_files):
        declared.read(path, root, is_trusted=path in own_files)
    problems, sources = declared.problems, []
    for source in declared.sources:
        auth.gate.learn(credentials_of(source))
        consent = "yours" if source.origin.is_trusted else _CONSENTS[consent_to(auth.config, root, source).answer]
        state = "disabled" if source.is_disabled else consent
        sources.append(f"{source.name} ({source.kind}, {state}) in {source.origin.label}")
        try:
            if not (source.is_disabled or open_inputs(source)):  # those are asked for when it starts
                filled_entry(source)
        except PycodedError as error:
            problems.append(f"{source.origin.label}: {source.name}: {error}")
    inside = os.path.join(root, "")
    _list(report, "sources", *([each.replace(inside, "./") for each in lines] for lines in (sources, problems)))


def _language_servers(report: Report, config: UserConfig, root: Path) -> None:
    """Their arguments are left out, as they may hold a secret."""
    table = read_table(config)
    lines, problems, jobs = [f"all turned off by {table.off_by}"] if table.off_by else [], [*table.problems], set()
    for kind, program in find_programs(table.kinds, root, os.environ):
        without = _CONSENTS[consent_to_server(config, root, kind, program).answer]
        lines.append(f"{kind.name} for {' '.join(kind.languages)}: {program} (without a sandbox: {without})")
        jobs.add(kind.job or kind.name)
    missing = [kind.name for kind in table.kinds if (kind.job or kind.name) not in jobs]
    problems += (
        f"The program of the config's language server {name} is not there." for name in missing if name in table.own
    )
    for label, names in (("turned off", table.off), ("not found", missing)):
        lines += [f"{label}: {', '.join(names)}"] if names else []
    _list(report, "servers", lines, problems)


def _list_files(report: Report, label: str, loaded: LoadedFiles[Any]) -> None:
    twice = [f"{name} is defined twice, and {loaded.paths[name]} wins." for name in sorted(loaded.duplicates)]
    found = [f"{name} in {loaded.paths[name]}" for name in sorted(loaded.documents)]
    _list(report, label, found, [*loaded.invalid, *twice])


def _list(report: Report, label: str, found: list[str], problems: list[str]) -> None:
    for number, text in enumerate(first_few(found, MAX_LISTED) or ["none"]):
        report.row("" if number else label, text)
    for text in problems[:MAX_LISTED]:
        report.problem(text)
    if unlisted := len(problems[MAX_LISTED:]):
        report.problems += unlisted
        report.row("", f"and {unlisted:,} more problems")
