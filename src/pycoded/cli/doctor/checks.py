"""A few small requests through the real bridge, each with an answer that only a working exchange can give."""

import asyncio
import random
import re
import struct
import time
import uuid
import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from pycoded.agent.requests.accounting import Spend
from pycoded.auth.manager import AuthManager
from pycoded.bridges.bridge import Bridge, Request, from_json
from pycoded.bridges.factory import BridgeFactory
from pycoded.cli.doctor.report import Report
from pycoded.errors import ProviderError, PycodedError
from pycoded.messages import AssistantMessage, Completed, Media, Message, ToolResult, ToolSchema, Usage, UserMessage
from pycoded.models.model import Model, ModelInfo

REQUEST_SECONDS = 180
REPLY_TOKENS = 2048  # with thinking; half of it is the smallest budget that older Claude models take
SHORT_PROMPT_TOKENS = 2000  # more than any provider makes of a question with one tool or a small image
CACHE_LINES = 420  # over 5,000 tokens; the highest minimum that a provider's cache has is 4,096
CACHE_PROMPT_TOKENS = 12_000  # the most that those lines can come to
CACHE_PAUSE = 2  # seconds before a second try, as some caches are written after the reply
SYSTEM = "This is a test of the connection. Do just what is asked, in as few words as possible."
COLOURS = {"red": b"\xff\0\0", "green": b"\0\xa0\0", "blue": b"\0\0\xff", "yellow": b"\xff\xff\0"}
IMAGE_SIDE = 128
PNG = "image/png"
LOCKERS = (51, 76)
OPEN_LOCKER = ToolSchema(
    "open_locker",
    "Return the code that is in a locker.",
    {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
)
_CACHING_PROVIDERS = ("anthropic", "openai", "gemini")


class Unproven(Exception):
    """The check showed nothing either way."""


class Check(NamedTuple):
    name: str
    run: Callable[[], Awaitable[str]]  # returns what it saw, or raises
    requests: int  # at most
    prompt_tokens: int  # at most, in its first request
    skipped: str = ""  # why the model cannot do it

    def largest_requests(self) -> list[Usage]:
        """Each holds the replies before it."""
        sizes = (self.prompt_tokens + earlier * REPLY_TOKENS for earlier in range(self.requests))
        return [] if self.skipped else [Usage(input_tokens=size, output_tokens=REPLY_TOKENS) for size in sizes]


class Trial:
    """No request is tried again after a failure, so that the offer is a true bound."""

    def __init__(self, bridge: Bridge, info: ModelInfo, window: int | None, report: Report) -> None:
        self._bridge = bridge
        self._info = info
        self._report = report
        self._used: list[Usage] = []
        self._sent = 0
        no_tools = "The server's chat template has no tools." if info.ignores_tools else ""
        no_images = "" if info.takes_images else "The model is not known to take images."
        no_cache = "The model's prices name no cache." if info.prices and info.prices.cache_read is None else ""
        if window and window < CACHE_PROMPT_TOKENS:
            no_cache = "The window is too small for a prompt that a cache would keep."
        self._checks = (
            Check("text", self._text, 1, SHORT_PROMPT_TOKENS),
            Check("calls", self._calls, len(LOCKERS) + 1, SHORT_PROMPT_TOKENS, no_tools),
            Check("image", self._image, 1, SHORT_PROMPT_TOKENS, no_images),
            Check("cache", self._cache, 3, CACHE_PROMPT_TOKENS, no_cache),
        )

    @classmethod
    async def open(cls, auth: AuthManager, model: Model, report: Report) -> "Trial":
        """Report what is known of the model. That takes the provider's list, which is free."""
        factory = BridgeFactory(auth)
        bridge = await factory.create(model)
        info = ModelInfo(model, is_subscription=factory.is_subscription(model.provider))
        try:
            known = await factory.info(model)
            listing = "has the model" if known else "lacks the model"
            info = replace(known or info, model=model, takes_images=await factory.takes(model, Media(PNG, b"")))
        except PycodedError as error:
            listing = f"cannot be read. {error}"
        own_window = auth.config.context_window(model)
        window = own_window or info.window
        report.row("bridge", type(bridge).__name__)
        report.row("catalog", listing)
        report.row("window", f"{window:,} tokens{', from the config' if own_window else ''}" if window else "unknown")
        report.row("efforts", ", ".join(info.efforts) or "none known")
        return cls(bridge, info, window, report)

    def offer(self) -> str:
        largest = [usage for check in self._checks for usage in check.largest_requests()]
        total = sum(largest, Usage())
        size = f"The checks send at most {len(largest)} requests, of {total.prompt_tokens:,} tokens in"
        if self._info.is_subscription:
            return f"{size}. They count against your ChatGPT plan, and have no price."
        size += f" and {total.output_tokens:,} out."
        if not (prices := self._info.prices):
            return f"{size} No price is known for this model."
        cost = 0.0
        for usage in largest:
            rates = prices.at(usage.prompt_tokens).by_counter()
            cost += usage.input_tokens * max(rates["input_tokens"], rates["cache_creation_tokens"])
            cost += usage.output_tokens * max(rates["output_tokens"], rates["thinking_tokens"])
        return f"{size} At list prices they cost at most ${ceil(cost * 100) / 100:.2f}."

    async def run(self) -> bool:
        """Return whether no check failed."""
        self._report.heading("Checks")
        failed = []
        for check in self._checks:
            started = time.monotonic()
            try:
                if check.skipped:
                    raise Unproven(check.skipped)
                seen = await check.run()
                finding = f"ok in {time.monotonic() - started:.1f} s. {seen}"
            except Unproven as reason:
                finding = f"skipped. {reason}"
            except Exception as error:  # a fault of our own is what the report is for, too
                failed.append(check.name)
                finding = f"FAILED. {error if isinstance(error, PycodedError) else repr(error)}"
            self._report.row(check.name, finding)
        self._report.line(f"\n{self._spending()}\nFailed: {', '.join(failed) or 'none'}")
        return not failed

    async def close(self) -> None:
        await self._bridge.close()

    async def _text(self) -> str:
        code = _code()
        reply = await self._ask([UserMessage(f"Repeat this code: {code}")])
        _expect(code in reply.text, f"The reply should repeat {code}", reply)
        return "The reply came whole, " + ("with token counts." if reply.usage else "but with no token counts.")

    async def _calls(self) -> str:
        codes, opened = {number: _code() for number in LOCKERS}, set[int]()
        effort = next((each for each in ("medium", "low", "high") if each in self._info.efforts), None)
        task = "Work out 3 * 17 and 4 * 19. Open the two lockers with those numbers, both at once. Tell me the codes."
        messages: list[Message] = [UserMessage(task)]
        conversation, replies = str(uuid.uuid4()), list[AssistantMessage]()
        while opened != codes.keys():
            reply = await self._ask(messages, conversation, [OPEN_LOCKER], effort)
            numbers = [_locker_of(call.name, call.arguments) for call in reply.calls]
            _expect(bool(numbers), f"The reply should call {OPEN_LOCKER.name}", reply)
            if opened.issuperset(numbers):
                raise ProviderError("The model repeated a call, as if its result had not arrived.")
            opened.update(numbers)
            replies.append(reply)
            results = (ToolResult(call.id, codes[number]) for call, number in zip(reply.calls, numbers, strict=True))
            messages += [reply, *results]
        try:
            last = await self._ask(messages, conversation, [OPEN_LOCKER], effort)
        except ProviderError as error:
            raise ProviderError(f"The calls came, but sending their results back failed. {error}") from None
        _expect(all(code in last.text for code in codes.values()), "The reply should hold both results", last)
        has_thought = any(each.reasoning or (each.usage and each.usage.thinking_tokens) for each in replies)
        thinking = "with thinking" if has_thought else "but no thinking was seen" if effort else "with no effort set"
        order = "in one reply" if len(replies) == 1 else "in turn"
        return f"Two calls came {order}, {thinking}. Both results were read."

    async def _image(self) -> str:
        halves = random.sample(list(COLOURS), 2)
        question = f"Name the colour of this image's left half, then of its right. Choose from {', '.join(COLOURS)}."
        reply = await self._ask([UserMessage(question, media=(Media(PNG, _picture(halves)),))])
        named = list(dict.fromkeys(re.findall("|".join(COLOURS), reply.text.lower())))
        _expect(named == halves, f"The reply should name {' and then '.join(halves)}", reply)
        return "Its colours were named."

    async def _cache(self) -> str:
        """The prompt is new each time, so only what this check wrote can be read."""
        conversation, first = str(uuid.uuid4()), int(_code())
        lines = (f"Crate {first + each} is on the upper shelf, by the door." for each in range(CACHE_LINES))
        system = "\n".join([SYSTEM, *lines])
        messages: list[Message] = [UserMessage("Say: one")]
        reply = await self._ask(messages, conversation, system=system)
        for pause, word in ((0, "two"), (CACHE_PAUSE, "three")):
            if not reply.usage:
                raise Unproven("The server reports no token counts, so a hit cannot be seen.")
            await asyncio.sleep(pause)
            messages += [reply, UserMessage(f"Say: {word}")]
            reply = await self._ask(messages, conversation, system=system)
            usage = reply.usage or Usage()
            if is_hit := usage.cached_tokens * 2 > usage.prompt_tokens:
                break
        seen = f"{usage.cached_tokens:,} of {usage.prompt_tokens:,} prompt tokens were read from the cache."
        if is_hit:
            return seen
        if self._info.prices or self._info.model.provider in _CACHING_PROVIDERS:
            raise ProviderError(f"On its third sending, only {seen}")
        raise Unproven("The server reported no hit, and is not known to have a cache.")

    async def _ask(
        self,
        messages: Sequence[Message],
        conversation: str = "",
        tools: Sequence[ToolSchema] = (),
        effort: str | None = None,
        system: str = SYSTEM,
    ) -> AssistantMessage:
        conversation = conversation or str(uuid.uuid4())
        info = self._info
        request = Request(info.model, system, list(messages), tools, conversation, effort, REPLY_TOKENS, info=info)
        self._sent += 1
        try:
            async with asyncio.timeout(REQUEST_SECONDS), aclosing(self._bridge.stream(request)) as deltas:
                *_, ending = [None, *[delta async for delta in deltas]]
        except TimeoutError:
            raise ProviderError(f"No complete reply came within {REQUEST_SECONDS} s.") from None
        if not isinstance(ending, Completed):
            raise ProviderError("The reply ended without finishing.")
        if usage := ending.message.usage:
            self._used.append(usage)
        if ending.stop == "length":
            raise ProviderError(f"The reply was cut off at the {REPLY_TOKENS:,} tokens that a check may take.")
        if ending.stop == "refusal":
            raise ProviderError("The provider stopped the reply under its content policy.")
        return ending.message

    def _spending(self) -> str:
        spend = Spend(self._info.model, self._info.is_subscription)
        for usage in self._used:
            spend.add(usage)
        spend.settle(self._info.prices)
        cost = "" if spend.cost is None else f", ${spend.cost:.4f}"
        return f"Used: {self._sent} requests, {spend.usage.total:,} tokens{cost}"


def _code() -> str:
    return str(random.randrange(100_000, 900_000))


def _expect(is_met: bool, expectation: str, reply: AssistantMessage) -> None:
    if not is_met:
        raise ProviderError(f"{expectation}, but is {f'this: {reply.text}' if reply.text.strip() else 'empty.'}")


def _locker_of(name: str, arguments: str) -> int:
    given = from_json(arguments)
    number = str(given.get("number")) if isinstance(given, dict) and name == OPEN_LOCKER.name else ""
    if number not in map(str, LOCKERS):
        raise ProviderError(f"The model made a call that was not asked for: {name} {arguments}")
    return int(number)


def _picture(halves: Sequence[str]) -> bytes:
    """A square PNG whose left and right halves have these colours."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    row = b"\0" + b"".join(COLOURS[name] * (IMAGE_SIDE // 2) for name in halves)
    header = struct.pack(">IIBBBBB", IMAGE_SIDE, IMAGE_SIDE, 8, 2, 0, 0, 0)  # eight bits each of red, green and blue
    chunks = (chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(row * IMAGE_SIDE)), chunk(b"IEND", b""))
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)
