"""A checked template for gRPC and WebRTC, and one bounded HTTP request for signalling and tokens."""

from typing import Annotated, Any, TypeVar

import msgspec

from pycoded.errors import PycodedError, ToolError
from pycoded.external.source import SourceEntry
from pycoded.external.utcp.replies import read_all
from pycoded.http_client import httpx, new_client

MAX_TIMEOUT = 24 * 60 * 60

Shape = TypeVar("Shape")
Name = Annotated[str, msgspec.Meta(min_length=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT)]


class StatusError(ToolError):
    """An HTTP server refused a request."""


def read_settings(entry: SourceEntry, shape: type[Shape]) -> Shape:
    fields = {key: value for key, value in entry.settings.items() if value is not None}
    for common in ("name", "call_template_type", "env", "allowed_communication_protocols"):
        fields.pop(common, None)
    try:
        return msgspec.convert(fields, shape, strict=False)  # a filled-in variable is always text
    except msgspec.ValidationError as error:
        raise PycodedError(f"Bad {entry.kind} template: {error}") from None


async def post(url: httpx.URL, shape: type[Shape], timeout: float, **request: Any) -> Shape:
    try:
        async with new_client(url, {}, timeout) as client, client.stream("POST", url, **request) as response:
            if not response.is_success:
                raise StatusError(f"{url.host} answered POST {url.path} with HTTP {response.status_code}.")
            body = await read_all(response.aiter_bytes())
        return msgspec.json.decode(body, type=shape, strict=False)
    except httpx.TimeoutException:
        raise TimeoutError from None
    except httpx.HTTPError as error:
        raise ToolError(f"Cannot reach {url.netloc.decode()}: {str(error) or type(error).__name__}") from None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"Cannot read the reply to POST {url.path}: {error}") from None
