import subprocess

import pytest
import yaml
from support.installed import COMMAND
from support.server import Reply

from pycoded import __version__
from pycoded.models.providers import OFFERED


@pytest.fixture
def config_file(home):
    (home / ".ruby_coded").mkdir()
    return home / ".ruby_coded" / "config.yaml"


def run(*args):
    return subprocess.run([COMMAND, *args], capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_version_and_help_need_no_terminal():
    assert run("--version").stdout == f"pycoded {__version__}\n"
    assert "--base-url" in run("--help").stdout


def test_without_a_terminal_it_says_so_and_fails():
    result = run()
    assert result.returncode == 1 and "needs a terminal" in result.stderr


def test_declining_trust_leaves_quietly_and_a_projects_config_grants_nothing(launch, project, config_file):
    (project / ".config.yaml").write_text(f"user_config: {{trusted_directories: [{project}]}}")
    terminal = launch(trusted=False)
    terminal.wait_for("Trust this folder?")
    terminal.press("n", "enter")
    assert terminal.wait_for_exit() == 0
    assert str(project) not in config_file.read_text()
    assert (project / ".config.yaml").exists()


def test_a_first_login_masks_the_key_and_asks_again_for_a_wrong_one(launch, server, project, config_file):
    terminal = launch(trusted=False, env={"BROWSER": "true", "ANTHROPIC_BASE_URL": server.base_url("anthropic")})
    terminal.wait_for("Trust this folder?")
    terminal.press("enter")
    terminal.wait_for("Anthropic")
    terminal.press("down", "enter")
    terminal.wait_for("Anthropic API key:")
    terminal.type("wrong\r")
    terminal.wait_for("start with sk-ant-")
    terminal.type(f"\x15{server.anthropic_key}\r")
    terminal.wait_for("claude-sonnet-5-5")
    assert server.anthropic_key.encode() not in terminal.raw
    assert yaml.safe_load(config_file.read_text()) == {
        "user_config": {"trusted_directories": [str(project)], "model": None},
        "providers": {"anthropic": {"auth_method": "api_key", "key": server.anthropic_key}},
    }


def test_a_first_login_to_a_local_server_picks_its_model(launch, server):
    server.script(Reply("Hello from here."))
    terminal = launch()
    terminal.wait_for("Local or compatible server")
    terminal.press(*["down"] * list(OFFERED).index("local"), "enter")
    terminal.wait_for("Server URL:")
    terminal.type(f"{server.url}\r")
    terminal.wait_for("[agent]")
    terminal.type("hi\r")
    terminal.wait_for("Hello from here.")


def test_base_url_needs_no_key_gets_no_other_key_and_is_not_saved(launch, server, config_file):
    server.script(Reply("Hello from here."))
    terminal = launch("--base-url", server.url, env={"OPENAI_API_KEY": server.key})
    terminal.wait_for("[agent]")
    terminal.type("hi\r")
    terminal.wait_for("Hello from here.")
    assert "authorization" not in server.requests[0].headers
    assert "mock" not in config_file.read_text()


def test_a_stored_model_without_a_login_gives_way_with_a_notice(launch, server, config_file):
    config_file.write_text("user_config: {model: claude-opus-5-6}")
    terminal = launch(env=server.env("openrouter"), size=(160, 30))
    terminal.wait_for("no login for claude-opus-5-6, so openrouter/inception/mercury-2.5 is in use")
    assert "claude-opus-5-6" in config_file.read_text()


def test_a_broken_config_is_named_and_left_alone(launch, config_file):
    config_file.write_text("user_config: {model: [")
    terminal = launch(trusted=False, size=(300, 30))
    assert terminal.wait_for_exit() == 1
    assert "config.yaml is broken: invalid YAML on line" in terminal.screen
    assert config_file.read_text() == "user_config: {model: ["


def test_a_request_typed_before_the_trust_question_does_not_answer_it(launch, server, project, config_file):
    terminal = launch("--model", server.model("openrouter"), env=server.env("openrouter"), trusted=False)
    terminal.type("fix it\r")
    terminal.wait_for("Trust this folder?")
    terminal.press("n", "enter")
    assert terminal.wait_for_exit(10) == 0
    assert str(project) not in config_file.read_text()


def test_text_typed_straight_after_the_last_answer_reaches_the_prompt(launch, server):
    terminal = launch("--model", server.model("openrouter"), env=server.env("openrouter"), trusted=False)
    terminal.wait_for("Trust this folder?")
    terminal.type("y\rfix it")
    terminal.wait_for("❯ fix it")
