"""HTTP to the model's server: retries, deadlines, and errors that quote no draft."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx
import openai
import tenacity
from pydantic_core import from_json

from vauq_guard.errors import InputError, ModelError, ServerFault, prompt_too_long

Json = dict[str, Any]

_TRIES = 3
_FIRST_WAIT_SECONDS = 0.5
_TIMEOUT_STATUSES = {408, 504}
_BUSY_STATUSES = {429, 502, 503, *_TIMEOUT_STATUSES}
_TOO_LONG = re.compile(r"context[ _](size|length|window)|maximum model length", re.I)
_LONGEST_QUOTE = 300


class ServerError(ModelError):
    """The server's reply cannot be used."""

    server_fault: ServerFault = "bad_reply"


class UnavailableError(ServerError):
    """The server is down, busy or slow, so other requests would fail too."""

    server_fault: ServerFault = "unavailable"


class SlowError(UnavailableError):
    server_fault: ServerFault = "timeout"


class StatusError(ServerError):
    """The server refused one request, or failed on it."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Endpoint:
    """Where the server is. It holds no connection, so any thread may use it."""

    def __init__(self, base_url: str, api_key: str | None, timeout: float) -> None:
        try:
            url = httpx.URL(base_url.strip())
        except (httpx.InvalidURL, AttributeError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise InputError("The server's URL must look like http://127.0.0.1:11434/v1.")
        if api_key is not None and not (
            isinstance(api_key, str) and re.match(r"[!-~]+\Z", api_key)
        ):
            raise InputError("The server's key must be ASCII characters, with no spaces.")
        if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
            raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
        path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self._base, self._query = url.copy_with(path=path, query=None), dict(url.params)
        self._key, self._certificates = api_key, httpx.create_ssl_context()
        self.timeout, self.is_https = timeout, url.scheme == "https"
        self.root = str(self._base).removesuffix("/v1")
        """Where an engine has its own routes."""
        self.title = f"The server at {url.netloc.decode()}"
        """For messages, which must not show a password or a key in the URL."""

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["Connection"]:
        async with openai.AsyncOpenAI(
            base_url=str(self._base),
            default_query=self._query,
            api_key="unused",
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAsyncHttpxClient(
                verify=self._certificates, follow_redirects=False
            ),
        ) as client:
            # The client fills its own headers from OPENAI_* variables, which are for OpenAI.
            headers = dict.fromkeys(map(str.lower, client.default_headers), openai.omit) | {
                "accept": "application/json",
                "content-type": "application/json",
                "user-agent": "vauq-guard",
                "authorization": f"Bearer {self._key}" if self._key else openai.omit,
            }
            yield Connection(self, client, headers)


class Connection:
    def __init__(
        self, endpoint: Endpoint, client: openai.AsyncOpenAI, headers: Mapping[str, Any]
    ) -> None:
        self.endpoint, self._client, self._headers = endpoint, client, headers
        self.was_interrupted = False
        """Whether a request had to be sent again, as after a restart."""
        self.signatures: set[str] = set()
        """What the completions said of the model that wrote them."""

    async def post(self, path: str, body: Json, *, may_quote: bool = False) -> Json:
        """With `may_quote`, no error of the server's can hold a draft or a user's words."""
        reply = await self._send(path, body, may_quote)
        if not isinstance(reply, dict):
            raise ServerError(f"{self.endpoint.title} did not reply with a chat completion.")
        return reply

    async def get(self, path: str) -> Any:
        """None where the server has no such route."""
        try:
            return await self._send(path, None, may_quote=True)
        except StatusError:
            return None

    async def _send(self, path: str, body: Json | None, may_quote: bool) -> Any:
        title, timeout = self.endpoint.title, self.endpoint.timeout
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(_TRIES),
            wait=tenacity.wait_exponential(_FIRST_WAIT_SECONDS),
            before_sleep=lambda _: setattr(self, "was_interrupted", True),
            reraise=True,
        )
        try:
            async with asyncio.timeout(timeout):
                content: bytes = await retrying(self._send_once, path, body)
            return from_json(content)
        except TimeoutError:
            raise SlowError(
                f"{title} did not reply within {timeout:g} seconds. "
                "Raise the timeout, or lower batch_size."
            ) from None
        except openai.APIConnectionError:
            tls = ", and on https with a trusted certificate" * self.endpoint.is_https
            raise UnavailableError(
                f"{title} cannot be reached, or hung up, in {_TRIES} tries. Is it running{tls}?"
            ) from None
        except openai.APIStatusError as error:
            raise _explained(title, error, may_quote) from None
        except ValueError:
            return None

    async def _send_once(self, path: str, body: Json | None) -> bytes:
        options: openai.RequestOptions = {"headers": self._headers}
        if body is None:
            return await self._client.get(path, cast_to=bytes, options=options)
        return await self._client.post(path, cast_to=bytes, body=body, options=options)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, openai.APIStatusError):
        return error.status_code in (500, *_BUSY_STATUSES)  # Ollama's 500: its model has crashed
    return isinstance(error, openai.APIConnectionError)


def _explained(title: str, error: openai.APIStatusError, may_quote: bool) -> Exception:
    status, body = error.status_code, error.body
    words = " ".join(str(body.get("message", body) if isinstance(body, dict) else body).split())
    if status == 400 and _TOO_LONG.search(words):
        return too_long()
    message = f"{title} gave HTTP {status}."
    if status in (401, 403):  # its words may repeat the key
        message += " The key is missing or wrong."
        message += " Pass its key as api_key, or to a command in VAUQ_SERVER_API_KEY."
    else:
        message += f" It says: {words[:_LONGEST_QUOTE]}" if may_quote else " Its log has the cause."
    if status in _TIMEOUT_STATUSES:
        return SlowError(message)
    return UnavailableError(message) if status in _BUSY_STATUSES else StatusError(message, status)


def too_long() -> InputError:
    """It does not give the server's address, since a proxy's clients are shown it."""
    return prompt_too_long(
        "The prompt is too long. The model's server has no room for it and the answer. "
        "Send less text or fewer pictures, or give the server a longer context."
    )
