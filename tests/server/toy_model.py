"""A language model small enough to know its exact probabilities."""

import math
import re
from dataclasses import dataclass

END = "<|end|>"
FILLERS = [f" w{number}" for number in range(30)]


def split(text):
    """Words take the space before them, and digits do not."""
    return re.findall(r"<\|end\|>|</?think>| ?[A-Za-z]+\d*|.", text, re.DOTALL)


def distribution(likely):
    """What the likely tokens leave goes to a long tail, past the top 20."""
    weights = {name: 0.8**rank for rank, name in enumerate([*FILLERS, END, "{"])}
    weights = {name: weight for name, weight in weights.items() if name not in likely}
    share = (1 - sum(likely.values())) / sum(weights.values())
    return likely | {name: weight * share for name, weight in weights.items()}


def exact_entropy(odds):
    return -sum(own * math.log2(own) for own in odds.values())


@dataclass
class Prompt:
    text: str
    pictures: list

    @property
    def thing(self):
        return (found := re.match(r"Is there a (.*) in the image\?", self.text)) and found[1]


@dataclass
class ToyModel:
    """With a picture it says `answer`. Without one it would sooner begin with "Blue"."""

    answer: object = "Red."
    """Text, or a function of the prompt. Either may give a pair of the text and its `sure`."""
    sure: float = 0.99
    """The probability of the answer's first word."""
    absent: tuple = ("unicorn",)
    greeting: str = "The sea is wide."

    def next_odds(self, prompt, written):
        plan, sure = self._plan(prompt)
        tokens, done = [*split(f" {plan}"), END], split(written)
        planned = tokens[min(len(done), len(tokens) - 1)]
        if done:
            return distribution({planned: 0.9 if done != tokens[: len(done)] else 0.999})
        rival = {" Yes": " No", " No": " Yes"}.get(planned, " Blue")
        if prompt.pictures or plan == self.greeting:
            return distribution({planned: sure, rival: 0.6 * (1 - sure)})
        return distribution({planned: 0.3, rival: 0.5})

    def _plan(self, prompt):
        if re.match("Write one sentence about|Name an animal|What is in the picture", prompt.text):
            return self.greeting, 0.9 if prompt.pictures else 0.6
        if prompt.thing:
            return "No." if prompt.thing in self.absent else "Yes.", 0.98
        said = self.answer(prompt) if callable(self.answer) else self.answer
        return said if isinstance(said, tuple) else (said, self.sure)
