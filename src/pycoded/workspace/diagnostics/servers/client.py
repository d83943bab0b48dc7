"""Shows a server some texts, and gets the errors of exactly those texts."""

import re
import time
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from pycoded.messages import Json
from pycoded.workspace.diagnostics.servers.connection import Connection
from pycoded.workspace.diagnostics.servers.frames import ServerError
from pycoded.workspace.diagnostics.servers.table import Kind
from pycoded.workspace.diagnostics.source import Finding
from pycoded.workspace.process.shell import Process

LOADING_SECONDS = 300  # for a server that says that it is still loading the project
CREATED, CHANGED, DELETED = 1, 2, 3
_QUIET_SECONDS = 0.3  # after which a server that names no version is taken to have finished
_ERROR = 1
_ASK_AGAIN = (-32800, -32801, -32802)
_ADVICE = re.compile(r"\n+info: ")  # ty adds paragraphs, such as all the paths that it searched
_PULL = "textDocument/diagnostic"
_TSSERVER = "typescript.tsserverRequest"
_CAPABILITIES = {
    "textDocument": {"publishDiagnostics": {"versionSupport": True}, "diagnostic": {"dynamicRegistration": True}},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "experimental": {"serverStatusNotification": True},
}


class _Position(msgspec.Struct):
    line: int
    character: int


class _Range(msgspec.Struct):
    start: _Position


class _Diagnostic(msgspec.Struct):
    range: _Range
    message: str
    severity: int | None = None
    code: int | str | None = None


class _Document(Struct):
    path: str
    text: str
    version: int
    is_outdated: bool  # no push can be counted on to be about things as they are now
    pushed: list[Finding] | None = None  # for this version
    pushed_at: float = 0


class Client:
    """Paths are relative to the root. Any call may raise ServerError."""

    def __init__(self, kind: Kind, root: Path, process: Process, stdin: int) -> None:
        self._kind = kind
        self._root = root
        self._connection = Connection(process, stdin, kind.seconds, self._hear)
        self._folders = [{"uri": root.as_uri(), "name": root.name}]
        self._documents: dict[str, _Document] = {}
        self._versions = count(1)  # for all documents, so that a closed one's number never returns
        self._pulls = self._has_tsserver = self._names_versions = self.is_loading = False

    def initialize(self) -> None:
        self.is_loading = self._kind.reports_loading
        params = {
            "processId": None,  # it would not find ours in the sandbox, and would end
            "clientInfo": {"name": "pycoded"},
            "rootUri": self._root.as_uri(),
            "workspaceFolders": self._folders,
            "capabilities": _CAPABILITIES,
            "initializationOptions": self._kind.settings,
        }
        if "error" in (reply := self._connection.request("initialize", params)):
            raise ServerError(f"refused to start: {_at(reply, 'error', 'message')}")
        offered = _at(reply, "result", "capabilities")
        self._pulls |= _at(offered, "diagnosticProvider") not in (None, False)
        self._has_tsserver = _TSSERVER in _listed(_at(offered, "executeCommandProvider", "commands"))
        self._connection.notify("initialized", {})

    def note_disk(self, changes: Mapping[str, int]) -> None:
        """Each path with CREATED, CHANGED or DELETED."""
        if changes:
            events = [{"uri": self._uri(path), "type": change} for path, change in changes.items()]
            self._connection.notify("workspace/didChangeWatchedFiles", {"changes": events})
            self._outdate_others(changes.keys() - self._documents.keys())

    def show(self, texts: Mapping[str, str], disk: Mapping[str, str | None]) -> None:
        """The server is to see these, and the disk for all else. `disk` has them and those that are open now."""
        changed = {path for path in (*texts, *self._documents) if texts.get(path, disk[path]) != self._seen(path, disk)}
        for path in self._documents.keys() - texts.keys():
            self._close(path)
        for path in (path for path in texts if path in changed):
            if path in self._documents:
                self._change(self._documents[path], texts[path])
            else:
                self._open(path, texts[path])
        self._outdate_others(changed)
        for path in (path for path in texts if path not in self._documents):
            self._open(path, texts[path])

    @property
    def open_paths(self) -> list[str]:
        return list(self._documents)

    def errors(self, path: str) -> list[Finding] | None:
        """Of a file that is shown. None if the server declines to judge it."""
        self._connection.wait(lambda: not self.is_loading, LOADING_SECONDS)
        if self._has_tsserver:
            return self._from_tsserver(path)
        if not self._pulls and (pushed := self._await_push(self._documents[path])) is not None:
            return pushed
        return self._pull(path)

    def _pull(self, path: str) -> list[Finding] | None:
        deadline = time.monotonic() + self._kind.seconds
        while time.monotonic() < deadline:
            reply = self._connection.request(_PULL, {"textDocument": {"uri": self._uri(path)}})
            if self.is_loading:  # it then says "no errors"
                self._connection.wait(lambda: not self.is_loading, LOADING_SECONDS)
                deadline = time.monotonic() + self._kind.seconds
            elif _at(reply, "error", "code") in _ASK_AGAIN:
                self._connection.pause(0.05)
            else:
                items = _at(reply, "result", "items")
                return None if items is None else self._findings(path, items)
        raise ServerError(f"did not answer within {self._kind.seconds:g} s")

    def _await_push(self, document: _Document) -> list[Finding] | None:
        """None if the server turns out to want to be asked."""
        if document.is_outdated:
            # Only opening a file makes every server judge it anew. The request parts what it said before from after.
            self._close(document.path)
            if not self._names_versions:
                self._connection.request("$/pycoded/sync", {})
            document = self._open(document.path, document.text)
            document.is_outdated = False

        def has_come() -> bool:
            is_final = self._names_versions or time.monotonic() > document.pushed_at + _QUIET_SECONDS
            return self._pulls or (document.pushed is not None and is_final)

        self._connection.wait(has_come)
        return None if self._pulls else document.pushed

    def _from_tsserver(self, path: str) -> list[Finding] | None:
        """typescript-language-server pushes in parts and names no version, but passes requests on."""
        found = []
        for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            arguments = [command, {"file": self._uri(path)}]
            reply = self._connection.request("workspace/executeCommand", {"command": _TSSERVER, "arguments": arguments})
            if not isinstance(items := _at(reply, "result", "body"), list):
                return None
            for each in items:
                line, column = _at(each, "start", "line"), _at(each, "start", "offset")
                if _at(each, "category") == "error" and isinstance(line, int) and isinstance(column, int):
                    text, code = str(each.get("text")), str(each.get("code", ""))
                    found.append(Finding(path, max(line, 1), max(column, 1), text, self._kind.name, code))
        return found

    def _findings(self, path: str, items: object) -> list[Finding]:
        try:
            diagnostics = msgspec.convert(items, list[_Diagnostic])
        except (msgspec.ValidationError, UnicodeError) as error:
            raise ServerError(f"sent diagnostics that cannot be read ({error})") from None
        return [
            Finding(path, max(start.line, 0) + 1, max(start.character, 0) + 1, text, self._kind.name, code)
            for each in diagnostics
            for start, code, text in [(each.range.start, str(each.code or ""), _ADVICE.split(each.message)[0])]
            if each.severity in (None, _ERROR) and self._kind.is_error(code)
        ]

    def _hear(self, method: str, params: Json) -> object:
        match method:
            case "textDocument/publishDiagnostics":
                self._take_push(params)
            case "client/registerCapability":
                self._pulls |= any(_at(each, "method") == _PULL for each in _listed(params.get("registrations")))
            case "experimental/serverStatus":
                self.is_loading = params.get("quiescent") is False
            case "workspace/configuration":
                return [self._setting(_at(each, "section")) for each in _listed(params.get("items"))]
            case "workspace/workspaceFolders":
                return self._folders
            case "workspace/applyEdit":
                return {"applied": False}
        return None

    def _setting(self, section: object) -> object:
        settings = self._kind.settings
        if not section or section == self._kind.name:
            return settings
        return _at(settings, *str(section).split("."))

    def _take_push(self, params: Json) -> None:
        version, location = params.get("version"), unquote(str(params.get("uri")), errors="surrogateescape")
        self._names_versions |= version is not None
        document = self._documents.get(location.removeprefix(f"file://{self._root}/"))
        if document and not self._pulls and (version == document.version or not self._names_versions):
            document.pushed = self._findings(document.path, params.get("diagnostics") or [])
            document.pushed_at = time.monotonic()

    def _seen(self, path: str, disk: Mapping[str, str | None]) -> str | None:
        return self._documents[path].text if path in self._documents else disk[path]

    def _outdate_others(self, changed: Iterable[str]) -> None:
        changed = set(changed)
        for document in self._documents.values():
            document.is_outdated |= bool(changed) and changed != {document.path}

    def _open(self, path: str, text: str) -> _Document:
        document = self._documents[path] = _Document(path, text, next(self._versions), not self._names_versions)
        named = {"uri": self._uri(path), "version": document.version, "languageId": self._kind.language_of(path)}
        self._connection.notify("textDocument/didOpen", {"textDocument": {**named, "text": text}})
        return document

    def _change(self, document: _Document, text: str) -> None:
        # clangd skips a version that is soon replaced, and says nothing if the next is the last that it judged.
        document.is_outdated |= document.pushed is None or not self._names_versions
        document.text, document.version, document.pushed = text, next(self._versions), None
        named = {"uri": self._uri(document.path), "version": document.version}
        self._connection.notify("textDocument/didChange", {"textDocument": named, "contentChanges": [{"text": text}]})

    def _close(self, path: str) -> None:
        del self._documents[path]
        self._connection.notify("textDocument/didClose", {"textDocument": {"uri": self._uri(path)}})

    def _uri(self, path: str) -> str:
        return (self._root / path).as_uri()


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
