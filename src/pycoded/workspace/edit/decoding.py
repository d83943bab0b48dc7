"""A file's bytes as text."""

from pycoded.errors import ToolError


def decode(content: bytes) -> str:
    return content.decode(errors="replace")


def is_binary(content: bytes) -> bool:
    return b"\0" in content


def is_utf8(content: bytes) -> bool:
    return content.isascii() or decode(content).encode() == content


def check_text(path: str, content: bytes) -> None:
    if is_binary(content):
        raise ToolError(f"{path} is a binary file (or UTF-16), which file tools cannot read or edit.")
