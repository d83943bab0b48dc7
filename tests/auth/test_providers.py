import pytest

from pycoded.auth.logins import ServerLogin
from pycoded.auth.providers import login_methods, parse_server
from pycoded.errors import LoginError
from pycoded.models.providers import PROVIDERS


@pytest.mark.parametrize(
    ("provider", "typed", "cause"),
    [("openai", "sk-ant-abc", "Anthropic key"), ("anthropic", "sk-abc", "sk-ant-"), ("openai", "sk-a b", "spaces")],
)
def test_a_wrong_key_is_refused_with_its_cause(provider, typed, cause):
    with pytest.raises(LoginError, match=cause):
        login_methods(PROVIDERS[provider])[-1].parse(typed)


@pytest.mark.parametrize(
    "typed", ["localhost:8080", "http://localhost:8080/v1/", "http://localhost:8080/v1/chat/completions"]
)
def test_a_server_url_is_taken_as_people_write_it(typed):
    assert parse_server(typed) == ServerLogin("http://localhost:8080/v1")
