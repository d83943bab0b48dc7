"""Changes the user's tools file by whole lines, so that its comments and its layout stay as they were written."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pycoded.errors import PycodedError
from pycoded.external.declarations import SERVER_KEYS, TEXT_KEYS, is_bare, source_name
from pycoded.file_io import write_atomically
from pycoded.messages import Json
from pycoded.parsing.yaml_text import parse_settings, plain_text, read_settings_file, saved_like
from pycoded.settings.config import UserConfig, user_tools_file
from pycoded.text.masking import each_text, encodable

_Route = tuple[Any, ...]  # the keys that lead to a value


class _Splice(NamedTuple):
    lines: slice
    text: str = ""


# It alters the file's values, and says how the file's text follows.
_Change = Callable[[Json], Callable[[yaml.Node | None], _Splice]]


def add_server(name: str, entry: Json) -> Path:
    """Return the file."""
    if each_text(entry, encodable) != entry:
        raise PycodedError("the server's entry is not UTF-8 text.")
    try:
        source_name(name)
    except PycodedError as error:
        raise PycodedError(f"cannot add {name}: {error}.") from None
    return _edit(partial(_add, name, entry))


def remove_source(name: str) -> Path:
    """Return the file."""
    return _edit(partial(_remove, name))


def _add(name: str, entry: Json, values: Json) -> Callable[[yaml.Node | None], _Splice]:
    if any(_is_named(written, name) for written, _ in _entries(values)):
        raise PycodedError(f"it already has {name}. To replace that, first run `pycoded tools remove {name}`")
    section = next((key for key in values if str(key).lower() in SERVER_KEYS), None)
    if section is None:
        added = {name: entry} if is_bare(values) else {"mcpServers": {name: entry}}
        values |= added
        return partial(_appended, (), added)
    if not isinstance(servers := values[section] or {}, dict):
        raise PycodedError(f"{section} is not a mapping")
    values[section] = servers | {name: entry}
    return partial(_appended, (section,), {name: entry})


def _remove(name: str, values: Json) -> Callable[[yaml.Node | None], _Splice]:
    entries = dict(_entries(values))
    if not (route := next((route for written, route in entries.items() if _is_named(written, name)), None)):
        raise PycodedError(f"it has no {name}. It has: {', '.join(entries) or 'nothing'}")
    holder = values[route[0]] if route[1:] else values
    del holder[route[-1]]
    if route[1:] and not holder:
        values[route[0]] = None
    return partial(_removed, route)


def _entries(values: Json) -> Iterator[tuple[str, _Route]]:
    if is_bare(values):
        yield from ((str(key), (key,)) for key in values)
    for section, holder in values.items():
        if str(section).lower() in SERVER_KEYS and isinstance(holder, dict):
            yield from ((str(key), (section, key)) for key in holder)
        elif str(section).lower() == "manual_call_templates" and isinstance(holder, list):
            for index, template in enumerate(holder):
                fields = template.items() if isinstance(template, dict) else ()
                yield from ((str(value), (section, index)) for key, value in fields if str(key).lower() == "name")


def _is_named(written: str, name: str) -> bool:
    with suppress(PycodedError):
        return source_name(written).lower() == source_name(name).lower()
    return written == name


def _appended(route: _Route, added: Json, top: yaml.Node | None) -> _Splice:
    if top is None or not route:
        return _Splice(slice(2**31, None), textwrap.indent(_dumped(added), " " * (top.start_mark.column if top else 0)))
    key, holder = _nodes_at(route, top)
    column = holder.start_mark.column if holder.value else key.start_mark.column + 2
    return _Splice(slice(end := _end(holder), end), textwrap.indent(_dumped(added), " " * column))


def _removed(route: _Route, top: yaml.Node | None) -> _Splice:
    assert top, "it holds the entry"
    first, value = _nodes_at(route, top)
    return _Splice(slice(first.start_mark.line, _end(value)))


def _nodes_at(route: _Route, node: yaml.Node) -> tuple[yaml.Node, yaml.Node]:
    """The key and the value. An item of a list is both."""
    first = node
    for step in route:
        if isinstance(node, yaml.SequenceNode):
            first = node = node.value[step]
        else:
            first, node = next(((key, value) for key, value in node.value if key.value == str(step)), (node, node))
    return first, node


def _end(node: yaml.Node) -> int:
    """The line after its last. A block's own mark lies past the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.line + bool(node.end_mark.column))


def _dumped(values: Json) -> str:
    return yaml.safe_dump(values, sort_keys=False, width=2**20)


def _edit(change: _Change) -> Path:
    path = user_tools_file()
    with UserConfig(creates_file=False, reads_file=False).lock("tools"):
        try:
            before = read_settings_file(path) if path.exists() else b""
            write_atomically(path.resolve(), _changed(before, change), 0o600)  # dotfiles are often links
        except OSError as error:
            raise PycodedError(f"{path} was not changed: {error.strerror}.") from None
        except (PycodedError, UnicodeError) as error:
            raise PycodedError(f"{path} was not changed: {error}.") from None
    return path


def _changed(before: bytes, change: _Change) -> bytes:
    if not isinstance(values := parse_settings(before, TEXT_KEYS) or {}, dict):
        raise PycodedError("it is not a mapping")
    text = plain_text(before)
    splice = change(values)(yaml.compose(text, yaml.CSafeLoader))
    lines = (text if text.endswith("\n") or not text else f"{text}\n").splitlines(keepends=True)
    lines[splice.lines] = [splice.text]
    if not _means(changed := "".join(lines), values):
        if "#" in text:
            raise PycodedError(
                "its entries share lines, and writing it afresh would lose its comments. Edit it by hand"
            )
        changed = _dumped(values)
    return saved_like(before, changed)


def _means(text: str, values: Json) -> bool:
    with suppress(PycodedError):
        return bool((parse_settings(text, TEXT_KEYS) or {}) == values)
    return False
