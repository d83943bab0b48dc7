"""The project's text files as one JSON document, for a model that starts with all of them."""

import json
import os
from collections.abc import Sequence

from msgspec import Struct

from pycoded.errors import PycodedError, ToolError
from pycoded.text.masking import encodable
from pycoded.workspace.disk import digest, with_parents
from pycoded.workspace.edit.decoding import is_binary
from pycoded.workspace.search.globs import compile_glob
from pycoded.workspace.search.scan import SCAN_SECONDS, Scan
from pycoded.workspace.secrets import holds_secret
from pycoded.workspace.workspace import Workspace

MAX_FILE_BYTES = 256 * 1024
MAX_ENTRIES = 20_000
_ADVICE = "leave files out with --exclude-context, choose a smaller --workspace, or use --context tools."


class Snapshot(Struct, frozen=True):
    text: str
    skipped: tuple[tuple[str, str], ...]  # paths and reasons
    file_count: int


def take_snapshot(workspace: Workspace, max_bytes: int, excluded_globs: Sequence[str]) -> Snapshot:
    """Every file in it counts as read in full. Past a limit this raises: a snapshot is never cut short."""
    files, skipped, size = [], [], 0
    scan = Scan()
    for path in _eligible_paths(workspace, scan, excluded_globs):
        try:
            content = _read(workspace, path)
        except ToolError as reason:
            skipped.append((encodable(path), str(reason)))
            continue
        files.append({"path": path, "sha256": digest(content), "content": content.decode()})
        size += len(content)
        _check_size(size, max_bytes)
    document = {
        "gitignore_applied": True,
        "excluded_directories": [".git", "untracked build, cache and dependency folders"],
        "excluded_globs": [encodable(glob) for glob in excluded_globs],
        "symlinks_excluded": True,
        "secret_files_excluded": True,
        "unreadable_directories": scan.skipped,
        "skipped_files": [{"path": path, "reason": reason} for path, reason in skipped],
        "files": files,
    }
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    _check_size(len(text.encode()), max_bytes)
    for file in files:
        lines = file["content"].count("\n") + 1
        workspace.ledger.record_whole(file["path"], file["sha256"], lines)
    return Snapshot(text, tuple(skipped), len(files))


def _eligible_paths(workspace: Workspace, scan: Scan, excluded_globs: Sequence[str]) -> list[str]:
    """A glob that matches a folder excludes all that is in it."""
    globs = [compile_glob(f"{glob}**" if glob.endswith("/") else glob) for glob in excluded_globs]
    paths = set()
    for path in workspace.scanner.files(scan):
        if not any(glob.matching(os.fsencode(part)) for glob in globs for part in with_parents(path)):
            paths.add(path)
        if len(paths) > MAX_ENTRIES:
            raise PycodedError(f"The repository snapshot would hold over {MAX_ENTRIES:,} entries: {_ADVICE}")
    if scan.is_truncated:
        raise PycodedError(
            f"Listing the files for the repository snapshot took over {SCAN_SECONDS:g} s: "
            "choose a smaller --workspace, or use --context tools."
        )
    return sorted(paths)


def _read(workspace: Workspace, path: str) -> bytes:
    """Raise the reason why a file cannot go in."""
    if encodable(path) != path:
        raise ToolError("its name is not UTF-8")
    try:
        content = workspace.staging.read(path, 0, MAX_FILE_BYTES + 1)
        if is_binary(content):
            raise ToolError("binary")
        if holds_secret(content):
            raise ToolError("it holds a secret")
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(f"over {MAX_FILE_BYTES >> 10} KiB")
        content.decode()
    except OSError as error:
        raise ToolError(f"unreadable ({error.strerror})") from None
    except UnicodeDecodeError:
        raise ToolError("not UTF-8") from None
    return content


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise PycodedError(f"The repository snapshot is over {max_bytes:,} bytes: raise --max-context-bytes, {_ADVICE}")
