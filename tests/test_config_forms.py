"""A config written by hand means what a clean one means, and nothing in its place can hang a start."""

import pytest
from support.forms import KINDS, forms, place, save

from pycoded.config import UserConfig
from pycoded.errors import ConfigError

CONFIG = """\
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
    path = save(home / ".ruby_coded/config.yaml", form(CONFIG))
    UserConfig().trust(home / "other")
    config = UserConfig()
    assert config.model == "漢-1" and "Theme: dark" in path.read_text()
    assert config.is_trusted(home / "shop") and not config.is_trusted(home)
    assert config.providers == {"anthropic": {"auth_method": "api_key", "key": "0123"}}
    assert config.permissions(home / "shop") == [("deny", "command rm")]


@pytest.mark.parametrize("again", ["Permissions", "permissions"])
def test_a_second_section_cannot_hide_a_deny_rule(again, home):
    save(home / ".ruby_coded/config.yaml", f"{CONFIG}{again}: {{}}")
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
