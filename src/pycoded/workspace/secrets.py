"""Which files usually hold secrets, judged by their resolved, root-relative path."""

import re
from collections.abc import Callable, Sequence

from pycoded.errors import SecretFileError

_SECRET_NAME = re.compile(r"\.env(\..*)?|id_(rsa|dsa|ecdsa|ed25519)([-_][^.]*)?|ssh_host_.*_key", re.DOTALL)
_SECRET_PREFIXES = (".env", "id_", "ssh_host_")
_LOGIN_FILES = (".netrc", ".pypirc", ".pgpass", ".git-credentials")
_KEY_SUFFIXES = (".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore")
_SAMPLE_SUFFIXES = (".example", ".sample", ".template")


class Secrets:
    def __init__(self) -> None:
        self.allowed: set[str] = set()  # paths that the user has just approved
        self.denials: Callable[[], Sequence[Callable[[str], bool]]] = tuple  # a test for each deny rule on paths

    def withholding(self) -> Callable[[str], bool]:
        """The test for what scans and diffs leave out: secret files, and those that the user's rules deny now."""
        if not (denials := self.denials()):
            return self.is_secret
        return lambda path: self.is_secret(path) or any(covers(path) for covers in denials)

    def is_secret(self, path: str) -> bool:
        folder, _, name = path.lower().rpartition("/")
        if name in ("config", "config.worktree"):
            return ".git" in folder.split("/")
        if name in _LOGIN_FILES or name.endswith(_KEY_SUFFIXES):
            return True
        return (
            name.startswith(_SECRET_PREFIXES)
            and _SECRET_NAME.fullmatch(name) is not None
            and not name.endswith(_SAMPLE_SUFFIXES)
        )

    def guard(self, path: str) -> None:
        if self.is_secret(path) and path not in self.allowed:
            raise SecretFileError(path)
