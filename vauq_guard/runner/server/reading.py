"""The model's probabilities along an answer that it is given."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from vauq_guard.errors import ModelError
from vauq_guard.runner.server.chat import TOP_TOKENS, Chat
from vauq_guard.runner.server.connection import StatusError
from vauq_guard.runner.server.replies import Reply, Rivals, Token, end_token, rivals_from

_TOKENS_AHEAD = 4  # the model may well write them itself, which saves a request for each
_NEXT_WORD = re.compile(r"\s*(\w+|.)", re.DOTALL)


async def read_tokens(chat: Chat, tokens: Sequence[Token]) -> list[Token]:
    """The model's own tokens in another conversation, one for one."""
    if chat.features.one_pass and (found := await in_one_pass(chat, tokens)):
        return found
    read: list[Token] = []
    while len(read) < len(tokens):
        rest = tokens[len(read) :]
        start = "".join(token.text for token in tokens[: len(read)])
        within_character = read and not read[-1].text
        if within_character or (read and not chat.features.continues):
            read.append(rest[0].among(()))
            continue
        words = sum(not token.is_end for token in rest)
        ahead = min(words, _TOKENS_AHEAD) if chat.features.continues else len(rest)
        for token, written in zip(rest, await _written(chat, start, ahead), strict=False):
            read.append(token.among(written.rivals))
            if written.name != token.name:
                break
    return read


async def read_text(chat: Chat, text: str) -> list[Token]:
    """Any text, in the tokens that the model would write for it, and then the end token."""
    if chat.features.one_pass and (found := await in_one_pass(chat, text)):
        return found
    if not chat.features.continues:
        raise ModelError(
            f"{chat.connection.endpoint.title} cannot continue an answer, "
            "so it cannot score one that it is given."
        )
    read, whole, place = [], chat.features.space + text, 0
    while place < len(whole):
        for written in await _written(chat, whole[:place], _TOKENS_AHEAD):
            read.append(token := first_token(whole[place:], written.rivals))
            place += len(token.text)
            if written.name != token.name or place == len(whole):
                break
    return [*read, *await read_end(chat, whole)]


async def read_end(chat: Chat, text: str) -> list[Token]:
    """The end token after this text, unless the server cannot be made to show it."""
    return [end_token(rivals)] if (rivals := await chat.rivals_after(text)) else []


def first_token(text: str, rivals: Rivals) -> Token:
    """The longest of the rivals that the text begins with, or else its first word."""
    word = found[0] if (found := _NEXT_WORD.match(text)) else text
    fitting = [name for name, _ in rivals if name and text.startswith(name)]
    if text[1:2].isalpha():  # a space is a token before a digit, and is part of a word
        fitting = [name for name in fitting if name != " "]
    name = max(fitting, key=len, default=word)
    return Token(name, name, None, ()).among(rivals)


async def _written(chat: Chat, start: str, count: int) -> Sequence[Token]:
    """What the model writes next, which is at least one position."""
    if count > 1 and (tokens := (await chat.complete(count, start)).tokens):
        return tokens
    return [Token("", "", None, await chat.rivals_after(start))]


async def in_one_pass(chat: Chat, answer: str | Sequence[Token]) -> list[Token] | None:
    """None where the server would not, or did not keep to the answer's tokens."""
    read = {"llama.cpp": _by_grammar, "vLLM": _from_prompt}.get(chat.features.engine)
    try:
        found = await read(chat, answer) if read else None
    except (StatusError, ValidationError):
        return None
    if found is None or isinstance(answer, str):
        return found
    names = [[t.name for t in own if not t.is_end] for own in (answer, found[: len(answer)])]
    is_whole = len(found) >= len(answer) and names[0] == names[1][: len(names[0])]
    return found[: len(answer)] if is_whole else None


async def _by_grammar(chat: Chat, answer: str | Sequence[Token]) -> list[Token] | None:
    """llama.cpp is made to write the answer, and reports probabilities from before the grammar."""
    if isinstance(answer, str):
        ids = await _token_ids(chat, chat.features.space + answer)
    else:
        ids = [token.id for token in answer if not token.is_end]
    grammar = "root ::= " + " ".join(f"<[{own}]>" for own in ids)
    reply = await chat.complete(len(ids) + 1, grammar=grammar)
    if not isinstance(answer, str):
        return list(reply.tokens)
    is_whole = reply.content.strip() == answer and len(reply.tokens) == len(ids) + 1
    return reply.answer_tokens() if is_whole else None


class _Piece(BaseModel):
    id: int
    piece: str | list[int]


class _Tokenized(BaseModel):
    tokens: list[_Piece]


async def _token_ids(chat: Chat, text: str) -> list[int | None]:
    body = {"model": chat.model, "content": text, "parse_special": False, "with_pieces": True}
    url = f"{chat.connection.endpoint.root}/tokenize"
    pieces = _Tokenized.model_validate(await chat.connection.post(url, body)).tokens
    # SentencePiece puts a space of its own before the text.
    is_doubled = "".join(str(own.piece) for own in pieces[:2]).startswith("  ")
    return [own.id for own in pieces[is_doubled:]]


class _PromptRival(BaseModel):
    logprob: float
    rank: int
    decoded_token: str


class _PromptLogprobs(BaseModel):
    prompt_token_ids: list[int]
    prompt_logprobs: list[dict[int, _PromptRival] | None]


async def _from_prompt(chat: Chat, answer: str | Sequence[Token]) -> list[Token] | None:
    """vLLM gives probabilities for a prompt, which here ends in the answer."""
    text = answer if isinstance(answer, str) else "".join(token.text for token in answer)
    completion = await chat.send(1, text, prompt_logprobs=TOP_TOKENS, return_token_ids=True)
    prompt, tokens = _PromptLogprobs.model_validate(completion), list[Token]()
    wanted, covered = chat.features.space + text.lstrip(), ""
    for own, listed in zip(
        prompt.prompt_token_ids[::-1], prompt.prompt_logprobs[::-1], strict=False
    ):
        if not listed or own not in listed or (covered == wanted and listed[own].decoded_token):
            break
        likeliest = (r for r in listed.values() if r.rank <= TOP_TOKENS)
        rivals = rivals_from((rival.decoded_token, rival.logprob) for rival in likeliest)
        name = listed[own].decoded_token
        tokens.insert(0, Token(name, name, listed[own].logprob, rivals, own))
        if not wanted.endswith(covered := name + covered):
            return None
    after = Reply.of(completion).tokens
    return [*tokens, end_token(after[0].rivals)] if covered == wanted and after else None
