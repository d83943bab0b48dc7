"""Decides what git would ignore, without running git."""

import os
import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from functools import lru_cache

from pycoded.workspace.globs import MAX_GLOB_LENGTH, PatternSet, translate

_WITHOUT_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.|[^ ]))*+")


@dataclass(frozen=True)
class _Rules:
    patterns: PatternSet
    ignores: tuple[bool, ...]  # False for a "!" rule


@dataclass(frozen=True)
class Ignores:
    """The ignore files in force in one folder, innermost first. Paths run from the top of the repository."""

    layers: tuple[tuple[int, _Rules], ...] = ()

    def with_file(self, folder_prefix: str, content: bytes) -> "Ignores":
        rules = _parse(content)
        return Ignores(((len(os.fsencode(folder_prefix)), rules), *self.layers)) if rules else self

    def match(self, path: str, is_directory: bool) -> bool:
        if not self.layers:
            return False
        encoded = path.encode(errors="surrogateescape") + (b"\0d" if is_directory else b"\0f")
        for start, rules in self.layers:
            if matching := rules.patterns.matching(encoded[start:]):
                return rules.ignores[max(matching)]
        return False


@lru_cache(maxsize=256)
def _parse(content: bytes) -> _Rules | None:
    expressions, ignores = [], []
    for raw in content.removeprefix(BOM_UTF8).decode("latin-1").split("\n"):
        trimmed = _WITHOUT_TRAILING_SPACES.match(raw.removesuffix("\r"))
        line = trimmed[0] if trimmed else ""
        pattern = line.removeprefix("!").removesuffix("/")
        if 0 < len(pattern) <= MAX_GLOB_LENGTH and not line.startswith("#"):
            # A path is matched with its kind after a NUL, which no name holds.
            expressions.append(translate(pattern) + (r"\x00d" if line.endswith("/") else r"\x00[df]"))
            ignores.append(not line.startswith("!"))
    return _Rules(PatternSet(expressions), tuple(ignores)) if expressions else None
