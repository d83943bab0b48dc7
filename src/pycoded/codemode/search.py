"""Finds tools by the words that describe them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from pycoded.tools.tool import Tool

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_NAME_WEIGHT, _TAG_WEIGHT, _DESCRIPTION_WEIGHT = 4, 2, 1
_INDEXED_TOOLS = 4096


def rank(tools: Sequence[Tool], query: str) -> list[Tool]:
    """Best first, without those that share no word with the query. A blank query lists them all."""
    if not query.strip():
        return sorted(tools, key=lambda tool: tool.name)
    indexes = [_index(tool.name, tuple(tool.tags), tool.description) for tool in tools]
    scores: Counter[int] = Counter()
    for word in _words(query):
        holders = [position for position, index in enumerate(indexes) if word in index]
        rarity = (len(tools) // max(len(holders), 1)).bit_length()
        for position in holders:
            scores[position] += indexes[position][word] * rarity
    return [tools[position] for position in sorted(scores, key=lambda at: (-scores[at], tools[at].name))]


@lru_cache(_INDEXED_TOOLS)
def _index(name: str, tags: tuple[str, ...], description: str) -> Counter[str]:
    index: Counter[str] = Counter()
    for text, weight in ((name, _NAME_WEIGHT), (" ".join(tags), _TAG_WEIGHT), (description, _DESCRIPTION_WEIGHT)):
        index.update(dict.fromkeys(_words(text), weight))
    return index


def _words(text: str) -> set[str]:
    """`listFiles` and `list_file` have the same words."""
    return {word.casefold().removesuffix("s") for word in _WORD.findall(text)} - {""}
