"""Reads the YAML that users write, within limits."""

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from pycoded.errors import PycodedError
from pycoded.file_io import read_whole
from pycoded.patterns import compiling_late
from pycoded.text.masking import encodable

with compiling_late("yaml"):  # its patterns are half of its import, and a config needs few of them
    import yaml

MAX_BYTES = 1 << 20
MAX_DEPTH = 64
MAX_VALUES = 200_000  # counted with aliases expanded, so that a few lines cannot stand for billions
MAX_EXPANDED_BYTES = 4 * MAX_BYTES
_TAG = "tag:yaml.org,2002:"
_MARK = "\ufeff"
_STRAY = {"\t": "a tab", "\xa0": "a no-break space"}  # each looks like a space, and YAML takes neither for one


class YamlError(PycodedError):
    """Its text never quotes the source, which may hold keys."""


class YamlSyntaxError(YamlError):
    """It is within the limits, but it is not YAML."""


class _Loader(yaml.CSafeLoader):
    pass


def _number(loader: _Loader, node: yaml.Node) -> Any:
    """`22:22` stays text: nobody means base 60, which takes quadratic time to read."""
    return node.value if ":" in node.value else yaml.SafeLoader.yaml_constructors[node.tag](loader, node)


def _name(loader: _Loader, node: yaml.Node) -> str:
    """A folder's name need not be UTF-8, and YAML can then hold it only as binary."""
    return os.fsdecode(yaml.SafeLoader.yaml_constructors[node.tag](loader, node))


_Loader.add_constructor(f"{_TAG}binary", _name)
_Loader.add_constructor(f"{_TAG}int", _number)
_Loader.add_constructor(f"{_TAG}float", _number)
# A timestamp stays the text that was written, and so is saved quoted, as RubyCoded needs.
_Loader.add_constructor(f"{_TAG}timestamp", yaml.SafeLoader.yaml_constructors[f"{_TAG}str"])


class _Dumper(yaml.SafeDumper):
    pass


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    return dumper.represent_str(text) if encodable(text) == text else dumper.represent_binary(os.fsencode(text))


_Dumper.add_representer(str, _text)


def dump_settings(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, explicit_start=True, sort_keys=False, allow_unicode=True)


def plain_text(source: bytes) -> str:
    """Without its byte order mark, and with LF for each line ending."""
    return source.decode(_encoding_of(source)).removeprefix(_MARK).replace("\r\n", "\n").replace("\r", "\n")


def saved_like(earlier: bytes, text: str) -> bytes:
    """Plain text in the encoding of the file that it replaces, with that file's mark and line endings."""
    old = earlier.decode(encoding := _encoding_of(earlier))
    ending = next((each for each in ("\r\n", "\n", "\r") if each in old), "\n")
    return (_MARK * old.startswith(_MARK) + text.replace("\n", ending)).encode(encoding)


def _encoding_of(source: bytes) -> str:
    return next((each for each in ("utf-16-le", "utf-16-be") if source.startswith(_MARK.encode(each))), "utf-8")


def read_settings_file(path: Path) -> bytes:
    return read_whole(path, MAX_BYTES)


def parse_settings(source: bytes | str, text_keys: Collection[str] = ()) -> Any:
    """For handwritten files: a repeated key is refused, and under `text_keys`, `3.10` and `no` stay as written."""
    return parse_yaml(source, lambda node: _read_as_meant(node, text_keys))


def lower_keys(mapping: dict[Any, Any]) -> dict[str, Any]:
    lowered = {str(key).strip().lower(): value for key, value in mapping.items()}
    if len(lowered) < len(mapping):
        raise YamlError("a key is there twice, in different letter case")
    return lowered


def parse_yaml(source: bytes | str, prepare: Callable[[yaml.Node], None] = lambda node: None) -> Any:
    if len(source) > MAX_BYTES:
        raise YamlError(f"the YAML is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        _check_size(source)
        loader = _Loader(source)
        if (node := loader.get_single_node()) is None:
            return None
        prepare(node)
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        raise YamlSyntaxError(_explain(error, source)) from None
    except yaml.reader.ReaderError as error:
        raise YamlError(f"invalid text at byte {error.position} ({error.reason})") from None
    except (ValueError, LookupError, TypeError):
        raise YamlError("a value does not suit its YAML type") from None


def _check_size(source: bytes | str) -> None:
    values = size = 0
    named: dict[str | None, tuple[int, int]] = {}  # the values and the text that each anchor stands for
    open_collections: list[tuple[str | None, int, int]] = []
    for event in yaml.parse(source, _Loader):
        added = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values, size))
            named[event.anchor] = MAX_VALUES, 0  # until it closes, an alias to it would be a loop
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, size_before = open_collections.pop()
            named[anchor] = values - values_before, size - size_before
        elif isinstance(event, yaml.ScalarEvent):
            added = named[event.anchor] = 1, len(event.value.encode())
        elif isinstance(event, yaml.AliasEvent):
            added = named.get(event.anchor, added)
        values, size = values + added[0], size + added[1]
        if len(open_collections) > MAX_DEPTH:
            raise YamlError(f"the YAML is nested over {MAX_DEPTH} levels deep")
        if values > MAX_VALUES:
            raise YamlError(f"the YAML holds over {MAX_VALUES:,} values once its aliases are expanded")
        if size > MAX_EXPANDED_BYTES:
            raise YamlError(f"the YAML holds over {MAX_EXPANDED_BYTES >> 20} MiB once its aliases are expanded")


def _read_as_meant(node: yaml.Node, text_keys: Collection[str], is_text: bool = False) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _read_as_meant(item, text_keys, is_text)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else ""
            if name in seen:
                raise YamlError(f"line {key.start_mark.line + 1} repeats a key, which would hide the first")
            seen.add(name)
            # In a JSON schema, a key names a property, and its numbers are numbers.
            _read_as_meant(value, () if name == "properties" else text_keys, is_text or name.lower() in text_keys)
    elif is_text and node.tag in (f"{_TAG}int", f"{_TAG}float", f"{_TAG}bool"):
        node.tag = f"{_TAG}str"


def _explain(error: yaml.MarkedYAMLError, source: bytes | str) -> str:
    mark = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
    if mark is None:
        return f"invalid YAML ({error.problem})"
    lines = (source.decode(errors="replace") if isinstance(source, bytes) else source).splitlines()
    near = "".join(lines[max(mark.line - 1, 0) : mark.line + 1])
    hints = (f"; {name} there may need to be a space" for character, name in _STRAY.items() if character in near)
    return f"invalid YAML on line {mark.line + 1} ({error.problem}{''.join(hints)})"
