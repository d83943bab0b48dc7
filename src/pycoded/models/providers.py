"""The one table of providers. It is plain data, so that any layer can read it, and `--help` stays quick."""

import os
from typing import Literal, NamedTuple

LOCAL = "local"
OPENAI = "openai"
OPENROUTER = "openrouter"
SERVER_KEY_VARIABLE = "PYCODED_API_KEY"  # for the server of --base-url, and no other

BridgeName = Literal["responses", "anthropic", "gemini", "openrouter", "chat", "litellm"]


class Address(NamedTuple):
    usual: str = ""  # blank where LiteLLM knows it
    variables: tuple[str, ...] = ()  # the first that is set moves it

    def url(self) -> str:
        return next(filter(None, map(variable, self.variables)), self.usual)


class Cloud(NamedTuple):
    """Credentials that the cloud's own library finds, in variables, files or the machine's role."""

    advice: str  # for when it finds none
    secrets: tuple[str, ...]  # variables
    package: str  # the library, as pip names it
    arguments: tuple[tuple[str, str], ...] = ()  # of LiteLLM's, each with a variable that it fails to read by itself


class Provider(NamedTuple):
    name: str
    title: str
    bridge: BridgeName = "litellm"
    address: Address = Address()
    key_page: str = ""  # /login asks for a key only where it can say where to get one
    key_prefix: str = ""
    other_key_variables: tuple[str, ...] = ()
    cloud: Cloud | None = None
    needs_key: bool = True
    needs_address: bool = False  # given none, LiteLLM would send the conversation and the key to OpenAI
    default_model: str = ""  # without one, the user picks from a list
    family: str = ""  # a pattern for the start of the ids that need no `provider/`

    @property
    def key_variables(self) -> tuple[str, ...]:
        return f"{self.name.upper()}_API_KEY", *self.other_key_variables

    @property
    def key_variable_in_use(self) -> str | None:
        return next(filter(variable, self.key_variables), None)


def _through_litellm(name: str, title: str = "", key_page: str = "", *other_key_variables: str) -> Provider:
    address = Address(variables=(f"{name.upper()}_API_BASE",))
    return Provider(name, title or name, address=address, key_page=key_page, other_key_variables=other_key_variables)


def _on_cloud(name: str, title: str, cloud: Cloud, address_variable: str, *other_key_variables: str) -> Provider:
    provider = _through_litellm(name, title, "", *other_key_variables)
    return provider._replace(address=Address(variables=(address_variable,)), cloud=cloud, needs_key=False)


CODEX = Address("https://chatgpt.com/backend-api/codex", ("PYCODED_CODEX_BASE_URL",))
# Not moved by OPENAI_BASE_URL: a gateway for API keys must not get the tokens of a ChatGPT account.
CHATGPT_PLAN = Address("https://api.openai.com/v1", ("PYCODED_CHATGPT_BASE_URL",))
ISSUER = Address("https://auth.openai.com", ("PYCODED_OPENAI_ISSUER",))

_AWS = Cloud(
    "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_BEARER_TOKEN_BEDROCK.",
    ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    "boto3",
)
_GOOGLE = Cloud(
    "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS; and set VERTEXAI_PROJECT.",
    ("VERTEXAI_CREDENTIALS",),
    "google-auth",
)
_AZURE = Cloud(
    "Set AZURE_API_BASE, and AZURE_API_KEY or AZURE_AD_TOKEN, or AZURE_TENANT_ID, AZURE_CLIENT_ID and "
    "AZURE_CLIENT_SECRET.",
    ("AZURE_AD_TOKEN", "AZURE_OPENAI_AD_TOKEN", "AZURE_CLIENT_SECRET", "AZURE_PASSWORD"),
    "azure-identity",
    (("azure_ad_token", "AZURE_AD_TOKEN"),),
)

# In order of preference.
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            OPENAI,
            "OpenAI",
            "responses",
            Address(CHATGPT_PLAN.usual, ("OPENAI_BASE_URL", "OPENAI_API_BASE")),
            key_page="https://platform.openai.com/account/api-keys",
            key_prefix="sk-",
            default_model="gpt-6.2-sol",
            family=r"gpt|chatgpt|codex|o\d",
        ),
        Provider(
            "anthropic",
            "Anthropic",
            "anthropic",
            Address("https://api.anthropic.com", ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL")),
            key_page="https://console.anthropic.com/settings/keys",
            key_prefix="sk-ant-",
            default_model="claude-sonnet-5-5",
            family="claude",
        ),
        Provider(
            OPENROUTER,
            "OpenRouter",
            "openrouter",
            Address("https://openrouter.ai/api/v1", ("OPENROUTER_API_BASE",)),
            key_page="https://openrouter.ai/settings/keys",
            key_prefix="sk-or-",
            default_model="inception/mercury-2.5",
        ),
        Provider(LOCAL, "Local or compatible server", "chat"),
        Provider(
            "gemini",
            "Google Gemini",
            "gemini",
            Address("https://generativelanguage.googleapis.com/v1beta", ("GEMINI_API_BASE",)),
            key_page="https://aistudio.google.com/apikey",
            default_model="gemini-3.5-flash",
            family="gemini",
        ),
        _through_litellm("mistral", "Mistral", "https://console.mistral.ai/api-keys"),
        _through_litellm("deepseek", "DeepSeek", "https://platform.deepseek.com/api_keys"),
        _through_litellm("groq", "Groq", "https://console.groq.com/keys"),
        _through_litellm("xai", "xAI", "https://console.x.ai"),
        _through_litellm("cerebras", "Cerebras", "https://cloud.cerebras.ai"),
        _through_litellm("moonshot", "Moonshot", "https://platform.moonshot.ai/console/api-keys"),
        _on_cloud("bedrock", "Amazon Bedrock", _AWS, "AWS_BEDROCK_RUNTIME_ENDPOINT"),
        _on_cloud("vertex_ai", "Google Vertex AI", _GOOGLE, "VERTEXAI_API_BASE"),
        _on_cloud("azure", "Azure OpenAI", _AZURE, "AZURE_API_BASE", "AZURE_OPENAI_API_KEY"),
        _through_litellm("together_ai", "Together AI", "", "TOGETHERAI_API_KEY", "TOGETHER_API_KEY"),
        _through_litellm("fireworks_ai", "Fireworks AI", "", "FIREWORKS_API_KEY"),
        _through_litellm("perplexity", "Perplexity", "", "PERPLEXITYAI_API_KEY"),
        _through_litellm("cohere_chat", "Cohere", "", "COHERE_API_KEY"),
        _through_litellm("huggingface", "Hugging Face", "", "HF_TOKEN"),
        Provider("ollama_chat", "ollama_chat", address=Address(variables=("OLLAMA_API_BASE",)), needs_key=False),
        _through_litellm("lm_studio")._replace(needs_key=False, needs_address=True),
        _through_litellm("hosted_vllm")._replace(needs_key=False, needs_address=True),
        _through_litellm("litellm_proxy")._replace(needs_address=True),
    )
}
# What /login offers, and what counts as a login without being named. A key for any other may be there for the
# user's own programs, and so may a cloud's credentials.
OFFERED = {name: provider for name, provider in PROVIDERS.items() if provider.key_page or name == LOCAL}


def provider_named(name: str) -> Provider:
    """A name that the table lacks may be one of LiteLLM's many others."""
    return PROVIDERS.get(name) or _through_litellm(name)


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()
