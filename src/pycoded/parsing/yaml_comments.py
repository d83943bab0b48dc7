"""Saves new values into a YAML file that has comments, and loses none of those."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from pycoded.parsing.yaml_text import dump_settings

_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_MARK = re.compile(r"(?<!\S)#")

_Position = tuple[int, int]  # a line and a column


def dump_with_comments(data: Any, earlier: str, read: Callable[[str], Any]) -> str:
    """`read` gives a file's values. A comment that loses its place, as when its entry is gone, moves to the top."""
    saved = dump_settings(data)
    if comments := _comments_in(earlier):
        # ruamel.yaml reads YAML 1.2 and we read 1.1, so its work counts only if it reads back as meant.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if read(edited := _edited(earlier, read(earlier), data)) == data:
                saved = edited
    moved = comments - _comments_in(saved)
    return "".join([*(f"{comment}\n" for comment in moved.elements()), saved])


def _comments_in(text: str) -> Counter[str]:
    spans = list(_values_with_marks(text))
    found: Counter[str] = Counter()
    for row, line in enumerate(_LINE_BREAK.split(text)):
        columns = (mark.start() for mark in _MARK.finditer(line))
        outside = [column for column in columns if not any(start <= (row, column) < end for start, end in spans)]
        found.update(line[column:].rstrip() for column in outside[:1])
    return found


def _values_with_marks(text: str) -> Iterator[tuple[_Position, _Position]]:
    """Where each begins and ends. A block begins below its `|` or `>`, after which a comment may stand."""
    for each in yaml.scan(text, yaml.CSafeLoader):
        if isinstance(each, yaml.ScalarToken) and "#" in each.value and each.start_mark and each.end_mark:
            start, end = each.start_mark, each.end_mark
            yield (
                (start.line + 1, 0) if each.style in ("|", ">") else (start.line, start.column),
                (end.line, end.column),
            )


def _edited(text: str, old: Any, new: Any) -> str:
    from ruamel.yaml import YAML

    editor, output = YAML(), io.StringIO()
    editor.preserve_quotes, editor.width, editor.explicit_start = True, 2**20, bool(re.search(r"(?m)^---", text))

    def updated(node: Any, old: Any, new: Any) -> Any:
        if old == new:
            return node
        if old and new and isinstance(old, dict) and isinstance(new, dict):
            spelled = {str(key).strip().lower(): key for key in node} | {key: key for key in node}
            for key in old.keys() - new.keys():
                del node[spelled[key]]
            for key in (each for each in new if each in old and old[each] != new[each]):
                node[spelled[key]] = updated(node[spelled[key]], old[key], new[key])
            node.update(as_we_write({key: value for key, value in new.items() if key not in old}))
        elif old and new and isinstance(old, list) and isinstance(new, list):
            for index in reversed([index for index, each in enumerate(old) if each not in new]):
                del node[index]
            node.extend(as_we_write([each for each in new if each not in old]))
        else:
            (node,) = as_we_write([new])
        return node

    def as_we_write(values: Any) -> Any:
        return editor.load(dump_settings(values))

    editor.dump(updated(editor.load(text), old, new), output)
    return output.getvalue()
