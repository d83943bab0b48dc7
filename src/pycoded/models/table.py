"""Reads LiteLLM's table of prices and windows, without the seconds that importing LiteLLM takes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pycoded.messages import Json
from pycoded.models.model import SEARCH_PRICE, USUAL_EFFORTS, Model, ModelInfo, Prices, Tier
from pycoded.patterns import regex

TABLE_FILE = "model_prices_and_context_window_backup.json"
PROVIDERS_FILE = "provider_endpoints_support_backup.json"
PIECE_BYTES = 64 * 1024
_ROW_END = b"\n    },\n"
_PRICE_KEYS = (  # in the order of the fields of Prices
    "input_cost_per_token",
    "output_cost_per_token",
    "output_cost_per_reasoning_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)
_TIER_KEY = regex(r"input_cost_per_token_above_(\d+)k_tokens")


class _TableRow(msgspec.Struct, gc=False):
    mode: str | None = None
    max_input_tokens: int | None = None
    max_output_tokens: int | None = None
    deprecation_date: str | None = None
    supports_vision: bool | None = None
    supports_pdf_input: bool | None = None
    supports_reasoning: bool | None = None
    reasoning_effort_levels: tuple[str, ...] | None = None
    supports_none_reasoning_effort: bool | None = None
    supports_minimal_reasoning_effort: bool | None = None
    supports_low_reasoning_effort: bool | None = None
    supports_xhigh_reasoning_effort: bool | None = None
    supports_max_reasoning_effort: bool | None = None


class _Table(msgspec.Struct, frozen=True):
    chat: dict[str, ModelInfo]  # by id
    others: frozenset[str]  # the ids of models for embeddings, speech, pictures and the like


def table_models(provider: str) -> tuple[ModelInfo, ...]:
    """The provider's chat models."""
    return tuple(_table(provider).chat.values())


def completed(provider: str, listed: Sequence[ModelInfo]) -> list[ModelInfo]:
    """The chat models of a live list, with what it leaves unsaid taken from the table. An empty list gives the table's.

    The first call for a provider reads a file, so make it on a thread.
    """
    table = _table(provider)
    if not listed:
        return list(table.chat.values())
    other_kinds = {_words(name) for name in table.others} - {_words(name) for name in table.chat}
    return [
        _complete(info, table)
        for info in listed
        if info.model.id not in table.others and (info.window or _words(info.model.id) not in other_kinds)
    ]


def described(model: Model) -> ModelInfo:
    """What the table says of a model that no list has, such as an alias."""
    return _complete(ModelInfo(model), _table(model.provider))


def _complete(live: ModelInfo, table: _Table) -> ModelInfo:
    known = table.chat.get(live.model.id)
    if known is None and (relative := _nearest_relative(live.model.id, table.chat.values())):
        known = replace(relative, prices=None, is_deprecated=False)
    if known is None:
        return live
    fields = ["window", "max_output", "prices", "is_deprecated"]
    if not live.states_capabilities:
        fields += ["efforts", "takes_images", "takes_pdfs"]
    if live.is_subscription:
        fields.remove("prices")
    return replace(live, **{name: getattr(live, name) or getattr(known, name) for name in fields})


def _nearest_relative(name: str, infos: Iterable[ModelInfo]) -> ModelInfo | None:
    """Of the models whose names begin alike, the one of the same kind and the version just before this one."""
    if not (stem := re.match(r"\D+(?=\d)", name)):
        return None
    start = re.compile(re.escape(stem[0]) + r"\d")
    family = [info for info in infos if info.window and start.match(info.model.id)]
    family = [info for info in family if _words(info.model.id) == _words(name)] or family
    family.sort(key=lambda info: (_version(info.model.id), -len(info.model.id)))
    earlier = [info for info in family if _version(info.model.id) <= _version(name)]
    return earlier[-1] if earlier else next(iter(family), None)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall("[a-z]+", name))


def _version(name: str) -> list[int]:
    """Such as [5, 6] for `claude-sonnet-5-6-20261201`."""
    found = re.search(r"\d{1,2}([.-]\d(?!\d))?", name)
    return [int(part) for part in re.split("[.-]", found[0])] if found else []


def provider_names() -> set[str]:
    """Those that LiteLLM's files name. It is good only for wording an error: LiteLLM may know a few more."""
    names = set(re.findall(r'"litellm_provider":\s*"(\w+)"', _litellm_file(TABLE_FILE).read_text("utf-8")))
    with suppress(OSError, ValueError, LookupError):  # a later release may drop this file
        names.update(msgspec.json.decode(_litellm_file(PROVIDERS_FILE).read_bytes())["providers"])
    return names


def _litellm_file(name: str) -> Path:
    package = find_spec("litellm")
    assert package and package.origin, "litellm is a dependency"
    return Path(package.origin).with_name(name)


@cache
def _table(provider: str) -> _Table:
    """Only this provider's rows are kept."""
    return _read_table(_litellm_file(TABLE_FILE), provider)


def _read_table(path: Path, provider: str) -> _Table:
    wanted = (f'"{provider}'.encode(), b'"alias_of"')
    own = re.compile(rf"{re.escape(provider)}(_converse|-.+)?")  # Bedrock's and Vertex's rows are in several groups
    rows: dict[str, ModelInfo | None] = {}  # None for a model that does not chat
    aliases = {}
    for name, entry in _entries(path, wanted):
        if isinstance(target := entry.get("alias_of"), str):
            aliases[name] = target
        elif own.fullmatch(str(entry.get("litellm_provider"))) and not name.startswith("ft:"):
            with suppress(msgspec.ValidationError):  # a row of a shape that we do not know
                rows[name] = _info(Model(provider, name), entry)
    rows |= {name: rows[target] for name, target in aliases.items() if target in rows}
    by_id = {name.removeprefix(f"{provider}/"): info for name, info in rows.items()}
    chat = {name: replace(info, model=Model(provider, name)) for name, info in by_id.items() if info}
    return _Table(chat, frozenset(by_id.keys() - chat.keys()))


def _entries(path: Path, wanted: tuple[bytes, ...]) -> Iterator[tuple[str, Json]]:
    """The rows that hold one of the wanted texts."""
    decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
    for piece in _pieces(path):
        if any(text in piece for text in wanted):
            for name, raw in decoder.decode(piece).items():
                row = bytes(raw)
                if row.startswith(b"{") and any(text in row for text in wanted):
                    yield name, msgspec.json.decode(row)


def _pieces(path: Path) -> Iterator[bytes]:
    """The table as small JSON objects, so that its megabytes are never in memory at once.

    It is cut where a row ends, which the indentation shows. A file that is laid out otherwise is one piece.
    """
    with path.open("rb") as file:
        rest = file.read(PIECE_BYTES)
        is_indented = rest.startswith(b'{\n    "')
        while is_indented and (more := file.read(PIECE_BYTES)):
            rows, found, unfinished = rest.rpartition(_ROW_END)
            if found:
                yield rows + b"}}"
                rest = b"{" + unfinished
            rest += more
        yield rest + file.read()


def _info(model: Model, entry: Json) -> ModelInfo | None:
    row = msgspec.convert(entry, _TableRow, strict=False)
    if row.mode not in ("chat", "responses"):
        return None
    return ModelInfo(
        model,
        window=row.max_input_tokens,
        max_output=row.max_output_tokens,
        prices=_tiered_prices(entry),
        efforts=_efforts(row),
        takes_images=bool(row.supports_vision),
        takes_pdfs=bool(row.supports_pdf_input),
        is_deprecated=row.deprecation_date is not None and row.deprecation_date <= date.today().isoformat(),
    )


def _tiered_prices(entry: Json) -> Prices | None:
    """A tier keeps the price below it where it states none, except that thinking then follows its output."""
    stated = [entry.get(key) for key in _PRICE_KEYS]
    if None in stated[:2]:
        return None
    by_size = entry.get("search_context_cost_per_query")
    search = (isinstance(by_size, dict) and by_size.get("search_context_size_medium")) or SEARCH_PRICE
    base, tiers = _prices(stated, search), []
    for thousands in sorted(int(found[1]) for key in entry if (found := _TIER_KEY.fullmatch(key))):
        stated[_PRICE_KEYS.index("output_cost_per_reasoning_token")] = None
        stated = [
            entry.get(f"{key}_above_{thousands}k_tokens", below) for key, below in zip(_PRICE_KEYS, stated, strict=True)
        ]
        tiers.append(Tier(thousands * 1000, _prices(stated, search)))
    return replace(base, tiers=tuple(tiers))


def _prices(stated: list[object], search: object) -> Prices:
    fields = dict(zip(Prices.__struct_fields__, stated, strict=False), search=search)
    return msgspec.convert(fields, Prices, strict=False)


def _efforts(row: _TableRow) -> tuple[str, ...]:
    if row.reasoning_effort_levels or not row.supports_reasoning:
        return row.reasoning_effort_levels or ()
    stated = {
        effort: getattr(row, f"supports_{effort}_reasoning_effort", None)
        for effort in ("none", "minimal", *USUAL_EFFORTS, "xhigh", "max")
    }
    return tuple(effort for effort, works in stated.items() if (effort in USUAL_EFFORTS if works is None else works))
