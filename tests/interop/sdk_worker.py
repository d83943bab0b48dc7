"""Runs under the Python that has the vendors' SDKs. Each line in calls one function, and each line out answers it."""

import collections.abc
import json
import sys
import traceback
import types
import typing
import warnings
from functools import cache
from pkgutil import resolve_name
from typing import get_args, get_origin
from urllib.parse import urlsplit

import typing_extensions
from typing_extensions import get_type_hints, is_typeddict

REQUEST_TYPES = {
    "anthropic": "anthropic.types.message_create_params:MessageCreateParamsStreaming",
    "anthropic-beta": "anthropic.types.beta.message_create_params:MessageCreateParamsStreaming",
    "openai": "openai.types.responses.response_create_params:ResponseCreateParamsStreaming",
}
WRAPPERS = {typing.Annotated, typing.Required, typing.NotRequired, typing_extensions.ReadOnly}


def request_problems(vendor, body):
    if vendor == "gemini":
        return _gemini_problems(body)
    return _problems(body, resolve_name(REQUEST_TYPES[vendor]), "body")


def _problems(value, hint, path):
    """These SDKs' request types are TypedDicts, which nothing checks at run time."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in WRAPPERS:
        return _problems(value, arguments[0], path)
    if isinstance(hint, typing_extensions.TypeAliasType):
        return _problems(value, hint.__value__, path)
    if origin in (typing.Union, types.UnionType):
        found = [_problems(value, each, path) for each in arguments]
        return min(found, key=lambda problems: _distance(problems, path))
    if origin in (typing.Literal, typing_extensions.Literal):
        return [] if value in arguments else [f"{path}: {value!r} is not one of {arguments}"]
    if is_typeddict(hint) and isinstance(value, dict):
        return _field_problems(value, hint, path)
    if origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        return [each for key, item in value.items() for each in _problems(item, arguments[1], f"{path}.{key}")]
    if _is_list(origin) and isinstance(value, list):
        return [each for index, item in enumerate(value) for each in _problems(item, arguments[0], f"{path}[{index}]")]
    if hint in (object, typing.Any) or type(value) is hint or (hint is float and type(value) is int):
        return []
    return [f"{path}: expected {getattr(hint, '__name__', hint)}, got {value!r:.80}"]


def _is_list(origin):
    is_own = getattr(origin, "__name__", "") == "SequenceNotStr"
    return is_own or origin in (list, collections.abc.Iterable, collections.abc.Sequence)


def _distance(problems, path):
    """Of a union's members, report the one that was most likely meant."""
    return sum(each.startswith((f"{path}:", f"{path}.type:", f"{path}.role:")) for each in problems), len(problems)


def _field_problems(value, typed_dict, path):
    fields = _fields(typed_dict)
    problems = [f"{path}.{name}: unknown key" for name in value if name not in fields]
    for name, (hint, is_required) in fields.items():
        if name in value:
            problems += _problems(value[name], hint, f"{path}.{name}")
        elif is_required:
            problems.append(f"{path}.{name}: missing")
    return problems


@cache
def _fields(typed_dict):
    """By the name on the wire. `__required_keys__` cannot see through the SDKs' postponed annotations."""
    fields = {}
    for name, hint in get_type_hints(typed_dict, include_extras=True).items():
        is_required = False
        while get_origin(hint) in WRAPPERS:
            is_required |= get_origin(hint) is typing.Required
            hint, *notes = get_args(hint)
            name = next((note.alias for note in notes if getattr(note, "alias", None)), name)
        fields[name] = hint, is_required
    return fields


def _gemini_problems(body):
    import pydantic
    from google.genai import types as gemini

    class Body(pydantic.BaseModel, extra="forbid", val_json_bytes="base64"):
        """The SDK has types for the parts of a body, and none for the whole."""

        contents: list[gemini.Content]
        systemInstruction: gemini.Content | None = None
        tools: list[gemini.Tool] = []
        toolConfig: gemini.ToolConfig | None = None
        generationConfig: gemini.GenerationConfig | None = None
        continuationToken: bytes | None = None

    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
        try:
            Body.model_validate_json(json.dumps(body))
        except pydantic.ValidationError as error:
            return [f"body.{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
    return [str(each.message) for each in warned if each.category is UserWarning]  # an unknown value of an enum


def read_stream(vendor, base_url, key, body, headers, strict):
    assert urlsplit(base_url).hostname == "127.0.0.1", "Only a scripted server may be asked."
    if vendor == "gemini":
        return _read_gemini(base_url, key, body, headers)
    options = {"base_url": base_url, "api_key": key, "max_retries": 0, "_strict_response_validation": strict}
    rest = {name: value for name, value in body.items() if name != "stream"}
    if vendor == "openai":
        import openai

        with openai.OpenAI(**options) as client:
            sent = {"model": body["model"], "input": [], "extra_body": rest, "extra_headers": headers}
            with client.responses.stream(**sent) as stream:
                # get_final_response() knows only of `response.completed`.
                *_, last = stream
        assert last.type in ("response.completed", "response.incomplete", "response.failed"), f"It ended at {last.type}"
        return last.response.to_dict(mode="json", warnings=False)

    import anthropic

    with anthropic.Anthropic(**options) as client:
        messages = client.beta.messages if vendor == "anthropic-beta" else client.messages
        sent = {"model": body["model"], "max_tokens": 1, "messages": [], "extra_body": rest, "extra_headers": headers}
        with messages.stream(**sent) as stream:
            return stream.get_final_message().to_dict(mode="json", warnings=False)


def _read_gemini(base_url, key, body, headers):
    from google import genai

    root, _, version = base_url.rpartition("/")
    options = {"base_url": root, "api_version": version, "headers": headers}
    config = {name: value for name, value in body.items() if name not in ("model", "contents", "generationConfig")}
    config = genai.types.GenerateContentConfig.model_validate_json(
        json.dumps(config | body.get("generationConfig", {}))
    )
    contents = [genai.types.Content.model_validate_json(json.dumps(each)) for each in body["contents"]]
    with genai.Client(api_key=key, http_options=options) as client:
        chunks = client.models.generate_content_stream(model=body["model"], contents=contents, config=config)
        return [each.model_dump(mode="json", exclude_none=True, exclude={"sdk_http_response"}) for each in chunks]


if __name__ == "__main__":
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            answer = {"result": {"request_problems": request_problems, "read_stream": read_stream}[name](*arguments)}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), flush=True)
