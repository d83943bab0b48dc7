"""Runs a reply's calls, and enters the reply in history with all that came of them."""

from msgspec import structs

from pycoded.agent.calls import CallRunner
from pycoded.agent.conversation import Conversation
from pycoded.agent.events import Listener, Outcome
from pycoded.agent.policy import ExecutionPolicy
from pycoded.agent.records import Running
from pycoded.auth.manager import AuthManager
from pycoded.messages import AssistantMessage
from pycoded.workspace.workspace import Workspace


async def run_calls(
    reply: AssistantMessage,
    refusal: str | None,
    conversation: Conversation,
    policy: ExecutionPolicy,
    workspace: Workspace,
    auth: AuthManager,
    emit: Listener,
) -> Outcome | None:
    """Return an outcome if the turn must end. The reply enters history however this ends."""
    runner, first_step = CallRunner(reply.calls, policy, workspace, auth, emit), len(workspace.record.steps)
    if reply.calls:
        conversation.add(Running())
    try:
        return await runner.run(refusal)
    finally:
        changed = tuple(change.path for step in workspace.record.steps[first_step:] for change in step.changes)
        conversation.add_reply(structs.replace(reply, changed=changed), runner.results.in_order())
