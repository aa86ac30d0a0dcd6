"""What the guard is compared with, and a fair way to compare."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image

from vauq_guard import Guard, Policy
from vauq_guard.types import ImageSource

Pair = tuple[ImageSource, str]


@dataclass
class Stock:
    """The model as transformers' own examples run it, from the file to the answer's text."""

    model: Any
    processor: Any
    options: dict[str, Any] = field(default_factory=dict)
    max_new_tokens: int = 128

    def inputs(self, pairs: Sequence[Pair]) -> Any:
        chats = [
            [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
            for _, question in pairs
        ]
        images = [i if isinstance(i, Image.Image) else Image.open(i) for i, _ in pairs]
        return self.processor(
            text=[self.processor.apply_chat_template(c, add_generation_prompt=True) for c in chats],
            images=[[image.convert("RGB")] for image in images],
            padding=True,
            padding_side="left",
            return_tensors="pt",
            **self.options,
        ).to(self.model.device, self.model.dtype)

    def generate(self, inputs: Any) -> Any:
        return self.model.generate(**inputs, do_sample=False, max_new_tokens=self.max_new_tokens)

    def answer(self, pairs: Sequence[Pair]) -> list[str]:
        inputs = self.inputs(pairs)
        answers = self.generate(inputs)[:, inputs["input_ids"].shape[1] :]
        return [t.strip() for t in self.processor.batch_decode(answers, skip_special_tokens=True)]

    def one_by_one(self, pairs: Sequence[Pair]) -> list[str]:
        return [self.answer([pair])[0] for pair in pairs]

    @torch.no_grad()
    def textbook(self, pair: Pair) -> None:
        """`generate`, then eager passes for the entropy, the attention and the masked entropy."""
        inputs = self.inputs([pair])
        ids = self.generate(inputs)
        prompt, visible = inputs["input_ids"].shape[1], torch.ones_like(ids)
        call = {**inputs, "input_ids": ids, "attention_mask": visible, "use_cache": False}
        self.model.set_attn_implementation("eager")
        try:
            self.model(**call).logits[0, prompt - 1 : -1].softmax(-1)
            layers = self.model(**call, output_attentions=True).attentions[10:25]
            columns = (ids[0] == self.model.config.image_token_id).nonzero()[:, 0]
            received = torch.stack(layers)[:, 0, :, prompt:].mean(dim=(0, 1, 2))[columns]
            visible[0, columns[received.topk(int(0.4 * len(columns))).indices]] = 0
            self.model(**call).logits[0, prompt - 1 : -1].softmax(-1)
        finally:
            self.model.set_attn_implementation("sdpa")

    def guarded(self, max_image_tokens: int | None = None) -> Guard:
        """A guard on the same model that scores every answer once, and remembers no picture."""
        look = {"max_image_tokens": max_image_tokens, "max_new_tokens": self.max_new_tokens}
        policy = Policy(version=1, look=look, on_truncated="score", rules=[{"action": "accept"}])
        return Guard.from_model(self.model, self.processor, policy, cache_bytes=0)

    def fix_length(self, tokens: int) -> None:
        """Both sides read the least length from the model's generation config."""
        self.max_new_tokens = self.model.generation_config.min_new_tokens = tokens


def interleaved(
    sides: Mapping[str, Callable[[int], object]], rounds: int
) -> dict[str, list[float]]:
    """Seconds for each side in each round. The sides take turns at going first."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in list(sides)[:: -1 if number % 2 else 1]:
            start = time.perf_counter()
            sides[name](number)
            seconds[name].append(time.perf_counter() - start)
    return seconds


def show_ratio(title: str, seconds: Mapping[str, list[float]], top: str, bottom: str) -> None:
    ratios = [a / b for a, b in zip(seconds[top], seconds[bottom], strict=True)]
    medians = ", ".join(f"{n} {statistics.median(seconds[n]):.2f} s" for n in (top, bottom))
    print(
        f"{title}: {top} / {bottom} = {statistics.median(ratios):.2f} "
        f"(from {min(ratios):.2f} to {max(ratios):.2f} in {len(ratios)} rounds; {medians})",
        flush=True,
    )
