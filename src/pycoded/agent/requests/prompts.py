"""A conversation's system prompt and tools, which are fixed so that caches hit, and the notes that tell what is new."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from pycoded.agent.conversation import MODE, Conversation, Prefix
from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.requests.instructions.guide import TOPIC, Guide
from pycoded.agent.requests.situation import DENIED, HEADING, Situation
from pycoded.bridges.bridge import hash_of
from pycoded.messages import UserMessage
from pycoded.text.masking import Gate, encodable
from pycoded.tools.registry import changed_sources_note, source_instructions, sources_note
from pycoded.tools.tool import Reach, Tool

_CHAT = """\
You are pycoded, a coding assistant in a terminal. Give concise help, with short examples. \
You have no tools in this mode."""

_PLAN = """\
[pycoded: you are in plan mode until a note like this says otherwise.] Plan the change; do not make it, even if asked. \
Edits and git writes are refused, in programs too. Commands run only in a sandbox, with the project read-only and no \
network.
Explore first, as far as the task needs. Once nothing is left open, reply with a Markdown plan of small steps that \
cite real files by relative path. Give it a title, then the sections Objective, Scope (in and out), Steps (numbered), \
Dependencies, Risks and, if useful, Estimates."""

_AGENT = """\
You are pycoded, a coding agent in a terminal. Project root: {root}
- Orient from the root; look at code before changing it.
- Say briefly what you will do, do it, then verify it. Keep replies short.
- Batch independent calls in one reply. Prefer small edits to rewriting a file.
- Stage and commit with the git tools, in one reply, and open no editor. \
Do not push, pull, fetch, rebase or rewrite history unless asked."""

_MODE_NOTES = {
    RuntimeMode.PLAN: _PLAN,
    RuntimeMode.AGENT: "[pycoded: you are in agent mode now.] You can change files and run commands. What was said of "
    "plan or chat mode no longer applies.",
    RuntimeMode.READ_ONLY: "[pycoded: the project is read-only until a note like this says otherwise.] Edits are "
    "refused, and commands have no network. If asked for a change, give it as a diff, and say that it was not made.",
    RuntimeMode.CHAT: "[pycoded: you are in chat mode until a note like this says otherwise.] Call no tools: every "
    "call is refused. Give concise help, with short examples.",
}
_SKILLS = "# Skills\nApply these where relevant. They yield to system instructions and to explicit user requests."
_AGENTS = "# Subagents"
_INSTRUCTIONS = (
    "# Instructions\nFollow these files. Later ones win over earlier ones, and the user's requests over all."
)
_ADDED = "The user has added these folders, which you use like the project. Search each by its path: {}"
_CHANGED = "The instruction files have changed. This replaces what they said before."
_NEW_AGENTS = "[pycoded: the subagents have changed. This replaces any earlier list.]"
_ADVICE = "advice of sources"  # a topic
_AGENT_LIST = "agents"  # a topic
_SKILL = "skill "  # and its name, as a topic


class Skills(Protocol):
    def sections(self, mode: RuntimeMode, message: str) -> Sequence[str]:
        """The text of each skill that this message selects, in order. Its first line is a heading with its name."""


class _Topic(Struct, frozen=True):
    """Something that the model must know, and that can change during a conversation."""

    version: str  # empty if there is nothing to know
    as_news: str


class PromptBuilder:
    """What is known at the first message goes into the prefix; what is new later becomes a note."""

    def __init__(
        self,
        root: Path,
        gate: Gate,
        situation: Situation,
        guide: Guide,
        skills: Skills | None = None,
        base: str | None = None,
        added: Sequence[str] = (),
        agents: Callable[[], str] = str,
    ) -> None:
        """`base` takes the place of the modes' own prompts. `added` has the added folders' names."""
        self._agents = agents
        self._added = _ADDED.format(encodable(", ".join(added))) if added else ""
        self._base = base or _AGENT.format(root=encodable(str(root)))
        self._explains_user = base is None  # a front end's own prompt says who is there
        self._situation = situation
        self.guide = guide
        self._gate = gate
        self._skills = skills
        self._message = ""
        self._advice: Mapping[str, str] = {}
        self._briefed_on: tuple[Sequence[object], RuntimeMode, Sequence[Tool], dict[str, str]] | None = None

    def hear(self, message: str) -> None:
        """The user's latest message chooses the skills, and has the instruction files read again."""
        self._message, self._briefed_on = message, None

    def hear_sources(self, advice: Mapping[str, str]) -> None:
        """The instructions of the sources that have no tool to carry them, by name."""
        if advice != self._advice:
            self._advice, self._briefed_on = advice, None

    def look_ahead(self, conversation: Conversation, mode: RuntimeMode) -> None:
        """A message is on its way, so start what `look_around` would wait for."""
        if _may_need_prefix(conversation, mode):
            self._situation.start_looking()

    async def look_around(self, conversation: Conversation, mode: RuntimeMode) -> None:
        """Call this before a `brief` that may write a prefix: at a user's message, and after a compaction."""
        if _may_need_prefix(conversation, mode):
            await self._situation.look_at_git()

    def brief(self, conversation: Conversation, mode: RuntimeMode, tools: Sequence[Tool]) -> None:
        """Bring the model up to date. Call it before each request: it costs little while nothing changes."""
        mode, last, facts = mode.for_model, self._briefed_on, self._facts(tools)
        is_same = last and last[0] is conversation.messages and last[1:] == (mode, tools, facts)
        if is_same and not self.guide.has_changed:
            return
        instructions, skills, agents = self._instructions(), self._sections(mode, self._message), self._agent_list()
        prefix = self._prefix_for(conversation, mode, tools, instructions, skills, agents)
        if prefix is not conversation.prefix:
            conversation.add(prefix)
        topics = {} if _is_chat(prefix) else self._tool_topics(tools, prefix) | self._news(facts, conversation.told)
        topics[TOPIC] = _Topic(_hash(instructions), _join(_CHANGED, instructions or "There are none now."))
        if not _is_chat(prefix):
            topics[_AGENT_LIST] = _Topic(_hash(agents), _join(_NEW_AGENTS, agents or "Only the built-in one is left."))
        topics |= self._skill_topics(mode, skills, conversation.told)
        if conversation.has_lost_todos and any(each.status != "completed" for each in conversation.todos):
            listed = "\n".join(f"- {each.status}: {each.content}" for each in conversation.todos)
            topics["todos"] = _Topic(_hash(listed), f"[pycoded: your todo list, as you last set it.]\n{listed}")
        topics[MODE] = _Topic(mode.value, _MODE_NOTES[mode])
        if news := {name: each for name, each in topics.items() if each.version != conversation.told.get(name, "")}:
            text = _join(*(each.as_news for each in news.values()))
            tells = tuple((name, each.version) for name, each in news.items())
            conversation.add_user(UserMessage(text, is_note=True, tells=tells))
        self._briefed_on = (conversation.messages, mode, tools, facts)

    def prefix(self, conversation: Conversation, mode: RuntimeMode, tools: Sequence[Tool]) -> Prefix:
        """What the next request would start with. This changes nothing."""
        mode = mode.for_model
        skills = self._sections(mode, self._message)
        return self._prefix_for(conversation, mode, tools, self._instructions(), skills, self._agent_list())

    def _prefix_for(
        self,
        conversation: Conversation,
        mode: RuntimeMode,
        tools: Sequence[Tool],
        instructions: str,
        skills: dict[str, str],
        agents: str,
    ) -> Prefix:
        current = conversation.prefix
        is_chat = _stays_chat(current, mode)
        base, added, agents, tools = (_CHAT, "", "", ()) if is_chat else (self._base, self._added, agents, tools)
        functions = [tool for tool in tools if Reach.REQUEST in tool.reach]
        # An external tool can be called from a program, so a note can bring it. Any other function has to be listed.
        basis = _hash([base, {tool.name: tool.schema for tool in sorted(functions, key=_name) if not tool.source}])
        if current and current.basis == basis and not conversation.is_prefix_due:
            return current
        knowledge = self._gate.mask(_join(instructions, _join(_SKILLS, *skills.values()) if skills else "", agents))
        sources = sources_note(tool for tool in tools if Reach.PROGRAM in tool.reach)
        advice = source_instructions(tools, self._advice, self._gate.mask)
        facts = {} if is_chat else self._facts(tools)
        tells = {
            MODE: (RuntimeMode.CHAT if is_chat else RuntimeMode.AGENT).value,
            "folders": _hash(added),
            "sources": _sources_version(tools),
            **({_ADVICE: _hash(advice)} if advice else {}),
            **({_AGENT_LIST: _hash(agents)} if agents else {}),
            TOPIC: _hash(instructions),
            **{name: _hash(section) for name, section in (skills | facts).items()},
        }
        system = _join(base, added, knowledge).rstrip() + _join(sources, advice)
        if facts:  # last, so that all before them can come from another conversation's cache
            system = _join(system, self._situation.section(facts))
        return Prefix(system, tuple(tool.schema for tool in functions), basis, tuple(tells.items()))

    def _facts(self, tools: Sequence[Tool]) -> dict[str, str]:
        has_shell = any(tool.shell_argument for tool in tools)
        return self._situation.facts(has_shell=has_shell, explains_user=self._explains_user)

    def _news(self, facts: dict[str, str], told: dict[str, str]) -> dict[str, _Topic]:
        standing = set(map(_hash, self._situation.may_still_hold()))
        due = (name for name in facts if told.get(name) not in standing)
        news = {name: _Topic(_hash(facts[name]), f"[pycoded: an update.] {facts[name]}") for name in due}
        return news if DENIED in facts else news | {DENIED: _Topic("", "[pycoded: an update.] No deny rule is left.")}

    def _tool_topics(self, tools: Sequence[Tool], prefix: Prefix) -> dict[str, _Topic]:
        advice = source_instructions(tools, self._advice, self._gate.mask)
        return {
            _ADVICE: _Topic(_hash(advice), advice or "What the tool sources advised no longer applies."),
            "folders": _Topic(_hash(self._added), self._added or "The folders that the user added are gone."),
            "sources": _Topic(_sources_version(tools), changed_sources_note(tools, prefix.tools)),
        }

    def _skill_topics(self, mode: RuntimeMode, selected: dict[str, str], told: dict[str, str]) -> dict[str, _Topic]:
        """The skills that the message selects, and those that the model has but this mode no longer does."""
        existing = {_hash(section) for section in self._sections(mode, "").values()}
        topics = {
            name: _Topic("", f"The skill {name.removeprefix(_SKILL)!r}, as given above, no longer applies.")
            for name, version in told.items()
            if name.startswith(_SKILL) and version not in existing
        }
        heading = _SKILLS
        for name, section in selected.items():
            if (version := _hash(section)) != told.get(name):
                replaces = "(This replaces the earlier version.)" if topics.pop(name, None) and told[name] else ""
                topics[name], heading = _Topic(version, _join(heading, section, replaces)), ""
        return topics

    def _instructions(self) -> str:
        found = self.guide.reload()
        parts = [*map(str, found.sections), *(f"[{problem}]" for problem in found.problems)]
        return _join(_INSTRUCTIONS, *parts) if parts else ""

    def _agent_list(self) -> str:
        return f"{_AGENTS}\n{listed}" if (listed := self._agents()) else ""

    def _sections(self, mode: RuntimeMode, message: str) -> dict[str, str]:
        sections = self._skills.sections(mode, message) if self._skills else ()
        return {_SKILL + self._gate.mask(each.partition("\n")[0].removeprefix("## ")): each for each in sections}


def knowledge_in(system: str) -> str:
    """The part of a system prompt that the instruction files, skills and agents take."""
    starts = [start for heading in (_INSTRUCTIONS, _SKILLS, _AGENTS) if (start := system.find(heading)) >= 0]
    return (system.rpartition(HEADING)[0] or system)[min(starts) :] if starts else ""


def is_knowledge(note: UserMessage) -> bool:
    return any(topic.startswith((TOPIC, _SKILL, _AGENT_LIST)) for topic, _ in note.tells)


def _is_chat(prefix: Prefix) -> bool:
    return (MODE, RuntimeMode.CHAT) in prefix.tells


def _stays_chat(current: Prefix | None, mode: RuntimeMode) -> bool:
    return mode is RuntimeMode.CHAT and (current is None or _is_chat(current))


def _may_need_prefix(conversation: Conversation, mode: RuntimeMode) -> bool:
    current = conversation.prefix
    return (not current or conversation.is_prefix_due or _is_chat(current)) and not _stays_chat(current, mode)


def _name(tool: Tool) -> str:
    return tool.name


def _sources_version(tools: Sequence[Tool]) -> str:
    return _hash([tool.schema for tool in sorted(tools, key=_name) if tool.source])


def _hash(value: object) -> str:
    return hash_of(value) if value else ""


def _join(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
