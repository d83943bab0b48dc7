import asyncio
import json
import os
import signal

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.toolbox import Toolbox

from pycoded.codemode.interpreter import ProgramResult
from pycoded.codemode.prompt import MODULES, interfaces_text
from pycoded.codemode.tool import outcome_text
from pycoded.codemode.values import as_json
from pycoded.errors import ProgramError
from pycoded.tools.programs import program_tools


def workers():
    return {child for child in psutil.Process().children() if child.name() == "monty"}


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("x = 2\nx * 3", 6),
        ("if True:\n    return 'early'\n'late'", "early"),
        ("if 0:\n    1\nelif 'é': 2\nelse:\n    3", 2),
        ("try:\n    1 / 0\nexcept ZeroDivisionError:\n    'caught'", "caught"),
        ("try:\n    1\nexcept ValueError:\n    2\nelse:\n    3", 3),
        ("{'a': ({10, 9}, frozenset('b')), 1: None}", {"a": [[9, 10], ["b"]], "1": None}),
        ("\ufefffrom __future__ import annotations\r\nr'''a\r\nb'''", "a\nb"),
        ('"""Add up.\n\nSlowly."""\n  \nfrom __future__ import annotations  # why not\n1 + 1', 2),
        ("'é'; from __future__ import (\n    annotations,\n    division,\n)\nfrom __future__ import annotations\n2", 2),
        ('"""\nfrom __future__ import annotations\n"""', "\nfrom __future__ import annotations\n"),
        (f"import {', '.join(MODULES.split())}\n1", 1),
        ("import string\nfrom string import digits\nstring.ascii_lowercase[:2] + digits[:2]", "ab01"),
        ("import textwrap\ntextwrap.indent(textwrap.dedent('  a\\n   b'), prefix='>')", ">a\n> b"),
        (
            "import html, shlex\n[shlex.quote('a b'), shlex.join(('a', '')), html.escape('<')]",
            ["'a b'", "a ''", "&lt;"],
        ),
        ("string = 'mine'\nstring", "mine"),
        ("codemode.call_tool('t', name=(1,))", {"name": [1]}),
        ("import codemode\ncodemode.call_tool('t', {'a': 1})", {"a": 1}),
        ("codemode.call_tool_stream('t', a=1) + codemode.call_tool_streaming('t')", [{"a": 1}, {}]),
        ("[codemode.get({'a': 1}, 'a'), codemode.get([1], 5, 'no'), codemode.get(None, 'a', 0)]", [1, "no", 0]),
        ("codemode.get_tool_interface('workspace.grep')['inputs']['required']", ["pattern"]),
        ("'matches' in codemode.get_tool_interface('workspace.grep')['outputs']['properties']", True),
        ("codemode.search_tools('zebra')", []),
        ("'workspace.move_file(path,destination_path' in codemode.interfaces", True),
    ],
)
async def test_a_program_gives_its_last_value_as_json(run, code, result):
    assert await run(code) == result


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("def f(): yield 1", "Build a list"),
        ("del x", "d.pop"),
        ("class E(Exception): pass", "ValueError"),
        ("max(x, key=x.get)", "lambda"),
        ("g = (k for k in x); next(g)", "iter("),
        ("import re; re.sub('a', lambda m: '', 'a')", "finditer"),
        ("list(map(codemode.call_tool, ['t']))", "comprehension"),
        ("import textwrap; textwrap.fill('a')", "str methods"),
        ("from string import Template", "str methods"),
        ("import textwrap; textwrap.dedent(5)", "textwrap.dedent"),
        ("import textwrap; textwrap.indent('a\\n' * 9999, ' ' * 9999)", "too large"),
        ("import glob", "find_files"),
        ("from pprint import pprint", "json.dumps"),
        ("from collections.abc import Iterable", "typing"),
        ("import subprocess", "call_tool"),
        ("open('notes.txt')", "call_tool"),
        ("import os; os.environ", "call_tool"),
        ("workspace.nothing('x')", "call_tool"),
        ("codemode.interfaces()", "parentheses"),
        ("codemode.call_tool()", "call_tool(name, **arguments)"),
        ("codemode.get_tool_interface('nope')", "no tool named 'nope'"),
        ("1 +", "SyntaxError"),
    ],
)
async def test_an_error_names_the_line_and_what_to_write_instead(run, code, advice):
    with pytest.raises(ProgramError, match=r"^Line 2: ") as failure:
        await run("x = {'a': 1}\n" + code)
    assert advice in str(failure.value)


@pytest.mark.parametrize(
    ("code", "timeout", "cause"),
    [
        ("while True: pass", 0.2, "time limit"),
        ("import time\ntime.sleep(9)", 0.2, "time limit"),
        ("'a' * 10**10", 60, "MemoryError"),
        ("def f(): f()\nf()", 60, "RecursionError"),
        ("while True: print('x' * 1000)", 60, "printed over"),
        ("while True: codemode.call_tool('t')", 60, "10,000 times"),
        ("#" * 65537, 60, "65,536"),
        ("'é' * 600_000", 60, "over 1,048,576 bytes"),
        ("list(range(10_001))", 60, "over 10,000 items"),
        ("x = []\nfor _ in range(64): x = [x]\nx", 60, "over 64 deep"),
        ("codemode.call_tool('t', text='a' * 2**21)", 60, "arguments is over"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_program_ends_at_each_limit_and_the_next_one_runs(run, code, timeout, cause):
    with pytest.raises(ProgramError, match=cause):
        await run(code, timeout=timeout)
    assert await run("1") == 1


async def test_an_oversized_tool_result_is_an_error_value(run):
    async def flood(_):
        return "a" * 2**21

    assert "t ran, but" in (await run("codemode.call_tool('t')", Toolbox(flood)))["error"]


async def test_a_failure_keeps_the_logs_but_no_variable_outlasts_a_program(run):
    await run("kept = 1")
    with pytest.raises(ProgramError, match="NameError") as failure:
        await run("print('so far')\nkept")
    assert failure.value.details == {"logs": "so far\n", "note": "No tool ran."}


async def test_tool_time_counts_unless_the_toolbox_excuses_it(run):
    async def slow(_):
        await asyncio.sleep(0.15)

    async def excused(toolbox):
        await asyncio.sleep(0.6)
        toolbox.untimed_seconds += 60

    with pytest.raises(ProgramError, match="time limit"):
        await run("codemode.call_tool('t')", Toolbox(slow), timeout=0.1)
    assert await run("codemode.call_tool('t')\n1", Toolbox(excused), timeout=0.5) == 1


@pytest.mark.parametrize("kind", [asyncio.CancelledError, TimeoutError, TypeError])
async def test_a_program_cannot_catch_what_the_toolbox_raises(run, kind):
    async def stop(_):
        raise kind

    toolbox = Toolbox(stop)
    with pytest.raises(kind):
        await run("try:\n    codemode.call_tool('a')\nexcept BaseException:\n    codemode.call_tool('b')", toolbox)
    assert toolbox.calls == [("a", {})]


async def test_a_check_finds_bad_syntax_and_runs_nothing(interpreter):
    assert await interpreter.check("1 / 0\nwhile True: pass") is None
    assert (await interpreter.check("x = 1\nbreak")).startswith("Line 2: SyntaxError")
    assert (await interpreter.check("from __future__ import annotations\n\n1 +")).startswith("Line 3: SyntaxError")


async def test_checked_programs_run_once_each_in_any_order_on_one_clean_worker(interpreter, run):
    toolbox, first, second = Toolbox(), "print(1)\nx = codemode.call_tool('a')", "codemode.call_tool('b')\nx"
    assert [await interpreter.check(code) for code in (second, first)] == [None, None]
    assert toolbox.calls == []

    assert (await interpreter.run(first, toolbox)).logs == "1\n"
    await interpreter.check("'never run'")
    with pytest.raises(ProgramError, match="Line 2: NameError"):
        await run(second, toolbox)
    await run(first, toolbox)

    assert [name for name, _ in toolbox.calls] == ["a", "b", "a"]
    assert len(workers()) == 1


async def test_a_checked_program_keeps_the_time_limit_of_its_run(interpreter, run):
    await interpreter.check("while True: pass")

    with pytest.raises(ProgramError, match=r"time limit of 0\.1 s"):
        await run("while True: pass", timeout=0.1)


async def test_a_search_puts_the_best_tool_first_and_is_traced(run):
    toolbox = Toolbox()
    found = await run("codemode.search_tools('Delete files', limit=2)", toolbox)
    assert len(found) == 2 and found[0]["name"] == "workspace.delete_file"
    assert toolbox.traced == [("search_tools", [tool["name"] for tool in found])]


async def test_workers_get_no_secrets_and_no_ctrl_c_and_end_on_close(interpreter, run, project, monkeypatch):
    (project / "monty").write_text("#!/bin/sh\nexit 1\n")
    (project / "monty").chmod(0o755)
    monkeypatch.setenv("MONTY_BIN", str(project / "monty"))
    monkeypatch.setenv("PATH", f"{project}:{os.environ['PATH']}")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    others = workers()

    async def interrupt(_):
        (worker,) = workers() - others
        worker.send_signal(signal.SIGINT)
        return worker.environ()

    assert await run("codemode.call_tool('t')", Toolbox(interrupt)) == {}
    await interpreter.close()
    assert not workers() - others


def test_neither_logs_nor_result_crowds_out_the_other(workspace):
    text = outcome_text(ProgramResult("A" + "é" * 90_000 + "Z", "B" + "x" * 90_000 + "Y"), workspace.project.outputs)
    assert len(text.encode()) <= 33 * 1024
    assert all(part in text for part in ("Aé", "éZ", "Bx", "xY")) and text.count("All of it is saved") == 2


def test_the_interfaces_of_the_workspace_tools_stay_small():
    assert len(interfaces_text(program_tools(True)).encode()) < 3500


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text(st.characters()) | st.binary() | st.frozensets(st.integers()),
        lambda inner: st.tuples(inner, inner) | st.dictionaries(st.integers() | st.text(), inner),
        max_leaves=10,
    )
)
def test_any_value_becomes_data_that_json_keeps(value):
    data = as_json(value)
    assert json.loads(json.dumps(data, allow_nan=False, ensure_ascii=False).encode()) == data


async def test_tools_are_not_listed_for_a_program_that_does_not_name_the_workspace(run):
    toolbox = Toolbox()
    toolbox.tools = lambda: pytest.fail("the tools were listed")
    assert await run("codemode.call_tool('workspace.grep', pattern='x')", toolbox) == {"pattern": "x"}
