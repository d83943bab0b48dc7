import sys
from pathlib import Path

import pytest
import yaml
from support import warm
from support.forms import KINDS, forms, place, save

from pycoded.auth.logins import KeyLogin
from pycoded.auth.manager import AuthManager
from pycoded.errors import ConfigError
from pycoded.settings.config import UserConfig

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
    saved = yaml.safe_load(path.read_bytes())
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


@pytest.mark.parametrize(
    ("settings", "mode", "wants_sandbox"),
    [
        ("", "agent", True),
        ("mode: , sandbox: ", "agent", True),
        ("mode: auto, sandbox: false", "auto", False),
        ("Mode: ' PLAN', SANDBOX: Off", "plan", False),
        ("mode: chat, sandbox: 'oFF'", "chat", False),
        ("sandbox: on", "agent", True),
    ],
)
def test_the_mode_and_the_sandbox_are_read_in_any_letter_case_and_survive_a_save(path, settings, mode, wants_sandbox):
    path.write_text(f"user_config: {{{settings}}}")
    UserConfig().set_model("gpt-5.4")
    assert (UserConfig().mode, UserConfig().wants_sandbox) == (mode, wants_sandbox)


@pytest.mark.parametrize("value", ["never", "0", "[auto]", "{off: 1}"])
@pytest.mark.parametrize(("key", "choices"), [("mode", "one of agent, auto, plan, chat"), ("sandbox", "on or off")])
def test_an_unknown_mode_or_sandbox_setting_is_refused_with_the_choices(path, key, choices, value):
    path.write_text(f"user_config: {{{key}: {value}}}")
    with pytest.raises(ConfigError, match=f"`{key}` takes {choices}"):
        UserConfig()


def test_processes_saving_at_once_keep_all_their_changes():
    script = (
        "import sys; from pycoded.settings.config import UserConfig; config = UserConfig();"
        "[config.set_provider(f'{sys.argv[1]}{n}', {'key': 'k'}) for n in range(15)]"
    )
    writers = [warm.Process([sys.executable, "-c", script, name]) for name in "ab"]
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


BY_HAND = """\
User_Config:
  Model: 漢-1
  Trusted_Directories: [~/shop/, ., ""]
PROVIDERS:
  Anthropic: {Auth_Method: api_key, Key: 0123}
Permissions:
  ~/shop:
    Deny: [command rm]
Theme: dark
"""


@forms
def test_a_config_is_read_and_saved_whatever_its_form(form, home):
    path = save(home / ".ruby_coded/config.yaml", form(BY_HAND))
    UserConfig().trust(home / "other")
    config = UserConfig()
    assert config.model == "漢-1" and "Theme: dark" in path.read_text()
    assert config.is_trusted(home / "shop") and not config.is_trusted(home)
    assert config.providers == {"anthropic": {"auth_method": "api_key", "key": "0123"}}
    assert config.permissions(home / "shop") == [("deny", "command rm")]


@pytest.mark.parametrize("again", ["Permissions", "permissions"])
def test_a_second_section_cannot_hide_a_deny_rule(again, home):
    save(home / ".ruby_coded/config.yaml", f"{BY_HAND}{again}: {{}}")
    with pytest.raises(ConfigError, match=r"repeats|twice"):
        UserConfig()


@pytest.mark.parametrize("kind", KINDS)
def test_a_special_file_in_its_place_is_named(kind, capped, run, home):
    place(kind, home / ".ruby_coded/config.yaml")
    ended = run()
    assert ended.status == 1 and "config.yaml" in ended.stderr


def test_a_pipe_in_place_of_the_lock_is_not_waited_on(home):
    place("pipe", home / ".ruby_coded/config.lock")
    assert UserConfig().path.is_file()


COMMENTED = """\
# my set-up
---
User_Config:
  # tried in May
  Model: gpt-5.4  # the quick one
  sandbox: on
  trusted_directories:
  - /old  # work
  note: "a # is no comment here"
providers:
  openai:
    key: sk-gone
  # the company's
  anthropic:
    key: 0123  # all digits
# the end
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_save_keeps_comments_where_they_were(path, encoding):
    path.write_bytes(COMMENTED.encode(encoding))
    config = UserConfig()
    config.set_model("no")
    assert path.read_text(encoding) == COMMENTED.replace("gpt-5.4", "'no'   ")
    config.trust(odd := Path("/caf\udce9"))
    config.set_provider("openai", None)
    config.add_permission(Path("/old"), "deny", "command rm")
    saved, config = path.read_text(encoding), UserConfig()
    assert all(saved.count(line[line.index("# ") :]) == 1 for line in COMMENTED.splitlines() if "# " in line)
    assert "- /old  # work" in saved and "sk-gone" not in saved and config.is_trusted(odd)
    assert (config.model, config.providers) == ("no", {"anthropic": {"key": "0123"}})


@pytest.mark.parametrize(
    "content",
    ["# mine", "# mine\nuser_config:\t{}\n", "a: &a {model: x} # mine\nuser_config: {<<: *a}\n", "a: 1\r\n# mine\r\n"],
)
def test_comments_outlast_saves_of_a_file_of_any_layout(path, content):
    path.write_bytes(content.encode())
    UserConfig().set_model("one")
    UserConfig().set_model("two")
    assert UserConfig().model == "two" and path.read_text().count("# mine") == 1


@pytest.mark.parametrize("comment", ["", "# café\n"])
@pytest.mark.parametrize(
    ("mark", "encoding", "ending"),
    [("", "utf-8", "\r\n"), ("\ufeff", "utf-8", "\n"), ("\ufeff", "utf-16-le", "\r\n"), ("\ufeff", "utf-16-be", "\r")],
)
def test_a_save_keeps_the_line_endings_and_the_encoding(path, comment, mark, encoding, ending):
    def stored(model):
        return f"{mark}---\nuser_config:\n  model: {model}\n{comment}".replace("\n", ending).encode(encoding)

    path.write_bytes(stored("one"))
    UserConfig().set_model("two")
    assert path.read_bytes() == stored("two")


def test_a_comment_on_the_first_line_of_a_block_is_told_from_the_blocks_text(path):
    path.write_text("note: |  # mine\n  a # theirs\n")
    UserConfig().set_model("one")
    assert path.read_text().count("# mine") == path.read_text().count("# theirs") == 1
