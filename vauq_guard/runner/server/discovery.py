"""Fixed requests that tell what a server can do, and which model is behind its name."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from PIL import Image, ImageDraw

from vauq_guard.errors import InputError, suggest
from vauq_guard.images.load import Picture
from vauq_guard.runner.protocol import Attempt, Message, ModelIdentity, reply_alike
from vauq_guard.runner.server.chat import ANY_OBJECT, Chat, Features
from vauq_guard.runner.server.connection import Connection, ServerError, StatusError
from vauq_guard.runner.server.engines import Served, ollama_context
from vauq_guard.runner.server.messages import picture_encoder, wire_messages
from vauq_guard.runner.server.reading import in_one_pass
from vauq_guard.runner.server.replies import Reply, Rivals, Token
from vauq_guard.storage.digest import digest

# Certificates store the replies, so neither these nor the picture may ever change.
_QUESTIONS = ("Write one sentence about the sea.", "Name an animal.", "What is in the picture?")
_LEAST_STORED = 0.02
_SAMPLE_TOKENS = 4
_REASONING_TOKENS = 2048
_AFTER_SAMPLING = (
    "The server gives probabilities after sampling, where every answer looks certain. "
    "Have it give the raw ones: in vLLM, with --logprobs-mode raw_logprobs."
)


async def discover(
    connection: Connection, model: str, served: Served
) -> tuple[Features, ModelIdentity]:
    title, features = connection.endpoint.title, Features(served.engine)
    chat = _chat(connection, model, features, _QUESTIONS[0])
    try:
        sample = await chat.complete(_SAMPLE_TOKENS)
    except StatusError as error:
        if error.status == 404 and served.names and model not in served.names:
            advice = suggest(model, served.names)
            raise InputError(f"{title} has no model '{model}'. {advice}") from None
        if error.status in (404, 405) and not served.names:
            advice = "Check the URL, which most often ends in /v1, and the model's name."
            raise ServerError(f"{advice} {error}") from None
        raise
    await _check_probabilities(chat, sample)
    replies = await reference_replies(connection, model, features, with_picture=True)
    blind, seeing = replies[-2:]
    if 0 < seeing.prompt_tokens == blind.prompt_tokens != replies[0].prompt_tokens and _same(
        blind.tokens[0].rivals, seeing.tokens[0].rivals
    ):
        raise ServerError(f"{title} ignores pictures. Does '{model}' have its vision projector?")

    features = await _features(chat, sample)
    if served.engine == "Ollama":
        features = replace(features, context=await ollama_context(connection, model))
    # vLLM's covers its quantisation. The counts change with the template and with tiling.
    settings = sample.system_fingerprint if served.engine == "vLLM" else None
    counts = [reply.prompt_tokens for reply in replies]
    return features, ModelIdentity(
        name=model,
        architecture=served.architecture,
        revision=f"{served.engine} {served.revision}",
        weights=digest([served.engine, served.facts, settings, counts]),
        precision=served.precision,
        replies=as_stored(replies),
        reasoning_tokens=_REASONING_TOKENS * features.thinks,
    )


async def reference_replies(
    connection: Connection, model: str, features: Features, *, with_picture: bool
) -> list[Reply]:
    chats = [_chat(connection, model, features, question) for question in _QUESTIONS]
    if with_picture:
        chats.append(_chat(connection, model, features, _QUESTIONS[-1], _picture()))
    replies = [await chat.complete(1) for chat in chats]
    if not all(reply.tokens for reply in replies):
        raise ServerError(f"{connection.endpoint.title} gave no token for a plain question.")
    return replies


def as_stored(replies: Sequence[Reply]) -> tuple[dict[str, float], ...]:
    return tuple(_likely(reply.tokens[0].rivals) for reply in replies)


async def _check_probabilities(chat: Chat, sample: Reply) -> None:
    title = chat.connection.endpoint.title
    if not sample.tokens or not all(token.rivals for token in sample.tokens):
        raise ServerError(
            f"{title} gives no token probabilities (logprobs with top_logprobs), and every score "
            "is made of them. Use Ollama from 0.12.11, llama.cpp's server or vLLM."
        )
    heated = await chat.complete(1, temperature=2, seed=0)
    check_not_sampled(sample.tokens)
    if heated.tokens and not _same(heated.tokens[0].rivals, sample.tokens[0].rivals):
        raise ServerError(_AFTER_SAMPLING)


def check_not_sampled(tokens: Sequence[Token]) -> None:
    """After greedy sampling, no token has a rival."""
    if max((len(token.rivals) for token in tokens), default=0) == 1:
        raise ServerError(_AFTER_SAMPLING)


async def _features(chat: Chat, sample: Reply) -> Features:
    """A request may be ignored in silence, so each must give what the sample says it should."""
    if sample.reasoning or sample.tokens[0].text.strip() == "<think>":
        return replace(chat.features, thinks=True)
    tokens = [token for token in sample.answer_tokens() if not token.is_end]
    features = replace(chat.features, space=" " * sample.tokens[0].text.startswith(" "))
    try:
        forced = (await chat.complete(1, **ANY_OBJECT)).tokens
    except StatusError:
        forced = ()
    if forced and forced[0].name != sample.tokens[0].name:
        is_raw = _same(forced[0].rivals, sample.tokens[0].rivals)
        features = replace(features, schemas="raw" if is_raw else "constrained")
    if len(tokens) < 2:
        return features
    chat = replace(chat, features=features)
    try:
        start = "".join(token.text for token in tokens[:-1])
        continues = _same(await chat.rivals_after(start), tokens[-1].rivals)
    except StatusError:
        continues = False
    read = await in_one_pass(chat, tokens) or []
    one_pass = bool(read) and all(map(_same, (t.rivals for t in read), (t.rivals for t in tokens)))
    return replace(features, continues=continues, one_pass=one_pass)


def _chat(
    connection: Connection, model: str, features: Features, question: str, *pictures: Picture
) -> Chat:
    attempt = Attempt((Message("user", question, pictures),), None, 1)
    messages = wire_messages(attempt, picture_encoder())
    return Chat(connection, model, features, messages, is_ours=True)


def _picture() -> Picture:
    """It is wide, so that a server which enlarges every picture cuts it into few tiles."""
    image = Image.new("RGB", (448, 112), (120, 180, 240))
    canvas = ImageDraw.Draw(image)
    canvas.rectangle((0, 80, 447, 111), (40, 140, 60))
    canvas.rectangle((180, 35, 260, 90), (200, 40, 40))
    return Picture.from_image(image, "the reference picture")


def _likely(rivals: Rivals) -> dict[str, float]:
    return {quote(name): round(odds, 3) for name, odds in rivals[::-1] if odds >= _LEAST_STORED}


def _same(ours: Rivals, theirs: Rivals) -> bool:
    return bool(ours and theirs) and reply_alike([_likely(ours)], [_likely(theirs)])
