"""Simulated recordings, whose true error rates are known."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.special import expit

from vauq_guard.lens.items import SPLITS
from vauq_guard.lens.record import as_line, make_header
from vauq_guard.lens.trace import Entry, Grade, Header, RecordedLook, SuiteSource, TokenValues
from vauq_guard.looks import ModelIdentity
from vauq_guard.policy.schema import Policy

MODEL = ModelIdentity("simulated", "idefics3", None, "0123456789abcdef", "float32")
_MASKS = 4


def simulated_header(tasks: Sequence[str], items: int, model: ModelIdentity = MODEL) -> Header:
    routes = {task: {"match": [f"[{task}]"]} for task in tasks}
    policy = Policy(version=1, rules=[{"action": "accept"}], tasks=routes)
    return make_header(model, policy, SuiteSource(path="simulated.jsonl"), items)


def simulated_entries(
    seed: int,
    pictures: int,
    tasks: Sequence[str],
    *,
    difficulty: float = -1.5,
    crop_gain: float | None = None,
    tokens: int = 1,
) -> Iterator[Entry]:
    """Each picture has one question for each entry of `tasks`, which may repeat.

    A picture's questions share a hardness that the score sees, and a trap that it does not.
    """
    random = np.random.default_rng(seed)

    def look(hardness: float, trap: float, masks: int) -> RecordedLook:
        noise = random.normal(size=2 + _MASKS)
        doubt = hardness + noise[0]
        entropy = round(float(np.exp(0.5 * doubt + 0.3 * noise[1] - 1)), 5)
        masked = np.round(entropy * np.exp(0.3 - 0.2 * doubt + 0.3 * noise[2:]), 5).tolist()
        plain, *others = (
            TokenValues(entropies=(value,) * tokens, surprisals=(value,) * tokens)
            for value in (entropy, *masked[:masks])
        )
        right = random.random() > expit(difficulty + 1.2 * doubt + trap)
        return RecordedLook(
            answer="Yes." if right else "No.",
            plain=plain,
            masked=(*others, *[None] * (_MASKS - masks)),
            grade=Grade(right=bool(right)),
        )

    for picture in range(pictures):
        hardness, trap = random.normal(size=2) * (0.7, 1.5)
        split = SPLITS[np.searchsorted([0.3, 0.75], (picture + 0.5) / pictures)]
        for number, task in enumerate(tasks):
            looks = [look(hardness, trap, _MASKS)]
            if crop_gain is not None:
                looks.append(look(hardness - crop_gain, trap, _MASKS - 1))
            yield Entry(
                id=f"{picture}-{number}",
                request=random.bytes(8).hex(),
                picture=f"{seed}-{picture}",
                split=split,
                task=task,
                routed=task,
                looks=tuple(looks),
            )


def write_trace(path: Path, entries: Sequence[Entry], model: ModelIdentity = MODEL) -> Path:
    tasks = list(dict.fromkeys(entry.routed for entry in entries if entry.routed))
    records: list[Header | Entry] = [simulated_header(tasks, len(entries), model), *entries]
    path.write_text("".join(json.dumps(as_line(record)) + "\n" for record in records))
    return path
