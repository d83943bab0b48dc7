"""Programs that run the command given in their arguments."""

from collections.abc import Iterator

from pycoded.agent.permissions.script import Words, first_operands, has_option, is_option, program_of

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh", "su")
WRAPPERS = (
    *("env", "sudo", "doas", "xargs", "command", "builtin", "exec", "time", "timeout", "nice", "ionice", "nohup"),
    *("setsid", "stdbuf", "busybox", "strace", "taskset", "chrt", "caffeinate", "npx", "uvx", "bunx"),
)
RUNNERS = ("uv", "poetry", "pipenv", "pdm", "pipx", "conda", "bundle", "npm", "pnpm", "yarn")  # with `run` or `exec`
EVALUATORS = ("eval", "watch", "trap")
OPAQUE = ("alias", "coproc", "hash", "parallel", "flock", "script", "chroot", "let")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


def started_by(words: Words) -> Iterator[Words | str | None]:
    """Each command that this one may start: its words, shell text, or None if there is no telling."""
    program = program_of(words[0])
    if program in OPAQUE or (program == "env" and has_option(words[:3], "-S", "--split-string")):
        yield None
    elif program in SHELLS or program in ("source", "."):
        operands = [words[index] for index in first_operands(words, 1)]
        if has_option(words, "-c", "--command"):
            yield from operands or [None]
        elif not operands or has_option(words, "-s") or any(not word or word.startswith("/dev/") for word in operands):
            yield None  # it runs what it is fed
    elif program in EVALUATORS:
        for index in first_operands(words, 1):
            yield None if None in words[index:] else " ".join(filter(None, words[index:]))
    elif program == "find":
        for index, word in enumerate(words[:-1]):
            if word in _FIND_ACTIONS:
                yield [None if "{}" in (each or "") else each for each in words[index + 1 :]]
    elif program == "xargs":
        replaces = any(is_option(word) and has_option([word], "-I", "-i", "--replace") for word in words)
        for index in first_operands(words, 1):
            yield [words[index], *([] if replaces else words[index + 1 :]), None]
    elif program in WRAPPERS and words[:2] not in (["command", "-v"], ["command", "-V"]):
        yield from (words[index:] for index in first_operands(words, 1))
    elif program in RUNNERS and words[1:2] in (["run"], ["exec"]):
        yield from (words[index:] for index in first_operands(words, 2))
