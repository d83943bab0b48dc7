"""What the chat format carries beyond text, and what OpenRouter and Ollama add to it."""

import json

import pytest
from support.chat import Chat
from support.server import Call, Reply
from support.server.chat import chunk
from support.server.transport import Listener

from pycoded.auth.logins import ServerLogin
from pycoded.bridges.chat import ollama
from pycoded.messages import AssistantMessage, Media, Replay, ToolCall, ToolResult, UserMessage
from pycoded.models.listing import read_listing

HI = UserMessage("Hi")
PNG, PDF = Media("image/png", b"\x89PNG\r\n\x1a\n"), Media("application/pdf", b"%PDF-1.7")
CALLS = (ToolCall("a", "read_file", "{}"), ToolCall("b", "read_file", "{}"))


async def test_the_media_of_results_follows_all_of_them_in_a_user_message(connect, server):
    client = await connect("openrouter", "openrouter/vendor/mock-pdf")
    server.script(Reply("Seen."))
    results = ToolResult("a", "one", media=(PNG,)), ToolResult("b", "two", media=(PDF,))
    await client.reply(HI, AssistantMessage(calls=CALLS), *results, UserMessage("Go on"))
    *_, first, second, carrier = server.requests[0].body["messages"]
    assert [first["role"], second["role"], carrier["role"]] == ["tool", "tool", "user"]
    assert [part["type"] for part in carrier["content"]] == ["text", "image_url", "file", "text"]
    assert carrier["content"][2]["file"]["file_data"] == "data:application/pdf;base64,JVBERi0xLjc="


async def test_plain_reasoning_goes_back_under_another_prefix(connect, server):
    client = await connect("local")
    server.script(Reply(reasoning="I wonder", calls=[Call("read_file")]), Reply("Done."))
    reply = await client.reply(HI)
    old = AssistantMessage("Old", "Saved", replay=Replay("0.1.0", {"message": {"reasoning_content": "Saved"}}))
    await client.reply(UserMessage("Summary"), old, HI, reply, ToolResult(reply.calls[0].id, "text"), system="Other")
    sent = [each["reasoning_content"] for each in server.requests[1].body["messages"] if each["role"] == "assistant"]
    assert sent == ["Saved", "I wonder"]


async def test_deepseek_gets_the_field_that_it_demands_even_for_another_models_calls(connect, server, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", server.key)
    monkeypatch.setenv("DEEPSEEK_API_BASE", server.url)
    client = await connect("local", "deepseek/deepseek-reasoner")
    server.script(Reply("Done."))
    assert (await client.reply(HI, AssistantMessage(calls=CALLS[:1]), ToolResult("a", "text"))).text == "Done."


@pytest.mark.parametrize(("model", "is_marked"), [("qwen/qwen3-max", True), ("vendor/mock", False)])
async def test_openrouter_gets_a_session_id_and_marks_for_qwen(connect, server, model, is_marked):
    server.script(Reply("Hello"))
    await (await connect("openrouter", f"openrouter/{model}")).reply(conversation_id="c-1")
    assert server.requests[0].body["session_id"] == "c-1"
    assert (b"cache_control" in server.requests[0].raw) is is_marked


def test_openrouters_list_gives_tiers_efforts_and_pdfs():
    overrides = [
        {"min_prompt_tokens": 200_000, "prompt": "3"},
        {"min_prompt_tokens": 100_000, "completion": "20"},
        {"min_prompt_tokens": 5, "utc_start": 100, "utc_end": 400, "prompt": "0"},
        {"min_prompt_tokens": 900_000, "prompt": "dear"},
    ]
    row = {
        "id": "vendor/mock",
        "pricing": {"prompt": "1", "completion": "10", "overrides": overrides},
        "reasoning": {"mandatory": True, "supported_efforts": ["max", "high", None]},
        "architecture": {"input_modalities": ["text", "file"]},
    }
    (info,) = read_listing("openrouter", [row])
    prices = [info.prices.at(tokens) for tokens in (100_000, 100_001, 200_001)]
    assert [(each.input, each.output) for each in prices] == [(1, 10), (1, 20), (3, 20)]
    assert (info.efforts, info.takes_pdfs, info.takes_images) == (("high", "max"), True, False)


class ScriptedOllama:
    """It settles a model's window as it loads it, and answers a prompt of any length."""

    def __init__(self):
        self.loaded, self.prompts = [], []
        self.listener = Listener(self._answer)
        self.port = self.listener.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def _answer(self, exchange):
        body = json.loads(exchange.raw or "{}")
        if exchange.path in ("/api/generate", "/v1/chat/completions"):
            self.loaded = [{"name": "qwen3:latest", "context_length": 16_384}]
        if exchange.path == "/v1/chat/completions":
            self.prompts.append(body["messages"])
        is_set = body.get("model") == "seeing:8b"
        pages = {
            "/v1/models": {"data": [{"id": name, "owned_by": "library"} for name in ("qwen3:latest", "seeing:8b")]},
            "/api/ps": {"models": self.loaded},
            "/api/generate": {"done": True, "done_reason": "load"},
            "/api/show": {
                "parameters": "top_k 20\nnum_ctx                        65536" if is_set else "top_k 20",
                "capabilities": ["completion", "vision"] if is_set else ["completion"],
                "model_info": {"qwen3.context_length": 40_960},
            },
            "/v1/chat/completions": chunk({"content": "FINAL: Done."}, "stop") | {"system_fingerprint": "fp_ollama"},
        }
        exchange.send_json(200, pages[exchange.path])


@pytest.fixture
def scripted_ollama():
    scripted = ScriptedOllama()
    yield scripted
    scripted.listener.stop()


async def test_ollamas_list_has_what_is_known_without_loading_a_model(connect, server, scripted_ollama):
    server.url = scripted_ollama.url
    infos = await (await connect("local")).models()
    assert [(info.window, info.takes_images) for info in infos] == [(None, False), (40_960, True)]
    assert not scripted_ollama.loaded


@pytest.mark.parametrize("is_usual_port", [True, False])
def test_a_conversation_is_compacted_to_ollamas_real_window(project, home, scripted_ollama, monkeypatch, is_usual_port):
    if is_usual_port:
        monkeypatch.setattr(ollama, "PORT", scripted_ollama.port)
    chat = Chat(project, "local/qwen3", server=ServerLogin(scripted_ollama.url))
    try:
        chat.say("word " * 4000)
        assert ("only 16,384 tokens" in chat.notices) is is_usual_port
        for _ in range(3):
            chat.say("word " * 4000)
    finally:
        chat.session.close()
    assert chat.notices.count("OLLAMA_CONTEXT_LENGTH") == 1
    assert "Compacted" in chat.notices and "no catalog" not in chat.notices
    assert max(len(json.dumps(prompt)) for prompt in scripted_ollama.prompts) < 16_384 * 4
