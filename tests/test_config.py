import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pycoded.auth.logins import KeyLogin, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.auth.providers import PROVIDERS, parse_server
from pycoded.config import UserConfig
from pycoded.errors import ConfigError, LoginError

ORIGINAL = """\
---
user_config:
  trusted_directories:
  - "/home/me/café"
  model: gpt-5.4
  theme: dark
providers:
  openai:
    auth_method: oauth
    access_token: abc
    expires_at: 2026-04-17T10:15:23-06:00
  anthropic:
    auth_method: api_key
    key: sk-ant-stored
extra: [1]
"""


@pytest.fixture
def path(home):
    (home / ".ruby_coded").mkdir()
    return home / ".ruby_coded" / "config.yaml"


def test_the_first_run_creates_a_private_file(home):
    path = UserConfig().path
    assert yaml.safe_load(path.read_text()) == {"user_config": {"trusted_directories": [], "model": None}}
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "content",
    [ORIGINAL.encode(), ORIGINAL.replace("\n", "\r\n").encode("utf-8-sig"), f"\n\n{ORIGINAL}".encode("utf-16")],
)
def test_a_rubycoded_file_loads_and_keeps_unknown_keys_when_saved(path, content):
    path.write_bytes(content)
    config = UserConfig()
    assert config.is_trusted(Path("/home/me/café")) and not config.is_trusted(Path("/home/me/café/sub"))
    config.set_model("claude-sonnet-5-5")
    saved = yaml.safe_load(path.read_text())
    assert saved["extra"] == [1] and saved["user_config"]["theme"] == "dark"
    assert saved["providers"]["openai"]["expires_at"] == "2026-04-17T10:15:23-06:00"


@pytest.mark.parametrize("content", ["", "user_config:\nproviders:\n", "user_config: {model: ' '}", "other: 1"])
def test_anything_may_be_absent(path, content):
    path.write_text(content)
    config = UserConfig()
    assert (config.model, config.providers) == (None, {})
    config.trust(Path("/a"))
    assert UserConfig().is_trusted(Path("/a"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"providers:\n  openai: {key: 'sk-half", "line"),
        (b"just text", "object"),
        (b"user_config: {trusted_directories: /a}", "trusted_directories"),
        (b"model: \xff\0", "invalid text"),
        (b"a: " + b"[" * 100_000, "nest"),
        (b"a: &a [*a]", "aliases"),
        (b"a0: &a0 [x]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)), "aliases"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_named_with_its_cause_and_left_alone(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ConfigError, match=rf"config\.yaml is broken.*{cause}") as error:
        UserConfig()
    assert "sk-half" not in str(error.value)
    assert path.read_bytes() == content


def test_processes_saving_at_once_keep_all_their_changes():
    script = (
        "import sys; from pycoded.config import UserConfig; config = UserConfig();"
        "[config.set_provider(f'{sys.argv[1]}{n}', {'key': 'k'}) for n in range(15)]"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert len(UserConfig().providers) == 30


def test_a_linked_file_stays_a_link(path, home):
    (home / "dotfile").write_text("extra: 1\n")
    path.symlink_to(home / "dotfile")
    UserConfig().set_model("gpt-x")
    assert path.is_symlink() and "gpt-x" in (home / "dotfile").read_text()


def test_a_variable_is_a_login_that_yields_to_a_stored_one_and_is_never_saved(path, monkeypatch):
    path.write_text(ORIGINAL)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-variable")
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-variable\n")
    config = UserConfig()
    auth = AuthManager(config)
    config.set_model("x")
    assert auth.login("anthropic") == KeyLogin("sk-ant-stored")
    assert auth.login("openrouter") == KeyLogin("sk-or-variable")
    assert "variable" not in path.read_text()


@pytest.mark.parametrize(
    ("provider", "typed", "cause"),
    [("openai", "sk-ant-abc", "Anthropic key"), ("anthropic", "sk-abc", "sk-ant-"), ("openai", "sk-a b", "spaces")],
)
def test_a_wrong_key_is_refused_with_its_cause(provider, typed, cause):
    with pytest.raises(LoginError, match=cause):
        PROVIDERS[provider].methods[-1].parse(typed)


@pytest.mark.parametrize(
    "typed", ["localhost:8080", "http://localhost:8080/v1/", "http://localhost:8080/v1/chat/completions"]
)
def test_a_server_url_is_taken_as_people_write_it(typed):
    assert parse_server(typed) == ServerLogin("http://localhost:8080/v1")
