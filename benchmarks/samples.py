"""Varied text for the screen's benchmarks, cut from Python's own library and its help pages."""

import os
import random
import sysconfig
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from pydoc_data.topics import topics
from unittest.mock import patch

from pycoded.agent.conversation import Said
from pycoded.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from pycoded.store.conversations import Conversations

WORDS = [word for word in " ".join(topics.values()).split() if word.isalpha()]
ACCENTS = ("**{}**", "`{}()`", "*{}*", "[{}](https://example.com/a)", "{} 漢字", "{} é 🙂", "{}.", "{},")


@cache
def _library_lines() -> list[str]:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return [line for path in paths for line in path.read_text(errors="replace").split("\n") if "``" not in line]


def code(lines: int, seed: int = 0) -> str:
    start = random.Random(seed).randrange(len(_library_lines()) // 2)
    chosen = _library_lines()[start : start + lines]
    return "\n".join(islice(cycle(chosen), lines)) + "\n"


def prose(words: int, seed: int = 0) -> str:
    dice = random.Random(seed)
    chosen = dice.choices(WORDS, k=words)
    return " ".join(dice.choice(ACCENTS).format(word) if dice.random() < 0.15 else word for word in chosen)


def code_block(lines: int, seed: int = 0) -> str:
    return f"```python\n{code(lines, seed)}```"


def table(rows: int, seed: int = 0) -> str:
    lines = (f"| {n} | {prose(2, seed + n)} | {prose(1 + n % 14, seed - n)} |" for n in range(rows))
    return "\n".join(["| n | name | notes |", "|--:|---|---|", *lines])


def paragraph(lines: int) -> str:
    return prose(lines * 12)


def mixed(seed: int) -> str:
    items = "\n".join(f"- {prose(9, seed + n)}" for n in range(4))
    return f"## {prose(3, seed)}\n\n{prose(50, seed)}\n\n" + (items, code_block(14, seed), table(5, seed))[seed % 3]


def save_conversation(home: Path, project: Path, messages: int, last_words: str) -> None:
    with patch.dict(os.environ, HOME=str(home)):
        conversation = Conversations(project).new()
    for turn in range(messages // 4):
        call = ToolCall(f"call{turn}", "read_file", f'{{"path": "module{turn}.py"}}')
        conversation.add(Said(UserMessage(prose(20, turn), turn=f"turn{turn}")))
        conversation.add(Said(AssistantMessage("", prose(40, -turn), (call,)), (ToolResult(call.id, code(60, turn)),)))
        conversation.add(Said(AssistantMessage(f"{mixed(turn)}\n\n{last_words}")))
    conversation.close()
