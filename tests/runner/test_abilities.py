"""Runners that can do less than the transformers one."""

import json
import math

import pytest

from tests.samples import always, noise
from vauq_guard import (
    Guard,
    InputError,
    ModelError,
    ModelIdentity,
    Observation,
    Policy,
    PolicyError,
    Request,
    TokenScores,
)

BLANK = {"mask_ratio": 1}
REFUSE = {"action": "refuse"}


class Plain:
    """One bit of doubt with a picture, and three without."""

    identity = ModelIdentity("plain", "plain", None, "v1", "float32")

    def __init__(self, *abilities, answer="Red.", change=lambda outcome, attempt: outcome):
        self.abilities, self.attempts = {"token_probabilities", *abilities}, []
        self._answer, self._change = answer, change

    def observe(self, attempts, checkpoint):
        self.attempts += attempts
        return [self._change(self._observed(attempt), attempt) for attempt in attempts]

    def _observed(self, attempt):
        bits = 1.0 if attempt.pictures else 3.0
        surprisal = 0.1 if attempt.answer in (None, self._answer) else 4.0
        return Observation(
            attempt.answer or self._answer, False, TokenScores((bits,), (surprisal,))
        )


@pytest.mark.parametrize("settings", [{}, BLANK])
def test_without_attention_the_answer_is_read_again_without_the_picture(settings):
    runner = Plain("given_answers")
    score = Guard(runner, always(score=settings)).ask(noise(), "Colour?").score
    assert (score.entropy, score.masked_entropy, score.vauq) == (1, 3, -1)
    asked = [(len(own.pictures), own.answer, own.masks) for own in runner.attempts]
    assert asked == [(1, None, ()), (0, "Red.", ())]


def test_with_token_probabilities_alone_no_masked_entropy_is_made_up():
    guard = Guard(Plain(), always(score={"alpha": 0}))
    result, _ = guard.explain(noise(), "Colour?")
    assert (result.answer, result.score.vauq, result.score.masked_entropy) == ("Red.", 1, None)
    with pytest.raises(InputError, match="given_answers"):
        guard.check((noise(), "Colour?"), "Red.")


def test_without_margins_a_given_answer_that_is_unlikely_still_disagrees():
    guard = Guard(Plain("given_answers"), always(score=BLANK))
    found = [guard.score(noise(), "Colour?", text).disagreement for text in ("Red.", "Blue.")]
    assert found == pytest.approx([0, math.log2(15)])


@pytest.mark.parametrize(
    ("abilities", "fields", "words"),
    [
        ([], {}, "'given_answers'.*alpha: 0"),
        (["given_answers"], {"score": {"mask_ratio": 0.7}}, "'attention'.*mask_ratio: 1"),
        (
            [],
            {"score": {"alpha": 0}, "risk": {"bias": 0, "weights": {"masked_surprisal": 1}}},
            "'given_answers'",
        ),
        (
            [],
            {"score": {"alpha": 0}, "rules": [{"min_image_information": 0, **REFUSE}, REFUSE]},
            "'given_answers'",
        ),
        ([], {"score": {"alpha": 0}, "premise": {}}, "'given_answers'.*premise"),
        (
            ["given_answers"],
            {"score": BLANK, "tasks": {"mine": {"score": {"mask_ratio": 0.5}}}},
            "'attention', which the task mine needs",
        ),
    ],
)
def test_a_policy_that_needs_more_is_refused_when_the_guard_is_made(abilities, fields, words):
    policy = Policy(**{"version": 1, "rules": [REFUSE], **fields})
    with pytest.raises(PolicyError, match=words):
        Guard(Plain(*abilities), policy)
    with pytest.raises(PolicyError, match=words):
        Guard(Plain(*abilities), always(score={"alpha": 0})).using(policy)


def test_what_is_no_runner_is_named():
    with pytest.raises(InputError, match="not a Runner"):
        Guard("a model's name")
    with pytest.raises(InputError, match="Did you mean 'attention'"):
        Guard(Plain("atention"), always())
    mute = Plain()
    mute.abilities = set()
    with pytest.raises(PolicyError, match="token_probabilities"):
        Guard(mute, always(score={"alpha": 0}))


@pytest.mark.parametrize(("answer", "action"), [('{"n": 2}', "accept"), ("Two.", "refuse")])
def test_a_schema_is_asked_for_in_words_and_checked(answer, action):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    runner = Plain("given_answers", answer=answer)
    request = Request(image=noise(), question="How many?", output_schema=schema)
    assert Guard(runner, always(score=BLANK)).ask(request).action == action
    assert json.dumps(schema) in runner.attempts[0].messages[-1].text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda outcome, attempt: "Red.", "not an Observation"),
        (lambda outcome, attempt: Observation("Red.", False, TokenScores((1,), (-1,))), "negative"),
        (lambda outcome, attempt: Observation("Red.", False, TokenScores((), ())), "at least one"),
        (
            lambda outcome, attempt: Observation("Red.", False, TokenScores((0, 0), (0,))),
            "one value for each token",
        ),
        (
            lambda outcome, attempt: (
                outcome
                if attempt.pictures
                else Observation("Red.", False, TokenScores((1, 1), (1, 1)))
            ),
            "other tokens",
        ),
        (lambda outcome, attempt: outcome if attempt.pictures else ModelError("down"), "down"),
    ],
)
def test_a_runners_fault_is_an_error_and_never_an_answer(change, words):
    with pytest.raises(ModelError, match=words):
        Guard(Plain("given_answers", change=change), always(score=BLANK)).ask(noise(), "?")


def test_a_runner_that_claims_attention_must_give_it():
    with pytest.raises(ModelError, match="attention map"):
        Guard(Plain("attention"), always()).ask(noise(), "?")
