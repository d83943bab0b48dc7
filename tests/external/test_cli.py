import asyncio
import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.installed import COMMAND
from support.processes import STUBBORN, assert_ends

from pycoded.client import CodeModeClient
from pycoded.errors import PycodedError, ToolError
from pycoded.external.source import SourceEntry
from pycoded.external.utcp import cli
from pycoded.external.utcp.cli import script_for

X = "UTCP_ARG_x_UTCP_END"
AWKWARD = "a  'b' \"c\" $(touch made) `touch made` $HOME * \\ \n; é " + X
PLACES = [
    f"printf %s {X}",
    f'printf %s "{X}"',
    f"printf %s '{X}'",
    f"printf %s $'{X}'",
    f"# it's é\nprintf %s {X} # \"",
    f'printf %s "$(printf %s {X})"',
    f"printf %s \"$(printf %s '{X}')\"",
    f'printf %s "`printf %s {X}`"',
    f'printf %s "${{unset:-{X}}}"',
    f"cat <<END\n{X}\nEND",
    f"cat <<END\r\n$(printf %s {X})\r\nEND",
    f"cat <<< {X}",
    f'v={X}; printf %s "$v"',
    f"for ((i = 0; i < 1; i++)); do printf %s {X}; done",
]


def template(*commands, **fields):
    return {"commands": [each if isinstance(each, dict) else {"command": each} for each in commands], **fields}


@pytest.fixture
def entry(project):
    return lambda settings: SourceEntry(
        "test", "cli", settings, project, {key: os.environ[key] for key in ("PATH", "HOME")}
    )


@pytest.fixture
def call(entry):
    return lambda *commands, x="", **fields: cli.call_template(template(*commands, **fields), {"x": x}, entry({}))


@pytest.mark.parametrize("command", PLACES)
async def test_an_argument_stays_data_wherever_it_stands(call, project, command):
    assert await call(command, x=AWKWARD) == AWKWARD
    assert not list(project.iterdir())


@settings(max_examples=60)
@given(st.sampled_from(PLACES), st.text("ab '\"\\$`(){}*!#\n\té"))
def test_any_text_arrives_unchanged(command, value):
    printed = subprocess.run(["bash", "-c", script_for(command, {"x": value}, [])], capture_output=True, check=True)
    assert printed.stdout.decode().rstrip("\n") == value.rstrip("\n")


@pytest.mark.parametrize(
    "command",
    [
        f"echo $(({X} + 0))",
        f'echo "$[{X}]"',
        f"(({X} == 2)) && echo 2",
        f"[[ {X} -eq 2 ]] && echo 2",
        f'[[ "{X}" -gt 1 ]] && echo 2',
        f"a=(0 1 2); echo ${{a[{X}]}}",
        f"s=012; echo ${{s:{X}}}",
        f"let n={X}; echo $n",
        f"declare -i n={X}; echo $n",
        f"for ((i = {X}; i < 3; i++)); do echo $i; done",
        f"cat <<END\n$(({X}))\nEND",
    ],
)
async def test_arithmetic_takes_only_integers(call, project, command):
    assert await call(command, x=2) == "2"
    with pytest.raises(ToolError, match="must be an integer"):
        await call(command, x="a[$(touch made)]")
    assert not list(project.iterdir())


async def test_other_values_go_as_json_and_long_ones_fit(call):
    value = {"a": [True, None, 1.5, "é"]}
    assert await call(f"printf %s {X}", x=value) == value
    assert await call(f"printf %s {X}", x="x" * 500_000) == "x" * 500_000


async def test_steps_share_their_outputs_and_their_folder(call, project):
    (project / "a" / "b").mkdir(parents=True)
    shown = {"command": "echo first", "append_to_final_output": True}
    result = await call(shown, "cd b; echo '$(hidden)'", 'echo "$CMD_1_OUTPUT in $PWD"', working_dir="a")
    assert result == f"first\n$(hidden) in {project}/a/b"


async def test_a_command_has_no_input_and_only_the_allowed_environment(call, home):
    command = 'cat; echo "$HOME,$LANG,$N"; echo warning >&2'
    assert await call(command, env_vars={"N": 1}) == f"{home},,1"
    assert await call(command, inherit_env_vars=["PATH", "LANG"]) == ",,"


@pytest.mark.parametrize(
    ("commands", "x", "cause"),
    [
        (["echo why >&2; exit 4", "touch made"], "", "status 4.\nwhy"),
        (["seq 100000; exit 1"], "", "(?s)status 1.*100000"),
        (["yes"], "", "over 8 MiB"),
        (["head -c 50000000 /dev/zero >&2"], "", "over 8 MiB"),
        ([f"echo {X}"], "\0", "NUL"),
        ([f"cat <<'END'\n{X}\nEND"], "", "quoted here-document"),
        ([f"echo $(( {X} +"], "", "cannot be read"),
        ([], "", "commands"),
    ],
)
async def test_a_failure_is_a_short_error_and_stops_later_steps(call, project, commands, x, cause):
    with pytest.raises(ToolError, match=cause) as raised:
        await call(*commands, x=x)
    assert len(str(raised.value)) < 2100 and not list(project.iterdir())


async def test_a_cancel_ends_the_children(call, project):
    pid = project / "pid"
    task = asyncio.create_task(call(f"exec > pid; {STUBBORN}"))
    while not (pid.exists() and pid.read_text()):
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert_ends(pid.read_text())


async def test_our_own_manual_can_be_called(entry, project):
    async with cli.connect(entry(template(f"'{COMMAND}' tools manual"))) as source:
        await source.call("write_file", {"path": "a b.txt", "content": AWKWARD})
        read = await source.call("read_files", {"files": [{"path": "a b.txt"}]})
    assert (project / "a b.txt").read_text() == AWKWARD and read["files"][0]["total_lines"] == 2


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("hello", "but printed: hello"),
        ('{"tools": [{}]}', "name"),
        ('{"tools": [{"name": "a", "tool_call_template": {"call_template_type": "http"}}]}', "only cli tools"),
        (json.dumps({"tools": [{"name": "a", "tool_call_template": {"call_template_type": "cli"}}] * 2}), "two tools"),
    ],
)
async def test_a_bad_manual_is_refused(entry, printed, cause):
    with pytest.raises(ToolError, match=cause):
        async with cli.connect(entry(template(f"echo '{printed}'"))):
            pass


async def test_a_manual_may_write_what_it_leaves_unset_as_null(entry):
    unset = dict.fromkeys(("description", "inputs", "outputs", "tags"))
    printed = json.dumps({"tools": [{"name": "t", "tool_call_template": {"call_template_type": "cli"}, **unset}]})
    async with cli.connect(entry(template(f"echo '{printed}'"))) as source:
        assert [(tool.name, tool.description) for tool in source.tools] == [("t", "")]


async def test_an_entrys_commands_may_use_an_earlier_output(project):
    printed = json.dumps({"tools": [{"name": "t", "tool_call_template": {"call_template_type": "cli"}}]})
    written = template(f"echo '{printed}'", 'echo "${CMD_0_OUTPUT}"', name="demo", call_template_type="cli")
    async with await CodeModeClient.create([written]) as client:
        assert [tool["name"] for tool in client.tools] == ["demo.t"]


async def test_a_variable_in_a_command_stays_data_and_must_be_set(project, monkeypatch):
    command = 'v=1; printf %s "${VALUE}|${UNSET:-else}|$${v}|${OWN}"'
    called = template(command, call_template_type="cli", inherit_env_vars=[], env_vars={"OWN": "own"})
    content = {"tools": [{"name": "t", "tool_call_template": called}]}
    written = [{"name": "demo", "call_template_type": "text", "content": content}]
    with pytest.raises(PycodedError, match="VALUE is not set"):
        await CodeModeClient.create(written)
    monkeypatch.setenv("VALUE", AWKWARD)
    async with await CodeModeClient.create(written, workspace=project) as client:
        assert await client.call_tool("demo.t") == f"{AWKWARD}|else|1|own"
    assert not (project / "made").exists()
