"""Keeps known credentials, and text that cannot be encoded, out of history and logs."""

from collections.abc import Callable, Iterable
from os.path import commonprefix

MASK = "[masked by pycoded]"
SHORTEST_SECRET = 16  # shorter values ("dummy", "ollama") also occur in ordinary text


def mask(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, and each long piece of one that a cut left at the edge of a line or word."""
    for secret in _maskable(secrets):
        text = _mask_beginnings(text.replace(secret, MASK), secret, MASK)
        if secret[-SHORTEST_SECRET:] in text:
            text = _mask_beginnings(text[::-1], secret[::-1], MASK[::-1])[::-1]
    return text


def _maskable(secrets: Iterable[str]) -> list[str]:
    """Longest first, since one secret may hold another."""
    return sorted((secret for secret in secrets if len(secret) >= SHORTEST_SECRET), key=len, reverse=True)


def _mask_beginnings(text: str, secret: str, replacement: str) -> str:
    start, remainder = secret[:SHORTEST_SECRET], secret[SHORTEST_SECRET:]
    first, *others = text.split(start)
    parts = [first]
    for after in others:
        rest = after[len(commonprefix([after, remainder])) :]  # noqa: RUF071 (not paths)
        parts.append(start + after if rest[:1].strip() else replacement + rest)
    return "".join(parts)


class MaskedStream:
    """Passes text on as it comes, holding back only an ending that may grow into a secret."""

    def __init__(self, secrets: Iterable[str], show: Callable[[str], None]) -> None:
        self._secrets = _maskable(secrets)
        self._show = show
        self._held = ""

    def write(self, text: str) -> None:
        text = self._held + text
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        sizes = (size for secret in self._secrets for size in range(len(secret)) if text.endswith(secret[:size]))
        end = len(text) - max(sizes, default=0)
        self._held = text[end:]
        if end:
            self._show(text[:end])


def encodable(text: str) -> str:
    """Replace lone surrogates, which no request, file or terminal accepts."""
    try:
        return str(text) if text.isascii() else text.encode().decode()  # far quicker than the repair
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
