"""`pycoded run` against a real server. The model is tiny, so this checks the protocol and not the work."""

import json
import subprocess

import pytest
from support.installed import COMMAND
from support.llama import ALIAS

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("mode", ["code", "tools"])
def test_every_request_is_answered_and_the_run_ends_with_its_result(llama_url, project, mode):
    options = f"--base-url {llama_url} --response-mode {mode} --max-turns 2 --max-tokens 24 --request-timeout 600"
    argv = [COMMAND, "run", "--json", "--quiet", *options.split(), "Create hello.txt"]

    ended = subprocess.run(argv, cwd=project, capture_output=True, text=True, check=False)

    start, *events, result = map(json.loads, ended.stdout.splitlines())
    assert (start["provider"], start["model"]) == ("local", ALIAS)
    assert [event["type"] for event in events if event["type"] in ("turn", "response")] == ["turn", "response"] * 2
    assert 0 < result["usage"]["output_tokens"] <= 2 * 24
    assert ended.returncode == (0 if result["status"] == "completed" else 1)
