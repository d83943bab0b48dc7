"""Reports on the conversation so far: its messages, and its tokens."""

from collections.abc import Iterator

from pycoded.agent.accounting import Spend
from pycoded.tui.commands.context import CommandContext, command
from pycoded.tui.entries import CallEntry, Entry, ReplyEntry, UserEntry
from pycoded.tui.text import one_line

PREVIEW_WIDTH = 60
_COUNTERS = {
    "input_tokens": "Input",
    "output_tokens": "Output",
    "thinking_tokens": "Thinking",
    "cached_tokens": "Cached",
    "cache_creation_tokens": "Cache write",
}
_ALWAYS_SHOWN = ("input_tokens", "output_tokens")


@command("/tokens", "Show tokens and cost for each model", during_turn=True)
def tokens(context: CommandContext, arguments: str) -> None:
    accounting = context.session.agent.accounting
    if not (spends := accounting.spends()):
        context.state.notify("No token usage is recorded yet.")
        return
    total, cost = accounting.total, accounting.cost(context.state.status.model)
    thinking = f" 💭{total.thinking_tokens:,}" if total.thinking_tokens else ""
    lines = [
        "Token usage",
        *(line for spend in spends for line in _table(spend)),
        f"Total: {total.total:,} tokens (↑{total.prompt_tokens:,} ↓{total.output_tokens:,}{thinking})"
        f" | Cost: {'N/A' if cost is None else _dollars(cost)}",
    ]
    context.state.notify("\n".join(lines))


def _table(spend: Spend) -> Iterator[str]:
    usage, prices = spend.usage, spend.prices
    remark = " (ChatGPT plan: no price per token)" if spend.is_subscription else "" if prices else " (no price known)"
    yield f"{spend.model}{remark}"
    for counter, label in _COUNTERS.items():
        if (count := getattr(usage, counter)) or counter in _ALWAYS_SHOWN:
            row = _row(label, count)
            if prices:
                price = prices.by_counter()[counter]
                row += f"{_dollars(count * price):>11}  at ${price * 1e6:,.6g} per 1M"
            yield row
    yield _row("Subtotal", usage.total) + (f"{_dollars(prices.cost(usage)):>11}" if prices else "")
    yield ""


def _row(label: str, count: int) -> str:
    return f"  {label:<12}{count:>11,}"


def _dollars(cost: float) -> str:
    return f"${cost:,.4f}"


@command("/history", "List the messages so far", during_turn=True)
def history(context: CommandContext, arguments: str) -> None:
    with context.state.lock:
        messages = [message for entry in context.state.entries if (message := _message(entry))]
    lines = [f"{number}. [{role}] {_preview(text)}" for number, (role, text) in enumerate(messages, 1)]
    heading = f"{len(lines):,} message{'s' * (len(lines) != 1)}" if lines else "There are no messages yet."
    context.state.notify("\n".join([heading, *lines]))


def _message(entry: Entry) -> tuple[str, str] | None:
    match entry:
        case UserEntry():
            return "User", entry.text
        case ReplyEntry() if text := "".join(entry.parts).strip():
            return "Assistant", text
        case CallEntry():
            return "Tool", " ".join([entry.name, *map(str, list(entry.arguments.values())[:1])])
    return None


def _preview(text: str) -> str:
    return one_line(text.lstrip().partition("\n")[0].rstrip(), PREVIEW_WIDTH)
