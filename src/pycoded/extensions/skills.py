"""Skills: instructions in Markdown files that join the prompt when a message calls for them."""

from collections.abc import Sequence
from pathlib import Path

from pycoded.agent.mode import RuntimeMode
from pycoded.extensions.front_matter import Document, Loaded, Text, load_project_folder

SKILLS_FOLDER = ".rubycoded/skills"


def _words(value: str | tuple[str, ...]) -> list[str]:
    return [word.strip() for word in (value.split(",") if isinstance(value, str) else value) if word.strip()]


class Skill(Document, frozen=True):
    name: Text
    description: Text
    modes: str | tuple[str, ...]
    tags: str | tuple[str, ...] = ()
    trigger: str = ""
    priority: int = 0

    def __post_init__(self) -> None:
        if not self.mode_names or not set(self.mode_names) <= set(RuntimeMode):
            raise ValueError(f"`modes` takes one or more of {', '.join(RuntimeMode)}")

    @property
    def key(self) -> str:
        return self.name.strip().lower()

    @property
    def mode_names(self) -> list[str]:
        return [mode.lower() for mode in _words(self.modes)]

    @property
    def cues(self) -> list[str]:
        return [cue.casefold() for cue in _words((self.trigger, *_words(self.tags)))]

    @property
    def section(self) -> str:
        facts = {"Modes": ", ".join(self.mode_names), "Tags": ", ".join(_words(self.tags)), "Trigger": self.trigger}
        lines = [f"{label}: {value}" for label, value in facts.items() if value]
        return "\n".join([f"## {self.name.strip()}", self.description.strip(), *lines, "", self.body])


class SkillCatalog:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.loaded = Loaded[Skill]()
        self.revision = 0

    def reload(self) -> None:
        before, self.loaded = self.loaded, load_project_folder(self._root, SKILLS_FOLDER, Skill)
        self.revision += before.documents != self.loaded.documents

    def in_order(self) -> list[Skill]:
        return sorted(self.loaded.documents.values(), key=lambda skill: (-skill.priority, skill.key))

    def sections(self, mode: RuntimeMode, message: str) -> Sequence[str]:
        """Those of the mode's skills that the message mentions, or else all of them."""
        message = message.casefold()
        skills = [skill for skill in self.in_order() if mode in skill.mode_names]
        mentioned = [skill for skill in skills if any(cue in message for cue in skill.cues)]
        return [skill.section for skill in mentioned or skills]
