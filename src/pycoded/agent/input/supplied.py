"""What tool sources add to a message: the resources that `@source:uri` names, and the text of their prompts."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from pycoded.agent.input.attachments import Attachment


MAX_MATCHES = 50


class Supplied(str):
    """A message that a source wrote. Its `@` words attach nothing."""

    name: str
    _attachments: "Sequence[Attachment]"

    def __new__(cls, text: str, name: str, attachments: "Sequence[Attachment]") -> "Supplied":
        message = super().__new__(cls, text)
        message.name, message._attachments = name, attachments
        return message

    async def parts(self) -> "Sequence[Attachment]":
        return self._attachments


class ResourceSource(Protocol):
    def listed(self) -> Iterable[tuple[str, str]]:
        """Each URI with its title. A template's has braces."""

    def uri_in(self, written: str) -> str | None:
        """Without the punctuation of the sentence around it. None if the source is known to have no resources."""

    async def read(self, uri: str, *, is_typed: bool) -> "Sequence[Attachment]":
        """`is_typed` if the user typed the mention, and no paste or file brought it in."""


class Resources:
    """Any thread may read it while one changes it."""

    def __init__(self) -> None:
        self._sources: Mapping[str, ResourceSource] = {}
        self._rows: list[tuple[str, tuple[str, str]]] = []  # each after the text that is searched

    def replace(self, sources: Mapping[str, ResourceSource]) -> None:
        rows = ((f"{name}:{uri}", title) for name, source in sources.items() for uri, title in source.listed())
        self._rows, self._sources = [(" ".join(row).casefold(), row) for row in rows], sources

    def find(self, mention: str) -> tuple[str, ResourceSource, str] | None:
        """The source's name, the source and the URI."""
        name, _, written = mention.partition(":")
        source = self._sources.get(name)
        return (name, source, uri) if source and (uri := source.uri_in(written)) else None

    def search(self, query: str) -> list[tuple[str, str]]:
        """Mentions without their `@`, each with its title."""
        name, colon, rest = query.casefold().partition(":")
        start, word = (name + colon, rest) if colon else ("", name)
        return list(islice((row for text, row in self._rows if word in text and text.startswith(start)), MAX_MATCHES))
