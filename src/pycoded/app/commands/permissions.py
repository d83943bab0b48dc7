"""What the model may do: its mode and plan, and the project's rules."""

from functools import partial

from pycoded.agent.permissions.approval import RuntimeMode
from pycoded.agent.permissions.rules import FORMS, Rule, RuleEntry, Rules
from pycoded.app.commands.context import CommandContext, command
from pycoded.app.questions import Choice, Dialog
from pycoded.errors import PycodedError
from pycoded.extensions.commands import UsageError

_HOW_TO_ADD = "\n".join(f"/permissions {ruling} {' | '.join(forms)}" for ruling, forms in FORMS.items())


@command("/agent [on|off]", "Let the model use tools, or only chat", during_turn=True)
def agent(context: CommandContext, arguments: str) -> None:
    session, notify = context.session, context.state.notify
    is_on = session.mode is RuntimeMode.AGENT
    match arguments.lower():
        case "" if session.mode is RuntimeMode.AUTO:
            notify("Auto mode is on. /agent on has you review changes again.")
        case "":
            notify(f"Agent mode is {'on' if is_on else 'off'}.")
        case "on":
            session.set_mode(RuntimeMode.AGENT)
            notify("Agent mode is already on; call counters were reset." if is_on else "Agent mode is on.")
        case "off" if session.mode.may_change_files:
            session.set_mode(RuntimeMode.CHAT)
            notify("Agent mode is off: the model can only chat.")
        case "off":
            notify("Agent mode is already off.")
        case _:
            raise UsageError


@command("/auto [on|off]", "Let edits and sandboxed commands run unasked", during_turn=True)
def auto(context: CommandContext, arguments: str) -> None:
    session, notify = context.session, context.state.notify
    is_on = session.mode is RuntimeMode.AUTO
    match arguments.lower():
        case "":
            notify(context.state.status.about_auto if is_on else "Auto mode is off. /auto on turns it on.")
        case "on":
            session.set_mode(RuntimeMode.AUTO)
            notify(context.state.status.about_auto)
        case "off" if is_on:
            session.set_mode(RuntimeMode.AGENT)
            notify("Auto mode is off: in agent mode you review each change.")
        case "off":
            notify("Auto mode is already off.")
        case _:
            raise UsageError


@command("/plan [on|off|save [FILE]]", "Plan with read-only tools, or save the plan")
def plan(context: CommandContext, arguments: str) -> None:
    session, notify = context.session, context.state.notify
    mode, is_unsaved = session.mode, session.has_unsaved_plan
    is_on = mode is RuntimeMode.PLAN
    match arguments.lower().split():
        case []:
            unsaved = " The plan is not saved yet." if is_unsaved else ""
            notify(f"Plan mode is {'on' if is_on else 'off'}.{unsaved}")
        case ["on"] if is_on:
            notify("Plan mode is already on.")
        case ["on"]:
            session.set_mode(RuntimeMode.PLAN)
            ended = f" {mode.title()} mode has ended." if mode.may_change_files else ""
            notify(f"Plan mode is on: the model can only read.{ended}")
        case ["off"] | ["off", "--force"] if not is_on:
            notify("Plan mode is already off.")
        case ["off"] if is_unsaved:
            notify("The plan is not saved. Use /plan save, or /plan off --force to drop it.", "warning")
        case ["off"] | ["off", "--force"]:
            context.agent.drop_plan()
            session.set_mode(RuntimeMode.CHAT)
            notify("Plan mode is off: the model can only chat. /agent on gives it tools.")
        case ["save", *_]:
            notify(f"Saved the plan as {_save(context, arguments[len('save') :].strip())}.")
        case _:
            raise UsageError


def _save(context: CommandContext, name: str) -> str:
    if context.agent.plan is None:
        raise PycodedError("There is no plan to save. Ask for one in plan mode.")
    return context.agent.plan.save(context.workspace, name)


@command("/permissions [allow|deny RULE]", "See, add and remove this project's permission rules")
async def permissions(context: CommandContext, arguments: str) -> None:
    rules = context.agent.policy.rules
    if not arguments:
        context.auth.config.reload()
        return await _show(context, rules)
    ruling, *rest = arguments.split(maxsplit=1)
    if ruling.lower() not in ("allow", "deny"):
        raise UsageError
    rule = Rule.parse("allow" if ruling.lower() == "allow" else "deny", "".join(rest))
    rules.add(rule)
    return context.state.notify(f"Added for this project: {rule.ruling} {rule}")


async def _show(context: CommandContext, rules: Rules) -> None:
    claudes = {"deny": rules.claude, "ask": rules.claude_asks}
    others = [(ruling, each) for ruling, found in claudes.items() if found for each in found.denials]
    if not (rules.entries or others or rules.problems):
        context.state.notify(f"This project has no permission rules. To add one:\n{_HOW_TO_ADD}")
        return
    choices = [
        Choice(_label(context, entry), partial(_remove, context, rules, entry), "broken" if entry.problem else "")
        for entry in rules.entries
    ]
    for ruling, each in others:
        kept = f"{each.origin} is Claude Code's rule. To remove it, edit that file and start pycoded again."
        choices.append(Choice(f"{ruling} {each.text}", partial(context.state.notify, kept), f"from {each.file.label}"))
    advice = "Enter removes the selected rule" + (", unless it is from Claude Code's settings." if others else ".")
    text = "\n".join([*rules.problems, advice])
    await context.ask(Dialog("Permission rules ({count})", text, choices))


def _remove(context: CommandContext, rules: Rules, entry: RuleEntry) -> None:
    rules.remove(entry)
    context.state.notify(f"Removed: {_label(context, entry)}")


def _label(context: CommandContext, entry: RuleEntry) -> str:
    label = f"{entry.ruling} {entry.stored}"
    return label if entry.folder == context.workspace.root else f"{label} (set in {entry.folder})"
