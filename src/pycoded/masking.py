"""Keeps known credentials, and text that cannot be encoded, out of history and logs."""

from collections.abc import Iterable

MASK = "[masked by pycoded]"
SHORTEST_SECRET = 16  # shorter values ("dummy", "ollama") also occur in ordinary text


def mask(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return text


def encodable(text: str) -> str:
    """Replace lone surrogates, which no request, file or terminal accepts."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
