"""Gives one agent its instructions: those that always hold, and by notes those of the files that it touches."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct

from pycoded.agent.conversation import Conversation, size_of
from pycoded.agent.events import Listener, Notice
from pycoded.agent.requests.instructions.finding import (
    MAX_PROBLEMS,
    MAX_TOTAL_BYTES,
    Instructions,
    ScopedRule,
    first_few,
    over_budget,
    read_instructions,
    read_subfolder,
)
from pycoded.agent.requests.instructions.reading import Reach, Section
from pycoded.errors import PycodedError
from pycoded.messages import UserMessage
from pycoded.settings.config import UserConfig
from pycoded.settings.consent import fingerprint
from pycoded.text.masking import encodable
from pycoded.wording import name_some
from pycoded.workspace.disk import parents
from pycoded.workspace.paths.pipeline import MAX_PATH_LENGTH
from pycoded.workspace.project import Project

TOPIC = "instructions"  # of the standing ones. A note's has a folder and a rule's label after it
_NOTE = "[pycoded: instructions for {scope}. Follow them there; they win over the general ones.{replaces}]"
_REPLACES = " They replace their earlier version."
_GONE = "[pycoded: the instructions {}, as given above, no longer apply.]"
_LEFT_OUT = "left out"  # as a topic's version
_UNASKED = "{}, was left out: it is outside the project. Start `pycoded` here to be asked."
_CONSENT = (
    "Instructions in this project import these files from outside it:\n\n{}\n\n"
    "If you agree, their text is sent to the model's provider, now and whenever you work here."
)

# Puts a title and a text to the user, and returns at once. The callback gets yes, never, or None for "not now".
AskLater = Callable[[str, str, Callable[[bool | None], None]], object]


class _Scope(Struct, frozen=True):
    """What one note is for: a subfolder, or else a rule that is kept there. The root is ""."""

    folder: str
    rule: str = ""

    @property
    def topic(self) -> str:
        return f"{TOPIC} {self.folder}//{self.rule}"


class Guide:
    """What the model already has is known from `Conversation.told` alone."""

    def __init__(self, project: Project, config: UserConfig, emit: Listener, ask: AskLater | None = None) -> None:
        self._project = project
        self._config = config
        self._emit = emit
        self._ask = ask
        self._reach = Reach(project.root, project.secrets, config)
        self._folders: dict[str, Instructions] = {}  # as read since the last `reload`
        self._touched: dict[str, None] = {}  # since the last request, as written
        self._in_turn: dict[_Scope, None] = {}  # a compaction in mid-turn must not lose these
        self._told: Mapping[str, str] = {}  # as of the latest request
        self._is_due = False  # whether the notes may be out of date
        self._mentioned: set[object] = set()  # to the user
        self.has_changed = False  # the user has allowed an import since the last `reload`

    def touch(self, paths: Iterable[str]) -> None:
        self._touched.update(dict.fromkeys(paths))

    def has_news_for(self, written: str) -> bool:
        """Whether this path has instructions that only the next request will bring."""
        scopes = (scope for path in self._names_of(written) for scope in self._scopes_of(path))
        return any(scope not in self._in_turn and not self._told.get(scope.topic) for scope in scopes)

    def begin_turn(self) -> None:
        self._in_turn.clear()

    def forget(self) -> None:
        """The calls that touched files may have left the conversation."""
        self._touched.clear()
        self._in_turn.clear()

    def reload(self) -> Instructions:
        """Return the standing instructions. The user is told of each problem once."""
        self._reach = Reach(self._project.root, self._project.secrets, self._config)
        self._folders, self._is_due, self.has_changed = {"": read_instructions(self._reach)}, True, False
        self._mention(self._folders[""])
        return self._folders[""]

    def add_note(self, conversation: Conversation) -> None:
        """Call this before each request, after a `reload`. It does nothing unless something was touched or reloaded."""
        self._told = conversation.told
        touched, self._touched, known = self._touched, {}, len(self._in_turn)
        for path in dict.fromkeys(name for written in touched for name in self._names_of(written)):
            self._in_turn.update(dict.fromkeys(self._scopes_of(path)))
        if not self._is_due and len(self._in_turn) == known:
            return
        self._is_due, told, start = False, conversation.told, f"{TOPIC} "
        had = [_Scope(*name[len(start) :].split("//", 1)) for name in told if name.startswith(start) and told[name]]
        had.sort(key=lambda scope: told[scope.topic] == _LEFT_OUT)  # what the model has keeps its room
        self._update(conversation, dict.fromkeys((*had, *self._in_turn)))

    def _update(self, conversation: Conversation, scopes: Iterable[_Scope]) -> None:
        """One note for all that differs from what the model has."""
        told, room, texts, tells = conversation.told, MAX_TOTAL_BYTES, [], []
        brought: list[str] = []
        left_out: list[str] = []
        for scope in scopes:
            about, sections, problems = self._content_of(scope)
            text, earlier = "\n\n".join([*map(str, sections), *problems]), told.get(scope.topic, "")
            is_given = earlier not in ("", _LEFT_OUT)
            version = fingerprint([about, text])[:16] if text else ""
            size = sum(size_of(each.text) for each in sections)
            if size > room:
                version = _LEFT_OUT
            else:
                room -= size
            if version == earlier:
                continue
            tells.append((scope.topic, version))
            if is_given and version in ("", _LEFT_OUT):
                texts.append(_GONE.format(f"in {scope.rule}" if scope.rule else f"for {scope.folder}/"))
            if version == _LEFT_OUT:
                left_out += (each.label for each in sections)
            elif text:
                texts.append(f"{_NOTE.format(scope=about, replaces=_REPLACES if is_given else '')}\n{text}")
                brought += (each.label for each in sections)
        if left_out:
            texts.append(f"[pycoded: {over_budget(left_out)} Read those that you need.]")
            self._emit(Notice(over_budget(left_out), "warning"))
        attached = f"{name_some(brought)} (instructions)" if brought else ""
        if texts:
            conversation.add_user(UserMessage("\n\n".join(texts), is_note=True, attached=attached, tells=tuple(tells)))
        if attached:
            self._emit(Notice(f"Attached {attached}."))

    def _names_of(self, written: str) -> Iterator[str]:
        """Where its links lead, if that is in the project. An added folder's instructions are not taken."""
        if len(written) <= MAX_PATH_LENGTH and "\0" not in written and encodable(written) == written:
            location = os.path.realpath(self._project.root / os.path.expanduser(written))
            name = self._project.bounds.name_of(location)
            if name and self._project.bounds.top_of(name) == "" and encodable(name) == name:
                yield name

    def _scopes_of(self, path: str) -> Iterator[_Scope]:
        location = self._project.root / path
        for folder in ("", *parents(path), *([path] if os.path.isdir(location) else [])):
            found = self._in(folder)
            if folder and (found.sections or found.problems):
                yield _Scope(folder)
            for each in found.rules:
                if (scope := _Scope(folder, each.label)) not in self._in_turn and self._covers(each, str(location)):
                    yield scope

    def _covers(self, scoped: ScopedRule, location: str) -> bool:
        try:
            return scoped.rule.covers(location[len(os.path.join(scoped.base, "")) :])
        except PycodedError as error:
            self._warn([f"{scoped.label} was skipped. {error}"])
            return False

    def _content_of(self, scope: _Scope) -> tuple[str, list[Section], list[str]]:
        found = self._in(scope.folder)
        if not scope.rule:
            return f"the files in {scope.folder}/", found.sections, [f"[{each}]" for each in found.problems]
        for each in found.rules:
            if each.label == scope.rule:
                where = f" in {scope.folder}/" if scope.folder else ""
                return f"the files{where} that match {', '.join(each.rule.globs)}", each.sections, []
        return "", [], []

    def _in(self, folder: str) -> Instructions:
        if (found := self._folders.get(folder)) is None:
            found = read_subfolder(self._reach, self._project.root / folder, self._folders[""])
            if found != Instructions() and self._project.inventory.is_installed(folder):
                found = Instructions()
            self._folders[folder] = found
            self._mention(found)
        return found

    def _mention(self, found: Instructions) -> None:
        remarks = found.remarks
        self._warn(first_few([*remarks.problems, *remarks.refusals]))
        unasked = [each for each in remarks.unasked if each not in self._mentioned][:MAX_PROBLEMS]
        self._mentioned.update(unasked)
        lines = [f"{self._reach.label(each)}, which {remarks.unasked[each]} imports" for each in unasked]

        def settle(answer: bool | None) -> None:
            if answer is not None:
                for location in unasked:
                    self._reach.consent(location).save(answer)
                self.has_changed |= answer

        if lines and self._ask:
            self._ask("Read instructions from outside the project?", _CONSENT.format("\n".join(lines)), settle)
        else:
            self._warn([_UNASKED.format(line) for line in lines])

    def _warn(self, problems: list[str]) -> None:
        if new := [each for each in problems if each not in self._mentioned]:
            self._mentioned.update(new)
            self._emit(Notice("\n".join(new), "warning"))
