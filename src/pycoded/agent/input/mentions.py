"""The `@path` words of a message, and which of them the user typed."""

import re
from collections.abc import Iterable, Iterator, Sequence

MENTION = re.compile(r'@(?<![^\s(\[]@)(?:"([^"\n]{1,4096})"|(\S+))')


class Typed(str):
    """A message from the prompt. Only its `own_paths`, which no paste brought in, may lie outside the root."""

    own_paths: frozenset[str]

    def __new__(cls, text: str, own_paths: Iterable[str] = ()) -> "Typed":
        message = super().__new__(cls, text)
        message.own_paths = frozenset(own_paths)
        return message


def joined(messages: Sequence[Typed]) -> Typed:
    return Typed("\n\n".join(messages), (path for message in messages for path in message.own_paths))


def mentioned_paths(text: str) -> Iterator[str]:
    return (found[1] or found[2] for found in MENTION.finditer(text))
