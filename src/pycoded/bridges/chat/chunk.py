"""The parts of a streamed chat chunk that we read. Servers leave out, or set to null, almost any of them."""

from typing import Any

from msgspec import Struct, convert, structs

from pycoded.messages import Json, Usage


class CalledFunction(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class CallPart(Struct):
    index: int | None = None
    id: str | None = None
    function: CalledFunction | None = None
    provider_specific_fields: Json | None = None  # Gemini's signature, from LiteLLM
    extra_content: Json | None = None  # the same, from Google's own chat endpoint


class ChunkDelta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[CallPart] | None = None
    reasoning_details: list[Json] | None = None  # OpenRouter
    thinking_blocks: list[Json] | None = None  # Anthropic, from LiteLLM
    reasoning_items: list[Json] | None = None  # OpenAI Responses, from LiteLLM
    provider_specific_fields: Json | None = None  # from the same: the reply's phase and the order of its items


class ChunkChoice(Struct):
    delta: ChunkDelta | None = None
    message: ChunkDelta | None = None
    finish_reason: str | None = None
    error: Any = None


class TokenDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_tokens: int | None = None
    reasoning_tokens: int | None = None


class TokenCounts(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: TokenDetails | None = None
    completion_tokens_details: TokenDetails | None = None
    # OpenRouter's bill. Other servers use these names for other shapes and units.
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None

    def billed(self) -> float | None:
        """With the user's own key for the upstream provider, `cost` is only OpenRouter's fee."""
        parts = [self.cost]
        if self.is_byok:
            parts.append(
                self.cost_details.get("upstream_inference_cost") if isinstance(self.cost_details, dict) else None
            )
        return float(sum(parts)) if all(type(part) in (int, float) and 0 <= part < 1e9 for part in parts) else None

    def usage(self, *, has_bill: bool = False) -> Usage | None:
        """The provider counts cached and thinking tokens within its totals; `Usage` counts them apart."""
        if not (self.prompt_tokens or self.completion_tokens):
            return None
        prompt = self.prompt_tokens_details or TokenDetails()
        cached = prompt.cached_tokens or 0
        written = prompt.cache_write_tokens or prompt.cache_creation_tokens or 0
        thinking = (self.completion_tokens_details or TokenDetails()).reasoning_tokens or 0
        return Usage(
            input_tokens=max(0, (self.prompt_tokens or 0) - cached - written),
            output_tokens=max(0, (self.completion_tokens or 0) - thinking),
            thinking_tokens=thinking,
            cached_tokens=cached,
            cache_creation_tokens=written,
            billed=self.billed() if has_bill else None,
        )


class Chunk(Struct):
    choices: list[ChunkChoice] | None = None
    usage: TokenCounts | None = None
    error: Any = None
    id: Any = None
    provider: Any = None
    system_fingerprint: Any = None


def chunk_from(value: Any) -> Chunk:
    """Read a chunk whose fields have other shapes. Raises ValueError rather than lose a part of the reply."""
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    try:
        usage = convert(value.get("usage"), TokenCounts | None, strict=False)
    except ValueError:
        usage = None  # the answer matters more than its counts
    choices = [_usual_choice(each) for each in _listed(value.get("choices"))]
    return structs.replace(convert(value | {"choices": choices, "usage": None}, Chunk, strict=False), usage=usage)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _usual_choice(choice: Any) -> Any:
    if not isinstance(choice, dict):
        return choice
    usual = choice | {name: _usual_delta(choice.get(name)) for name in ("delta", "message")}
    reason = choice.get("finish_reason")
    return usual | {
        "finish_reason": (str(reason.get("type") or "stop") if isinstance(reason, dict) else str(reason))
        if reason
        else None
    }


def _usual_delta(delta: Any) -> Any:
    if not isinstance(delta, dict):
        return delta or None
    usual = delta | {name: _text_of(delta.get(name)) for name in ("refusal", "reasoning", "reasoning_content")}
    parts = content if isinstance(content := delta.get("content"), list) else [content]
    thoughts = [part for part in parts if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning")]
    usual["content"] = _text_of([part for part in parts if part not in thoughts])
    usual["reasoning"] += _text_of(thoughts)
    usual["tool_calls"] = [_usual_call(call) for call in _listed(delta.get("tool_calls"))]
    for name in ("reasoning_details", "thinking_blocks", "reasoning_items"):
        usual[name] = [each for each in _listed(delta.get(name)) if isinstance(each, dict)]
    return usual


def _usual_call(call: Any) -> Any:
    return call | {"id": str(call["id"])} if isinstance(call, dict) and isinstance(call.get("id"), int) else call


def _text_of(value: Any) -> str:
    """Text may come as a list of parts, as a part, or as a number if it is all digits."""
    if isinstance(value, list):
        return "".join(map(_text_of, value))
    if isinstance(value, dict):
        return _text_of(value.get("text") or value.get("thinking") or value.get("content"))
    return "" if value is None or isinstance(value, bool) else str(value)
