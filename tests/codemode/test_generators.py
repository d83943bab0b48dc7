"""A generator expression does what it does in Python, or its program does not run."""

import itertools
import random

import pytest
from support.toolbox import Toolbox

from pycoded.errors import ProgramError

HELPERS = "import itertools\ndef t(x): return codemode.call_tool('t', x=x)['x']\ndef pure(x): return abs(x)\n"


async def check_against_python(interpreter, code):
    """`code` leaves its result in `r`."""
    toolbox, called = Toolbox(), []
    scope = {"t": lambda x: (called.append(x), x)[1], "pure": abs, "itertools": itertools}
    exec(code, scope)

    outcome = await interpreter.run(f"{HELPERS}{code}\nr", toolbox)

    assert (outcome.result, [given["x"] for _, given in toolbox.calls]) == (scope["r"], called), code


@pytest.mark.parametrize(
    "code",
    [
        "r = all(t(x) for x in [1, 0, 2])",
        "r = ['é', any((t(x)) for (x) in (0, 3, 4)), all(t(x) for x in [])]",
        "r = next((t(x) for x in [0, 1]), 5), next((x for x in [] if t(x)), 5)\nr = list(r)",
        "r = next(iter(x for x in [0, 1, 2] if t(x)))",
        "r = next(x for x in itertools.count() if x > 3)",
        "r = any(\n  t(a + b)  # why\n  for a, *_ in [[0], [1], [2]]\n  for b in t([0, 0])\n)",
        "x = [[1, 0, 1], [1], [2]]\nr = any(all(t(y) for y in x) for x in x)",
        "any((r := t(x)) > 1 for x in [1, 2, 3])",
        "it = iter([1, 2, 3])\nr = [next(x for x in it if x > 1), list(it)]",
        "r = any(int(x) for x in ['1', 'not a number'])",
        "try:\n  next(t(x) for x in [])\nexcept StopIteration:\n  r = 1",
        "def any(xs): return list(xs)\nr = any(x for x in [1, 2])",
        "r = [sum(t(x) for x in [1, 2]), ''.join(t(x) for x in 'ab'), *(t(x) for x in [3])]",
        "g = (pure(x) for x in t([-1, 2]))\nr = f'{list(g)} {any(x for x in [1])}'",
    ],
)
async def test_a_generator_makes_the_calls_that_python_would(interpreter, code):
    await check_against_python(interpreter, code)


async def test_random_nested_searches_agree_with_python(interpreter):
    pick = random.Random(6)

    def value(depth):
        if not depth or pick.random() < 0.3:
            return pick.choice(["x", "t(x)", "(t(x - 1))", "not t(x)"])
        clauses = (
            f"for x in {pick.choice(['{}', 't({})']).format(pick.choices(range(3), k=pick.randrange(4)))}"
            + pick.choice(["", f" if {value(0)}"])
            for _ in range(pick.randint(1, 2))
        )
        body = pick.choice([" ", "\n"]).join([value(depth - 1), *clauses])
        return pick.choice(["any({})", "all({})", "next(({}), 7)"]).format(body)

    for _ in range(100):
        await check_against_python(interpreter, f"x = 1\nr = {value(3)}")


@pytest.mark.parametrize(
    "line",
    [
        "g = (workspace.delete_file(p) for p in 'ab'); all(g)",
        "for r in (t(x) for x in [1, 2]): break",
        "all(r for r in (t(x) for x in [0, 1]))",
        "1 in (t(x) for x in [1, 2])",
        "list(itertools.islice((t(x) for x in [1, 2]), 1))",
        "list(zip([1], (x for x in [1, 2] if t(x))))",
        "f = lambda each, xs: (each(x) for x in xs)",
        "w = workspace; g = (w.run_command(x) for x in 'ab')",
        "seen = []; g = (seen.append(x) for x in 'ab')",
        "f'{all(t(x) for x in [0, 1])}'",
    ],
)
async def test_a_generator_with_effects_that_could_stop_early_is_refused_before_any_call(interpreter, line):
    toolbox, code = Toolbox(), f"{HELPERS}t(0)\n{line}"

    with pytest.raises(ProgramError, match=r"^Line 5: .*for loop") as refusal:
        await interpreter.run(code, toolbox)

    assert not toolbox.calls and await interpreter.check(code) == str(refusal.value)


async def test_syntax_that_only_the_interpreter_knows_does_not_hide_a_generator(interpreter):
    toolbox = Toolbox()
    try:
        await interpreter.run(HELPERS + "f'{'a'}'\nall(t(x) for x in [0, 1])", toolbox)
    except ProgramError as refusal:
        assert "other kind of quote" in str(refusal)
    assert len(toolbox.calls) < 2


@pytest.mark.parametrize("line", ["any(x for x in 5)", "any(1 / x for x in [0])", "any(x for x in [1] 2)"])
async def test_an_error_in_a_search_names_the_line_as_it_was_written(run, line):
    with pytest.raises(ProgramError, match=r"^Line 2: ") as failure:
        await run(f"pass\n{line}")
    assert line in str(failure.value) and "3.11" not in str(failure.value)
