"""Whatever slips a patch has, the result is the intended edit or a refusal, and never another edit."""

import random
from collections import Counter
from contextlib import suppress
from difflib import SequenceMatcher, unified_diff

import pytest
from support.patches import update
from support.slips import SLIPS, look, margin, misnested, misquote, random_case

from pycoded.errors import ToolError
from pycoded.parsing.patches import parse, paths_in
from pycoded.workspace.edit.patching import patched

CASES = 300
each_seed = pytest.mark.parametrize("seed", range(5))


def result_of(case, text):
    with suppress(ToolError):
        return patched(case.before, *parse(text)).content
    return None


def hunk_of(case, old, new):
    for kind, old_start, old_stop, new_start, new_stop in SequenceMatcher(None, case.old, case.new).get_opcodes():
        yield from ((" " if kind == "equal" else "-", at, old[at]) for at in range(old_start, old_stop))
        yield from (("+", at, new[at]) for at in range(new_start, new_stop) if kind != "equal")


def quotes_another_place(case, old):
    """A slip has made it a truer copy of other lines, so that nobody could tell what was meant."""

    def rank(start):
        found = case.lines[start : start + len(old)]
        if list(map(look, found)) != list(map(look, old)):
            return 3
        is_level = all(margin(a) == margin(b) for a, b in zip(found, old, strict=True) if a.strip())
        return 0 if found == old else 1 if is_level else 2

    return min(map(rank, range(len(case.lines)))) < rank(case.start)


def has_unseen_slip(case, old, new):
    """Only new lines have the wrong indentation, so they are meant as they are written."""
    return margins(old) == margins(case.old) and margins(new) != margins(case.new)


def margins(lines):
    return [margin(line) for line in lines if line.strip()]


def enclosing(case):
    depth = len(margin(case.old[0]))
    above = (line for line in reversed(case.lines[: case.start]) if line.strip() and len(margin(line)) < depth)
    return next(above, "")


@pytest.mark.parametrize("form", ["plain", "anchored", "ranges", "numbered", "unspaced", "heredoc"])
@each_seed
def test_a_misquoted_hunk_makes_the_intended_edit_or_none(form, seed):
    rng, applied = random.Random(f"{form} {seed}"), Counter()
    for _ in range(CASES):
        case = random_case(rng)
        old, new = misquote(rng, case, rng.sample(SLIPS, rng.randint(0, 2)))
        if quotes_another_place(case, old) or has_unseen_slip(case, old, new):
            continue
        lines = [
            ("" if form == "unspaced" and sign == " " else sign)
            + (f"{case.start + at + 1}\t" if form == "numbered" else "")
            + text
            for sign, at, text in hunk_of(case, old, new)
        ]
        if form == "unspaced" and any(line.startswith(("-", "@@")) and line in old for line in lines):
            continue  # that is a removal now
        header = {"anchored": f"@@ {enclosing(case)}", "ranges": f"@@ -{rng.randint(1, 30)},2 +1,3 @@"}.get(form, "@@")
        text = update(header, *lines)
        result = result_of(case, f"apply_patch <<'EOF'\n{text}\nEOF" if form == "heredoc" else text)
        assert result in (case.after, None), f"{text!r} in {case.before!r}"
        applied[case.name] += result is not None
    assert min(applied[name] for name in ("code.py", "config.yaml", "Makefile")) > CASES / 6, applied


@pytest.mark.parametrize("lines", [("-42", "+43"), (" 42", "+x"), ("   2", "+    3")])
def test_a_number_that_is_not_in_the_file_is_not_taken_for_an_empty_lines_number(lines):
    with pytest.raises(ToolError, match="does not fit"):
        patched(b"a\n\nb\n", *parse(update(*lines)))


@each_seed
def test_lines_that_are_nested_otherwise_are_not_changed(seed):
    rng = random.Random(seed)
    for _ in range(CASES):
        case = random_case(rng)
        if (old := misnested(rng, case)) and not quotes_another_place(case, old):
            result = result_of(case, update(*(f"-{line}" for line in old), "+changed"))
            assert result is None or sum(map(look(old[0]).__eq__, map(look, case.lines))) > 1, (case, old)


@each_seed
def test_a_diff_of_several_hunks_in_a_repetitive_file_gives_that_file_or_nothing(seed):
    rng, applied = random.Random(seed), 0
    for _ in range(CASES):
        case = random_case(rng)
        lines = list(case.lines)
        for _ in range(rng.randint(2, 5)):
            at = rng.randrange(len(lines))
            lines[at : at + rng.randint(0, 1)] = rng.sample(case.lines, rng.randint(0, 2))
        diff = list(unified_diff(case.lines, lines, n=rng.randint(0, 3), lineterm=""))[2:]
        result = result_of(case, update(*diff))
        assert result in (case.encoded(lines), None), (case, diff)
        applied += result is not None
    assert applied > CASES / 2


def test_the_rules_see_every_path_that_any_text_would_change():
    pieces = ["*** Begin Patch", "*** End Patch", "*** End of File", "<<EOF", "EOF", "```", "@@", "+x", "-x", "x", ""]
    pieces += [f"*** {verb}: {path}" for verb in ("Add File", "Update File", "delete file", "Move to") for path in "ab"]
    rng, parsed = random.Random(3), 0
    for _ in range(7500):
        lines = [rng.choice(["", "", "", " "]) + rng.choice(pieces) for _ in range(rng.randint(0, 6))]
        with suppress(ToolError):
            sections = parse(text := rng.choice(["\n", "\r\n"]).join(lines))
            assert {path for each in sections for path in (each.path, each.destination) if path} == set(paths_in(text))
            parsed += 1
    assert parsed > 100
