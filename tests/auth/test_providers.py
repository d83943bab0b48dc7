import pytest

from pycoded.auth.logins import KeyLogin, ServerLogin
from pycoded.auth.manager import AuthManager
from pycoded.auth.methods import login_methods
from pycoded.auth.providers import parse_server, server_from_option
from pycoded.errors import LoginError
from pycoded.models.providers import PROVIDERS
from pycoded.settings.config import UserConfig

SECRET = "made-up-5c1f9e7a3b20d846"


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


def test_a_query_in_a_server_url_survives():
    url = "https://example.invalid/openai/v1"
    assert parse_server(f"{url}/chat/completions?api-version=1").base_url == f"{url}?api-version=1"


@pytest.mark.parametrize(("name", "key"), [("gemini", "AIza-made-up"), ("deepseek", "sk-made-up")])
def test_the_other_providers_take_a_typed_key_but_not_anthropic_s(name, key):
    (method,) = login_methods(PROVIDERS[name])
    assert method.parse(key) == KeyLogin(key)
    with pytest.raises(LoginError, match="Anthropic key"):
        method.parse("sk-ant-abc")


def test_the_key_for_base_url_goes_to_that_server_alone(monkeypatch):
    monkeypatch.setenv("PYCODED_API_KEY", SECRET)
    auth = AuthManager(UserConfig(), server_from_option("localhost:8080"))
    assert auth.login("local").key == SECRET and auth.providers() == ["local"] and not auth.has_login("pycoded")
    assert server_from_option("localhost:8080 its-own").key == "its-own"
    auth.save("local", parse_server("localhost:9090"))
    assert auth.login("local").key is None and SECRET not in auth.config.path.read_text()


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("local", "PYCODED_API_KEY"),
        ("bedrock", "AWS_SECRET_ACCESS_KEY"),
        ("bedrock", "AWS_SESSION_TOKEN"),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
        ("azure", "AZURE_AD_TOKEN"),
        ("azure", "AZURE_CLIENT_SECRET"),
        ("vertex_ai", "VERTEXAI_CREDENTIALS"),
        ("huggingface", "HF_TOKEN"),
    ],
)
def test_a_provider_s_credential_is_masked_and_withheld_from_commands(monkeypatch, provider, variable):
    monkeypatch.setenv(variable, SECRET)
    auth = AuthManager(UserConfig())
    assert SECRET not in auth.gate.mask(f"it is {SECRET}")
    assert variable not in auth.command_environment(provider, [])
    assert variable in auth.command_environment(provider, [variable])


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("antropic", "no provider named antropic. Did you mean anthropic?"),
        ("vertex", "Did you mean vertex_ai?"),
        ("deepinfra", "Not logged in to deepinfra. Set DEEPINFRA_API_KEY."),
        ("gemini", "Use /login, or set GEMINI_API_KEY."),
    ],
)
def test_a_missing_login_and_a_misspelt_provider_are_told_apart(name, said):
    with pytest.raises(LoginError) as caught:
        AuthManager(UserConfig()).login(name)
    assert str(caught.value).endswith(said)
