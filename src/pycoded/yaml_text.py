"""Reads the YAML that users write, within limits."""

from typing import Any

import yaml

from pycoded.errors import PycodedError

MAX_BYTES = 1 << 20
MAX_DEPTH = 64
MAX_VALUES = 200_000  # counted with aliases expanded, so that a few lines cannot stand for billions


class YamlError(PycodedError):
    """Its text never quotes the source, which may hold keys."""


class _Loader(yaml.CSafeLoader):
    pass


# A timestamp stays the text that was written, and so is saved quoted, as RubyCoded needs.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_yaml(source: bytes | str) -> Any:
    if len(source) > MAX_BYTES:
        raise YamlError(f"the YAML is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        _check_size(source)
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise YamlError(f"invalid YAML{line} ({error.problem})") from None
    except yaml.reader.ReaderError as error:
        raise YamlError(f"invalid text at byte {error.position} ({error.reason})") from None
    except (ValueError, LookupError):
        raise YamlError("a value does not suit its YAML type") from None


def _check_size(source: bytes | str) -> None:
    values = 0
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(source, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # until it closes, an alias to it would be a loop
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            sizes[anchor] = values - start
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise YamlError(f"the YAML is nested over {MAX_DEPTH} levels deep")
        if values > MAX_VALUES:
            raise YamlError(f"the YAML holds over {MAX_VALUES:,} values once its aliases are expanded")
