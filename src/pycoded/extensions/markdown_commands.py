"""Slash commands written in Markdown: each sends its body as a message."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from pycoded.agent.events import Outcome
from pycoded.config import as_saved, user_directory
from pycoded.extensions.commands import Command, CommandCatalog, CommandSource, UsageError, check_name
from pycoded.extensions.front_matter import FieldText, LoadedFiles, MarkdownFile, load_folder, load_project_folder

COMMANDS_FOLDER = ".ruby_coded/commands"
PLACEHOLDER = "$ARGUMENTS"


class CommandTemplate(MarkdownFile, frozen=True):
    command: str
    description: FieldText
    usage: str = ""

    def __post_init__(self) -> None:
        check_name(self.command)

    @property
    def key(self) -> str:
        return self.command.lower()

    def message(self, arguments: str) -> str:
        if PLACEHOLDER in self.body:
            return self.body.replace(PLACEHOLDER, arguments)
        return f"{self.body}\n\nExtra input from the user:\n{arguments}" if arguments else self.body


def read_commands(root: Path) -> LoadedFiles[CommandTemplate]:
    """A project's command wins over the user's of the same name."""
    project = load_project_folder(root, COMMANDS_FOLDER, CommandTemplate)
    user = load_folder(as_saved(user_directory(), "commands"), f"~/{COMMANDS_FOLDER}", CommandTemplate)
    return LoadedFiles(
        user.documents | project.documents,
        project.invalid + user.invalid,
        project.duplicates | user.duplicates,
        user.paths | project.paths,
    )


class MarkdownCommands:
    def __init__(
        self,
        root: Path,
        catalog: CommandCatalog,
        notify: Callable[[str], None],
        send: Callable[[str], Future[Outcome] | None],
    ) -> None:
        self._root = root
        self._catalog = catalog
        self._notify = notify
        self._send = send
        self.loaded = LoadedFiles[CommandTemplate]()

    def reload(self) -> None:
        self.loaded = read_commands(self._root)
        self._catalog.replace(
            CommandSource.MARKDOWN,
            [
                Command(each.command, " ".join(each.description.split()), partial(self._run, each), each.usage.strip())
                for each in self.loaded.documents.values()
            ],
        )

    def conflicts(self) -> list[str]:
        """The names that the core or a plugin has taken."""
        return sorted(
            self.loaded.documents.keys() - {each.key for each in self._catalog.by_name(CommandSource.MARKDOWN)}
        )

    def _run(self, template: CommandTemplate, arguments: str) -> Future[Outcome] | None:
        if not (message := template.message(arguments)).strip():
            raise UsageError
        self._notify(f"Running {template.command}.")
        return self._send(message)
