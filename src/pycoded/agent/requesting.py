"""Gets one reply from the model, making room for the request when the window is short."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING

from pycoded.agent.asking import Asking
from pycoded.agent.compaction import MAX_ATTEMPTS
from pycoded.agent.events import Listener, Notice, RequestStarted
from pycoded.bridges.bridge import Request
from pycoded.errors import ContextOverflowError, ModelRefusedError, ProviderError, PycodedError
from pycoded.messages import AssistantMessage, Completed
from pycoded.tools.external import sources_note
from pycoded.tools.tool import Reach

if TYPE_CHECKING:
    from pycoded.agent.agent import Agent


async def request_reply(agent: "Agent", emit: Listener) -> Completed:
    if await agent.compactor.is_due(agent.conversation, _request(agent)):
        try:
            await agent.compact()
        except ProviderError as error:  # the request may fit all the same
            emit(Notice(f"Compaction failed: {agent.auth.clean(str(error))}", "warning"))
    try:
        received = await _ask_until_it_fits(agent, emit)
    except ContextOverflowError as error:
        less = "Use /clear to start a new conversation" if agent.policy.is_attended else "Send less"
        advice = f"Compaction cannot make it fit. {less}, or choose a model with a larger window."
        raise ContextOverflowError(f"{error}\n{advice}") from None
    if usage := received.message.usage:
        agent.conversation.add(agent.accounting.record(agent.connection.model, usage))
        agent.accounting.context_tokens = usage.total
        agent.compactor.calibrate(agent.conversation, usage.prompt_tokens)
    emit(agent.status)
    return received


async def _ask_until_it_fits(agent: "Agent", emit: Listener) -> Completed:
    for overflows in range(1, MAX_ATTEMPTS + 1):
        try:
            return await _ask(agent, emit)
        except ContextOverflowError:
            if not await agent.compact(overflows=overflows):
                raise
    return await _ask(agent, emit)


async def _ask(agent: "Agent", emit: Listener) -> Completed:
    connection, clean = agent.connection, agent.auth.clean
    asking = Asking(emit, clean, agent.protocol.request_seconds)
    request = agent.protocol.prepare(_request(agent))
    emit(RequestStarted())
    try:
        return await asking.ask(await connection.bridge(), request)
    except ModelRefusedError as refused:
        emit(Notice(f"{clean(str(refused))}\nUsing {refused.fallback} instead.", "warning"))
        await connection.switch(refused.fallback)
        return await asking.ask(await connection.bridge(), replace(request, model=refused.fallback, effort=None))
    except (PycodedError, asyncio.CancelledError):
        # The user has read this much, and may refer to it.
        agent.conversation.add_reply(AssistantMessage(asking.partial_text))
        raise


def _request(agent: "Agent") -> Request:
    return Request(
        agent.connection.model,
        agent.prompts.system(agent.policy.mode) + sources_note(agent.policy.allowed_tools(Reach.PROGRAM)),
        agent.conversation.messages,
        [tool.schema for tool in agent.policy.allowed_tools(Reach.REQUEST)],
        agent.conversation.id,
        agent.connection.effort,
    )
