"""Finds the checks in a command line, with what else in the line bears on each: variables, and parts that may write."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pycoded.workspace.checks.known import Check, KnownChecks, folders_named, layers_of
from pycoded.workspace.syntax import shell_rules
from pycoded.workspace.syntax.script import Outline, Part, Words, is_option, program_of, read_outline

MAX_PARTS = 500
NOT_FOLLOWED = "the line could not be followed"
IS_EXPANDED = re.compile(r"[$`]")
_HIDING = {*shell_rules.SHELLS, "eval", "exec", "xargs", "find", "sudo"}  # their status need not be what they start's
_SHELL_ONLY = {":", "set", "shopt", "unset", "pushd", "popd", "wait", "read", "break", "continue", "ulimit", "umask"}
_GIT_LEAVING_FILES = {*shell_rules.GIT_READING, "add", "branch", "tag", "remote"}
_ACTIVATES = re.compile(r"(source|\.) \S*/activate")
_VARIABLE = re.compile(r"\$\{?(\w+)")
_OPTION = re.compile(r"(?<![\w-])--?[\w.-]+")
_PLAIN_SCRIPT = re.compile(r"""[\w ./:,=@+*'"\[\]-]+( 2>&1)?""")  # one command, with nothing to expand
IsOurs = Callable[[str], bool]  # whether an absolute path is in the project


class Site(NamedTuple):
    """A check, as it stands in the line."""

    check: Check
    part: Part
    words: Sequence[str]
    command: str
    why_unseen: str  # why the shell cannot be asked for its status
    follows_writes: bool = False
    precedes_writes: bool = False
    is_beside_work: bool = False


def outline_for(line: str) -> Outline:
    """Of a line that cannot be read, the end often can: a check after a long here-document."""
    if (outline := read_outline(line)).parts:
        return outline
    return Outline(read_outline(line.rstrip().rpartition("\n")[2]).parts)


def sites_in(line: str, outline: Outline, known: KnownChecks, is_ours: IsOurs) -> list[Site]:
    if not outline.is_sure or len(outline.parts) > MAX_PARTS:
        guesses = filter(None, (_site_at(part, [], known) for part in outline.parts))
        return [it._replace(why_unseen=NOT_FOLLOWED, follows_writes=True, precedes_writes=True) for it in guesses]
    sites: list[Site] = []
    assignments: list[Part] = []
    writers: list[Part] = []
    for part in outline.parts:
        if not part.words and part.settings:
            assignments.append(part)
        found = _site_at(part, [it for it in assignments if it.scope[0] <= part.span[0] < it.scope[1]], known)
        if found and not found.why_unseen:
            found = found._replace(why_unseen=_why_in_doubt(found, line, outline, known))
        sites += filter(None, [found])
        if found and (not found.why_unseen or part.is_background):
            writes = found.check.fixes or found.check.does_more
        else:
            writes = _may_write(part.words, is_ours)
        if writes or any(_is_in_project(target, is_ours) for target in part.written):
            writers.append(part)
    return [_among_writers(site, sites, writers) for site in sites]


def _site_at(part: Part, assignments: list[Part], known: KnownChecks) -> Site | None:
    if not (words := _readable(part)):
        return None
    used = set(_VARIABLE.findall(" ".join(part.spelled)))
    bearing = [it for it in assignments if it.spelled != it.settings or used & {*map(_name_of, it.settings)}]
    command = " && ".join(" ".join(each.spelled) for each in (*bearing, part))
    settings = [setting for each in (*bearing, part) for setting in each.settings]
    if check := known.find(words, settings) or _passed_through(words, known, settings):
        return Site(check, part, words, command, "it was in the background" if part.is_background else "")
    for layer in layers_of(words):
        if (program := program_of(layer[0])) in _HIDING and (check := _hidden_in(layer, known, settings)):
            return Site(check, part, words, command, f"it was inside {program}")
    return None


def _why_in_doubt(site: Site, line: str, outline: Outline, known: KnownChecks) -> str:
    """The line may make these words into something that checks nothing."""
    name = re.escape(site.words[0])
    is_function = re.search(rf"(?<![\w.-])({name}\s*\(\)\s*[{{(]|function\s+{name}\s)", line)  # also for `eval`
    if is_function or site.words[0] in outline.functions or any(_renames(part.words) for part in outline.parts):
        return "the line redefines it"
    if IS_EXPANDED.search(" ".join(site.words[1:])):
        anywhere = f"_={' '.join(_OPTION.findall(line))}"
        if not (known.find(site.words, [anywhere]) or _passed_through(site.words, known, [anywhere])):
            return "its options are not known"
    return ""


def _renames(words: Words) -> bool:
    return words[:1] == ["alias"] or words[:2] == ["hash", "-p"]


def _passed_through(words: Sequence[str], known: KnownChecks, settings: list[str]) -> Check | None:
    """The check in `bash -c 'pytest -q'`, where it is the whole script, and so the shell's status is its own."""
    for program, *arguments in layers_of(words):
        if program_of(program) in ("bash", "sh") and len(arguments) == 2 and arguments[0] in ("-c", "-lc"):
            script = arguments[1]
            if _PLAIN_SCRIPT.fullmatch(script) and (outline := read_outline(script)).is_sure and outline.parts:
                inner = _readable(part := outline.parts[0])
                return None if any(folders_named(inner)) else known.find(inner, [*settings, *part.settings])
    return None


def _hidden_in(words: Sequence[str], known: KnownChecks, settings: list[str]) -> Check | None:
    inner = next(shell_rules.started_by(list(words)), None)
    if isinstance(inner, str):
        commands = [_readable(part) for part in read_outline(inner).parts] if known.may_be_in(inner) else []
    else:
        commands = [[word or "" for word in inner or ()]]
    return next(filter(None, (known.find(each, settings) for each in commands)), None)


def _readable(part: Part) -> list[str]:
    """Its words. One that only running it would reveal is given as written, so that `$VENV/bin/pytest` is known."""
    spelled = part.spelled[len(part.spelled) - len(part.words) :]
    return [text.replace('"', "") if word is None else word for word, text in zip(part.words, spelled, strict=True)]


def _name_of(setting: str) -> str:
    return setting.partition("=")[0].removesuffix("+")


def _among_writers(site: Site, sites: list[Site], writers: list[Part]) -> Site:
    """Checks are taken not to write. But a lint script may fix what it finds, and where the line writes anyway, the
    checkpoints could not tell its changes from the rest."""
    others = (part for part in writers if all(part is not it.part for it in sites))
    site = site._replace(is_beside_work=any(part.words[:1] != ["tee"] for part in others))
    if writers:
        writers = [*writers, *_scripts_beside(site, sites)]
    start, end = site.part.overlap
    return site._replace(
        follows_writes=any(part.overlap[0] < end for part in writers),
        precedes_writes=any(part.overlap[1] > start and not _is_its_own(part, site) for part in writers),
    )


def _is_its_own(writer: Part, site: Site) -> bool:
    """Whether it writes only the check's fixes or output, and so cannot put back what was there before."""
    if site.why_unseen or site.check.does_more or site.part.overlap != site.part.pipeline:
        return False
    is_piped_to = writer.pipeline == site.part.pipeline and writer.place > site.part.place
    return writer is site.part or (is_piped_to and writer.words[:1] == ["tee"])


def _scripts_beside(site: Site, sites: list[Site]) -> Iterator[Part]:
    return (it.part for it in sites if it is not site and it.check.is_script and it.check.kind != "test")


def _may_write(words: Words, is_ours: IsOurs, depth: int = 0) -> bool:
    if not words or words[0] in _SHELL_ONLY or words == ["exec"]:
        return False
    program, operands = program_of(words[0]), [word for word in words[1:] if not is_option(word)]
    if _ACTIVATES.fullmatch(shlex.join(word or "" for word in words)):
        return False
    if program == "tee":
        return any(_is_in_project(target, is_ours) for target in operands)
    if program == "git":
        action = next((word for word in words[1:] if word != "--no-pager"), None)
        return action not in _GIT_LEAVING_FILES or shell_rules.is_risky(f"git {action}", words[2:])
    return not shell_rules.is_reader(words) or any(
        depth > 0 or not isinstance(inner, list) or _may_write(inner, is_ours, depth + 1)
        for inner in shell_rules.started_by(words)
    )


def _is_in_project(target: str | None, is_ours: IsOurs) -> bool:
    if target is None or not os.path.isabs(target):
        return True
    return not target.startswith("/dev/") and is_ours(target)
