import random

import pytest

from vauq_guard.policy import forms as module
from vauq_guard.policy.forms import Forms

PETS = {"pet": ["dog", "[tabby] cat"], "some": ["(a|any) <pet>"]}


def fits(template, question, words=PETS):
    return Forms({"task": [template]}, words).fits("task", question)


@pytest.mark.parametrize(
    ("template", "question", "expected"),
    [
        ("is there <some> [here]", "Is there a tabby cat here?", True),
        ("is there <some> [here]", "  is\tthere,\nANY dog?!", True),
        ("is there <some> [here]", "is there a red dog", False),
        ("is there <some> [here]", "is there a dog here now", False),
        ("is there <some> [here]", "why is there a dog", False),
        ("is there <some> [here]", "is there a", False),
        ("a dog", "a dogma", False),
        ("[a] a b", "a b", True),
        ("[a]", "?", False),
        ("a dog", "a \U0001f534 dog", False),
        ("a dog", "a dog\U000e0041", False),
        ("a dog", "a dog\ud800", False),
        ("# of dogs", "#of dogs", True),
        ("# of dogs", "% of dogs", False),
        ("dog 2", "\uff24\uff2f\uff27 \uff12", True),
        ("café straße", "CAFE\u0301 STRASSE", True),
        ("[图中]有(狗|猫)吗", "图中有猫吗\uff1f", True),
        ("[图中]有(狗|猫)吗", "图中没有猫吗\uff1f", False),
        ("有<pet>吗", "有dog吗", True),
    ],
)
def test_a_form_spells_the_whole_question(template, question, expected):
    assert fits(template, question) is expected


@pytest.mark.parametrize("apostrophe", ["", *"'`\xb4\u2018\u2019\u02bc\uff07"])
def test_apostrophes_are_dropped(apostrophe):
    assert fits("what's this", f"What{apostrophe}s this?")


def test_each_task_has_its_own_forms():
    forms = Forms({"a": ["one", "two"], "b": ["three"], "c": []}, {})
    assert [task for task in "abcd" if forms.fits(task, "two")] == ["a"]


@pytest.mark.parametrize(
    ("template", "words", "message"),
    [
        ("(a|b", {}, r"forms of 'task', '\(a\|b': a '\)' is missing"),
        ("[a)", {}, "no partner"),
        ("a <b", {}, "no partner"),
        ("a|b", {}, "need brackets"),
        ("(a|)", {}, "has no word"),
        ("a (?)", {}, "no wildcard"),
        ("a * dog", {}, "means nothing"),
        ("", {}, "has no word"),
        ("dog[s]", {}, "whole words"),
        ("[hot]dog", {}, "whole words"),
        ("<pets>", PETS, "no list named 'pets'"),
        ("a", {"unused": ["(a"]}, "the list 'unused'"),
        ("a", {"x": []}, "is empty"),
        ("a", {"x": ["<y>"], "y": ["b [<x>]"]}, "x -> y -> x"),
        pytest.param("(" * 3000 + "a" + ")" * 3000, {}, "nest", id="deep"),
        pytest.param("a " * (module.MAX_PARTS + 1), {}, "in all", id="large"),
    ],
)
def test_a_bad_template_is_explained(template, words, message):
    with pytest.raises(ValueError, match=message):
        Forms({"task": [template]}, words)


@pytest.mark.parametrize("order", [1, -1])
def test_a_long_chain_of_lists_is_refused_in_either_order(order):
    chain = [("0", ["a"]), *((str(n + 1), [f"<{n}>"]) for n in range(2000))]
    with pytest.raises(ValueError, match="nest"):
        Forms({}, dict(chain[::order]))


def test_a_long_question_fits_nothing():
    most = module.MAX_QUESTION_WORDS
    assert fits("[a] " * 99, "a " * most)
    assert not fits("[a] " * 99, "a " * (most + 1))
    assert not fits("a", "a" + " " * module.MAX_QUESTION_CHARACTERS)


def test_lists_that_multiply_are_read_once_for_each_position(monkeypatch):
    words = {"0": ["[a]"], **{str(n + 1): [f"<{n}> " * 4] for n in range(13)}}
    after, steps = module._Matcher.after, iter(range(5_000))

    def counted(*arguments):
        assert next(steps, None) is not None, "the work grows with the 4**13 expansions"
        return after(*arguments)

    monkeypatch.setattr(module._Matcher, "after", counted)
    assert fits("<13> b", "a " * 40 + "b", words)


def random_template(rng, lists, depth):
    """A template, and every question of up to five words that it spells."""
    texts, spelled = [], {()}
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice("ww([<" if depth else "w")
        if kind in "([":
            inner = [random_template(rng, lists, depth - 1) for _ in range(rng.randint(1, 2))]
            text = kind + "|".join(text for text, _ in inner) + {"(": ")", "[": "]"}[kind]
            tails = set().union(*(each for _, each in inner), [()] * (kind == "["))
        elif kind == "<" and lists:
            name = rng.choice(list(lists))
            text, tails = f"<{name}>", lists[name][1]
        else:
            text = rng.choice("ab")
            tails = {(text,)}
        texts.append(text)
        spelled = {head + tail for head in spelled for tail in tails if len(head + tail) <= 5}
    return " ".join(texts), spelled


def test_fuzz_against_spelling_every_question_out():
    rng = random.Random(6)
    verdicts = []
    for _ in range(200):
        lists = {}
        for name in "xy":
            lists[name] = random_template(rng, lists, 1)
        template, spelled = random_template(rng, lists, 2)
        forms = Forms({"task": [template]}, {name: [text] for name, (text, _) in lists.items()})
        for _ in range(20):
            question = tuple(rng.choices("ab", k=rng.randint(1, 5)))
            verdicts.append(forms.fits("task", " ".join(question)))
            assert verdicts[-1] == (question in spelled), (template, lists, question)
    assert 200 < sum(verdicts) < 3800


def test_fuzz_any_text_is_a_form_or_a_clear_error():
    rng = random.Random(6)
    pieces = [*"()[]|<> '狗\x00", "a ", "<pet>"]
    errors = []
    for _ in range(1000):
        template = "".join(rng.choices(pieces, k=rng.randint(0, 6)))
        try:
            assert not fits(template, "unknown")
        except ValueError as error:
            errors.append(str(error))
    assert 0 < len(errors) < 1000
    assert all(error.startswith("in the forms of 'task'") for error in errors)
