"""Escalation to any endpoint that speaks OpenAI's chat completions, such as vLLM."""

import base64
import io
import re
import threading
from collections.abc import Awaitable, Iterator
from typing import TYPE_CHECKING, Any

import httpx
from PIL import Image
from pydantic_core import from_json

from vauq_guard import GuardError, InputError, Request, ToolCall, Turn
from vauq_serve.replies import call_to_wire

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_MOST_REPLY_BYTES = 8 * 2**20
_MOST_LOSSLESS_PIXELS = 2_000_000  # a larger photo is too large as PNG
# Any other ending is distrusted. A reply that names none is whole.
_GOOD_ENDINGS = {"", "stop", "tool_calls", "eos", "eos_token", "stop_sequence", "end_turn"}
_HELD_BACK = "These pictures belong to the messages above."


class EndpointError(GuardError):
    @property
    def public_message(self) -> str:
        """The guard shows this in `reason`, so it holds neither the address nor the reply."""
        return str(self)


class OpenAITarget:
    """For `escalate_to=`. The policy's `escalation` settings give the timeout and the retries.

    Past `max_pending` open calls the next fails at once, so that an endpoint which hangs cannot
    take up every place in a server.
    """

    def __init__(
        self, base_url: str, model: str, *, api_key: str | None = None, max_pending: int = 128
    ) -> None:
        try:
            base = httpx.URL(base_url)
        except (httpx.InvalidURL, TypeError):
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise InputError("The endpoint's URL must look like http://localhost:8001/v1.")
        if not isinstance(model, str) or not model:
            raise InputError("Name the model that the endpoint should use.")
        if api_key is not None and not re.fullmatch(r"[!-~]+", api_key):
            raise InputError("The endpoint's key must be ASCII characters, with no spaces.")
        if type(max_pending) is not int or max_pending < 1:
            raise InputError(f"max_pending must be a whole number from 1, not {max_pending!r}.")
        import openai.resources.chat  # noqa: F401 - slow, so not within a call's timeout

        self.__name__ = model  # the guard puts it in `answered_by`
        self._url, self._key = base, api_key
        self._places = threading.BoundedSemaphore(max_pending)
        self._certificates = httpx.create_ssl_context()

    def __call__(self, request: Request) -> Awaitable[str | list[ToolCall] | None]:
        # Encoded before the wait: off the event loop, and a slow endpoint holds no pixels.
        return self._ask(_fields(request))

    async def _ask(self, fields: dict[str, Any]) -> str | list[ToolCall] | None:
        if not self._places.acquire(blocking=False):
            raise EndpointError("Too many calls are already waiting for the endpoint.")
        try:
            # A client belongs to one event loop, and each sync `ask` has a loop of its own.
            async with (
                self._client() as client,
                client.chat.completions.with_streaming_response.create(
                    model=self.__name__, extra_headers=self._headers(client), **fields
                ) as response,
            ):
                reply = bytearray()
                async for chunk in response.http_response.aiter_raw():
                    reply += chunk
                    if len(reply) > _MOST_REPLY_BYTES:
                        raise EndpointError(f"The reply is over {_MOST_REPLY_BYTES:,} bytes.")
            return _read_answer(reply)
        finally:
            self._places.release()

    def _client(self) -> "AsyncOpenAI":
        import openai

        return openai.AsyncOpenAI(
            base_url=str(self._url.copy_with(query=None)),
            default_query=dict(self._url.params),
            api_key="unused",
            max_retries=0,
            timeout=None,
            http_client=openai.DefaultAsyncHttpxClient(
                verify=self._certificates,
                follow_redirects=False,
                event_hooks={"response": [_leave_errors_unread]},
            ),
        )

    def _headers(self, client: "AsyncOpenAI") -> dict[str, Any]:
        """None of the client's own, which it fills from OPENAI_* variables meant for OpenAI."""
        from openai import omit

        return dict.fromkeys((name.lower() for name in client.default_headers), omit) | {
            "accept": "application/json",
            "accept-encoding": "identity",
            "content-type": "application/json",
            "user-agent": "vauq-guard",
            "authorization": f"Bearer {self._key}" if self._key else omit,
        }


async def _leave_errors_unread(response: Any) -> None:
    """An error's body has no size limit, and may quote the request."""
    if not response.is_success:
        await response.aclose()


def data_uri(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    kind = "png" if picture.width * picture.height <= _MOST_LOSSLESS_PIXELS else "jpeg"
    picture.save(encoded, kind, compress_level=1, quality=95, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _fields(request: Request) -> dict[str, Any]:
    fields: dict[str, Any] = {"messages": list(_messages(request))}
    if request.tools:
        fields["tools"] = [{"type": "function", "function": t.model_dump()} for t in request.tools]
        named = {"type": "function", "function": {"name": request.tool_choice}}
        fields["tool_choice"] = {"auto": "auto", "any": "required"}.get(request.tool_choice, named)
    if request.output_schema is not None:
        schema = {"name": "answer", "schema": request.output_schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    limits = {"stop": request.stop, "max_completion_tokens": request.max_tokens}
    return fields | {name: value for name, value in limits.items() if value}


def _messages(request: Request) -> Iterator[dict[str, Any]]:
    if request.system:
        yield {"role": "system", "content": request.system}
    question = Turn(
        role="user",
        text=request.question,
        images=request.images,
        image_offsets=request.image_offsets,
    )
    waiting: list[str] = []
    # OpenAI takes pictures only from the user, and nothing between calls and their results.
    held_back: list[Turn] = []
    for turn in (*request.history, question, *request.tool_turns):
        is_result = turn.role == "tool" and bool(waiting)
        if held_back and not is_result:
            yield _with_pictures_of(held_back)
            held_back = []
        if turn.role == "assistant":
            calls = list(map(call_to_wire, turn.tool_calls))
            waiting = [call["id"] for call in calls]
            called = {"content": turn.text or None, "tool_calls": calls} if calls else {}
            yield {"role": "assistant", "content": turn.text, **called}
            held_back += [turn] * bool(turn.images)
        elif is_result:
            yield {"role": "tool", "tool_call_id": waiting.pop(0), "content": turn.text}
            held_back += [turn] * bool(turn.images)
        else:
            yield {"role": "user", "content": _parts(turn) if turn.images else turn.text}
    if held_back:
        yield _with_pictures_of(held_back)


def _with_pictures_of(turns: list[Turn]) -> dict[str, Any]:
    """The turns' text is said again where it takes that to show where each picture belongs."""
    if len(turns) == 1 and not turns[0].image_offsets:
        turns = [Turn(role="user", images=turns[0].images)]
    parts = [part for turn in turns for part in _parts(turn)]
    return {"role": "user", "content": [*parts, {"type": "text", "text": _HELD_BACK}]}


def _parts(turn: Turn) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = []
    for part in turn.parts:
        if isinstance(part, str):
            # The line break that joined two parts, which the endpoint puts back in its own way.
            text = part.removeprefix("\n")
            parts += [{"type": "text", "text": text}] * bool(text)
        elif isinstance(picture := part["image"], Image.Image):
            parts.append({"type": "image_url", "image_url": {"url": data_uri(picture)}})
        else:
            raise InputError("OpenAITarget takes PIL images, as a guard's escalation gives them.")
    return parts


def _read_answer(reply: bytearray) -> str | list[ToolCall] | None:
    try:
        # This parser refuses a lone surrogate, where the client's own takes any reply unchecked.
        whole = from_json(reply)
        choice = whole["choices"][0]
        message, ending = choice["message"], (choice.get("finish_reason") or "").lower()
        if message.get("refusal") or ending == "content_filter":
            return None
        if ending not in _GOOD_ENDINGS or whole.get("error") or choice.get("error"):
            raise EndpointError("The answer was cut off, or ended in a failure.")
        calls = [
            ToolCall(
                name=call["function"]["name"],
                arguments=from_json(call["function"]["arguments"] or "{}"),
                id=call.get("id"),
            )
            for call in message.get("tool_calls") or ()
        ]
        if isinstance(text := message.get("content") or "", str):
            return calls or text
    except (ValueError, LookupError, TypeError, AttributeError, InputError):
        pass
    raise EndpointError("The reply is not a chat completion.")
