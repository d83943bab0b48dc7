"""Each provider's prompt cache and prices, as its documents describe them. Set `server.caches` to have them count.

A prompt is a list of blocks. A cache entry is a hash of all the blocks up to one, so a change loses all that follows.
"""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from support.server.script import Counts, chunks

BYTES_PER_TOKEN = 4
LOOKBACK = 20  # blocks before a mark, in which Anthropic looks for an entry
MAX_MARKS = 4


class Block(NamedTuple):
    text: str
    is_marked: bool = False
    is_free: bool = False  # a setting: it changes the hash of what follows, and has no tokens

    @property
    def tokens(self):
        return 0 if self.is_free else len(self.text.encode()) // BYTES_PER_TOKEN


@dataclass(frozen=True)
class Rules:
    """Prices are dollars for a million tokens."""

    entries: str  # where the cache keeps one: at "marks", at each prompt's "end", or "anywhere"
    minimum: int  # tokens
    seconds: int  # how long an entry lives after its last use
    input: float
    output: float
    read: float
    write: float | None = None  # None if writing is free
    dear_above: float = float("inf")  # a longer prompt costs double, and its output half as much again

    def cost(self, counts):
        prompt = counts.input * self.input + counts.cached * self.read + counts.cache_creation * (self.write or 0)
        dearer = (2, 1.5) if counts.prompt > self.dear_above else (1, 1)
        return (prompt * dearer[0] + counts.completion * self.output * dearer[1]) / 1e6


CLAUDE = Rules("marks", 512, 300, input=2, output=10, read=0.1, write=2.5)  # Sonnet 5.5
OPENAI = Rules("end", 1024, 1800, input=2, output=10, read=0.1, write=2.5, dear_above=272_000)  # GPT-6.2 Sol
# Gemini 3.5 Flash. The minimum and the lifetime are guesses, and the real cache promises no hit.
GEMINI = Rules("anywhere", 4096, 300, input=1.5, output=9, read=0.15)


class Bill(NamedTuple):
    counts: Counts
    repeated: int  # the prompt's tokens that an earlier request had too, in whatever place
    cost: float


def _without_marks(value):
    if isinstance(value, list):
        return [_without_marks(each) for each in value]
    if isinstance(value, dict):
        return {key: _without_marks(each) for key, each in value.items() if key != "cache_control"}
    return value


def _block(value, *about):
    plain = _without_marks(value)
    return Block(json.dumps([*about, plain], ensure_ascii=False), plain != value)


def _setting(body, *names):
    return Block(json.dumps([body.get(name) for name in names]), is_free=True)


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _tools(body):
    return [_block(tool) for tool in body.get("tools") or []]


def _message_blocks(message):
    """Of Anthropic's format or the chat format."""
    role, others = message["role"], message.keys() - {"role", "content", "tool_calls"}
    parts = [*_parts(message.get("content")), *(message.get("tool_calls") or [])]
    rest = {name: message[name] for name in sorted(others)}
    return [_block(part, role, {} if index else rest) for index, part in enumerate(parts)]


def _anthropic_prompt(body):
    blocks = [*_tools(body), *map(_block, _parts(body.get("system")))]
    blocks.append(_setting(body, "thinking", "output_config", "tool_choice"))
    return blocks + [block for message in body["messages"] for block in _message_blocks(message)]


def _chat_prompt(body):
    blocks = [_setting(body, "reasoning", "reasoning_effort", "tool_choice"), *_tools(body)]
    return blocks + [block for message in body["messages"] for block in _message_blocks(message)]


def _responses_prompt(body):
    return [_setting(body, "reasoning"), *_tools(body), *map(_block, _parts(body["input"]))]


def _gemini_prompt(body):
    system = body.get("systemInstruction") or body.get("system_instruction")
    parts = [_block(part, content.get("role")) for content in body["contents"] for part in content["parts"]]
    return [_block(system), *_tools(body), *parts]


def _read_prompt(request):
    """The rules that apply, the blocks that can be cached, and those that follow them and cannot."""
    body = request.body
    if "contents" in body:
        return GEMINI, _gemini_prompt(body), []
    if "input" in body:
        return OPENAI, _responses_prompt(body), [_block(text) for text in [body.get("instructions")] if text]
    if request.protocol == "anthropic":
        return CLAUDE, _anthropic_prompt(body), []
    return CLAUDE if body["model"].startswith("anthropic/") else OPENAI, _chat_prompt(body), []


class PromptCaches:
    def __init__(self):
        self.bills = []
        self._now = 0
        self._expiries = {}  # by entry
        self._sent = Counter()  # the most times that one request has held each block

    @property
    def cost(self):
        return sum(bill.cost for bill in self.bills)

    @property
    def share_read(self):
        """Of the prompt tokens that were sent before, those that the cache served."""
        return sum(bill.counts.cached for bill in self.bills) / sum(bill.repeated for bill in self.bills)

    def wait(self, seconds):
        """Time passes only here."""
        self._now += seconds

    def counted(self, request, reply):
        """The reply, with the usage that the provider would report."""
        rules, blocks, uncached = _read_prompt(request)
        read, stored = self._use_cache(request, rules, blocks)
        written = max(stored - read, 0) if rules.write else 0
        total = sum(block.tokens for block in blocks + uncached)
        said = "".join([*chunks(reply.text), *chunks(reply.reasoning), *(call.raw for call in reply.calls)])
        counts = Counts(total - read - written, len(said) // BYTES_PER_TOKEN, cached=read, cache_creation=written)
        held = Counter((hash(block.text), block.tokens) for block in blocks + uncached)
        repeated = sum(tokens * times for (_, tokens), times in (held & self._sent).items())
        self._sent |= held
        self.bills.append(Bill(counts, repeated, rules.cost(counts)))
        return replace(reply, usage=asdict(counts))

    def _use_cache(self, request, rules, blocks):
        """Return the tokens that were found in the cache, and those that are in it now."""
        body = request.body
        # Each model has its own cache, and OpenAI sends a request to a machine by its key.
        running = hashlib.sha256(repr((request.path, body.get("model"), body.get("prompt_cache_key"))).encode())
        prefixes, tokens = [], 0
        for block in blocks:
            running.update(block.text.encode())
            tokens += block.tokens
            prefixes.append((running.digest(), tokens))
        sought, kept = prefixes, prefixes if rules.entries == "anywhere" else prefixes[-1:]
        if rules.entries == "marks":
            marks = {index for index, block in enumerate(blocks) if block.is_marked}
            marks |= {len(blocks) - 1} if body.get("cache_control") else set()
            assert len(marks) <= MAX_MARKS, f"{len(marks)} cache marks"
            sought = [each for mark in marks for each in prefixes[max(mark - LOOKBACK + 1, 0) : mark + 1]]
            kept = [prefixes[mark] for mark in marks]
        found = [each for each in sought if self._expiries.get(each[0], 0) > self._now]
        kept = [each for each in kept if each[1] >= rules.minimum]
        self._expiries.update((entry, self._now + rules.seconds) for entry, _ in found + kept)
        return max((size for _, size in found), default=0), max((size for _, size in kept), default=0)
