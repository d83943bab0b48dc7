"""All of a request but its messages: what the model takes, and what this server has turned out to refuse."""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pycoded.bridges.anthropic.models import traits_of
from pycoded.bridges.anthropic.search import TOOL as SEARCH
from pycoded.bridges.bridge import Request
from pycoded.bridges.portable import CACHE_MARK
from pycoded.messages import Json
from pycoded.patterns import regex

NOTES_BETA = "thinking-display-updates-2026-08-18"
BUDGETS = {"low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 32_768}  # tokens of thinking
SMALLEST_BUDGET = 1024
# What a request can do without, each with the words in which it is refused. The first that fits is given up.
_OPTIONAL = {
    "eager": r"eager_input_streaming",
    "cache": r"cache_control",
    "notes": r"beta|\bdisplay\b|\bupdates\b",
    "display": r"\bdisplay\b",
    "adaptive": r"adaptive|thinking\.type",
    "budget": r"thinking|budget_tokens",
    "effort": r"output_config\W*(:|is|was|$|\()|: \W?output_config\b(?!\.)|support the effort param",
    "thinking": r"\bthinking\b",
}
_NEWEST = frozenset({"eager", "notes", "display"})  # given up together when a refusal names nothing
_UNNAMED = regex(
    r"unknown|unrecogni[sz]ed|unexpected|unsupported|extra (in|field)|additional prop|not (allowed|permitted)"
    r"|malformed|improperly formed|invalid (request |field|param|body|arg)|validation|param\w* incorrect"
    r"|bad request|unprocessable|no details given",
    re.IGNORECASE,
)
_ABOUT_HISTORY = regex(r"messages[.\[]\d|signature|different conversation|thinking\W+(or \S+ )?block", re.I)
_OUTPUT_LIMIT = regex(
    r"max_(?:completion_)?tokens.{0,80}?"
    r"(?:\d > |\[1, ?|at most |<=? ?|or equal to |maximum (?:value )?(?:of|is) )`?(\d+)"
)


class Options(NamedTuple):
    fields: Json
    betas: list[str]
    uses: frozenset[str]  # of what is optional

    def lost_since(self, wanted: "Options") -> str:
        """Only what changes the cost or the answers."""
        limit = self.fields["max_tokens"]
        losses = {
            "prompt caching": "cache" in wanted.uses - self.uses,
            "thinking settings": "thinking" in wanted.fields and "thinking" not in self.fields,
            "the effort setting": "effort" in wanted.uses - self.uses,
            f"replies of over {limit:,} tokens": limit < wanted.fields["max_tokens"],
        }
        return " and ".join(name for name, is_lost in losses.items() if is_lost)


class Dialect(Struct, frozen=True):
    """What one model on one server accepts, as far as its answers have shown."""

    refused: frozenset[str] = frozenset()
    accepted: frozenset[str] = frozenset()
    max_output: int | None = None

    def options(self, request: Request, *, may_start_thinking: Callable[[], bool]) -> Options:
        """Thinking on a budget can start only with a turn, which is what `may_start_thinking` is asked about."""
        traits = traits_of(request)
        limit = self.max_output or traits.max_output
        max_tokens = min(request.max_tokens, limit) if request.max_tokens else limit
        effort = {"none": None, "minimal": "low"}.get(request.effort or "", request.effort)
        offered = {*traits.controls, "eager", "cache", "display", "thinking"} - self.refused
        if "adaptive" in self.refused and "budget" not in self.refused:
            offered.add("budget")
        fields: Json = {"model": request.model.id, "max_tokens": max_tokens, "stream": True}
        uses = {"cache"} & offered

        budget = min(BUDGETS.get(effort or "", 0), max_tokens // 2)
        if {"adaptive", "thinking"} <= offered and (effort or (traits.thinks_unasked and "display" in offered)):
            fields["thinking"] = {"type": "adaptive"}
            uses |= {"adaptive", "thinking"}
            if "display" in offered:
                uses |= {"display", "notes"} if request.tools and "notes" in offered else {"display"}
                fields["thinking"]["display"] = "updates" if "notes" in uses else "summarized"
        elif {"budget", "thinking"} <= offered and budget >= SMALLEST_BUDGET and may_start_thinking():
            fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
            uses.add("budget")
        if effort and "effort" in offered:
            fields["output_config"] = {"effort": effort}
            uses.add("effort")

        if request.tools:
            uses |= {"eager"} & offered
            eager = {"eager_input_streaming": True} if "eager" in uses else {}
            fields["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters, **eager}
                for tool in request.tools
            ]
        if request.web_search:
            fields["tools"] = [*fields.get("tools", ()), SEARCH]
        if request.system.strip():
            fields["system"] = [{"type": "text", "text": request.system, **(CACHE_MARK if "cache" in uses else {})}]
        return Options(fields, [NOTES_BETA] if "notes" in uses else [], frozenset(uses))

    def after_answer(self, sent: Options) -> "Dialect":
        return self if sent.uses <= self.accepted else replace(self, accepted=self.accepted | sent.uses)

    def after_refusal(self, said: str, sent: Options) -> "Dialect | None":
        """A dialect that the server may accept, or None if it refused something that cannot be done without."""
        if (limit := _OUTPUT_LIMIT.search(said)) and 0 < int(limit[1]) < sent.fields["max_tokens"]:
            return replace(self, max_output=int(limit[1]))
        named = [name for name, words in _OPTIONAL.items() if name in sent.uses and re.search(words, said, re.I)]
        if _ABOUT_HISTORY.search(said):
            named = ["cache"] if "cache" in named else []
        elif not named and _UNNAMED.search(said) and (sent.uses - self.accepted) & _NEWEST:
            return replace(self, refused=self.refused | _NEWEST)
        return replace(self, refused=self.refused | {named[0]}) if named else None
