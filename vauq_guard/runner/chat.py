"""Conversations as token ids, with users' text kept as text."""

import re
import secrets
from collections.abc import Collection, Sequence
from typing import Any

from tokenizers import AddedToken, Tokenizer

from vauq_guard.errors import InputError, ModelError
from vauq_guard.looks import Message


class ChatTokenizer:
    """Gives the processor's own ids, except that a control token in a message stays text.

    A private copy of the tokenizer reads control tokens as plain characters, and knows each one
    under a secret alias. Only what the template wrote is turned into aliases. The prompt is still
    tokenized in one piece, so merges across the edges of a message are the usual ones.
    """

    def __init__(self, processor: Any, image_token_id: int) -> None:
        if not processor.chat_template:
            raise ModelError("The processor has no chat template. Use the model's instruct form.")
        self._processor = processor
        self._tokenizer = Tokenizer.from_str(processor.tokenizer.backend_tokenizer.to_str())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.add_special_tokens([self._tokenizer.id_to_token(image_token_id)])
        self._tokenizer.encode_special_tokens = True

        self._secret = secrets.token_hex(8)
        controls = {
            token_id: token
            for token_id, token in self._tokenizer.get_added_tokens_decoder().items()
            if token.special
        }
        self._aliases = {token.content: f"<{self._secret}:{i}>" for i, token in controls.items()}
        self._tokenizer.add_tokens(
            [
                AddedToken(
                    self._aliases[token.content],
                    lstrip=token.lstrip,
                    rstrip=token.rstrip,
                    normalized=token.normalized,
                )
                for token in controls.values()
            ]
        )
        self._real_ids = {
            self._tokenizer.token_to_id(self._aliases[token.content]): token_id
            for token_id, token in controls.items()
        }
        longest_first = sorted(self._aliases, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, longest_first)))
        # Hiding each first character also stops a token that is spelled across two messages.
        self._hidden = {ord(text[0]): f"{self._secret}-{ord(text[0])};" for text in self._aliases}
        self._hidden_character = re.compile(rf"{self._secret}-(\d+);")

    def prompt(self, messages: Sequence[Message], placeholders: Sequence[str]) -> list[int]:
        """The ids up to the answer. `placeholders` holds the text that stands for each picture."""
        first, *rest = self._render(messages, open_turn=True).split(self._processor.image_token)
        if len(rest) != len(placeholders):
            raise InputError(
                f"The model's chat template shows {len(rest)} of the {len(placeholders)} pictures. "
                "Put pictures in user turns."
            )
        text = first + "".join(a + b for a, b in zip(placeholders, rest, strict=True))
        start = self._processor.tokenizer.bos_token
        return self._encode(text, add_special_tokens=not (start and text.startswith(start)))

    def answer(self, text: str, end_ids: Collection[int]) -> list[int]:
        """The ids that the model would write for this answer, with its end token."""
        question = Message("user", "?")
        opening = self._render([question], open_turn=True)
        closed = self._render([question, Message("assistant", self._secret)], open_turn=False)
        before, _, after = closed.partition(self._secret)
        space = " " if before.endswith(" ") and not opening.endswith(" ") else ""
        ids = self._encode(opening + space + text.strip().translate(self._hidden))
        ends = [token for token in (*self._encode(after), *end_ids) if token in end_ids]
        return ids[len(self._encode(opening)) :] + ends[:1]

    def text(self, ids: Sequence[int]) -> str:
        # A model's output layer may be wider than its vocabulary, and so reach the aliases.
        known = [token for token in ids if token not in self._real_ids]
        return str(self._tokenizer.decode(known, skip_special_tokens=True)).strip()

    def _render(self, messages: Sequence[Message], *, open_turn: bool) -> str:
        conversation = [
            {
                "role": message.role,
                "content": [
                    *({"type": "image"} for _ in message.pictures),
                    {"type": "text", "text": message.text.translate(self._hidden)},
                ],
            }
            for message in messages
        ]
        try:
            return str(
                self._processor.apply_chat_template(conversation, add_generation_prompt=open_turn)
            )
        except Exception as error:  # a template is a program, and raises what it likes
            raise InputError(f"The model's chat template refused the turns: {error}") from error

    def _encode(self, text: str, *, add_special_tokens: bool = False) -> list[int]:
        text = self._control.sub(lambda found: self._aliases[found[0]], text)
        text = self._hidden_character.sub(lambda found: chr(int(found[1])), text)
        ids = self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids
        return [self._real_ids.get(token, token) for token in ids]
