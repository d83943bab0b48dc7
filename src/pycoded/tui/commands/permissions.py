"""Listing, adding and removing the project's permission rules."""

from functools import partial

from pycoded.agent.permissions.rules import Entry, Rule, Rules
from pycoded.extensions.commands import UsageError
from pycoded.tui.commands.context import CommandContext, command
from pycoded.tui.dialog import Choice, Dialog

_HOW_TO_ADD = (
    "/permissions allow edits | command PREFIX | exactly COMMAND | tool NAME\n"
    "/permissions deny command PREFIX | tool NAME | path GLOB"
)


@command("/permissions [allow|deny RULE]", "See, add and remove this project's permission rules")
def permissions(context: CommandContext, arguments: str) -> None:
    rules = Rules(context.auth.config, context.session.agent.workspace.root)
    if not arguments:
        context.auth.config.reload()
        return _show(context, rules)
    effect, *rest = arguments.split(maxsplit=1)
    if effect.lower() not in ("allow", "deny"):
        raise UsageError
    rule = Rule.parse("allow" if effect.lower() == "allow" else "deny", "".join(rest))
    rules.add(rule)
    return context.state.notify(f"Added for this project: {rule.effect} {rule}")


def _show(context: CommandContext, rules: Rules) -> None:
    if not rules.entries:
        context.state.notify(f"This project has no permission rules. To add one:\n{_HOW_TO_ADD}")
        return
    choices = [
        Choice(_label(context, entry), partial(_remove, context, rules, entry), "broken" if entry.problem else "")
        for entry in rules.entries
    ]
    text = "\n".join([*filter(None, (entry.problem for entry in rules.entries)), "Enter removes the selected rule."])
    context.state.ask(Dialog("Permission rules ({count})", text, choices))


def _remove(context: CommandContext, rules: Rules, entry: Entry) -> None:
    rules.remove(entry)
    context.state.notify(f"Removed: {_label(context, entry)}")


def _label(context: CommandContext, entry: Entry) -> str:
    label = f"{entry.effect} {entry.stored}"
    return label if entry.folder == context.session.agent.workspace.root else f"{label} (set in {entry.folder})"
